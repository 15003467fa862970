//! Requests and replies in OpenAI's Chat Completions API, including the variations of compatible
//! servers.

use std::borrow::Cow;

use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::calls::identifier;
use super::{
    Assembler, CallCollector, MAX_PARTS, ReplyState, RequestSettings, StreamStatus, append,
    check_for_error, is_blank, native, notes_after, or_placeholder, result_text, take, to_native,
};
use crate::json::text_of;
use crate::message::{AssistantTurn, Message};
use crate::model::Request;
use crate::model::error::AttemptError;
use crate::model::options::{Effort, Provider};
use crate::record::Finish;

const USAGE_FIELDS: [&str; 3] = ["prompt_tokens", "prompt_tokens_details", "completion_tokens"];

/// Without a limit, arguments that come as `{}`, `{}`, ... inside a string take quadratic time.
const MAX_PARSES: u32 = 256;

/// The finish reasons with which servers say that the model ended its turn.
const STOP_REASONS: [&str; 5] = ["stop", "stop_sequence", "end_turn", "eos", "eos_token"];
/// Parts of the finish reasons with which Gemini says that it dropped the model's call.
const BAD_CALL_REASONS: [&str; 4] =
    ["function_call_filter", "malformed", "unexpected_tool_call", "too_many_tool_calls"];

type Fields = Map<String, Value>;

/// The body of a request to Chat Completions.
#[derive(Serialize)]
pub struct Body<'a> {
    model: &'a str,
    stream: bool,
    stream_options: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_choice: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    pub(super) messages: Vec<WireMessage<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
enum Tool<'a> {
    Function { name: &'a str, description: &'a str, parameters: &'a Value },
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub(super) enum WireMessage<'a> {
    System {
        content: &'a str,
    },
    User {
        content: Cow<'a, str>,
    },
    Assistant {
        content: Option<&'a str>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<SentCall<'a>>,
        #[serde(flatten)]
        echo: Option<&'a Fields>,
    },
    Tool {
        tool_call_id: &'a str,
        content: Cow<'a, str>,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
pub(super) struct SentCall<'a> {
    id: &'a str,
    function: SentFunction<'a>,
    #[serde(flatten)]
    echo: Option<&'a Fields>,
}

#[derive(Serialize)]
struct SentFunction<'a> {
    name: Cow<'a, str>,
    arguments: String,
}

impl<'a> Body<'a> {
    pub fn new(settings: &'a RequestSettings, request: Request<'a>) -> Self {
        let tools = request.tools.iter().map(|tool| Tool::Function {
            name: &tool.name,
            description: &tool.description,
            parameters: &tool.input_schema,
        });
        // OpenAI's models refuse the old name of the cap, and other servers may know no other.
        let openai = is_openai_model(&settings.model);
        // Claude caches only when asked. This is how OpenRouter names it, and takes that request.
        let asks_to_cache = settings.cache && settings.model.contains("anthropic/");
        Self {
            model: &settings.model,
            stream: true,
            stream_options: json!({"include_usage": true}),
            max_tokens: settings.max_output.filter(|_| !openai),
            max_completion_tokens: settings.max_output.filter(|_| openai),
            reasoning_effort: settings.effort,
            cache_control: asks_to_cache.then(|| json!({"type": "ephemeral"})),
            tool_choice: (request.summary && !request.tools.is_empty()).then_some("none"),
            tools: tools.collect(),
            messages: wire_messages(request, openai || settings.model.contains("claude")),
        }
    }
}

/// Whether this is a name such as `gpt-6-luna` or `o3`, and not one such as `gpt-oss`.
fn is_openai_model(name: &str) -> bool {
    let version = name.strip_prefix("gpt-").or_else(|| name.strip_prefix('o'));
    version.is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit()))
}

/// `separates_notes` says that the model takes a user's message directly after results. Many chat
/// templates refuse one, so other models get each note inside its result.
fn wire_messages(request: Request<'_>, separates_notes: bool) -> Vec<WireMessage<'_>> {
    let mut wire_messages = Vec::with_capacity(request.messages.len() + 1);
    if !is_blank(request.system) {
        wire_messages.push(WireMessage::System { content: request.system });
    }
    for message in request.messages {
        match (message, wire_messages.last_mut()) {
            // Many chat templates insist that roles alternate.
            (Message::User { text }, Some(WireMessage::User { content })) => {
                content.to_mut().extend(["\n\n", text]);
            }
            (Message::User { text }, _) => {
                wire_messages.push(WireMessage::User { content: or_placeholder(text).into() })
            }
            (Message::Assistant(turn), _) => wire_messages.push(assistant_message(turn)),
            (Message::Results { results }, _) => {
                wire_messages.extend(results.iter().map(|result| WireMessage::Tool {
                    tool_call_id: &result.call_id,
                    content: if separates_notes || result.notes.is_empty() {
                        result_text(result)
                    } else {
                        format!("{}\n\n{}", result_text(result), result.notes).into()
                    },
                }));
                let notes = notes_after(results).filter(|_| separates_notes);
                wire_messages.extend(notes.map(|text| WireMessage::User { content: text.into() }));
            }
        }
    }
    wire_messages
}

fn assistant_message(turn: &AssistantTurn) -> WireMessage<'_> {
    let echo = native(turn, Provider::OpenAiChat).unwrap_or(&Value::Null);
    let calls = turn.calls.iter().enumerate().map(|(index, call)| SentCall {
        id: &call.id,
        function: SentFunction { name: identifier(&call.name), arguments: call.input.to_string() },
        echo: echo["calls"][index].as_object(),
    });
    WireMessage::Assistant {
        content: (!is_blank(&turn.text) || turn.calls.is_empty())
            .then(|| or_placeholder(&turn.text)),
        tool_calls: calls.collect(),
        echo: echo["message"].as_object(),
    }
}

