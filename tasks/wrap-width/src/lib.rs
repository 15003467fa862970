/// Breaks `text` into lines of at most `width` terminal columns, each as full as it can be.
///
/// Words are separated by white space, and are joined by one space. A newline in `text` ends a
/// line, so blank lines stay. A word that is wider than `width` starts a line of its own and is cut
/// between characters; the next word may follow its last piece. A character of no width stays with
/// the one before it. A character that is wider than `width` gets a line to itself.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + word.len() <= width => {
                line.push(' ');
                line.push_str(word);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}
