//! The folder of an experiment, which holds a run's folder for each variant.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::resume;
use super::run_folder::{RunFolder, unusable};
use crate::problem::Problem;
use crate::record::{ExperimentPlan, Usage, folder};
use crate::report;

/// An experiment's folder, which no other run can use until this process ends.
pub(crate) struct ExperimentFolder(RunFolder);

impl ExperimentFolder {
    /// Writes the plan, and removes the reports of the attempt before.
    pub fn begin(out: RunFolder, plan: &ExperimentPlan) -> Result<Self, Problem> {
        if out.previous.is_some() {
            let message = "holds a run that is no experiment; give --out a new or empty folder";
            return Err(Problem::new(&out.path, message));
        }
        let unwritable = |error| unusable(&out.path, &error);
        report::remove_all(&out.path).map_err(unwritable)?;
        folder::write_json(&out.path.join(folder::VARIANTS), plan).map_err(unwritable)?;
        Ok(Self(out))
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The folder of one variant. Its trials can see nothing of the whole experiment.
    pub fn variant(&self, name: &str) -> Result<RunFolder, Problem> {
        let mut run = RunFolder::at(&self.0.path.join(name), true)?;
        run.private.clone_from(&self.0.private);
        Ok(run)
    }

    /// What was billed for variants that an earlier attempt had and `plan` has not.
    pub fn billed_outside(&self, plan: &ExperimentPlan) -> Usage {
        let mut usage = Usage::default();
        for entry in fs::read_dir(self.path()).into_iter().flatten().flatten() {
            if !plan.variants.iter().any(|name| entry.file_name() == name.as_str()) {
                usage += resume::earlier_usage(&entry.path(), &HashSet::new());
            }
        }
        usage
    }
}
