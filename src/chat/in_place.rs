//! Running the phases of a trial on a checkout, with a stored conversation.

use std::path::PathBuf;

use super::checkout;
use super::conversation::Conversation;
use super::session::Session;
use super::state::{Resume, StateDir};
use crate::agent::Approver;
use crate::record::{Failure, FailureKind, Journal, Observer, TrialResult};
use crate::trial::{
    self, Actor, AgentActor, Checkout, ModelChoice, ReadyAgent, Recorder, RunContext, Target,
    Trial, TrialSlot,
};

/// One run of `exec` or `chat`: the checkout, the model, and where its records go.
pub struct InPlaceRun<'a> {
    pub checkout: Checkout<'a>,
    pub model: &'a ModelChoice,
    pub resume: Option<Resume>,
    /// The folder for the records; by default one below the state folder.
    pub out: Option<PathBuf>,
    pub state: &'a StateDir,
    pub observer: &'a dyn Observer,
    pub approver: &'a dyn Approver,
}

/// Starts the agent, lets `drive` give it prompts, runs the oracle if there is one, and writes the
/// records.
pub fn run_in_place(
    context: &RunContext,
    run: &InPlaceRun<'_>,
    drive: impl FnOnce(&mut Session<'_>) -> Result<(), Failure>,
) -> TrialResult {
    let InPlaceRun { checkout, model, state, approver, .. } = run;
    let records = run.out.clone().map_or_else(|| state.records(&context.options.run_id), Ok);
    let slot = records.as_ref().ok().map(|folder| TrialSlot { number: 1, folder, model });
    let heading = TrialResult {
        task: checkout.folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        prompt: checkout.prompt.to_owned(),
        ..TrialResult::default()
    };
    Recorder::open(context, heading, slot, run.observer).record(|journal, data| {
        if let Err(why) = &records {
            journal.warn(format!("no record of this run is kept: {why}; give --out DIR"));
        }
        if context.host.confines()
            && let Some(warning) =
                checkout::git_warning(checkout.folder, &context.settings.allow_read)
        {
            journal.warn(warning);
        }
        let trial = Trial::new(context, Target::Checkout(checkout), journal)?;
        let model = trial.open_model(model)?;
        if let Some(agent) = context.settings.agent.external() {
            return trial::run_phases(&trial, Actor::External(agent, model), data);
        }
        let conversation = open_conversation(run, journal)?;
        let drive = Box::new(|agent: ReadyAgent<'_>| drive(&mut Session::new(agent, conversation)));
        trial::run_phases(
            &trial,
            Actor::Agent(AgentActor { model, approver: *approver, drive }),
            data,
        )
    })
}

fn open_conversation(run: &InPlaceRun<'_>, journal: &Journal<'_>) -> Result<Conversation, Failure> {
    let folder = run.checkout.folder;
    let Some(which) = &run.resume else { return Ok(Conversation::new(run.state, folder)) };
    let (conversation, repairs) = Conversation::resume(run.state, folder, which)
        .map_err(|problem| Failure::new(FailureKind::Io, problem))?;
    repairs.into_iter().for_each(|repair| journal.warn(repair));
    Ok(conversation)
}
