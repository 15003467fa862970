//! Parses the `---` block at the top of a Markdown file.
//!
//! The block is often not valid YAML, so each key is parsed separately, and a value that is not
//! valid YAML is read as plain text.

use serde_json::Value;

use super::diagnostics::Diagnostics;
use crate::problem::Problem;
use crate::text;

const MAX_BYTES: usize = 32 << 10;

/// One key of the front matter with its unparsed value.
pub(super) struct Field<'a> {
    pub key: &'a str,
    pub line: Option<usize>,
    /// All that follows the colon, up to the next key.
    raw: &'a str,
}

/// Splits a Markdown file into its front matter fields and its body.
pub(super) fn split<'a>(
    text: &'a str,
    diagnostics: &mut Diagnostics,
) -> Result<(Vec<Field<'a>>, &'a str), Problem> {
    let mut starts: Vec<(&str, usize, usize)> = Vec::new();
    let mut opened = false;
    let mut end = 0;
    for (line, number) in text.split_inclusive('\n').zip(1..) {
        let start = end;
        end += line.len();
        match (opened, line.trim_end()) {
            (false, "") => {}
            (false, "---") => opened = true,
            (false, _) => break,
            (true, "---" | "...") if start > MAX_BYTES => {
                let limit = text::size(MAX_BYTES as u64);
                return Err(diagnostics.problem(None, format!("has over {limit} of front matter")));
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
        diagnostics.warn(Some(1), "the front matter has no closing `---`, so it is read as text");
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

    /// The value as text on one line.
    pub fn text(&self) -> String {
        let fold = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        match self.value() {
            Some(Value::String(text)) => fold(&text),
            Some(Value::Null) => String::new(),
            Some(scalar @ (Value::Bool(_) | Value::Number(_))) => scalar.to_string(),
            _ => fold(self.raw),
        }
    }

    pub fn flag(&self, diagnostics: &Diagnostics) -> Result<bool, Problem> {
        match self.text().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" | "" => Ok(false),
            _ => {
                Err(diagnostics.problem(self.line, format!("`{}` must be true or false", self.key)))
            }
        }
    }

    /// The value as a list. It is either a YAML list, or text split at the commas and spaces
    /// outside `(...)` and `{...}`.
    pub fn words(&self) -> Vec<String> {
        match self.value() {
            Some(Value::Array(items)) if items.iter().all(Value::is_string) => {
                let items = items.iter().filter_map(Value::as_str);
                // YAML splits `[Bash(a, b)]` at the comma; joining the items undoes that.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_split_only_outside_brackets() {
        assert_eq!(split_words("Read, Bash(git add *) 'LS'"), ["Read", "Bash(git add *)", "LS"]);
        assert_eq!(split_words("- *.{ts,tsx}\n- docs"), ["*.{ts,tsx}", "docs"]);
    }
}
