//! Stored conversations: one append-only JSONL file each, private to the user.

use std::cell::RefCell;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::state::{self, Resume, StateDir};
use crate::agent::HistoryChange;
use crate::message::{Message, ToolResult};
use crate::problem::Problem;
use crate::record;
use crate::text;

const VERSION: u32 = 1;
const SIZE_LIMIT: u64 = 1 << 30;

/// One line of a conversation's file.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Line {
    /// The first line.
    Conversation {
        version: u32,
        folder: String,
        started_at: String,
    },
    /// The messages that follow were made with this model, system prompt and tools.
    Shown {
        digest: String,
    },
    Message {
        message: Message,
    },
    /// A compaction: the history starts again.
    Cleared,
    #[serde(other)]
    Unknown,
}

/// One conversation with the agent, which is stored message by message.
pub struct Conversation {
    pub id: String,
    state: StateDir,
    /// The checkout that it is about.
    folder: PathBuf,
    /// `Err` if there is nowhere to store it.
    path: Result<PathBuf, String>,
    /// The stored messages, each with its [`Line::Shown`] digest, until a history takes them.
    messages: Vec<(Message, String)>,
    /// The digest in the last [`Line::Shown`] that was read.
    shown: String,
    /// Lines that go before the next one, so that a conversation with no message leaves no file.
    pending: RefCell<Vec<Line>>,
    /// `None` before the first write; `Err` after a failed one, since nothing after a gap could be resumed.
    file: RefCell<Option<io::Result<File>>>,
}

impl Conversation {
    pub fn new(state: &StateDir, folder: &Path) -> Self {
        let id = record::new_id();
        let header = Line::Conversation {
            version: VERSION,
            folder: folder.display().to_string(),
            started_at: record::timestamp(),
        };
        Self {
            path: state.conversations(folder).map(|stored| stored.join(format!("{id}.jsonl"))),
            id,
            state: state.clone(),
            folder: folder.to_owned(),
            messages: Vec::new(),
            shown: String::new(),
            pending: RefCell::new(vec![header]),
            file: RefCell::default(),
        }
    }

    /// A new conversation about the same checkout.
    pub(super) fn next(&self) -> Self {
        Self::new(&self.state, &self.folder)
    }

