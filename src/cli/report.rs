//! `nano report`, which writes a run's reports again, or merges its shards.

use std::path::{Path, PathBuf};

use super::console::Stream;
use super::exit::CommandResult;
use super::gates;
use crate::batch::RunFolder;
use crate::record::ExperimentPlan;
use crate::report::Shards;
use crate::report::experiment::ExperimentShards;

/// Write a run's reports again, or merge its shards into one run
///
/// Takes the same gates as `nano run`, and exits as it does. A shard that is missing, repeated or
/// from another run is refused.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano report runs/nightly --min-pass-rate 0.8
  nano report shards/* --out merged --baseline runs/main")]
pub struct Args {
    /// The folder of a run or an experiment, or the folders of all its shards
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,

    /// A new or empty folder for the merged run [default: a lone DIR itself, else .nano/runs/ID]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    #[command(flatten)]
    gates: gates::Args,
}

pub fn main(args: Args) -> CommandResult {
    let Args { folders, out, gates } = args;
    let in_place = folders.first().filter(|_| folders.len() == 1 && out.is_none());
    if let Some(first) = folders.iter().find(|folder| ExperimentPlan::is_in(folder)) {
        let gates = gates.load_for_experiment()?;
        let shards = ExperimentShards::gather(first, &folders)?;
        if let Some(only) = in_place {
            return gates.finish_experiment(only, Stream::Out);
        }
        let merged = new_folder(out.as_deref())?;
        shards.merge_into(&merged.path)?;
        return gates.finish_experiment(&merged.path, Stream::Out);
    }
    let gates = gates.load()?;
    let shards = Shards::gather(&folders)?;
    if let Some(only) = in_place {
        return gates.finish_report(only);
    }
    let merged = new_folder(out.as_deref())?;
    shards.merge_into(&merged.path)?;
    gates.finish_report(&merged.path)
}

fn new_folder(out: Option<&Path>) -> CommandResult<RunFolder> {
    Ok(out.map_or_else(|| RunFolder::fresh(None), RunFolder::for_new_run)?)
}
