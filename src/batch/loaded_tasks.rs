//! Keeps tasks loaded from one trial to the next, within limits on memory and disk space.

use std::collections::HashMap;
use std::sync::Arc;

use super::plan::RunPlan;
use super::suite::MAX_LOADED_TASKS;
use crate::record::Failure;
use crate::trial::{ControlCache, SharedTask};

/// What the later trials of each task can use again, by the index of its entry.
#[derive(Default)]
pub(super) struct LoadedTasks {
    /// Until a task's last trial is handed out; the running trials hold it from then on.
    shared: HashMap<usize, Arc<SharedTask>>,
    /// Likewise, also for the tasks that are loaded again for each trial.
    controls: HashMap<usize, ControlCache>,
}

impl LoadedTasks {
    pub fn get(
        &mut self,
        plan: &RunPlan,
        index: usize,
        needed_again: bool,
    ) -> Result<Arc<SharedTask>, Failure> {
        let task = match self.shared.remove(&index) {
            Some(task) => task,
            None => {
                let mut task = plan.load(&plan.suite.entries[index])?;
                task.controls = self.controls.remove(&index).unwrap_or_default();
                Arc::new(task)
            }
        };
        // What an uncached setup left takes disk space, so no more is held than the trials use.
        let has_setup = task.task.setup.is_some();
        let max_held = if has_setup { plan.options.jobs } else { MAX_LOADED_TASKS };
        let held = self.shared.values().filter(|other| other.task.setup.is_some() == has_setup);
        if needed_again && held.count() < max_held {
            self.shared.insert(index, Arc::clone(&task));
        } else if needed_again {
            self.controls.insert(index, task.controls.clone());
        }
        Ok(task)
    }
}
