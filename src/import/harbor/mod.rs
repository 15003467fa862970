//! Imports tasks in Harbor's format, as tasks that run in an image.

mod compose;
mod config;
mod convert;
mod folder;
mod protect;

use std::path::Path;

use self::convert::{Converted, NotImported};
use super::destination::Destination;
use crate::problem::Problem;
use crate::record::Grading;

/// Imports every Harbor task at or below `source`.
pub fn harbor(
    source: &Path,
    grading: Grading,
    destination: &mut Destination<'_>,
) -> Result<(), Problem> {
    let folders = folder::find(source)?;
    if folders.is_empty() {
        let message = "holds no task.toml; name a Harbor task, or a folder above some. \
                       `harbor task migrate` converts the tasks of Terminal-Bench 1";
        return Err(Problem::new(source, message));
    }
    for folder in folders {
        match convert::convert(&folder, grading) {
            Ok(Converted { name, draft, warnings }) => {
                destination.add(&Vec::from_iter(name.splitn(2, '/')), draft)?;
                for warning in warnings {
                    destination.warn(&format!("{name}: {warning}"));
                }
            }
            Err(NotImported::Unsupported(why)) => destination.skip(&folder.name(), &why),
            Err(NotImported::Invalid(problem)) => destination.reject(&problem),
        }
    }
    Ok(())
}
