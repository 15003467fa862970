//! Replies as they stream, between the lines of the trajectory.

use std::cell::{Cell, RefCell};

use crate::cli::console::Stream;
use crate::cli::trajectory::Trajectory;
use crate::record::{Event, EventLine, Observer};
use crate::text;

#[derive(Default)]
pub struct Screen {
    /// The line that is arriving. On a terminal it is on show already.
    line: RefCell<String>,
    /// Some of the reply that is arriving has been given to `text`.
    streamed: Cell<bool>,
}

impl Screen {
    pub fn end_line(&self) {
        if !self.line.borrow().is_empty() {
            self.text(0, "\n");
        }
        self.streamed.set(false);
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
        // The person has just typed it; a hook's words are the exception.
        if !matches!(&line.event, Event::Told { text } if !text.starts_with(crate::agent::STOP_FEEDBACK))
        {
            Trajectory::new(Stream::Err).event(line);
        }
    }

    fn text(&self, depth: usize, piece: &str) {
        if depth > 0 {
            return;
        }
        self.streamed.set(true);
        let (mut line, live) = (self.line.borrow_mut(), Stream::Out.is_terminal());
        for part in piece.split_inclusive('\n') {
            line.push_str(part);
            if live {
                Stream::Out.write(&text::without_controls(part));
            }
            // A log gets whole lines, since only a whole line can be told from a workflow command.
            if part.ends_with('\n') {
                let whole = std::mem::take(&mut *line);
                if !live {
                    Stream::Out.write(&text::harmless(&whole));
                }
            }
        }
    }
}
