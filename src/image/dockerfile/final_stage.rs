//! What a Dockerfile itself says about the container, read without its base image.

use std::path::Path;

use super::instructions::Dockerfile;
use super::plan::Outline;
use super::steps::Stage;
use crate::problem::Problem;

/// The settings that a Dockerfile states for the image that it builds.
#[derive(Default)]
pub struct FinalStage {
    pub workdir: Option<String>,
    pub user: Option<String>,
    pub has_entrypoint: bool,
}

impl FinalStage {
    /// Fails for a Dockerfile that nano cannot build. `path` is only for the message.
    pub fn read(text: &str, path: &Path) -> Result<Self, Problem> {
        let stages = Dockerfile::parse(text)
            .and_then(|file| Outline::new(&file)?.plan(&|_| Default::default()));
        let last = stages.map_err(|error| error.in_file(path))?.pop();
        Ok(last.map_or_else(Self::default, |Stage { config, has_entrypoint, .. }| Self {
            workdir: config.workdir,
            user: config.user,
            has_entrypoint,
        }))
    }
}
