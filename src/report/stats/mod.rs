//! The statistics, as pure functions of counts. `docs/statistics.md` gives the reasoning.

mod interval;
mod numeric;
mod paired;
mod score;

pub use interval::{Interval, interval};
pub use numeric::mean;
pub use paired::{Pair, PairedTest};
pub use score::Score;
