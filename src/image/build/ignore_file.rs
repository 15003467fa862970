//! `.dockerignore`. Unlike in `.gitignore`, every pattern starts at the top of the context.

use std::path::Path;

use globset::{GlobSet, GlobSetBuilder};

use crate::image::paths;
use crate::problem::Problem;
use crate::text;

const MAX_FILE: u64 = 256 << 10;

/// The paths of a build context that `COPY` does not see.
#[derive(Default)]
pub(super) struct IgnoreFile {
    globs: GlobSet,
    /// For each glob, whether its line starts with `!`.
    is_exception: Vec<bool>,
}

impl IgnoreFile {
    /// Reads `NAME.dockerignore` beside the Dockerfile, or else `.dockerignore`.
    pub fn load(dockerfile: &Path) -> Result<Self, Problem> {
        let places = [
            dockerfile.with_added_extension("dockerignore"),
            dockerfile.with_file_name(".dockerignore"),
        ];
        // The content of a file that a link leads to could show in a message.
        match places.iter().find_map(|path| Some((path, path.symlink_metadata().ok()?))) {
            Some((path, found)) if found.is_symlink() => {
                Err(Problem::new(path, "is a symlink; make it a file"))
            }
            Some((path, _)) => Self::parse(&text::read_file(path, MAX_FILE)?, path),
            None => Ok(Self::default()),
        }
    }

    fn parse(content: &str, file: &Path) -> Result<Self, Problem> {
        let mut globs = GlobSetBuilder::new();
        let mut is_exception = Vec::new();
        for (number, line) in (1..).zip(content.lines()).filter(|(_, line)| !line.starts_with('#'))
        {
            let line = line.trim();
            let pattern = paths::relative(line.strip_prefix('!').unwrap_or(line).trim_start());
            if pattern.is_empty() {
                continue;
            }
            for pattern in [format!("{pattern}/**"), pattern] {
                globs.add(
                    paths::glob(&pattern).map_err(|it| Problem::new(file, it).at_line(number))?,
                );
                is_exception.push(line.starts_with('!'));
            }
        }
        let globs = globs.build().map_err(|error| Problem::new(file, error.to_string()))?;
        Ok(Self { globs, is_exception })
    }

    /// The last line that matches the path, or a folder above it, decides.
    pub fn ignores(&self, path: &Path) -> bool {
        !path.as_os_str().is_empty()
            && self.globs.matches(path).last().is_some_and(|index| !self.is_exception[*index])
    }

    /// If so, an ignored folder may hold something that is not ignored.
    pub fn has_exceptions(&self) -> bool {
        self.is_exception.contains(&true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_start_at_the_top_and_the_last_match_decides() {
        let content = "# a\n\n*.md\r\n!README*.md\nREADME-secret.md\n /build/ \n! build/keep\n**/*.pyc\n*/tmp?\n{a,b}\n";
        let file = IgnoreFile::parse(content, "f".as_ref()).unwrap();
        for path in [
            "a.md",
            "README-secret.md",
            "build",
            "build/x/y",
            "a.pyc",
            "x/y/a.pyc",
            "x/tmp1/f",
            "{a,b}",
        ] {
            assert!(file.ignores(path.as_ref()), "{path}");
        }
        for path in ["", "# a", "x/a.md", "README.md", "build/keep/f", "x/build", "x/y/tmp1", "a"] {
            assert!(!file.ignores(path.as_ref()), "{path}");
        }
        assert_eq!(IgnoreFile::parse("a\n[b\n", "f".as_ref()).err().unwrap().line, Some(2));
    }
}
