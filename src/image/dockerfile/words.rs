//! Quotes, escapes and variables in the words of a Dockerfile.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

use crate::text;

/// How much text the variables of one Dockerfile may give. `ENV A=$A$A` doubles it each time.
const MAX_EXPANDED: usize = 16 << 20;
const MAX_NESTING: usize = 32;

pub(super) type Variables = BTreeMap<String, String>;

/// Splits off the first word, which ends at white space outside quotes. Its quotes stay.
pub(super) fn first(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    let mut quote = None;
    let mut chars = text.char_indices();
    while let Some((index, c)) = chars.next() {
        match (quote, c) {
            (None | Some('"'), '\\') => drop(chars.next()),
            (None, '"' | '\'') => quote = Some(c),
            (None, _) if c.is_ascii_whitespace() => {
                return (&text[..index], text[index..].trim_ascii_start());
            }
            _ if quote == Some(c) => quote = None,
            _ => {}
        }
    }
    (text, "")
}

pub(super) fn split(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (word, rest) = first(text);
        text = rest;
        (!word.is_empty()).then_some(word)
    })
}

/// Expands words, within one limit for all of them.
pub(super) struct Expander {
    bytes_left: usize,
}

/// One word that is being expanded.
struct Expansion<'a> {
    expander: &'a mut Expander,
    variables: &'a Variables,
    chars: Peekable<Chars<'a>>,
    has_quotes: bool,
}

impl Expander {
    pub fn new() -> Self {
        Self { bytes_left: MAX_EXPANDED }
    }

    pub fn word(&mut self, word: &str, variables: &Variables) -> Result<String, String> {
        let chars = word.chars().peekable();
        Expansion { expander: self, variables, chars, has_quotes: true }.until(None, 0)
    }

    /// In a heredoc, quotes are plain characters.
    pub fn heredoc(&mut self, body: &str, variables: &Variables) -> Result<String, String> {
        let chars = body.chars().peekable();
        Expansion { expander: self, variables, chars, has_quotes: false }.until(None, 0)
    }

    /// Counts a copy of `bytes` against the limit.
    pub fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(|| {
            format!(
                "the variables expand to more than the limit of {}",
                text::size(MAX_EXPANDED as u64)
            )
        })?;
        Ok(())
    }
}

