//! `nano run`.

mod args;
mod printer;
mod progress;
mod turns;

use std::ops::ControlFlow;
use std::sync::Arc;

use serde_json::json;

pub use self::args::Args;
use self::printer::Printer;
use super::console::{self, BAD, Stream};
use super::exit::{CommandResult, Exit};
use super::runtime::{self, Runtime};
use crate::batch::{self, Expectation, Finished, RunFolder, RunPlan, Stop, Suite, Watcher};
use crate::record::{Verdict, folder, wire_name};
use crate::trial::{Context, ModelChoice};
use crate::{sandbox, text};

pub fn main(mut args: Args) -> CommandResult {
    if !args.list {
        sandbox::start_fork_server();
    }
    args.settle_paths()?;
    let mut suite = args.selection.suite(&args.paths, &args.sandbox.allow_read)?;
    if args.list {
        args.shard.inspect(|shard| suite.keep_shard(*shard));
        return Ok(list(&suite, args.format.json));
    }

    // All that can be wrong with the command is found here, before it has left a trace.
    let expectation = args.expect.as_ref().map(|file| Expectation::new(file.as_deref(), &suite));
    let expectation = expectation.transpose()?;
    let (turns, source) = turns::choose(&args, &suite)?;
    let project_root = suite.entries.first().map(|entry| entry.location.root.clone());
    args.shard.inspect(|shard| suite.keep_shard(*shard));
    let options = options(&args, turns);
    let trials = suite.entries.len().saturating_mul(args.repeat as usize);
    let runtime = Runtime::start(options.jobs.min(trials))?;
    let mut context = context(&args, &runtime, &source)?;
    let gates = args.gates.load()?;

    runtime.catch_signals()?;
    let folder = match &args.out {
        Some(out) => RunFolder::at(out, args.resume)?,
        None => RunFolder::fresh(project_root.as_deref())?,
    };
    let plan = RunPlan::new(suite, folder, options, &mut context)?;
    if args.resume {
        let trials = text::count(plan.trials(), "trial");
        note(format_args!("resuming: {} of {trials} finished already", plan.reused()));
    }
    let printer = Arc::new(Printer::new(args.format, &plan));
    let ending = carry_out(&plan, context, &printer, expectation.as_ref());
    printer.close();
    ending.explain_early_stop(&plan);
    let lone = plan.trials() == 1;
    let folder = plan.into_folder();
    let mut exit = gates.finish_run(&folder.path, printer.text).unwrap_or_else(|error| {
        console::error(error);
        Exit::Error
    });
    if ending.unexpected > 0 {
        exit = exit.max(Exit::Failed);
        // There is no table to end with the run's verdict, and the trial's own may be PASS.
        if lone {
            let label = printer.text.paint(BAD, Verdict::Fail);
            printer.text.line(format_args!("{label} the trial did not match --expect"));
        }
    }
    if let Some(Stop::Fatal(_)) = ending.stop {
        exit = Exit::Error;
    }
    Ok(runtime.exit(exit))
}

/// What the run's records do not tell.
struct Ending {
    results: usize,
    /// Results that differ from their golden file.
    unexpected: usize,
    stop: Option<Stop>,
}

fn carry_out(
    plan: &RunPlan,
    context: Context,
    printer: &Arc<Printer>,
    expectation: Option<&Expectation>,
) -> Ending {
    let (mut results, mut unexpected) = (0, 0);
    let watcher: Watcher = printer.clone();
    let stop = batch::run(plan, &Arc::new(context), &watcher, |finished| {
        let Finished { entry, result, reused } = finished;
        results += 1;
        printer.result(result, reused);
        let expectation = expectation.filter(|_| result.verdict != Verdict::Error);
        let mismatches = expectation.map(|golden| golden.mismatches(entry, result));
        let stored =
            folder::trial(plan.folder(), &result.task, result.trial).join(folder::MISMATCH);
        let Some(mismatches) = mismatches.filter(|found| !found.is_empty()) else {
            if reused {
                // One that cannot be removed stays in the reports, which is the safe side.
                let _ = std::fs::remove_file(stored);
            }
            return ControlFlow::Continue(());
        };
        unexpected += 1;
        mismatches.iter().for_each(|mismatch| printer.mismatch(mismatch));
        if let Err(error) = folder::write(&stored, (mismatches.join("\n") + "\n").as_bytes()) {
            console::error(error);
        }
        ControlFlow::Break(())
    });
    Ending { results, unexpected, stop }
}

