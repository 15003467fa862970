//! Masks secret values in everything that nano prints or stores.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use crate::text;

const MASK: &str = "***";

/// Shorter values are not masked, because masking `1` or `test` would garble every record.
pub const MIN_SECRET_BYTES: usize = 6;

/// Masks the secrets in a stream that arrives in chunks, also one that two chunks share.
#[derive(Clone)]
pub struct StreamMasker {
    secrets: Secrets,
    /// The end of the last chunk, which could be the start of a secret.
    held: Vec<u8>,
}

impl StreamMasker {
    pub fn new(secrets: &Secrets) -> Self {
        Self { secrets: secrets.clone(), held: Vec::new() }
    }

    /// Returns what can be passed on now.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(chunk);
        let mut masked = self.secrets.masked_bytes(&self.held).into_owned();
        let overlap = |secret: &String| {
            (1..secret.len()).rfind(|&length| masked.ends_with(&secret.as_bytes()[..length]))
        };
        let held = self.secrets.0.iter().filter_map(overlap).max().unwrap_or(0);
        self.held = masked.split_off(masked.len() - held);
        masked
    }
}

/// A set of secret values to replace with `***`.
#[derive(Clone, Default)]
pub struct Secrets(Arc<[String]>);

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut forms = Vec::new();
        for value in values {
            // A patch or a numbered listing shows a value of several lines one line at a time.
            forms.extend(value.lines().map(|line| line.trim().to_owned()));
            forms.push(value);
        }
        forms.retain(|form| form.len() >= MIN_SECRET_BYTES);
        // Longest first, or a secret that contains another would be masked only in part.
        forms.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        forms.dedup();
        Self(forms.into())
    }

    pub fn mask(&self, text: &mut String) {
        for secret in self.0.iter() {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
            }
        }
        if !self.0.is_empty() {
            self.mask_at_cuts(text);
        }
    }

    /// Masks the parts of secrets that were split when long output was shortened.
    fn mask_at_cuts(&self, text: &mut String) {
        let mut masked = String::new();
        let mut done = 0;
        for cut in text::cuts(text) {
            self.push_piece(&mut masked, &text[done..cut.start], true);
            masked.push_str(&text[cut.clone()]);
            done = cut.end;
        }
        if done > 0 {
            self.push_piece(&mut masked, &text[done..], false);
            *text = masked;
        }
    }

    /// Appends the text between two cuts. It masks the end of a secret at the start of the text,
    /// and the start of a secret at its end.
    fn push_piece(&self, masked: &mut String, mut piece: &str, is_before_cut: bool) {
        let longest = |piece: &str, overlaps: fn(&str, &str, usize) -> Option<bool>| {
            let lengths = self.0.iter().filter_map(|secret| {
                (MIN_SECRET_BYTES..=secret.len().min(piece.len()))
                    .rfind(|&length| overlaps(piece, secret, length) == Some(true))
            });
            lengths.max()
        };
        let ends_it =
            |piece: &str, secret: &str, length| Some(secret.ends_with(piece.get(..length)?));
        let starts_it =
            |piece: &str, secret: &str, length| Some(piece.ends_with(secret.get(..length)?));
        if let Some(length) = (!masked.is_empty()).then(|| longest(piece, ends_it)).flatten() {
            masked.push_str(MASK);
            piece = &piece[length..];
        }
        match is_before_cut.then(|| longest(piece, starts_it)).flatten() {
            Some(length) => masked.extend([&piece[..piece.len() - length], MASK]),
            None => masked.push_str(piece),
        }
    }

    pub fn masked(&self, text: impl Into<String>) -> String {
        let mut text = text.into();
        self.mask(&mut text);
        text
    }

    pub fn masked_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut bytes = Cow::Borrowed(bytes);
        for secret in self.0.iter() {
            let mut masked = Vec::new();
            let mut done = 0;
            for start in memchr::memmem::find_iter(&bytes, secret) {
                masked.extend_from_slice(&bytes[done..start]);
                masked.extend_from_slice(MASK.as_bytes());
                done = start + secret.len();
            }
            if done > 0 {
                masked.extend_from_slice(&bytes[done..]);
                bytes = Cow::Owned(masked);
            }
        }
        bytes
    }

    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) if !self.0.is_empty() => {
                for (key, mut field) in std::mem::take(fields) {
                    self.mask_json(&mut field);
                    fields.insert(self.masked(key), field);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_bytes_are_masked_alike() {
        let secrets =
            Secrets::new(["abcdef", "abcdefgh", "short", "line-one\nline-two"].map(String::from));
        for (text, expected) in [
            ("a abcdef b", "a *** b"),
            ("abcdefgh", "***"),
            ("short", "short"),
            ("+line-two", "+***"),
        ] {
            assert_eq!(secrets.masked(text), expected);
            assert_eq!(&*secrets.masked_bytes(text.as_bytes()), expected.as_bytes());
        }
    }

    #[test]
    fn a_stream_is_masked_wherever_it_is_cut() {
        let text = b"say sk-secret, not sk-sec\n";
        for cut in 0..text.len() {
            let mut masker = StreamMasker::new(&Secrets::new(["sk-secret".to_owned()]));
            let passed = [masker.push(&text[..cut]), masker.push(&text[cut..])].concat();
            assert_eq!(passed, b"say ***, not sk-sec\n", "{cut}");
        }
    }
}
