//! The `judge` grader: asks a model for a verdict, or replays one that was stored.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::evidence;
use super::score::Mark;
use super::work::Work;
use crate::digest::digest;
use crate::message::{Message, ToolResult};
use crate::meter::{Budget, Meter, ModelCall, Stop};
use crate::model::{
    Client, JudgeOptions, JudgeVerdict, Model, ModelError, Options, Progress, Reply, Request,
};
use crate::record::{Event, Failure, FailureKind, Finish, Journal};
use crate::task::{JudgeCheck, StatedLimits};
use crate::text;

/// How many unusable replies end the search for one verdict.
const MAX_UNUSABLE_REPLIES: u32 = 3;
/// The time for one verdict, without the waits between retries.
const TIME_LIMIT: Duration = Duration::from_mins(10);
/// The bytes of the agent's work that the judge is shown, at most and at least.
const MAX_EVIDENCE_BYTES: usize = 240_000;
const MIN_EVIDENCE_BYTES: usize = 2000;

/// The live model that judges the trials of a run.
#[derive(Clone)]
pub struct Judge {
    /// An error counts only when a verdict is needed that is not stored.
    client: Result<Arc<Client>, Failure>,
    /// Whether a stored verdict of another model is asked again.
    replaces_others: bool,
    /// Whether it judges only because no other model was named.
    is_fallback: bool,
}

impl Judge {
    /// `agent` names the model that judges if `options` name none.
    pub fn new(options: &JudgeOptions, agent: &Options, replaces_others: bool) -> Self {
        let client = Client::new(&options.client_options(agent)).map_err(as_judge_failure);
        Self { client, replaces_others, is_fallback: options.named_model().is_none() }
    }

    /// Fails if the model cannot be used, or if there is a budget and its price is unknown.
    pub fn model(&self, has_budget: bool) -> Result<Model, Failure> {
        let model = Model::Live(self.client.clone()?);
        if has_budget && !model.has_price() {
            let message = format!(
                "--budget cannot be kept, since the price of the judge {} is unknown; \
                 state it with --judge-price IN,OUT",
                model.info().id
            );
            return Err(Failure { fatal: true, ..Failure::new(FailureKind::Judge, message) });
        }
        Ok(model)
    }
}

/// The judging of one trial.
pub struct JudgeSession<'a> {
    pub judge: Option<&'a Judge>,
    /// The verdicts of the cassette that the trial replays, or of the trial that it grades again.
    pub stored: &'a [JudgeVerdict],
    pub journal: &'a Journal<'a>,
    pub budget: Option<&'a Budget>,
    pub interrupt: &'a CancellationToken,
}

/// The input of the `verdict` tool.
#[derive(Deserialize)]
struct Vote {
    reason: String,
    pass: bool,
}

