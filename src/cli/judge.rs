//! Chooses the model for `judge` graders, from the flags and the environment.

use super::exit::CommandResult;
use crate::graders::Judge;
use crate::model::{JudgeOptions, Options};

/// What a command knows of the agent's model when it chooses a judge.
pub enum AgentModel<'a> {
    /// It takes the turns now, and no verdict is stored.
    Live(&'a Options),
    /// The turns and perhaps the verdicts are stored. If `can_judge`, these options name the model
    /// that judges when no other is named.
    Stored { options: &'a Options, can_judge: bool },
}

/// A judge that is certain to be needed is checked now, before any money is spent.
pub fn choose(
    flags: &JudgeOptions,
    agent: &AgentModel<'_>,
    has_budget: bool,
) -> CommandResult<Option<Judge>> {
    let stated = flags.or_from_env();
    let (options, can_judge) = match *agent {
        AgentModel::Live(options) => (options, true),
        AgentModel::Stored { options, can_judge } => (options, can_judge || flags.has_api_base()),
    };
    if stated.named_model().is_none() && !can_judge {
        return Ok(None);
    }
    // A replay needs no key, so the variable alone sets aside no stored verdict.
    let replaces_others = flags.named_model().is_some();
    let judge = Judge::new(&stated, options, replaces_others);
    if replaces_others || matches!(agent, AgentModel::Live(_)) {
        judge.model(has_budget)?;
    }
    Ok(Some(judge))
}
