//! The broker's side of the calls that signal a process, or change its limits or priority.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::Pid;

use super::notifications::Response;
use crate::sandbox::process_tree::{self, ProcessTree};

/// Allows a call only if its target process is in the sandbox.
pub(super) fn only_in_sandbox(target: i32) -> io::Result<Response> {
    match Pid::from_raw(target.max(0)).and_then(process_tree::is_descendant) {
        Some(true) => Ok(Response::Proceed),
        Some(false) => Err(Errno::PERM.into()),
        None => Err(Errno::SRCH.into()),
    }
}

/// Handles `kill` of a process group, or of -1, which here means the sandbox's other commands.
pub(super) fn signal_many(caller: Pid, target: i32, signal: i32) -> io::Result<Response> {
    let mut process_tree = ProcessTree::default();
    let nobody = HashSet::new();
    let mut descendants = process_tree.descendants(&nobody);
    if target != -1 {
        let group = target.checked_neg().and_then(Pid::from_raw);
        let is_ours = descendants.any(|descendant| descendant.group == group);
        return if is_ours { Ok(Response::Proceed) } else { Err(Errno::SRCH.into()) };
    }
    for descendant in descendants {
        if !Path::new(&format!("/proc/{}/task/{caller}", descendant.pid)).exists() {
            // SAFETY: no memory is involved.
            unsafe { libc::kill(descendant.pid.as_raw_pid(), signal) };
        }
    }
    Ok(Response::Done)
}
