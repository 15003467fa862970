//! A shell line, taken apart into all that it would do.
//!
//! The grammar is brush-parser's. The lexer is not: brush's tokenizer and word parser recurse
//! without a bound, take exponential time, and read some quoting otherwise than bash does. This
//! one makes a single pass, and refuses whatever shells disagree about.

mod lexer;
mod syntax;
mod word;

const MAX_BYTES: usize = 1 << 20;

/// Why a line cannot be read.
pub type Unreadable = &'static str;

#[derive(Clone, Debug)]
pub enum Step {
    Command(Command),
    Reads(Word),
    Writes(Word),
    /// The text of a pipeline, for rules such as `curl * | sh`.
    Pipeline(String),
    /// Something that can run code which the line does not show, such as arithmetic on a variable.
    Opaque(String),
}

#[derive(Clone, Debug, Default)]
pub struct Command {
    pub assignments: Vec<Word>,
    pub words: Vec<Word>,
    pub flow: Flow,
}

/// How a command bears on the rest of its line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    /// It runs in the line's own shell, and nothing after it runs unless it succeeds.
    Gates,
    #[default]
    MayRun,
    Repeats,
}

#[derive(Clone, Debug, Default)]
pub struct Word {
    /// As written.
    pub raw: String,
    /// With quotes removed. Expansions stay as written.
    pub text: String,
    pub value: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Literal,
    /// A pattern for file names, in which what was quoted is escaped.
    Glob(String),
    /// The pipe of a process substitution.
    Pipe,
    /// Known only when the line runs.
    Unknown,
}

impl Word {
    pub fn literal(text: &str) -> Self {
        Self { raw: text.to_owned(), text: text.to_owned(), value: Value::Literal }
    }

    pub fn unknown(text: &str) -> Self {
        Self { value: Value::Unknown, ..Self::literal(text) }
    }

    pub fn is_literal(&self) -> bool {
        self.value == Value::Literal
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

/// The steps of a line in running order: a substitution comes before the command that holds it.
pub fn parse(line: &str) -> Result<Vec<Step>, Unreadable> {
    if line.len() > MAX_BYTES {
        return Err("it is longer than 1 MiB");
    }
    if line.contains('\0') {
        return Err("it holds a NUL character");
    }
    lexer::Lexer::new(line, &lexer::Budget::default()).script()
}

/// The words with their quotes removed, joined by spaces.
pub fn unquoted(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}

/// The words as written, joined by spaces.
pub fn written(words: &[Word]) -> String {
    words.iter().map(|word| word.raw.as_str()).collect::<Vec<_>>().join(" ")
}
