//! Where a run's turns come from: a live model, or cassettes.

use std::sync::Arc;

use super::args::Args;
use crate::batch::Suite;
use crate::cli::console;
use crate::cli::exit::CommandResult;
use crate::digest::file_digest;
use crate::model::{self, Cassette, Model};
use crate::text;
use crate::trial::ModelChoice;

/// Also gives the model's identity for the settings hash: a text that differs whenever its turns may.
///
/// `suite` is not yet sharded, so that all shards choose alike.
pub fn choose(args: &Args, suite: &Suite) -> CommandResult<(ModelChoice, String)> {
    args.agent.check_installed()?;
    if let Some(path) = &args.cassette {
        if suite.entries.len() > 1 {
            let tasks = text::count(suite.entries.len(), "task");
            return Err(format!(
                "--cassette holds the turns of one task, and {tasks} are chosen; \
                 name one, or use --replay for each task's own cassette"
            )
            .into());
        }
        let cassette = Arc::new(Cassette::load(path)?);
        return Ok((ModelChoice::Cassette(cassette), file_digest(path)?));
    }
    let valid = || suite.entries.iter().filter(|entry| entry.problem.is_none());
    let keyless = !args.record
        && model::nothing_configured(&args.model)
        && valid().all(|entry| entry.replay_without_key);
    if args.replay || keyless {
        return Ok((ModelChoice::Replay, "replay".to_owned()));
    }
    let client = args.agent.client(&args.model).inspect_err(|_| {
        // No result will report these, and they need a fix too.
        suite.entries.iter().filter_map(|entry| entry.problem.as_ref()).for_each(console::error);
    })?;
    let needs_price = args
        .budget
        .map(|_| "--budget")
        .or(args.gates.max_cost_increase.map(|_| "--max-cost-increase"));
    if let Some(flag) = needs_price.filter(|_| !Model::Live(Arc::clone(&client)).has_price()) {
        let id = client.info().id;
        return Err(format!(
            "{flag} cannot be kept, since the price of {id} is unknown; \
             state it with --price IN,OUT, in dollars a million tokens, or with --prices FILE"
        )
        .into());
    }
    let identity = client.identity();
    Ok((ModelChoice::Live(client), identity))
}
