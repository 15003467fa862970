//! Which turn, or which fault, answers a request.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::http::{Ending, Filler, Response};
use super::replies::{self, Reply};
use super::rules::{Conversation, list, text};
use super::{Protocol, Request};

/// Only nano's request for a summary ends with this text.
const ASKS_FOR_SUMMARY: &str = "Reply with the summary alone, and call no tool.";
/// Begins each summary, and is followed by the script and the turn to go on with.
const SUMMARY: &str = "Scripted summary, resume at ";

#[derive(Default)]
pub struct Scripts {
    /// The prompt of each subagent, or the text that picks a main script; and the turns.
    scripts: Vec<(String, Vec<Value>)>,
    main_scripts: usize,
    pub window: Option<usize>,
    asked: HashMap<(usize, usize), usize>,
    /// A summary that is asked for over a log has no history to count.
    latest: (usize, usize),
}

impl Scripts {
    pub fn new(main: &[(&str, &[Value])]) -> Self {
        let mut scripts: Vec<_> =
            main.iter().map(|&(text, turns)| (text.to_owned(), turns.to_vec())).collect();
        let mut next = 0;
        while let Some((_, turns)) = scripts.get(next).cloned() {
            let calls = turns.iter().flat_map(|turn| list(&turn["calls"]));
            scripts.extend(calls.filter(|call| call["turns"].is_array()).map(|call| {
                (text(&call["input"]["prompt"]).to_owned(), list(&call["turns"]).to_vec())
            }));
            next += 1;
        }
        Self { scripts, main_scripts: main.len(), ..Self::default() }
    }

    /// The response, and whether to hold it.
    pub fn answer(&mut self, request: &Request, conversation: &Conversation) -> (Response, bool) {
        let texts = request.user_texts();
        let summarising = texts.last().is_some_and(|last| last.ends_with(ASKS_FOR_SUMMARY));
        if !summarising || conversation.replies > 0 {
            let (script, first) = self.start(texts.first().copied().unwrap_or(""));
            self.latest = (script, first + conversation.replies);
        }
        let (script, number) = self.latest;
        let reply = |turn| Reply { request, conversation, turn, id: format!("{script}x{number}") };
        if let Some(window) = self.window.filter(|window| request.text.len() / 4 > *window) {
            return (overflow(request.protocol(), window), false);
        }
        if summarising {
            let turn = json!({"text": format!("{SUMMARY}{script} {number} .")});
            let stated =
                self.scripts.get(script).and_then(|(_, it)| it.get(number)?.get("summary"));
            return (reply(stated.filter(|it| it.is_object()).unwrap_or(&turn)).response(), false);
        }
        let Some(turn) = self.scripts.get(script).and_then(|(_, turns)| turns.get(number)) else {
            let message = format!("the script has no turn {}", number + 1);
            return (replies::error(request.protocol(), 400, None, &message), false);
        };
        let asked = self.asked.entry(self.latest).or_default();
        *asked += 1;
        let response = match turn["faults"].get(*asked - 1).or(turn.get("fault")) {
            Some(fault) => with_fault(reply(fault.get("reply").unwrap_or(turn)), fault),
            None => reply(turn).response(),
        };
        (response, turn["hold"] == true)
    }

    fn start(&self, opening: &str) -> (usize, usize) {
        if let Some((_, rest)) = opening.rsplit_once(SUMMARY) {
            let mut numbers = rest.split(' ').map(|number| number.parse().unwrap());
            return (numbers.next().unwrap(), numbers.next().unwrap());
        }
        let (main, subagents) = self.scripts.split_at(self.main_scripts);
        let subagent = subagents.iter().position(|(prompt, _)| {
            opening.strip_suffix(prompt).is_some_and(|rest| rest.is_empty() || rest.ends_with('\n'))
        });
        let main = || main.iter().position(|(text, _)| opening.contains(text));
        (subagent.map(|index| index + self.main_scripts).or_else(main).unwrap_or(usize::MAX), 0)
    }
}

fn with_fault(reply: Reply<'_>, fault: &Value) -> Response {
    let protocol = reply.request.protocol();
    let mut response = reply.response();
    // Every call has arrived whole by now, so a careless client would run it.
    let unfinished = response.chunks.len().saturating_sub(match protocol {
        Protocol::Anthropic => 2,
        Protocol::Responses => 1,
        Protocol::Chat => 3,
    });
    match fault.as_str() {
        Some(name @ ("cut" | "stall")) => {
            response.chunks.truncate(unfinished);
            response.ending = if name == "cut" { Ending::Cut } else { Ending::Stalled };
        }
        Some("stream_error") => {
            response.chunks.truncate(unfinished);
            response.chunks.push(replies::stream_error(protocol).into_bytes());
        }
        Some("garbled") => response.chunks.insert(unfinished, b"data: {\"type\": ?\n\n".to_vec()),
        Some("overflow") => return overflow(protocol, 200_000),
        Some("quota") => {
            let anthropic = protocol == Protocol::Anthropic;
            let code =
                if anthropic { "enforced_spend_limit_reached" } else { "insufficient_quota" };
            return replies::error(protocol, 429, Some(code), "No money is left.");
        }
        Some(other) => panic!("no such fault: {other}"),
        None if fault.get("filler").is_some() => {
            let before = fault["before"].as_i64().unwrap_or(0);
            response.filler = Some(Filler {
                text: text(&fault["filler"]).to_owned(),
                before: before.rem_euclid(response.chunks.len() as i64) as usize,
                time: fault["seconds"].as_u64().map_or(Duration::MAX, Duration::from_secs),
            });
        }
        None if fault.get("reply").is_some() => {}
        None => return as_given(protocol, fault),
    }
    response
}

fn as_given(protocol: Protocol, fault: &Value) -> Response {
    let status = fault["status"].as_u64().unwrap_or(200) as u16;
    let mut response = match &fault["body"] {
        Value::Null => replies::error(protocol, status, None, text(&fault["message"])),
        Value::String(body) => Response::new(status, "text/plain", [body.clone()]),
        body => Response::new(status, "application/json", [body.to_string()]),
    };
    if fault["bytewise"] == true {
        response.chunks = response.chunks.concat().into_iter().map(|byte| vec![byte]).collect();
    }
    let headers = fault["headers"].as_object().into_iter().flatten();
    response.headers.extend(headers.map(|(name, value)| (name.clone(), text(value).to_owned())));
    response
}

fn overflow(protocol: Protocol, window: usize) -> Response {
    if protocol == Protocol::Anthropic {
        let message = format!("prompt is too long: {} tokens > {window} maximum", window + 1);
        return replies::error(protocol, 400, None, &message);
    }
    replies::error(protocol, 400, Some("context_length_exceeded"), "Your input is too large.")
}
