//! `nano schema`.

use super::console::Stream;
use super::exit::{Exit, Outcome};
use crate::model::Cassette;
use crate::record::TrialResult;

/// Print a JSON Schema, for editors and validators
#[derive(clap::Args)]
pub struct Args {
    /// Which format
    name: Name,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Name {
    /// task.yaml
    Task,
    /// cassette.yaml
    Cassette,
    /// result.json, and each line of `run --json`
    Result,
}

pub fn main(args: Args) -> Outcome {
    let schema = match args.name {
        Name::Task => crate::task::schema(),
        Name::Cassette => schemars::schema_for!(Cassette),
        // As nano writes it, with every field that is always there required.
        Name::Result => schemars::generate::SchemaSettings::default()
            .for_serialize()
            .into_generator()
            .into_root_schema_for::<TrialResult>(),
    };
    Stream::Out.line(serde_json::to_string_pretty(&schema)?);
    Ok(Exit::Success)
}
