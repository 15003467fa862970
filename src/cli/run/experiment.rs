//! `nano run` with `--against` or `--variants`.

use std::sync::Arc;

use super::args::Args;
use super::printer::{Printer, VariantPrinter};
use super::request::Request;
use super::variants::{self, VariantArgs};
use crate::batch::{self, ExperimentFolder, RunFolder, RunPlan, Variant, VariantEvent};
use crate::cli::console::{self, note};
use crate::cli::exit::{CommandResult, Exit};
use crate::cli::runtime::{self, Runtime};
use crate::meter::Budget;
use crate::record::{ExperimentPlan, SCHEMA_VERSION, Usage};
use crate::report::figures::points;
use crate::report::stats::Design;
use crate::text::count;
use crate::trial::{ModelChoice, RunContext, RunOptions, TrialGate};

pub fn main(args: Args) -> CommandResult {
    // All that can be wrong with the command is found here, before it has left a trace.
    let stated = stated_variants(&args)?;
    let requests = stated.iter().map(request).collect::<CommandResult<Vec<_>>>()?;
    let plan = plan(&args, &stated, &requests)?;
    warn_of_mistakes(&args, &plan, &requests);
    let runtime = Runtime::start(requests.iter().map(|it| it.options.jobs).max().unwrap_or(1))?;
    let hosts = requests.iter().map(|request| runtime.detect_host(&request.options.settings));
    let hosts = hosts.collect::<Result<Vec<_>, _>>()?;
    let gates = args.gates.load_for_experiment()?;

    runtime.catch_signals()?;
    let out = match &args.out {
        Some(out) => RunFolder::at(out, args.resume)?,
        None => RunFolder::fresh(requests[0].project_root.as_deref())?,
    };
    let folder = ExperimentFolder::begin(out, &plan)?;
    let mut runs = Vec::new();
    for ((name, request), host) in plan.variants.iter().zip(requests).zip(hosts) {
        let Request { suite, options, judge, .. } = request;
        let settings = options.settings.clone();
        let run = RunPlan::new(suite, folder.variant(name)?, options, host.info())?;
        let options = RunOptions { keep: args.keep, judge, ..run.run_options() };
        runs.push((run, runtime.context(host, settings, args.cache.apply(options))));
    }
    let mut spent = folder.billed_outside(&plan);
    runs.iter().for_each(|(run, _)| spent += run.spent);
    share(&mut runs, args.budget, spent);

    let design = Design::new(plan.repeat, plan.variants.len() - 1, plan.stop_early);
    let trials: usize = runs.iter().map(|(run, _)| run.trials()).sum();
    let reused: usize = runs.iter().map(|(run, _)| run.reused()).sum();
    note(announcement(&plan, &design, runs[0].0.tasks(), trials, args.shard.is_some()));
    if args.resume {
        super::note_resuming(reused, trials);
    }
    let printer = Arc::new(Printer::new(args.format, trials, reused, spent));
    let variant = |(name, (plan, context)): (&String, (RunPlan, RunContext))| Variant {
        plan,
        context: Arc::new(context),
        observer: Arc::new(VariantPrinter { name: name.clone(), printer: Arc::clone(&printer) }),
    };
    let variants = Vec::from_iter(plan.variants.iter().zip(runs).map(variant));
    let ended = batch::run_variants(&variants, &design, |event| print(&printer, &plan, &event));
    variants[0].context.options.cache.keep_within_limit();
    printer.close();
    let fatal = ended?;
    if let Some(failure) = &fatal {
        console::error(format_args!("every trial of a variant would end this way: {failure}"));
    }
    if variants[0].context.interrupt.is_cancelled() {
        let folder = folder.path().to_string_lossy();
        let folder = shlex::try_quote(&folder).unwrap_or_default();
        note(format_args!("the experiment was stopped; to go on, add --resume --out {folder}"));
    }
    // This frees the tasks, to make room for the reports. The experiment's folder stays locked.
    drop(variants);
    let exit =
        gates.finish_experiment(folder.path(), printer.text).unwrap_or_else(Exit::after_printing);
    Ok(runtime::final_exit(if fatal.is_some() { Exit::Error } else { exit }))
}

fn stated_variants(args: &Args) -> CommandResult<Vec<VariantArgs>> {
    if args.stop_early && args.shard.is_some() {
        return Err(
            "--stop-early cannot be used with --shard: each round is judged on all tasks, \
                    and a shard sees only its own; drop one of the two flags"
                .into(),
        );
    }
    if args.stop_early && args.repeat == 1 {
        return Err("--stop-early makes --repeat a maximum; give one, such as --repeat 10".into());
    }
    match (&args.against, &args.variants) {
        (_, Some(file)) => Ok(variants::read(file)?),
        (Some(source), None) => variants::against(source),
        (None, None) => Err("an experiment needs --against or --variants".into()),
    }
}

