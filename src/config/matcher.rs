//! Parses and applies a hook's `matcher`.

use regex::{Regex, RegexBuilder};

use crate::text;

/// The names that a hook applies to: all, a list of exact names, or a regular expression.
#[derive(Clone, Debug, Default)]
pub(super) enum Matcher {
    #[default]
    All,
    Names(Vec<String>),
    Pattern {
        wanted: Regex,
        /// The pattern in a leading `^(?!...)`. Matchers commonly use this look-ahead, which the
        /// `regex` crate does not support.
        unless: Option<Regex>,
    },
}

impl Matcher {
    pub fn parse(text: &str) -> Result<Self, String> {
        if matches!(text.trim(), "" | "*") {
            return Ok(Self::All);
        }
        if text.chars().all(|c| c.is_ascii_alphanumeric() || "_- ,|".contains(c)) {
            return Ok(Self::Names(text.split(['|', ',']).map(|it| it.trim().into()).collect()));
        }
        Ok(match text.strip_prefix("^(?!").and_then(split_at_closing_parenthesis) {
            Some((unless, rest)) => Self::Pattern {
                wanted: compile(&format!("^{rest}"))?,
                unless: Some(compile(&format!("^(?:{unless})"))?),
            },
            None => Self::Pattern { wanted: compile(text)?, unless: None },
        })
    }

    pub fn matches(&self, subject: &str) -> bool {
        let aliases: &[&str] =
            if super::is_task_tool(subject) { &["Task", "Agent"] } else { &[subject] };
        let finds = |regex: &Regex| aliases.iter().any(|it| regex.is_match(it));
        match self {
            Self::All => true,
            Self::Names(names) => names.iter().any(|name| aliases.contains(&name.as_str())),
            Self::Pattern { wanted, unless } => {
                finds(wanted) && !unless.as_ref().is_some_and(finds)
            }
        }
    }

    /// A warning if a name in the matcher looks like a misspelled tool name.
    pub fn typo_warning(&self) -> Option<String> {
        let Self::Names(names) = self else { return None };
        names.iter().find_map(|name| {
            let shown = crate::text::one_line(name, 80);
            let meant = match name.strip_prefix("mcp__") {
                Some("") => "mcp__.*".to_owned(),
                Some(server) if !server.contains("__") => format!("{shown}__.*"),
                None if name.starts_with(|c: char| c.is_ascii_lowercase()) => {
                    shown[..1].to_uppercase() + &shown[1..]
                }
                _ => return None,
            };
            Some(format!("the matcher `{shown}` names no tool{}", text::did_you_mean(Some(&meant))))
        })
    }
}

fn compile(pattern: &str) -> Result<Regex, String> {
    RegexBuilder::new(pattern).size_limit(1 << 18).build().map_err(|error| {
        let error = error.to_string();
        error.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
    })
}

fn split_at_closing_parenthesis(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' => _ = chars.next(),
            '(' => depth += 1,
            ')' if depth == 0 => return Some((&text[..at], &text[at + 1..])),
            ')' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_exactly_and_patterns_match_anywhere() {
        for (matcher, tool, expected) in [
            ("*", "Bash", true),
            ("Edit|Write", "Write", true),
            ("Edit, Write", "TodoWrite", false),
            ("Write$", "TodoWrite", true),
            ("Agent", "Task", true),
            ("^(?!Read|LS).*", "Read", false),
            ("^(?!Read|LS).*", "Bash", true),
        ] {
            assert_eq!(
                Matcher::parse(matcher).unwrap().matches(tool),
                expected,
                "{matcher} on {tool}"
            );
        }
    }
}
