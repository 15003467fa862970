//! `nano run`: trials of one task or of many.

mod args;
mod experiment;
mod model;
mod printer;
mod progress;
mod request;
mod variants;

use std::ops::ControlFlow;
use std::sync::Arc;

use serde_json::json;

pub use self::args::{Args, Format};
pub use self::printer::Printer;
use self::request::Request;
use super::console::{self, BAD, Stream, note};
use super::exit::{CommandResult, Exit};
use super::runtime::{self, Runtime};
use crate::batch::{
    self, EarlyStop, Expectation, FinishedTrial, RunFolder, RunPlan, SharedObserver, Suite,
};
use crate::record::{Verdict, folder};
use crate::text;
use crate::trial::{RunContext, RunOptions};

pub fn main(mut args: Args) -> CommandResult {
    args.resolve_paths()?;
    if !args.list && (args.against.is_some() || args.variants.is_some()) {
        return experiment::main(args);
    }
    let mut suite = args.selection.suite(&args.paths, &args.sandbox.allow_read)?;
    if args.list {
        args.shard.inspect(|shard| suite.keep_shard(*shard));
        return Ok(list(&suite, args.format.json));
    }

    // All that can be wrong with the command is found here, before it has left a trace.
    let expectation = args.expect.as_ref().map(|file| Expectation::new(file.as_deref(), &suite));
    let expectation = expectation.transpose()?;
    let Request { suite, options, judge, project_root } = Request::new(&args, suite)?;
    let trials = suite.entries.len().saturating_mul(args.repeat as usize);
    let runtime = Runtime::start(options.jobs.min(trials))?;
    let settings = options.settings.clone();
    let host = runtime.detect_host(&settings)?;
    let gates = args.gates.load()?;

    runtime.catch_signals()?;
    let folder = match &args.out {
        Some(out) => RunFolder::at(out, args.resume)?,
        None => RunFolder::fresh(project_root.as_deref())?,
    };
    let plan = RunPlan::new(suite, folder, options, host.info())?;
    let mut options =
        RunOptions { keep: args.keep, record: args.record, judge, ..plan.run_options() };
    options.hidden.extend(gates.hidden_folder());
    let context = Arc::new(runtime.context(host, settings, args.cache.apply(options)));
    if args.resume {
        note_resuming(plan.reused(), plan.trials());
    }
    let printer = Arc::new(Printer::new(args.format, plan.trials(), plan.reused(), plan.spent));
    let end = run_trials(&plan, &context, &printer, expectation.as_ref());
    context.options.cache.keep_within_limit();
    printer.close();
    end.explain_early_stop(&plan);
    let is_single = plan.trials() == 1;
    let folder = plan.into_folder();
    let mut exit =
        gates.finish_run(&folder.path, printer.text).unwrap_or_else(Exit::after_printing);
    if end.unexpected > 0 {
        exit = exit.max(Exit::Failed);
        // There is no table to end with the run's verdict, and the trial's own may be PASS.
        if is_single {
            let label = printer.text.paint(BAD, Verdict::Fail);
            printer.text.line(format_args!("{label} the trial did not match --expect"));
        }
    }
    if let Some(EarlyStop::Fatal(_)) = end.stop {
        exit = Exit::Error;
    }
    Ok(runtime::final_exit(exit))
}

fn note_resuming(reused: usize, trials: usize) {
    note(format_args!("resuming: {reused} of {} finished already", text::count(trials, "trial")));
}

/// How a run ended, beyond what its records say.
struct RunEnd {
    results: usize,
    /// Results that differ from their golden file.
    unexpected: usize,
    stop: Option<EarlyStop>,
}

fn run_trials(
    plan: &RunPlan,
    context: &Arc<RunContext>,
    printer: &Arc<Printer>,
    expectation: Option<&Expectation>,
) -> RunEnd {
    let mut results = 0;
    let mut unexpected = 0;
    let observer: SharedObserver = printer.clone();
    let stop = batch::run(plan, context, &observer, |finished| {
        let FinishedTrial { entry, result, reused } = finished;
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
    RunEnd { results, unexpected, stop }
}

impl RunEnd {
    fn explain_early_stop(&self, plan: &RunPlan) {
        let cause = match &self.stop {
            Some(EarlyStop::Fatal(failure)) if plan.trials() > 1 => {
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
