//! Classifies the errors of the network and of model servers by what nano should do about them.

use std::error::Error;
use std::time::{Duration, SystemTime};

use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::text;

const OVERFLOW_CODES: [&str; 3] =
    ["context_length_exceeded", "exceed_context_size_error", "request_too_large"];
const OVERFLOW_PHRASES: [&str; 15] = [
    "prompt is too long",
    "input is too long",
    "input tokens exceed the configured limit",
    "maximum context length",
    "exceeds the context window",
    "exceeds the available context size",
    "exceed context limit",
    "exceeds the maximum number of tokens allowed",
    "is longer than the model's context length",
    "maximum context limit",
    "maximum input length is",
    "maximum prompt length is",
    "input too long:",
    "too many input tokens",
    "reduce the length of the messages",
];
/// Each directly precedes the size of the window in some server's overflow message.
const BEFORE_WINDOW: [&str; 8] = [
    "tokens > ",
    "context length is ",
    "context length (",
    "limit of ",
    "limit is ",
    "context size (",
    "tokens allowed (",
    "prompt length is ",
];
const QUOTA_CODES: [&str; 5] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "billing_error",
    "organization_usage_limit_exceeded",
];
const QUOTA_PHRASES: [&str; 2] = ["credit balance is too low", "specified api usage limits"];

const REFUSAL_CODES: [&str; 5] = [
    "misalignment_policy_violation",
    "bio_policy",
    "cyber_policy",
    "content_policy_violation",
    "content_filter",
];
/// Matches the path of a field that differs between tasks, such as `tools.3` or `input[0]`.
const TASK_FIELD: &str = r"\b(messages|tools|input)(\.\d|\[\d)|schema|invalid.prompt";
/// Matches a parameter or an account setting that is the same in every request of a run.
const RUN_SETTING: &str = "thinking|effort|reasoning|max_(completion_|output_)?tokens|cache_control|\
    stream_options|retention|residency|organi[sz]ation|api.key|anthropic-(version|beta)|\
    support tool|tool.choice|(invalid|unknown|unsupported) model|model id";

/// The error from one attempt at a request.
#[derive(Clone, Debug)]
pub struct AttemptError {
    pub kind: ErrorKind,
    /// The message from the server or the network, not yet masked or shortened.
    pub cause: String,
    /// The wait that the server asked for.
    pub retry_after: Option<Duration>,
    /// Whether a retry can help, if that is known, as from the `x-should-retry` header.
    pub should_retry: Option<bool>,
    /// For how long the server sent only keep-alives. That counts as time spent on retries.
    pub kept_alive: Duration,
}

/// The category of a failed attempt, which decides whether it is retried and what advice is given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    RateLimited,
    Overloaded,
    /// A server error, or a reply that did not arrive whole.
    Broken,
    Unreachable,
    /// The request does not fit the context window, whose size the server may have named.
    Overflow {
        window: Option<u64>,
    },
    /// The server refused the key.
    Unauthorized,
    /// The account has no credit or quota left.
    Quota,
    /// No such model, or no such path.
    NotFound,
    /// The model takes tools only through the Responses API.
    NeedsResponses,
    Redirected,
    Certificate,
    /// The model does not reason, so it has no encrypted reasoning to include.
    NoReasoning,
    /// The vendor's safety policy stopped the reply.
    Refused,
    /// The server will not take this request.
    Rejected(Subject),
}

/// What the server objects to in a request that it rejects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    /// The prompt, the history or the tools.
    Task,
    /// A model flag, or a setting of the account.
    Setting,
    Unknown,
}

