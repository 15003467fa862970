//! What the hooks have reported of each call, until the transcript takes it.

use std::time::Instant;

use serde_json::Value;

use crate::record::{CallOutcome, CallRecord, millis};

/// The bytes of input and output that one trial's hooks may report.
const MAX_BYTES: usize = 128 << 20;
/// Every call counts as at least this large, which limits their number.
const MIN_CALL_BYTES: usize = 8 << 10;

/// The calls that were judged, and are not yet in the transcript.
#[derive(Default)]
pub(super) struct Ledger {
    calls: Vec<JudgedCall>,
    bytes: usize,
}

/// A call as its hooks described it.
pub(super) struct JudgedCall {
    /// The `agent_id` of the subagent that made it.
    pub subagent: Option<String>,
    pub record: CallRecord,
    pub has_ended: bool,
    started: Instant,
}

impl JudgedCall {
    /// `decision` has the input that a hook put in place of the call's own, or why it is denied.
    pub fn new(hook: &Value, decision: Result<Option<Value>, String>) -> Self {
        let text = |key: &str| hook[key].as_str().map(str::to_owned);
        let record = CallRecord {
            id: text("tool_use_id").unwrap_or_default(),
            tool: text("tool_name").unwrap_or_default(),
            input: hook["tool_input"].clone(),
            malformed: None,
            outcome: if decision.is_ok() { CallOutcome::Error } else { CallOutcome::Denied },
            observation: match &decision {
                Ok(_) => "The agent reported no end of this call.".to_owned(),
                Err(reason) => format!("Denied: {reason}"),
            },
            reason: decision.clone().err(),
            rewritten_input: decision.ok().flatten(),
            duration_ms: 0,
            subagent: Vec::new(),
        };
        Self { subagent: text("agent_id"), record, has_ended: false, started: Instant::now() }
    }

    /// Adds what only the hooks know to the record that the agent's requests gave.
    pub fn complete(self, call: &mut CallRecord) {
        let own = self.record;
        if call.outcome == CallOutcome::Skipped {
            call.observation = own.observation;
        }
        if call.outcome == CallOutcome::Skipped || own.outcome == CallOutcome::Denied {
            call.outcome = own.outcome;
        }
        call.reason = own.reason;
        call.rewritten_input = own.rewritten_input;
        call.duration_ms = own.duration_ms;
    }
}

impl Ledger {
    /// Counts a report of this size. Returns false once there have been too many.
    pub fn reserve(&mut self, bytes: usize) -> bool {
        self.bytes += bytes.max(MIN_CALL_BYTES);
        self.bytes <= MAX_BYTES
    }

    pub fn add(&mut self, call: JudgedCall) {
        self.calls.push(call);
    }

    pub fn end(&mut self, id: &str, outcome: CallOutcome, observation: String) {
        let is_running = |call: &&mut JudgedCall| {
            call.record.id == id && !call.has_ended && call.record.outcome.ran()
        };
        if let Some(call) = self.calls.iter_mut().rev().find(is_running) {
            self.bytes += observation.len();
            call.has_ended = true;
            call.record.outcome = outcome;
            call.record.observation = observation;
            call.record.duration_ms = millis(call.started.elapsed());
        }
    }

    pub fn take(&mut self, id: &str) -> Option<JudgedCall> {
        Some(self.calls.remove(self.calls.iter().position(|call| call.record.id == id)?))
    }

    /// Takes the records of the calls that `wanted` chooses, in the order that they were made.
    pub fn take_all(&mut self, wanted: impl Fn(&JudgedCall) -> bool) -> Vec<CallRecord> {
        self.calls.extract_if(.., |call| wanted(call)).map(|call| call.record).collect()
    }
}
