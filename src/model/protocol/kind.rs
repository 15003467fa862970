//! The four model APIs that the proxy passes on.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::options::Provider;

/// A model API. The built-in agent speaks the first three, which are the [`Provider`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Protocol {
    /// Anthropic's Messages API.
    #[serde(rename = "anthropic")]
    Anthropic,
    /// OpenAI's Responses API.
    #[serde(rename = "openai")]
    Responses,
    /// OpenAI's Chat Completions.
    #[serde(rename = "openai-chat")]
    Chat,
    /// Google's Gemini API.
    #[serde(rename = "gemini")]
    Gemini,
}

impl Protocol {
    pub const ALL: [Self; 4] = [Self::Anthropic, Self::Responses, Self::Chat, Self::Gemini];

    /// Splits a value of `--model` into the protocol and the bare id, as for an external agent.
    pub fn of_model(name: &str) -> (Self, &str) {
        match name.strip_prefix("gemini/") {
            Some(id) => (Self::Gemini, id),
            None => {
                let (provider, id) = Provider::of_model(name);
                (provider.into(), id)
            }
        }
    }

    /// The path to add to the vendor's base URL.
    pub fn path(self) -> &'static str {
        match self {
            Self::Anthropic => Provider::Anthropic.path(),
            Self::Responses => Provider::OpenAi.path(),
            Self::Chat => Provider::OpenAiChat.path(),
            Self::Gemini => "/v1beta/models",
        }
    }

    pub fn is_openai(self) -> bool {
        matches!(self, Self::Responses | Self::Chat)
    }

    /// Whether one URL and one key serve both protocols.
    pub fn has_vendor_of(self, other: Self) -> bool {
        self == other || (self.is_openai() && other.is_openai())
    }
}

impl From<Provider> for Protocol {
    fn from(provider: Provider) -> Self {
        match provider {
            Provider::Anthropic => Self::Anthropic,
            Provider::OpenAi => Self::Responses,
            Provider::OpenAiChat => Self::Chat,
        }
    }
}

/// As the prefix of `--model` spells it.
impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::record::wire_name(self))
    }
}
