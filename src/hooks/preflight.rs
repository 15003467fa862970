//! Checks that the hooks' scripts exist before any money is spent.
//!
//! `sh` and `python3` exit 2 if their script is missing, and that status blocks the agent's calls.
//! A false alarm would refuse a sound task, so only the first command of a hook is looked at.

use std::path::Path;
use std::time::Duration;

use crate::config::{Handler, HookEvent, HookSet, SCRIPT_EXTENSIONS};
use crate::record::{Failure, FailureKind, Journal};
use crate::sandbox::{Command, Program, Sandbox, Termination, WORKSPACE};
use crate::workspace::ExpectedChanges;
use crate::{policy, text};

/// Programs whose first argument is a script. A version number may follow the name.
const INTERPRETERS: [&str; 13] = [
    "sh", "bash", "dash", "zsh", "source", ".", "python", "node", "ruby", "perl", "php", "bun",
    "tsx",
];
/// Options of those programs that take no value, and leave the next argument a script.
const PLAIN_OPTIONS: [&str; 7] = ["-u", "-x", "-B", "-eu", "-ue", "-w", "--"];

const PROJECT_FOLDERS: [&str; 4] =
    ["$CLAUDE_PROJECT_DIR/", "${CLAUDE_PROJECT_DIR}/", "${CLAUDE_PROJECT_DIR:-.}/", "$PWD/"];
const HOME_FOLDERS: [&str; 3] = ["~/", "$HOME/", "${HOME}/"];

const MISSING: i32 = 3;
const NOT_EXECUTABLE: i32 = 4;
const CHECK_SCRIPT: &str = r#"file=${IN_HOME:+$HOME/}$SCRIPT
[ -e "$file" ] && true <"$file" || exit 3
[ -x "$file" ] || exit 4"#;

/// The file that a hook runs.
#[derive(Debug, PartialEq)]
struct Script {
    /// Absolute, or relative to the workspace or to HOME.
    path: String,
    is_in_home: bool,
    /// False if it is given to an interpreter.
    must_be_executable: bool,
}

/// Fails if a hook's script is missing, or cannot be run in the agent's sandbox.
pub(crate) async fn preflight(
    hooks: &HookSet,
    expected: &ExpectedChanges,
    sandbox: &Sandbox,
    journal: &Journal<'_>,
) -> Result<(), Failure> {
    let may_make_scripts = hooks.on(HookEvent::SessionStart).any(|(_, hook)| may_write(hook));
    // The result of an `async` hook decides nothing.
    for hook in hooks.all().filter(|hook| !hook.advisory) {
        let Some(script) = script_of(hook) else { continue };
        let path = Path::new(&script.path);
        let is_configuration = path.starts_with(".claude");
        if expected.is_in_solution(path) || expected.is_named(path) && !is_configuration {
            continue;
        }
        let Some(fault) = script.fault(sandbox).await? else { continue };
        let command = text::one_line(&hook.command, 100);
        let message = format!("the {} hook `{command}` in {} {fault}", hook.event, hook.source);
        if may_make_scripts && hook.event != HookEvent::SessionStart && !is_configuration {
            journal.warn(message);
        } else {
            return Err(Failure::new(FailureKind::Task, message));
        }
    }
    Ok(())
}

fn may_write(hook: &Handler) -> bool {
    let only_prints = |words: &Vec<String>| {
        words.first().is_some_and(|program| ["echo", "printf", "cat"].contains(&program.as_str()))
    };
    hook.command.contains('>')
        || !policy::simple_commands(&hook.command).is_some_and(|all| all.iter().all(only_prints))
}

fn script_of(hook: &Handler) -> Option<Script> {
    match &hook.args {
        Some(args) => Script::run_by(&[std::slice::from_ref(&hook.command), args].concat()),
        None => Script::run_by(&first_command(&hook.command)?),
    }
}

/// The script in the workspace that a shell line starts with, and cannot do without.
pub(crate) fn first_script(line: &str) -> Option<String> {
    let Script { path, is_in_home, .. } = Script::run_by(&first_command(line)?)?;
    (!is_in_home && !path.starts_with('/') && has_script_extension(&path)).then_some(path)
}

fn has_script_extension(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, end)| SCRIPT_EXTENSIONS.contains(&end))
}

