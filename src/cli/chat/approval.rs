//! Asks the user whether a tool call may run.

use super::keyboard::{Input, Keyboard};
use super::screen::Screen;
use super::signals::Signals;
use crate::agent::{Answer, Approver, Question};
use crate::cli::console::{BOLD, DIM, Stream};
use crate::cli::{show, trajectory};
use crate::text::{count, escape_for_log, one_line};

const ERR: Stream = Stream::Err;
/// After this many lines the heading may have scrolled away.
const SCREEN_LINES: usize = 20;

/// An approver that shows each call to the user and reads the answer.
pub struct UserApprover<'a> {
    pub keyboard: &'a Keyboard,
    pub screen: &'a Screen,
    pub signals: &'a Signals,
}

impl Approver for UserApprover<'_> {
    fn approve(&self, question: &Question<'_>) -> Answer {
        self.screen.end_line();
        ERR.write(&describe(question));
        let rule = (question.rule)();
        let choices =
            match &rule {
                Some(rule) => {
                    ERR.line(ERR.paint(
                        DIM,
                        format!("  always adds {} until you leave", one_line(rule, 200)),
                    ));
                    "[y]es, [n]o or [a]lways"
                }
                None => "[y]es or [n]o",
            };
        loop {
            let line = match self.keyboard.ask(&format!("Allow? {choices}: ")) {
                Input::Line(line) => line,
                Input::End if !self.keyboard.is_terminal() => {
                    return Answer::No("the user gave no answer".to_owned());
                }
                Input::Interrupt | Input::End => {
                    self.signals.interrupt_work();
                    return Answer::No("the user interrupted".to_owned());
                }
            };
            let (word, rest) = line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
            match (word.to_lowercase().as_str(), rest.trim(), &rule) {
                ("y" | "yes", "", _) => return Answer::Yes,
                ("a" | "always", "", Some(rule)) => return Answer::Always(rule.clone()),
                ("n" | "no", "", _) => return Answer::No("the user said no".to_owned()),
                ("n" | "no", why, _) => return Answer::No(format!("the user said no: {why}")),
                // Asking a script again would consume lines that it meant as prompts.
                _ if !self.keyboard.is_terminal() && !word.is_empty() => {
                    return Answer::No(format!("the user said: {}", line.trim()));
                }
                _ => super::aside(format_args!(
                    "Answer {choices}. Words after a no go to the model."
                )),
            }
        }
    }
}

/// Formats the call in full, because the user cannot approve what is not shown.
fn describe(question: &Question<'_>) -> String {
    let tool = question.call.tool;
    let input = question.call.input;
    let reason = ERR.paint(DIM, format!("({})", one_line(question.reason, 200)));
    let heading = format!("{} {reason}\n", ERR.paint(BOLD, escape_for_log(tool)));
    let subject = trajectory::main_input(tool, input);
    let body = match (question.diff)().filter(|diff| !diff.is_empty()) {
        Some(diff) => show::diff(ERR, &diff),
        // The path alone would not say what is written.
        None if matches!(tool, "Write" | "Edit") => {
            trajectory::quoted(ERR, &format!("{input:#}"), "  ")
        }
        None => trajectory::quoted(ERR, &subject, "  "),
    };
    let lines = body.lines().count();
    if lines <= SCREEN_LINES {
        return heading + &body;
    }
    let tool = ERR.paint(BOLD, escape_for_log(tool));
    let subject = one_line(&subject, 100);
    format!("{heading}{body}{tool} {subject} ({} above)\n", count(lines, "line"))
}
