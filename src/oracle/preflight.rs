//! Checks that the oracle's programs can start, before any money is spent.
//!
//! A false alarm would refuse a sound task. So a program is checked only if it is certain to run
//! and nothing that the agent does can supply it.

use std::time::Duration;

use crate::policy;
use crate::record::{Failure, FailureKind};
use crate::sandbox::{Command, Program, Sandbox, Termination, WORKSPACE};
use crate::task::Oracle;

/// Common shell builtins, listed so that the shell need not be asked about them.
const BUILTINS: [&str; 10] =
    ["cd", "echo", "printf", "test", "[", "true", "false", ":", "set", "export"];

/// With one of these anywhere, a command may not run, or its name may come to mean something else.
const UNCERTAIN_WORDS: [&str; 11] = [
    "if", "case", "while", "until", "function", "alias", "hash", "enable", "which", "type", "PATH",
];

/// Checking stops after one of these, because PATH may have changed or the script may have ended.
const LAST_CHECKED_COMMANDS: [&str; 5] = [".", "source", "eval", "exit", "install"];

/// Prints what the shell would run under a name, if anything, and then the PATH that it searched.
const ASK_SHELL: &str = r#"printf '%s\n%s' "$(command -v "$WANTED")" "$PATH""#;

const NO_MODULE: i32 = 3;
/// Exits with `NO_MODULE` if Python cannot find pytest. Importing it would take much longer.
const ASK_PYTHON: &str =
    "import sys, importlib.util as u; sys.exit(0 if u.find_spec('pytest') else 3)";

const TIME_TO_ASK: Duration = Duration::from_secs(30);

/// Fails if the sandbox cannot start a program that the oracle calls. `is_fixed` tells whether the
/// oracle will find a file as it is now; its path is absolute only if it is outside the workspace.
pub async fn preflight(
    oracle: &Oracle,
    is_fixed: &dyn Fn(&str) -> bool,
    sandbox: &Sandbox,
) -> Result<(), Failure> {
    for (index, command) in required_commands(&oracle.run).iter().enumerate() {
        let [program, arguments @ ..] = &command[..] else { continue };
        // An earlier command may change the folder, or build or install what is missing now.
        let is_first = index == 0;
        let is_certain = match program.strip_prefix(&format!("{WORKSPACE}/")).unwrap_or(program) {
            path if path.starts_with('/') => is_first && is_fixed(path),
            path if program.contains('/') => is_first && is_fixed(path.trim_start_matches("./")),
            name => !BUILTINS.contains(&name),
        };
        let fault = if !is_certain {
            None
        } else if !sandbox.has_program(program).await? {
            why_it_cannot_start(program, sandbox).await?
        } else if is_first && runs_pytest(program, arguments) && !oracle.run.contains("PYTHON") {
            lacks_pytest(program, sandbox).await?.then(|| {
                "which cannot import pytest in the sandbox; install it in `setup`, or add \
                 --allow-read for the folder that it is installed in"
                    .to_owned()
            })
        } else {
            None
        };
        if let Some(fault) = fault {
            let message = format!("the oracle calls `{program}`, {fault}");
            return Err(Failure::new(FailureKind::Task, message));
        }
    }
    Ok(())
}

/// Returns the commands that a line is certain to run, with PATH as it is at the start.
fn required_commands(line: &str) -> Vec<Vec<String>> {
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
    let mut commands = Vec::new();
    for command in policy::simple_commands(line).unwrap_or_default() {
        let Some(name) = command.first() else { continue };
        if LAST_CHECKED_COMMANDS.contains(&&**name) {
            break;
        }
        let installs = command.iter().any(|word| word == "install");
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || "_-+./".contains(c));
        commands.push(if is_plain { command } else { vec![":".to_owned()] });
        if installs {
            break;
        }
    }
    commands
}

/// The end of a sentence about a program that the sandbox did not find. `None` for a builtin, or if
/// PATH includes a workspace folder where the agent could create it.
async fn why_it_cannot_start(program: &str, sandbox: &Sandbox) -> Result<Option<String>, Failure> {
    const CAUSES: &str = "it, the file that it links to or the interpreter in its `#!` line is \
        missing, unreadable or not executable there; fix that, or add --allow-read FOLDER";
    if program.contains('/') {
        return Ok(Some(format!("which the sandbox cannot start: {CAUSES}")));
    }
    let command = Command {
        env: vec![("WANTED".to_owned(), program.to_owned())],
        ..Command::new(Program::Shell(ASK_SHELL), TIME_TO_ASK)
    };
    let output = sandbox.run(command).await?.stdout.text();
    let Some((found, path)) = output.split_once('\n') else { return Ok(None) };
    // These two are restored as setup left them, so nothing that the agent adds there counts.
    let is_fixed = |folder: &str| folder.contains("/node_modules/") || folder.contains("/.venv/");
    let may_fill = |folder: &str| {
        (!folder.starts_with('/') || folder.starts_with(WORKSPACE)) && !is_fixed(folder)
    };
    Ok(match found {
        _ if path.split(':').any(may_fill) => None,
        "" => {
            let place =
                if sandbox.image_workdir().is_some() { "in the image" } else { "on this host" };
            Some(format!("which is not on PATH in the sandbox; install it {place} or in `setup`"))
        }
        // `BASH_ENV` may have changed the shell's PATH.
        file if file.contains('/') && !sandbox.has_program(file).await? => {
            Some(format!("and the sandbox cannot start {file}: {CAUSES}"))
        }
        _ => None,
    })
}

fn runs_pytest(program: &str, arguments: &[String]) -> bool {
    program.rsplit('/').next().is_some_and(|name| name.starts_with("python"))
        && matches!(arguments, [option, module, ..] if option == "-m" && module == "pytest")
}

async fn lacks_pytest(python: &str, sandbox: &Sandbox) -> Result<bool, Failure> {
    let arguments = ["-B", "-c", ASK_PYTHON].map(str::to_owned);
    let output = sandbox.run(Command::new(Program::Exec(python, &arguments), TIME_TO_ASK)).await?;
    Ok(output.termination == Termination::Exited(NO_MODULE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_programs_that_are_certain_to_run_are_required() {
        let cases: [(&str, &[&str]); 6] = [
            ("cd app && pytest -v", &["cd", "pytest"]),
            ("make || exit 1", &["make"]),
            ("pytest || python3 test.py", &[]),
            ("command -v node && node test.js", &[]),
            ("npm install && jest", &["npm"]),
            ("./test.sh; $NEXT", &["./test.sh", ":"]),
        ];
        for (line, expected) in cases {
            let commands = required_commands(line);
            assert_eq!(Vec::from_iter(commands.iter().map(|words| &words[0])), expected, "{line}");
        }
    }
}
