//! `nano chat`.

mod approval;
mod commands;
mod keyboard;
mod screen;
mod signals;

use std::ops::ControlFlow;

use self::approval::UserApprover;
use self::keyboard::{Input, Keyboard};
use self::screen::Screen;
use self::signals::Signals;
use super::console::{self, DIM, Stream};
use super::exit::{CommandResult, Exit};
use super::flags::InPlaceFlags;
use super::runtime::Runtime;
use crate::chat::{self, Session, State};
use crate::message::Message;
use crate::meter::Stop;
use crate::model::Client;
use crate::policy::Mode;
use crate::record::{Failure, FailureKind, StopReason, wire_name};
use crate::text;
use crate::trial::ModelChoice;

/// Talk to the agent, in place, on the real files of a folder
///
/// A call that needs approval shows its diff or command and asks. The limits apply to each prompt.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano chat
  nano chat --resume
  nano chat --dir app --accept-edits --deny 'Read(.env)'")]
pub struct Args {
    #[command(flatten)]
    in_place: InPlaceFlags,
}

/// The state of the prompt between two lines.
struct Chat<'s, 'a> {
    session: &'s mut Session<'a>,
    keyboard: &'s Keyboard,
    screen: &'s Screen,
    signals: &'s Signals,
    /// What `/plan` goes back to.
    usual_mode: Mode,
    /// The worst that has happened to a prompt.
    worst: Exit,
}

pub fn main(args: Args) -> CommandResult {
    let turns = ModelChoice::Live(Client::new(&args.in_place.model)?);
    let state = State::locate();
    let runtime = Runtime::start(1)?;
    let mut context = args.in_place.context(&runtime)?;
    let (signals, screen) = (Signals::catch(&runtime)?, Screen::default());
    let keyboard = Keyboard::new(&state, context.secrets.clone(), signals.clone())?;
    let person = UserApprover { keyboard: &keyboard, screen: &screen, signals: &signals };
    let job = args.in_place.job(&turns, &state, &screen, &person)?;
    let about = format!(
        "{} in {}, sandbox {}",
        turns.info().id,
        job.folder.display(),
        context.host.info().tier
    );

    let mut exit = Exit::Success;
    let result = chat::work_in_place(&mut context, &job, |session| {
        let usual_mode =
            Some(session.mode()).filter(|mode| *mode != Mode::Plan).unwrap_or(Mode::Default);
        let mut chat = Chat {
            session,
            keyboard: &keyboard,
            screen: &screen,
            signals: &signals,
            usual_mode,
            worst: exit,
        };
        chat.greet(&about);
        let ended = chat.converse();
        // A person saw each error and carried on; a script learns of it only from the status.
        exit = if keyboard.is_terminal() { Exit::Success } else { chat.worst };
        if let Some(id) = chat.session.stored_id() {
            aside(format_args!("To go on: nano chat --resume={id}"));
        }
        ended.and(chat.session.accept_outside_changes())
    });
    match (signals.ending(), result.error) {
        (Some(signalled), failure) => {
            failure.into_iter().for_each(console::error);
            Ok(signalled)
        }
        (None, Some(failure)) => Err(failure.into()),
        (None, None) => Ok(exit),
    }
}

impl Chat<'_, '_> {
    fn greet(&self, about: &str) {
        if self.keyboard.is_terminal() {
            aside(format_args!(
                "{about}, mode {}. /help lists the commands.",
                wire_name(self.session.mode())
            ));
        }
        let messages = self.session.messages();
        if !messages.is_empty() {
            aside(format_args!("Resumed {}.", text::count(messages.len(), "message")));
        }
        if let Some(Message::Assistant(turn)) = messages.last() {
            aside(format_args!("The last reply: {}", text::one_line(&turn.text, 300)));
        }
    }

    fn converse(&mut self) -> Result<(), Failure> {
        let mut warned = false;
        while self.signals.ending().is_none() {
            let prompt = if self.session.mode() == Mode::Plan { "plan> " } else { "> " };
            let line = match self.keyboard.read(prompt) {
                Input::Line(line) => line,
                Input::Interrupt if !std::mem::replace(&mut warned, true) => {
                    aside("Press Ctrl-C again to leave.");
                    continue;
                }
                Input::Interrupt | Input::End => break,
            };
            warned = false;
            let line = line.trim();
            if line.is_empty() {
                continue;
            }
            self.keyboard.remember(line);
            if self.is_command(line) {
                if let ControlFlow::Break(ending) = self.run_command(line) {
                    return ending;
                }
            } else {
                let stop = self.signals.during(|interrupt| self.session.send(line, interrupt));
                self.explain(stop)?;
            }
        }
        Ok(())
    }

    /// Says why the agent stopped. `Err` if no later prompt could work.
    fn explain(&mut self, stop: Stop) -> Result<(), Failure> {
        self.screen.end_line();
        match (stop.reason, stop.failure) {
            (_, Some(failure)) if failure.kind == FailureKind::Sandbox => return Err(failure),
            (StopReason::EndTurn, _) => {}
            (StopReason::Interrupted, _) => aside("Interrupted."),
            (_, Some(failure)) => {
                console::error(failure);
                self.worst = Exit::Error;
            }
            (reason, None) => {
                aside(format_args!(
                    "Stopped by {}. Send another prompt to go on.",
                    wire_name(reason)
                ));
                self.worst = self.worst.max(Exit::Failed);
            }
        }
        Ok(())
    }
}

/// nano's own words, as against the model's, which alone go to stdout.
fn aside(message: impl std::fmt::Display) {
    Stream::Err.line(Stream::Err.paint(DIM, text::escape_for_log(&message.to_string())));
}
