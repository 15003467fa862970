version: 1
source: scripted
turns:
  - calls:
      - tool: Read
        input: {file_path: src/lib.rs}
        outcome: ok
      - tool: Read
        input: {file_path: tests/wrap.rs}
        outcome: ok
  - text: I'll measure in columns, wrap each line by itself, and cut long words.
    calls:
      - tool: Write
        input:
          file_path: src/lib.rs
          content: |
            use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

            /// Breaks `text` into lines of at most `width` terminal columns, each as full as it can be.
            ///
            /// Words are separated by white space, and are joined by one space. A newline in `text` ends a
            /// line, so blank lines stay. A word that is wider than `width` starts a line of its own and is cut
            /// between characters; the next word may follow its last piece. A character of no width stays with
            /// the one before it. A character that is wider than `width` gets a line to itself.
            pub fn wrap(text: &str, width: usize) -> Vec<String> {
                let mut lines = Vec::new();
                for paragraph in text.lines() {
                    let mut line = String::new();
                    for word in paragraph.split_whitespace() {
                        if !line.is_empty() && line.width() + 1 + word.width() <= width {
                            line.push(' ');
                        } else if !line.is_empty() {
                            lines.push(std::mem::take(&mut line));
                        }
                        for character in word.chars() {
                            let columns = character.width().unwrap_or(0);
                            if columns > 0 && !line.is_empty() && line.width() + columns > width {
                                lines.push(std::mem::take(&mut line));
                            }
                            line.push(character);
                        }
                    }
                    lines.push(line);
                }
                lines
            }
        outcome: ok
      - tool: RunTests
        input: {}
        outcome: ok
  - text: wrap now measures terminal columns, keeps newlines and cuts long words.
