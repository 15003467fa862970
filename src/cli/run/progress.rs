//! The progress bar: running counts, cost and time left.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};

use crate::cli::console::{self, Stream};
use crate::record::{Event, Usage, Verdict};
use crate::report::figures;

pub struct Progress {
    bar: ProgressBar,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    /// By verdict.
    finished: [usize; 3],
    running: usize,
    usage: Usage,
}

impl Progress {
    /// `reused` of the `trials` will be reported without having run, and `spent` is already paid.
    pub fn new(trials: usize, reused: usize, spent: Usage) -> Self {
        let started = Instant::now();
        let time_left = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            // The mean pace so far: trials end in bursts, which would throw a moving average.
            let ran = state.pos().saturating_sub(reused as u64);
            let to_come = (trials as u64).saturating_sub(state.pos());
            if let Some(left) = (started.elapsed().as_millis() as u64 * to_come).checked_div(ran) {
                let _ = write!(out, "{} left", rough(left / 1000));
            }
        };
        let style = ProgressStyle::with_template("{bar:16} {pos}/{len} {left} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .with_key("left", time_left)
            .progress_chars("━╸─");
        let bar = ProgressBar::with_draw_target(Some(trials as u64), ProgressDrawTarget::stderr());
        bar.set_style(style);
        bar.enable_steady_tick(Duration::from_millis(500));
        Self { bar, counts: Mutex::new(Counts { usage: spent, ..Counts::default() }) }
    }

    pub fn event(&self, event: &Event) {
        let mut counts = self.counts();
        match event {
            Event::TrialStarted { .. } => counts.running += 1,
            Event::TrialFinished { .. } => counts.running = counts.running.saturating_sub(1),
            Event::Billed { usage } => counts.usage += *usage,
            _ => return,
        }
        self.bar.set_message(counts.describe());
    }

    pub fn count(&self, verdict: Verdict) {
        let mut counts = self.counts();
        counts.finished[verdict as usize] += 1;
        self.bar.set_message(counts.describe());
        self.bar.inc(1);
    }

    /// Lets `print` write above the bar.
    pub fn above(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Counts {
    fn describe(&self) -> String {
        let mut parts = Vec::new();
        for verdict in [Verdict::Pass, Verdict::Fail, Verdict::Error] {
            let count = self.finished[verdict as usize];
            if count > 0 {
                let style = console::verdict_style(verdict);
                parts.push(Stream::Err.paint(style, format_args!("{count} {verdict}")));
            }
        }
        parts.push(format!("{} running", self.running));
        match (self.usage.cost_usd, self.usage.total_tokens()) {
            (_, 0) => {}
            (cost @ Some(_), _) => parts.push(figures::dollars(cost)),
            (None, tokens) => parts.push(format!("{} tokens", figures::tokens(tokens))),
        }
        parts.join("  ")
    }
}

fn rough(seconds: u64) -> String {
    match seconds {
        0..100 => format!("{}s", seconds + 1),
        100..6000 => format!("{}m", seconds.div_ceil(60)),
        _ => format!("{:.1}h", seconds as f64 / 3600.0),
    }
}
