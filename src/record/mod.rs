//! The records that a run stores: events, results, and the folder that holds them.
//!
//! Everything that serialises here is a stored format. Fields are only added, each with a default.

mod context;
mod context_log;
mod event;
mod experiment;
pub mod folder;
mod grade;
mod journal;
mod lease;
mod result;
mod run;
mod transcript;

pub(crate) use context::{
    HookOutcome, HookRecord, ModelContext, ShownTool, TextRole, ThreadContext,
};
pub(crate) use context_log::{ContextLog, OfferedTool, ShownRequest};
pub use event::{Event, EventLine, Observer};
pub use experiment::ExperimentPlan;
pub use grade::{Grade, GraderKind, GradingBasis};
pub use journal::Journal;
pub use lease::Lease;
pub use result::*;
pub use run::{ConfigInfo, PlannedTask, RunInfo, Shard, billed};
pub use transcript::{CallOutcome, CallRecord, Compaction, Finish, Turn, Usage};

/// The version of every JSON format that nano writes.
pub const SCHEMA_VERSION: u32 = 1;

/// The time now, in RFC 3339 with milliseconds.
pub fn timestamp() -> String {
    humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string()
}

/// An id for a run or a conversation. It sorts by time, and is short enough to type.
pub fn new_id() -> String {
    let digits: String = timestamp().chars().filter(char::is_ascii_digit).collect();
    let (date, time) = digits.get(..8).zip(digits.get(8..14)).unwrap_or_default();
    // Keyed by the kernel's randomness; a clock and a process id can repeat across a cluster.
    let unique = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
    format!("{date}-{time}-{:06x}", unique & 0xff_ffff)
}

/// Converts a duration to whole milliseconds, as the records store it.
pub fn millis(duration: std::time::Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
