//! The confinement that a supervisor applies to itself, and that its commands inherit.

mod broker;
mod filter;
mod image;
pub(super) mod landlock;
pub(super) mod mounts;
mod namespaces;
mod read_only;
mod seccomp;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::path::Path;

use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::{self, DumpableBehavior, Pid, Resource, Rlimit, Signal};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

pub(super) use self::broker::Broker;
pub(super) use self::namespaces::remember_ids;
use super::WORKSPACE;
use super::protocol::{SandboxPlan, Tier};

const MAX_OPEN_FILES: u64 = 8192;
const MAX_FILE_BYTES: u64 = 16 << 30;
/// The limit on processes and threads. Linux does not enforce it for root, but the watchdog does.
const MAX_TASKS: u64 = 8192;

/// An extension of `Result` that names the setup step that failed, so that the user knows what the
/// host must allow.
pub(super) trait SetupContext<T> {
    fn step(self, what: impl Display) -> Result<T, String>;
}

impl<T, E: Display> SetupContext<T> for Result<T, E> {
    fn step(self, what: impl Display) -> Result<T, String> {
        self.map_err(|error| format!("cannot {what}: {error}"))
    }
}

/// Whether the sandbox has a folder of its own at this path, so that the host's cannot be shown.
pub(super) fn is_reserved(path: &Path) -> bool {
    path == mounts::TMP || path.starts_with("/proc") || path.starts_with("/dev")
}

/// Which processes this process can send signals to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SignalScope {
    Sandbox,
    Host,
}

impl SignalScope {
    /// Signals every other process of the sandbox in one step, if that can be done.
    pub fn signal_all(self, signal: Signal) -> bool {
        if self == Self::Sandbox {
            // SAFETY: no memory is involved, and the kernel keeps the signal in the sandbox.
            unsafe { libc::kill(-1, signal.as_raw()) };
        }
        self == Self::Sandbox
    }
}

/// What a supervisor keeps from confining itself.
pub(super) struct Confinement {
    pub signal_scope: SignalScope,
    /// Only the `landlock` tier has one.
    pub broker: Option<Broker>,
    /// Variables that commands get unless the plan has them.
    pub env: BTreeMap<String, String>,
}

/// Does the part of the setup that needs no plan, while the runner is still writing it.
pub(super) fn prepare(tier: Tier, network: bool) -> Result<(), String> {
    process::setsid().step("start a session")?;
    process::set_child_subreaper(Some(Pid::INIT)).step("adopt orphans")?;
    process::umask(Mode::WGRP | Mode::WOTH);
    let _ = thread::set_name(c"nano-sandbox");
    // When the host runs out of memory, a command should die before the runner does.
    let _ = fs::write("/proc/self/oom_score_adj", "500");
    lower(Resource::Core, 0);
    lower(Resource::Fsize, MAX_FILE_BYTES);
    let maximum = process::getrlimit(Resource::Nofile).maximum;
    let current = maximum.map(|maximum| maximum.min(MAX_OPEN_FILES));
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current, maximum });
    if tier.has_namespaces() {
        lower(Resource::Nproc, MAX_TASKS);
        if tier == Tier::Image {
            namespaces::unshare(network)
        } else {
            namespaces::enter(network)
        }?;
    }
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable).step("close its own memory")
}

/// Tries each kind of step of [`apply`] that a host may refuse, in ways that leave it possible.
pub(super) fn check_allowed(tier: Tier) -> Result<(), String> {
    if tier.has_namespaces() {
        mounts::check_allowed()?;
        return seccomp::check_allowed(0).step("install a seccomp filter");
    }
    Broker::check_allowed().step("start the broker")?;
    // A filter stays with its thread, and a thread can have only one with a listener.
    let listen = || {
        thread::set_no_new_privs(true)?;
        seccomp::check_allowed(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER)
    };
    let listener = std::thread::Builder::new().spawn(listen).step("start the broker")?;
    let outcome = listener.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    outcome.step("install a seccomp filter with a listener")
}

/// Confines this process as the plan says, and leaves it in the workspace.
pub(super) fn apply(tier: Tier, plan: &SandboxPlan) -> Result<Confinement, String> {
    let only = |signal_scope| Confinement { signal_scope, broker: None, env: BTreeMap::new() };
    match tier {
        Tier::Image => {
            let image = plan.image.as_ref().ok_or("the plan has no image")?;
            Ok(Confinement { env: image::apply(plan, image)?, ..only(SignalScope::Sandbox) })
        }
        Tier::Namespaces => {
            mounts::build(plan)?;
            enter(WORKSPACE.as_ref())?;
            drop_privileges()?;
            landlock::restrict_namespaces(plan.landlock_abi)?;
            seccomp::restrict_namespaces().step("install a seccomp filter")?;
            Ok(only(SignalScope::Sandbox))
        }
        Tier::Landlock => {
            enter(&plan.workspace)?;
            drop_privileges()?;
            // Landlock and seccomp apply to one thread and its children, so not to the broker.
            let broker = Broker::start(plan).step("start the broker")?;
            landlock::restrict(plan)?;
            // Test this with the kernel, since a mistake would signal all the user's processes.
            let fork_server = process::getppid().map(process::test_kill_process);
            let scoped =
                plan.landlock_abi >= landlock::SCOPES_ABI && fork_server == Some(Err(Errno::PERM));
            let notifications = seccomp::restrict_landlock(plan, &broker);
            broker.serve(notifications.step("install a seccomp filter with a listener")?);
            let signal_scope = if scoped { SignalScope::Sandbox } else { SignalScope::Host };
            Ok(Confinement { broker: Some(broker), ..only(signal_scope) })
        }
        Tier::None => {
            enter(&plan.workspace)?;
            Ok(only(SignalScope::Host))
        }
    }
}

/// Changes to the workspace. The agent may have removed its permissions before the oracle runs, so
/// they are restored if needed.
fn enter(workspace: &Path) -> Result<(), String> {
    process::chdir(workspace)
        .or_else(|_| {
            rustix::fs::chmod(workspace, Mode::RWXU).and_then(|()| process::chdir(workspace))
        })
        .step("enter the workspace")
}

fn lower(resource: Resource, limit: u64) {
    let limit = Some(process::getrlimit(resource).current.map_or(limit, |now| now.min(limit)));
    let _ = process::setrlimit(resource, Rlimit { current: limit, maximum: limit });
}

/// With no new privileges, not even root gets a capability back from `exec`.
fn drop_privileges() -> Result<(), String> {
    let none = CapabilitySet::empty();
    thread::set_no_new_privs(true).step("give up new privileges")?;
    thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )
    .step("drop capabilities")
}
