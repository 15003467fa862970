//! Finds deep nesting before the parser runs. Its time is quadratic in the depth of `[` and `{`, and
//! each `- ` of `- - - x` costs it hundreds of bytes.

/// The parser refuses anything deeper too, but only once it has scanned the whole file.
const MAX_DEPTH: usize = 128;

/// The line at which brackets or dashes outside quotes, comments and block text nest past the limit.
pub fn too_deep(text: &str) -> Option<usize> {
    let mut scanner = Scanner::default();
    text.split(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'])
        .find(|line| !scanner.accepts(line.as_bytes()))
        .map(|line| {
            let offset = line.as_ptr().addr() - text.as_ptr().addr();
            text[..offset].matches('\n').count() + 1
        })
}

/// Tracks the depth of brackets from line to line.
#[derive(Default)]
struct Scanner {
    depth: usize,
    quote: Option<u8>,
    /// The column of the last key or dash.
    parent_column: usize,
    /// Whether lines indented further than `parent_column` continue a plain or `|` text value.
    in_text: bool,
}

impl Scanner {
    /// Scans one line, and returns false if it nests past the limit.
    fn accepts(&mut self, line: &[u8]) -> bool {
        let indent = line.iter().take_while(|&&byte| byte == b' ').count();
        if indent == line.len() || (self.in_text && indent > self.parent_column) {
            return true;
        }
        let mut at = indent;
        let mut word_start = indent;
        let mut in_word = false;
        let mut indicators = 0;
        while let Some(&byte) = line.get(at) {
            let then_space = line.get(at + 1).is_none_or(u8::is_ascii_whitespace);
            let starts_value = then_space && !in_word && self.quote.is_none() && self.depth == 0;
            indicators += usize::from(starts_value && b"-?:".contains(&byte));
            if indicators > MAX_DEPTH {
                return false;
            }
            match (self.quote, byte) {
                (Some(b'"'), b'\\') => at += 1,
                (Some(quote), _) if byte == quote => self.quote = None,
                (Some(_), _) | (None, b' ' | b'\t') => {}
                (None, b'#') if !in_word || line[at - 1].is_ascii_whitespace() => break,
                (None, b':') if then_space || !in_word => {
                    self.parent_column = word_start;
                    in_word = false;
                }
                (None, b'-' | b'?') if then_space && !in_word => self.parent_column = at,
                (None, b'&' | b'!') if !in_word => {
                    at +=
                        line[at..].iter().take_while(|byte| !b" \t,[{".contains(byte)).count() - 1;
                }
                (None, b'-') if at == 0 && line.starts_with(b"--- ") => at += 2,
                (None, b'"' | b'\'') if !in_word => {
                    self.quote = Some(byte);
                    word_start = at;
                }
                (None, b'|' | b'>') if !in_word && self.depth == 0 => {
                    in_word = true;
                    break;
                }
                (None, b'[' | b'{') if !in_word || self.depth > 0 => {
                    self.depth += 1;
                    in_word = false;
                    if self.depth > MAX_DEPTH {
                        return false;
                    }
                }
                (None, b']' | b'}') if self.depth > 0 => {
                    self.depth -= 1;
                    in_word = false;
                }
                (None, b',') if self.depth > 0 => in_word = false,
                (None, _) if !in_word => {
                    word_start = at;
                    in_word = true;
                }
                (None, _) => {}
            }
            at += 1;
        }
        self.in_text = in_word && self.depth == 0;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_nesting_outside_text_counts_towards_the_limit() {
        let deep = "[".repeat(MAX_DEPTH + 1);
        for (text, expected) in [
            (format!("a: 1\nb: {deep}"), Some(2)),
            (format!("a: {}", &deep[1..]), None),
            (format!("a: '{deep}'"), None),
            (format!("a:\n{}x", "- ".repeat(MAX_DEPTH + 1)), Some(2)),
            (format!("a:\n{}x", "? - ".repeat(MAX_DEPTH)), Some(2)),
            (format!("a: b{}", " -".repeat(MAX_DEPTH + 1)), None),
            ("- - x\n".repeat(MAX_DEPTH), None),
            (format!("a: 1 # {deep}"), None),
            (format!("a: |\n  {deep}"), None),
        ] {
            assert_eq!(too_deep(&text), expected, "{text}");
        }
    }
}
