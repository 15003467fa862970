//! The agent loop, which takes turns until the model is done or something stops it.

use super::request::UnusableReplies;
use super::state::Agent;
use super::turn::RepeatedCalls;
use crate::hooks::HookTrigger;
use crate::meter::{Meter, Stop};
use crate::record::{Event, Finish, StopReason};

/// The first line of the message that passes the Stop hooks' feedback to the model.
pub const STOP_FEEDBACK: &str = "Stop hook feedback:";

/// Claude sometimes ends its turn with no content when text follows the results of its calls. Only
/// a new message makes it go on.
const CONTINUE: &str = "Go on with the task. If it is done, say so.";

impl Agent<'_> {
    /// Works on a prompt until the model ends its turn or something stops it. In every case the
    /// history stays valid for another prompt.
    pub async fn run(&mut self, prompt: &str, meter: &Meter<'_>) -> Stop {
        let stop = match self.work(prompt, meter).await {
            Ok(()) => StopReason::EndTurn.into(),
            Err(stop) => stop,
        };
        self.emit(Event::AgentStopped { stop_reason: stop.reason });
        stop
    }

    async fn work(&mut self, prompt: &str, meter: &Meter<'_>) -> Result<(), Stop> {
        self.submit_prompt(prompt, meter).await?;
        let mut repeats = RepeatedCalls::default();
        let mut stop_blocks = 0;
        let mut unusable = UnusableReplies::default();
        let mut is_first = true;
        loop {
            self.count_own_turn()?;
            meter.start_turn()?;
            let follows_notes = self.history.ends_with_notes();
            let reply = loop {
                let reply = self.next_reply(is_first, meter).await?;
                self.answer_calls(&reply, &mut repeats, meter).await?;
                if !unusable.must_ask_again(reply.finish, meter)? {
                    break reply;
                }
            };
            is_first = false;
            let more = match reply.finish {
                Finish::MaxTokens => return Err(StopReason::MaxTokens.into()),
                Finish::ContextFull => return Err(StopReason::ContextFull.into()),
                Finish::Refusal => return Err(StopReason::Refusal.into()),
                _ if !reply.turn.calls.is_empty() => continue,
                _ if follows_notes && reply.turn.is_empty() && !self.model.is_exhausted() => {
                    CONTINUE.to_owned()
                }
                _ => {
                    let feedback = self.stop_hook_feedback(&reply.turn.text, stop_blocks, meter);
                    let Some(feedback) = feedback.await? else { return Ok(()) };
                    stop_blocks += 1;
                    feedback
                }
            };
            self.emit(Event::Told { text: more.clone() });
            self.push_user_message(more);
        }
    }

    async fn submit_prompt(&mut self, prompt: &str, meter: &Meter<'_>) -> Result<(), Stop> {
        if let Some(source) = self.session_source.take() {
            self.start_session(source, meter).await?;
        }
        let trigger = if self.role.is_some() {
            HookTrigger::SubagentStart
        } else {
            self.env.withdraw_grants();
            HookTrigger::UserPromptSubmit { prompt }
        };
        let response = self.fire(trigger, meter).await?;
        self.context.extend(response.into_prompt_context(self.env.journal())?);
        self.prompt = prompt.to_owned();
        self.push_user_message(prompt.to_owned());
        Ok(())
    }

    /// Runs the Stop hooks. Returns their message for the model if they want the agent to continue.
    async fn stop_hook_feedback(
        &self,
        last_message: &str,
        blocks: u32,
        meter: &Meter<'_>,
    ) -> Result<Option<String>, Stop> {
        let response =
            self.fire(HookTrigger::Stop { active: blocks > 0, last_message }, meter).await?;
        let feedback = response.into_stop_feedback(blocks, self.env.journal());
        Ok(feedback.map(|feedback| format!("{STOP_FEEDBACK}\n{feedback}")))
    }
}
