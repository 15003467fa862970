//! `nano init`, which writes a starter task.

use std::path::PathBuf;

use super::console::Stream;
use super::exit::{CommandResult, Exit};
use crate::{import, text};

/// Write a small commented task to start from
///
/// It needs only a shell and passes `nano check`. Nothing is overwritten.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano init tasks/my-task && nano check tasks/my-task")]
pub struct Args {
    /// The task's folder, which is created if it is missing
    dir: PathBuf,
}

pub fn main(args: Args) -> CommandResult {
    let written = import::starter(&args.dir)?;
    let dir = args.dir.to_string_lossy();
    let word = shlex::try_quote(&dir)?;
    Stream::Out.line(text::escape_for_log(&format!(
        "Wrote {} in {dir}. Next:\n  \
         nano check {word}           # prove it sound, with no model\n  \
         nano run {word} --replay    # watch a scripted agent solve it\n  \
         nano run {word}             # let a model try",
        written.join(", ")
    )));
    Ok(Exit::Success)
}
