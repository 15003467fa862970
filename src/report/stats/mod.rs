//! The statistics, as pure functions of counts. `docs/statistics.md` gives the reasoning.

mod contrast;
mod interval;
mod numeric;
mod paired;
mod paired_scores;
mod score;
mod sequential;

pub(crate) use contrast::Contrast;
pub use contrast::{Difference, Outcome};
pub use interval::{Interval, interval};
pub use numeric::mean;
pub use paired::{Pair, PairedTest};
pub(crate) use paired_scores::ScorePair;
pub use paired_scores::ScoreTest;
pub use score::Score;
pub(crate) use sequential::Design;
