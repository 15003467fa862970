//! Reads one shell word, including its quotes and the expansions that may contain commands.

use super::lexer::Lexer;
use super::syntax::Lexeme;
use super::{ParseError, ShellStep, Word, WordValue, split_name};

const OPEN_QUOTE: ParseError = "a quote is not closed";

/// A word that is being read.
#[derive(Default)]
struct WordBuilder {
    text: String,
    pattern: String,
    is_glob: bool,
    is_unknown: bool,
    /// The length of the first process substitution.
    pipe_length: Option<usize>,
    steps: Vec<ShellStep>,
}

impl WordBuilder {
    fn quoted(&mut self, c: char) {
        self.text.push(c);
        if "*?[]{}\\".contains(c) {
            self.pattern.push('\\');
        }
        self.pattern.push(c);
    }

    fn expansion(&mut self, written: &str, steps: Vec<ShellStep>) {
        self.text.push_str(written);
        self.is_unknown = true;
        self.steps.extend(steps);
    }

    fn finish(self, raw: &str) -> Lexeme {
        let value = match (self.is_unknown, self.is_glob) {
            _ if self.pipe_length == Some(raw.len()) => WordValue::Pipe,
            (true, _) => WordValue::Unknown,
            (false, true) => WordValue::Glob(self.pattern),
            (false, false) => WordValue::Literal,
        };
        let raw = raw.replace("\\\n", "");
        Lexeme { word: Word { raw, text: self.text, value }, steps: self.steps }
    }
}

