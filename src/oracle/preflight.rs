//! Finding a missing program before any money is spent. A false alarm would refuse a sound task,
//! so only what is sure to run, and sure to be looked up on the host's PATH, is checked.

use std::time::Duration;

use crate::policy;
use crate::record::{Failure, FailureKind};
use crate::sandbox::{Command, Program, Sandbox, Termination, WORKSPACE};
use crate::task::Oracle;

/// The common ones, to save asking the shell.
const BUILTINS: [&str; 10] =
    ["cd", "echo", "printf", "test", "[", "true", "false", ":", "set", "export"];

/// With one of these anywhere, a command may not run, or its name may come to mean something else.
#[rustfmt::skip]
const UNCERTAIN_WORDS: [&str; 13] = [
    "if", "case", "while", "until", "function", "alias", "hash", "enable", "which", "type", "-v", "-V",
    "PATH",
];

/// After one of these, anything may be on PATH, or nothing more may run.
const TURNING_POINTS: [&str; 5] = [".", "source", "eval", "exit", "install"];

/// Exits 0 if the shell knows the name; else prints the PATH that it searched.
const ASK_SHELL: &str = r#"command -v "$WANTED" >/dev/null || { printf %s "$PATH"; exit 1; }"#;

/// Fails if a program that the oracle calls by name is missing on the host.
pub async fn preflight(oracle: &Oracle, sandbox: &Sandbox) -> Result<(), Failure> {
    for program in sure_programs(&oracle.run) {
        if !sandbox.has_program(&program).await? && is_missing_for_good(&program, sandbox).await? {
            let message = format!(
                "the oracle calls `{program}`, which is not on PATH in the sandbox; install it on this host or in `setup`"
            );
            return Err(Failure::new(FailureKind::Task, message));
        }
    }
    Ok(())
}

fn sure_programs(line: &str) -> Vec<String> {
    let words: Vec<_> = line.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c)).collect();
    let is_uncertain = |(at, word): (usize, &&str)| match *word {
        "-v" | "-V" => at > 0 && words[at - 1] == "command",
        word => UNCERTAIN_WORDS.contains(&word),
    };
    let gives_up = |rest: &str| {
        ["exit 1", "exit $?", "false"].iter().any(|end| rest.trim_start().starts_with(end))
    };
    let has_fallback = !line.split("||").skip(1).all(gives_up);
    let defines_function = line.split('(').skip(1).any(|rest| rest.trim_start().starts_with(')'));
    if words.iter().enumerate().any(is_uncertain) || has_fallback || defines_function {
        return Vec::new();
    }
    let mut programs = Vec::new();
    for command in policy::simple_commands(line).unwrap_or_default() {
        let Some(name) = command.first() else { continue };
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "_-+.".contains(c));
        if is_plain && !BUILTINS.contains(&&**name) && !programs.contains(name) {
            programs.push(name.clone());
        }
        if TURNING_POINTS.contains(&&**name) || command.iter().any(|word| word == "install") {
            break;
        }
    }
    programs.retain(|name| !TURNING_POINTS[..4].contains(&&**name));
    programs
}

/// Not if it is a builtin, nor if PATH leads into the workspace, where the agent may yet put it.
async fn is_missing_for_good(program: &str, sandbox: &Sandbox) -> Result<bool, Failure> {
    let command = Command {
        env: vec![("WANTED".to_owned(), program.to_owned())],
        ..Command::new(Program::Shell(ASK_SHELL), Duration::from_secs(30))
    };
    let output = sandbox.run(command).await?;
    // These two are put back as setup left them, so nothing that the agent adds there counts.
    let is_fixed = |folder: &str| folder.contains("/node_modules/") || folder.contains("/.venv/");
    let may_fill = |folder: &str| {
        (!folder.starts_with('/') || folder.starts_with(WORKSPACE)) && !is_fixed(folder)
    };
    Ok(output.termination == Termination::Exited(1)
        && !output.stdout.text().split(':').any(may_fill))
}
