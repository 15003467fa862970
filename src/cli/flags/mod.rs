//! Groups of flags that several commands share.

mod agent;
mod cache;
mod in_place;
mod limits;
mod sandbox;
mod selection;

pub use agent::AgentFlag;
pub use cache::{CacheFlags, CachePlace};
pub use in_place::InPlaceFlags;
pub use limits::LimitFlags;
pub use sandbox::SandboxFlags;
pub use selection::SelectionFlags;
