//! Reads the repositories that tasks are imported from.

use std::path::Path;
use std::process::{Command, Stdio};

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
        if !output.status.success() {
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

    /// The names in the top folder of a commit.
    pub fn top_names(self, commit: &str) -> Result<Vec<String>, String> {
        let names = self.text(&["ls-tree", "-z", "--name-only", commit])?;
        Ok(names.split_terminator('\0').map(str::to_owned).collect())
    }
}
