//! One turn: a reply from the model, and a result for each of its calls.

use std::time::Instant;

use serde_json::Value;

use super::call::skipped;
use super::state::Agent;
use crate::message::{Message, ToolResult};
use crate::meter::{Meter, Stop};
use crate::model::{Expected, Reply};
use crate::record::{CallOutcome, CallRecord, Drift, Event, Finish, StopReason, millis};

/// After this many identical calls with identical results in a row, the agent is stuck.
const MAX_REPEATED_CALLS: u32 = 8;

/// Counts identical tool calls in a row, to detect an agent that is stuck.
#[derive(Default)]
pub(super) struct RepeatedCalls {
    /// The tool, input and result of the last call.
    last: Option<(String, Value, String)>,
    count: u32,
}

impl RepeatedCalls {
    fn note(&mut self, call: &CallRecord) -> Result<(), Stop> {
        let this = Some((call.tool.clone(), call.input.clone(), call.observation.clone()));
        self.count = if this == self.last { self.count + 1 } else { 1 };
        self.last = this;
        if self.count < MAX_REPEATED_CALLS { Ok(()) } else { Err(StopReason::Stalled.into()) }
    }
}

impl Agent<'_> {
    /// Gets the next reply into the history, compacting first if that is needed. `is_first` says
    /// that the model has not yet done anything about the prompt.
    pub(super) async fn next_reply(
        &mut self,
        is_first: bool,
        meter: &Meter<'_>,
    ) -> Result<Reply, Stop> {
        // A subagent's prompt is the agent's own work, so its size is not the task's fault.
        let fits = is_first && self.role.is_none() && !self.history.can_shrink();
        let expected = Expected { fits, content: is_first };
        if self.history.can_shrink() && self.model.wants_compaction(self.context_tokens()) {
            self.compact(false, meter).await?;
        }
        loop {
            let started = Instant::now();
            let Some(reply) = self.ask(self.request(), expected, meter).await? else {
                if !self.history.can_shrink() {
                    self.explain_overflow();
                    return Err(StopReason::ContextFull.into());
                }
                self.compact_overflowed(meter).await?;
                continue;
            };
            self.record_request();
            let Reply { turn, finish, usage } = &reply;
            let duration_ms = millis(started.elapsed());
            self.emit(Event::Replied {
                text: turn.text.clone(),
                finish: *finish,
                usage: *usage,
                duration_ms,
            });
            // A discarded reply is not kept, so the same request is sent again. The API would
            // refuse a request that ends with a reply.
            if *finish != Finish::Discarded {
                self.history.push(Message::Assistant(turn.clone()));
                self.history.measure(usage.total_tokens());
            }
            return Ok(reply);
        }
    }

    /// Warns that a subagent's prompt, or the prompt with a summary, is already too long.
    fn explain_overflow(&self) {
        let tokens = self.context_tokens();
        self.env.journal().warn(format!(
            "the prompt, instructions and tools alone (about {tokens} tokens) do not fit the \
             model's context window; shorten them, or use a larger window"
        ));
    }

    /// Runs the calls in a reply. Every call gets a result, even one that is not run.
    pub(super) async fn answer_calls(
        &mut self,
        reply: &Reply,
        repeats: &mut RepeatedCalls,
        meter: &Meter<'_>,
    ) -> Result<(), Stop> {
        let mut results = Vec::new();
        let mut status = Ok(());
        for call in &reply.turn.calls {
            status = status.and_then(|()| meter.check_clock());
            if let Some(recorded_limit) = self.model.stop_before(&call.id) {
                status = status.and(Err(recorded_limit.into()));
            }
            let runs = reply.finish == Finish::Complete && status.is_ok();
            let handled = if runs {
                let handled;
                (handled, status) = self.call(call, meter).await;
                handled
            } else if reply.finish == Finish::Complete {
                skipped(call, "the run was stopped first").into()
            } else {
                skipped(call, "the reply was cut short").into()
            };
            let secrets = self.env.journal().secrets();
            results.push(ToolResult {
                call_id: call.id.clone(),
                text: secrets.masked(handled.record.observation.as_str()),
                is_error: handled.record.outcome != CallOutcome::Ok,
                notes: secrets.masked(handled.notes.join("\n\n")),
            });
            let record = handled.into_record();
            if runs {
                self.note_drift(&record);
                status = status.and_then(|()| repeats.note(&record));
            }
            self.emit(Event::CallFinished(record));
        }
        if !results.is_empty() && reply.finish != Finish::Discarded {
            self.history.push(Message::Results { results });
        }
        status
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
