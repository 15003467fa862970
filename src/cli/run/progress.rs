//! Draws the progress bar of a run, with its counts, cost and time left.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::cli::console::{self, DIM, Stream};
use crate::record::{Event, Usage, Verdict};
use crate::report::figures;

const BAR_WIDTH: usize = 16;

/// A progress bar on the last line of stderr.
pub struct Progress(Mutex<ProgressState>);

struct ProgressState {
    trials: usize,
    reused: usize,
    started: Instant,
    finished: BTreeMap<Verdict, usize>,
    running: usize,
    usage: Usage,
    /// The estimated end. It is updated only when a trial ends, because in between the run would
    /// seem to slow down.
    end: Option<Instant>,
    closed: bool,
}

impl Progress {
    /// Creates a bar for `trials` trials, of which `reused` come from an earlier attempt that cost
    /// `spent`.
    pub fn new(trials: usize, reused: usize, spent: Usage) -> Self {
        Self(Mutex::new(ProgressState {
            trials,
            reused,
            started: Instant::now(),
            finished: BTreeMap::new(),
            running: 0,
            usage: spent,
            end: None,
            closed: false,
        }))
    }

    pub fn event(&self, event: &Event) {
        let mut state = self.state();
        match event {
            Event::TrialStarted { .. } => state.running += 1,
            Event::TrialFinished { .. } => state.running = state.running.saturating_sub(1),
            Event::Billed { usage } | Event::JudgeBilled { usage } => state.usage += *usage,
            _ => return,
        }
        state.draw();
    }

    pub fn count(&self, verdict: Verdict) {
        let mut state = self.state();
        *state.finished.entry(verdict).or_default() += 1;
        let done: usize = state.finished.values().sum();
        if let ran @ 1.. = done.saturating_sub(state.reused) {
            // Those that run now are half done on average, and have used some of the time so far.
            let worked = ran as f64 + state.running as f64 / 2.0;
            let whole = state.trials.saturating_sub(state.reused) as f64 / worked;
            state.end = state.started.checked_add(state.started.elapsed().mul_f64(whole));
            state.draw();
        }
    }

    /// Takes trials that will not run out of the total.
    pub fn skip(&self, trials: usize) {
        let mut state = self.state();
        state.trials = state.trials.saturating_sub(trials);
        state.end = None;
    }

    /// Lets `print` write above the bar.
    pub fn above(&self, print: impl FnOnce()) {
        let state = self.state();
        console::erase_status_line();
        print();
        state.draw();
    }

    pub fn close(&self) {
        self.state().closed = true;
        console::erase_status_line();
    }

    fn state(&self) -> MutexGuard<'_, ProgressState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ProgressState {
    fn draw(&self) {
        if !self.closed {
            console::draw_status_line(&self.describe());
        }
    }

    fn describe(&self) -> String {
        let done: usize = self.finished.values().sum();
        let filled = (done * BAR_WIDTH / self.trials.max(1)).min(BAR_WIDTH);
        let rest = Stream::Err.paint(DIM, "─".repeat(BAR_WIDTH - filled));
        let mut parts = vec![format!("{}{rest} {done}/{}", "━".repeat(filled), self.trials)];
        for (verdict, count) in &self.finished {
            let style = console::verdict_style(*verdict);
            parts.push(Stream::Err.paint(style, format_args!("{count} {verdict}")));
        }
        parts.push(format!("{} running", self.running));
        match (self.usage.cost_usd, self.usage.total_tokens()) {
            (_, 0) => {}
            (cost @ Some(_), _) => parts.push(figures::dollars(cost)),
            (None, tokens) => parts.push(format!("{} tokens", figures::tokens(tokens))),
        }
        let left = self.end.and_then(|end| end.checked_duration_since(Instant::now()));
        parts.extend(left.map(|left| format!("{} left", approximate_duration(left))));
        parts.join("  ")
    }
}

fn approximate_duration(time: Duration) -> String {
    match time.as_secs() {
        seconds @ 0..100 => format!("{}s", seconds + 1),
        seconds @ 100..6000 => format!("{}m", seconds.div_ceil(60)),
        seconds => format!("{:.1}h", seconds as f64 / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_left_is_shown_in_one_unit() {
        for (seconds, text) in
            [(0, "1s"), (99, "100s"), (100, "2m"), (5999, "100m"), (9000, "2.5h")]
        {
            assert_eq!(approximate_duration(Duration::from_secs(seconds)), text);
        }
    }
}
