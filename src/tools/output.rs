//! The result type and the size limit that all built-in tools share.

use crate::message::ToolOutput;

/// How many bytes of a command's output, a search or a listing the model gets at once.
pub const MAX_OUTPUT: usize = 30_000;

/// The result of running a tool. `Err` is the error text that the model reads.
pub type ToolRun = Result<ToolOutput, String>;
