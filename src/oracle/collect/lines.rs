//! Keeps the lines of an oracle's output that an adapter reads, in bounded memory.

use regex::bytes::Regex;

use crate::runners::Runner;

/// The rest of a longer line is dropped.
const MAX_LINE_BYTES: usize = 4096;
const MAX_KEPT_BYTES: usize = 16 << 20;

/// What one runner printed.
#[derive(Default)]
pub struct RunnerLines {
    /// The lines for its output parser.
    pub kept: String,
    pub has_summary: bool,
}

/// Filters output that arrives in chunks.
pub struct LineFilter {
    watches: Vec<Watch>,
    colors: Regex,
    line: Vec<u8>,
}

struct Watch {
    summary: Regex,
    wanted: Option<Regex>,
    lines: RunnerLines,
}

impl LineFilter {
    pub fn new(runners: impl Iterator<Item = &'static Runner>) -> Self {
        let compile = |pattern| Regex::new(pattern).expect("an adapter's regex is valid");
        let watch = |runner: &Runner| Watch {
            summary: compile(runner.summary),
            wanted: runner.results.output.as_ref().map(|parser| compile(parser.lines)),
            lines: RunnerLines::default(),
        };
        let colors = compile(r"\x1b\[[0-9;]*[mK]|\r");
        Self { watches: runners.map(watch).collect(), colors, line: Vec::new() }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        for part in chunk.split_inclusive(|byte| *byte == b'\n') {
            let text = part.strip_suffix(b"\n").unwrap_or(part);
            self.line.extend_from_slice(&text[..text.len().min(MAX_LINE_BYTES - self.line.len())]);
            if text.len() < part.len() {
                self.end_line();
            }
        }
    }

    /// The lines of each runner, in the order of [`LineFilter::new`].
    pub fn finish(mut self) -> Vec<RunnerLines> {
        self.end_line();
        self.watches.into_iter().map(|watch| watch.lines).collect()
    }

    fn end_line(&mut self) {
        if self.line.is_empty() {
            return;
        }
        let line = self.colors.replace_all(&self.line, &[][..]);
        for Watch { summary, wanted, lines } in &mut self.watches {
            lines.has_summary = lines.has_summary || summary.is_match(&line);
            if lines.kept.len() < MAX_KEPT_BYTES && wanted.iter().any(|it| it.is_match(&line)) {
                lines.kept.extend([&*String::from_utf8_lossy(&line), "\n"]);
            }
        }
        self.line.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runners::RUNNERS;

    #[test]
    fn lines_are_found_however_the_output_is_split_or_colored() {
        let long = "x".repeat(MAX_LINE_BYTES * 2);
        let output =
            format!("{long}\n1/1 Test #1: a .. \x1b[32mPassed\x1b[0m\r\n100% tests passed");
        for size in [1, 7, output.len()] {
            let mut filter = LineFilter::new(RUNNERS.into_iter());
            output.as_bytes().chunks(size).for_each(|chunk| filter.feed(chunk));
            let found = RUNNERS.iter().zip(filter.finish());
            let found: Vec<_> = found.filter(|(_, lines)| lines.has_summary).collect();
            let [(runner, lines)] = &found[..] else { panic!("{} summaries", found.len()) };
            assert_eq!(runner.name, "CTest");
            assert_eq!(lines.kept, "1/1 Test #1: a .. Passed\n");
        }
    }
}
