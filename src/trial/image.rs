//! A task's image, prepared once for all its trials.

use std::path::PathBuf;
use std::sync::Arc;

use super::shared_task::{SetupRun, SharedTask, StartState};
use super::spec::Trial;
use crate::image::{self, Image, ImageOptions, WorkdirFiles};
use crate::record::{Event, Failure, Grading, ImageRecord, SandboxInfo};
use crate::sandbox::{ImageSpec, RootFs};
use crate::task::TaskImage;
use crate::workspace::Template;

const SYSTEM_GAP: &str =
    "with `grading: system`, the programs and servers that the agent left can forge a PASS";

/// What programs write in passing: temporary files, caches, logs and settings in HOME.
const INCIDENTAL: [&str; 5] = ["/tmp/", "/var/", "/run/", "/root/.", "/etc/ld.so."];
const MAX_FILES_LISTED: usize = 10;

/// The file system that a task's sandboxes start from: its image, and what setup added.
#[derive(Clone)]
pub(super) struct ImageState {
    pub image: Arc<Image>,
    pub workdir: String,
    /// The layers of the setup steps so far, lowest first.
    pub of_setup: Vec<PathBuf>,
}

impl ImageState {
    /// Stands for all that a command can see of the image, for the key of what is cached.
    pub fn key(&self) -> String {
        format!("{:?}", (&self.image.key, &self.image.env, &self.workdir))
    }

    /// For a sandbox whose changes go to the existing folder `top`.
    pub fn spec(&self, top: PathBuf) -> ImageSpec<'_> {
        let layers = [&self.image.layers[..], &self.of_setup].concat();
        ImageSpec::new(RootFs { layers, top }, &self.image.env, &self.workdir)
    }
}

/// The task's files before setup, laid over those of its image. The log is that of the image.
pub(super) fn before_setup(trial: &Trial<'_>, shared: &SharedTask) -> SetupRun {
    let Some(stated) = &shared.task.image else {
        return SetupRun { start: shared.files(), log: None };
    };
    let prepare_once = || {
        let mut log = String::new();
        let start = prepare(trial, shared, stated, &mut log);
        SetupRun { start, log: Some(trial.context.secrets.masked(log)) }
    };
    shared.in_image.get_or_init(prepare_once).clone()
}

fn prepare(
    trial: &Trial<'_>,
    shared: &SharedTask,
    stated: &TaskImage,
    log: &mut String,
) -> Result<StartState, Failure> {
    let context = trial.context;
    let mut start = shared.files()?;
    let options = ImageOptions {
        host: &context.host,
        cache: &context.options.cache,
        runtime: &context.runtime,
        mirrors: &context.options.registry_mirrors,
        offline: context.settings.offline,
        interrupt: &context.interrupt,
        hidden: &[shared.task.source.answers(), context.options.hidden.clone()].concat(),
        build_timeout: stated.build_timeout,
        memory: trial.limits().memory,
        progress: &|line| {
            trial.journal.emit(0, Event::SetupStarted { command: line.to_owned(), cached: false });
        },
    };
    let image = Arc::new(image::prepare(&stated.source, &options, log)?);
    let files = WorkdirFiles::of(&image, &stated.workdir, &options)?;
    start.workspace = start.workspace.over(&*Template::of_folder(&files.path())?);
    start.storage.push(Arc::new(files));
    start.image = Some(ImageState { image, workdir: stated.workdir.clone(), of_setup: Vec::new() });
    Ok(start)
}

/// The first files that commands wrote outside the workspace, and that may be part of their work.
pub(super) fn written_work(root: &RootFs) -> Vec<String> {
    let is_work = |path: &String| {
        !path.ends_with(".pyc") && !INCIDENTAL.iter().any(|start| path.starts_with(start))
    };
    let top = RootFs::files_of(&root.top);
    // The sandbox makes symlinks of its own.
    let files = root.written_files().filter(|path| !top.join(path).is_symlink());
    files
        .map(|path| format!("/{}", path.display()))
        .filter(is_work)
        .take(MAX_FILES_LISTED)
        .collect()
}

/// What a result says of the trial's image and its sandbox. `None` until the image is prepared.
pub(super) fn describe(trial: &Trial<'_>) -> Option<(ImageRecord, SandboxInfo)> {
    let shared = trial.shared_task()?;
    let TaskImage { name, grading, .. } = shared.task.image.clone()?;
    let mut sandbox = trial.context.host.info_in_image();
    sandbox.gaps.extend((grading == Grading::System).then(|| SYSTEM_GAP.to_owned()));
    Some((ImageRecord { name, digest: shared.image()?.image.digest.clone(), grading }, sandbox))
}
