//! Runs a project's command hooks in the sandbox.

mod input;
mod preflight;
mod reply;
mod response;
mod run;
mod transcript;
mod trigger;

pub(crate) use self::preflight::{first_script, preflight};
pub use self::response::HookResponse;
pub use self::run::Hooks;
pub use self::transcript::Transcript;
pub use self::trigger::{Caller, HookTrigger};
