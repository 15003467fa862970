//! Loads the runs of an experiment from its folder.

use std::path::{Path, PathBuf};

use crate::problem::Problem;
use crate::record::ExperimentPlan;
use crate::report::run::Run;

/// A stored experiment.
pub struct Experiment {
    pub folder: PathBuf,
    pub plan: ExperimentPlan,
    /// One for each of the plan's variants, so at least two. All have the same tasks.
    pub runs: Vec<Run>,
}

impl Experiment {
    pub fn load(folder: &Path) -> Result<Self, Problem> {
        let plan = ExperimentPlan::read(folder)?;
        let runs = plan.variants.iter().map(|name| Run::load(&folder.join(name)));
        let runs = runs.collect::<Result<Vec<_>, _>>()?;
        let ids = |run: &Run| Vec::from_iter(run.tasks.iter().map(|task| task.id.clone()));
        if let Some(other) = runs.iter().find(|run| ids(run) != ids(&runs[0])) {
            let message = format!(
                "has other tasks than the baseline {}; run the experiment again with --resume",
                plan.variants[0]
            );
            return Err(Problem::new(&other.folder, message));
        }
        Ok(Self { folder: folder.to_owned(), plan, runs })
    }
}
