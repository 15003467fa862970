//! Splits a shell line into words and operators, with limits that keep parsing fast.

use std::cell::Cell;
use std::mem;

use super::syntax::{Lexeme, Tokens};
use super::{Flow, ParseError, ShellStep, Word};

const MAX_DEPTH: usize = 16;
const MAX_TOKENS: usize = 20_000;
/// The grammar parses the last arm of a `case` twice, so nesting them doubles the time.
const MAX_CASE_DEPTH: usize = 6;

/// The shell's operators, longest first so that the longest match wins.
const OPERATORS: [&str; 23] = [
    "<<<", "<<-", "&>>", ";;&", "&&", "||", "|&", ";;", ";&", "<<", ">>", "<&", ">&", "<>", ">|",
    "&>", "&", "|", ";", "<", ">", "(", ")",
];

/// The nesting depth and token count of a line, shared with the lexers of its nested scripts.
#[derive(Default)]
pub struct LimitCounters {
    depth: Cell<usize>,
    tokens: Cell<usize>,
}

/// A cursor over shell text that reads words and operators.
pub struct Lexer<'a> {
    pub rest: &'a str,
    pub counters: &'a LimitCounters,
}

/// A list of commands that is being read.
#[derive(Default)]
struct CommandList {
    tokens: Tokens,
    /// The closing token of each construct that is still open.
    open: Vec<&'static str>,
    position: Position,
    heredocs: Vec<Heredoc>,
}

/// Where the next word is within a command.
#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    /// The start of a command, which is the only place where reserved words are recognized.
    #[default]
    Command,
    /// After `for`, `case` or `function`.
    Name,
    Argument,
}

