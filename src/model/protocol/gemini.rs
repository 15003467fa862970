//! Replies in Google's Gemini API. Only external agents use it, so nano writes no request in it.

use serde_json::Value;

use super::{Assembler, CallCollector, MAX_PARTS, ReplyState, StreamStatus, check_for_error, take};
use crate::json::text_of;
use crate::message::AssistantTurn;
use crate::model::error::AttemptError;
use crate::record::{Finish, Usage};

/// Assembles a reply from the Gemini API, where each streamed event is shaped like a whole reply.
#[derive(Default)]
pub struct GeminiAssembler {
    text: String,
    calls: Vec<Value>,
    finish: Finish,
}

/// The prompt's count includes the cached tokens, and the reply's leaves out the thinking.
fn usage_of(reported: &Value) -> Usage {
    let count = |field: &str| reported[field].as_u64().unwrap_or(0);
    let prompt = count("promptTokenCount").saturating_add(count("toolUsePromptTokenCount"));
    let cached = count("cachedContentTokenCount");
    Usage {
        input_tokens: prompt.saturating_sub(cached),
        cache_read_tokens: cached,
        cache_write_tokens: 0,
        output_tokens: count("candidatesTokenCount").saturating_add(count("thoughtsTokenCount")),
        cost_usd: None,
    }
}

impl Assembler for GeminiAssembler {
    fn event(&mut self, mut event: Value, state: &mut ReplyState<'_>) -> Result<(), AttemptError> {
        let usage = usage_of(&event["usageMetadata"]);
        if usage.total_tokens() > 0 {
            state.usage = Some(usage);
        }
        check_for_error(&event)?;
        let parts = event.pointer_mut("/candidates/0/content/parts").and_then(Value::as_array_mut);
        for part in parts.into_iter().flatten().filter(|part| part["thought"] != true) {
            state.show(&part["text"]);
            self.text.push_str(text_of(&part["text"]));
            match take(part, "functionCall") {
                Value::Null => {}
                call if self.calls.len() < MAX_PARTS => self.calls.push(call),
                _ => state.garbled = true,
            }
        }
        self.finish = match text_of(&event["candidates"][0]["finishReason"]) {
            _ if event["promptFeedback"]["blockReason"].is_string() => Finish::Refusal,
            "" => return Ok(()),
            "STOP" => Finish::Complete,
            "MAX_TOKENS" => Finish::MaxTokens,
            "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" => {
                Finish::Refusal
            }
            // `MALFORMED_FUNCTION_CALL`, or a reason newer than this code.
            _ => Finish::Discarded,
        };
        state.status = StreamStatus::Complete;
        Ok(())
    }

    fn unstreamed(&mut self, reply: Value, state: &mut ReplyState<'_>) -> Result<(), AttemptError> {
        self.event(reply, state)
    }

    fn finish(self: Box<Self>, mut calls: CallCollector<'_>) -> (AssistantTurn, Finish) {
        for mut call in self.calls {
            let arguments = take(&mut call, "args");
            calls.add(text_of(&call["id"]), text_of(&call["name"]), arguments);
        }
        (AssistantTurn { text: self.text, calls: calls.into_vec(), native: None }, self.finish)
    }
}
