//! A setup with cached steps. Each step gives a delta, and the starting state is their sum.

use std::fmt::Write;
use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::dirs;
use super::setup_step::run_step;
use super::shared_task::{SharedTask, StartState};
use super::spec::Trial;
use crate::cache::{EntryInfo, EntryKind, Lookup};
use crate::digest::digest;
use crate::record::{Event, Failure, FailureKind};
use crate::sandbox::{self, Scratch};
use crate::secrets::MIN_SECRET_BYTES;
use crate::settings::Scope;
use crate::task::SetupStep;
use crate::text;
use crate::workspace::{self, Delta, Template};

const LOG: &str = "log";
/// The folder that holds what a step changed in an image.
const LAYER: &str = "layer";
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
    /// A step that is not cached has changed the image, so no key can cover what later steps see.
    has_temporary_layer: bool,
}

pub(super) fn run(
    trial: &Trial<'_>,
    shared: &SharedTask,
    before: StartState,
    log: &mut String,
) -> Result<StartState, Failure> {
    let state = StartState { home: Some(Template::empty()), ..before };
    let last_key = String::new();
    let mut setup = CachedSetup { trial, shared, log, state, last_key, has_temporary_layer: false };
    for step in &shared.task.setup_steps {
        let inputs = match &step.cache {
            Some(files) => setup.state.workspace.select(files, &shared.files()?.workspace),
            None => Arc::clone(&setup.state.workspace),
        };
        if step.cache.is_some() && !setup.has_temporary_layer {
            setup.run_cached(step, &inputs)?;
        } else {
            setup.run_temporary(step, &inputs)?;
        }
    }
    Ok(setup.state)
}

