//! What the tests share: a scratch project, the binary in a clean environment, a model server.

mod project;
mod server;

pub use project::*;
pub use server::*;
