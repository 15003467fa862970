//! `nano schema`, which prints the JSON Schema of a file format.

use super::console::Stream;
use super::exit::{CommandResult, Exit};
use crate::agent_spec::AgentSpec;
use crate::model::Cassette;
use crate::record::TrialResult;
use crate::report::experiment::ExperimentSummary;
use crate::report::{Comparison, Summary};

/// Print a JSON Schema, for editors and validators
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano schema task > task.schema.json
  nano schema result")]
pub struct Args {
    /// Which format
    name: SchemaName,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SchemaName {
    /// task.yaml
    Task,
    /// cassette.yaml
    Cassette,
    /// A file for `--agent`
    Agent,
    /// result.json, and each line of `run --json`
    Result,
    /// summary.json
    Summary,
    /// The output of `compare --json`
    Comparison,
    /// experiment.json
    Experiment,
}

pub fn main(args: Args) -> CommandResult {
    let schema = match args.name {
        SchemaName::Task => crate::task::schema(),
        SchemaName::Cassette => schemars::schema_for!(Cassette),
        SchemaName::Agent => schemars::schema_for!(AgentSpec),
        SchemaName::Result => as_written::<TrialResult>(),
        SchemaName::Summary => as_written::<Summary<'_>>(),
        SchemaName::Comparison => as_written::<Comparison>(),
        SchemaName::Experiment => as_written::<ExperimentSummary>(),
    };
    Stream::Out.line(serde_json::to_string_pretty(&schema)?);
    Ok(Exit::Success)
}

/// Builds the schema of a format that nano writes. Every field that is always written is required.
fn as_written<T: schemars::JsonSchema>() -> schemars::Schema {
    let settings = schemars::generate::SchemaSettings::default().for_serialize();
    settings.into_generator().into_root_schema_for::<T>()
}