impl CachedSetup<'_> {
    fn home(&self) -> Arc<Template> {
        self.state.home.clone().unwrap_or_else(Template::empty)
    }

    fn run_cached(&mut self, step: &SetupStep, inputs: &Arc<Template>) -> Result<(), Failure> {
        let trial = self.trial;
        let cache = &trial.context.options.cache;
        let online_key = self.key(step, inputs, false)?;
        // A step can succeed without the network and give less, so its output is kept apart.
        let offline = trial.context.settings.offline;
        let made_online = if offline { cache.find(&format!("step-{online_key}"))? } else { None };
        let key = match made_online {
            None if offline => self.key(step, inputs, true)?,
            _ => online_key,
        };
        let mut has_run = false;
        loop {
            match cache.look_up(&format!("step-{key}"))? {
                Lookup::Busy => trial.wait(async { tokio::time::sleep(POLL_INTERVAL).await })?,
                Lookup::Found(entry) => {
                    if !has_run {
                        self.report_hit(step, entry.path());
                    }
                    let output = StepOutput::load(entry.path()).map_err(|mut failure| {
                        failure.message += "; if the cache is damaged, run `nano cache clear`";
                        failure
                    })?;
                    self.add(step, inputs, &output, entry.path())?;
                    self.state.storage.push(Arc::new(entry));
                    self.last_key = key;
                    return Ok(());
                }
                Lookup::Missing(entry) => {
                    let log_start = self.log.len();
                    let output = self.run_on(step, inputs, entry.path())?;
                    let layer = entry.path().join(LAYER);
                    if self.holds_secret(step, &output, &layer)? {
                        let _ = entry.delete();
                        // A layer cannot be moved to another disk, so it is made again.
                        return match self.state.image {
                            Some(_) => self.run_temporary(step, inputs),
                            None => self.add_temporary(step, inputs, &output, Scratch::new()?),
                        };
                    }
                    output.save(entry.path())?;
                    let info = EntryInfo {
                        kind: EntryKind::Step,
                        description: trial.context.secrets.masked(&step.run),
                        bytes: output.workspace.bytes()
                            + output.home.bytes()
                            + sandbox::layer_size(&layer),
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
    fn key(&self, step: &SetupStep, inputs: &Template, offline: bool) -> Result<String, Failure> {
        let context = self.trial.context;
        let cached = context.options.cache.entries()?;
        let passed = context.settings.env(&Default::default(), Scope::Setup);
        let parts = json!({
            "after": self.last_key,
            "run": step.run,
            "files": [inputs.digest(cached)?, self.home().digest(cached)?],
            "env": self.shared.task.settings.env,
            "passed": Vec::from_iter(passed.keys()),
            "offline": offline,
            "host": self.shared.image().map_or_else(|| context.host.fingerprint(), |image| image.key()),
            "path": (!context.host.has_stable_paths()).then(|| self.trial.dirs.workspace.to_string_lossy()),
        })
        .to_string();
        // Two digests make the key long enough that no task can be written to match another's.
        Ok(digest([&parts, "1"]) + &digest([&parts, "2"]))
    }

    /// Runs a step whose output lasts only as long as the task's trials.
    fn run_temporary(&mut self, step: &SetupStep, inputs: &Arc<Template>) -> Result<(), Failure> {
        let storage = Scratch::new()?;
        let output = self.run_on(step, inputs, storage.path())?;
        self.has_temporary_layer = self.state.image.is_some();
        self.add_temporary(step, inputs, &output, storage)
    }

    /// In an image, the step's layer is written straight into `folder`.
    fn run_on(
        &mut self,
        step: &SetupStep,
        inputs: &Arc<Template>,
        folder: &Path,
    ) -> Result<StepOutput, Failure> {
        let Self { trial, shared, .. } = *self;
        let dirs = &trial.dirs;
        let workspace = dirs.fill_workspace(inputs)?;
        let home = dirs.fill_home(&self.home())?;
        let image = self.state.image.as_ref().map(|image| {
            let layer = folder.join(LAYER);
            dirs::create(&layer).map(|()| image.spec(layer))
        });
        trial.context.block_on(run_step(trial, shared, step, image.transpose()?, self.log))?;
        Ok(StepOutput {
            workspace: workspace.delta(&dirs.workspace)?,
            home: home.delta(&dirs.home)?,
        })
    }

    fn holds_secret(
        &self,
        step: &SetupStep,
        output: &StepOutput,
        layer: &Path,
    ) -> Result<bool, Failure> {
        let passed = self.trial.context.settings.env(&Default::default(), Scope::Setup);
        let values = passed.values().map(|value| value.trim());
        let values = Vec::from_iter(values.filter(|value| value.len() >= MIN_SECRET_BYTES));
        let found = output.workspace.find_any(&values)?.or(output.home.find_any(&values)?);
        let mut found = found.map(|path| path.display().to_string());
        if found.is_none() && self.state.image.is_some() && !values.is_empty() {
            let holds_value = |tar: &mut dyn Read| workspace::contains_any(tar, &values);
            let is_found = sandbox::pack(&[layer.to_owned()], "/", holds_value)? == Some(true);
            found = is_found.then(|| "the image".to_owned());
        }
        if let Some(place) = &found {
            self.trial.journal.warn(format!(
                "setup `{}` is not cached, because it wrote a value of --pass-env into {place}",
                text::one_line(&step.run, 80)
            ));
        }
        Ok(found.is_some())
    }

    fn report_hit(&mut self, step: &SetupStep, entry: &Path) {
        self.trial.journal.emit(0, Event::SetupStarted { command: step.run.clone(), cached: true });
        let _ = writeln!(self.log, "[from the cache] {}", step.run);
        self.log.push_str(&fs::read_to_string(entry.join(LOG)).unwrap_or_default());
    }

    fn add_temporary(
        &mut self,
        step: &SetupStep,
        inputs: &Template,
        output: &StepOutput,
        storage: Scratch,
    ) -> Result<(), Failure> {
        output.save(storage.path())?;
        self.add(step, inputs, &StepOutput::load(storage.path())?, storage.path())?;
        self.state.storage.push(Arc::new(storage));
        Ok(())
    }

    /// Adds the output that is saved in `folder`.
    fn add(
        &mut self,
        step: &SetupStep,
        inputs: &Template,
        output: &StepOutput,
        folder: &Path,
    ) -> Result<(), Failure> {
        if let Some(path) = output.workspace.first_replaced_unseen(&self.state.workspace, inputs)? {
            let message = format!(
                "setup `{}` wrote {}, but did not see the task's own file of that name; add it to \
                 the step's `cache`, or to `exclude`",
                text::one_line(&step.run, 80),
                path.display()
            );
            return Err(Failure::new(FailureKind::Setup, message));
        }
        self.state.workspace = self.state.workspace.with(&output.workspace);
        self.state.home = Some(self.home().with(&output.home));
        self.state.image.iter_mut().for_each(|image| image.of_setup.push(folder.join(LAYER)));
        Ok(())
    }
}

impl StepOutput {
    fn load(folder: &Path) -> Result<Self, Failure> {
        let workspace = Delta::load(&folder.join("workspace"))?;
        Ok(Self { workspace, home: Delta::load(&folder.join("home"))? })
    }

    fn save(&self, folder: &Path) -> Result<(), Failure> {
        self.workspace.save(&folder.join("workspace"))?;
        self.home.save(&folder.join("home"))
    }
}
