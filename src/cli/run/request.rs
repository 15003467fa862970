//! Checks what the flags of one run ask for, and turns them into values.

use std::path::PathBuf;
use std::sync::Arc;

use super::args::Args;
use super::model;
use crate::batch::{BatchOptions, Suite};
use crate::cli::console::note;
use crate::cli::exit::CommandResult;
use crate::cli::judge::{self, AgentModel};
use crate::cli::runtime;
use crate::graders::Judge;
use crate::project_config::ProjectConfig;
use crate::settings::RunSettings;
use crate::trial::ModelChoice;

/// One run, or one variant of an experiment, before it has a folder.
pub struct Request {
    /// The tasks of this shard.
    pub suite: Suite,
    pub options: BatchOptions,
    pub judge: Option<Judge>,
    pub project_root: Option<PathBuf>,
}

impl Request {
    /// `suite` is not yet sharded, so that all shards get the same settings.
    pub fn new(args: &Args, mut suite: Suite) -> CommandResult<Self> {
        let (model, identity) = model::choose(args, &suite)?;
        let has_judge = suite.entries.iter().any(|entry| entry.has_judge);
        let judge = if has_judge { choose_judge(args, &model)? } else { None };
        let live = matches!(model, ModelChoice::Live(_));
        let settings = RunSettings {
            judge: has_judge.then(|| args.judge.or_from_env()),
            config: args.config.as_deref().map(|source| load_config(source, &suite)).transpose()?,
            ..args.settings(live)
        };
        let project_root = suite.entries.first().map(|entry| entry.location.root.clone());
        args.shard.inspect(|shard| suite.keep_shard(*shard));
        if !live && args.repeat > 1 {
            note("a replay is the same every time, so each task runs once, whatever --repeat says");
        }
        let options = BatchOptions {
            model,
            settings_hash: settings.hash(&identity),
            settings,
            repeat: args.repeat,
            jobs: args.jobs.map_or_else(|| default_jobs(live), usize::from),
            fail_fast: args.fail_fast,
            cache_folder: args.cache.private_folder(),
            budget: args.budget.filter(|_| live || has_judge),
        };
        Ok(Self { suite, options, judge, project_root })
    }
}

fn load_config(source: &str, suite: &Suite) -> CommandResult<Arc<ProjectConfig>> {
    let mut roots = suite.entries.iter().map(|entry| &entry.location.root);
    let root = roots.next().filter(|first| roots.all(|root| root == *first));
    let root = root.ok_or("--config: the tasks are in several projects; name one with --root")?;
    let config = ProjectConfig::load(source, root).map_err(|why| format!("--config: {why}"))?;
    Ok(Arc::new(config))
}

fn choose_judge(args: &Args, model: &ModelChoice) -> CommandResult<Option<Judge>> {
    let agent = match model {
        ModelChoice::Live(_) => AgentModel::Live(&args.model),
        _ => AgentModel::Stored { options: &args.model, can_judge: false },
    };
    judge::choose(&args.judge, &agent, args.budget.is_some())
}

/// A live trial mostly waits for the model; but very many at once only meet its rate limit.
fn default_jobs(live: bool) -> usize {
    match runtime::cpus() {
        cpus if live => (cpus * 4).min(32).max(cpus + 4),
        cpus => cpus,
    }
}
