//! `nano chat`: a conversation with the agent, on the real files of a folder.

mod approval;
mod keyboard;
mod repl;
mod screen;
mod signals;

use self::approval::UserApprover;
use self::keyboard::Keyboard;
use self::repl::{Chat, aside};
use self::screen::Screen;
use self::signals::Signals;
use super::console;
use super::exit::{CommandResult, Exit};
use super::flags::InPlaceFlags;
use super::runtime::Runtime;
use crate::chat::{self, StateDir};
use crate::model::Client;
use crate::policy::Mode;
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

pub fn main(args: Args) -> CommandResult {
    let model = ModelChoice::Live(Client::new(&args.in_place.model)?);
    let state = StateDir::locate();
    let runtime = Runtime::start(1)?;
    let context = args.in_place.context(&runtime, &state)?;
    let signals = Signals::catch(&runtime)?;
    let screen = Screen::default();
    let keyboard = Keyboard::new(&state, context.secrets.clone(), signals.clone())?;
    let person = UserApprover { keyboard: &keyboard, screen: &screen, signals: &signals };
    let run = args.in_place.run(&model, &state, &screen, &person)?;
    let about = format!(
        "{} in {}, sandbox {}",
        model.info().id,
        run.checkout.folder.display(),
        context.host.info().tier
    );

    let mut exit = Exit::Success;
    let result = chat::run_in_place(&context, &run, |session| {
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
