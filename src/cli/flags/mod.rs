//! Groups of flags that several commands share.

mod limits;
mod sandbox;
mod selection;

pub use limits::LimitFlags;
pub use sandbox::SandboxFlags;
pub use selection::SelectionFlags;
