//! The statistics, as pure functions of counts. `docs/statistics.md` gives the reasoning.

mod interval;
mod numeric;
mod paired;
mod paired_scores;
mod score;

pub use interval::{Interval, interval};
pub use numeric::mean;
pub use paired::{Pair, PairedTest};
pub(crate) use paired_scores::ScorePair;
pub use paired_scores::ScoreTest;
pub use score::Score;
