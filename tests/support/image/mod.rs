//! Container images for tests: their layers, their archives, and a registry that serves them.

mod archive;
mod layer;
mod registry;

pub use archive::*;
pub use layer::*;
pub use registry::*;
