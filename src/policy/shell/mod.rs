//! Parses a shell line into the commands and redirects that it would run.
//!
//! The grammar comes from brush-parser, but the lexer is nano's own. brush's tokenizer and word
//! parser recurse without a limit, take exponential time, and read some quoting differently from
//! bash. This lexer makes a single pass, and refuses any syntax that shells disagree about.

mod lexer;
mod syntax;
mod word;

const MAX_BYTES: usize = 1 << 20;

/// The reason why a shell line cannot be parsed.
pub type ParseError = &'static str;

/// One thing that a shell line does, such as running a command or redirecting to a file.
#[derive(Clone, Debug)]
pub enum ShellStep {
    Command(Command),
    /// An input redirect from this file.
    Reads(Word),
    /// An output redirect to this file.
    Writes(Word),
    /// The text of a pipeline, for rules such as `curl * | sh`.
    Pipeline(String),
    /// Something that can run code which the line does not show, such as arithmetic on a variable.
    Opaque(String),
}

/// A simple command with the variable assignments before it.
#[derive(Clone, Debug, Default)]
pub struct Command {
    pub assignments: Vec<Word>,
    pub words: Vec<Word>,
    pub flow: Flow,
    pub context: CommandContext,
}

/// What the line around a command does with its status, its output and its shell state.
#[derive(Clone, Debug, Default)]
pub struct CommandContext {
    pub status: StatusUse,
    /// A later command of its pipeline gives the status, unless `pipefail` is set.
    pub needs_pipefail: bool,
    /// Its output goes to a pipe or a file.
    pub is_redirected: bool,
    /// The subshells that it runs in, innermost first. Each has a number of its own.
    pub subshells: Vec<usize>,
}

/// Whether a line that exits 0 proves that a command in it ran and succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum StatusUse {
    /// It may not run, it may be expected to fail, or its status is dropped.
    Ignored,
    /// Only after `set -e`.
    WithErrexit,
    #[default]
    Decides,
}

/// How a command relates to the control flow of its line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    /// It runs in the line's own shell, and later commands run only if it succeeds.
    MustSucceed,
    /// Later commands may run without it, or it runs in a subshell.
    #[default]
    MayRun,
    /// It is in a loop or a function, so it may run many times.
    Repeats,
}

/// One word of a shell command.
#[derive(Clone, Debug, Default)]
pub struct Word {
    /// As written.
    pub raw: String,
    /// With quotes removed. Expansions stay as written.
    pub text: String,
    pub value: WordValue,
}

/// What is known about the value of a word before the line runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum WordValue {
    #[default]
    Literal,
    /// A file name pattern, in which the quoted characters are escaped.
    Glob(String),
    /// The pipe of a process substitution.
    Pipe,
    /// Known only when the line runs.
    Unknown,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self { raw: text.to_owned(), text: text.to_owned(), value: WordValue::Literal }
    }

    pub fn unknown(text: &str) -> Self {
        Self { value: WordValue::Unknown, ..Self::literal(text) }
    }

    pub fn is_literal(&self) -> bool {
        self.value == WordValue::Literal
    }

    /// The variable that this word sets, if it has the form of an assignment.
    pub fn assigns(&self) -> Option<&str> {
        let (name, rest) = split_name(&self.raw);
        let element = rest.starts_with('[') && (rest.contains("]=") || rest.contains("]+="));
        let named = name.starts_with(|c: char| !c.is_ascii_digit());
        (named && (rest.starts_with('=') || rest.starts_with("+=") || element)).then_some(name)
    }
}

fn split_name(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    text.split_at(end.unwrap_or(text.len()))
}

/// Parses a line into its steps in the order that they run. A substitution comes before the command
/// that contains it.
pub fn parse(line: &str) -> Result<Vec<ShellStep>, ParseError> {
    if line.len() > MAX_BYTES {
        return Err("it is longer than 1 MiB");
    }
    if line.contains('\0') {
        return Err("it holds a NUL character");
    }
    lexer::Lexer::new(line, &lexer::LimitCounters::default()).script()
}

/// The unquoted words of each simple command of a script, with what surrounds it. A script that
/// does not parse has none.
pub fn commands_in_context(script: &str) -> Vec<(Vec<String>, CommandContext)> {
    let commands = parse(script).unwrap_or_default().into_iter().filter_map(|step| match step {
        ShellStep::Command(Command { words, context, .. }) if !words.is_empty() => {
            Some((words.into_iter().map(|word| word.text).collect(), context))
        }
        _ => None,
    });
    commands.collect()
}

/// The words with their quotes removed, joined by spaces.
pub fn unquoted(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}

/// The words as written, joined by spaces.
pub fn written(words: &[Word]) -> String {
    words.iter().map(|word| word.raw.as_str()).collect::<Vec<_>>().join(" ")
}
