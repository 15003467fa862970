//! A setup with cached steps. Each step gives a delta, and the starting state is their sum.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::setup_step::run_step;
use super::shared_task::{SharedTask, StartState};
use super::spec::Trial;
use crate::cache::{EntryInfo, EntryKind, Lookup};
use crate::digest::digest;
use crate::record::{Event, Failure};
use crate::sandbox::Scratch;
use crate::secrets::MIN_SECRET_BYTES;
use crate::settings::Scope;
use crate::task::SetupStep;
use crate::text;
use crate::workspace::{Delta, Patterns, Template};

const LOG: &str = "log";
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What one step changed in the workspace and in HOME.
struct StepOutput {
    workspace: Delta,
    home: Delta,
}

/// A setup that is under way.
struct CachedSetup<'a> {
    trial: &'a Trial<'a>,
    shared: &'a SharedTask,
    log: &'a mut String,
    state: StartState,
    /// The key of the last cached step, which stands for the content of all that came from the cache.
    last_key: String,
}

pub(super) fn run(
    trial: &Trial<'_>,
    shared: &SharedTask,
    log: &mut String,
) -> Result<StartState, Failure> {
    let state = StartState { home: Some(Template::empty()), ..shared.files()? };
    let mut setup = CachedSetup { trial, shared, log, state, last_key: String::new() };
    for step in &shared.task.setup_steps {
        match &step.cache {
            Some(files) => setup.run_cached(step, files)?,
            None => {
                let output = setup.run_on(step, &Arc::clone(&setup.state.workspace))?;
                setup.add_temporary(&output)?;
            }
        }
    }
    Ok(setup.state)
}

impl CachedSetup<'_> {
    fn home(&self) -> Arc<Template> {
        self.state.home.clone().unwrap_or_else(Template::empty)
    }

    fn run_cached(&mut self, step: &SetupStep, files: &Patterns) -> Result<(), Failure> {
        let Self { trial, shared, .. } = *self;
        let cache = &trial.context.options.cache;
        let inputs = self.state.workspace.select(files, &shared.files()?.workspace);
        let key = self.key(step, &inputs)?;
        let mut has_run = false;
        loop {
            match cache.look_up(&format!("step-{key}"))? {
                Lookup::Busy => trial.wait(async { tokio::time::sleep(POLL_INTERVAL).await })?,
                Lookup::Found(entry) => {
                    if !has_run {
                        self.report_hit(step, entry.path());
                    }
                    self.add(entry.path()).map_err(|mut failure| {
                        failure.message += "; if the cache is damaged, run `nano cache clear`";
                        failure
                    })?;
                    self.state.storage.push(Arc::new(entry));
                    self.last_key = key;
                    return Ok(());
                }
                Lookup::Missing(entry) => {
                    let log_start = self.log.len();
                    let output = self.run_on(step, &inputs)?;
                    if self.holds_secret(step, &output)? {
                        return self.add_temporary(&output);
                    }
                    output.save(entry.path())?;
                    let info = EntryInfo {
                        kind: EntryKind::Step,
                        description: trial.context.secrets.masked(&step.run),
                        bytes: output.workspace.bytes() + output.home.bytes(),
                    };
                    fs::write(entry.path().join(LOG), &self.log[log_start..])
                        .and_then(|()| entry.finish(&info))
                        .map_err(|error| Failure::io("write", entry.path(), &error))?;
                    cache.keep_within_limit();
                    has_run = true;
                }
            }
        }
    }

    /// A digest of all that the step can see, but for the network and the values of `--pass-env`.
    fn key(&self, step: &SetupStep, inputs: &Template) -> Result<String, Failure> {
        let context = self.trial.context;
        let cached = context.options.cache.entries()?;
        let passed = context.settings.env(&Default::default(), Scope::Setup);
        let parts = json!({
            "after": self.last_key,
            "run": step.run,
            "files": [inputs.digest(cached)?, self.home().digest(cached)?],
            "env": self.shared.task.settings.env,
            "passed": Vec::from_iter(passed.keys()),
            "offline": context.settings.offline,
            "host": context.host.fingerprint(),
            "path": (!context.host.has_stable_paths()).then(|| self.trial.dirs.workspace.to_string_lossy()),
        })
        .to_string();
        // Two digests make the key long enough that no task can be written to match another's.
        Ok(digest([&parts, "1"]) + &digest([&parts, "2"]))
    }

    fn run_on(&mut self, step: &SetupStep, inputs: &Arc<Template>) -> Result<StepOutput, Failure> {
        let Self { trial, shared, .. } = *self;
        let dirs = &trial.dirs;
        let workspace = dirs.fill_workspace(inputs)?;
        let home = dirs.fill_home(&self.home())?;
        trial.context.block_on(run_step(trial, shared, step, self.log))?;
        Ok(StepOutput {
            workspace: workspace.delta(&dirs.workspace)?,
            home: home.delta(&dirs.home)?,
        })
    }

    fn holds_secret(&self, step: &SetupStep, output: &StepOutput) -> Result<bool, Failure> {
        let passed = self.trial.context.settings.env(&Default::default(), Scope::Setup);
        let values = passed.values().map(|value| value.trim());
        let values = Vec::from_iter(values.filter(|value| value.len() >= MIN_SECRET_BYTES));
        let found = output.workspace.find_any(&values)?.or(output.home.find_any(&values)?);
        if let Some(path) = found {
            self.trial.journal.warn(format!(
                "setup `{}` is not cached, because it wrote a value of --pass-env into {}",
                text::one_line(&step.run, 80),
                path.display()
            ));
        }
        Ok(found.is_some())
    }

    fn report_hit(&mut self, step: &SetupStep, entry: &Path) {
        self.trial.journal.emit(0, Event::SetupStarted { command: step.run.clone(), cached: true });
        let _ = writeln!(self.log, "[from the cache] {}", step.run);
        self.log.push_str(&fs::read_to_string(entry.join(LOG)).unwrap_or_default());
    }

    /// Adds an output that lasts only as long as the task's trials.
    fn add_temporary(&mut self, output: &StepOutput) -> Result<(), Failure> {
        let storage = Scratch::new()?;
        output.save(storage.path())?;
        self.add(storage.path())?;
        self.state.storage.push(Arc::new(storage));
        Ok(())
    }

    /// Adds the output that is saved in `folder`.
    fn add(&mut self, folder: &Path) -> Result<(), Failure> {
        self.state.workspace = self.state.workspace.with(&Delta::load(&folder.join("workspace"))?);
        self.state.home = Some(self.home().with(&Delta::load(&folder.join("home"))?));
        Ok(())
    }
}

impl StepOutput {
    fn save(&self, folder: &Path) -> Result<(), Failure> {
        self.workspace.save(&folder.join("workspace"))?;
        self.home.save(&folder.join("home"))
    }
}
