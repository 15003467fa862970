//! `nano schema`.

use super::console::Stream;
use super::exit::{CommandResult, Exit};
use crate::model::Cassette;
use crate::record::TrialResult;
use crate::report::{Comparison, Summary};

/// Print a JSON Schema, for editors and validators
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano schema task > task.schema.json
  nano schema result")]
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
    /// summary.json
    Summary,
    /// The output of `compare --json`
    Comparison,
}

pub fn main(args: Args) -> CommandResult {
    let schema = match args.name {
        Name::Task => crate::task::schema(),
        Name::Cassette => schemars::schema_for!(Cassette),
        Name::Result => as_written::<TrialResult>(),
        Name::Summary => as_written::<Summary<'_>>(),
        Name::Comparison => as_written::<Comparison>(),
    };
    Stream::Out.line(serde_json::to_string_pretty(&schema)?);
    Ok(Exit::Success)
}

/// For what nano writes: every field that is always there is required.
fn as_written<T: schemars::JsonSchema>() -> schemars::Schema {
    let settings = schemars::generate::SchemaSettings::default().for_serialize();
    settings.into_generator().into_root_schema_for::<T>()
}
