//! Reads the user's input from a terminal, with editing and history, or from a pipe.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, IsTerminal};
use std::path::PathBuf;

use rustix::termios::{QueueSelector, tcflush};
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use super::signals::Signals;
use crate::chat::StateDir;
use crate::cli::console::{self, Stream};
use crate::secrets::Secrets;

const HISTORY_LINES: usize = 1000;

/// The result of reading one line from the user.
pub enum Input {
    Line(String),
    Interrupt,
    End,
}

/// A reader of the user's input lines.
pub struct Keyboard {
    /// `None` on a pipe.
    editor: Option<RefCell<DefaultEditor>>,
    signals: Signals,
    /// `None` if there is nowhere to save it, or saving has failed.
    history: Cell<Option<PathBuf>>,
    secrets: Secrets,
}

impl Keyboard {
    pub fn new(
        state: &StateDir,
        secrets: Secrets,
        signals: Signals,
    ) -> Result<Self, ReadlineError> {
        if !io::stdin().is_terminal() {
            return Ok(Self { editor: None, signals, history: Cell::default(), secrets });
        }
        // With stdout sent to a file, the prompt still belongs on the terminal.
        let config = Config::builder()
            .max_history_size(HISTORY_LINES)?
            .behavior(rustyline::Behavior::PreferTerm);
        let mut editor = DefaultEditor::with_config(config.build())?;
        let history = state.file("history").ok();
        if let Some(path) = history.as_ref().filter(|path| path.exists())
            && let Err(error) = editor.load_history(path)
        {
            console::warning(format_args!("cannot read {}: {error}", path.display()));
        }
        Ok(Self {
            editor: Some(RefCell::new(editor)),
            signals,
            history: Cell::new(history),
            secrets,
        })
    }

    pub fn is_terminal(&self) -> bool {
        self.editor.is_some()
    }

    pub fn read(&self, prompt: &str) -> Input {
        let input = match &self.editor {
            Some(editor) => self.signals.edit(|| read_edited(&mut editor.borrow_mut(), prompt)),
            None => self.signals.wait_for(read_piped),
        };
        input.unwrap_or(Input::End)
    }

    /// Asks a question. On a terminal, it first discards anything that was typed ahead.
    pub fn ask(&self, question: &str) -> Input {
        if self.is_terminal() {
            let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        } else {
            Stream::Err.line(question.trim_end());
        }
        self.read(question)
    }

    /// Adds a line to the input history, with secrets masked.
    pub fn remember(&self, line: &str) {
        let Some(mut editor) = self.editor.as_ref().map(RefCell::borrow_mut) else { return };
        let added = editor.add_history_entry(self.secrets.masked(line));
        let Some(path) = self.history.take() else { return };
        match added.and_then(|_| editor.append_history(&path)) {
            Ok(()) => self.history.set(Some(path)),
            Err(error) => console::warning(format_args!("cannot save {}: {error}", path.display())),
        }
    }
}

fn read_edited(editor: &mut DefaultEditor, prompt: &str) -> Input {
    match editor.readline(prompt) {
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
