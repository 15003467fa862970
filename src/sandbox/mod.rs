//! The sandbox, which starts and confines every process of a task. All `unsafe` code is here.
//!
//! ```text
//! runner               holds the key and the task; `Host`, `Scratch` and `Sandbox` live here
//! └─ fork server       one per run: nano re-executed with no environment; also cleans up
//!    └─ supervisor     one per sandbox: forked, confined once; spawns, times and ends commands
//!       └─ commands
//! ```

mod canaries;
mod capture;
mod channel;
mod command;
mod confine;
mod descriptors;
mod diagnosis;
mod environment;
mod fingerprint;
mod fork_server;
mod handle;
mod host;
mod image;
mod java;
mod paths;
mod plan;
mod process_tree;
mod protocol;
mod refusal;
mod scratch;
mod signals;
mod spare;
mod supervisor;
mod toolchains;
mod view;

use rustix::process::{self, DumpableBehavior, Resource, Rlimit};

pub use self::canaries::{CheckOutcome, GuaranteeCheck, check_guarantees};
pub use self::capture::Capture;
pub use self::command::{Command, Output, Program, Service, Termination};
pub(crate) use self::descriptors::ProcessId;
pub use self::fork_server::{start_fork_server, supervise_if_asked};
pub use self::handle::{Sandbox, StartingSandbox};
pub use self::host::{Host, TierChoice, UnavailableTier};
#[cfg(fuzzing)]
pub(crate) use self::image::tar_stream::apply as apply_layer_for_fuzzing;
pub use self::image::{
    BuildSpec, ImageSpec, LiveSystem, Owners, RootFs, layer_size, pack, remove_tree, unpack,
};
pub use self::plan::SandboxSpec;
pub use self::refusal::Refusal;
pub use self::scratch::{Scratch, finish_deleting, wait_for_deletions};
pub use self::toolchains::DEFAULT_PATH;

/// Where the workspace is, as the model and every record name it.
pub const WORKSPACE: &str = "/workspace";

/// Closes the runner's memory to other processes, and raises its limit on open files.
pub fn harden_runner() {
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// Converts the result of a libc call that returns -1 and sets `errno` on failure.
fn checked(status: impl Into<i64>) -> std::io::Result<i64> {
    match status.into() {
        -1 => Err(std::io::Error::last_os_error()),
        value => Ok(value),
    }
}
