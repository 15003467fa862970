//! Requests and replies in Anthropic's Messages API.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::calls::identifier;
use super::{
    Assembler, CallCollector, MAX_PARTS, PLACEHOLDER, ReplyState, RequestSettings, StreamStatus,
    append, check_for_error, is_blank, native, notes_after, or_placeholder, reported_cost, take,
    to_native,
};
use crate::json::text_of;
use crate::message::{AssistantTurn, Message, ToolResult, ToolSpec};
use crate::model::Request;
use crate::model::error::AttemptError;
use crate::model::options::{Options, Provider, Thinking};
use crate::record::{Finish, Usage};

/// What Anthropic advises for agentic coding, since thinking counts as output.
const MAX_DEFAULT_OUTPUT: u64 = 128_000;
const UNKNOWN_MODEL_OUTPUT: u64 = 32_000;

/// Chooses `max_tokens`, which this API requires. `limit` is the most that the model allows, and
/// `window` is the context window if the user stated it.
pub fn max_tokens(
    options: &Options,
    limit: Option<u64>,
    window: Option<u64>,
) -> Result<u64, String> {
    let budget = match options.thinking {
        Some(Thinking::Enabled { budget_tokens }) => budget_tokens,
        _ => 0,
    };
    match options.max_output_tokens {
        Some(cap) if cap <= budget => {
            Err("thinking counts as output; make --max-output-tokens larger than --thinking".into())
        }
        Some(cap) => Ok(cap),
        None => {
            let usual = limit.unwrap_or(UNKNOWN_MODEL_OUTPUT).min(MAX_DEFAULT_OUTPUT);
            // Some servers refuse a cap that does not fit in the window beside the prompt.
            let room = window.map_or(usual, |window| (window / 5).clamp(1, usual));
            Ok(if budget < room { room } else { budget + room.min(8192) })
        }
    }
}

/// The body of a request to Anthropic's Messages API.
#[derive(Serialize)]
pub struct Body<'a> {
    model: &'a str,
    max_tokens: Option<u64>,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Thinking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
    /// Marks the end of the history, with no marker that moves through the messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Cache>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tools: &'a [ToolSpec],
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[Block<'a>; 1]>,
    pub(super) messages: Vec<WireMessage<'a>>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Cache {
    Ephemeral,
}

#[derive(Serialize)]
#[serde(tag = "role", content = "content", rename_all = "snake_case")]
pub(super) enum WireMessage<'a> {
    User(Vec<Block<'a>>),
    Assistant(Vec<Block<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Block<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Cache>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: Cow<'a, str>,
        input: &'a Value,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: &'a str,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    #[serde(untagged)]
    Native(&'a Value),
}

impl<'a> Block<'a> {
    fn text(text: &'a str) -> Self {
        Self::Text { text: or_placeholder(text).into(), cache_control: None }
    }

    fn result(result: &'a ToolResult) -> Self {
        let tool_use_id = identifier(&result.call_id);
        let content = or_placeholder(&result.text);
        Self::ToolResult { tool_use_id, content, is_error: result.is_error }
    }
}

impl<'a> Body<'a> {
    /// A request for a summary is like any other: a `tool_choice` would void the history's cache.
    pub fn new(settings: &'a RequestSettings, request: Request<'a>) -> Self {
        let cache_control = settings.cache.then_some(Cache::Ephemeral);
        // A marker of its own lets trials share the tools and the system prompt.
        let system = [Block::Text { text: request.system.into(), cache_control }];
        Self {
            model: &settings.model,
            max_tokens: settings.max_output,
            stream: true,
            thinking: settings.thinking,
            output_config: settings.effort.map(|effort| json!({"effort": effort})),
            cache_control,
            tools: request.tools,
            system: (!is_blank(request.system)).then_some(system),
            messages: wire_messages(request.messages),
        }
    }
}

fn wire_messages(messages: &[Message]) -> Vec<WireMessage<'_>> {
    let mut wire_messages = Vec::with_capacity(messages.len());
    for message in messages {
        let blocks = match message {
            Message::Assistant(turn) => {
                wire_messages.push(WireMessage::Assistant(assistant_blocks(turn)));
                continue;
            }
            Message::User { text } => vec![Block::text(text)],
            Message::Results { results } if results.is_empty() => continue,
            Message::Results { results } => {
                let notes = notes_after(results)
                    .map(|text| Block::Text { text: text.into(), cache_control: None });
                results.iter().map(Block::result).chain(notes).collect()
            }
        };
        match wire_messages.last_mut() {
            Some(WireMessage::User(earlier)) => earlier.extend(blocks),
            _ => wire_messages.push(WireMessage::User(blocks)),
        }
    }
    wire_messages
}

fn assistant_blocks(turn: &AssistantTurn) -> Vec<Block<'_>> {
    if let Some(Value::Array(blocks)) = native(turn, Provider::Anthropic) {
        return blocks.iter().map(Block::Native).collect();
    }
    let text = (!is_blank(&turn.text) || turn.calls.is_empty()).then(|| Block::text(&turn.text));
    let calls = turn.calls.iter().map(|call| Block::ToolUse {
        id: identifier(&call.id),
        name: identifier(&call.name),
        input: &call.input,
    });
    text.into_iter().chain(calls).collect()
}

