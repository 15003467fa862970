//! Lines from a terminal, with editing and history, or from a pipe.

use std::cell::Cell;
use std::io::{self, BufRead, IsTerminal};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::termios::{OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use super::signals::Signals;
use crate::chat::State;
use crate::cli::console::{self, Stream};
use crate::secrets::Secrets;

const HISTORY_LINES: usize = 1000;
const END_BRACKETED_PASTE: &str = "\x1b[?2004l";

pub enum Input {
    Line(String),
    Interrupt,
    End,
}

pub struct Keyboard {
    /// `None` on a pipe.
    editor: Option<Arc<Mutex<DefaultEditor>>>,
    /// The terminal as it was before any line was edited.
    modes: Option<Termios>,
    signals: Signals,
    /// `None` if there is nowhere to save it, or saving has failed.
    history: Cell<Option<PathBuf>>,
    secrets: Secrets,
}

impl Keyboard {
    pub fn new(state: &State, secrets: Secrets, signals: Signals) -> Result<Self, ReadlineError> {
        if !io::stdin().is_terminal() {
            return Ok(Self {
                editor: None,
                modes: None,
                signals,
                history: Cell::default(),
                secrets,
            });
        }
        // With stdout sent to a file, the prompt still belongs on the terminal.
        let config = Config::builder()
            .max_history_size(HISTORY_LINES)?
            .behavior(rustyline::Behavior::PreferTerm);
        let mut editor = DefaultEditor::with_config(config.build())?;
        let history = state.place("history").ok();
        if let Some(path) = history.as_ref().filter(|path| path.exists())
            && let Err(error) = editor.load_history(path)
        {
            console::warning(format_args!("cannot read {}: {error}", path.display()));
        }
        let (editor, modes) = (Some(Arc::new(Mutex::new(editor))), tcgetattr(io::stdin()).ok());
        Ok(Self { editor, modes, signals, history: Cell::new(history), secrets })
    }

    pub fn is_terminal(&self) -> bool {
        self.editor.is_some()
    }

    pub fn read(&self, prompt: &str) -> Input {
        let (editor, prompt) = (self.editor.clone(), prompt.to_owned());
        let read = move || editor.map_or_else(read_piped, |editor| read_edited(&editor, &prompt));
        self.signals.wait_for(read).unwrap_or_else(|| {
            self.abandon_line();
            Input::End
        })
    }

    /// The line editor never returns to undo what it did to the terminal.
    fn abandon_line(&self) {
        let Some(modes) = &self.modes else { return };
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, modes);
        if Stream::Err.is_terminal() {
            Stream::Err.line(END_BRACKETED_PASTE);
        }
    }

    /// What was typed before the question was shown is no answer to it.
    pub fn ask(&self, question: &str) -> Input {
        if self.is_terminal() {
            let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        } else {
            Stream::Err.line(question.trim_end());
        }
        self.read(question)
    }

    pub fn remember(&self, line: &str) {
        let Some(Ok(mut editor)) = self.editor.as_deref().map(Mutex::try_lock) else { return };
        let added = editor.add_history_entry(self.secrets.masked(line));
        let Some(path) = self.history.take() else { return };
        match added.and_then(|_| editor.append_history(&path)) {
            Ok(()) => self.history.set(Some(path)),
            Err(error) => console::warning(format_args!("cannot save {}: {error}", path.display())),
        }
    }
}

fn read_edited(editor: &Mutex<DefaultEditor>, prompt: &str) -> Input {
    match editor.lock().unwrap_or_else(PoisonError::into_inner).readline(prompt) {
        Ok(line) => Input::Line(line),
        Err(ReadlineError::Interrupted) => Input::Interrupt,
        Err(ReadlineError::Eof) => Input::End,
        Err(error) => {
            console::error(format_args!("cannot read from the terminal: {error}"));
            Input::End
        }
    }
}

fn read_piped() -> Input {
    let mut line = Vec::new();
    match io::stdin().lock().read_until(b'\n', &mut line) {
        Ok(0) | Err(_) => Input::End,
        Ok(_) => {
            Input::Line(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').to_owned())
        }
    }
}
