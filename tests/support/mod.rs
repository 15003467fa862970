//! What the tests share: a scratch project, the binary in a clean environment, a model server.

mod project;
mod server;
mod suite;
mod tiers;
mod records;

pub use project::*;
pub use server::*;
pub use suite::*;
pub use tiers::*;
