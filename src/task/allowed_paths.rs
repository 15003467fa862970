//! Restricts which host paths a task may refer to, because a task may be untrusted.

use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::text;

/// The host paths that a task may read: the project root, and those given to `--allow-read`.
pub struct AllowedPaths<'a> {
    root: &'a Path,
    allowed: Vec<PathBuf>,
}

impl<'a> AllowedPaths<'a> {
    pub fn new(root: &'a Path, allow_read: &[PathBuf]) -> Self {
        Self { root, allowed: allow_read.iter().flat_map(fs::canonicalize).collect() }
    }

    pub fn root(&self) -> &Path {
        self.root
    }

    /// Follows the symlinks in `path` and checks that the result is allowed. The error text is
    /// written to follow the name of the path.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf, String> {
        let resolved = fs::canonicalize(path).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound if path.is_symlink() => {
                "is a symlink to nothing; fix it or remove it".to_owned()
            }
            std::io::ErrorKind::NotFound => format!("does not exist; {}", hint_for_missing(path)),
            _ => format!("cannot be read: {error}"),
        })?;
        let private = |below: &Path| {
            let mut names = resolved.strip_prefix(below).ok()?.iter();
            Some(names.find(|name| *name == ".git" || *name == ".nano"))
        };
        // Allowing a folder does not allow the `.git` in it, which must be named explicitly.
        let places = || self.allowed.iter().map(PathBuf::as_path).chain([self.root]);
        if places().any(|place| private(place) == Some(None)) {
            return Ok(resolved);
        }
        let fault = match places().find_map(private).flatten() {
            Some(name) => format!("leads into {}", name.display()),
            None => format!("leads out of the project root {}", self.root.display()),
        };
        Err(format!("{fault}; if you trust the task, pass --allow-read {}", resolved.display()))
    }

    /// As [`Self::resolve`], for a git repository. Also checks that its `.git` does not point to a
    /// repository that is not allowed.
    pub fn resolve_repository(&self, path: &Path) -> Result<PathBuf, String> {
        let repository = self.resolve(path)?;
        let dot_git = repository.join(".git");
        if !dot_git.exists() && !repository.join("HEAD").is_file() {
            return Err(
                "is not the top folder of a git repository; name the one that holds .git".into()
            );
        }
        // The project's own repository, and one that the user named, may be a linked work tree.
        if repository == self.root || self.allowed.iter().any(|path| repository.starts_with(path)) {
            return Ok(repository);
        }
        let store = match text::read_file(&dot_git, 4096) {
            Ok(pointer) => repository.join(pointer.trim_start_matches("gitdir:").trim()),
            Err(_) if dot_git.is_dir() => dot_git,
            Err(_) => repository.clone(),
        };
        let named_in = |file: &str, base: PathBuf| -> Vec<PathBuf> {
            let list = text::read_file(&store.join(file), 1 << 16).unwrap_or_default();
            list.lines().map(|line| base.join(line.trim_matches('"'))).collect()
        };
        let stores = [
            vec![store.clone(), store.join("objects"), store.join("objects/pack")],
            named_in("commondir", store.clone()),
            named_in("objects/info/alternates", store.join("objects")),
        ];
        let within = |store: &PathBuf| {
            store.starts_with(self.root) || self.allowed.iter().any(|path| store.starts_with(path))
        };
        match stores.iter().flatten().flat_map(fs::canonicalize).find(|store| !within(store)) {
            None => Ok(repository),
            Some(_) => Err(format!(
                "keeps its history outside the project root; if you trust the task, pass --allow-read {}",
                repository.display()
            )),
        }
    }
}

fn hint_for_missing(path: &Path) -> String {
    if path.to_string_lossy().contains('\\') {
        return "write `/` between folders".to_owned();
    }
    if path.iter().any(|name| name.as_encoded_bytes().starts_with(b"~")) {
        return "`~` is not expanded".to_owned();
    }
    "check the path, which starts from the folder of the file that states it".to_owned()
}

/// Normalizes a relative path by removing `./`. Returns `None` if it is absolute, is empty or
/// contains `..`.
pub fn relative(path: &str) -> Option<PathBuf> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    let path: PathBuf = parts.collect();
    let below = path.components().all(|part| matches!(part, Component::Normal(_)));
    (below && !path.as_os_str().is_empty()).then_some(path)
}

/// The line in gitignore syntax that matches this path of the workspace, and no other.
pub fn pattern_for_path(path: &str) -> String {
    let mut pattern = String::from("/");
    for c in path.chars() {
        pattern.extend(matches!(c, '*' | '?' | '[' | ']' | '{' | '}' | '\\').then_some('\\'));
        pattern.push(c);
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_path_stays_below_its_folder() {
        for (path, expected) in [
            ("a/b", Some("a/b")),
            ("./a/./b/", Some("a/b")),
            ("", None),
            (".", None),
            ("/a", None),
            ("a/../b", None),
        ] {
            assert_eq!(relative(path), expected.map(PathBuf::from), "{path}");
        }
    }

    #[test]
    fn a_pattern_for_a_path_escapes_wildcards() {
        assert_eq!(pattern_for_path("app/[id]/*.js"), r"/app/\[id\]/\*.js");
    }
}
