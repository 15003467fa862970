//! A turn that is about to be written, and the helpers that the four writers share.

use serde_json::{Value, json};

use crate::model::{ScriptedCall, ScriptedTurn, estimate_tokens};

/// A turn, with what each protocol needs to write it.
pub(crate) struct Answer<'a> {
    pub model: &'a str,
    /// Names the turn in the ids of the reply and of its calls.
    pub id: String,
    pub turn: &'a ScriptedTurn,
    /// The size of the request, from which its tokens are estimated.
    pub request_bytes: usize,
}

impl Answer<'_> {
    /// Each call with its id.
    pub fn calls(&self) -> impl Iterator<Item = (String, &ScriptedCall)> {
        (1..)
            .zip(&self.turn.calls)
            .map(|(number, call)| (format!("call_{}_{number}", self.id), call))
    }

    pub(super) fn input_tokens(&self) -> u64 {
        self.turn.tokens.map_or_else(|| estimate_tokens(self.request_bytes), |it| it.input)
    }

    pub(super) fn output_tokens(&self) -> u64 {
        let calls = self.turn.calls.iter().map(|call| arguments(call).len());
        let estimate = || estimate_tokens(self.turn.text.len() + calls.sum::<usize>());
        self.turn.tokens.map_or_else(estimate, |tokens| tokens.output)
    }

    pub(super) fn total_tokens(&self) -> u64 {
        self.input_tokens().saturating_add(self.output_tokens())
    }
}

pub(super) fn arguments(call: &ScriptedCall) -> String {
    call.malformed.clone().unwrap_or_else(|| json!(call.input).to_string())
}

/// `object` with these fields added or replaced.
pub(super) fn with_fields(object: &Value, fields: Value) -> Value {
    let mut all = object.as_object().cloned().unwrap_or_default();
    if let Value::Object(fields) = fields {
        all.extend(fields);
    }
    all.into()
}

pub(super) fn unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}
