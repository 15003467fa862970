//! Writes a cassette turn as a response of Google's Gemini API.

use serde_json::{Value, json};

use super::answer::Answer;
use crate::record::Finish;

pub fn response_body(answer: &Answer<'_>) -> Value {
    let turn = answer.turn;
    let text = (!turn.text.is_empty() || turn.calls.is_empty()).then(|| json!({"text": turn.text}));
    let calls = answer.calls().map(
        |(id, call)| json!({"functionCall": {"id": id, "name": call.tool, "args": call.input}}),
    );
    let finish_reason = match turn.finish {
        Finish::Complete | Finish::Paused => "STOP",
        Finish::MaxTokens | Finish::ContextFull => "MAX_TOKENS",
        Finish::Refusal => "SAFETY",
        Finish::Discarded => "MALFORMED_FUNCTION_CALL",
    };
    let content =
        json!({"role": "model", "parts": text.into_iter().chain(calls).collect::<Value>()});
    json!({
        "responseId": answer.id,
        "modelVersion": answer.model,
        "candidates": [{"index": 0, "content": content, "finishReason": finish_reason}],
        "usageMetadata": {
            "promptTokenCount": answer.input_tokens(),
            "candidatesTokenCount": answer.output_tokens(),
            "totalTokenCount": answer.total_tokens(),
        },
    })
}
