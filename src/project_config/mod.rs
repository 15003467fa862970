//! A project's agent configuration, which `--config` puts in the place of a workspace's own.

mod files;
mod names;
mod references;
mod source;

pub use files::ProjectConfig;
pub use names::is_config;