/// Assembles a reply from Anthropic's Messages API.
#[derive(Default)]
pub struct MessagesAssembler {
    blocks: BTreeMap<u64, PartialBlock>,
    stop_reason: Value,
    /// Why the model refused, where the API says.
    explanation: String,
}

struct PartialBlock {
    block: Map<String, Value>,
    partial_json: String,
}

impl MessagesAssembler {
    fn start_block(&mut self, index: Option<u64>, block: Value, state: &mut ReplyState<'_>) {
        state.show(&block["text"]);
        match (index, block) {
            (Some(index), Value::Object(block))
                if block.get("type").is_some_and(Value::is_string)
                    && self.blocks.len() < MAX_PARTS
                    && !self.blocks.contains_key(&index) =>
            {
                self.blocks.insert(index, PartialBlock { block, partial_json: String::new() });
            }
            _ => state.garbled = true,
        }
    }

    /// `None` if the event is not as the API writes it.
    fn add_delta(&mut self, event: &Value, state: &ReplyState<'_>) -> Option<()> {
        let PartialBlock { block, partial_json } =
            self.blocks.get_mut(&event["index"].as_u64()?)?;
        let delta = &event["delta"];
        let mut extend = |field: &str| {
            append(block.entry(field).or_insert(Value::Null), delta[field].as_str()?);
            Some(())
        };
        match delta["type"].as_str()? {
            "text_delta" => extend("text").inspect(|()| state.show(&delta["text"]))?,
            "thinking_delta" => extend("thinking")?,
            "signature_delta" => drop(block.insert("signature".into(), delta["signature"].clone())),
            "input_json_delta" => partial_json.push_str(delta["partial_json"].as_str()?),
            _ => {}
        }
        Some(())
    }

    fn record_stop(&mut self, holder: &Value) -> Result<(), AttemptError> {
        if !holder["stop_reason"].is_null() {
            self.stop_reason = holder["stop_reason"].clone();
            self.explanation = text_of(&holder["stop_details"]["explanation"]).to_owned();
        }
        if self.stop_reason == "server_timeout" {
            return Err(AttemptError::broken("the server ran out of time for the reply"));
        }
        Ok(())
    }
}

/// Counts are cumulative, and one that is absent keeps its value.
fn record_usage(reported: &Value, state: &mut ReplyState<'_>) {
    let usage = state.usage.get_or_insert(Usage { cost_usd: None, ..Usage::default() });
    usage.cost_usd = reported_cost(reported).or(usage.cost_usd);
    for (field, count) in [
        ("input_tokens", &mut usage.input_tokens),
        ("cache_read_input_tokens", &mut usage.cache_read_tokens),
        ("cache_creation_input_tokens", &mut usage.cache_write_tokens),
        ("output_tokens", &mut usage.output_tokens),
    ] {
        *count = reported[field].as_u64().unwrap_or(*count);
    }
}

