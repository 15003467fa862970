//! Matches text against patterns in which `*` stands for any characters.

/// A text pattern in which `*` matches any characters.
#[derive(Clone, Debug)]
pub struct Wildcard {
    /// The literal text before, between and after the stars.
    pieces: Vec<String>,
    /// The command without arguments, if the only star is a final ` *`. `ls *` also matches `ls`.
    bare: Option<String>,
}

impl Wildcard {
    /// `\*`, `\(`, `\)` and `\\` stand for their second character.
    pub fn new(pattern: &str) -> Self {
        let mut pieces = Vec::new();
        let mut piece = String::new();
        let mut chars = pattern.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '*' => pieces.push(std::mem::take(&mut piece)),
                '\\' => piece.push(chars.next_if(|next| "*()\\".contains(*next)).unwrap_or(c)),
                _ => piece.push(c),
            }
        }
        pieces.push(piece);
        Self { pieces, bare: None }
    }

    /// Parses a pattern for a command and its arguments. `ls:*` means the same as `ls *`.
    pub fn of_command(pattern: &str) -> Self {
        let mut wildcard = match pattern.strip_suffix(":*") {
            Some(prefix) => Self::new(&format!("{} *", prefix.trim_end())),
            None => Self::new(pattern),
        };
        if let [head, tail] = &wildcard.pieces[..]
            && tail.is_empty()
        {
            wildcard.bare = head.strip_suffix(' ').map(str::to_owned);
        }
        wildcard
    }

    /// The pattern that matches only `text`.
    pub fn escape(text: &str) -> String {
        text.replace('\\', "\\\\").replace('*', "\\*")
    }

    /// The number of bytes before the first star, or `usize::MAX` if there is no star.
    pub fn fixed_length(&self) -> usize {
        if self.pieces.len() == 1 { usize::MAX } else { self.pieces[0].len() }
    }

    pub fn matches(&self, text: &str) -> bool {
        let [head, middle @ .., tail] = &self.pieces[..] else { return self.pieces[0] == text };
        let between = text.strip_prefix(head.as_str()).and_then(|t| t.strip_suffix(tail.as_str()));
        let found = between.and_then(|between| {
            middle.iter().try_fold(between, |rest, piece| {
                rest.find(piece.as_str()).map(|at| &rest[at + piece.len()..])
            })
        });
        found.is_some() || self.bare.as_deref() == Some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_pattern_matches_the_whole_text() {
        for (pattern, text, expected) in [
            ("ls *", "ls -l", true),
            ("ls *", "ls", true),
            ("ls *", "lsof", false),
            ("ls:*", "ls -l", true),
            ("ls*", "lsof", true),
            ("git * main", "git push origin main", true),
            ("git * main *", "git push main", false),
            ("a*a", "a", false),
            (r"echo \*", "echo *", true),
            (r"echo \*", "echo x", false),
        ] {
            assert_eq!(
                Wildcard::of_command(pattern).matches(text),
                expected,
                "{pattern} on {text}"
            );
        }
    }
}
