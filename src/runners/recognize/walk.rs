//! Follows a command through shells, package scripts and Makefiles, down to the runners.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::budget::Budget;
use super::found::{Invocation, ReadFile, Recognition};
use super::launchers::launched;
use super::makefile::MakeCall;
use super::package_script::ScriptCall;
use super::paths::resolve;
use crate::policy::{self, CommandContext, StatusUse, in_list};
use crate::runners::adapter::{RunsTests, file_name};
use crate::runners::table::{MAKEFILES, RUNNERS};
use crate::sandbox::WORKSPACE;

/// Scripts may call each other in a circle, so only this many are followed.
const MAX_SCRIPTS: usize = 64;
const SHELLS: &str = "sh bash dash ash";
/// The ways in which a script names its own folder.
const OWN_FOLDER: [&str; 4] = [
    r#"$(dirname "$0")"#,
    "$(dirname $0)",
    r#"$(dirname -- "$0")"#,
    r#"$(dirname "${BASH_SOURCE[0]}")"#,
];

/// Finds the runners that a shell command calls. Only the files that `read` gives are followed.
pub fn recognize(command: &str, read: ReadFile<'_>) -> Recognition {
    let mut walk = Walk {
        read,
        found: Recognition::default(),
        scripts_left: MAX_SCRIPTS,
        budget: Budget::full(),
        parsed: HashMap::new(),
    };
    let caller = Caller { folder: Some(PathBuf::new()), decides: true, is_redirected: false };
    walk.script(command, Shell::started_by(&caller), &[]);
    walk.found
}

/// Whether a command calls a known runner, or a script in the workspace that might do so.
pub fn may_call_runner(command: &str) -> bool {
    let calls_script = Cell::new(false);
    let found = recognize(command, &|_| {
        calls_script.set(true);
        None
    });
    calls_script.get() || !found.invocations.is_empty()
}

/// What a command inherits from the script that runs it.
#[derive(Clone)]
struct Caller {
    folder: Option<PathBuf>,
    decides: bool,
    is_redirected: bool,
}

impl Caller {
    fn resolve(&self, word: &str) -> Option<PathBuf> {
        let root = word.starts_with(WORKSPACE).then_some(Path::new(""));
        resolve(self.folder.as_deref().or(root)?, word)
    }

    fn in_folder(&self, word: &str) -> Self {
        Self { folder: self.resolve(word), ..self.clone() }
    }
}

/// The state of a shell, as its commands so far have left it.
#[derive(Clone)]
struct Shell {
    caller: Caller,
    errexit: bool,
    pipefail: bool,
}

impl Shell {
    fn started_by(caller: &Caller) -> Self {
        Self { caller: caller.clone(), errexit: false, pipefail: false }
    }

    /// Applies the arguments of `set`, or of the shell itself.
    fn set(&mut self, options: &[String]) {
        let mut is_on = false;
        for option in options {
            if option.starts_with(['-', '+']) && !option.starts_with("--") {
                is_on = option.starts_with('-');
                self.errexit = if option.contains('e') { is_on } else { self.errexit };
            } else if option == "errexit" {
                self.errexit = is_on;
            } else if option == "pipefail" {
                self.pipefail = is_on;
            }
        }
    }

    fn caller_of(&self, context: &CommandContext) -> Caller {
        let decides = match context.status {
            StatusUse::Decides => true,
            StatusUse::WithErrexit => self.errexit,
            StatusUse::Ignored => false,
        };
        Caller {
            folder: self.caller.folder.clone(),
            decides: self.caller.decides && decides && (self.pipefail || !context.needs_pipefail),
            is_redirected: self.caller.is_redirected || context.is_redirected,
        }
    }
}

type Commands = Vec<(Vec<String>, CommandContext)>;

struct Walk<'a> {
    read: ReadFile<'a>,
    found: Recognition,
    scripts_left: usize,
    budget: Budget,
    /// By their text, since parsing costs far more than following a script again.
    parsed: HashMap<String, Rc<Commands>>,
}

