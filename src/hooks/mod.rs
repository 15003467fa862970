//! Runs a project's command hooks in the sandbox.

mod input;
mod reply;
mod run;
mod transcript;
mod trigger;

pub use self::reply::HookResponse;
pub use self::run::Hooks;
pub use self::transcript::Transcript;
pub use self::trigger::{Caller, HookTrigger};