impl Assembler for MessagesAssembler {
    fn event(&mut self, mut event: Value, state: &mut ReplyState<'_>) -> Result<(), AttemptError> {
        record_usage(event.get("usage").unwrap_or(&event["message"]["usage"]), state);
        check_for_error(&event)?;
        match text_of(&event["type"]) {
            "content_block_start" => {
                let block = take(&mut event, "content_block");
                self.start_block(event["index"].as_u64(), block, state);
            }
            "content_block_delta" => state.garbled |= self.add_delta(&event, state).is_none(),
            "message_delta" => self.record_stop(&event["delta"])?,
            "message_stop" => state.status = StreamStatus::Closed,
            _ => {}
        }
        Ok(())
    }

    fn unstreamed(
        &mut self,
        mut reply: Value,
        state: &mut ReplyState<'_>,
    ) -> Result<(), AttemptError> {
        record_usage(&reply["usage"], state);
        check_for_error(&reply)?;
        match take(&mut reply, "content") {
            Value::Array(blocks) => {
                for (index, block) in (0..).zip(blocks) {
                    self.start_block(Some(index), block, state);
                }
            }
            _ => state.garbled = true,
        }
        self.record_stop(&reply)
    }

    fn finish(self: Box<Self>, mut calls: CallCollector<'_>) -> (AssistantTurn, Finish) {
        let mut text = String::new();
        let mut blocks = Vec::new();
        for PartialBlock { block, partial_json } in self.blocks.into_values() {
            let mut block = Value::Object(block);
            match text_of(&block["type"]) {
                "text" if is_blank(text_of(&block["text"])) => continue,
                "text" => {
                    text.push_str(if text.is_empty() { "" } else { "\n\n" });
                    text.push_str(text_of(&block["text"]));
                }
                // Thinking that was cut short has no signature, and would be refused.
                "thinking" if is_blank(text_of(&block["signature"])) => continue,
                "tool_use" => {
                    let arguments = if partial_json.is_empty() {
                        take(&mut block, "input")
                    } else {
                        partial_json.into()
                    };
                    let id = text_of(&block["id"]);
                    let id = if identifier(id) == id { id } else { "" };
                    let call = calls.add(id, text_of(&block["name"]), arguments);
                    block["id"] = call.id.as_str().into();
                    block["name"] = identifier(&call.name).into();
                    block["input"] = call.input.clone();
                }
                _ => {
                    if let Ok(input) = serde_json::from_str(&partial_json) {
                        block["input"] = input;
                    }
                }
            }
            blocks.push(block);
        }
        if blocks.last().is_none_or(|last| text_of(&last["type"]).ends_with("thinking")) {
            blocks.push(json!({"type": "text", "text": PLACEHOLDER}));
        }
        let calls = calls.into_vec();
        let finish = match self.stop_reason.as_str() {
            // An empty reply is an ending only if the server says so.
            None | Some("tool_use") if text.is_empty() && calls.is_empty() => Finish::Discarded,
            None | Some("end_turn" | "tool_use" | "stop_sequence") => Finish::Complete,
            Some("max_tokens") => Finish::MaxTokens,
            Some("model_context_window_exceeded") => Finish::ContextFull,
            Some("refusal") => Finish::Refusal,
            Some("pause_turn" | "compaction") => Finish::Paused,
            // `schema_enforcement_failed`, or a reason newer than this code.
            Some(_) => Finish::Discarded,
        };
        if text.is_empty() {
            text = self.explanation;
        }
        let native = to_native(blocks.into(), Provider::Anthropic);
        (AssistantTurn { text, calls, native }, finish)
    }
}
