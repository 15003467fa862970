//! The command-line flags that choose and configure a model, and their parsers.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use serde::{Serialize, Serializer};

use super::price::Price;
use crate::duration;

const DEFAULT_MODEL: &str = "claude-haiku-5-5";
const MIN_THINKING_BUDGET: u64 = 1024;

/// Stands for a URL that is not stored, or not trusted. A client refuses it and asks for the URL.
pub(crate) const URL_PLACEHOLDER: &str = "URL";

/// The flags that choose a model.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
#[group(id = "model-options")]
pub struct Options {
    /// The model; providers are anthropic, openai, openai-chat and, with --agent, gemini [default: claude-haiku-5-5]
    #[arg(long, env = "NANO_MODEL", value_name = "[PROVIDER/]ID", help_heading = "Model")]
    model: Option<String>,

    /// The API's URL, in place of ANTHROPIC_BASE_URL or OPENAI_BASE_URL; it needs no key
    #[arg(long, value_name = "URL", help_heading = "Model")]
    pub(super) api_base: Option<String>,

    /// How hard the model should work [default: the model's own]
    #[arg(long, value_name = "LEVEL", help_heading = "Model")]
    pub(super) effort: Option<Effort>,

    /// adaptive, between-tools, off, or a budget in tokens [default: the model's own]
    #[arg(long, value_name = "MODE", help_heading = "Model")]
    #[serde(serialize_with = "serialize_text")]
    pub(super) thinking: Option<Thinking>,

    /// Dollars a million tokens; cached reads default to 0.1 x IN, cache writes to 1.25 x IN
    #[arg(long, value_name = "IN,OUT[,READ[,WRITE]]", help_heading = "Model")]
    #[serde(serialize_with = "serialize_text")]
    pub(super) price: Option<Price>,

    /// A YAML or JSON file with the prices and limits of models, in place of the built-in ones
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    #[serde(serialize_with = "serialize_path")]
    pub(super) prices: Option<PathBuf>,

    /// The model's window, such as 32768 or 200k; the history is compacted at four fifths of it
    #[arg(long, value_name = "TOKENS", value_parser = parse_tokens, help_heading = "Model")]
    pub(super) context_window: Option<u64>,

    /// The longest reply, thinking included
    #[arg(long, value_name = "TOKENS", value_parser = parse_tokens, help_heading = "Model")]
    pub(super) max_output_tokens: Option<u64>,

    /// How long to keep retrying one request; 0 for no retries [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = parse_wait, help_heading = "Model")]
    #[serde(serialize_with = "serialize_duration")]
    pub(super) retry_time: Option<Duration>,

    /// Retry a request after this long without a byte from the server [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = parse_idle, help_heading = "Model")]
    #[serde(serialize_with = "serialize_duration")]
    pub(super) idle_timeout: Option<Duration>,

    /// Send no cache_control, which some gateways to Anthropic's models refuse
    #[arg(long, help_heading = "Model")]
    pub(super) no_prompt_cache: bool,
}

impl Options {
    /// These options for a model at a URL that the user has yet to give.
    pub(crate) fn at_unknown_url(self) -> Self {
        Self { api_base: Some(URL_PLACEHOLDER.to_owned()), ..self }
    }

    /// The default options, for the model of this name.
    pub(crate) fn for_model(name: &str) -> Self {
        Self { model: Some(name.to_owned()), ..Self::default() }
    }

    /// The model that the user named. An empty name counts as unset, because CI systems often set
    /// variables to an empty value.
    pub(super) fn named_model(&self) -> Option<&str> {
        self.model.as_deref().map(str::trim).filter(|name| !name.is_empty())
    }

    pub(super) fn model(&self) -> (Provider, &str) {
        Provider::of_model(self.model_name())
    }

    /// The value of `--model`, or its default.
    pub(crate) fn model_name(&self) -> &str {
        self.named_model().unwrap_or(DEFAULT_MODEL)
    }

    pub(super) fn with_model(&self, name: String) -> Self {
        Self { model: Some(name), ..self.clone() }
    }

    pub(crate) fn has_effort(&self) -> bool {
        self.effort.is_some()
    }

    /// The first given flag that shapes the requests of the built-in agent, apart from `--effort`.
    pub(crate) fn request_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--thinking", self.thinking.is_some()),
            ("--context-window", self.context_window.is_some()),
            ("--max-output-tokens", self.max_output_tokens.is_some()),
            ("--no-prompt-cache", self.no_prompt_cache),
        ];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }
}

/// The API through which a model is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// The Messages API.
    Anthropic,
    /// The Responses API.
    OpenAi,
    /// Chat Completions.
    OpenAiChat,
}

