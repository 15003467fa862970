//! Finds the test runners that a command calls, also through launchers, scripts and Makefiles.
//!
//! A wrong guess could fail honest work, so a call counts as deciding only where that is certain.

mod found;
mod launchers;
mod makefile;
mod package_script;
mod paths;
mod walk;

pub use found::{Invocation, ReadFile, Recognition};
pub use paths::resolve;
pub use walk::{may_call_runner, recognize};