/// Assembles a reply from Chat Completions.
#[derive(Default)]
pub struct ChatAssembler {
    text: String,
    calls: Vec<PartialCall>,
    /// Reasoning that the server wants to see again.
    echo: Fields,
    refused: bool,
    finish: Finish,
    /// Whether the server said that the model itself ended its turn.
    stopped: bool,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: Value,
    echo: Fields,
    /// How often the arguments were parsed to see whether they are whole.
    parses: u32,
}

impl PartialCall {
    /// Whether a delta goes on with this call. Servers leave out or repeat indices, ids and names.
    fn continues_with(&mut self, id: &str, name: &str, arguments: &Value) -> bool {
        if name.is_empty() || self.name.is_empty() {
            return true;
        }
        if name != self.name || (!id.is_empty() && id != self.id) {
            return false;
        }
        let opens = arguments.is_object() || text_of(arguments).trim_start().starts_with('{');
        if !opens {
            return true;
        }
        match &self.arguments {
            Value::String(text) if self.parses < MAX_PARSES && text.trim_end().ends_with('}') => {
                self.parses += 1;
                serde_json::from_str::<IgnoredAny>(text).is_err()
            }
            other => !other.is_object(),
        }
    }
}

impl ChatAssembler {
    /// A streamed `delta`, or the `message` of a plain reply. `None` if it makes no sense.
    fn add(&mut self, delta: Value, state: &ReplyState<'_>) -> Option<()> {
        let Value::Object(fields) = delta else { return delta.is_null().then_some(()) };
        for (field, value) in fields {
            match (field.as_str(), value) {
                (_, Value::Null) => {}
                ("content" | "refusal", piece @ Value::String(_)) => {
                    self.refused |= field == "refusal" && piece != "";
                    self.add_text(&piece, state);
                }
                ("content", Value::Array(parts)) => {
                    parts.iter().for_each(|part| self.add_text(&part["text"], state))
                }
                ("tool_calls", Value::Array(calls)) => {
                    calls.into_iter().try_for_each(|call| self.add_call(call))?
                }
                ("function_call", function) => self.add_call(json!({"function": function}))?,
                ("content" | "tool_calls", _) => return None,
                ("reasoning_content" | "reasoning", Value::String(piece)) => {
                    append(self.echo.entry(field).or_insert(Value::Null), &piece);
                }
                ("reasoning_details", Value::Array(details)) => {
                    let all = self.echo.entry(field).or_insert(json!([])).as_array_mut()?;
                    details.into_iter().for_each(|detail| add_detail(all, detail));
                }
                ("extra_content", extra) => drop(self.echo.insert(field, extra)),
                _ => {}
            }
        }
        Some(())
    }

    fn add_text(&mut self, piece: &Value, state: &ReplyState<'_>) {
        state.show(piece);
        self.text.push_str(text_of(piece));
    }

    fn add_call(&mut self, mut delta: Value) -> Option<()> {
        let [index, id, mut function, _] =
            ["index", "id", "function", "type"].map(|field| take(&mut delta, field));
        let Value::Object(others) = delta else { return None };
        let arguments = take(&mut function, "arguments");
        let index = index.as_u64();
        let id = text_of(&id);
        let name = text_of(&function["name"]);
        let at_index = |call: &PartialCall| index.is_none() || call.index == index;
        let by_id =
            self.calls.iter().rposition(|call| at_index(call) && !id.is_empty() && call.id == id);
        let open = by_id.or_else(|| self.calls.iter().rposition(at_index));
        let call = match open.filter(|&at| self.calls[at].continues_with(id, name, &arguments)) {
            Some(at) => &mut self.calls[at],
            None if self.calls.len() >= MAX_PARTS => return None,
            None => self.calls.push_mut(PartialCall { index, ..PartialCall::default() }),
        };
        for (known, sent) in [(&mut call.id, id), (&mut call.name, name)] {
            if known.is_empty() {
                known.push_str(sent);
            }
        }
        match arguments {
            Value::Null => {}
            Value::String(piece) if piece.is_empty() => {}
            Value::String(piece) => append(&mut call.arguments, &piece),
            whole => call.arguments = whole,
        }
        call.echo.extend(others.into_iter().filter(|(_, value)| !value.is_null()));
        Some(())
    }

