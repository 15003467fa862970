//! The built-in tools that work on the workspace.

mod bash;
mod context;
mod edit;
mod file_style;
mod files;
mod grep;
mod input;
mod list;
mod output;
mod read;
mod specs;
mod splice;
mod todo;
mod toolbox;
mod walk;

pub use context::Context;
pub use splice::{Mismatch, Spliced, splice};
pub use toolbox::{Builtin, Toolbox};