impl AttemptError {
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self {
            kind,
            cause: cause.into(),
            retry_after: None,
            should_retry: None,
            kept_alive: Duration::ZERO,
        }
    }

    pub fn broken(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Broken, cause)
    }

    pub fn of_network(error: &reqwest::Error) -> Self {
        // reqwest's own text holds the URL, which may hold credentials; its sources do not.
        let innermost = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let cause = innermost.map_or_else(|| "the request failed".into(), ToString::to_string);
        if cause.contains("certificate") {
            Self::new(ErrorKind::Certificate, cause)
        } else if error.is_connect() && error.is_timeout() {
            Self::new(ErrorKind::Unreachable, "cannot connect: timed out")
        } else if error.is_connect() {
            Self::new(ErrorKind::Unreachable, format!("cannot connect: {cause}"))
        } else {
            Self::broken(format!("the connection broke: {cause}"))
        }
    }

    /// Classifies a response whose status is not a success.
    pub fn of_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
        let report = match serde_json::from_slice(body) {
            Ok(body) => ErrorBody::of(&body),
            Err(_) => ErrorBody { message: body_summary(body), ..ErrorBody::default() },
        };
        let mut cause = report.describe(&format!("HTTP {status}"));
        if let Some(id) = header("request-id").or(header("x-request-id")) {
            cause.push_str(&format!(" (request {id})"));
        }
        let target = header("location").and_then(|url| reqwest::Url::parse(url).ok());
        if let Some(target) = target {
            cause = format!(
                "HTTP {status}, a redirect to {}",
                super::endpoint::without_credentials(&target)
            );
        }
        let milliseconds = header("retry-after-ms").and_then(|text| parse_retry_delay(text, 0.001));
        let retry_after = milliseconds.or_else(|| {
            let text = header("retry-after")?;
            let date =
                || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
            parse_retry_delay(text, 1.0).or_else(date)
        });
        let should_retry = header("x-should-retry").and_then(|text| text.parse().ok());
        Self { retry_after, should_retry, ..Self::new(report.kind(Some(status)), cause) }
    }

    /// The error that a body or an event holds, although the status was 200.
    pub fn in_event(event: &Value) -> Option<Self> {
        let error = &event["error"];
        let reported = error.as_object().is_some_and(|fields| !fields.is_empty())
            || error.as_str().is_some_and(|message| !message.is_empty())
            || event["type"] == "error"
            || event["object"] == "error";
        reported.then(|| {
            let report = ErrorBody::of(event);
            Self::new(report.kind(report.status), report.describe("an error inside the reply"))
        })
    }
}

fn parse_retry_delay(text: &str, seconds_each: f64) -> Option<Duration> {
    let amount = text.trim().parse::<f64>().ok().filter(|amount| *amount > 0.0)?;
    Some(Duration::from_secs_f64((amount * seconds_each).min(1e9)))
}

/// Extracts a message from a body that is not JSON: the title of an HTML page, or else the text.
pub fn body_summary(body: &[u8]) -> String {
    let page = String::from_utf8_lossy(body);
    let title = page.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    title.map_or(&*page, |(title, _)| title).trim().to_owned()
}

/// The message and the codes of an error response, read from any of the formats that servers use.
#[derive(Default)]
struct ErrorBody {
    message: String,
    /// Its type and codes, the most specific first.
    codes: Vec<String>,
    /// The request's field that the error is about, or an empty string.
    param: String,
    /// A numeric code, which some servers give in place of an HTTP status.
    status: Option<u16>,
}

impl ErrorBody {
    fn of(body: &Value) -> Self {
        // Gemini wraps its error in a list.
        let body = body.get(0).unwrap_or(body);
        let error = if body["error"].is_object() { &body["error"] } else { body };
        let message = [&error["message"], &body["error"], &body["detail"], body]
            .into_iter()
            .find_map(Value::as_str);
        let codes: Vec<_> = [&error["details"]["error_code"], &error["code"], &error["type"]]
            .into_iter()
            .filter_map(Value::as_str)
            .filter(|code| !code.is_empty() && *code != "error")
            .map(str::to_owned)
            .collect();
        let status = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        Self {
            message: message.map_or_else(|| body.to_string(), str::to_owned),
            codes,
            param: error["param"].as_str().unwrap_or_default().to_owned(),
            status: status.filter(|status| (400..600).contains(status)),
        }
    }

    fn describe(&self, what: &str) -> String {
        let code = self.codes.first().map(|code| format!(" ({})", text::one_line(code, 200)));
        let colon = if self.message.is_empty() { "" } else { ": " };
        format!("{what}{}{colon}{}", code.unwrap_or_default(), self.message)
    }

