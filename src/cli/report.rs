//! `nano report`.

use std::fs;
use std::path::{Path, PathBuf};

use super::exit::Outcome;
use super::gates;
use crate::problem::Problem;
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

pub fn main(args: Args) -> Outcome {
    let gates = args.gates.load()?;
    let shards = Shards::gather(&args.folders)?;
    let out = match (&args.folders[..], args.out) {
        ([only], None) => return gates.close_with_table(only),
        (_, Some(out)) => out,
        (_, None) => return Err("name a folder for the merged run with --out".into()),
    };
    fs::create_dir_all(&out)?;
    shards.merge_into(&out)?;
    gates.close_with_table(&out)
}
