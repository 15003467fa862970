//! The wire formats of the model APIs. Each one assembles a reply from streamed events or from one
//! JSON body. Those that the built-in agent speaks also write a request that borrows the conversation.

mod anthropic;
mod body;
mod calls;
mod chat;
mod gemini;
mod kind;
mod responses;

use std::sync::atomic::AtomicBool;

use serde_json::Value;

pub(super) use self::anthropic::max_tokens;
pub(crate) use self::body::EncodedMessages;
pub use self::calls::CallCollector;
pub(crate) use self::kind::Protocol;
use super::error::AttemptError;
use super::options::{Effort, Options, Provider, Thinking};
use super::tap::Tap;
use super::{Catalog, Progress};
use crate::message::{AssistantTurn, ProviderContent, ToolResult};
use crate::record::{Finish, Usage};

/// Stands in for an empty message, which the APIs refuse.
const PLACEHOLDER: &str = "(no content)";
/// A higher cost for one request, in dollars, is in some other unit or is a mistake.
const MAX_REPORTED_COST: f64 = 10_000.0;
/// The most blocks, items or calls in one reply.
const MAX_PARTS: usize = 1024;
/// The deepest nesting of stored provider content: any tool input, plus the blocks around it.
const MAX_NATIVE_DEPTH: usize = calls::MAX_INPUT_DEPTH + 8;

/// The parameters that are the same in every request of a run.
pub struct RequestSettings {
    pub provider: Provider,
    pub model: String,
    pub(super) effort: Option<Effort>,
    pub(super) thinking: Option<Thinking>,
    pub max_output: Option<u64>,
    cache: bool,
    /// False once the catalog or the server has said that the model does not reason.
    pub(super) may_reason: AtomicBool,
}

impl RequestSettings {
    pub(crate) fn new(options: &Options, catalog: &Catalog) -> Result<Self, String> {
        let (provider, model) = options.model();
        if model.is_empty() {
            return Err(format!("--model names a provider but no model; write {provider}/ID"));
        }
        let Options { mut effort, thinking, max_output_tokens: mut max_output, .. } = *options;
        match (provider, effort, thinking) {
            (Provider::Anthropic, Some(Effort::None | Effort::Minimal), _) => {
                return Err("Anthropic's lowest --effort is low; see also --thinking off".into());
            }
            (Provider::Anthropic, ..) => {
                let window = options.context_window.or(catalog.stated(model).window);
                let limit = catalog.capabilities(model).max_output;
                max_output = Some(max_tokens(options, limit, window)?);
            }
            (_, _, None) => {}
            (_, None | Some(Effort::None), Some(Thinking::Disabled)) => effort = Some(Effort::None),
            _ => {
                return Err(format!("{provider} sets thinking by --effort alone; drop --thinking"));
            }
        }
        let cache = !options.no_prompt_cache;
        let may_reason = AtomicBool::new(catalog.capabilities(model).reasoning != Some(false));
        Ok(Self {
            provider,
            model: model.to_owned(),
            effort,
            thinking,
            max_output,
            cache,
            may_reason,
        })
    }

    pub fn assembler(&self) -> Box<dyn Assembler> {
        Protocol::from(self.provider).assembler()
    }
}

impl Protocol {
    pub(super) fn assembler(self) -> Box<dyn Assembler> {
        match self {
            Self::Anthropic => Box::<anthropic::MessagesAssembler>::default(),
            Self::Responses => Box::<responses::ResponsesAssembler>::default(),
            Self::Chat => Box::<chat::ChatAssembler>::default(),
            Self::Gemini => Box::<gemini::GeminiAssembler>::default(),
        }
    }
}

