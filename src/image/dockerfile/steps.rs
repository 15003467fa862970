//! The steps of a build, with every variable expanded. A step's JSON is part of its layer's key.

use serde::Serialize;

use super::instructions::Located;
use super::words::Variables;
use crate::image::manifest::Config;
use crate::image::reference::Reference;

/// A stage that the image needs.
#[derive(Debug)]
pub(in crate::image) struct Stage {
    /// Its place in the Dockerfile, counted from 0.
    pub index: usize,
    pub base: Origin,
    pub steps: Vec<Located<Step>>,
    /// The settings after its last instruction.
    pub config: Config,
    /// Whether it, or a stage that it starts from, states an `ENTRYPOINT`.
    pub has_entrypoint: bool,
}

/// What a stage starts from, or what `COPY --from` reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::image) enum Origin {
    Scratch,
    Image(Reference),
    /// An earlier stage, by its index.
    Stage(usize),
}

/// An instruction that gives a layer.
#[derive(Debug, Serialize)]
pub(in crate::image) enum Step {
    Run(RunStep),
    Copy(CopyStep),
    /// `WORKDIR` makes its folder if that is missing.
    MakeFolder {
        path: String,
        owner: Option<String>,
    },
}

/// A `RUN`, with the settings that are in force for it.
#[derive(Debug, Serialize)]
pub(in crate::image) struct RunStep {
    pub program: Program,
    pub env: Variables,
    pub workdir: String,
    pub user: Option<String>,
}

/// What a step starts.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub(in crate::image) enum Program {
    /// A program and its arguments.
    Exec(Vec<String>),
    /// The text of a file that starts with `#!`.
    Script(String),
}

/// A `COPY`.
#[derive(Debug, Default, Serialize)]
pub(in crate::image) struct CopyStep {
    /// `None` for the build context. What it holds is keyed apart.
    #[serde(skip)]
    pub from: Option<Origin>,
    /// Relative to the root of `from`. They may have wildcards.
    pub paths: Vec<String>,
    /// The name and the content of each heredoc.
    pub texts: Vec<(String, String)>,
    pub destination: String,
    /// The destination is written as a folder, such as `/app/` or `.`.
    pub into_folder: bool,
    pub owner: Option<String>,
    pub mode: Option<u32>,
}
