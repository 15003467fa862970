//! Values that no output may hold.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

const MASK: &str = "***";

/// Shorter values are no secret, and masking `1` or `test` would garble every record.
pub const SHORTEST_SECRET: usize = 6;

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
        forms.retain(|form| form.len() >= SHORTEST_SECRET);
        // Longest first, or a secret that holds another would be masked only in part.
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
    }

    pub fn masked(&self, text: impl Into<String>) -> String {
        let mut text = text.into();
        self.mask(&mut text);
        text
    }

    pub fn masked_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut bytes = Cow::Borrowed(bytes);
        for secret in self.0.iter() {
            let (mut masked, mut done) = (Vec::new(), 0);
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
