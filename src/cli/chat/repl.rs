//! The loop of `nano chat`, which reads a line and sends it as a prompt or runs it as a command.

use super::keyboard::{Input, Keyboard};
use super::screen::Screen;
use super::signals::Signals;
use crate::chat::{ContextUse, Session};
use crate::cli::console::{self, DIM, Stream};
use crate::cli::exit::Exit;
use crate::message::Message;
use crate::meter::Stop;
use crate::policy::Mode;
use crate::record::{Failure, FailureKind, StopReason, Usage, wire_name};
use crate::text;

const COMMANDS: [(&str, &str); 7] = [
    ("/clear", "Start a new conversation"),
    ("/compact", "Replace the history with a summary"),
    ("/context", "Tokens in the system prompt, the tool schemas and the history"),
    ("/cost", "Tokens and dollars so far"),
    ("/plan", "Switch plan mode, which only reads, on or off"),
    ("/help", "This list"),
    ("/exit", "Leave; so do Ctrl-D, and Ctrl-C twice"),
];

/// The state of an interactive chat between two lines of input.
pub(super) struct Chat<'s, 'a> {
    pub session: &'s mut Session<'a>,
    pub keyboard: &'s Keyboard,
    pub screen: &'s Screen,
    pub signals: &'s Signals,
    /// What `/plan` goes back to.
    pub usual_mode: Mode,
    /// The worst that has happened to a prompt.
    pub worst: Exit,
}

impl Chat<'_, '_> {
    pub fn greet(&self, about: &str) {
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

    pub fn converse(&mut self) -> Result<(), Failure> {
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
            match line {
                _ if !self.is_command(line) => {
                    let send = |interrupt: &_| self.session.send(line, interrupt);
                    let stop = self.signals.interruptible(send);
                    self.explain_stop(stop)?;
                }
                "/exit" | "/quit" => break,
                command => self.run_command(command)?,
            }
        }
        Ok(())
    }

    /// Says why the agent stopped. `Err` if no later prompt could work.
    fn explain_stop(&mut self, stop: Stop) -> Result<(), Failure> {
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

    /// Whether the line is a command. A prompt can also start with a slash, as a path or a skill's
    /// name.
    fn is_command(&self, line: &str) -> bool {
        let Some(rest) = line.strip_prefix('/') else { return false };
        let is_word = rest.chars().all(|c| c.is_ascii_alphabetic());
        leading_command(line).is_some() || (is_word && !self.session.has_skill(rest))
    }

    /// Runs a slash command. `Err` if no later prompt could work.
    fn run_command(&mut self, command: &str) -> Result<(), Failure> {
        match command {
            "/clear" => {
                self.session.clear();
                aside("A new conversation.");
            }
            "/compact" => self.compact()?,
            "/plan" => {
                let mode =
                    if self.session.mode() == Mode::Plan { self.usual_mode } else { Mode::Plan };
                self.session.set_mode(mode);
                aside(format_args!("The mode is {}.", wire_name(mode)));
            }
            "/cost" => Stream::Out.line(cost(self.session.usage())),
            "/context" => Stream::Out.line(context(&self.session.context_use())),
            "/help" => {
                COMMANDS.iter().for_each(|(name, description)| {
                    Stream::Out.line(format_args!("{name:<9} {description}"))
                });
                Stream::Out.line("Ctrl-C interrupts the agent. A paste may have several lines.");
            }
            other => aside(explain_bad_command(other)),
        }
        Ok(())
    }

    fn compact(&mut self) -> Result<(), Failure> {
        self.screen.show_working();
        let compacted = self.signals.interruptible(|interrupt| self.session.compact(interrupt));
        self.screen.end_line();
        match compacted {
            Ok(true) => {}
            Ok(false) => aside("There is nothing to compact yet."),
            Err(stop) => self.explain_stop(stop)?,
        }
        Ok(())
    }
}

fn leading_command(line: &str) -> Option<&str> {
    line.split_whitespace().next().filter(|word| COMMANDS.iter().any(|(name, _)| name == word))
}

/// Explains an unknown command, or one with text after it. Such a line is not sent as a prompt,
/// because the agent would then carry out `/plan the rewrite` with plan mode off.
fn explain_bad_command(line: &str) -> String {
    match (leading_command(line), text::nearest(line, COMMANDS.map(|(name, _)| name))) {
        (Some(command), _) => format!("Nothing was done: {command} goes on a line by itself."),
        (None, Some(nearest)) => format!("There is no {line}. Did you mean {nearest}?"),
        (None, None) => format!("There is no {line}. /help lists the commands."),
    }
}

fn cost(usage: Usage) -> String {
    let Usage { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, cost_usd } =
        usage;
    let dollars = cost_usd.map_or("price unknown".to_owned(), |cost| format!("${cost:.4}"));
    format!(
        "{dollars}: {input_tokens} tokens in, {cache_read_tokens} read from the cache, \
         {cache_write_tokens} written to it, {output_tokens} out"
    )
}

fn context(&ContextUse { system, tools, history, window }: &ContextUse) -> String {
    let total = system + tools + history;
    let share = window
        .map(|window| format!(" of {window} ({}%)", total.saturating_mul(100) / window.max(1)));
    format!(
        "system prompt {system:>7}\ntool schemas  {tools:>7}\nhistory       {history:>7}\n\
         about         {total:>7} tokens{}",
        share.unwrap_or_default()
    )
}

/// Prints nano's own words on stderr. Only the model's go to stdout.
pub(super) fn aside(message: impl std::fmt::Display) {
    Stream::Err.line(Stream::Err.paint(DIM, text::escape_for_log(&message.to_string())));
}
