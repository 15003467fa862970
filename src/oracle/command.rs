//! Finds the files and test runners in an oracle's command line, to decide what to protect.

use std::path::{Path, PathBuf};

use crate::policy;
use crate::runners::{self, Recognition};
use crate::task::{Oracle, Task};
use crate::workspace::{ExpectedChanges, Protection, ProtectionRules, SteeringFiles, Workspace};

/// A file whose name contains one of these words is treated as part of the oracle.
const CHECKER_WORDS: [&str; 5] = ["test", "check", "verify", "grade", "oracle"];

/// Words that contain a checker word by chance. The agent is probably meant to fix such a file.
#[rustfmt::skip]
const NON_CHECKER_WORDS: [&str; 14] = [
    "latest", "greatest", "fastest", "shortest", "contest", "attest",
    "checkout", "checksum", "checkbox", "checkpoint", "checklist",
    "upgrade", "downgrade", "gradebook",
];

const MAX_SOURCE_BYTES: u64 = 1 << 20;

/// After these, the next word is again a program.
const LAUNCHERS: [&str; 8] = ["-m", "run", "exec", "npx", "uvx", "xvfb-run", "env", "--"];

/// Returns a task's protection: the defaults, what its commands need, `protect` and `writable`.
/// It follows no script, so it may cover less than [`protection_in`].
pub fn protection(task: &Task) -> Protection {
    protection_with(task, &|command| runners::recognize(command, &|_| None))
}

/// As [`protection`], and also for the runners that the oracle reaches through the scripts of a
/// workspace. No agent may have touched it yet.
pub fn protection_in(task: &Task, workspace: &Workspace) -> Protection {
    protection_with(task, &|command| {
        runners::recognize(command, &|path| read_source(workspace, path))
    })
}

/// The text of a script or a source file, which need not be valid UTF-8.
pub fn read_source(workspace: &Workspace, path: &Path) -> Option<String> {
    let content = workspace.read(path, MAX_SOURCE_BYTES).ok()?;
    Some(String::from_utf8_lossy(&content).into_owned())
}

fn protection_with(task: &Task, recognize: &dyn Fn(&str) -> Recognition) -> Protection {
    // A solution that cannot be read is reported where it is applied.
    let solution = task.solution.iter().flat_map(|layer| layer.files().unwrap_or_default());
    let stated = ProtectionRules {
        expected: ExpectedChanges::new(solution, &task.prompt),
        protect: task.protect.clone(),
        writable: task.writable.clone(),
        ..ProtectionRules::default()
    };
    let add = |rules, oracle: &Oracle| with_needs_of(oracle, &recognize(&oracle.run), rules);
    Protection::new(task.commands().fold(stated, add))
}

/// Like [`protection`], for an oracle that is not part of a task.
pub fn protection_for(oracle: &Oracle, found: &Recognition, rules: ProtectionRules) -> Protection {
    Protection::new(with_needs_of(oracle, found, rules))
}

fn with_needs_of(
    oracle: &Oracle,
    found: &Recognition,
    mut rules: ProtectionRules,
) -> ProtectionRules {
    let SteeringFiles { names, scripts, decoys } = steering_files(found);
    rules.steering.names.extend(names);
    rules.steering.scripts.extend(scripts);
    rules.steering.decoys.extend(decoys);
    for call in calls(oracle) {
        let checkers: Vec<_> = call.paths().filter(|path| is_checker(path)).collect();
        for program in call.programs() {
            rules.project_files.extend(runners::project_files(program));
            rules.decoys.extend(runners::decoys(program).filter_map(|name| call.resolve(name)));
            // A file with the name of a target would make that target up to date.
            if matches!(program, "make" | "gmake") {
                rules.decoys.extend(checkers.iter().cloned());
            }
        }
        rules.checkers.extend(checkers);
    }
    rules
}

fn steering_files(found: &Recognition) -> SteeringFiles {
    let mut names = found.steering_files();
    let mut words = found.text.split(|c: char| !c.is_alphanumeric());
    // An oracle that builds nothing needs the agent's own build, with the files that CMake wrote.
    if !words.any(|word| ["cmake", "make", "ninja"].contains(&word)) {
        names.retain(|name| !name.to_lowercase().contains("cmake"));
    }
    SteeringFiles { names, scripts: found.scripts.clone(), decoys: found.decoys() }
}

