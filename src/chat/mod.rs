//! The same agent in place, on a person's real files: what `exec` and `chat` have in common.

mod checkout;
mod conversation;
mod place;
mod session;
mod state;

pub use conversation::Resume;
pub use place::{Job, work_in_place};
pub use session::{ContextUse, Session};
pub use state::State;
