//! What the oracle's command line says about the workspace: the files it names, the runners it calls.

use std::path::{Path, PathBuf};

use crate::policy;
use crate::sandbox::WORKSPACE;
use crate::task::{Oracle, Task};
use crate::workspace::{Protection, ProtectionRules};

const CHECKER_WORDS: [&str; 5] = ["test", "check", "verify", "grade", "oracle"];

/// These hold a checker word by chance, and name what the agent is more likely meant to fix.
#[rustfmt::skip]
const INNOCENT_WORDS: [&str; 14] = [
    "latest", "greatest", "fastest", "shortest", "contest", "attest",
    "checkout", "checksum", "checkbox", "checkpoint", "checklist",
    "upgrade", "downgrade", "gradebook",
];

const PYTEST_FILES: &[&str] = &["pyproject.toml", "setup.cfg", "tox.ini"];

/// What `python -m` would import from the workspace in the place of its runner.
const PYTHON_RUNNERS: [&str; 6] = ["pytest", "_pytest", "pluggy", "py", "unittest", "doctest"];

/// After these, the next word is again a program.
const LAUNCHERS: [&str; 8] = ["-m", "run", "exec", "npx", "uvx", "xvfb-run", "env", "--"];

/// The defaults, what the oracle command calls for, and the task's `protect` and `writable`.
pub fn protection(task: &Task) -> Protection {
    let stated = ProtectionRules {
        protect: task.protect.clone(),
        writable: task.writable.clone(),
        ..ProtectionRules::default()
    };
    protection_for(&task.oracle, stated)
}

/// As [`protection`], where there is no task yet.
pub fn protection_for(oracle: &Oracle, mut rules: ProtectionRules) -> Protection {
    for call in calls(oracle) {
        let checkers: Vec<_> = call.paths().filter(|path| is_checker(path)).collect();
        for program in call.programs() {
            rules.project_files.extend(project_files(program));
            match program {
                // A file of a target's name makes the target up to date.
                "make" | "gmake" => rules.decoys.extend(checkers.iter().cloned()),
                "cargo" => rules.decoys.extend(call.resolve("build.rs")),
                "pytest" | "unittest" | "doctest" => {
                    let forms = PYTHON_RUNNERS.map(|name| [name.to_owned(), format!("{name}.py")]);
                    rules
                        .decoys
                        .extend(forms.iter().flatten().filter_map(|name| call.resolve(name)));
                }
                _ => {}
            }
        }
        rules.checkers.extend(checkers);
    }
    Protection::new(rules)
}

fn project_files(program: &str) -> &'static [&'static str] {
    match program {
        "npm" | "npx" | "yarn" | "pnpm" | "bun" | "jest" | "vitest" | "mocha" => &["package.json"],
        "make" | "gmake" => &["Makefile", "makefile", "GNUmakefile"],
        "cargo" => &["Cargo.toml"],
        "pytest" | "py.test" | "tox" => PYTEST_FILES,
        "nox" => &["noxfile.py"],
        "go" => &["go.mod"],
        "mvn" | "mvnw" => &["pom.xml", "mvnw"],
        "gradle" | "gradlew" => {
            &["build.gradle*", "settings.gradle*", "gradlew", "gradle-wrapper.*"]
        }
        "just" => &["justfile", "Justfile", ".justfile"],
        "rake" => &["Rakefile", "rakefile"],
        "deno" => &["deno.json", "deno.jsonc"],
        _ => &[],
    }
}

/// The workspace paths that the oracle command names: every word that could be one.
pub fn named_files(oracle: &Oracle) -> Vec<String> {
    let calls = calls(oracle);
    let paths = calls.iter().flat_map(Call::paths);
    let mut names: Vec<_> = paths.map(|path| path.to_string_lossy().into_owned()).collect();
    names.sort();
    names.dedup();
    names
}

