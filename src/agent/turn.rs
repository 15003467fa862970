//! One turn: a reply from the model, and a result for each of its calls.

use std::cell::Cell;
use std::time::Instant;

use serde_json::Value;
use tokio::sync::SetOnce;

use super::Agent;
use crate::message::{Message, ToolResult};
use crate::meter::{Meter, Stop};
use crate::model::{ModelError, Progress, Reply, Request};
use crate::record::{CallOutcome, CallRecord, Drift, Event, Finish, StopReason, millis};

/// So many equal calls with equal results, running, mean that the agent is stuck.
const STALLED_AFTER: u32 = 8;

#[derive(Default)]
pub(super) struct Repeats {
    last: Option<(String, Value, String)>,
    count: u32,
}

impl Repeats {
    fn note(&mut self, call: &CallRecord) -> Result<(), Stop> {
        let this = Some((call.tool.clone(), call.input.clone(), call.observation.clone()));
        self.count = if this == self.last { self.count + 1 } else { 1 };
        self.last = this;
        if self.count < STALLED_AFTER { Ok(()) } else { Err(StopReason::Stalled.into()) }
    }
}

impl Agent<'_> {
    /// Gets the next reply into the history, compacting first if that is needed.
    pub(super) async fn next_reply(&mut self, meter: &Meter<'_>) -> Result<Reply, Stop> {
        if self.history.can_shrink() && self.model.wants_compaction(self.context_tokens()) {
            self.compact(false, meter).await?;
        }
        loop {
            let started = Instant::now();
            let Some(reply) = self.ask(self.request(), meter).await? else {
                if !self.history.can_shrink() {
                    self.explain_overflow();
                    return Err(StopReason::ContextFull.into());
                }
                self.compact_overflowed(meter).await?;
                continue;
            };
            let Reply { turn, finish, usage } = &reply;
            let duration_ms = millis(started.elapsed());
            self.emit(Event::Replied {
                text: turn.text.clone(),
                finish: *finish,
                usage: *usage,
                duration_ms,
            });
            // The same request goes out again: one that ends with a reply would be refused.
            if *finish != Finish::Discarded {
                self.history.push(Message::Assistant(turn.clone()));
                self.history.measure(usage.total_tokens());
            }
            return Ok(reply);
        }
    }

    /// With only a prompt in it, the request is too long through no doing of the agent's.
    fn explain_overflow(&self) {
        let tokens = self.context_tokens();
        self.env.journal().warn(format!(
            "the prompt, instructions and tools alone (about {tokens} tokens) do not fit the \
             model's context window; shorten them, or use a larger window"
        ));
    }

    pub(super) fn request(&self) -> Request<'_> {
        Request {
            system: &self.system,
            tools: &self.tools,
            messages: self.history.messages(),
            summary: false,
        }
    }

    /// The one place where a model is called. `None` if the request does not fit its window.
    pub(super) async fn ask(
        &self,
        request: Request<'_>,
        meter: &Meter<'_>,
    ) -> Result<Option<Reply>, Stop> {
        let _reservation = meter.clear_to_spend().await?;
        let capped = SetOnce::new();
        // A slow model is the agent's trouble and a hung request is not. Only its end tells which,
        // so a silent attempt may outlive the deadline: if it fails its time is excused, else not.
        let lent = Cell::new(None);
        let progress = |progress: Progress<'_>| match progress {
            Progress::Text(_) if request.summary => {}
            Progress::Text(piece) => self.env.journal().stream(self.depth(), piece),
            Progress::Billed(usage) => {
                meter.charge(usage);
                self.emit(Event::Billed { usage });
            }
            Progress::Retry { attempt, wait, cause } => {
                self.emit(Event::Retry { attempt, wait_ms: millis(wait), cause: cause.to_owned() });
                if let Err(failure) = meter.clear_to_retry(cause) {
                    let _ = capped.set(Stop::from(failure));
                }
            }
            Progress::Waiting(wait) => {
                meter.excuse(wait);
                lent.take().into_iter().for_each(|time| meter.take_back(time));
            }
            Progress::Silent(time) => {
                if lent.replace(Some(time)).is_none() {
                    meter.excuse(time);
                }
            }
            Progress::Warning(message) => self.env.journal().warn(message),
        };
        let reply = tokio::select! {
            biased;
            stop = meter.cut_short() => return Err(stop),
            stop = capped.wait() => return Err(stop.clone()),
            reply = self.model.reply(request, &progress) => reply,
        };
        if let Some(time) = lent.take().filter(|_| !matches!(reply, Err(ModelError::Failed(_)))) {
            meter.take_back(time);
            meter.check_clock()?;
        }
        match reply {
            Ok(reply) => Ok(Some(reply)),
            Err(ModelError::Overflow) => Ok(None),
            Err(ModelError::Stopped(reason)) => Err(reason.into()),
            Err(ModelError::Failed(failure)) => Err(failure.into()),
        }
    }

    /// Every call gets its result, also those that never run.
    pub(super) async fn answer_calls(
        &mut self,
        reply: &Reply,
        repeats: &mut Repeats,
        meter: &Meter<'_>,
    ) -> Result<(), Stop> {
        let mut results = Vec::new();
        let mut going = Ok(());
        for call in &reply.turn.calls {
            going = going.and_then(|()| meter.check_clock());
            if let Some(recorded_limit) = self.model.stop_before(&call.id) {
                going = going.and(Err(recorded_limit.into()));
            }
            let record = if reply.finish != Finish::Complete {
                super::call::skipped(call, "the reply was cut short")
            } else if going.is_err() {
                super::call::skipped(call, "the run was stopped first")
            } else {
                let (record, after) = self.call(call, meter).await;
                self.note_drift(&record);
                going = after.and_then(|()| repeats.note(&record));
                record
            };
            results.push(ToolResult {
                call_id: call.id.clone(),
                text: self.env.journal().secrets().masked(record.observation.as_str()),
                is_error: record.outcome != CallOutcome::Ok,
            });
            self.emit(Event::CallFinished(record));
        }
        if !results.is_empty() && reply.finish != Finish::Discarded {
            self.history.push(Message::Results { results });
        }
        going
    }

    fn note_drift(&self, call: &CallRecord) {
        if let Some(recorded) = self.model.drift(&call.id, call.outcome) {
            let turn = self.env.journal().turns();
            self.emit(Event::Drifted(Drift {
                turn,
                tool: call.tool.clone(),
                recorded,
                replayed: call.outcome,
            }));
        }
    }
}
