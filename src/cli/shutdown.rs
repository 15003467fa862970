//! What nano waits for after a command has done its work: its readers, and the clean-up.

use std::time::Duration;

use super::console;
use super::exit::Exit;
use super::runtime::{Runtime, final_exit};
use crate::sandbox;

/// How long each of these waits may last after a signal. With the time that trials have to stop,
/// they must fit in the 30 s after which Slurm and Kubernetes kill a job.
const GRACE: Duration = Duration::from_secs(3);

/// Writes the remaining output and deletes the temporary folders. Returns the final exit status.
pub fn finish(mut exit: Exit) -> Exit {
    let runtime = Runtime::catching_signals();
    let is_complete = console::flush(GRACE);
    if let Some(error) = console::stdout_error() {
        console::error(format_args!("cannot write to standard output: {error}"));
        exit = exit.max(Exit::Error);
    }
    if let Some(runtime) = runtime {
        exit = if is_complete { exit } else { final_exit(exit) };
        runtime.handle.spawn(watch_clean_up(runtime, exit));
    }
    sandbox::finish_deleting();
    if is_complete {
        console::flush(GRACE);
    }
    exit
}

/// Explains a long clean-up, and lets a signal leave the rest of it to the fork server.
async fn watch_clean_up(runtime: &Runtime, exit: Exit) {
    tokio::time::sleep(GRACE).await;
    console::note(
        "deleting the temporary workspaces; after a signal, that goes on in the background",
    );
    runtime.interrupt.cancelled().await;
    std::process::exit(final_exit(exit).status().into());
}