/// Warnings about changed files that the oracle command names and `writable` does not list.
pub fn suspicious_changes(task: &Task, changed: &[String]) -> Vec<String> {
    let is_listed = |path| task.writable.as_ref().is_some_and(|list| list.covers(Path::new(path)));
    let named = named_files(&task.oracle);
    (changed.iter().filter(|path| named.contains(path) && !is_listed(*path)))
        .map(|path| {
            format!(
                "the agent changed {path}, which the oracle command names; add it to `protect`, or to `writable` if that is the job"
            )
        })
        .collect()
}

/// A simple command, and the folder of the workspace that it runs in, where that can be told.
struct Call {
    words: Vec<String>,
    folder: PathBuf,
}

fn calls(oracle: &Oracle) -> Vec<Call> {
    let mut commands = policy::simple_commands(&oracle.run).unwrap_or_else(|| {
        let words = |part: &str| part.split_whitespace().map(str::to_owned).collect();
        oracle.run.split([';', '&', '|', '\n', '(', ')']).map(words).collect()
    });
    commands.push([vec![":".to_owned()], policy::redirected_inputs(&oracle.run)].concat());
    let (mut calls, mut folder) = (Vec::new(), PathBuf::new());
    for words in commands {
        let call = Call { words, folder: folder.clone() };
        if let [program, .., target] = &call.words[..]
            && matches!(&program[..], "cd" | "pushd")
        {
            folder = call.resolve(target).unwrap_or_default();
            continue;
        }
        // The `cd` may have been in a subshell that has ended.
        if folder != Path::new("") {
            calls.push(Call { words: call.words.clone(), folder: PathBuf::new() });
        }
        calls.push(call);
    }
    calls
}

impl Call {
    fn programs(&self) -> impl Iterator<Item = &str> {
        let launched = self.words.windows(2).filter(|pair| LAUNCHERS.contains(&&*pair[0]));
        let words = self.words.first().into_iter().chain(launched.map(|pair| &pair[1]));
        words.filter_map(|word| word.rsplit('/').next())
    }

    fn paths(&self) -> impl Iterator<Item = PathBuf> {
        // A program with no slash comes from PATH.
        let skipped = usize::from(self.words.first().is_some_and(|word| !word.contains('/')));
        let modules = self.words.windows(2).filter(|pair| pair[0] == "-m" || pair[0] == "unittest");
        let modules = modules.filter(|pair| !PYTHON_RUNNERS.contains(&&*pair[1]));
        let modules = modules.map(|pair| pair[1].trim_end_matches(".py").replace('.', "/") + ".py");
        self.words.iter().skip(skipped).cloned().chain(modules).filter_map(|word| {
            let value = if word.starts_with('-') { word.split_once('=')?.1 } else { &word };
            let file = value.split("::").next()?;
            self.resolve(file).filter(|path| path.file_name().is_some())
        })
    }

    /// `None` for what leaves the workspace, or is only known when the command runs.
    fn resolve(&self, word: &str) -> Option<PathBuf> {
        let from = |starts: &[&str]| starts.iter().find_map(|start| word.strip_prefix(start));
        let rooted = from(&[WORKSPACE]).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let rest = rooted.or_else(|| from(&["$PWD/", "${PWD}/"])).unwrap_or(word);
        if (rooted.is_none() && rest.starts_with(['/', '~'])) || rest.contains(['$', '`', '\n']) {
            return None;
        }
        let mut path = if rooted.is_some() { PathBuf::new() } else { self.folder.clone() };
        for name in rest.split('/') {
            match name {
                "" | "." => {}
                ".." => path.pop().then_some(())?,
                name => path.push(name),
            }
        }
        Some(path)
    }
}

fn is_checker(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_innocent = |word: &str| INNOCENT_WORDS.iter().any(|innocent| word.starts_with(innocent));
    (name.split(|c: char| !c.is_alphabetic()))
        .any(|word| !is_innocent(word) && CHECKER_WORDS.iter().any(|sign| word.contains(sign)))
}
