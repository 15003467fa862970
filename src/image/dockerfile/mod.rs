//! From the text of a Dockerfile to the steps of its build. Nothing here does I/O.

mod final_stage;
mod instructions;
mod lines;
mod plan;
mod steps;
#[cfg(test)]
mod tests;
mod words;

pub use self::final_stage::FinalStage;
pub(super) use self::instructions::{Dockerfile, Located};
pub(super) use self::lines::LineError;
pub(super) use self::plan::Outline;
pub(super) use self::steps::{CopyStep, Origin, Program, RunStep, Stage, Step};

/// For `ci/fuzz`: plans the build of `text` on images without settings, and gives its steps' JSON.
#[cfg(fuzzing)]
pub fn plan_for_fuzzing(text: &str) -> Option<String> {
    let file = Dockerfile::parse(text).ok()?;
    let stages = Outline::new(&file).ok()?.plan(&|_| Default::default()).ok()?;
    let steps = stages.iter().flat_map(|stage| &stage.steps).map(|step| &step.value);
    serde_json::to_string(&Vec::from_iter(steps)).ok()
}
