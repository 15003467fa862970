//! What a Dockerfile itself says about the container, read without its base image.

use super::instructions::Dockerfile;
use super::lines::{self, LineError};
use super::plan::Outline;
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
    pub fn read(text: &str, path: &std::path::Path) -> Result<Self, Problem> {
        let read = || {
            let file = Dockerfile::parse(text)?;
            let config = Outline::new(&file)?.plan(&|_| Default::default())?.pop();
            let config = config.map(|stage| stage.config).unwrap_or_default();
            let lines = lines::read(text)?;
            let mut last_stage = lines.iter().rev().take_while(|line| line.keyword != "FROM");
            let entrypoint = last_stage.find(|line| line.keyword == "ENTRYPOINT");
            let has_entrypoint = entrypoint.is_some_and(|it| it.arguments.replace(' ', "") != "[]");
            Ok(Self { workdir: config.workdir, user: config.user, has_entrypoint })
        };
        read().map_err(|LineError { line, message }| Problem::new(path, message).at_line(line))
    }
}
