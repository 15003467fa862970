//! Splits arguments into options and operands as getopt does, given a list of known options.

use crate::policy::in_list;
use crate::policy::shell::Word;

/// The options of a program that are known to be safe. A command with any other option, or with an
/// abbreviation, needs an allow rule.
pub struct OptionSpec {
    /// Letters that take no value. Digits count too.
    pub flags: &'static str,
    /// Letters that take a value.
    pub valued: &'static str,
    /// Long options. One that ends in `=` must have a value.
    pub long: &'static str,
}

/// The arguments of a command, split into options and operands.
#[derive(Default)]
pub struct ParsedArguments<'a> {
    /// The name and value of each option.
    given: Vec<(&'a str, &'a str)>,
    pub operands: Vec<&'a Word>,
    /// Option values that are separate words, such as `5` in `-n 5`.
    pub value_words: Vec<&'a Word>,
    pub has_unknown: bool,
}

impl OptionSpec {
    pub fn split<'a>(&self, words: &'a [Word]) -> ParsedArguments<'a> {
        let mut found = ParsedArguments::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let mut next_value = || {
                let value = words.next();
                found.value_words.extend(value);
                value.map_or("", |word| word.text.as_str())
            };
            if word.text == "--" {
                found.operands.extend(words);
                break;
            } else if let Some(option) = word.text.strip_prefix("--") {
                let name = option.split('=').next().unwrap_or(option);
                let needs_value = in_list(self.long, &format!("{name}="));
                found.has_unknown |= !needs_value && !in_list(self.long, name);
                let value = match option.split_once('=') {
                    Some((_, value)) => value,
                    None if needs_value => next_value(),
                    None => "",
                };
                found.given.push((name, value));
            } else if let Some(letters) = word.text.strip_prefix('-').filter(|it| !it.is_empty()) {
                for (at, letter) in letters.char_indices() {
                    let (name, rest) = letters[at..].split_at(letter.len_utf8());
                    if self.valued.contains(letter) {
                        found.given.push((name, if rest.is_empty() { next_value() } else { rest }));
                        break;
                    }
                    found.has_unknown |= !self.flags.contains(letter) && !letter.is_ascii_digit();
                    found.given.push((name, rest));
                }
            } else {
                found.operands.push(word);
            }
        }
        found
    }
}

impl<'a> ParsedArguments<'a> {
    /// The values of the options with one of these names. The value of a flag is the rest of its
    /// word.
    pub fn values(&self, names: &str) -> Vec<&'a str> {
        let named = self.given.iter().filter(|(name, _)| in_list(names, name));
        named.map(|(_, value)| *value).collect()
    }

    pub fn has(&self, names: &str) -> bool {
        !self.values(names).is_empty()
    }
}