impl Lexer<'_> {
    pub fn word(&mut self) -> Result<Lexeme, ParseError> {
        let start = self.rest;
        let mut builder = WordBuilder::default();
        let mut bracket = false;
        let mut brace = false;
        let mut brace_list = false;
        while let Some(c) = self.peek() {
            let here = self.rest;
            match c {
                '<' | '>' if self.eat("<(") || self.eat(">(") => {
                    let steps = self.substitution()?;
                    builder.expansion(self.since(here), steps);
                    builder.pipe_length.get_or_insert(self.since(here).len());
                }
                '(' if builder.text.ends_with('=') => {
                    let steps = self.nested(Self::array)?;
                    builder.expansion(self.since(here), steps);
                }
                ' ' | '\t' | '\n' | '|' | '&' | ';' | '(' | ')' | '<' | '>' => break,
                '\\' => {
                    self.bump();
                    builder.quoted(self.bump().ok_or("it ends in a backslash")?);
                }
                '\'' => self.single_quotes()?.chars().for_each(|c| builder.quoted(c)),
                '$' if self.eat("$'") => self.ansi_quotes(&mut builder)?,
                '"' | '$' if self.eat("\"") || self.eat("$\"") => {
                    self.double_quotes(&mut builder)?
                }
                '$' | '`' => self.expansion(&mut builder)?,
                '{' | '}' => {
                    self.bump();
                    builder.quoted(c);
                    builder.is_unknown |= c == '}' && brace_list;
                    brace |= c == '{';
                }
                _ => {
                    self.bump();
                    brace_list |= brace && (c == ',' || c == '.' && builder.text.ends_with('.'));
                    bracket |= c == '[';
                    builder.is_glob |= c == '*' || c == '?' || c == ']' && bracket;
                    builder.text.push(c);
                    builder.pattern.push(c);
                }
            }
        }
        match self.since(start) {
            "" => Err("a word is missing"),
            raw => Ok(builder.finish(raw)),
        }
    }

    /// Reads `(( ... ))` as a command of one word.
    pub fn arithmetic_command(&mut self) -> Result<Lexeme, ParseError> {
        let start = self.rest;
        self.eat("((");
        let mut steps = self.nested(Self::arithmetic)?;
        steps.push(ShellStep::Opaque(self.since(start).to_owned()));
        Ok(Lexeme { word: Word::unknown(self.since(start)), steps })
    }

    pub fn heredoc_body(&mut self) -> Result<Vec<ShellStep>, ParseError> {
        let mut builder = WordBuilder::default();
        while self.peek().is_some() {
            self.expanding_text(&mut builder)?;
        }
        Ok(builder.steps)
    }

    fn array(&mut self) -> Result<Vec<ShellStep>, ParseError> {
        self.bump();
        let mut steps = Vec::new();
        loop {
            self.skip_blanks();
            if self.eat(")") {
                return Ok(steps);
            }
            if !self.eat("\n") {
                let element = self.word()?;
                let raw = element.word.raw;
                if raw.starts_with('#') {
                    return Err("an array holds a comment");
                }
                steps.extend(element.steps);
                // A subscript is arithmetic.
                steps.extend(raw.starts_with('[').then_some(ShellStep::Opaque(raw)));
            }
        }
    }

    fn single_quotes(&mut self) -> Result<&str, ParseError> {
        let (text, rest) = self.rest[1..].split_once('\'').ok_or(OPEN_QUOTE)?;
        self.rest = rest;
        Ok(text)
    }

    fn ansi_quotes(&mut self, builder: &mut WordBuilder) -> Result<(), ParseError> {
        loop {
            let c = match self.bump().ok_or(OPEN_QUOTE)? {
                '\'' => return Ok(()),
                '\\' => self.ansi_escape().ok_or("it has an unusual escape in $'...'")?,
                c => c,
            };
            builder.quoted(c);
        }
    }

    fn ansi_escape(&mut self) -> Option<char> {
        let (radix, max_digits) = match self.rest.chars().next()? {
            '0'..='7' => (8, 3),
            _ => match self.bump()? {
                'x' => (16, 2),
                'u' => (16, 4),
                'U' => (16, 8),
                c => return "abeEfnrtv\\\"?".find(c).map(|at| ANSI_ESCAPES[at].into()),
            },
        };
        let length = self.rest.chars().take(max_digits).take_while(|c| c.is_digit(radix)).count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        let code = u32::from_str_radix(digits, radix).ok()?;
        char::from_u32(if radix == 8 { code & 0xFF } else { code }).filter(|c| *c != '\0')
    }

    fn double_quotes(&mut self, builder: &mut WordBuilder) -> Result<(), ParseError> {
        while !self.eat("\"") {
            self.expanding_text(builder)?;
        }
        Ok(())
    }

    /// Reads one character or expansion by the rules for double-quoted text.
    fn expanding_text(&mut self, builder: &mut WordBuilder) -> Result<(), ParseError> {
        if matches!(self.peek(), Some('$' | '`')) {
            return self.expansion(builder);
        }
        let mut c = self.bump().ok_or("a quote or an expansion is not closed")?;
        if c == '\\' && self.rest.starts_with(['$', '`', '"', '\\']) {
            c = self.bump().unwrap_or(c);
        }
        builder.quoted(c);
        Ok(())
    }

    fn expansion(&mut self, builder: &mut WordBuilder) -> Result<(), ParseError> {
        let start = self.rest;
        let steps = if self.eat("`") {
            self.nested(Self::backquotes)?
        } else if self.eat("$((") {
            let mut steps = self.nested(Self::arithmetic)?;
            // Bash also evaluates a variable's value as arithmetic, which runs any substitutions in
            // it.
            if self.since(start)[1..].contains(|c: char| c.is_alphabetic() || "_$`".contains(c)) {
                steps.push(ShellStep::Opaque(self.since(start).to_owned()));
            }
            steps
        } else if self.eat("$(") {
            self.substitution()?
        } else if self.eat("${") {
            self.nested(Self::parameter)?
        } else if self.eat("$[") {
            return Err("it uses $[...]; write $((...))");
        } else {
            self.bump();
            match self.peek() {
                Some(c) if c.is_ascii_alphanumeric() || "_@*#?$!-".contains(c) => self.bump(),
                _ => {
                    builder.quoted('$');
                    return Ok(());
                }
            };
            Vec::new()
        };
        builder.expansion(self.since(start), steps);
        Ok(())
    }

    fn backquotes(&mut self) -> Result<Vec<ShellStep>, ParseError> {
        let mut script = String::new();
        loop {
            self.peek();
            match self.bump().ok_or("a backquote is not closed")? {
                '`' => return Lexer::new(&script, self.counters).script(),
                '\\' if self.rest.starts_with('"') => return Err("it has \\\" in backquotes"),
                '\\' if self.rest.starts_with(['$', '`', '\\']) => script.extend(self.bump()),
                c => script.push(c),
            }
        }
    }

    /// Reads the text after `((`, including the closing `))`.
    fn arithmetic(&mut self) -> Result<Vec<ShellStep>, ParseError> {
        let mut builder = WordBuilder::default();
        let mut parentheses = 0;
        loop {
            match self.peek() {
                Some(')') if parentheses == 0 && self.eat("))") => return Ok(builder.steps),
                Some(')') if parentheses == 0 => return Err("it has (( for ( (; add a space"),
                Some('\'' | '"' | '\\') => return Err("it has quotes in arithmetic"),
                Some('(') => parentheses += 1,
                Some(')') => parentheses -= 1,
                _ => {}
            }
            self.expanding_text(&mut builder)?;
        }
    }

    /// Reads the text after `${`, including the closing brace.
    fn parameter(&mut self) -> Result<Vec<ShellStep>, ParseError> {
        const UNCLEAR: ParseError = "shells differ on what its ${...} means";
        let start = self.rest;
        let mut builder = WordBuilder::default();
        if matches!(self.peek(), Some(' ' | '\t' | '\n' | '|')) {
            return Err(UNCLEAR);
        }
        while self.peek() != Some('}') {
            if self.starts_with("<(") || self.starts_with(">(") {
                return Err(UNCLEAR);
            } else if self.eat("\"") {
                self.double_quotes(&mut builder)?;
            } else if self.eat("\\") {
                self.bump();
            } else if self.peek() == Some('\'') {
                // Whether these quote anything depends on the operator and the outer quotes.
                let quoted = self.single_quotes()?;
                if quoted.contains(['$', '`', '"', '}', '\\']) {
                    return Err(UNCLEAR);
                }
            } else {
                self.expanding_text(&mut builder)?;
            }
        }
        let body = self.since(start);
        self.bump();
        if !only_reads(body) {
            builder.steps.push(ShellStep::Opaque(format!("${{{body}}}")));
        }
        Ok(builder.steps)
    }
}

const ANSI_ESCAPES: &[u8] = b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\\"?";

/// False for a parameter expansion that assigns, is indirect, or evaluates a value.
fn only_reads(body: &str) -> bool {
    let body = body.strip_prefix('#').unwrap_or(body);
    let rest = body.strip_prefix(['@', '*', '?', '$', '-']).unwrap_or_else(|| split_name(body).1);
    let rest = match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((index, rest)) if index.chars().all(|c| c.is_ascii_digit() || "@*".contains(c)) => {
            rest
        }
        _ => rest,
    };
    rest.chars().all(|c| c.is_ascii_digit() || ": -".contains(c))
        || rest.starts_with(['#', '%', '/', '^', ','])
        || rest.strip_prefix(':').unwrap_or(rest).starts_with(['-', '+', '?'])
}
