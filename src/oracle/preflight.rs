//! Checks that the oracle's programs exist before any money is spent.
//!
//! A false alarm would refuse a sound task. So a program is checked only if it is certain to run
//! and to be looked up on the host's PATH.

use std::time::Duration;

use crate::policy;
use crate::record::{Failure, FailureKind};
use crate::sandbox::{Command, Program, Sandbox, Termination, WORKSPACE};
use crate::task::Oracle;

/// Common shell builtins, listed so that the shell need not be asked about them.
const BUILTINS: [&str; 10] =
    ["cd", "echo", "printf", "test", "[", "true", "false", ":", "set", "export"];

/// With one of these anywhere, a command may not run, or its name may come to mean something else.
#[rustfmt::skip]
const UNCERTAIN_WORDS: [&str; 13] = [
    "if", "case", "while", "until", "function", "alias", "hash", "enable", "which", "type", "-v", "-V",
    "PATH",
];

/// Checking stops after one of these, because PATH may have changed or the script may have ended.
const LAST_CHECKED_COMMANDS: [&str; 5] = [".", "source", "eval", "exit", "install"];

/// Exits 0 if the shell knows the name; else prints the PATH that it searched.
const ASK_SHELL: &str = r#"command -v "$WANTED" >/dev/null || { printf %s "$PATH"; exit 1; }"#;

/// Fails if a program that the oracle calls by name is missing on the host.
pub async fn preflight(oracle: &Oracle, sandbox: &Sandbox) -> Result<(), Failure> {
    for program in required_programs(&oracle.run) {
        if !sandbox.has_program(&program).await? && will_stay_missing(&program, sandbox).await? {
            let message = format!(
                "the oracle calls `{program}`, which is not on PATH in the sandbox; install it on this host or in `setup`"
            );
            return Err(Failure::new(FailureKind::Task, message));
        }
    }
    Ok(())
}

/// Returns the programs that a command line is certain to look up on PATH.
fn required_programs(line: &str) -> Vec<String> {
    let words: Vec<_> = line.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c)).collect();
    let is_uncertain = |(at, word): (usize, &&str)| match *word {
        "-v" | "-V" => at > 0 && words[at - 1] == "command",
        word => UNCERTAIN_WORDS.contains(&word),
    };
    let exits_with_failure = |rest: &str| {
        ["exit 1", "exit $?", "false"].iter().any(|end| rest.trim_start().starts_with(end))
    };
    let has_fallback = !line.split("||").skip(1).all(exits_with_failure);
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
        if LAST_CHECKED_COMMANDS.contains(&&**name) || command.iter().any(|word| word == "install")
        {
            break;
        }
    }
    programs.retain(|name| !LAST_CHECKED_COMMANDS[..4].contains(&&**name));
    programs
}

/// Whether the program will still be missing when the oracle runs. That is not so for a builtin, or
/// if PATH includes a workspace folder where the agent could create it.
async fn will_stay_missing(program: &str, sandbox: &Sandbox) -> Result<bool, Failure> {
    let command = Command {
        env: vec![("WANTED".to_owned(), program.to_owned())],
        ..Command::new(Program::Shell(ASK_SHELL), Duration::from_secs(30))
    };
    let output = sandbox.run(command).await?;
    // These two are restored as setup left them, so nothing that the agent adds there counts.
    let is_fixed = |folder: &str| folder.contains("/node_modules/") || folder.contains("/.venv/");
    let may_fill = |folder: &str| {
        (!folder.starts_with('/') || folder.starts_with(WORKSPACE)) && !is_fixed(folder)
    };
    Ok(output.termination == Termination::Exited(1)
        && !output.stdout.text().split(':').any(may_fill))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_programs_that_are_certain_to_run_are_required() {
        let cases: [(&str, &[&str]); 6] = [
            ("cd app && pytest -v", &["pytest"]),
            ("make || exit 1", &["make"]),
            ("pytest || python3 test.py", &[]),
            ("command -v node && node test.js", &[]),
            ("npm install && jest", &["npm"]),
            ("./test.sh", &[]),
        ];
        for (line, expected) in cases {
            assert_eq!(required_programs(line), expected, "{line}");
        }
    }
}
