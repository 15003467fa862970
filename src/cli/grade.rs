//! `nano grade`: grades a stored run again, and calls no agent.

use std::path::PathBuf;
use std::sync::Arc;

use super::console;
use super::exit::{CommandResult, Exit};
use super::flags::{CacheFlags, SandboxFlags};
use super::gates;
use super::judge::{self, AgentModel};
use super::run::{Format, Printer};
use super::runtime::{self, Runtime};
use crate::batch::{RegradeOptions, RunFolder, SharedObserver, StoredRun};
use crate::meter::Budget;
use crate::model::{self, JudgeOptions};
use crate::problem::Problem;
use crate::project_config::ProjectConfig;
use crate::record::{ModelSource, RunInfo, Usage};
use crate::settings::RunSettings;
use crate::{task, text};

/// Grade a stored run again, with the tasks as they are now
///
/// No agent is called: each workspace is rebuilt from its task and the trial's patch. The oracle's
/// stored verdict is kept if only the graders changed, and so is the judge's on an unchanged
/// criterion. RUN is never changed. Exits as `nano run` does.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano grade run --out regraded
  nano grade run --out second-opinion --judge-model claude-sonnet-5-6")]
pub struct Args {
    /// The folder of the stored run
    run: PathBuf,
    /// The new run's folder, new or empty [default: .nano/runs/ID]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Find each task by its id below this folder [default: where the run found it]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The agent configuration that the run had, if it had --config
    #[arg(long, value_name = "SOURCE")]
    config: Option<String>,
    /// Run each oracle again, even if only the graders changed
    #[arg(long)]
    rerun_oracle: bool,
    /// Trials at once [default: the CPU count, more with a judge]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    jobs: Option<u16>,
    /// What the judge may cost in all; trials that it cuts are ERRORs
    #[arg(long, value_name = "DOLLARS", value_parser = task::parse_dollars)]
    budget: Option<f64>,
    #[command(flatten)]
    judge: JudgeOptions,
    #[command(flatten)]
    sandbox: SandboxFlags,
    #[command(flatten)]
    cache: CacheFlags,
    #[command(flatten)]
    format: Format,
    #[command(flatten, next_help_heading = "Gates")]
    gates: gates::Args,
}

pub fn main(args: Args) -> CommandResult {
    let stored = StoredRun::open(&args.run)?;
    if stored.holds(args.out.as_deref().unwrap_or(".nano".as_ref())) {
        let message = "is never changed by `nano grade`; give --out a folder outside it";
        return Err(Problem::new(&args.run, message).into());
    }
    let mut settings = RunSettings { root: args.root.clone(), ..args.sandbox.settings() };
    warn_of_missing_flags(&stored.info, &settings);
    settings.config = same_config(&stored.info, args.config.as_deref(), &settings)?;
    let mut tasks = stored.info.tasks.iter().flat_map(|task| StoredRun::load(task, &settings));
    let mut judge = None;
    if tasks.any(|task| task.has_judge()) {
        let mut options = model::Options::for_model(&stored.info.model.id);
        // The stored flags may be a stranger's, so no key goes to a URL that they name. Nor may a
        // gateway's key go to the vendor.
        if stored.info.flags.iter().any(|flag| flag == "--api-base") {
            options = options.at_unknown_url();
        }
        let can_judge = stored.info.model.source == ModelSource::Live;
        let agent = AgentModel::Stored { options: &options, can_judge };
        judge = judge::choose(&args.judge, &agent, args.budget.is_some())?;
        settings.judge = Some(args.judge.or_from_env());
    }
    let default_jobs = runtime::cpus() + if judge.is_some() { 4 } else { 0 };
    let jobs = args.jobs.map_or(default_jobs, usize::from);
    let runtime = Runtime::start(jobs.min(stored.trials()))?;
    let host = runtime.detect_host(&settings)?;
    let gates = args.gates.load()?;

    runtime.catch_signals()?;
    let out = match &args.out {
        Some(out) => RunFolder::for_new_run(out)?,
        None => RunFolder::fresh(args.root.as_deref())?,
    };
    let mut options = stored.begin(&out, &settings)?;
    options.hidden.extend(gates.hidden_folder());
    options.judge = judge;
    options.budget = args.budget.map(|cap| Budget::new(cap, 0.0));
    let context = Arc::new(runtime.context(host, settings, args.cache.apply(options)));
    let printer = Arc::new(Printer::new(args.format, stored.trials(), 0, Usage::default()));
    let observer: SharedObserver = printer.clone();
    let options = RegradeOptions { jobs, reruns_oracle: args.rerun_oracle };
    let fatal =
        stored.regrade(&out, &options, &context, &observer, |result| printer.result(result, false));
    context.options.cache.keep_within_limit();
    printer.close();
    if let Some(failure) = fatal.filter(|_| stored.trials() > 1) {
        console::error(format_args!("every trial would end this way: {failure}"));
    }
    let exit = gates.finish_run(&out.path, printer.text).unwrap_or_else(Exit::after_printing);
    Ok(runtime::final_exit(exit))
}

/// Each patch was made against the configuration of its run, so that is needed again.
fn same_config(
    stored: &RunInfo,
    source: Option<&str>,
    settings: &RunSettings,
) -> CommandResult<Option<Arc<ProjectConfig>>> {
    let mut tasks = stored.tasks.iter().flat_map(|task| StoredRun::load(task, settings));
    let Some(task) = tasks.next().filter(|_| source.is_some() || stored.config.is_some()) else {
        return Ok(None);
    };
    let config =
        source.map(|source| ProjectConfig::load(source, &task.location.root)).transpose()?;
    match (&stored.config, config) {
        (Some(had), Some(config)) if had.files == config.info().files => Ok(Some(Arc::new(config))),
        (Some(had), _) => Err(format!(
            "the stored run had --config {}; give --config a source with the same files",
            text::one_line(&had.source, 100)
        )
        .into()),
        (None, _) => Err("the stored run had no --config; drop the flag".into()),
    }
}

/// These flags grant access to the host, so they are never taken from a stored run.
fn warn_of_missing_flags(stored: &RunInfo, settings: &RunSettings) {
    let given = settings.flags();
    for flag in ["--pass-env", "--allow-read"].map(str::to_owned) {
        if stored.flags.contains(&flag) && !given.contains(&flag) {
            console::warning(format_args!(
                "the stored run had {flag}; give it again if setup, an oracle or a grader needs it"
            ));
        }
    }
}