/// A here-document whose body has not been read yet.
struct Heredoc {
    delimiter: Word,
    strips_tabs: bool,
    /// The number of the placeholder word that receives the steps of the body.
    slot: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, counters: &'a LimitCounters) -> Self {
        Self { rest: text, counters }
    }

    /// Skips line continuations, and returns the next character without consuming it.
    pub fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start_matches("\\\n");
        self.rest.chars().next()
    }

    /// Consumes the next character, without skipping line continuations.
    pub fn bump(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    /// Consumes `text` if it comes next.
    pub fn eat(&mut self, text: &str) -> bool {
        let start = self.rest;
        let found = text.chars().all(|c| self.peek() == Some(c) && self.bump().is_some());
        if !found {
            self.rest = start;
        }
        found
    }

    /// Whether `text` comes next.
    pub fn starts_with(&self, text: &str) -> bool {
        Self::new(self.rest, self.counters).eat(text)
    }

    /// The text consumed since `rest` was `start`.
    pub fn since(&self, start: &'a str) -> &'a str {
        &start[..start.len() - self.rest.len()]
    }

    pub fn nested<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, ParseError>,
    ) -> Result<T, ParseError> {
        self.count_token()?;
        self.descend()?;
        let result = read(self)?;
        self.ascend();
        Ok(result)
    }

    fn descend(&self) -> Result<(), ParseError> {
        self.counters.depth.update(|depth| depth + 1);
        if self.counters.depth.get() > MAX_DEPTH { Err("it nests deeper than 16") } else { Ok(()) }
    }

    fn ascend(&self) {
        self.counters.depth.update(|depth| depth - 1);
    }

    fn count_token(&self) -> Result<(), ParseError> {
        self.counters.tokens.update(|tokens| tokens + 1);
        if self.counters.tokens.get() > MAX_TOKENS {
            Err("it has over 20000 words")
        } else {
            Ok(())
        }
    }

    pub fn skip_blanks(&mut self) {
        while matches!(self.peek(), Some(' ' | '\t')) {
            self.bump();
        }
    }

    /// Reads all the remaining text as a script.
    pub fn script(&mut self) -> Result<Vec<ShellStep>, ParseError> {
        let flow = if self.counters.depth.get() == 0 { Flow::MustSucceed } else { Flow::MayRun };
        self.list(false)?.into_steps(flow)
    }

    /// Reads the text after `$(`, including the closing parenthesis.
    pub fn substitution(&mut self) -> Result<Vec<ShellStep>, ParseError> {
        self.nested(|lexer| lexer.list(true)?.into_steps(Flow::MayRun))
    }

    fn list(&mut self, in_parentheses: bool) -> Result<Tokens, ParseError> {
        let mut list = CommandList::default();
        loop {
            self.count_token()?;
            self.skip_blanks();
            match self.peek() {
                None if in_parentheses => return Err("a parenthesis is not closed"),
                None => break,
                Some(')') if in_parentheses && list.open.is_empty() => {
                    self.bump();
                    break;
                }
                Some('#') => self.rest = self.rest.trim_start_matches(|c| c != '\n'),
                Some('\n') => {
                    self.bump();
                    for heredoc in mem::take(&mut list.heredocs) {
                        let steps = self.heredoc(&heredoc, in_parentheses)?;
                        list.tokens.set_steps(heredoc.slot, steps);
                    }
                    list.tokens.operator("\n");
                    list.position = Position::Command;
                }
                Some(_) => self.token(&mut list)?,
            }
        }
        if list.heredocs.is_empty() { Ok(list.tokens) } else { Err("a here-document has no body") }
    }

    fn token(&mut self, list: &mut CommandList) -> Result<(), ParseError> {
        if list.position != Position::Argument && self.starts_with("((") {
            list.tokens.word(self.arithmetic_command()?);
            list.position = list.position.after_word();
        } else if let Some(operator) = self.operator() {
            self.take_operator(operator, list)?;
        } else {
            let mut lexeme = self.word()?;
            let raw = lexeme.word.raw.as_str();
            if !list.heredocs.is_empty() && !lexeme.steps.is_empty() && raw.contains('\n') {
                return Err("a substitution runs into a here-document");
            }
            if matches!(self.peek(), Some('<' | '>')) {
                if raw.len() < 5 && raw.bytes().all(|byte| byte.is_ascii_digit()) {
                    return Ok(());
                }
                if raw.starts_with('{') && raw.ends_with('}') {
                    lexeme.steps.push(ShellStep::Opaque(format!("{raw}>")));
                }
            }
            self.take_word(lexeme, list)?;
        }
        Ok(())
    }

    fn operator(&mut self) -> Option<&'static str> {
        if self.starts_with("<(") || self.starts_with(">(") {
            return None;
        }
        OPERATORS.into_iter().find(|operator| self.eat(operator))
    }

    fn take_operator(
        &mut self,
        operator: &'static str,
        list: &mut CommandList,
    ) -> Result<(), ParseError> {
        let redirects = operator.contains(['<', '>']);
        list.position = if redirects { Position::Argument } else { Position::Command };
        match operator {
            "(" => self.open(")", list)?,
            ")" => self.close(")", list),
            "<<" | "<<-" => {
                self.skip_blanks();
                let delimiter = self.word()?.word;
                if !delimiter.is_literal() || delimiter.raw.contains(['$', '\n']) {
                    return Err("a here-document's delimiter is not a plain word");
                }
                // To the grammar it is a here-string, whose steps are filled in from the body.
                let slot = list.tokens.here_string();
                list.heredocs.push(Heredoc { delimiter, strips_tabs: operator == "<<-", slot });
                return Ok(());
            }
            _ => {}
        }
        list.tokens.operator(operator);
        Ok(())
    }

    fn take_word(&mut self, lexeme: Lexeme, list: &mut CommandList) -> Result<(), ParseError> {
        let raw = lexeme.word.raw.as_str();
        let reserved = if list.position == Position::Command { raw } else { "" };
        match reserved {
            "{" => self.open("}", list)?,
            "if" => self.open("fi", list)?,
            "for" | "while" | "until" => self.open("done", list)?,
            "case" if list.open.iter().filter(|it| **it == "esac").count() == MAX_CASE_DEPTH => {
                return Err("it nests case deeper than 6");
            }
            "case" => self.open("esac", list)?,
            "}" | "fi" | "done" | "esac" => self.close(reserved, list),
            "then" | "elif" | "else" | "do" | "in" | "!" | "time" | "function" => {}
            "-p" if list.tokens.ends_with("time") => {}
            "coproc" | "select" => return Err("it uses coproc or select"),
            "[[" if !list.heredocs.is_empty() => return Err("a test runs into a here-document"),
            _ => {
                let is_test = reserved == "[[";
                list.tokens.word(lexeme);
                list.position = list.position.after_word();
                return if is_test { self.test(&mut list.tokens) } else { Ok(()) };
            }
        }
        list.position = match reserved {
            "for" | "case" | "function" => Position::Name,
            "in" => Position::Argument,
            _ => Position::Command,
        };
        list.tokens.reserved(reserved);
        if reserved == "esac" {
            // The redirect stops the grammar from reading `esac` as a pattern and nesting further.
            list.tokens.here_string();
        }
        Ok(())
    }

    fn open(&self, closer: &'static str, list: &mut CommandList) -> Result<(), ParseError> {
        list.open.push(closer);
        self.descend()
    }

    fn close(&self, closer: &str, list: &mut CommandList) {
        if list.open.pop_if(|expected| *expected == closer).is_some() {
            self.ascend();
        }
    }

    /// Reads the text after `[[` as the arguments of a simple command.
    fn test(&mut self, tokens: &mut Tokens) -> Result<(), ParseError> {
        let mut parentheses = 0;
        loop {
            self.count_token()?;
            self.skip_blanks();
            if self.eat("\n") {
                continue;
            }
            let lexeme = match self.operator() {
                Some(operator @ ("&&" | "||" | "|" | "<" | ">" | "(" | ")")) => {
                    parentheses += i32::from(operator == "(") - i32::from(operator == ")");
                    Lexeme { word: Word::literal(operator), steps: Vec::new() }
                }
                None if self.peek() != Some('#') => self.word()?,
                _ => return Err("a [[ test is malformed"),
            };
            let ends = lexeme.word.raw == "]]";
            tokens.word(lexeme);
            if ends {
                return if parentheses == 0 { Ok(()) } else { Err("a [[ test is malformed") };
            }
        }
    }

    /// Reads a here-document's body and delimiter, and returns the steps of its substitutions.
    fn heredoc(
        &mut self,
        doc: &Heredoc,
        in_parentheses: bool,
    ) -> Result<Vec<ShellStep>, ParseError> {
        const UNCLEAR: ParseError = "shells differ on where its here-document ends";
        let expands = doc.delimiter.raw == doc.delimiter.text;
        let delimiter = doc.delimiter.text.as_str();
        let start = self.rest;
        let mut joined: Option<String> = None;
        while !self.rest.is_empty() {
            let body = self.since(start);
            let (mut line, rest) = self.rest.split_once('\n').unwrap_or((self.rest, ""));
            self.rest = rest;
            if doc.strips_tabs {
                line = line.trim_start_matches('\t');
            }
            if line == delimiter {
                return match (joined, expands) {
                    (Some(_), _) => Err(UNCLEAR),
                    (None, true) => Self::new(body, self.counters).heredoc_body(),
                    (None, false) => Ok(Vec::new()),
                };
            }
            if expands && (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
                joined.get_or_insert_default().push_str(&line[..line.len() - 1]);
                continue;
            }
            let whole = joined.take().unwrap_or_default() + line;
            let after = whole.strip_prefix(delimiter);
            if after.is_some_and(|after| after.is_empty() || in_parentheses && after.contains(')'))
            {
                return Err(UNCLEAR);
            }
        }
        Err("a here-document is not closed")
    }
}

impl Position {
    fn after_word(self) -> Self {
        if self == Self::Name { Self::Command } else { Self::Argument }
    }
}
