//! Writes a value as JSON into an inert `<script>` block of the page.

use std::io::{self, Write};

use serde::Serialize;

pub(super) fn write_block(
    page: &mut dyn Write,
    id: &str,
    value: &impl Serialize,
) -> io::Result<()> {
    write!(page, "<script type=\"application/json\" id=\"data-{id}\">")?;
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *page, EscapeLessThan))?;
    page.write_all(b"</script>\n")
}

/// A JSON formatter that escapes `<`, so that no string can end its script block or open a comment.
struct EscapeLessThan;

impl serde_json::ser::Formatter for EscapeLessThan {
    fn write_string_fragment<W>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()>
    where
        W: ?Sized + Write,
    {
        for (index, piece) in fragment.split('<').enumerate() {
            if index > 0 {
                writer.write_all(b"\\u003c")?;
            }
            writer.write_all(piece.as_bytes())?;
        }
        Ok(())
    }
}
