//! Reads the repositories that tasks are imported from.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};

/// Keeps a command line far below the system's limit.
const MAX_ARGUMENTS: usize = 200;

/// Runs git in the user's own repository.
#[derive(Clone, Copy)]
pub(super) struct Git<'a>(pub &'a Path);

impl Git<'_> {
    pub fn run(self, args: &[&str]) -> Result<Vec<u8>, String> {
        let output = Command::new("git")
            .arg("--literal-pathspecs")
            .args(args)
            .current_dir(self.0)
            .env_remove("GIT_DIFF_OPTS")
            .stdin(Stdio::null())
            .output()
            .map_err(|error| format!("cannot run git: {error}; install it"))?;
        let found_nothing = args[0] == "grep" && output.status.code() == Some(1);
        if !output.status.success() && !found_nothing {
            let message = String::from_utf8_lossy(&output.stderr);
            let cause = message.lines().next().unwrap_or_default().trim_start_matches("fatal: ");
            return Err(format!("git {}: {cause}", args[0]));
        }
        Ok(output.stdout)
    }

    pub fn text(self, args: &[&str]) -> Result<String, String> {
        self.run(args).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The text of a file in a commit.
    pub fn file(self, commit: &str, path: &Path) -> Option<String> {
        self.text(&["cat-file", "blob", &format!("{commit}:{}", path.to_str()?)]).ok()
    }

    /// The paths of all the files in a commit.
    pub fn files(self, commit: &str) -> Result<BTreeSet<String>, String> {
        let names = self.text(&["ls-tree", "-r", "-z", "--name-only", commit])?;
        Ok(names.split_terminator('\0').map(str::to_owned).collect())
    }

    /// The changes to `paths`. A rename is a deletion and a new file, since only one of its two
    /// ends may be among them.
    pub fn patch(self, parent: &str, commit: &str, paths: &[String]) -> Result<Vec<u8>, String> {
        let mut patch = Vec::new();
        for paths in paths.chunks(MAX_ARGUMENTS) {
            let mut args =
                vec!["diff-tree", "-r", "-p", "--binary", "--no-renames", parent, commit, "--"];
            args.extend(paths.iter().map(String::as_str));
            patch.extend(self.run(&args)?);
        }
        Ok(patch)
    }

    /// Those of `texts` that no file of a commit holds as whole words.
    pub fn absent<'t>(self, commit: &str, texts: &[&'t str]) -> Result<Vec<&'t str>, String> {
        let mut absent = Vec::new();
        for texts in texts.chunks(MAX_ARGUMENTS) {
            let mut args = vec!["grep", "-IFwoh", "--no-color", "--no-line-number", "--no-column"];
            args.extend(texts.iter().flat_map(|text| ["-e", text]).chain([commit, "--"]));
            let found = self.text(&args)?;
            let found: BTreeSet<_> = found.lines().collect();
            absent.extend(texts.iter().filter(|text| !found.contains(**text)));
        }
        Ok(absent)
    }

    /// The names in the top folder of a commit.
    pub fn top_names(self, commit: &str) -> Result<Vec<String>, String> {
        let names = self.text(&["ls-tree", "-z", "--name-only", commit])?;
        Ok(names.split_terminator('\0').map(str::to_owned).collect())
    }
}
