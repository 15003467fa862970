//! Prints the events and results of a run while it is in progress.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

use super::args::Format;
use super::progress::Progress;
use crate::cli::console::{self, Stream};
use crate::cli::trajectory::{self, Trajectory};
use crate::record::{Event, EventLine, Observer, StopReason, TrialResult, Usage, Verdict};
use crate::text;

/// How many distinct warnings a suite prints. Every one is in its trial's result.
const MAX_WARNINGS: usize = 50;

/// An observer that prints a run's progress, as text or JSON.
pub struct Printer {
    /// Where text for people goes: stderr, if stdout is for JSON.
    pub text: Stream,
    format: Format,
    view: View,
    warned: Mutex<HashSet<String>>,
}

/// How much of each trial is printed.
enum View {
    /// The only trial, call by call.
    Trajectory(Trajectory),
    /// One line for each trial.
    Lines,
    /// A line for each trial that does not pass, above a bar.
    Bar(Progress),
}

impl Printer {
    /// `reused` of the `trials` come from an earlier attempt, which cost `spent`.
    pub fn new(format: Format, trials: usize, reused: usize, spent: Usage) -> Self {
        let text = if format.json || format.events { Stream::Err } else { Stream::Out };
        let can_draw = console::has_status_line()
            && text.is_terminal()
            && !(text == Stream::Err && Stream::Out.is_terminal());
        let view = match trials {
            1 => View::Trajectory(Trajectory::new(text)),
            2.. if can_draw => View::Bar(Progress::new(trials, reused, spent)),
            _ => View::Lines,
        };
        Self { text, format, view, warned: Mutex::default() }
    }

    pub fn result(&self, result: &TrialResult, reused: bool) {
        self.variant_result(None, result, reused);
    }

    /// As [`Self::result`], with the name of the trial's variant if it has one.
    pub fn variant_result(&self, variant: Option<&str>, result: &TrialResult, reused: bool) {
        if self.format.json {
            json_line(&Labelled { variant, record: result });
        }
        match &self.view {
            View::Trajectory(_) => {
                // The verdict has the cause too, but a script that keeps stdout would hide it.
                if let Some(error) = &result.error
                    && self.text == Stream::Out
                    && !Stream::Out.is_terminal()
                    && !console::streams_are_joined()
                {
                    console::error(error);
                }
                self.text.line(trajectory::verdict(self.text, result).trim_end());
            }
            View::Lines if reused => {}
            View::Lines => self.line(variant, result),
            View::Bar(progress) => {
                progress.count(result.verdict);
                let did_not_pass = result.verdict != Verdict::Pass
                    && result.stop_reason != StopReason::Interrupted;
                if !reused && (did_not_pass || result.workspace.is_some()) {
                    progress.above(|| self.line(variant, result));
                }
            }
        }
    }

    /// Says why some trials will not run.
    pub fn skip(&self, trials: usize, why: &str) {
        if let View::Bar(progress) = &self.view {
            progress.skip(trials);
        }
        self.print_above_bar(|| console::note(why));
    }

    pub fn mismatch(&self, mismatch: &str) {
        let label = Stream::Err.paint(console::BAD, "mismatch:");
        self.print_above_bar(|| {
            Stream::Err.line(format_args!("{label} {}", text::escape_for_log(mismatch)))
        });
    }

    /// Prints without breaking the progress bar.
    fn print_above_bar(&self, print: impl FnOnce()) {
        match &self.view {
            View::Bar(progress) => progress.above(print),
            _ => print(),
        }
    }

    pub fn close(&self) {
        if let View::Bar(progress) = &self.view {
            progress.close();
        }
    }

    fn line(&self, variant: Option<&str>, result: &TrialResult) {
        let label = variant.map(|name| format!("{name}: ")).unwrap_or_default();
        self.text.line(label + trajectory::verdict_line(self.text, result).trim_end());
        if let Some(path) = &result.workspace {
            self.text.line(format_args!("  workspace kept in {}", text::escape_for_log(path)));
        }
    }

    /// Prints a warning only once, even if several tasks have it.
    fn warn_once(&self, task: &str, message: &str) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        if warned.len() < MAX_WARNINGS && warned.insert(message.to_owned()) {
            self.print_above_bar(|| console::warning(format_args!("{task}: {message}")));
        }
    }

    fn variant_event(&self, variant: Option<&str>, line: &EventLine) {
        if self.format.events {
            json_line(&Labelled { variant, record: line });
        }
        match (&self.view, &line.event) {
            (View::Trajectory(trajectory), _) => trajectory.event(line),
            (_, Event::Warning { message }) => self.warn_once(&line.task, message),
            (_, Event::Retry { cause, .. }) => {
                self.warn_once(&line.task, &format!("retrying: {}", text::one_line(cause, 200)));
            }
            (View::Bar(progress), event) => progress.event(event),
            (View::Lines, _) => {}
        }
    }
}

impl Observer for Printer {
    fn event(&self, line: &EventLine) {
        self.variant_event(None, line);
    }
}

/// An observer that prints the events of one variant of an experiment.
pub struct VariantPrinter {
    pub name: String,
    pub printer: Arc<Printer>,
}

impl Observer for VariantPrinter {
    fn event(&self, line: &EventLine) {
        self.printer.variant_event(Some(&self.name), line);
    }
}

/// A result or an event, with one more field in an experiment.
#[derive(Serialize)]
struct Labelled<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    variant: Option<&'a str>,
    #[serde(flatten)]
    record: &'a T,
}

pub fn json_line(value: &impl Serialize) {
    match serde_json::to_string(value) {
        Ok(json) => Stream::Out.line(json),
        Err(error) => console::error(format_args!("cannot print JSON: {error}")),
    }
}
