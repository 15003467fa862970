//! The Grep tool, which runs ripgrep's searcher over the files of a walk.

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use globset::GlobSet;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::types::{Types, TypesBuilder};
use serde_json::json;

use super::files::Cancellable;
use super::input::{Input, invalid_value};
use super::list;
use super::output::{MAX_OUTPUT, ToolRun};
use super::walk::{Ignored, STOPPED, SearchView, SkippedPaths};
use crate::message::ToolOutput;

const DEFAULT_RESULTS: usize = 250;
const MAX_LINE_BYTES: usize = 500;
const MAX_CONTEXT: usize = 1000;
/// For one line, or for one file when a match may span lines.
const MAX_BUFFER: usize = 32 << 20;

/// The validated input of a Grep call.
pub struct Grep {
    matcher: RegexMatcher,
    path: String,
    wanted: GlobSet,
    unwanted: GlobSet,
    types: Option<Types>,
    mode: Mode,
    numbered: bool,
    only_matches: bool,
    multiline: bool,
    before: usize,
    after: usize,
    offset: usize,
    limit: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Files,
    Content,
    Count,
}

impl Grep {
    pub fn parse(input: Input<'_>) -> Result<Self, String> {
        let mode = match input.optional_text("output_mode")?.as_deref() {
            None | Some("files_with_matches") => Mode::Files,
            Some("content") => Mode::Content,
            Some("count") => Mode::Count,
            Some(other) => {
                let modes = "files_with_matches, content or count";
                return Err(invalid_value("output_mode", modes, &other.into()));
            }
        };
        let multiline = input.flag("multiline")?.unwrap_or(false);
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(input.flag("-i")?.unwrap_or(false))
            .multi_line(true)
            .dot_matches_new_line(multiline)
            .crlf(true)
            .line_terminator((!multiline).then_some(b'\n'))
            .size_limit(10 << 20)
            .dfa_size_limit(10 << 20)
            .build(&input.path("pattern")?)
            .map_err(|error| format!("`pattern` is not a valid regular expression: {error}"))?;
        let (wanted, unwanted) = globs(&input.optional_text("glob")?.unwrap_or_default())?;
        let only_matches = input.flag("-o")?.unwrap_or(false);
        let around = input.number("-C")?.or(input.number("context")?);
        let max = if mode == Mode::Content && !only_matches { MAX_CONTEXT } else { 0 };
        Ok(Self {
            matcher,
            path: input.start()?,
            wanted,
            unwanted,
            types: input.optional_text("type")?.as_deref().map(file_type).transpose()?,
            mode,
            numbered: input.flag("-n")?.unwrap_or(true),
            only_matches,
            multiline,
            before: input.number("-B")?.or(around).unwrap_or(0).min(max),
            after: input.number("-A")?.or(around).unwrap_or(0).min(max),
            offset: input.number("offset")?.unwrap_or(0),
            limit: match input.number("head_limit")? {
                Some(0) => usize::MAX,
                limit => limit.unwrap_or(DEFAULT_RESULTS),
            },
        })
    }

    pub fn run(&self, view: SearchView<'_>) -> ToolRun {
        let start = view.files.locate(&self.path)?;
        let mut searcher = SearcherBuilder::new()
            .multi_line(self.multiline)
            .before_context(self.before)
            .after_context(self.after)
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_BUFFER))
            .build();
        let mut page = Page::new(self);
        let mut search = |path: &Path| {
            let (file, _) = view.files.open(path)?;
            page.start_file(path);
            searcher.search_reader(&self.matcher, Cancellable(file, view.cancel), &mut page)?;
            page.finish_file();
            io::Result::Ok(if page.has_more {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        };
        if !view.files.is_folder(start.relative()) {
            let _ = search(start.relative()).map_err(|error| start.describe_error(&error))?;
            return match page.is_binary && page.files.is_empty() {
                true => Err(format!("{} is a binary file.", self.path)),
                false => Ok(page.into_output(&SkippedPaths::default())),
            };
        }
        let mut unreadable = 0;
        let mut skipped = view.walk(&start, usize::MAX, Ignored::Skip, |entry| {
            if !entry.kind.is_file() || !self.wants(&entry.path, start.relative()) {
                return ControlFlow::Continue(());
            }
            search(&entry.path)
                .inspect_err(|_| unreadable += 1)
                .unwrap_or(ControlFlow::Continue(()))
        })?;
        skipped.unreadable += unreadable;
        if view.cancel.is_cancelled() {
            Err(STOPPED.to_owned())
        } else {
            Ok(page.into_output(&skipped))
        }
    }

    /// A glob may start at the workspace or at `path`.
    fn wants(&self, path: &Path, start: &Path) -> bool {
        let names = [path, path.strip_prefix(start).unwrap_or(path)];
        let is_in = |globs: &GlobSet| names.iter().any(|name| globs.is_match(name));
        (self.wanted.is_empty() || is_in(&self.wanted))
            && !is_in(&self.unwanted)
            && self.types.as_ref().is_none_or(|types| types.matched(path, false).is_whitelist())
    }
}

