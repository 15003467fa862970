//! The lines that start with a slash.

use std::ops::ControlFlow;

use super::{Chat, aside};
use crate::chat::ContextUse;
use crate::cli::console::Stream;
use crate::policy::Mode;
use crate::record::{Failure, Usage, wire_name};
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

/// A lone `/word`. A prompt may well start with a path, or with a skill's name and arguments.
pub fn named_by(line: &str) -> Option<&str> {
    let word = line.strip_prefix('/')?;
    word.chars().all(|c| c.is_ascii_alphabetic()).then_some(line)
}

impl Chat<'_, '_> {
    pub(super) fn obey(&mut self, command: &str) -> ControlFlow<Result<(), Failure>> {
        let done = match command {
            "/exit" | "/quit" => return ControlFlow::Break(Ok(())),
            "/clear" => self.session.clear().map(|()| aside("A new conversation.")),
            "/compact" => self.compact(),
            other => {
                self.answer(other);
                Ok(())
            }
        };
        if done.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(done) }
    }

    fn answer(&mut self, command: &str) {
        match command {
            "/plan" => {
                let mode =
                    if self.session.mode() == Mode::Plan { self.usual_mode } else { Mode::Plan };
                self.session.set_mode(mode);
                aside(format_args!("The mode is {}.", wire_name(mode)));
            }
            "/cost" => Stream::Out.line(cost(self.session.usage())),
            "/context" => Stream::Out.line(context(&self.session.context_use())),
            "/help" => {
                COMMANDS
                    .iter()
                    .for_each(|(name, job)| Stream::Out.line(format_args!("{name:<9} {job}")));
                Stream::Out.line("Ctrl-C interrupts the agent. A paste may have several lines.");
            }
            unknown => match text::nearest(unknown, COMMANDS.map(|(name, _)| name)) {
                Some(nearest) => {
                    aside(format_args!("There is no {unknown}. Did you mean {nearest}?"))
                }
                None => aside(format_args!("There is no {unknown}. /help lists the commands.")),
            },
        }
    }

    fn compact(&mut self) -> Result<(), Failure> {
        match self.signals.during(|interrupt| self.session.compact(interrupt)) {
            Ok(true) => {}
            Ok(false) => aside("There is nothing to compact yet."),
            Err(stop) => self.explain(stop)?,
        }
        Ok(())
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
