//! Merges the shards of one experiment into one folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::problem::Problem;
use crate::record::{ExperimentPlan, folder};
use crate::report::merge::Shards;

/// A complete set of the shards of one experiment, or an experiment that was not sharded.
pub struct ExperimentShards {
    plan: ExperimentPlan,
    /// The shards of each variant.
    variants: Vec<Shards>,
}

impl ExperimentShards {
    /// Reads the folders, and refuses a set in which a shard is missing, repeated or from another
    /// experiment. `first` is one of them.
    pub fn gather(first: &Path, folders: &[PathBuf]) -> Result<Self, Problem> {
        let plan = ExperimentPlan::read(first)?;
        for other in folders {
            if !ExperimentPlan::is_in(other) || ExperimentPlan::read(other)? != plan {
                let message = format!(
                    "is not from the same experiment as {}: its variants or its --repeat differ",
                    first.display()
                );
                return Err(Problem::new(other, message));
            }
        }
        let of_variant = |name: &String| {
            Shards::gather(&Vec::from_iter(folders.iter().map(|shard| shard.join(name))))
        };
        let variants = plan.variants.iter().map(of_variant).collect::<Result<_, _>>()?;
        Ok(Self { plan, variants })
    }

    /// Copies every trial into the folder `out`. The plan is written last, so that an interrupted
    /// merge is not mistaken for an experiment.
    pub fn merge_into(self, out: &Path) -> io::Result<()> {
        for (name, shards) in self.plan.variants.iter().zip(self.variants) {
            let run = out.join(name);
            fs::create_dir_all(&run)?;
            shards.merge_into(&run)?;
        }
        folder::write_json(&out.join(folder::VARIANTS), &self.plan)
    }
}
