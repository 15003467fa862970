//! Searches output of any size for the oracle's `output` pattern, in bounded memory.

use regex::Regex;

/// How many bytes of the output are kept for `oracle.log`.
pub const LOG_LIMIT: usize = 1 << 20;
const WINDOW: usize = 1 << 20;
/// Windows overlap by this much, so any match up to this long is found.
const OVERLAP: usize = 64 << 10;

/// Matches a regex against output that arrives in chunks.
pub struct OutputMatcher<'a> {
    regex: &'a Regex,
    window: Vec<u8>,
    is_first_window: bool,
    is_matched: bool,
}

impl<'a> OutputMatcher<'a> {
    pub fn new(regex: &'a Regex) -> Self {
        Self { regex, window: Vec::new(), is_first_window: true, is_matched: false }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        if self.is_matched {
            return;
        }
        self.window.extend_from_slice(chunk);
        if self.window.len() >= WINDOW {
            self.search(false);
            self.window.drain(..self.window.len() - OVERLAP);
            self.is_first_window = false;
        }
    }

    /// Returns whether the pattern matched. If the recorded `log` is complete it is searched
    /// instead, because it shows the same workspace path in every sandbox tier.
    pub fn finish(mut self, log: &str) -> bool {
        if self.is_first_window && self.window.len() < LOG_LIMIT {
            return self.regex.is_match(log);
        }
        self.search(true);
        self.is_matched
    }

    /// Searches the window. Its edges are not the edges of the output, so `^`, `$` and `\b` must
    /// not match there.
    fn search(&mut self, is_last_window: bool) {
        let text = String::from_utf8_lossy(&self.window);
        let start = if self.is_first_window { 0 } else { text.ceil_char_boundary(1) };
        let found = self.regex.shortest_match_at(&text, start);
        self.is_matched |= found.is_some_and(|end| is_last_window || end < text.len());
    }
}