    fn kind(&self, status: Option<u16>) -> ErrorKind {
        let message = self.message.to_lowercase();
        let has = |codes: &[&str]| self.codes.iter().any(|code| codes.contains(&code.as_str()));
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let spent = self.codes.iter().any(|code| code.contains("spend_limit"));
        if spent || has(&QUOTA_CODES) || says(&QUOTA_PHRASES) {
            return ErrorKind::Quota;
        }
        if has(&REFUSAL_CODES) {
            return ErrorKind::Refused;
        }
        if self.param == "include" || says(&["encrypted content is not supported"]) {
            return ErrorKind::NoReasoning;
        }
        if status == Some(413)
            || (status != Some(429) && (has(&OVERFLOW_CODES) || says(&OVERFLOW_PHRASES)))
        {
            return ErrorKind::Overflow { window: window_in(&message) };
        }
        if says(&["function tools with reasoning_effort are not supported"]) {
            return ErrorKind::NeedsResponses;
        }
        if has(&["model_not_found"]) || says(&["is not a valid model"]) {
            return ErrorKind::NotFound;
        }
        match status.or_else(|| self.codes.iter().find_map(|code| usual_status(code))) {
            Some(300..=399) => ErrorKind::Redirected,
            Some(401 | 403) => ErrorKind::Unauthorized,
            Some(402) => ErrorKind::Quota,
            Some(404 | 405) => ErrorKind::NotFound,
            Some(429) => ErrorKind::RateLimited,
            Some(502..=504 | 529) => ErrorKind::Overloaded,
            Some(408 | 409 | 500..) | None => ErrorKind::Broken,
            Some(_) => ErrorKind::Rejected(self.subject()),
        }
    }

    fn subject(&self) -> Subject {
        let text = format!("{} {} {}", self.param, self.codes.join(" "), self.message);
        let text = text.to_lowercase();
        let names = |pattern| Regex::new(pattern).is_ok_and(|regex| regex.is_match(&text));
        // The task comes first, because a tool's name or schema can hold any word.
        if names(TASK_FIELD) {
            Subject::Task
        } else if names(RUN_SETTING) {
            Subject::Setting
        } else {
            Subject::Unknown
        }
    }
}

/// The status that an error has when it does not come inside a stream.
fn usual_status(code: &str) -> Option<u16> {
    Some(match code {
        "invalid_request_error" | "invalid_prompt" | "data_residency_mismatch" => 400,
        "authentication_error" | "invalid_api_key" => 401,
        "permission_error" => 403,
        "not_found_error" => 404,
        "rate_limit_error" | "rate_limit_exceeded" | "slow_down" => 429,
        "overloaded_error" | "server_is_overloaded" => 529,
        _ => return None,
    })
}

fn window_in(message: &str) -> Option<u64> {
    BEFORE_WINDOW.iter().find_map(|words| {
        let (_, rest) = message.split_once(words)?;
        let number = rest.split(|c: char| !c.is_ascii_digit() && c != ',').next()?;
        number.replace(',', "").parse().ok().filter(|window| *window > 0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_body_of_an_error_can_override_its_status() {
        for (status, body, kind) in [
            (401, "", ErrorKind::Unauthorized),
            (400, "bad request", ErrorKind::Rejected(Subject::Unknown)),
            (400, "max_tokens: 9 > 8", ErrorKind::Rejected(Subject::Setting)),
            (400, "tools.3.name: mcp__thinking!", ErrorKind::Rejected(Subject::Task)),
            (
                400,
                "The input token count (9) exceeds the maximum number of tokens allowed (8).",
                ErrorKind::Overflow { window: Some(8) },
            ),
            (500, "", ErrorKind::Broken),
            (529, "", ErrorKind::Overloaded),
            (429, "prompt is too long", ErrorKind::RateLimited),
            (429, r#"{"error": {"code": "insufficient_quota"}}"#, ErrorKind::Quota),
            (
                400,
                "prompt is too long: 9000 tokens > 8,192 maximum",
                ErrorKind::Overflow { window: Some(8192) },
            ),
        ] {
            let error = AttemptError::of_response(status, &HeaderMap::new(), body.as_bytes());
            assert_eq!(error.kind, kind, "{status} {body}");
        }
    }
}
