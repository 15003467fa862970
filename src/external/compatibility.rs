//! Refuses a trial in which the chosen agent could not keep the task's rules, or play its cassette.

use crate::agent_spec::AgentSpec;
use crate::config::Settings;
use crate::model::Cassette;
use crate::policy::Mode;
use crate::record::{AgentInfo, Failure, FailureKind, Journal, wire_name};

/// Fails if an agent without hooks would ignore rules or a mode that only reads. `mode` is `None`
/// if nobody stated one, and `is_waived` is true with `--permission-mode bypassPermissions`.
pub(crate) fn check_rules(
    spec: &AgentSpec,
    settings: &Settings,
    mode: Option<Mode>,
    is_waived: bool,
    journal: &Journal<'_>,
) -> Result<(), Failure> {
    if spec.hooks.is_some() {
        return Ok(());
    }
    let name = &spec.name;
    let has_rules = !settings.rules.is_empty() || settings.has_allow_list;
    let ignored = match mode {
        _ if has_rules => Some("the permission rules".to_owned()),
        Some(mode @ (Mode::Default | Mode::Plan | Mode::DontAsk)) => {
            Some(format!("the permission mode `{}`", wire_name(mode)))
        }
        _ => None,
    };
    match ignored {
        Some(ignored) if !is_waived => {
            let message = format!(
                "{name} has no hooks, so nano cannot enforce {ignored}; to run it with the sandbox \
                 as its only limit, give --permission-mode bypassPermissions"
            );
            return Err(Failure::new(FailureKind::Agent, message));
        }
        None if mode != Some(Mode::AcceptEdits) => {}
        _ => journal.warn(format!("{name} has no hooks, so no permission rule was enforced")),
    }
    if !settings.hooks.is_empty() {
        journal.warn(format!("{name} has no hooks, so the task's hooks did not run"));
    }
    Ok(())
}

/// Fails if another agent recorded the cassette, since its calls name that agent's tools.
pub(crate) fn check_cassette(cassette: &Cassette, agent: &AgentInfo) -> Result<(), Failure> {
    let Some(recorded) = cassette.agent.as_ref().filter(|it| it.name != agent.name) else {
        return Ok(());
    };
    let message = format!(
        "the cassette was recorded with the agent {}, and this run has {}; give the same --agent, \
         or record it again with --record",
        recorded.name, agent.name
    );
    Err(Failure::new(FailureKind::Cassette, message))
}