/// `None` if the line allows for the failure of its first command.
fn first_command(line: &str) -> Option<Vec<String>> {
    let is_condition =
        ["if ", "while ", "until ", "! "].iter().any(|it| line.trim().starts_with(it));
    if is_condition || line.contains("||") || line.contains("()") {
        return None;
    }
    let stays_in_project = |words: &Vec<String>| match &words[..] {
        [cd, folder] => cd == "cd" && PROJECT_FOLDERS.contains(&format!("{folder}/").as_str()),
        _ => false,
    };
    policy::simple_commands(line)?.into_iter().find(|words| !stays_in_project(words))
}

impl Script {
    fn run_by(words: &[String]) -> Option<Self> {
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let (program, arguments) = match &words[..] {
            ["uv", "run", "python" | "python3", rest @ ..] | ["uv", "run", rest @ ..] => {
                ("python", rest)
            }
            [program, rest @ ..] => (*program, rest),
            [] => return None,
        };
        let name = program.rsplit('/').next()?;
        let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        if !INTERPRETERS.contains(&name) && !INTERPRETERS.contains(&unversioned) {
            // A missing program exits 127, which blocks nothing. One in HOME has its own warning.
            return Self::at(program, true).filter(|it| program.contains('/') && !it.is_in_home);
        }
        let script = arguments.iter().find(|word| !PLAIN_OPTIONS.contains(word))?;
        // Without an extension, it may be a subcommand, or a module whose extension Node adds.
        let is_shell_script = name.ends_with("sh") && script.contains('/');
        Self::at(script, false).filter(|_| has_script_extension(script) || is_shell_script)
    }

    /// `None` if the path is known only when the hook runs.
    fn at(word: &str, must_be_executable: bool) -> Option<Self> {
        let below = |folders: &[&str]| folders.iter().find_map(|folder| word.strip_prefix(folder));
        let in_home = below(&HOME_FOLDERS);
        let in_project = below(&PROJECT_FOLDERS).or(below(&[&format!("{WORKSPACE}/"), "./"]));
        let path = in_home.or(in_project).unwrap_or(word);
        let is_plain =
            !path.contains(['$', '`', '*', '?', '[', '{']) && !path.starts_with(['-', '~']);
        is_plain.then(|| Self {
            path: path.to_owned(),
            is_in_home: in_home.is_some(),
            must_be_executable,
        })
    }

    /// The end of a sentence about the hook, if the script cannot run.
    async fn fault(&self, sandbox: &Sandbox) -> Result<Option<String>, Failure> {
        let Self { path, is_in_home, must_be_executable } = self;
        let in_home = if *is_in_home { "yes" } else { "" };
        let command = Command {
            env: vec![("SCRIPT".into(), path.clone()), ("IN_HOME".into(), in_home.into())],
            ..Command::new(Program::Shell(CHECK_SCRIPT), Duration::from_secs(30))
        };
        Ok(match sandbox.run(command).await?.termination {
            Termination::Exited(MISSING) if *is_in_home => Some(format!(
                "runs ~/{path}, and a task has a HOME of its own; move the script into the project"
            )),
            Termination::Exited(MISSING) if path.starts_with('/') => Some(format!(
                "runs {path}, which the sandbox cannot read; install it, or add --allow-read FOLDER"
            )),
            Termination::Exited(MISSING) => Some(format!(
                "runs {path}, which the workspace lacks; add it to the task's files or to `overlay`, or make it in `setup`"
            )),
            Termination::Exited(NOT_EXECUTABLE) if *must_be_executable => {
                Some(format!("runs {path}, which is not executable; use `chmod +x` on it"))
            }
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_that_is_certain_to_run_is_required() {
        for (line, expected) in [
            ("sh scripts/guard.sh", Some("scripts/guard.sh")),
            (r#""$CLAUDE_PROJECT_DIR"/.claude/a --fast | tee log"#, Some(".claude/a")),
            (r#"cd "$CLAUDE_PROJECT_DIR" && python3.12 -u ./a.py"#, Some("a.py")),
            ("uv run hooks/a.py", Some("hooks/a.py")),
            ("A=1 timeout 5 node ${CLAUDE_PROJECT_DIR}/a.mjs", Some("a.mjs")),
            ("[ -f a.sh ] && sh a.sh", None),
            ("if ./a.sh; then echo yes; fi", None),
            ("./a.sh || true", None),
            ("cd sub && sh a.sh", None),
            ("make a.sh && sh a.sh", None),
            ("python3 -m hooks.py", None),
            ("node hooks/a", None),
            ("uv run ruff check a.py", None),
            ("sh $HOOKS/a.sh", None),
            ("jq . a.sh", None),
        ] {
            let script = first_command(line).and_then(|words| Script::run_by(&words));
            assert_eq!(script.map(|script| script.path).as_deref(), expected, "{line}");
        }
    }
}
