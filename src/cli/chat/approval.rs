//! Asking the person whether a call may run.

use super::keyboard::{Input, Keyboard};
use super::signals::Signals;
use crate::agent::{Answer, Approver, Question};
use crate::cli::console::{BOLD, DIM, Stream};
use crate::cli::{show, trajectory};
use crate::text::{harmless, one_line};

const ERR: Stream = Stream::Err;

pub struct Person<'a> {
    pub keyboard: &'a Keyboard,
    pub signals: &'a Signals,
}

impl Approver for Person<'_> {
    fn approve(&self, question: &Question<'_>) -> Answer {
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
                Input::End => return Answer::No("the user gave no answer".to_owned()),
                Input::Interrupt => {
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
    let heading = format!("{} {reason}\n", ERR.paint(BOLD, harmless(tool)));
    match (question.diff)() {
        Some(diff) => heading + &show::diff(ERR, &diff),
        None => heading + &trajectory::quoted(ERR, &trajectory::main_input(tool, input), "  "),
    }
}
