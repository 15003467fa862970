//! The properties of a text file that Read does not show, and that Write must therefore keep.

use std::io::{self, Read};

use memchr::{memchr_iter, memmem};

const BOM: &str = "\u{feff}";
/// How much of a file decides its style.
const SAMPLE_BYTES: u64 = 64 << 10;

/// How a file is saved. The default is UTF-8 with `\n` and no BOM.
#[derive(Default)]
pub struct FileStyle {
    has_bom: bool,
    /// Whether most lines end in `\r\n`.
    is_crlf: bool,
    has_other_encoding: bool,
}

impl FileStyle {
    pub fn of(file: impl Read) -> io::Result<Self> {
        let mut start = Vec::new();
        file.take(SAMPLE_BYTES).read_to_end(&mut start)?;
        let is_binary = start.contains(&0) && !is_utf16(&start);
        if is_binary {
            return Ok(Self::default());
        }
        let crlf_lines = memmem::find_iter(&start, "\r\n").count();
        Ok(Self {
            has_bom: start.starts_with(BOM.as_bytes()),
            is_crlf: crlf_lines * 2 > memchr_iter(b'\n', &start).count(),
            // The sample may end within a character, and such an error has no length.
            has_other_encoding: str::from_utf8(&start).is_err_and(|it| it.error_len().is_some()),
        })
    }

    /// Returns `content` in this style, and the sentences that tell the model what that changed.
    pub fn apply(&self, content: &str) -> (Vec<u8>, String) {
        let mut styled = content.to_owned();
        let mut notes = String::new();
        // Content that spells out its `\r` is meant byte for byte.
        if self.is_crlf && content.contains('\n') && !content.contains('\r') {
            styled = content.replace('\n', "\r\n");
            notes += " It keeps its CRLF line endings.";
        }
        if self.has_bom && !content.is_empty() && !content.starts_with(BOM) {
            styled.insert_str(0, BOM);
            notes += " It keeps its byte order mark.";
        }
        if self.has_other_encoding {
            notes += " It was not UTF-8 before, and is now.";
        }
        (styled.into_bytes(), notes)
    }
}

pub fn is_utf16(start: &[u8]) -> bool {
    matches!(start, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..])
}