impl Ending {
    fn explain_early_stop(&self, plan: &RunPlan) {
        let cause = match &self.stop {
            Some(Stop::Fatal(failure)) if plan.trials() > 1 => {
                console::error(format_args!("every trial would end this way: {failure}"));
                "stopped"
            }
            Some(_) => "stopped by --fail-fast",
            None => "interrupted",
        };
        if self.results < plan.trials() {
            let folder = plan.folder().to_string_lossy();
            note(format_args!(
                "{cause} with {} not started; to go on, add --resume --out {}",
                text::count(plan.trials() - self.results, "trial"),
                shlex::try_quote(&folder).unwrap_or_default(),
            ));
        }
    }
}

fn options(args: &Args, turns: ModelChoice) -> batch::Options {
    let live = matches!(turns, ModelChoice::Live(_));
    if !live && args.repeat > 1 {
        note("a replay is the same every time, so each task runs once, whatever --repeat says");
    }
    // A live trial mostly waits for the model; but very many at once only meet its rate limit.
    let default_jobs = || match runtime::cpus() {
        cpus if live => (cpus * 4).min(32).max(cpus + 4),
        cpus => cpus,
    };
    batch::Options {
        turns,
        repeat: args.repeat,
        jobs: args.jobs.map_or_else(default_jobs, usize::from),
        fail_fast: args.fail_fast,
        budget: args.budget.filter(|_| live),
        flags: args::reproducing_flags(live),
    }
}

fn context(args: &Args, runtime: &Runtime, source: &str) -> CommandResult<Context> {
    let mut context = Context {
        mode: args.permission_mode,
        caps: args.limits.caps(),
        keep: args.keep,
        record: args.record,
        ..args.sandbox.context(runtime)?
    };
    context.settings_hash = settings_hash(args, &context, source);
    // An earlier run's patches are answers.
    context.hidden.extend(args.gates.baseline.iter().flat_map(std::fs::canonicalize));
    Ok(context)
}

/// A digest of all on the command line that can change a verdict. Hosts differ between shards, so
/// it holds no tier and no host path; and no passed value, since tokens rotate and are secret.
fn settings_hash(args: &Args, context: &Context, source: &str) -> String {
    let mut passed: Vec<_> = context
        .pass_env
        .iter()
        .map(|variable| (&variable.name, variable.only.map(|phase| phase as u8)))
        .collect();
    passed.sort();
    let settings = json!({
        "source": source,
        "confined": context.host.confines(),
        "mode": context.mode.map(wire_name),
        "turns": context.caps.turns,
        "time": context.caps.time,
        "cost": context.caps.cost,
        "offline": context.offline,
        "passed": passed,
        "readable": args.sandbox.allow_read.len(),
    });
    batch::digest([settings.to_string()])
}

fn list(suite: &Suite, json: bool) -> Exit {
    let mut exit = Exit::Success;
    for entry in &suite.entries {
        let location = &entry.location;
        if json {
            printer::json_line(&json!({
                "task": location.id,
                "path": location.path.to_string_lossy(),
                "tags": suite.load(entry).map(|task| task.tags).unwrap_or_default(),
                "error": entry.problem,
            }));
        } else {
            Stream::Out.line(text::escape_for_log(&location.id).replace('\n', "\\n"));
        }
        if let Some(problem) = &entry.problem {
            console::error(problem);
            exit = Exit::Error;
        }
    }
    exit
}

fn note(message: impl std::fmt::Display) {
    let label = Stream::Err.paint(console::BOLD, "note:");
    Stream::Err.line(format_args!("{label} {}", text::escape_for_log(&message.to_string())));
}
