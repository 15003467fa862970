//! `nano exec`: one prompt, on the real files of a folder.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::console::{DIM, Stream};
use super::exit::{CommandResult, Exit};
use super::flags::{AgentFlag, InPlaceFlags};
use super::runtime::{self, Runtime};
use super::trajectory::{self, Trajectory};
use crate::agent::DenyAll;
use crate::chat::{self, StateDir};
use crate::model::Cassette;
use crate::record::{StopReason, Verdict};
use crate::task::Oracle;
use crate::text;
use crate::trial::ModelChoice;

const PROMPT_LIMIT: u64 = 10 << 20;

/// Run the agent once, in place, on the real files of a folder
///
/// Progress goes to stderr and the final message to stdout. With no --oracle, exit 0 means that the
/// agent ended its turn, 1 a limit or a refusal, and 2 an error.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano exec 'Explain how retries work here'
  nano exec 'Fix the failing test' --accept-edits --allow 'Bash(npm test *)' --oracle 'npm test'
  git diff | nano exec - --plan --json")]
pub struct Args {
    /// What to do; - reads it from stdin
    prompt: String,
    /// A command whose exit status gives a PASS or FAIL afterwards
    #[arg(long, value_name = "CMD")]
    oracle: Option<String>,
    /// Print the result as JSON, in place of the final message
    #[arg(long)]
    json: bool,
    /// Take the model's turns from this cassette
    #[arg(long, value_name = "FILE")]
    cassette: Option<PathBuf>,
    #[command(flatten)]
    agent: AgentFlag,
    #[command(flatten)]
    in_place: InPlaceFlags,
}

pub fn main(args: Args) -> CommandResult {
    let prompt = match args.prompt.as_str() {
        "-" => text::read(io::stdin().lock(), Path::new("standard input"), PROMPT_LIMIT)?,
        prompt => prompt.to_owned(),
    };
    if prompt.trim().is_empty() {
        return Err("the prompt is empty; say what the agent should do".into());
    }
    if args.oracle.as_ref().is_some_and(|oracle| oracle.trim().is_empty()) {
        return Err("--oracle is empty, and would pass anything; give a command".into());
    }
    args.agent.check_installed()?;
    let model = match &args.cassette {
        Some(path) => ModelChoice::Cassette(Arc::new(Cassette::load(path)?)),
        None => ModelChoice::Live(args.agent.client(&args.in_place.model)?),
    };
    let state = StateDir::locate();
    let progress = Trajectory::new(Stream::Err);
    let mut run = args.in_place.run(&model, &state, &progress, &DenyAll)?;
    run.checkout.prompt = &prompt;
    run.checkout.oracle = args.oracle.as_deref().map(Oracle::command);
    if run.resume.is_some() && args.agent.agent.external().is_some() {
        return Err(
            "only the built-in agent stores a conversation; drop --resume or --agent".into()
        );
    }
    let runtime = Runtime::start(1)?;
    let mut context = args.in_place.context(&runtime, &state)?;
    context.settings.agent = args.agent.agent.clone();
    runtime.catch_signals()?;

    let mut conversation = None;
    let result = chat::run_in_place(&context, &run, |session| {
        let stop = session.send(&prompt, &runtime.interrupt);
        conversation = session.stored_id().map(str::to_owned);
        stop.failure.map_or(Ok(()), Err)
    });
    if args.json {
        Stream::Out.line(serde_json::to_string(&result)?);
    } else if !result.final_message.trim().is_empty() {
        Stream::Out.line(text::escape_for_log(result.final_message.trim_end()));
    }
    if conversation.is_some() || (result.agent.is_external() && !result.folder.is_empty()) {
        let id = conversation.map(|id| format!("conversation {id}, ")).unwrap_or_default();
        let records = format!("  {id}records in {}", text::escape_for_log(&result.folder));
        Stream::Err.line(Stream::Err.paint(DIM, records));
    }
    Stream::Err.line(
        trajectory::findings(Stream::Err, &result)
            + &trajectory::verdict_line(Stream::Err, &result),
    );
    let cut_short =
        result.verdict == Verdict::Ungraded && result.stop_reason != StopReason::EndTurn;
    Ok(runtime::final_exit(if cut_short { Exit::Failed } else { result.verdict.into() }))
}
