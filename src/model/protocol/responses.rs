//! Requests and replies in OpenAI's Responses API. The server stores nothing, so every item is sent
//! back in each request.

use std::borrow::Cow;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use serde_json::{Value, json};

use super::calls::identifier;
use super::{
    Assembler, CallCollector, MAX_PARTS, PLACEHOLDER, ReplyState, RequestSettings, StreamStatus,
    check_for_error, is_blank, native, notes_after, or_placeholder, result_text, take, to_native,
};
use crate::json::{list, text_of};
use crate::message::{AssistantTurn, Message};
use crate::model::Request;
use crate::model::error::AttemptError;
use crate::model::options::Provider;
use crate::record::Finish;

const USAGE_FIELDS: [&str; 3] = ["input_tokens", "input_tokens_details", "output_tokens"];

/// The body of a request to the Responses API.
#[derive(Serialize)]
pub struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "str::is_empty")]
    instructions: &'a str,
    pub(super) input: Vec<Item<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a Value,
    /// A strict tool may have no optional field.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Item<'a> {
    Message {
        role: &'static str,
        content: Cow<'a, str>,
    },
    FunctionCall {
        call_id: &'a str,
        name: Cow<'a, str>,
        arguments: String,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Cow<'a, str>,
    },
    #[serde(untagged)]
    Native(&'a Value),
}

impl<'a> Body<'a> {
    pub fn new(settings: &'a RequestSettings, request: Request<'a>) -> Self {
        let tools = request.tools.iter().map(|tool| Tool {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.input_schema,
            strict: false,
        });
        Self {
            model: &settings.model,
            stream: true,
            store: false,
            include: settings.may_reason.load(Relaxed).then_some(["reasoning.encrypted_content"]),
            max_output_tokens: settings.max_output,
            reasoning: settings.effort.map(|effort| json!({"effort": effort})),
            tool_choice: (request.summary && !request.tools.is_empty()).then_some("none"),
            tools: tools.collect(),
            instructions: request.system,
            input: request.messages.iter().flat_map(items).collect(),
        }
    }
}

fn items(message: &Message) -> Vec<Item<'_>> {
    match message {
        Message::User { text } => {
            vec![Item::Message { role: "user", content: or_placeholder(text).into() }]
        }
        Message::Results { results } => results
            .iter()
            .map(|result| Item::FunctionCallOutput {
                call_id: &result.call_id,
                output: result_text(result),
            })
            .chain(
                notes_after(results)
                    .map(|text| Item::Message { role: "user", content: text.into() }),
            )
            .collect(),
        Message::Assistant(turn) => {
            if let Some(Value::Array(items)) = native(turn, Provider::OpenAi) {
                return items.iter().map(Item::Native).collect();
            }
            let text = (!is_blank(&turn.text) || turn.calls.is_empty()).then(|| Item::Message {
                role: "assistant",
                content: or_placeholder(&turn.text).into(),
            });
            let calls = turn.calls.iter().map(|call| Item::FunctionCall {
                call_id: &call.id,
                name: identifier(&call.name),
                arguments: call.input.to_string(),
            });
            text.into_iter().chain(calls).collect()
        }
    }
}

/// Assembles a reply from the Responses API.
#[derive(Default)]
pub struct ResponsesAssembler {
    items: Vec<Value>,
    finish: Finish,
}

impl ResponsesAssembler {
    fn record_response(
        &mut self,
        mut response: Value,
        state: &mut ReplyState<'_>,
    ) -> Result<(), AttemptError> {
        state.record_inclusive_usage(&response["usage"], USAGE_FIELDS);
        check_for_error(&response)?;
        match take(&mut response, "output") {
            // An item that was cut short has no `done` event, and is only here.
            Value::Array(output) if output.len() > self.items.len() => self.items = output,
            Value::Array(_) => {}
            _ => state.garbled |= self.items.is_empty(),
        }
        state.garbled |=
            self.items.len() > MAX_PARTS || self.items.iter().any(|item| !item["type"].is_string());
        state.status = StreamStatus::Closed;
        let reason = text_of(&response["incomplete_details"]["reason"]);
        self.finish = match (text_of(&response["status"]), reason) {
            ("completed" | "", _) => Finish::Complete,
            ("incomplete", "max_output_tokens") => Finish::MaxTokens,
            ("incomplete", "content_filter") => Finish::Refusal,
            ("incomplete", _) => Finish::Discarded,
            (status, _) => {
                return Err(AttemptError::broken(format!("the reply's status is `{status}`")));
            }
        };
        Ok(())
    }
}

impl Assembler for ResponsesAssembler {
    fn event(&mut self, mut event: Value, state: &mut ReplyState<'_>) -> Result<(), AttemptError> {
        check_for_error(&event)?;
        let kind = take(&mut event, "type");
        match text_of(&kind).strip_prefix("response.") {
            Some("output_text.delta") => state.show(&event["delta"]),
            Some("output_item.done") if self.items.len() <= MAX_PARTS => {
                self.items.push(take(&mut event, "item"));
            }
            Some(status @ ("completed" | "incomplete" | "failed")) => {
                let mut response = take(&mut event, "response");
                if let Value::Object(fields) = &mut response {
                    fields.entry("status").or_insert(status.into());
                }
                self.record_response(response, state)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn unstreamed(&mut self, reply: Value, state: &mut ReplyState<'_>) -> Result<(), AttemptError> {
        self.record_response(reply, state)?;
        let messages = self.items.iter().filter(|item| item["type"] == "message");
        messages.for_each(|message| state.show(&message_text(message).into()));
        Ok(())
    }

    fn finish(self: Box<Self>, mut calls: CallCollector<'_>) -> (AssistantTurn, Finish) {
        let mut text = String::new();
        let mut items = Vec::new();
        let mut finish = self.finish;
        for mut item in self.items {
            match text_of(&item["type"]) {
                "message" => {
                    if parts(&item).any(|part| part["type"] == "refusal") {
                        finish = Finish::Refusal;
                    }
                    let message_text = message_text(&item);
                    if is_blank(&message_text) {
                        continue;
                    }
                    text.push_str(if text.is_empty() { "" } else { "\n\n" });
                    text.push_str(&message_text);
                }
                "function_call" => {
                    if item["status"] == "incomplete" && finish == Finish::Complete {
                        finish = Finish::MaxTokens;
                    }
                    let arguments = item["arguments"].clone();
                    let call =
                        calls.add(text_of(&item["call_id"]), text_of(&item["name"]), arguments);
                    item["call_id"] = call.id.as_str().into();
                    item["name"] = identifier(&call.name).into();
                    if call.malformed.is_some() || is_blank(text_of(&item["arguments"])) {
                        item["arguments"] = call.input.to_string().into();
                    }
                }
                // With nothing stored, an id alone refers to nothing.
                "reasoning"
                    if item["encrypted_content"].is_null() && parts(&item).next().is_none() =>
                {
                    continue;
                }
                _ => {}
            }
            items.push(item);
        }
        // Reasoning is refused without the item that it led to.
        while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
        if items.is_empty() {
            items.push(json!({"type": "message", "role": "assistant", "content": PLACEHOLDER}));
        }
        let native = to_native(items.into(), Provider::OpenAi);
        (AssistantTurn { text, calls: calls.into_vec(), native }, finish)
    }
}

fn parts(item: &Value) -> impl Iterator<Item = &Value> {
    list(&item["content"]).iter()
}

fn message_text(message: &Value) -> String {
    let pieces = parts(message).flat_map(|part| [&part["text"], &part["refusal"]]);
    pieces.chain([&message["content"]]).map(text_of).collect()
}
