//! Escapes the commands that CI systems obey when they find them in a job's log.

use std::borrow::Cow;

/// Escapes every CI command in `text`. If `text` is JSON, it keeps its meaning.
///
/// | Command | Obeyed by | Becomes |
/// |---|---|---|
/// | `::` at the start of a line | GitHub | `\::` |
/// | `##[`, `##vso[`, `##teamcity[` or any other `##word[` | GitHub, Azure, TeamCity | `##word\u005b` |
/// | `section_start:` or `section_end:` before a time | GitLab | `section_end\u003a` |
pub fn escape_ci_commands(text: &str) -> Cow<'_, str> {
    let mut safe = String::new();
    let mut copied = 0;
    for at in memchr::memchr2_iter(b'[', b':', text.as_bytes()) {
        let (before, rest) = text.split_at(at);
        if let Some(escape) = escape_at(before, rest) {
            safe.extend([&text[copied..at], escape]);
            copied = at + 1;
        }
    }
    if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(safe + &text[copied..]) }
}

/// Returns what replaces the first character of `rest`, if that character belongs to a command.
fn escape_at(before: &str, rest: &str) -> Option<&'static str> {
    let is_line_break = |c| matches!(c, '\n' | '\r');
    match rest.as_bytes() {
        [b'[', ..] => {
            let before_word = before.trim_end_matches(|c: char| c.is_ascii_alphabetic());
            before_word.ends_with("##").then_some("\\u005b")
        }
        [b':', b':', ..] => {
            let before_indent =
                before.trim_end_matches(|c: char| c.is_whitespace() && !is_line_break(c));
            before_indent.chars().next_back().is_none_or(is_line_break).then_some("\\:")
        }
        [b':', b'0'..=b'9', ..] => {
            let is_section = before.ends_with("section_start") || before.ends_with("section_end");
            is_section.then_some("\\u003a")
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_are_escaped() {
        for (text, expected) in [
            ("::error::x\n \t::a\r::b", "\\::error::x\n \t\\::a\r\\::b"),
            ("a ###[x] ##teamcity[y]", "a ###\\u005bx] ##teamcity\\u005by]"),
            ("section_end:1:a", "section_end\\u003a1:a"),
        ] {
            assert_eq!(escape_ci_commands(text), expected);
        }
        let plain = "std::io ## [a] #[test] section_start: usize, a:1";
        assert_eq!(escape_ci_commands(plain), plain);
    }

    #[test]
    fn json_keeps_its_meaning_and_a_second_pass_changes_nothing() {
        let pieces = ["#", "##", "vso", "[", ":", "::", "\\", "\"", "\n", " ", "section_end", "1"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text: String = (0..8).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let value = serde_json::json!({&text: [&text]});
            let json = value.to_string();
            let json = escape_ci_commands(&json);
            assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap(), value);
            assert!(!json.contains("##[") && !json.contains("##vso["), "{json}");
            let once = escape_ci_commands(&text);
            assert_eq!(escape_ci_commands(&once), once);
        }
    }
}