    /// Opens a stored conversation, and repairs what a kill left. Also gives a note on each repair.
    pub fn resume(
        state: &StateDir,
        folder: &Path,
        which: &Resume,
    ) -> Result<(Self, Vec<String>), Problem> {
        let path = state.find_conversation(folder, which)?;
        let failed = |error: io::Error| Problem::new(&path, format!("cannot be resumed: {error}"));
        let file = OpenOptions::new().read(true).append(true).open(&path).map_err(failed)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Problem::new(&path, "is open in another nano; leave that one first"));
        }
        if file.metadata().map_err(failed)?.len() > SIZE_LIMIT {
            let limit = text::size(SIZE_LIMIT);
            return Err(Problem::new(
                &path,
                format!("is larger than the limit of {limit}; start a new conversation"),
            ));
        }
        let mut conversation = Self {
            id: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            path: Ok(path.clone()),
            pending: RefCell::default(),
            ..Self::new(state, folder)
        };
        let mut notes = conversation.read(&file, &path)?;
        conversation.file.replace(Some(Ok(file)));
        notes.extend(conversation.answer_open_calls());
        Ok((conversation, notes))
    }

    fn read(&mut self, mut file: &File, path: &Path) -> Result<Vec<String>, Problem> {
        let failed = |error: io::Error| Problem::new(path, format!("cannot be resumed: {error}"));
        let mut reader = BufReader::new(file);
        let mut bytes = Vec::new();
        let mut whole = 0;
        let mut notes = Vec::new();
        for number in 1.. {
            bytes.clear();
            if reader.read_until(b'\n', &mut bytes).map_err(failed)? == 0 && number > 1 {
                break;
            }
            let refuse = |message: String| Err(Problem::new(path, message).at_line(number));
            match serde_json::from_slice(&bytes) {
                Ok(Line::Conversation { version, .. }) if version > VERSION => {
                    return refuse(format!(
                        "has version {version}, and this nano reads up to {VERSION}; upgrade nano"
                    ));
                }
                Ok(Line::Conversation { folder: began_in, .. })
                    if Path::new(&began_in) != self.folder =>
                {
                    notes.push(format!("this conversation began in another folder, {began_in}"));
                }
                Ok(Line::Conversation { .. }) => {}
                _ if number == 1 => {
                    return refuse("is not a conversation as nano stores it".to_owned());
                }
                Ok(Line::Shown { digest }) => self.shown = digest,
                Ok(Line::Message { message }) => self.messages.push((message, self.shown.clone())),
                Ok(Line::Cleared) => self.messages.clear(),
                Ok(Line::Unknown) => {}
                Err(_) if bytes.trim_ascii().is_empty() => {}
                Err(_) if reader.fill_buf().map_err(failed)?.is_empty() => {
                    file.set_len(whole).map_err(failed)?;
                    notes.push(
                        "the conversation's last line was torn, and has been dropped".to_owned(),
                    );
                    break;
                }
                Err(error) => {
                    return refuse(format!(
                        "is damaged ({error}); delete this line and all after it"
                    ));
                }
            }
            whole += bytes.len() as u64;
            if !bytes.ends_with(b"\n") {
                file.write_all(b"\n").map_err(failed)?;
                break;
            }
        }
        Ok(notes)
    }

    /// Adds an error result for each call that has none, since no API accepts such a history.
    fn answer_open_calls(&mut self) -> Option<String> {
        let Some((Message::Assistant(turn), _)) = self.messages.last() else { return None };
        let answer = |id: &str| ToolResult {
            call_id: id.to_owned(),
            text:
                "nano was stopped before this call's result was saved. It may or may not have run."
                    .to_owned(),
            is_error: true,
            notes: String::new(),
        };
        let results: Vec<ToolResult> = turn.calls.iter().map(|call| answer(&call.id)).collect();
        let calls = text::count(Some(results.len()).filter(|calls| *calls > 0)?, "call");
        let message = Message::Results { results };
        self.pending.get_mut().push(Line::Message { message: message.clone() });
        self.messages.push((message, self.shown.clone()));
        Some(format!("the conversation ended on {calls} with no result; the model is told so"))
    }

    /// The stored messages, for a model that is now shown `digest`. A thinking signature covers all
    /// that came before it, so a turn made with another prompt or other tools loses its thinking.
    pub(super) fn take_messages(&mut self, digest: &str) -> Vec<Message> {
        if self.shown != digest {
            self.pending.get_mut().push(Line::Shown { digest: digest.to_owned() });
        }
        let stored = std::mem::take(&mut self.messages);
        let changed_after = stored.iter().rposition(|(_, shown)| shown != digest);
        let mut messages: Vec<Message> = stored.into_iter().map(|(message, _)| message).collect();
        for message in messages.iter_mut().take(changed_after.map_or(0, |last| last + 1)) {
            if let Message::Assistant(turn) = message {
                turn.native = None;
            }
        }
        messages
    }

    /// `Err` once, for the first change that could not be saved.
    pub(super) fn store(&self, entry: HistoryChange<'_>) -> Result<(), String> {
        let mut file = self.file.borrow_mut();
        if let Some(Err(_)) = *file {
            return Ok(());
        }
        let mut lines = self.pending.take();
        lines.push(match entry {
            HistoryChange::Appended(message) => Line::Message { message: message.clone() },
            HistoryChange::Cleared => Line::Cleared,
        });
        let opened = file.take().unwrap_or_else(|| self.create());
        let written = file.insert(opened.and_then(|file| append(file, &lines)));
        written.as_ref().map(drop).map_err(|error| {
            let place = self.path.as_ref().map(|path| format!(" to {}", path.display())).unwrap_or_default();
            format!("the conversation cannot be saved{place}: {error}; --resume will lack all from here on")
        })
    }

    fn create(&self) -> io::Result<File> {
        let path = self.path.as_ref().map_err(|why| io::Error::other(why.as_str()))?;
        state::create_private(path.parent().unwrap_or(path)).map_err(io::Error::other)?;
        let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(path)?;
        // Some file systems have no locks; a conversation is worth saving all the same.
        let _ = file.try_lock();
        Ok(file)
    }

    /// Whether `--resume` would find it.
    pub fn is_stored(&self) -> bool {
        matches!(*self.file.borrow(), Some(Ok(_)))
    }
}

fn append(mut file: File, lines: &[Line]) -> io::Result<File> {
    let mut bytes = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut bytes, line)?;
        bytes.push(b'\n');
    }
    file.write_all(&bytes)?;
    Ok(file)
}