fn request(VariantArgs { name, args }: &VariantArgs) -> CommandResult<Request> {
    let suite = args.selection.suite(&args.paths, &args.sandbox.allow_read)?;
    Request::new(args, suite).map_err(|error| format!("variant {name}: {error}").into())
}

fn plan(
    args: &Args,
    stated: &[VariantArgs],
    requests: &[Request],
) -> CommandResult<ExperimentPlan> {
    let is_live = |request: &Request| matches!(request.options.model, ModelChoice::Live(_));
    for (VariantArgs { name, .. }, request) in stated.iter().zip(requests) {
        if request.suite.hash != requests[0].suite.hash {
            return Err(format!(
                "variant {name} has other tasks than the baseline, since a task does not load in \
                 one of them; give --allow-read to all variants"
            )
            .into());
        }
        if args.stop_early && !is_live(request) {
            return Err(format!(
                "--stop-early needs a live model: variant {name} is a replay, which runs once"
            )
            .into());
        }
    }
    Ok(ExperimentPlan {
        schema_version: SCHEMA_VERSION,
        variants: stated.iter().map(|variant| variant.name.clone()).collect(),
        repeat: if requests.iter().any(is_live) { args.repeat } else { 1 },
        stop_early: args.stop_early,
    })
}

/// Warns of what would make the answer useless, while it is still cheap to stop.
fn warn_of_mistakes(args: &Args, plan: &ExperimentPlan, requests: &[Request]) {
    for (index, request) in requests.iter().enumerate() {
        let is_same =
            |other: &Request| other.options.settings_hash == request.options.settings_hash;
        let Some(twin) = requests[..index].iter().position(is_same) else { continue };
        console::warning(match &args.against {
            Some(source) => format!(
                "the agent configuration of {source} is the same as the working tree's, \
                 so any difference is luck"
            ),
            None => format!(
                "the variants {} and {} have the same settings, so any difference is luck",
                plan.variants[twin], plan.variants[index]
            ),
        });
    }
    // Where none is named, a variant's own model is its judge.
    let judge = |request: &Request| {
        let flags = request.options.settings.judge.as_ref()?;
        Some(flags.named_model().map_or_else(|| request.options.model.info().id, str::to_owned))
    };
    if requests.iter().any(|request| judge(request) != judge(&requests[0])) {
        console::warning(
            "the variants have different judges, which can cause a difference; \
             give one --judge-model to all",
        );
    }
}

/// Gives all variants one interrupt, one trial gate, one cache and one budget.
fn share(runs: &mut [(RunPlan, RunContext)], cap: Option<f64>, spent: Usage) {
    let [(_, first), ..] = &*runs else { return };
    let interrupt = first.interrupt.clone();
    let cache = first.options.cache.clone();
    let gate = TrialGate::default();
    let budget = cap.map(|cap| Budget::new(cap, spent.cost_usd.unwrap_or_default()));
    for (_, context) in runs {
        context.interrupt = interrupt.clone();
        context.gate = gate.clone();
        context.options.cache = cache.clone();
        // A replay has no budget.
        context.options.budget = context.options.budget.as_ref().and(budget.clone());
    }
}

/// Says how many trials there will be, and what they can show.
fn announcement(
    plan: &ExperimentPlan,
    design: &Design,
    tasks: usize,
    trials: usize,
    is_shard: bool,
) -> String {
    let size = format!(
        "{}{}: {} x {} x {}",
        if plan.stop_early { "at most " } else { "" },
        count(trials, "trial"),
        count(tasks, "task"),
        count(plan.variants.len(), "variant"),
        count(plan.repeat, "repeat"),
    );
    match design.detectable_change(tasks) {
        _ if is_shard => format!("{size} in this shard"),
        Some(change) => format!(
            "{size}. They detect a change of {} four times in five, and a smaller one if the tasks \
             are rarely flaky",
            points(change)
        ),
        None => format!("{size}. That is too few to detect any change; add tasks or repeats"),
    }
}

fn print(printer: &Printer, plan: &ExperimentPlan, event: &VariantEvent<'_>) {
    match *event {
        VariantEvent::Finished { variant, result, reused } => {
            printer.variant_result(Some(&plan.variants[variant]), result, reused);
        }
        VariantEvent::Settled { variant, finding, skipped } => {
            let message = format!(
                "{} is settled after round {} of {}: {}. That saves {}",
                plan.variants[variant],
                finding.rounds,
                plan.repeat,
                finding.outcome,
                count(skipped, "trial"),
            );
            printer.skip(skipped, &message);
        }
    }
}
