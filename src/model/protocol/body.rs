//! Writing a request's body, with each message of a conversation encoded only once.

use std::cell::RefCell;

use super::{RequestSettings, anthropic, chat, responses};
use crate::message::Message;
use crate::model::Request;
use crate::model::options::Provider;

/// The JSON of the first messages of one conversation, whose messages are only ever appended.
#[derive(Default)]
pub(crate) struct EncodedMessages(RefCell<Prefix>);

#[derive(Default)]
struct Prefix {
    /// The provider and the model that it was written for.
    target: Option<(Provider, String)>,
    count: usize,
    /// The items of a JSON array, each with a comma before it.
    json: Vec<u8>,
}

impl RequestSettings {
    /// `encoded` belongs to the conversation that the request's messages are.
    pub(crate) fn body(
        &self,
        request: Request<'_>,
        encoded: &EncodedMessages,
    ) -> serde_json::Result<Vec<u8>> {
        let mut prefix = encoded.0.borrow_mut();
        let target = Some((self.provider, self.model.clone()));
        if prefix.target != target {
            *prefix = Prefix { target, ..Prefix::default() };
        }
        // A protocol may join adjacent messages, but never one to the reply before it.
        let new = request.messages.get(prefix.count..).unwrap_or_default();
        let last_reply = new.iter().rposition(|message| matches!(message, Message::Assistant(_)));
        let (settled, rest) = new.split_at(last_reply.map_or(0, |at| at + 1));
        prefix.json.extend(self.items(settled)?);
        prefix.count += settled.len();

        // The list of messages is the last field of each body.
        let mut body = self.whole_body(Request { messages: &[], ..request })?;
        body.truncate(body.len() - "]}".len());
        let is_empty = body.ends_with(b"[");
        let rest = self.items(rest)?;
        body.reserve(prefix.json.len() + rest.len() + 2);
        let parts = [&prefix.json, &rest].into_iter().filter(|part| !part.is_empty());
        for (index, part) in parts.enumerate() {
            body.extend_from_slice(&part[usize::from(is_empty && index == 0)..]);
        }
        body.extend(b"]}");
        Ok(body)
    }

    fn whole_body(&self, request: Request<'_>) -> serde_json::Result<Vec<u8>> {
        match self.provider {
            Provider::Anthropic => serde_json::to_vec(&anthropic::Body::new(self, request)),
            Provider::OpenAi => serde_json::to_vec(&responses::Body::new(self, request)),
            Provider::OpenAiChat => serde_json::to_vec(&chat::Body::new(self, request)),
        }
    }

    fn items(&self, messages: &[Message]) -> serde_json::Result<Vec<u8>> {
        let request = Request { system: "", tools: &[], messages, summary: false };
        let mut json = match self.provider {
            Provider::Anthropic => {
                serde_json::to_vec(&anthropic::Body::new(self, request).messages)
            }
            Provider::OpenAi => serde_json::to_vec(&responses::Body::new(self, request).input),
            Provider::OpenAiChat => serde_json::to_vec(&chat::Body::new(self, request).messages),
        }?;
        json.pop();
        json[0] = b',';
        Ok(if json.len() == 1 { Vec::new() } else { json })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::message::{AssistantTurn, ToolResult};

    #[test]
    fn a_growing_conversation_gives_the_same_bodies_as_one_encoded_whole() {
        let mut random = fastrand::Rng::with_seed(1);
        for provider in [Provider::Anthropic, Provider::OpenAi, Provider::OpenAiChat].repeat(20) {
            let settings = RequestSettings {
                provider,
                model: "m".to_owned(),
                effort: None,
                thinking: None,
                max_output: Some(9),
                cache: true,
                may_reason: AtomicBool::new(true),
            };
            let system = ["", "Be [brief"][random.usize(..2)];
            let encoded = EncodedMessages::default();
            let mut messages = Vec::new();
            for _ in 0..12 {
                let request = Request { system, tools: &[], messages: &messages, summary: false };
                let body = settings.body(request, &encoded).unwrap();
                assert_eq!(
                    str::from_utf8(&body),
                    str::from_utf8(&settings.whole_body(request).unwrap())
                );
                let text = ["", "a\"]}"][random.usize(..2)].to_owned();
                messages.push(match random.usize(..3) {
                    0 => Message::User { text },
                    1 => Message::Assistant(AssistantTurn { text, ..AssistantTurn::default() }),
                    _ => {
                        let result = ToolResult {
                            call_id: "c".into(),
                            notes: text.clone(),
                            text,
                            is_error: false,
                        };
                        Message::Results { results: vec![result; random.usize(..3)] }
                    }
                });
            }
        }
    }
}
