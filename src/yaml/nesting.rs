//! Finds deep `[` and `{` nesting ahead of the parser, whose time grows with the square of it.

/// The parser refuses anything deeper too, but only once it has scanned the whole file.
const LIMIT: usize = 128;

/// The line at which brackets outside quotes, comments and block text nest past the limit.
pub fn too_deep(text: &str) -> Option<usize> {
    let mut scanner = Scanner::default();
    text.split(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'])
        .find(|line| !scanner.accepts(line.as_bytes()))
        .map(|line| {
            let offset = line.as_ptr().addr() - text.as_ptr().addr();
            text[..offset].matches('\n').count() + 1
        })
}

#[derive(Default)]
struct Scanner {
    depth: usize,
    quote: Option<u8>,
    /// The column of the last key or dash.
    owner: usize,
    /// Whether lines that are indented past `owner` go on with its text, be it plain or below `|`.
    in_text: bool,
}

impl Scanner {
    fn accepts(&mut self, line: &[u8]) -> bool {
        let indent = line.iter().take_while(|&&byte| byte == b' ').count();
        if indent == line.len() || (self.in_text && indent > self.owner) {
            return true;
        }
        let (mut at, mut word) = (indent, indent);
        let mut in_word = false;
        while let Some(&byte) = line.get(at) {
            let then_space = line.get(at + 1).is_none_or(u8::is_ascii_whitespace);
            match (self.quote, byte) {
                (Some(b'"'), b'\\') => at += 1,
                (Some(quote), _) if byte == quote => self.quote = None,
                (Some(_), _) | (None, b' ' | b'\t') => {}
                (None, b'#') if !in_word || line[at - 1].is_ascii_whitespace() => break,
                (None, b':') if then_space || !in_word => (self.owner, in_word) = (word, false),
                (None, b'-' | b'?') if then_space && !in_word => self.owner = at,
                (None, b'&' | b'!') if !in_word => {
                    at +=
                        line[at..].iter().take_while(|byte| !b" \t,[{".contains(byte)).count() - 1;
                }
                (None, b'-') if at == 0 && line.starts_with(b"--- ") => at += 2,
                (None, b'"' | b'\'') if !in_word => (self.quote, word) = (Some(byte), at),
                (None, b'|' | b'>') if !in_word && self.depth == 0 => {
                    in_word = true;
                    break;
                }
                (None, b'[' | b'{') if !in_word || self.depth > 0 => {
                    (self.depth, in_word) = (self.depth + 1, false);
                    if self.depth > LIMIT {
                        return false;
                    }
                }
                (None, b']' | b'}') if self.depth > 0 => {
                    (self.depth, in_word) = (self.depth - 1, false);
                }
                (None, b',') if self.depth > 0 => in_word = false,
                (None, _) if !in_word => (word, in_word) = (at, true),
                (None, _) => {}
            }
            at += 1;
        }
        self.in_text = in_word && self.depth == 0;
        true
    }
}
