//! The `---` block at the top of a Markdown file. It is often not quite YAML, so each key is read
//! on its own, and a value that YAML refuses is taken as text.

use serde_json::Value;

use super::notes::Notes;
use crate::problem::Problem;
use crate::text;

const LIMIT: usize = 32 << 10;

pub(super) struct Field<'a> {
    pub key: &'a str,
    pub line: Option<usize>,
    /// All that follows the colon, up to the next key.
    raw: &'a str,
}

/// The fields and the body.
pub(super) fn split<'a>(
    text: &'a str,
    notes: &mut Notes,
) -> Result<(Vec<Field<'a>>, &'a str), Problem> {
    let mut starts: Vec<(&str, usize, usize)> = Vec::new();
    let (mut opened, mut end) = (false, 0);
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        let start = end;
        end += line.len();
        match (opened, line.trim_end()) {
            (false, "") => {}
            (false, "---") => opened = true,
            (false, _) => break,
            (true, "---" | "...") if start > LIMIT => {
                let limit = text::size(LIMIT as u64);
                return Err(notes.problem(None, format!("has over {limit} of front matter")));
            }
            (true, "---" | "...") => {
                let ends = starts.iter().skip(1).map(|next| next.2).chain([start]);
                let fields = starts.iter().zip(ends).map(|(&(key, line, from), to)| Field {
                    key: key.trim_end().trim_matches(['"', '\'']),
                    line: Some(line),
                    raw: &text[from + key.len() + 1..to],
                });
                return Ok((fields.collect(), text[end..].trim_matches('\n')));
            }
            (true, _) => starts.extend(key_of(line).map(|key| (key, number, start))),
        }
    }
    if opened {
        notes.warn(Some(1), "the front matter has no closing `---`, so it is read as text");
    }
    Ok((Vec::new(), text.trim_matches('\n')))
}

fn key_of(line: &str) -> Option<&str> {
    let (key, _) = line.split_once(':')?;
    let word = key.trim_end().trim_matches(['"', '\'']);
    let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    (word.starts_with(|c| in_word(c) && c != '-') && word.chars().all(in_word)).then_some(key)
}

impl Field<'_> {
    fn value(&self) -> Option<Value> {
        let mut map: Value = crate::yaml::parse(&format!("key: {}", self.raw), "".as_ref()).ok()?;
        map.get_mut("key").map(Value::take)
    }

    /// On one line.
    pub fn text(&self) -> String {
        let fold = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        match self.value() {
            Some(Value::String(text)) => fold(&text),
            Some(Value::Null) => String::new(),
            Some(scalar @ (Value::Bool(_) | Value::Number(_))) => scalar.to_string(),
            _ => fold(self.raw),
        }
    }

    pub fn flag(&self, notes: &Notes) -> Result<bool, Problem> {
        match self.text().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" | "" => Ok(false),
            _ => Err(notes.problem(self.line, format!("`{}` must be true or false", self.key))),
        }
    }

    /// A YAML list, or text split at commas and spaces that no `(...)` or `{...}` encloses.
    pub fn words(&self) -> Vec<String> {
        match self.value() {
            Some(Value::Array(items)) if items.iter().all(Value::is_string) => {
                let items = items.iter().filter_map(Value::as_str);
                // YAML splits `[Bash(a, b)]` at the comma; joining mends that.
                split_words(&items.collect::<Vec<_>>().join(", "))
            }
            Some(Value::String(text)) => split_words(&text),
            Some(Value::Null) => Vec::new(),
            _ => {
                let raw = self.raw.trim();
                let inner = raw.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
                split_words(inner.unwrap_or(raw))
            }
        }
    }
}

fn split_words(text: &str) -> Vec<String> {
    let mut depth = 0usize;
    let separates = |c: char| {
        match c {
            '(' | '{' => depth += 1,
            ')' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    let words = text.split(separates).map(|word| word.trim_matches(['"', '\'']));
    words.filter(|word| !matches!(*word, "" | "-")).map(str::to_owned).collect()
}
