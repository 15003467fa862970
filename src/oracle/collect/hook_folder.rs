//! The folder that holds nano's hooks and their reports while an oracle runs.
//!
//! It is new, and in the oracle's own temporary folder, so it has no stale or planted report.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::record::Failure;
use crate::runners::{Hook, LAUNCHER};
use crate::sandbox::Sandbox;
use crate::workspace::Workspace;

const NAME: &str = ".nano";
/// The limits on the reports of one runner.
const MAX_REPORT_BYTES: u64 = 64 << 20;
const MAX_REPORTS: usize = 200_000;

/// The hooks of one run of an oracle.
pub struct HookFolder {
    /// Its path as commands see it.
    inside: String,
    reports: Workspace,
    has_launchers: bool,
    has_python_path: bool,
}

impl HookFolder {
    /// Writes the hooks, if there are any. `scripts` is the text of all that the oracle runs.
    pub async fn create(
        hooks: &[&Hook],
        scripts: &str,
        sandbox: &Sandbox,
    ) -> Result<Option<Self>, Failure> {
        let (tmp, tmp_inside) = sandbox.tmp();
        // The runners split their variables at spaces and colons.
        let is_plain = tmp_inside.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c));
        if hooks.is_empty() || !is_plain {
            return Ok(None);
        }
        let inside = format!("{tmp_inside}/{NAME}");
        let mut variables = format!("NANO_HOOKS={inside}/hooks\n");
        let mut files = Vec::new();
        let mut has_launchers = false;
        for Hook { variable, files: own, .. } in hooks {
            variables.extend([variable.setup, "\n"]);
            files.extend(
                own.iter().map(|(name, content)| (Path::new("hooks").join(name), *content)),
            );
            for program in variable.programs.iter().filter(|_| scripts.contains(variable.name)) {
                if sandbox.has_program(program).await? {
                    files.push((Path::new("bin").join(program), LAUNCHER));
                    has_launchers = true;
                }
            }
        }
        files.push(("variables.sh".into(), &variables));
        let folder = tmp.join(NAME);
        let reports =
            write(&folder, &files).map_err(|error| Failure::io("write", &folder, &error))?;
        let has_python_path = hooks.iter().any(|hook| hook.variable.name == "PYTHONPATH");
        Ok(Some(Self { inside, reports, has_launchers, has_python_path }))
    }

    /// The oracle's command with the hooks turned on. Its line numbers stay the same.
    pub fn command(&self, run: &str) -> String {
        let folder = &self.inside;
        let path =
            if self.has_launchers { format!(" PATH={folder}/bin:$PATH") } else { String::new() };
        let run = if self.has_python_path { keep_on_python_path(run, folder) } else { run.into() };
        format!("export NANO_REPORTS={folder}/reports{path}; . {folder}/variables.sh; {run}")
    }

    /// The reports of one hook. There are none if they are over the limits, or are not plain files.
    pub fn reports(&self, hook: &Hook) -> Vec<String> {
        let paths = self.reports.glob(&format!("{}.*", hook.id)).unwrap_or_default();
        let mut room = MAX_REPORT_BYTES;
        let read = |path: &PathBuf| {
            let content = self.reports.read(path, room).ok()?;
            room -= content.len() as u64;
            Some(String::from_utf8_lossy(&content).into_owned())
        };
        let paths = if paths.len() > MAX_REPORTS { &[][..] } else { &paths };
        paths.iter().map(read).collect::<Option<_>>().unwrap_or_default()
    }
}

fn write(folder: &Path, files: &[(PathBuf, &str)]) -> io::Result<Workspace> {
    for name in ["", "hooks", "bin", "reports"] {
        fs::create_dir(folder.join(name))?;
    }
    for (path, content) in files {
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(0o755);
        options.open(folder.join(path))?.write_all(content.as_bytes())?;
    }
    Workspace::open(&folder.join("reports"))
}

/// Adds the hooks to each `PYTHONPATH` that the command sets before its first quote. A launcher
/// cannot do that for a program that is called by its path, such as `.venv/bin/pytest`.
fn keep_on_python_path(run: &str, folder: &str) -> String {
    if !run.contains("PYTHONPATH=") {
        return run.to_owned();
    }
    let assignment = r"((?:^|[;&(\n]|\bexport|\benv) *(?:[A-Z_]+=[^ ]* +)*PYTHONPATH=)([^ ;])";
    let assignment = Regex::new(assignment).expect("the regex is valid");
    let end = run.find(['"', '\'', '<']).map_or(run.len(), |quote| quote + 1);
    let (start, rest) = run.split_at(end);
    assignment.replace_all(start, format!("${{1}}{folder}/hooks:$2")).into_owned() + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_assignments_to_the_python_path_get_the_hooks() {
        for (run, expected) in [
            ("PYTHONPATH=src pytest", "PYTHONPATH=/f/hooks:src pytest"),
            ("cd a && CI=1 PYTHONPATH=\"$PWD\" x", "cd a && CI=1 PYTHONPATH=/f/hooks:\"$PWD\" x"),
            ("export PYTHONPATH=.; pytest", "export PYTHONPATH=/f/hooks:.; pytest"),
        ] {
            assert_eq!(keep_on_python_path(run, "/f"), expected);
        }
        for run in ["PYTHONPATH= pytest", "grep PYTHONPATH=a .env", "grep 'export PYTHONPATH=a' x"]
        {
            assert_eq!(keep_on_python_path(run, "/f"), run);
        }
    }
}
