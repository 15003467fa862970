//! Starts an external agent, answers its requests until it ends, and decides why it ended.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio_util::sync::CancellationToken;

use super::config::ExternalConfig;
use super::hooks::{HookServer, reported_hooks};
use super::launch::{self, Launch, Preamble};
use super::litter::Litter;
use super::version;
use crate::agent_spec::HookFormat;
use crate::meter::Stop;
use crate::model::Recording;
use crate::proxy::{CallReview, Gateway, GatewayConfig, Incoming, Listener, PathMap, Route};
use crate::record::{Event, Failure, FailureKind, StopReason};
use crate::sandbox::{Command, Output, Program, Termination};
use crate::text;

/// How many bytes of the agent's output are kept for `agent.log`, half from each end.
const LOG_BYTES: usize = 4 << 20;
const LOG_TAIL_BYTES: usize = 1500;
/// The meter ends the agent long before this.
const COMMAND_TIMEOUT: Duration = Duration::from_hours(24 * 365);

/// What an external agent's run leaves for the trial's folder.
#[derive(Default)]
pub(crate) struct ExternalRun {
    /// What the agent printed, if it started.
    pub log: Option<String>,
    pub recording: Option<Recording>,
}

/// Runs the agent on the prompt. `Err` makes the trial an ERROR, and `run` is filled either way.
pub(crate) async fn run(config: ExternalConfig<'_>, run: &mut ExternalRun) -> Result<(), Failure> {
    let hooks = config.agent.spec.hooks.map(|format| HookServer::new(config, format));
    let stop = match work(&config, hooks.as_ref(), run).await {
        Ok(()) => StopReason::EndTurn.into(),
        Err(stop) => stop,
    };
    config.journal.emit(0, Event::AgentStopped { stop_reason: stop.reason });
    if let Some(hooks) = &hooks {
        hooks.end_session().await;
    }
    stop.failure.map_or(Ok(()), Err)
}

async fn work(
    config: &ExternalConfig<'_>,
    hooks: Option<&HookServer<'_>>,
    run: &mut ExternalRun,
) -> Result<(), Stop> {
    let ExternalConfig { agent, sandbox, workspace, journal, meter, .. } = *config;
    let mut listener = Listener::start(sandbox.listen().await?).map_err(|error| {
        Failure::new(FailureKind::Io, format!("the proxy cannot start: {error}"))
    })?;
    let preamble = match hooks {
        Some(hooks) => hooks.begin_session().await?,
        None => Preamble::default(),
    };
    let launch = launch::prepare(config, &listener, &preamble).await?;
    version::announce(config, &launch.env).await?;
    let litter = Litter::before_agent(&agent.spec.litter, workspace)
        .map_err(|error| Failure::io("list", workspace.path(), &error))?;

    let paths = PathMap::new(sandbox);
    let gateway = Gateway::new(GatewayConfig {
        source: config.source,
        spec: &agent.spec,
        model: config.model().1,
        network: config.network,
        sandbox,
        meter,
        journal,
        paths: &paths,
        review: hooks.map(|hooks| hooks as &dyn CallReview),
    });
    let (output, stopped) = supervise(config, launch, &mut listener, &gateway, hooks).await;
    let stopped = match stopped {
        Some(Stop { failure: Some(_), .. }) => stopped,
        _ => gateway.recheck().await.or(stopped),
    };
    let was_used = gateway.was_used();
    let (recording, of_requests) = gateway.finish(stopped.is_none());
    run.recording = Some(recording);
    if let Err(error) = litter.remove() {
        journal.warn(format!("the agent's own files could not be removed: {error}"));
    }
    let output = output?;
    let log = run.log.insert(journal.secrets().masked(output.stdout.text()));
    if agent.spec.hooks == Some(HookFormat::ClaudeCode) {
        let mut context = journal.context();
        reported_hooks(log, &agent.spec.name).for_each(|hook| context.add_hook(hook));
        if text::cuts(log).any(|cut| log[cut].starts_with('\n')) {
            context.mark_incomplete();
        }
    }

    if !was_used && stopped.as_ref().is_some_and(|stop| stop.reason == StopReason::Timeout) {
        journal.warn(format!("{} never asked a model; see agent.log", agent.spec.name));
    }
    // An agent that runs out of time while the API keeps failing is not at fault.
    let of_api = of_requests.clone().filter(|stop| stop.failure.is_some());
    match stopped {
        Some(stop) if stop.reason == StopReason::Timeout => Err(of_api.unwrap_or(stop)),
        Some(stop) => Err(stop),
        None => of_requests.map_or_else(|| exit_reason(config, &output, log, was_used), Err),
    }
}

/// Runs the agent's command, and answers its requests meanwhile. Also returns why nano ended the
/// agent, if it did.
async fn supervise(
    config: &ExternalConfig<'_>,
    Launch { line, env }: Launch,
    listener: &mut Listener,
    gateway: &Gateway<'_>,
    hooks: Option<&HookServer<'_>>,
) -> (Result<Output, Failure>, Option<Stop>) {
    let kill = CancellationToken::new();
    let mut running = pin!(config.sandbox.run(Command {
        env,
        keep: LOG_BYTES,
        cancel: Some(&kill),
        ..Command::new(Program::Shell(&line), COMMAND_TIMEOUT)
    }));
    let answer = async |incoming: Incoming| match (hooks, &incoming.route) {
        (Some(hooks), Route::Hook) => hooks.answer(incoming).await,
        (Some(hooks), Route::Model(_)) => {
            hooks.check_connected()?;
            gateway.answer(incoming).await
        }
        _ => gateway.answer(incoming).await,
    };
    let mut answering = FuturesUnordered::new();
    let stop = loop {
        // A reply that the agent has seen is recorded before its next request, or its exit.
        tokio::select! {
            biased;
            Some(answered) = answering.next() => if let Err(stop) = answered { break stop },
            stop = config.meter.cancelled() => break stop,
            output = &mut running => return (output, None),
            Some(incoming) = listener.next() => answering.push(answer(incoming)),
        }
    };
    kill.cancel();
    drop(answering);
    (running.await, Some(stop))
}

/// Why an agent ended that nano did not stop, and that the API did not fail.
fn exit_reason(
    config: &ExternalConfig<'_>,
    output: &Output,
    log: &str,
    was_used: bool,
) -> Result<(), Stop> {
    let name = &config.agent.spec.name;
    let how = match output.termination {
        Termination::Exited(0) if was_used => return Ok(()),
        Termination::Exited(0) => {
            config.journal.warn(format!("{name} ended without asking a model; see agent.log"));
            return Ok(());
        }
        Termination::Exited(status) => format!("exited with status {status}"),
        Termination::OverLimit => "went over the memory or process limit".to_owned(),
        Termination::TimedOut | Termination::Cancelled => return Err(StopReason::Timeout.into()),
    };
    if was_used {
        config.journal.warn(format!("{name} {how}; see agent.log"));
        return Err(StopReason::AgentExit.into());
    }
    let tail = text::tail(log.trim_end(), LOG_TAIL_BYTES);
    let message = format!("{name} {how} before it asked a model; see agent.log\n{tail}");
    Err(Failure::new(FailureKind::Agent, message.trim_end()).into())
}
