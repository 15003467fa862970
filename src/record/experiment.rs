//! The format of `variants.json`, which is written before an experiment's first trial.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::folder;
use crate::problem::Problem;

const MAX_VARIANTS: usize = 20;
const MAX_NAME_BYTES: usize = 40;
/// A variant's folder lies beside the experiment's own files.
const FILE_ENDINGS: [&str; 5] = [".json", ".md", ".html", ".xml", ".lock"];

/// The variants of an experiment and its test, as stored in `variants.json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExperimentPlan {
    pub schema_version: u32,
    /// The names of their folders. The first is the baseline.
    pub variants: Vec<String>,
    pub repeat: u32,
    pub stop_early: bool,
}

impl ExperimentPlan {
    /// Whether a folder holds an experiment.
    pub fn is_in(experiment: &Path) -> bool {
        experiment.join(folder::VARIANTS).exists()
    }

    /// Reads and validates the file. It is untrusted, and its names are used as paths.
    pub fn read(experiment: &Path) -> Result<Self, Problem> {
        let path = experiment.join(folder::VARIANTS);
        let plan: Self = folder::read_json(&path)?;
        Self::check_names(&plan.variants).map_err(|why| Problem::new(&path, why))?;
        Ok(plan)
    }

    /// Checks that these can be the variants of an experiment.
    pub fn check_names(names: &[String]) -> Result<(), String> {
        if !(2..=MAX_VARIANTS).contains(&names.len()) {
            let variants = crate::text::count(names.len(), "variant");
            return Err(format!("has {variants}, and an experiment takes 2 to {MAX_VARIANTS}"));
        }
        for (index, name) in names.iter().enumerate() {
            let is_plain = name.len() <= MAX_NAME_BYTES
                && name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
            let mistake = if !is_plain {
                format!(
                    "must start with a letter or a digit, and have at most {MAX_NAME_BYTES} ASCII \
                     letters, digits, dots, dashes and underscores"
                )
            } else if FILE_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
                "ends like a report's file".to_owned()
            } else if names[..index].iter().any(|other| other.eq_ignore_ascii_case(name)) {
                "is used twice".to_owned()
            } else {
                continue;
            };
            let name = crate::text::one_line(name, 80);
            return Err(format!("the variant name `{name}` names a folder, and {mistake}"));
        }
        Ok(())
    }
}
