//! The three wire formats. Each writes a request from the one conversation type, borrowing the
//! history, and assembles a reply from events or from one JSON body.

mod anthropic;
mod calls;
mod chat;
mod responses;

use serde_json::Value;

pub use self::calls::Calls;
use super::fault::Fault;
use super::options::{Effort, Options, Provider, Thinking};
use super::{Progress, Request};
use crate::message::{AssistantTurn, ToolResult};
use crate::record::{Finish, Usage};

/// Stands in for an empty message, which the APIs refuse.
const NOTHING: &str = "(no content)";
/// The most blocks, items or calls in one reply.
const MOST_PARTS: usize = 1024;
/// Any input fits, with the blocks around it.
const DEEPEST_NATIVE: usize = calls::DEEPEST_INPUT + 8;

/// What every request of a run says besides the conversation.
pub struct Settings {
    pub provider: Provider,
    pub model: String,
    pub(super) effort: Option<Effort>,
    pub(super) thinking: Option<Thinking>,
    pub max_output: Option<u64>,
    cache: bool,
}

impl Settings {
    /// `listed` says that the catalog knows the model.
    pub fn new(options: &Options, listed: bool) -> Result<Self, String> {
        let (provider, model) = options.model();
        if model.is_empty() {
            return Err(format!("--model names a provider but no model; write {provider}/ID"));
        }
        let Options { mut effort, thinking, max_output_tokens: mut max_output, .. } = *options;
        match (provider, effort, thinking) {
            (Provider::Anthropic, Some(Effort::None | Effort::Minimal), _) => {
                return Err("Anthropic's lowest --effort is low; see also --thinking off".into());
            }
            (Provider::Anthropic, ..) => max_output = Some(anthropic::max_tokens(options, listed)?),
            (_, _, None) => {}
            (_, None | Some(Effort::None), Some(Thinking::Disabled)) => effort = Some(Effort::None),
            _ => {
                return Err(format!("{provider} sets thinking by --effort alone; drop --thinking"));
            }
        }
        let cache = !options.no_prompt_cache;
        Ok(Self { provider, model: model.to_owned(), effort, thinking, max_output, cache })
    }

    pub fn body(&self, request: Request<'_>) -> serde_json::Result<Vec<u8>> {
        match self.provider {
            Provider::Anthropic => serde_json::to_vec(&anthropic::Body::new(self, request)),
            Provider::OpenAi => serde_json::to_vec(&responses::Body::new(self, request)),
            Provider::OpenAiChat => serde_json::to_vec(&chat::Body::new(self, request)),
        }
    }

    pub fn assembler(&self) -> Box<dyn Assembler> {
        match self.provider {
            Provider::Anthropic => Box::<anthropic::Incoming>::default(),
            Provider::OpenAi => Box::<responses::Incoming>::default(),
            Provider::OpenAiChat => Box::<chat::Incoming>::default(),
        }
    }
}

/// Puts one reply together. It notes usage before it looks at anything else.
pub trait Assembler {
    fn event(&mut self, event: Value, reception: &mut Reception<'_>) -> Result<(), Fault>;

    /// The stream said `[DONE]`.
    fn done(&mut self, _reception: &mut Reception<'_>) {}

    /// A reply that was not streamed.
    fn whole(&mut self, reply: Value, reception: &mut Reception<'_>) -> Result<(), Fault>;

    fn finish(self: Box<Self>, calls: Calls<'_>) -> (AssistantTurn, Finish);
}

/// What is known of a reply in any protocol, while it arrives.
pub struct Reception<'a> {
    pub progress: &'a dyn Fn(Progress<'_>),
    pub stage: Stage,
    /// Not yet priced.
    pub usage: Option<Usage>,
    /// Some part could not be understood, so none can be trusted.
    pub garbled: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Open,
    /// The reply is whole, though its usage may follow.
    Whole,
    Closed,
}

impl<'a> Reception<'a> {
    pub fn new(progress: &'a dyn Fn(Progress<'_>)) -> Self {
        Self { progress, stage: Stage::Open, usage: None, garbled: false }
    }

    fn show(&self, text: &Value) {
        if let Some(text) = text.as_str() {
            (self.progress)(Progress::Text(text));
        }
    }

    /// OpenAI's input count includes the cached tokens, which nano's leaves out.
    fn note_inclusive_usage(&mut self, usage: &Value, [input, details, output]: [&str; 3]) {
        if usage.is_object() {
            let count = |value: &Value| value.as_u64().unwrap_or(0);
            let read = count(&usage[details]["cached_tokens"]);
            let written = count(&usage[details]["cache_write_tokens"]);
            self.usage = Some(Usage {
                input_tokens: count(&usage[input]).saturating_sub(read).saturating_sub(written),
                cache_read_tokens: read,
                cache_write_tokens: written,
                output_tokens: count(&usage[output]),
                cost_usd: None,
            });
        }
    }
}

fn no_error_in(event: &Value) -> Result<(), Fault> {
    Fault::within(event).map_or(Ok(()), Err)
}

/// Moves a field out. Indexing mutably would panic on anything but an object.
fn take(value: &mut Value, field: &str) -> Value {
    value.get_mut(field).map(Value::take).unwrap_or_default()
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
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

fn or_nothing(text: &str) -> &str {
    if is_blank(text) { NOTHING } else { text }
}

/// What `provider` wanted back of this turn, if it made it.
fn native(turn: &AssistantTurn, provider: Provider) -> Option<&Value> {
    let native = turn.native.as_ref().filter(|native| native.provider == provider.name())?;
    Some(&native.content)
}

/// `None` for what nests so deeply that a stored conversation could not be read again.
fn keep(content: Value, provider: Provider) -> Option<crate::message::ProviderContent> {
    (calls::depth(&content) <= DEEPEST_NATIVE)
        .then(|| crate::message::ProviderContent { provider: provider.name().to_owned(), content })
}

/// A result for the APIs that have no error flag.
fn flagged(result: &ToolResult) -> std::borrow::Cow<'_, str> {
    let text = or_nothing(&result.text);
    if result.is_error && !text.starts_with("Error") {
        format!("Error: {text}").into()
    } else {
        text.into()
    }
}
