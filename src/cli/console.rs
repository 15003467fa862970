//! Writes to stdout and stderr, and escapes CI commands in all that it writes. Callers must still
//! escape the control characters in any text from a task or a model.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use rustix::fs::{FileType, fstat};
use tokio_util::sync::CancellationToken;

use super::outbox::Outbox;
use crate::record::Verdict;
use crate::text;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();

const ERASE_LINE: &str = "\r\x1b[K";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();
/// The interrupt of a command that has called [`write_in_background`].
static INTERRUPT: OnceLock<CancellationToken> = OnceLock::new();
/// One for each [`Stream`], made at its first write. `None` if it is written directly.
static OUTBOXES: [OnceLock<Option<Arc<Outbox<Stream>>>>; 2] = [const { OnceLock::new() }; 2];

/// Standard output or standard error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    /// Writes text or JSON that starts a line. A failure does not stop the work: see
    /// [`stdout_error`].
    pub fn write(self, text: &str) {
        self.write_verbatim(&text::escape_ci_commands(text));
    }

    /// Writes without escaping CI commands. This is for nano's own scripts, and for a part of a line
    /// on a terminal.
    pub fn write_verbatim(self, text: &str) {
        match self.outbox() {
            Some(outbox) => outbox.push(self, text.as_bytes()),
            None => self.write_now(text.as_bytes()),
        }
    }

    fn write_now(self, bytes: &[u8]) {
        let written = match self {
            Self::Out if STDOUT_ERROR.get().is_some() => Ok(()),
            Self::Out => write_fully(io::stdout().lock().as_fd(), bytes),
            Self::Err => write_fully(io::stderr().lock().as_fd(), bytes),
        };
        written.unwrap_or_else(|error| self.record_error(error));
    }

    fn record_error(self, error: io::Error) {
        if self == Self::Out {
            let _ = STDOUT_ERROR.set(error);
        }
    }

    fn outbox(self) -> Option<&'static Outbox<Self>> {
        static JOINED: OnceLock<bool> = OnceLock::new();
        let interrupt = INTERRUPT.get()?;
        // Streams with one reader share a queue, which keeps their lines in order.
        let owner = if *JOINED.get_or_init(streams_are_joined) { Self::Err } else { self };
        let write = |stream: Self, bytes: io::Result<Vec<u8>>| match bytes {
            Ok(bytes) => stream.write_now(&bytes),
            Err(error) => stream.record_error(error),
        };
        let start = || self.can_block().then(|| Outbox::start(interrupt.clone(), write).ok())?;
        OUTBOXES[owner as usize].get_or_init(start).as_deref()
    }

    /// Whether a write may wait for a reader.
    fn can_block(self) -> bool {
        let stat = if self == Self::Out { fstat(io::stdout()) } else { fstat(io::stderr()) };
        let kind = stat.map(|stat| FileType::from_raw_mode(stat.st_mode));
        matches!(kind, Ok(FileType::Fifo | FileType::Socket)) || self.is_terminal()
    }

    pub fn line(self, line: impl Display) {
        self.write(&format!("{line}\n"));
    }

    pub fn is_terminal(self) -> bool {
        match self {
            Self::Out => io::stdout().is_terminal(),
            Self::Err => io::stderr().is_terminal(),
        }
    }

    /// Colours `text` on a terminal only, and honours `NO_COLOR`.
    pub fn paint(self, style: Style, text: impl Display) -> String {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        if refused || !self.is_terminal() {
            text.to_string()
        } else {
            format!("{style}{text}{style:#}")
        }
    }

    pub fn paint_verdict(self, verdict: Verdict) -> String {
        self.paint(verdict_style(verdict), verdict)
    }
}

/// Writes all of `bytes` without `std`'s buffer. Waits if the parent left a pipe non-blocking and it
/// is full.
fn write_fully(stream: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<()> {
    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::io::Errno;
    let mut rest = bytes;
    while !rest.is_empty() {
        match rustix::io::write(stream, rest) {
            Ok(written) => rest = &rest[written..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&stream, PollFlags::OUT)], None)),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// From now on, a write does not wait for the reader. [`flush`] must be called before nano exits.
pub fn write_in_background(interrupt: &CancellationToken) {
    let _ = INTERRUPT.set(interrupt.clone());
}

/// Waits until the readers have taken all output, or until each has had `grace` after an interrupt.
/// Returns whether they took all.
pub fn flush(grace: Duration) -> bool {
    let mut is_complete = true;
    for (stream, outbox) in [Stream::Out, Stream::Err].into_iter().zip(&OUTBOXES) {
        if let Some(Some(outbox)) = outbox.get()
            && !outbox.flush(grace)
        {
            is_complete = false;
            if stream == Stream::Out {
                warning(
                    "standard output is incomplete, because its reader did not read it in time",
                );
            }
        }
    }
    is_complete
}

/// Whether stdout and stderr are the same file, as after `2>&1`.
pub fn streams_are_joined() -> bool {
    let stats = [fstat(io::stdout()), fstat(io::stderr())];
    matches!(stats, [Ok(out), Ok(err)] if (out.st_dev, out.st_ino) == (err.st_dev, err.st_ino))
}

/// Returns the error from writing to stdout, if any. A closed pipe is not an error, because its
/// reader wants no more.
pub fn stdout_error() -> Option<&'static io::Error> {
    STDOUT_ERROR.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
}

/// Whether stderr is a terminal on which a line can be drawn again.
pub fn has_status_line() -> bool {
    Stream::Err.is_terminal()
        && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
        // Some CI systems give a job a terminal, and keep every frame in the log.
        && std::env::var_os("CI").is_none()
}

/// Replaces the terminal's last line. Wrapping is off meanwhile, so it is one line at any width.
pub fn draw_status_line(text: &str) {
    Stream::Err.write(&format!("{ERASE_LINE}{WRAP_OFF}{text} {WRAP_ON}"));
}

pub fn erase_status_line() {
    Stream::Err.write(ERASE_LINE);
}

pub fn escaped_path(path: &Path) -> String {
    text::escape_for_log(&path.to_string_lossy()).into()
}

pub fn verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass => GOOD,
        Verdict::Fail => BAD,
        Verdict::Error => CAUTION,
        Verdict::Ungraded => BOLD,
    }
}

pub fn error(message: impl Display) {
    labelled(BAD, "error:", message);
}

pub fn warning(message: impl Display) {
    labelled(CAUTION, "warning:", message);
}

pub fn note(message: impl Display) {
    labelled(BOLD, "note:", message);
}

fn labelled(style: Style, label: &str, message: impl Display) {
    let label = Stream::Err.paint(style, label);
    Stream::Err.line(format_args!("{label} {}", text::escape_for_log(&message.to_string())));
}