/// The workspace paths that the oracle command names: every word that could be one.
pub fn named_files(oracle: &Oracle) -> Vec<String> {
    let calls = calls(oracle);
    let paths = calls.iter().flat_map(ShellCommand::paths);
    let mut names: Vec<_> = paths.map(|path| path.to_string_lossy().into_owned()).collect();
    names.sort();
    names.dedup();
    names
}

/// Warnings about changed files that the oracle command names and `writable` does not list.
pub fn suspicious_changes(task: &Task, changed: &[String]) -> Vec<String> {
    let is_listed = |path| task.writable.as_ref().is_some_and(|list| list.covers(Path::new(path)));
    let named = Vec::from_iter(task.commands().flat_map(named_files));
    (changed.iter().filter(|path| named.contains(path) && !is_listed(*path)))
        .map(|path| {
            format!(
                "the agent changed {path}, which the oracle command names; add it to `protect`, or to `writable` if that is the job"
            )
        })
        .collect()
}

/// A simple shell command and the workspace folder in which it runs, as far as that is known.
struct ShellCommand {
    words: Vec<String>,
    folder: PathBuf,
}

fn calls(oracle: &Oracle) -> Vec<ShellCommand> {
    let mut commands = policy::simple_commands(&oracle.run).unwrap_or_else(|| {
        let words = |part: &str| part.split_whitespace().map(str::to_owned).collect();
        oracle.run.split([';', '&', '|', '\n', '(', ')']).map(words).collect()
    });
    commands.push([vec![":".to_owned()], policy::redirected_inputs(&oracle.run)].concat());
    let mut calls = Vec::new();
    let mut folder = PathBuf::new();
    for words in commands {
        let call = ShellCommand { words, folder: folder.clone() };
        if let [program, .., target] = &call.words[..]
            && matches!(&program[..], "cd" | "pushd")
        {
            folder = call.resolve(target).unwrap_or_default();
            continue;
        }
        // The `cd` may have been in a subshell that has ended.
        if folder != Path::new("") {
            calls.push(ShellCommand { words: call.words.clone(), folder: PathBuf::new() });
        }
        calls.push(call);
    }
    calls
}

impl ShellCommand {
    fn programs(&self) -> impl Iterator<Item = &str> {
        let launched = self.words.windows(2).filter(|pair| LAUNCHERS.contains(&&*pair[0]));
        let words = self.words.first().into_iter().chain(launched.map(|pair| &pair[1]));
        words.filter_map(|word| word.rsplit('/').next())
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        // A program with no slash comes from PATH.
        let skipped = usize::from(self.words.first().is_some_and(|word| !word.contains('/')));
        let modules = self.words.windows(2).filter(|pair| pair[0] == "-m" || pair[0] == "unittest");
        let modules = modules.filter(|pair| runners::decoys(&pair[1]).next().is_none());
        let modules = modules.map(|pair| pair[1].trim_end_matches(".py").replace('.', "/") + ".py");
        self.words.iter().skip(skipped).cloned().chain(modules).filter_map(|word| {
            let value = if word.starts_with('-') { word.split_once('=')?.1 } else { &word };
            let file = value.split("::").next()?;
            self.resolve(file).filter(|path| path.file_name().is_some())
        })
    }

    /// Resolves a word to a workspace path. Returns `None` if it leads outside the workspace, or is
    /// known only when the command runs.
    fn resolve(&self, word: &str) -> Option<PathBuf> {
        runners::resolve(&self.folder, word)
    }
}

fn is_checker(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_excluded =
        |word: &str| NON_CHECKER_WORDS.iter().any(|excluded| word.starts_with(excluded));
    (name.split(|c: char| !c.is_alphabetic()))
        .any(|word| !is_excluded(word) && CHECKER_WORDS.iter().any(|sign| word.contains(sign)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checker_is_recognised_by_its_file_name() {
        for (path, expected) in [
            ("run_tests.sh", true),
            ("ci/Verify.py", true),
            ("checkout_test.py", true),
            ("checkout.py", false),
            ("latest.txt", false),
            ("tests/data.csv", false),
        ] {
            assert_eq!(is_checker(Path::new(path)), expected, "{path}");
        }
    }
}
