//! Splitting a Dockerfile into instructions: comments, continued lines and heredocs.

use std::path::Path;

use super::words;
use crate::problem::Problem;
use crate::text;

const MAX_INSTRUCTIONS: usize = 1000;

/// What is wrong with a Dockerfile, and on which line.
#[derive(Debug, PartialEq, Eq)]
pub(in crate::image) struct LineError {
    pub line: usize,
    pub message: String,
}

impl LineError {
    pub fn in_file(self, path: &Path) -> Problem {
        Problem::new(path, self.message).at_line(self.line)
    }
}

/// One instruction, with its continued lines joined.
pub(super) struct Line {
    /// Where it starts, counted from 1.
    pub number: usize,
    /// In upper case.
    pub keyword: String,
    pub arguments: String,
    pub heredocs: Vec<Heredoc>,
}

/// The text that follows a `<<DELIMITER`.
pub(super) struct Heredoc {
    pub delimiter: String,
    /// The delimiter has no quotes, so variables in the body count.
    pub expands: bool,
    /// Without the tabs that `<<-` strips.
    pub body: String,
}

/// The message for what Docker builds, and nano does not.
pub(super) fn unsupported(what: &str) -> String {
    format!(
        "nano does not build {what}. Build the image elsewhere, save it (`docker build -t NAME . && docker save -o image.tar NAME`), and give nano the archive: `image: {{archive: image.tar}}`"
    )
}

pub(super) fn read(text: &str) -> Result<Vec<Line>, LineError> {
    check_directives(text)?;
    let is_code = |line: &str| !matches!(line.trim_start().chars().next(), None | Some('#'));
    let mut rest = (1..).zip(text.lines());
    let mut lines = Vec::new();
    while let Some((number, mut part)) = rest.find(|(_, line)| is_code(line)) {
        let at_line = |message| LineError { line: number, message };
        if lines.len() == MAX_INSTRUCTIONS {
            return Err(at_line(format!("a Dockerfile may have {MAX_INSTRUCTIONS} instructions")));
        }
        let mut joined = String::new();
        while let Some(start) = continued(part) {
            joined += start;
            part = rest.find(|(_, line)| is_code(line)).map_or("", |(_, line)| line);
        }
        joined += part;
        let joined = joined.trim();
        let (keyword, arguments) = joined.split_once(char::is_whitespace).unwrap_or((joined, ""));
        let keyword = keyword.to_ascii_uppercase();
        let heredocs = match keyword.as_str() {
            "RUN" | "COPY" => read_heredocs(arguments, &mut rest.by_ref().map(|(_, line)| line)),
            _ => Ok(Vec::new()),
        };
        let heredocs = heredocs.map_err(at_line)?;
        lines.push(Line { number, keyword, arguments: arguments.trim().to_owned(), heredocs });
    }
    Ok(lines)
}

/// The line without its last backslash, if that continues it.
fn continued(line: &str) -> Option<&str> {
    line.trim_end_matches([' ', '\t']).strip_suffix('\\').filter(|start| !start.ends_with('\\'))
}

/// The comments of the form `# name=value` at the top can change the language.
fn check_directives(text: &str) -> Result<(), LineError> {
    let directives = text.lines().map_while(|line| line.trim().strip_prefix('#')?.split_once('='));
    for (line, (name, value)) in (1..).zip(directives) {
        let value = value.trim();
        let is_usual = match name.trim().to_ascii_lowercase().as_str() {
            "escape" => value == "\\",
            "syntax" => value.trim_start_matches("docker.io/").starts_with("docker/dockerfile"),
            "check" => true,
            _ => break,
        };
        if !is_usual {
            let what = format!("a file with `# {}={}`", name.trim(), text::one_line(value, 80));
            return Err(LineError { line, message: unsupported(&what) });
        }
    }
    Ok(())
}

/// If `word` opens a heredoc, what follows its `<<`. That can be empty, or only `-`.
pub(super) fn after_heredoc_operator(word: &str) -> Option<&str> {
    let rest = word.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix("<<")?;
    (!rest.contains('<')).then_some(rest)
}

fn read_heredocs<'a>(
    arguments: &str,
    rest: &mut impl Iterator<Item = &'a str>,
) -> Result<Vec<Heredoc>, String> {
    let mut heredocs = Vec::new();
    let mut words = words::split(arguments);
    while let Some(word) = words.next() {
        let Some(word) = after_heredoc_operator(word) else { continue };
        let strips_tabs = word.starts_with('-');
        let written = match &word[usize::from(strips_tabs)..] {
            "" => words.next().unwrap_or_default(),
            written => written,
        };
        // This is a shift, as in `$((1 << 20))`.
        if written.is_empty() || written.starts_with(|c: char| c.is_ascii_digit() || c == '$') {
            continue;
        }
        let written = written.trim_end_matches(';');
        let delimiter = written.replace(['"', '\'', '\\'], "");
        let mut body = String::new();
        loop {
            let line = rest.next().ok_or_else(|| {
                let delimiter = text::one_line(&delimiter, 80);
                format!("the heredoc does not end: no later line is just `{delimiter}`")
            })?;
            let line = if strips_tabs { line.trim_start_matches('\t') } else { line };
            if line == delimiter {
                break;
            }
            body.extend([line, "\n"]);
        }
        heredocs.push(Heredoc { expands: delimiter == written, delimiter, body });
    }
    Ok(heredocs)
}
