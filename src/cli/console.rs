//! Writes to stdout and stderr. Callers must first escape any text from a task or a model.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;

use anstyle::{AnsiColor, Style};

use crate::record::Verdict;
use crate::text;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();

static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Standard output or standard error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    /// Writes and flushes. A failure does not stop the work: see [`stdout_error`].
    pub fn write(self, text: &str) {
        match self {
            Self::Out if STDOUT_ERROR.get().is_some() => {}
            Self::Out => {
                if let Err(error) = write_fully(&mut io::stdout().lock(), text) {
                    let _ = STDOUT_ERROR.set(error);
                }
            }
            Self::Err => drop(write_fully(&mut io::stderr().lock(), text)),
        }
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
}

/// Writes all of `text` without `std`'s buffer. Waits if the parent left a pipe non-blocking and it
/// is full.
fn write_fully(stream: &mut (impl Write + std::os::fd::AsFd), text: &str) -> io::Result<()> {
    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::io::Errno;
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        match rustix::io::write(&*stream, rest) {
            Ok(written) => rest = &rest[written..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => drop(poll(&mut [PollFd::new(&*stream, PollFlags::OUT)], None)),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Returns the error from writing to stdout, if any. A closed pipe is not an error, because its
/// reader wants no more.
pub fn stdout_error() -> Option<&'static io::Error> {
    STDOUT_ERROR.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe)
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

fn labelled(style: Style, label: &str, message: impl Display) {
    let label = Stream::Err.paint(style, label);
    Stream::Err.line(format_args!("{label} {}", text::escape_for_log(&message.to_string())));
}