/// Builds one reply from a server's response. It records usage first, so that a reply that then
/// fails is still billed.
pub trait Assembler {
    /// Handles one streamed event.
    fn event(&mut self, event: Value, state: &mut ReplyState<'_>) -> Result<(), AttemptError>;

    /// Handles the `[DONE]` marker of a stream.
    fn done(&mut self, _state: &mut ReplyState<'_>) {}

    /// Handles a reply that was not streamed.
    fn unstreamed(&mut self, reply: Value, state: &mut ReplyState<'_>) -> Result<(), AttemptError>;

    fn finish(self: Box<Self>, calls: CallCollector<'_>) -> (AssistantTurn, Finish);
}

/// The state of a reply while it arrives, in the terms that all protocols share.
pub struct ReplyState<'a> {
    pub progress: &'a dyn Fn(Progress<'_>),
    pub status: StreamStatus,
    /// The tokens that the server has reported, and the cost only if it has reported that too.
    pub usage: Option<Usage>,
    /// Whether some part could not be understood, in which case the whole reply is discarded.
    pub garbled: bool,
    /// Gets the response's bytes too, if it is for an external agent.
    pub tap: Option<&'a Tap<'a>>,
}

/// How much of a streamed reply has arrived.
#[derive(Clone, Copy, PartialEq)]
pub enum StreamStatus {
    /// More content is expected.
    Open,
    /// The content is complete, but the usage may still follow.
    Complete,
    /// No more events are expected.
    Closed,
}

impl<'a> ReplyState<'a> {
    pub fn new(progress: &'a dyn Fn(Progress<'_>)) -> Self {
        Self { progress, status: StreamStatus::Open, usage: None, garbled: false, tap: None }
    }

    /// Reports a piece of the text of the reply as progress.
    fn show(&self, text: &Value) {
        if let Some(text) = text.as_str().filter(|text| !text.is_empty()) {
            (self.progress)(Progress::Text(text));
        }
    }

    /// OpenAI's input count includes the cached tokens, which nano's leaves out.
    fn record_inclusive_usage(&mut self, usage: &Value, [input, details, output]: [&str; 3]) {
        if usage.is_object() {
            let count = |value: &Value| value.as_u64().unwrap_or(0);
            let read = count(&usage[details]["cached_tokens"]);
            let written = count(&usage[details]["cache_write_tokens"]);
            let prompt = count(&usage[input]);
            // xAI counts reasoning tokens in the total, but not in the output.
            let beyond_prompt = count(&usage["total_tokens"]).saturating_sub(prompt);
            self.usage = Some(Usage {
                input_tokens: prompt.saturating_sub(read).saturating_sub(written),
                cache_read_tokens: read,
                cache_write_tokens: written,
                output_tokens: count(&usage[output]).max(beyond_prompt),
                cost_usd: reported_cost(usage),
            });
        }
    }
}

/// The dollars that a server says a request cost, as OpenRouter, Perplexity and xAI write them.
fn reported_cost(usage: &Value) -> Option<f64> {
    let amount = |path| usage.pointer(path)?.as_f64().filter(|amount| *amount >= 0.0);
    let charged = amount("/cost").or_else(|| amount("/cost/total_cost"));
    let charged = charged.or_else(|| Some(amount("/cost_in_usd_ticks")? / 1e10))?;
    // With the user's own key, OpenRouter charges only its fee, and the vendor bills the rest.
    let upstream = amount("/cost_details/upstream_inference_cost");
    let total = charged + upstream.filter(|_| usage["is_byok"] == true).unwrap_or(0.0);
    (total <= MAX_REPORTED_COST).then_some(total)
}

fn check_for_error(event: &Value) -> Result<(), AttemptError> {
    AttemptError::in_event(event).map_or(Ok(()), Err)
}

/// Moves a field out. Indexing mutably would panic on anything but an object.
fn take(value: &mut Value, field: &str) -> Value {
    value.get_mut(field).map(Value::take).unwrap_or_default()
}

/// Appends a streamed piece to a string, which it starts if there is none.
fn append(text: &mut Value, piece: &str) {
    match text {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}

fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

fn or_placeholder(text: &str) -> &str {
    if is_blank(text) { PLACEHOLDER } else { text }
}

/// Returns the turn in `provider`'s own format, if that provider produced it.
fn native(turn: &AssistantTurn, provider: Provider) -> Option<&Value> {
    let native = turn.native.as_ref().filter(|native| native.provider == provider.name())?;
    Some(&native.content)
}

/// Wraps a turn in the provider's own format, to be sent back later. Returns `None` if it nests so
/// deeply that a stored conversation could not be read again.
fn to_native(content: Value, provider: Provider) -> Option<ProviderContent> {
    (calls::depth(&content) <= MAX_NATIVE_DEPTH)
        .then(|| ProviderContent { provider: provider.name().to_owned(), content })
}

/// The notes that go with these results, as the text of one message. Models are trained to distrust
/// instructions inside a tool's result, so the notes follow the last result as the user's words.
fn notes_after(results: &[ToolResult]) -> Option<String> {
    let noted = (1..).zip(results).filter(|(_, result)| !result.notes.is_empty());
    let notes = noted.map(|(number, result)| match results.len() {
        1 => result.notes.clone(),
        all => format!("About call {number} of {all}:\n{}", result.notes),
    });
    Some(Vec::from_iter(notes).join("\n\n")).filter(|text| !is_blank(text))
}

/// The text of a tool result for APIs that have no error flag: an error starts with `Error`.
fn result_text(result: &ToolResult) -> std::borrow::Cow<'_, str> {
    let text = or_placeholder(&result.text);
    if result.is_error && !text.starts_with("Error") {
        format!("Error: {text}").into()
    } else {
        text.into()
    }
}
