//! A hook's `matcher`: everything, a list of exact names, or a regular expression.

use regex::{Regex, RegexBuilder};

#[derive(Clone, Debug, Default)]
pub(super) enum Matcher {
    #[default]
    All,
    Names(Vec<String>),
    Pattern {
        wanted: Regex,
        /// From a leading `^(?!...)`: the one look-around that matchers use, and `regex` lacks.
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
        let spellings: &[&str] =
            if matches!(subject, "Task" | "Agent") { &["Task", "Agent"] } else { &[subject] };
        let finds = |regex: &Regex| spellings.iter().any(|it| regex.is_match(it));
        match self {
            Self::All => true,
            Self::Names(names) => names.iter().any(|name| spellings.contains(&name.as_str())),
            Self::Pattern { wanted, unless } => {
                finds(wanted) && !unless.as_ref().is_some_and(finds)
            }
        }
    }

    /// Why this matcher of tool names may miss what its author meant.
    pub fn doubt(&self) -> Option<String> {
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
            Some(format!("the matcher `{shown}` names no tool (did you mean `{meant}`?)"))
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
    let (mut depth, mut chars) = (0, text.char_indices());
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
