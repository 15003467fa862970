//! The one user of `serde_yaml`, which is archived.

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::problem::Problem;

/// `file` is for messages.
pub fn parse<T: DeserializeOwned>(text: &str, file: &Path) -> Result<T, Problem> {
    serde_yaml::from_str(text).map_err(|error| {
        Problem::new(file, error.to_string()).at_line(error.location().map(|at| at.line()))
    })
}

pub fn render<T: Serialize>(value: &T) -> std::io::Result<String> {
    serde_yaml::to_string(value).map_err(std::io::Error::other)
}
