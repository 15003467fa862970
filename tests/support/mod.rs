//! What the tests share: a scratch project, the binary in a clean environment, a model server.

mod claude;
#[allow(dead_code, unused_imports)]
mod image;
mod programs;
mod project;
mod property;
mod records;
mod served;
mod server;
mod suite;
mod tiers;
mod tree;

pub use claude::*;
#[allow(unused_imports)]
pub use image::*;
pub use programs::*;
pub use project::*;
pub use property::*;
pub use served::*;
pub use server::*;
pub use suite::*;
pub use tiers::*;
pub use tree::*;