impl Walk<'_> {
    fn read(&mut self, path: &Path) -> Option<String> {
        if self.budget.is_spent() {
            return None;
        }
        let text = (self.read)(path)?;
        self.budget.spend(text.len()).map(|()| text)
    }

    fn script(&mut self, script: &str, shell: Shell, arguments: &[String]) {
        let Some(scripts_left) = self.scripts_left.checked_sub(1) else { return };
        self.scripts_left = scripts_left;
        self.found.text.extend([script, "\n"]);
        let mut shells = vec![shell];
        let mut subshells: Vec<usize> = Vec::new();
        let mut follows_cd = false;
        let argument_bytes = arguments.iter().map(|word| size_of::<String>() + word.len()).sum();
        let parse = || Rc::new(policy::commands_in_context(script));
        let commands = Rc::clone(self.parsed.entry(script.to_owned()).or_insert_with(parse));
        for (words, context) in commands.iter() {
            let wanted = || context.subshells.iter().rev();
            let shared = wanted().zip(&subshells).take_while(|(new, old)| new == old).count();
            subshells = wanted().copied().collect();
            shells.truncate(shared + 1);
            // Each command copies the folder, which each `cd` can make longer.
            let folder = &mut shells[shared].caller.folder;
            folder.take_if(|folder| self.budget.spend(folder.as_os_str().len()).is_none());
            shells.resize(subshells.len() + 1, shells[shared].clone());
            let shell = &mut shells[subshells.len()];
            let mut expanded = Vec::new();
            for word in words {
                if !in_list("$@ ${@} $*", word) {
                    expanded.push(word.clone());
                } else if self.budget.spend(argument_bytes).is_some() {
                    expanded.extend_from_slice(arguments);
                } else {
                    return;
                }
            }
            let Some((program, rest)) = expanded.split_first() else { continue };
            match program.as_str() {
                "cd" | "pushd" => {
                    shell.caller.folder = rest.last().and_then(|to| shell.caller.resolve(to));
                }
                "popd" => shell.caller.folder = None,
                "set" => shell.set(rest),
                "exit" | "return" => {
                    let is_failure = |status: &String| status.parse::<u8>().is_ok_and(|it| it != 0);
                    shell.caller.decides &= rest.first().map_or(follows_cd, is_failure);
                }
                "trap" => shell.caller.decides &= !rest.iter().any(|word| word.contains("exit")),
                "exec" if rest.is_empty() => shell.caller.is_redirected |= context.is_redirected,
                _ => {
                    self.command(&expanded, &shell.caller_of(context));
                    shell.caller.decides &= program != "exec";
                }
            }
            follows_cd = program == "cd";
        }
    }

    fn command(&mut self, mut words: &[String], caller: &Caller) {
        if let Some(previous) = self.found.invocations.last_mut() {
            previous.is_last = false;
        }
        while !self.runner(words, caller) {
            match launched(words) {
                Some(inner) => words = inner,
                None => return self.wrapper(words, caller),
            }
        }
    }

    /// Records the call and returns true, if it is one of a known runner.
    fn runner(&mut self, words: &[String], caller: &Caller) -> bool {
        let Some((program, arguments)) = words.split_first() else { return false };
        // npx takes a version, as in `jest@29`.
        let program = file_name(program).split('@').next().unwrap_or(program);
        let candidates = RUNNERS.into_iter().filter(|runner| runner.programs.contains(&program));
        let mut candidates = candidates.map(|runner| (runner, (runner.runs_tests)(arguments)));
        let Some((runner, runs_tests)) = candidates.find(|(_, runs)| *runs != RunsTests::No) else {
            return false;
        };
        self.found.invocations.push(Invocation {
            runner,
            arguments: arguments.to_vec(),
            folder: caller.folder.clone(),
            runs_tests,
            decides: caller.decides,
            is_redirected: caller.is_redirected,
            is_last: true,
        });
        true
    }

    fn wrapper(&mut self, words: &[String], caller: &Caller) {
        let Some((program, arguments)) = words.split_first() else { return };
        let calls_before = self.found.invocations.len();
        let mut files: &[&str] = &[];
        match file_name(program) {
            manager @ ("npm" | "yarn" | "pnpm") => {
                self.package_script(manager, arguments, caller);
                files = &["package.json"];
            }
            "make" | "gmake" => {
                self.make(arguments, caller);
                files = MAKEFILES;
            }
            shell if in_list(SHELLS, shell) => self.shell(arguments, caller),
            _ if program.contains('/') => self.script_file(words, caller, None),
            _ => {}
        }
        if self.found.invocations.len() > calls_before {
            self.found.launcher_files.extend(files);
        }
    }

    fn shell(&mut self, arguments: &[String], caller: &Caller) {
        let mut operands = arguments;
        while let [option, rest @ ..] = operands
            && option.starts_with(['-', '+'])
        {
            let has_value = option.ends_with(['o', 'O']) || in_list("--rcfile --init-file", option);
            operands = rest.get(usize::from(has_value)..).unwrap_or(&[]);
        }
        let options = &arguments[..arguments.len() - operands.len()];
        let letters = options.iter().filter_map(|option| option.strip_prefix('-'));
        let has = |flag| letters.clone().any(|it| !it.starts_with('-') && it.contains(flag));
        let mut shell = Shell::started_by(caller);
        shell.set(options);
        match operands {
            _ if has('n') => {}
            [script, rest @ ..] if has('c') => {
                self.script(script, shell, rest.get(1..).unwrap_or(&[]));
            }
            _ => self.script_file(operands, caller, Some(shell)),
        }
    }

    /// Follows a script in the workspace. With no `shell`, its first line names the interpreter.
    fn script_file(&mut self, words: &[String], caller: &Caller, shell: Option<Shell>) {
        let Some((name, arguments)) = words.split_first() else { return };
        if self.runner(words, caller) {
            return;
        }
        let Some(path) = caller.resolve(name) else { return };
        let Some(mut script) = self.read(&path) else { return };
        let Some(shell) = shell.or_else(|| interpreter(&script, caller)) else { return };
        let folder = Path::new(WORKSPACE).join(path.parent().unwrap_or(&path));
        let folder = folder.to_string_lossy();
        for spelling in OWN_FOLDER {
            let added = script.matches(spelling).count().saturating_mul(folder.len());
            let Some(()) = self.budget.spend(added) else { return };
            script = script.replace(spelling, &folder);
        }
        let calls_before = self.found.invocations.len();
        self.script(&script, shell, arguments);
        if self.found.invocations.len() > calls_before {
            self.found.scripts.push(path);
        }
    }

    fn package_script(&mut self, manager: &str, arguments: &[String], caller: &Caller) {
        let Some(call) = ScriptCall::parse(manager, arguments) else { return };
        let caller = caller.in_folder(call.folder);
        let manifest = caller.resolve("package.json").and_then(|path| self.read(&path));
        match manifest.as_deref().map(|manifest| call.line(manifest)) {
            Some(Some(line)) => self.script(&line, Shell::started_by(&caller), &[]),
            // Yarn and pnpm also run a dependency's program by its name.
            _ if manager != "npm" => drop(self.runner(&call.words, &caller)),
            _ => {}
        }
    }

    fn make(&mut self, arguments: &[String], caller: &Caller) {
        let call = MakeCall::parse(arguments);
        let caller = caller.in_folder(call.folder.unwrap_or("."));
        let names = call.file.map_or(MAKEFILES.to_vec(), |file| vec![file]);
        let read = |name: &&str| self.read(&caller.resolve(name)?);
        let Some(makefile) = names.iter().find_map(read) else { return };
        // A Makefile can export variables outside its recipes.
        self.found.text.extend(makefile.split_inclusive('\n').filter(|it| !it.starts_with('\t')));
        let lines = call.recipe_lines(&makefile, &mut self.budget);
        for line in lines.into_iter().take(self.scripts_left) {
            let caller = Caller { decides: caller.decides && line.decides, ..caller.clone() };
            self.script(&line.script, Shell::started_by(&caller), &[]);
        }
    }
}

/// The shell that runs a script as a program, unless it is in another language.
fn interpreter(script: &str, caller: &Caller) -> Option<Shell> {
    let mut shell = Shell::started_by(caller);
    let Some(line) = script.lines().next()?.strip_prefix("#!") else { return Some(shell) };
    let words: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
    let (program, options) = launched(&words).unwrap_or(&words).split_first()?;
    shell.set(options);
    in_list(SHELLS, file_name(program)).then_some(shell)
}