    fn record_finish(
        &mut self,
        choice: &Value,
        state: &mut ReplyState<'_>,
    ) -> Result<(), AttemptError> {
        check_for_error(choice)?;
        // Gemini adds a detail after a colon, and OpenRouter keeps the vendor's reason apart.
        let reason = text_of(&choice["finish_reason"]).to_lowercase();
        let native_reason = text_of(&choice["native_finish_reason"]).to_lowercase();
        let is_bad_call =
            BAD_CALL_REASONS.iter().any(|bad| reason.contains(bad) || native_reason.contains(bad));
        self.finish = match reason.split(':').next().unwrap_or_default() {
            "" => return Ok(()),
            _ if is_bad_call => Finish::Discarded,
            "length" | "max_tokens" => Finish::MaxTokens,
            "model_length" | "model_context_window_exceeded" => Finish::ContextFull,
            "content_filter" | "refusal" | "safety" | "recitation" | "prohibited_content" => {
                Finish::Refusal
            }
            "pause_turn" => Finish::Discarded,
            reason @ ("error" | "abort" | "insufficient_system_resource") => {
                return Err(AttemptError::broken(format!(
                    "the server ended the reply with `{reason}`"
                )));
            }
            // The calls decide what happens next: some servers say `stop` after them.
            reason => {
                self.stopped |= STOP_REASONS.contains(&reason);
                self.finish
            }
        };
        state.status = StreamStatus::Complete;
        Ok(())
    }
}

/// OpenRouter streams each of its `reasoning_details` in pieces, and wants them back whole.
fn add_detail(details: &mut Vec<Value>, detail: Value) {
    let continued = details.last_mut().filter(|last| {
        last["type"] == detail["type"]
            && last["index"] == detail["index"]
            && detail["data"].is_null()
    });
    match (continued, detail) {
        (Some(Value::Object(last)), Value::Object(fields)) => {
            for (field, value) in fields {
                if matches!(field.as_str(), "text" | "summary") {
                    append(last.entry(field).or_insert(Value::Null), text_of(&value));
                } else if !value.is_null() && value != "" {
                    last.insert(field, value);
                }
            }
        }
        (_, detail) => details.push(detail),
    }
}

fn first_choice(chunk: &mut Value, state: &mut ReplyState<'_>) -> Result<Value, AttemptError> {
    state.record_inclusive_usage(&chunk["usage"], USAGE_FIELDS);
    check_for_error(chunk)?;
    Ok(chunk.pointer_mut("/choices/0").map(Value::take).unwrap_or_default())
}

impl Assembler for ChatAssembler {
    fn event(&mut self, mut chunk: Value, state: &mut ReplyState<'_>) -> Result<(), AttemptError> {
        let mut choice = first_choice(&mut chunk, state)?;
        state.garbled |= self.add(take(&mut choice, "delta"), state).is_none();
        self.record_finish(&choice, state)
    }

    /// Not every server gives a finish reason.
    fn done(&mut self, state: &mut ReplyState<'_>) {
        if !self.text.is_empty() || !self.calls.is_empty() {
            state.status = StreamStatus::Closed;
        }
    }

    fn unstreamed(
        &mut self,
        mut reply: Value,
        state: &mut ReplyState<'_>,
    ) -> Result<(), AttemptError> {
        let mut choice = first_choice(&mut reply, state)?;
        let mut message = take(&mut choice, "message");
        // Here each entry is a whole call, whatever its index says.
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
        for (index, call) in
            calls.into_iter().flatten().filter_map(Value::as_object_mut).enumerate()
        {
            call.insert("index".into(), index.into());
        }
        state.garbled |= message.is_null() || self.add(message, state).is_none();
        self.record_finish(&choice, state)
    }

    fn finish(self: Box<Self>, mut calls: CallCollector<'_>) -> (AssistantTurn, Finish) {
        let Self { finish, refused, stopped, .. } = *self;
        let mut echoes = Vec::new();
        for call in self.calls {
            calls.add(&call.id, &call.name, call.arguments);
            echoes.push(call.echo);
        }
        let wanted = !self.echo.is_empty() || echoes.iter().any(|echo| !echo.is_empty());
        let native =
            to_native(json!({"message": self.echo, "calls": echoes}), Provider::OpenAiChat)
                .filter(|_| wanted);
        let turn = AssistantTurn { text: self.text, calls: calls.into_vec(), native };
        let finish = match finish {
            _ if refused => Finish::Refusal,
            // An empty reply is an ending only if the server says so.
            Finish::Complete if turn.is_empty() && !stopped => Finish::Discarded,
            finish => finish,
        };
        (turn, finish)
    }
}
