//! What `exec` and `chat` have in common: the agent works in place, on a person's real files.

mod checkout;
mod conversation;
mod in_place;
mod session;
mod state;

pub use checkout::read_only_paths;
pub use in_place::{InPlaceRun, run_in_place};
pub use session::{ContextUse, Session};
pub use state::{Resume, StateDir};
