//! Recognising test runners, and reading what they report.

use std::path::Path;

use crate::runners::{Project, RUNNERS, Source, recognize};

/// The first line is a command. The rest is every script that it calls, and every report.
pub fn run(text: &str) {
    let (command, rest) = text.split_once('\n').unwrap_or((text, ""));
    let read = |_: &Path| Some(rest.to_owned());
    recognize(command, &read);
    let lines = Vec::from_iter(rest.lines());
    for runner in RUNNERS {
        if let Source::Hook(hook) = &runner.results.source {
            (hook.parse)(rest);
        }
        if let Some(parser) = &runner.results.output {
            (parser.parse)(&lines, &Project { folder: Path::new("app"), read: &read });
        }
    }
}