impl Provider {
    pub const ALL: [Self; 3] = [Self::Anthropic, Self::OpenAi, Self::OpenAiChat];

    /// Splits a value of `--model` into the provider and the bare id.
    pub(super) fn of_model(name: &str) -> (Self, &str) {
        let stated = name.split_once('/').and_then(|(prefix, id)| {
            let provider = Self::ALL.into_iter().find(|known| known.name() == prefix)?;
            Some((provider, id))
        });
        stated.unwrap_or((Self::implied_by(name), name))
    }

    pub(super) fn implied_by(id: &str) -> Self {
        if id.starts_with("gpt-") { Self::OpenAi } else { Self::Anthropic }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAi => "openai",
            Self::OpenAiChat => "openai-chat",
        }
    }

    /// The path to add to the base URL. OpenAI's base URL includes `/v1`, and Anthropic's does not.
    pub fn path(self) -> &'static str {
        match self {
            Self::Anthropic => "/v1/messages",
            Self::OpenAi => "/responses",
            Self::OpenAiChat => "/chat/completions",
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The reasoning effort that `--effort` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(super) enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

/// The thinking mode that `--thinking` asks for. It serializes as Anthropic's `thinking` field.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Thinking {
    Adaptive,
    BetweenTools,
    Disabled,
    Enabled { budget_tokens: u64 },
}

impl fmt::Display for Thinking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Adaptive => f.write_str("adaptive"),
            Self::BetweenTools => f.write_str("between-tools"),
            Self::Disabled => f.write_str("off"),
            Self::Enabled { budget_tokens } => write!(f, "{budget_tokens}"),
        }
    }
}

impl FromStr for Thinking {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, parse_tokens(text)) {
            ("adaptive", _) => Ok(Self::Adaptive),
            ("between-tools" | "between_tools", _) => Ok(Self::BetweenTools),
            ("off" | "disabled", _) => Ok(Self::Disabled),
            (_, Ok(budget_tokens @ MIN_THINKING_BUDGET..)) => Ok(Self::Enabled { budget_tokens }),
            _ => Err(format!(
                "write adaptive, between-tools, off, or a budget of at least \
                 {MIN_THINKING_BUDGET} tokens"
            )),
        }
    }
}

/// Serialises a value as its flag spells it.
pub(super) fn serialize_text<S: Serializer>(
    value: &Option<impl fmt::Display>,
    to: S,
) -> Result<S::Ok, S::Error> {
    value.as_ref().map(ToString::to_string).serialize(to)
}

/// A path need not be UTF-8.
fn serialize_path<S: Serializer>(path: &Option<PathBuf>, to: S) -> Result<S::Ok, S::Error> {
    serialize_text(&path.as_ref().map(|path| path.display()), to)
}

/// Serialises a duration as a flag spells it, such as `1m 30s`.
pub(crate) fn serialize_duration<S: Serializer>(
    time: &Option<Duration>,
    to: S,
) -> Result<S::Ok, S::Error> {
    serialize_text(&time.map(humantime::format_duration), to)
}

pub(super) fn parse_tokens(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let (digits, unit) = match (text.strip_suffix('k'), text.strip_suffix('m')) {
        (Some(digits), _) => (digits, 1_000),
        (_, Some(digits)) => (digits, 1_000_000),
        _ => (text.as_str(), 1),
    };
    match digits.parse::<u32>() {
        Ok(number @ 1..) => Ok(u64::from(number) * unit),
        _ => Err("write a number of tokens above zero, such as 8192 or 200k".into()),
    }
}

/// Parses a wait from zero to one day, such as `0`, `90`, `250ms` or `1m 30s`.
pub fn parse_wait(text: &str) -> Result<Duration, String> {
    duration::parse(text)
        .filter(|time| *time <= Duration::from_hours(24))
        .ok_or_else(|| "write a time of at most a day, such as 90, 250ms or 5m".into())
}

fn parse_idle(text: &str) -> Result<Duration, String> {
    match parse_wait(text)? {
        Duration::ZERO => {
            Err("every request would time out at once; write a time above zero".into())
        }
        time => Ok(time),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_from_zero_to_one_day() {
        for (text, seconds) in [
            ("0", Some(0)),
            ("5M", Some(300)),
            ("24h", Some(86_400)),
            ("86401", None),
            ("-1", None),
        ] {
            assert_eq!(parse_wait(text).ok(), seconds.map(Duration::from_secs), "{text}");
        }
        assert!(parse_idle("0").is_err());
    }
}
