//! `nano report`, which writes a run's reports again, or merges its shards.

use std::path::PathBuf;

use super::exit::CommandResult;
use super::gates;
use crate::batch::RunFolder;
use crate::problem::Problem;
use crate::record::folder;
use crate::report::Shards;

/// Write a run's reports again, or merge its shards into one run
///
/// Takes the same gates as `nano run`, and exits as it does. A shard that is missing, repeated or
/// from another run is refused.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano report runs/nightly --min-pass-rate 0.8
  nano report shards/* --out merged --baseline runs/main")]
pub struct Args {
    /// A run's folder, or the folders of all its shards
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,

    /// A new or empty folder for the merged run [default: a lone DIR itself, else .nano/runs/ID]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    #[command(flatten)]
    gates: gates::Args,
}

pub fn main(args: Args) -> CommandResult {
    let gates = args.gates.load()?;
    let shards = Shards::gather(&args.folders)?;
    let merged = match (&args.folders[..], &args.out) {
        ([only], None) => return gates.finish_report(only),
        (_, Some(out)) if out.join(folder::RUN).exists() => {
            let message = "holds a run already; give --out a new or empty folder";
            return Err(Problem::new(out, message).into());
        }
        (_, Some(out)) => RunFolder::at(out, false)?,
        (_, None) => RunFolder::fresh(None)?,
    };
    shards.merge_into(&merged.path)?;
    gates.finish_report(&merged.path)
}
