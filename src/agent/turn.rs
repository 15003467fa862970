//! One turn: a reply from the model, and a result for each of its calls.

use std::time::Instant;

use serde_json::Value;

use super::state::Agent;
use crate::message::{Message, ToolResult};
use crate::meter::{Meter, Stop};
use crate::model::Reply;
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
            // A discarded reply is not kept, so the same request is sent again. The API would
            // refuse a request that ends with a reply.
            if *finish != Finish::Discarded {
                self.history.push(Message::Assistant(turn.clone()));
                self.history.measure(usage.total_tokens());
            }
            return Ok(reply);
        }
    }

    /// Warns that the first request is already too long, which is not the agent's fault.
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
            let record = if reply.finish != Finish::Complete {
                super::call::skipped(call, "the reply was cut short")
            } else if status.is_err() {
                super::call::skipped(call, "the run was stopped first")
            } else {
                let (record, after) = self.call(call, meter).await;
                self.note_drift(&record);
                status = after.and_then(|()| repeats.note(&record));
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
