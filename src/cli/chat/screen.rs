//! Shows streaming replies, tool calls and a status line in a chat.

use std::cell::{Cell, RefCell};

use crate::cli::console::{self, DIM, Stream};
use crate::cli::trajectory::{self, Trajectory};
use crate::record::{Event, EventLine, Observer};
use crate::text;

const STATUS_WIDTH: usize = 70;

/// An observer that prints a chat's replies and calls as they arrive.
#[derive(Default)]
pub struct Screen {
    /// The unfinished line of the current reply. On a terminal it has already been printed.
    line: RefCell<String>,
    /// Some of the reply that is arriving has been given to `text`.
    streamed: Cell<bool>,
    /// The last line is a status, which is erased before anything else is printed.
    has_status: Cell<bool>,
}

impl Screen {
    pub fn end_line(&self) {
        self.erase_status();
        if !self.line.borrow().is_empty() {
            self.text(0, "\n");
        }
        self.streamed.set(false);
    }

    pub fn show_working(&self) {
        self.show_status("working");
    }

    fn show_status(&self, status: &str) {
        if Stream::Err.is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb") {
            let status = Stream::Err.paint(DIM, text::one_line(status, STATUS_WIDTH));
            console::draw_status_line(&format!("  {status} ..."));
            self.has_status.set(true);
        }
    }

    fn erase_status(&self) {
        if self.has_status.take() {
            console::erase_status_line();
        }
    }
}

impl Observer for Screen {
    fn event(&self, line: &EventLine) {
        match &line.event {
            Event::Billed { .. } => return,
            Event::Replied { text, .. } if !self.streamed.get() => self.text(line.depth, text),
            _ => {}
        }
        self.end_line();
        // Do not repeat a prompt that the user just typed, but show a hook's feedback.
        if !matches!(&line.event, Event::Told { text } if !text.starts_with(crate::agent::STOP_FEEDBACK))
        {
            Trajectory::new(Stream::Err).event(line);
        }
        match &line.event {
            Event::CallStarted { tool, input, .. } => {
                self.show_status(&format!("{tool} {}", trajectory::main_input(tool, input)));
            }
            Event::Told { .. }
            | Event::CallFinished(_)
            | Event::Compacted(_)
            | Event::Retry { .. } => self.show_working(),
            _ => {}
        }
    }

    fn text(&self, depth: usize, piece: &str) {
        if depth > 0 {
            return;
        }
        self.erase_status();
        self.streamed.set(true);
        let mut line = self.line.borrow_mut();
        let live = Stream::Out.is_terminal();
        for part in piece.split_inclusive('\n') {
            line.push_str(part);
            if live {
                Stream::Out.write_verbatim(&text::without_controls(part));
            }
            // A log gets whole lines, because a CI workflow command can be detected and escaped
            // only in a whole line.
            if part.ends_with('\n') {
                let whole = std::mem::take(&mut *line);
                if !live {
                    Stream::Out.write(&text::escape_for_log(&whole));
                }
            }
        }
    }
}