/// Parses the globs to search and, after `!`, those to skip. Spaces or commas separate them.
fn globs(text: &str) -> Result<(GlobSet, GlobSet), String> {
    let mut wanted = Vec::new();
    let mut unwanted = Vec::new();
    let words = text.split_whitespace();
    for glob in words.flat_map(|word| word.split(move |c| c == ',' && !word.contains('{'))) {
        let name = glob.trim_start_matches('!').trim_start_matches("./").trim_end_matches('/');
        // `*.js, *.ts` has an empty item after the comma, which would match every file.
        if name.is_empty() {
            continue;
        }
        let pattern = match name.contains('/') {
            true => name.trim_start_matches('/').to_owned(),
            false => format!("**/{name}"),
        };
        if glob.starts_with('!') {
            unwanted.extend([format!("{pattern}/**"), pattern]);
        } else {
            wanted.push(pattern);
        }
    }
    Ok((list::matcher("glob", wanted)?, list::matcher("glob", unwanted)?))
}

fn file_type(name: &str) -> Result<Types, String> {
    let types = TypesBuilder::new().add_defaults().select(name).build();
    types.map_err(|_| invalid_value("type", "a file type such as js, py or rust", &name.into()))
}

/// The results from `offset` on, until a limit is reached.
struct Page<'a> {
    grep: &'a Grep,
    lines: Vec<String>,
    files: Vec<String>,
    bytes: usize,
    /// The number of results so far, including those before `offset`.
    passed: usize,
    has_more: bool,
    file: String,
    matches_in_file: usize,
    is_binary: bool,
}

impl<'a> Page<'a> {
    fn new(grep: &'a Grep) -> Self {
        Self {
            grep,
            lines: Vec::new(),
            files: Vec::new(),
            bytes: 0,
            passed: 0,
            has_more: false,
            file: String::new(),
            matches_in_file: 0,
            is_binary: false,
        }
    }

    fn start_file(&mut self, path: &Path) {
        self.file = path.to_string_lossy().into_owned();
        self.matches_in_file = 0;
    }

    fn finish_file(&mut self) {
        match (self.grep.mode, self.matches_in_file) {
            (Mode::Content, _) | (_, 0) => {}
            (Mode::Files, _) => self.push(self.file.clone()),
            (Mode::Count, count) => self.push(format!("{}:{count}", self.file)),
        }
    }

    fn push(&mut self, line: String) {
        self.has_more |= self.lines.len() == self.grep.limit || self.bytes >= MAX_OUTPUT;
        if self.has_more {
            return;
        }
        self.passed += 1;
        if self.passed > self.grep.offset {
            if self.files.last() != Some(&self.file) {
                self.files.push(self.file.clone());
            }
            self.bytes += line.len() + 1;
            self.lines.push(line);
        }
    }

    /// `mark` is `:` for a match and `-` for context. A long line is shown around its match.
    fn push_text(&mut self, mark: char, first_number: Option<u64>, text: &[u8]) {
        let text = text.strip_suffix(b"\n").unwrap_or(text);
        for (number, line) in (first_number.unwrap_or(1)..).zip(text.split(|byte| *byte == b'\n')) {
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            let mut shown = String::from_utf8_lossy(line);
            if shown.len() > MAX_LINE_BYTES {
                let found = self.grep.matcher.find(shown.as_bytes()).ok().flatten();
                let from = found.map_or(0, |found| found.start().saturating_sub(100));
                let rest = &shown[shown.floor_char_boundary(from)..];
                let part = &rest[..rest.floor_char_boundary(MAX_LINE_BYTES)];
                let [before, after] = [rest.len() < shown.len(), part.len() < rest.len()]
                    .map(|is_cut| if is_cut { "…" } else { "" });
                let length = line.len();
                shown = format!("{before}{part}{after} [part of a line of {length} bytes]").into();
            }
            let number = if self.grep.numbered { format!("{number}{mark}") } else { String::new() };
            self.push(format!("{}{mark}{number}{shown}", self.file));
        }
    }

    fn into_output(mut self, skipped: &SkippedPaths) -> ToolOutput {
        let mode = match self.grep.mode {
            Mode::Files => "files_with_matches",
            Mode::Content => "content",
            Mode::Count => "count",
        };
        let response = json!({
            "mode": mode, "filenames": self.files, "numFiles": self.files.len(),
            "content": self.lines.join("\n"), "numLines": self.lines.len(),
        });
        if self.has_more {
            self.lines.push(format!("[There are more. Go on with offset={}.]", self.passed));
        } else if self.passed == 0 {
            self.lines.push("No matches found.".to_owned());
        } else if self.lines.is_empty() {
            self.lines.push(format!("[The results end at {}.]", self.passed));
        }
        self.lines.extend(skipped.notes());
        ToolOutput::ok(self.lines.join("\n")).with_response(response)
    }
}

impl Sink for Page<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.matches_in_file += 1;
        let grep = self.grep;
        let text = found.bytes();
        match grep.mode {
            Mode::Files => return Ok(false),
            Mode::Count => {}
            Mode::Content if grep.only_matches => {
                let mut line = found.line_number().unwrap_or(1);
                let mut counted = 0;
                let _ = grep.matcher.find_iter(text, |part| {
                    line += memchr::memchr_iter(b'\n', &text[counted..part.start()]).count() as u64;
                    counted = part.start();
                    if !part.is_empty() {
                        self.push_text(':', Some(line), &text[part]);
                    }
                    !self.has_more
                });
            }
            Mode::Content => self.push_text(':', found.line_number(), text),
        }
        Ok(!self.has_more)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        self.push_text('-', context.line_number(), context.bytes());
        Ok(!self.has_more)
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.push("--".to_owned());
        Ok(!self.has_more)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        Ok(false)
    }
}