impl JudgeSession<'_> {
    /// Gives the grader's mark, and the verdict to store in the trial's cassette.
    pub async fn decide(
        &self,
        check: &JudgeCheck,
        work: &Work<'_>,
    ) -> Result<(Mark, JudgeVerdict), Failure> {
        let secrets = self.journal.secrets();
        let check = JudgeCheck {
            criterion: secrets.masked(&check.criterion),
            reference: check.reference.as_ref().map(|reference| secrets.masked(reference)),
            votes: check.votes,
        };
        let judged = digest([&*work.result.prompt, &work.result.final_message, work.patch]);
        let verdict = match (self.stored_verdict(&check), self.judge) {
            (Some(stored), _) => {
                if stored.work.as_ref().is_some_and(|work| *work != judged) {
                    self.journal.warn(
                        "the judge's stored verdicts may no longer hold: the prompt, the final \
                         message or the diff changed since the judge saw them; record them again",
                    );
                }
                stored.clone()
            }
            (None, Some(judge)) => {
                JudgeVerdict { work: Some(judged), ..self.poll(judge, &check, work).await? }
            }
            (None, None) => {
                let message = format!(
                    "the cassette has no verdict on `{}`; give --judge-model to ask a judge, or \
                     add one to its `verdicts`",
                    text::one_line(&check.criterion, 100)
                );
                return Err(Failure::new(FailureKind::Cassette, message));
            }
        };
        Ok((Mark::pass_if(verdict.pass, &verdict.reason), verdict))
    }

    fn stored_verdict(&self, check: &JudgeCheck) -> Option<&JudgeVerdict> {
        let wanted = self.judge.filter(|judge| judge.replaces_others);
        let wanted = wanted.and_then(|judge| judge.client.as_ref().ok()).map(|it| it.info().id);
        self.stored.iter().find(|stored| {
            stored.criterion.trim() == check.criterion
                && stored.reference.as_deref().map(str::trim) == check.reference.as_deref()
                && stored.votes.is_none_or(|votes| votes == check.votes)
                && (wanted.is_none() || stored.model == wanted)
        })
    }

    /// Asks for each vote, and takes the majority.
    async fn poll(
        &self,
        judge: &Judge,
        check: &JudgeCheck,
        work: &Work<'_>,
    ) -> Result<JudgeVerdict, Failure> {
        let model = judge.model(self.budget.is_some())?;
        let id = model.info().id;
        if judge.is_fallback {
            self.journal.warn(format!(
                "the judge {id} judges its own work, and may favour it; name another model with --judge-model"
            ));
        }
        // One byte for each token of the window leaves room for dense text and for the reply.
        let window = model.context_window().and_then(|tokens| usize::try_from(tokens).ok());
        let mut limit = window.unwrap_or(usize::MAX).clamp(MIN_EVIDENCE_BYTES, MAX_EVIDENCE_BYTES);
        let mut votes = Vec::new();
        while votes.len() < check.votes as usize {
            let question = evidence::question(check, work, limit);
            let size = question.len();
            match self.vote(&model, question).await? {
                Some(vote) => votes.push(vote),
                None if limit.min(size) / 2 >= MIN_EVIDENCE_BYTES => limit = limit.min(size) / 2,
                None => {
                    let message = "the question does not fit the judge's context window, even with \
                                   the work shortened; name a larger model with --judge-model";
                    return Err(Failure::new(FailureKind::Judge, message));
                }
            }
        }
        let pass = votes.iter().filter(|vote| vote.pass).count() * 2 > votes.len();
        votes.retain(|vote| vote.pass == pass);
        let mut reason =
            self.journal.secrets().masked(votes.first().map_or("", |it| it.reason.trim()));
        if check.votes > 1 {
            reason += &format!(" ({} of {} votes)", votes.len(), check.votes);
        }
        Ok(JudgeVerdict {
            criterion: check.criterion.clone(),
            reference: check.reference.clone(),
            pass,
            reason,
            votes: Some(check.votes),
            model: Some(id),
            work: None,
        })
    }

    /// Asks until a reply is usable. `None` if the question does not fit the context window.
    async fn vote(&self, model: &Model, question: String) -> Result<Option<Vote>, Failure> {
        let limits = StatedLimits {
            time: Some(TIME_LIMIT),
            cost: Some(f64::INFINITY),
            ..StatedLimits::default()
        };
        let meter =
            Meter::start(limits.resolve(&StatedLimits::default()), self.budget, self.interrupt);
        let mut messages = vec![Message::User { text: question }];
        let mut fault = "";
        for _ in 0..MAX_UNUSABLE_REPLIES {
            let Some(reply) = self.request(model, &messages, &meter).await? else {
                return Ok(None);
            };
            fault = match read_vote(&reply) {
                Ok(vote) => return Ok(Some(vote)),
                Err(fault) => fault,
            };
            messages.extend(correction(reply, fault));
        }
        let message = format!(
            "the judge {} gave no usable verdict in {MAX_UNUSABLE_REPLIES} replies: the last {fault}; \
             name a model that calls tools well with --judge-model",
            model.info().id
        );
        Err(Failure::new(FailureKind::Judge, message))
    }

    async fn request(
        &self,
        model: &Model,
        messages: &[Message],
        meter: &Meter<'_>,
    ) -> Result<Option<Reply>, Failure> {
        let stopped = |stop: Stop| {
            let minutes = TIME_LIMIT.as_secs() / 60;
            let message =
                format!("the judge gave no verdict in {minutes} minutes; check its server");
            stop.failure.map_or_else(|| Failure::new(FailureKind::Judge, message), as_judge_failure)
        };
        let call = ModelCall::start(meter, self.journal, 0).await.map_err(stopped)?;
        let progress = |progress: Progress<'_>| match progress {
            Progress::Billed(usage) => {
                meter.charge(usage);
                self.journal.emit(0, Event::JudgeBilled { usage });
            }
            Progress::Warning(message) => self.journal.warn(format!("the judge: {message}")),
            other => call.note(other),
        };
        let tools = [evidence::tool()];
        let request = Request { system: evidence::SYSTEM, tools: &tools, messages, summary: false };
        match call.within_limits(model.reply(request, &progress)).await.map_err(stopped)? {
            Ok(reply) => Ok(Some(reply)),
            Err(ModelError::Overflow) => Ok(None),
            Err(ModelError::Stopped(reason)) => Err(stopped(reason.into())),
            Err(ModelError::Failed(failure)) => Err(as_judge_failure(failure)),
        }
    }
}

/// Only a call of the tool is a verdict: text may be quoted from the agent. `Err` completes the
/// sentence "the reply ...".
fn read_vote(reply: &Reply) -> Result<Vote, &'static str> {
    match reply.finish {
        Finish::Complete => {}
        Finish::Refusal => return Err("was a refusal"),
        _ => return Err("was incomplete"),
    }
    let calls = reply.turn.calls.iter().filter(|call| call.name == evidence::TOOL);
    let votes = calls.map(|call| Vote::deserialize(&call.input).ok());
    let votes: Option<Vec<Vote>> = votes.collect();
    let mut votes = votes.ok_or("lacked `reason` as text or `pass` as true or false")?.into_iter();
    let first = votes.next().ok_or("did not call the tool `verdict`")?;
    if votes.any(|vote| vote.pass != first.pass) {
        return Err("held two verdicts that contradict each other");
    }
    Ok(first)
}

/// The messages that tell the judge what was wrong with its reply.
fn correction(Reply { turn, finish, .. }: Reply, fault: &str) -> Vec<Message> {
    let text = format!(
        "Your reply {fault}. Call the tool `{}` exactly once, with `reason` and `pass`.",
        evidence::TOOL
    );
    if finish != Finish::Complete || (turn.calls.is_empty() && turn.text.trim().is_empty()) {
        return vec![Message::User { text }];
    }
    let results = Vec::from_iter(turn.calls.iter().map(|call| ToolResult {
        call_id: call.id.clone(),
        text: text.clone(),
        is_error: true,
        notes: String::new(),
    }));
    let answer =
        if results.is_empty() { Message::User { text } } else { Message::Results { results } };
    vec![Message::Assistant(turn), answer]
}

/// Makes a failure of the model's client name the judge, and the judge's flags.
fn as_judge_failure(failure: Failure) -> Failure {
    if failure.kind != FailureKind::Model {
        return failure;
    }
    let message = failure.message.replace("--api-base", "--judge-api-base");
    let message = format!("the judge: {}", message.replace("--model ", "--judge-model "));
    Failure { kind: FailureKind::Judge, message, ..failure }
}