impl Expansion<'_> {
    /// Expands up to `end`, or to the end of the word.
    fn until(&mut self, end: Option<char>, depth: usize) -> Result<String, String> {
        if depth > MAX_NESTING {
            return Err(format!("variables and quotes are nested more than {MAX_NESTING} deep"));
        }
        let is_quoted = end == Some('"');
        let mut output = String::new();
        while let Some(c) = self.chars.next() {
            match c {
                _ if Some(c) == end => return Ok(output),
                '$' => output += &self.variable(depth)?,
                '\\' if is_quoted => {
                    output.push(
                        self.chars.next_if(|c| matches!(c, '"' | '$' | '\\')).unwrap_or('\\'),
                    );
                }
                '\\' => output.extend(self.chars.next()),
                '"' if self.has_quotes => output += &self.until(Some('"'), depth + 1)?,
                '\'' if self.has_quotes && !is_quoted => {
                    output.extend(std::iter::from_fn(|| self.chars.next_if(|c| *c != '\'')));
                    self.chars.next().ok_or("a closing ' is missing")?;
                }
                _ => output.push(c),
            }
        }
        end.map_or(Ok(output), |end| Err(format!("a closing {end} is missing")))
    }

    /// Expands what follows a `$`.
    fn variable(&mut self, depth: usize) -> Result<String, String> {
        let has_braces = self.chars.next_if_eq(&'{').is_some();
        let name = self.name();
        let value = self.variables.get(&name);
        self.expander.spend(value.map_or(0, String::len))?;
        match (has_braces, name.is_empty()) {
            (false, true) => return Ok("$".to_owned()),
            (true, true) => return Err("a variable's name must follow ${".to_owned()),
            _ if !has_braces || self.chars.next_if_eq(&'}').is_some() => {
                return Ok(value.cloned().unwrap_or_default());
            }
            _ => {}
        }
        let colon = if self.chars.next_if_eq(&':').is_some() { ":" } else { "" };
        let value = value.filter(|value| colon.is_empty() || !value.is_empty()).cloned();
        let operator = self.chars.next().ok_or("a closing } is missing")?;
        let name = text::one_line(&name, 80);
        if !matches!(operator, '-' | '+' | '?') {
            return Err(format!(
                "nano does not expand ${{{name}{colon}{}…}}, only the forms with :-, -, :+, +, :? and ?",
                operator.escape_debug()
            ));
        }
        let word = self.until(Some('}'), depth + 1)?;
        match (operator, value) {
            ('+', Some(_)) | ('-', None) => Ok(word),
            ('?', None) => Err(format!("{name} has no value. {}", text::one_line(&word, 200))),
            (_, value) => Ok(value.unwrap_or_default()),
        }
    }

    fn name(&mut self) -> String {
        // The shell's special parameters, which are never set here.
        if let Some(special) = self.chars.next_if(|c| "@*#?-$!".contains(*c)) {
            return special.to_string();
        }
        let is_number = self.chars.peek().is_some_and(char::is_ascii_digit);
        let fits =
            |c: &char| c.is_ascii_digit() || !is_number && (c.is_alphanumeric() || *c == '_');
        std::iter::from_fn(|| self.chars.next_if(fits)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables() -> Variables {
        [("A", "a 'b'"), ("EMPTY", ""), ("REF", "$A")].map(|(k, v)| (k.into(), v.into())).into()
    }

    fn expand(word: &str) -> Result<String, String> {
        Expander::new().word(word, &variables())
    }

    #[test]
    fn words_expand_as_in_docker() {
        for (word, expected) in [
            ("$A/${A}x/$Ax/$REF", "a 'b'/a 'b'x//$A"),
            (r#"'$A'"$A"\$A"#, "$Aa 'b'$A"),
            (r#""\n\"\$\\'"\n"#, r#"\n"$\'n"#),
            ("${EMPTY:-x} ${EMPTY-x} ${NO-x} ${A:-x}", "x  x a 'b'"),
            ("${EMPTY:+x} ${EMPTY+x} ${NO+x} ${A:+x}", " x  x"),
            ("${NO:-${NO:-\"}\"$REF}}", "}$A"),
            ("${EMPTY?no}$ 5$ $1a $$", "$ 5$ a "),
        ] {
            assert_eq!(expand(word).as_deref(), Ok(expected), "{word}");
        }
        let heredoc = Expander::new().heredoc("\"$A\" it's \\$A\n", &variables());
        assert_eq!(heredoc.unwrap(), "\"a 'b'\" it's $A\n");
    }

    #[test]
    fn a_word_that_cannot_be_expanded_says_why() {
        for (word, expected) in [
            ("'a", "closing '"),
            ("\"a", "closing \""),
            ("${A", "closing }"),
            ("${A:-b", "closing }"),
            ("${}", "name must follow"),
            ("${A%.*}", "does not expand ${A%…}"),
            ("${EMPTY:?set it}", "EMPTY has no value. set it"),
            (&"${A:-".repeat(100_000), "nested more than 32"),
        ] {
            assert!(expand(word).unwrap_err().contains(expected), "{expected}");
        }
    }

    #[test]
    fn any_text_survives_each_way_of_quoting_it_and_no_text_panics() {
        let mut random = fastrand::Rng::with_seed(17);
        let pieces = ["$", "{", "}", "A", ":", "-", "+", "'", "\"", "\\", " ", "\t", "é", "${A"];
        for _ in 0..5000 {
            let length = random.usize(1..12);
            let text = String::from_iter((0..length).map(|_| random.choice(pieces).unwrap()));
            let _ = expand(&text);
            let escaped = String::from_iter(text.chars().flat_map(|c| ['\\', c]));
            let single = format!("'{}'", text.replace('\'', r"'\''"));
            let double = text.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
            let nested = format!("${{NO:-{single}}}");
            let line = format!("{escaped} {single}\t\"{double}\"  {nested}");
            let expanded: Result<Vec<_>, _> = split(&line).map(expand).collect();
            assert_eq!(expanded, Ok(vec![text; 4]), "{line}");
        }
    }
}
