//! Running one step of a task's `setup` in a sandbox.

use std::time::{Duration, Instant};

use super::shared_task::SharedTask;
use super::spec::Trial;
use crate::record::{Event, Failure, FailureKind};
use crate::sandbox::{Command, ImageSpec, Program, Sandbox};
use crate::settings::Scope;
use crate::task::{SetupStep, Task};
use crate::text;

const MAX_LOG: usize = 1 << 20;
/// `nano check` suggests `cache` for a step that takes this long.
const SLOW_STEP: Duration = Duration::from_secs(3);

/// Runs `step` on the trial's workspace and HOME as they are, and appends its output to `log`.
pub(super) async fn run_step(
    trial: &Trial<'_>,
    shared: &SharedTask,
    step: &SetupStep,
    image: Option<ImageSpec<'_>>,
    log: &mut String,
) -> Result<(), Failure> {
    let Trial { context, dirs, .. } = trial;
    let task = &shared.task;
    let sandbox = trial
        .start_sandbox(Scope::Setup, &dirs.home, &task.settings.env, &[], image)?
        .ready()
        .await?;
    trial.journal.emit(0, Event::SetupStarted { command: step.run.clone(), cached: false });
    let command = Command {
        keep: MAX_LOG,
        cancel: Some(&context.interrupt),
        ..Command::new(Program::Shell(&step.run), step.timeout)
    };
    let started = Instant::now();
    let output = sandbox.run(command).await?;
    let own_log = context.secrets.masked(output.stdout.text());
    log.push_str(&own_log);
    let timeout = humantime::format_duration(step.timeout);
    let timed_out = format!("timed out after {timeout} (raise setup.timeout)");
    let Some(how) = output.termination.fault(&timed_out)? else {
        if step.cache.is_none() && started.elapsed() >= SLOW_STEP {
            shared.slow_step.get_or_init(|| (step.run.clone(), started.elapsed()));
        }
        return sandbox.stop().await.map(drop);
    };
    for refusal in sandbox.refusals(&own_log).await? {
        trial.journal.warn(format!("while setup ran, the sandbox refused {refusal}"));
    }
    // A missing program explains the failure better than the log does.
    check_requirements(task, &sandbox).await?;
    let _ = sandbox.stop().await;
    let end = text::end_of_output(&own_log);
    let command = text::one_line(&step.run, 80);
    let cause = likely_cause(trial, task, step);
    Err(Failure::new(FailureKind::Setup, format!("setup `{command}` {how}{cause}.{end}")))
}

/// A clause that names what nano withheld from the step, or nothing.
fn likely_cause(trial: &Trial<'_>, task: &Task, step: &SetupStep) -> String {
    let settings = &trial.context.settings;
    match trial.context.host.withheld_variables() {
        _ if settings.offline => ", with no network because of --offline".to_owned(),
        [name, ..] if !settings.env(&task.settings.env, Scope::Setup).contains_key(name) => {
            format!(", without {name}, which holds a password (add --pass-env setup:{name})")
        }
        _ if step.cache.as_ref().is_some_and(|files| files.lines() != ["*"]) => {
            ", and it sees only the files that its `cache` lists".to_owned()
        }
        _ => String::new(),
    }
}

/// Fails if a program that the task's `requires` lists is missing, or its image has no shell.
pub(super) async fn check_requirements(task: &Task, sandbox: &Sandbox) -> Result<(), Failure> {
    if task.image.is_some() && !sandbox.has_program("/bin/sh").await? {
        let message = "the image has no /bin/sh, so no command can run in it; start from a base that has a shell";
        return Err(Failure::new(FailureKind::Task, message));
    }
    for program in &task.requires {
        if !sandbox.has_program(program).await? {
            let message = format!(
                "the task requires {program}, which is not on PATH in the sandbox; install it, or if it or its interpreter is in an unusual folder, add --allow-read FOLDER"
            );
            return Err(Failure::new(FailureKind::Task, message));
        }
    }
    Ok(())
}
