//! The slash commands of `nano chat`, such as `/help`.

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

impl Chat<'_, '_> {
    /// Whether the line is a command. A prompt can also start with a slash, as a path or a skill's
    /// name.
    pub(super) fn is_command(&self, line: &str) -> bool {
        let Some(rest) = line.strip_prefix('/') else { return false };
        let is_word = rest.chars().all(|c| c.is_ascii_alphabetic());
        leading_command(line).is_some() || (is_word && !self.session.has_skill(rest))
    }

    /// Runs a slash command. `Break` ends the chat.
    pub(super) fn run_command(&mut self, command: &str) -> ControlFlow<Result<(), Failure>> {
        let done = match command {
            "/exit" | "/quit" => return ControlFlow::Break(Ok(())),
            "/clear" => self.session.clear().map(|()| aside("A new conversation.")),
            "/compact" => self.compact(),
            other => {
                self.run_local_command(other);
                Ok(())
            }
        };
        if done.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(done) }
    }

    /// Runs a command that cannot fail and does not call the model.
    fn run_local_command(&mut self, command: &str) {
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
                COMMANDS.iter().for_each(|(name, description)| {
                    Stream::Out.line(format_args!("{name:<9} {description}"))
                });
                Stream::Out.line("Ctrl-C interrupts the agent. A paste may have several lines.");
            }
            other => aside(explain_bad_command(other)),
        }
    }

    fn compact(&mut self) -> Result<(), Failure> {
        self.screen.show_working();
        let compacted = self.signals.during(|interrupt| self.session.compact(interrupt));
        self.screen.end_line();
        match compacted {
            Ok(true) => {}
            Ok(false) => aside("There is nothing to compact yet."),
            Err(stop) => self.explain(stop)?,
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
