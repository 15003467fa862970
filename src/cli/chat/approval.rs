//! Asking the person whether a call may run.

use super::keyboard::{Input, Keyboard};
use super::screen::Screen;
use super::signals::Signals;
use crate::agent::{Answer, Approver, Question};
use crate::cli::console::{BOLD, DIM, Stream};
use crate::cli::{show, trajectory};
use crate::text::{count, escape_for_log, one_line};

const ERR: Stream = Stream::Err;
/// After this many lines the heading may have scrolled away.
const SCREENFUL: usize = 20;

pub struct Person<'a> {
    pub keyboard: &'a Keyboard,
    pub screen: &'a Screen,
    pub signals: &'a Signals,
}

impl Approver for Person<'_> {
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
                // A script that has lost its place must not have its next lines eaten.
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

/// All of the call is shown: nobody can approve what was cut.
fn describe(question: &Question<'_>) -> String {
    let (tool, input) = (question.call.tool, question.call.input);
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
    if lines <= SCREENFUL {
        return heading + &body;
    }
    let (tool, subject) = (ERR.paint(BOLD, escape_for_log(tool)), one_line(&subject, 100));
    format!("{heading}{body}{tool} {subject} ({} above)\n", count(lines, "line"))
}
