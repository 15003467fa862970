//! One request to the model, made within the limits of the meter.

use super::state::Agent;
use crate::message::Message;
use crate::meter::{Meter, ModelCall, Stop};
use crate::model::{EncodedMessages, Expected, ModelError, Progress, Reply, Request};
use crate::record::{
    ContextLog, Failure, FailureKind, Finish, OfferedTool, ShownRequest, TextRole,
};

/// After this many discarded replies in a row, the trial is an API error.
const MAX_DISCARDED_REPLIES: u32 = 5;
/// The same for paused replies, of which a working API gives a few in a row.
const MAX_PAUSED_REPLIES: u32 = 10;

/// Counts the replies in a row after which the model had to be asked again. They are the API's
/// doing, so they must not end a trial as if the agent had reached a limit.
#[derive(Default)]
pub(super) struct UnusableReplies(u32);

impl UnusableReplies {
    /// Notes how a reply ended, and returns whether to ask again. Fails if that was needed too
    /// often, or if a cap forbids it.
    pub fn must_ask_again(&mut self, finish: Finish, meter: &Meter<'_>) -> Result<bool, Failure> {
        let (limit, fault) = match finish {
            Finish::Discarded => (MAX_DISCARDED_REPLIES, "empty, garbled or marked as invalid"),
            Finish::Paused => (MAX_PAUSED_REPLIES, "paused and not finished"),
            _ => {
                self.0 = 0;
                return Ok(false);
            }
        };
        self.0 += 1;
        if self.0 >= limit {
            let message = format!(
                "the API gave {} replies in a row that could not be used; the last was {fault}. \
                 Check the server, or run again later",
                self.0
            );
            return Err(Failure::new(FailureKind::Model, message));
        }
        meter.check_retry(&format!("the reply was {fault}")).map(|()| true)
    }
}

impl Agent<'_> {
    pub(super) fn request(&self) -> Request<'_> {
        Request {
            system: &self.system,
            tools: &self.tools,
            messages: self.history.messages(),
            summary: false,
        }
    }

    /// Records what the model was shown in the request that it has just answered.
    pub(super) fn record_request(&self) {
        let tools = self.tools.iter().map(|tool| OfferedTool {
            name: &tool.name,
            description: &tool.description,
            input_schema: &tool.input_schema,
        });
        let mut shown = ShownRequest {
            texts: vec![(TextRole::System, self.system.as_str())],
            tools: tools.collect(),
            results: Vec::new(),
        };
        let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
        for message in self.history.messages().rsplit(is_reply).next().unwrap_or_default() {
            match message {
                Message::User { text } => shown.texts.push((TextRole::User, text.as_str())),
                Message::Results { results } => {
                    shown
                        .texts
                        .extend(results.iter().map(|it| (TextRole::User, it.notes.as_str())));
                    shown.results.extend(results.iter().map(|it| it.text.as_str()));
                }
                Message::Assistant(_) => {}
            }
        }
        let mut log = self.env.journal().context();
        let unchanged = |text: &str| text.to_owned();
        match &self.role {
            None => log.add_request(ContextLog::MAIN, &shown, &unchanged),
            Some(role) => {
                log.add_request(&role.id, &shown, &unchanged);
                log.link(&role.id, &role.id);
            }
        }
    }

    /// Calls the model; no other function does. Returns `None` if the request does not fit the
    /// context window.
    pub(super) async fn ask(
        &self,
        request: Request<'_>,
        expected: Expected,
        meter: &Meter<'_>,
    ) -> Result<Option<Reply>, Stop> {
        let call = ModelCall::start(meter, self.env.journal(), self.depth()).await?;
        let progress = |progress: Progress<'_>| match progress {
            Progress::Text(piece) if !piece.is_empty() && !request.summary => {
                self.env.journal().stream(self.depth(), piece);
            }
            progress => call.note(progress),
        };
        // A request for a summary has other messages than the history.
        let of_summary = EncodedMessages::default();
        let encoded = if request.summary { &of_summary } else { &self.history.encoded };
        let replying = self.model.reply_expecting(request, encoded, expected, &progress);
        let reply = call.within_limits(replying).await?;
        drop(call);
        if !matches!(reply, Err(ModelError::Failed(_))) {
            meter.check_clock()?;
        }
        match reply {
            Ok(reply) => Ok(Some(reply)),
            Err(ModelError::Overflow) => Ok(None),
            Err(ModelError::Stopped(reason)) => Err(reason.into()),
            Err(ModelError::Failed(failure)) => Err(failure.into()),
        }
    }
}
