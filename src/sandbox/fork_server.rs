//! The fork server, a process that forks the supervisors and cleans up when one of them or the
//! runner dies.
//!
//! It is nano re-executed with an empty environment, so no supervisor ever held a key, and it has
//! one thread, so forking is sound and cheap.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::{self, UnshareFlags};
use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::image::files::FileJob;
use super::image::ids::IdMap;
use super::process_tree::ProcessTree;
use super::protocol::{Ready, SupervisorKind, Tier};
use super::signals::{self, ChildEvents};
use super::{checked, confine, supervisor};

const FLAG: &str = "--sandbox-fork-server";
/// Starts the fork server of [`image`](super::image), which first makes a user namespace.
const IMAGE_FLAG: &str = "--image-fork-server";
/// How long supervisors have to exit by themselves, and then how long killing them may take.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// A request from the runner to the fork server.
#[derive(Serialize, Deserialize)]
pub(super) enum ForkServerRequest {
    /// Forks a supervisor. The packet's descriptor is the new supervisor's channel.
    Fork(SupervisorKind),
    /// Forks a process for a job on an image's files. The last descriptor is for its reply.
    Files(FileJob),
    /// Registers a folder to delete when the runner exits.
    Watch(PathBuf),
    /// Cancels the deletion of a folder.
    Forget(PathBuf),
}

/// The runner's handle to the fork server.
struct ForkServerHandle {
    channel: Channel,
    pid: u32,
    process: Mutex<Child>,
}

static FORK_SERVER: OnceLock<io::Result<ForkServerHandle>> = OnceLock::new();
static FOR_IMAGES: OnceLock<io::Result<(ForkServerHandle, IdMap)>> = OnceLock::new();

impl ForkServerHandle {
    fn start(flag: &str) -> io::Result<Self> {
        let (channel, far) = Channel::pair()?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0("nano").arg(flag).env_clear().current_dir("/");
        // In its own process group it gets neither Ctrl-C nor a SIGKILL to the runner's group.
        command.process_group(0).stdin(far.0).stdout(Stdio::null()).stderr(Stdio::null());
        let process = command.spawn()?;
        Ok(Self { channel, pid: process.id(), process: Mutex::new(process) })
    }
}

/// Returns the runner's channel to the fork server, which starts on first use.
fn channel() -> io::Result<&'static Channel> {
    match FORK_SERVER.get_or_init(|| ForkServerHandle::start(FLAG)) {
        Ok(handle) => Ok(&handle.channel),
        Err(error) => Err(io::Error::other(format!("cannot start /proc/self/exe: {error}"))),
    }
}

/// As [`channel`], for the fork server of images, with the ids that it has.
pub(super) fn for_images() -> io::Result<(&'static Channel, IdMap)> {
    let start = || {
        let handle = ForkServerHandle::start(IMAGE_FLAG)?;
        handle.channel.receive::<Ready>()?.message.map_err(io::Error::other)?;
        let ids = IdMap::write(handle.pid)?;
        Ok((handle, ids))
    };
    match FOR_IMAGES.get_or_init(start) {
        Ok((handle, ids)) => Ok((&handle.channel, *ids)),
        Err(error) => Err(io::Error::other(format!("cannot make a user namespace: {error}"))),
    }
}

/// Asks for a new supervisor, and returns the channel to it.
pub(super) fn fork_supervisor(kind: SupervisorKind) -> io::Result<Channel> {
    let fork_server = if kind.tier == Tier::Image { for_images()?.0 } else { channel()? };
    let (supervisor, far) = Channel::pair()?;
    fork_server.send_with(&ForkServerRequest::Fork(kind), &[], &[far.as_fd()])?;
    Ok(supervisor)
}

/// The fork servers that have started. That of images comes first, since it can delete more.
fn running() -> impl Iterator<Item = &'static ForkServerHandle> {
    let for_images = FOR_IMAGES.get().into_iter().flatten().map(|(handle, _)| handle);
    for_images.chain(FORK_SERVER.get().into_iter().flatten())
}

/// Tells every fork server. One that is out of reach is ignored: starting a sandbox reports that.
pub(super) fn notify(request: &ForkServerRequest) {
    start_fork_server();
    running().for_each(|handle| drop(handle.channel.send(request)));
}

/// Starts the fork server early. A failure is reported when it is first used.
pub fn start_fork_server() {
    let _ = channel();
}

/// Tells the fork servers to finish, and waits for them to exit.
pub(super) fn shut_down() {
    running().for_each(|handle| handle.channel.close_write());
    for handle in running() {
        let _ = handle.process.lock().map(|mut process| process.wait());
    }
}

/// Runs the fork server and never returns, if this process was started as one. `main` calls this
/// before any thread starts.
pub fn supervise_if_asked() {
    if let Some(flag) = [FLAG, IMAGE_FLAG].iter().find(|it| std::env::args_os().skip(1).eq([**it]))
    {
        std::process::exit(serve(*flag == IMAGE_FLAG).is_err().into());
    }
}

/// The fork server's main loop.
fn serve(is_for_images: bool) -> io::Result<()> {
    signals::block_all();
    close_inherited()?;
    let runner = Channel(io::stdin().as_fd().try_clone_to_owned()?);
    // This fails unless stdin is a socket, as when a person has typed the flag.
    rustix::net::sockopt::socket_type(&runner)?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    thread::set_name(c"nano-forkserver")?;
    process::set_child_subreaper(Some(Pid::INIT))?;
    confine::remember_ids();
    if is_for_images {
        // SAFETY: the table of descriptors is not among what is unshared.
        let unshared = unsafe { thread::unshare_unsafe(UnshareFlags::NEWUSER) };
        runner.send(&Ready::from(unshared.map_err(|errno| errno.to_string())))?;
    }

    let mut fork_server = ForkServer { events: ChildEvents::new()?, supervisors: HashSet::new() };
    let mut folders = HashSet::new();
    loop {
        let mut both = [runner.as_fd(), fork_server.events.as_fd()]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let ready = signals::wait_for(&mut both, None);
        if ready[1] {
            fork_server.events.clear();
            if fork_server.reap() == Reaped::SupervisorFailed {
                fork_server.kill_orphans();
            }
        }
        if !ready[0] {
            continue;
        }
        let Ok(mut packet) = runner.receive() else { break };
        match packet.message {
            ForkServerRequest::Watch(folder) => drop(folders.insert(folder)),
            ForkServerRequest::Forget(folder) => drop(folders.remove(&folder)),
            ForkServerRequest::Fork(kind) => {
                let Some(channel) = packet.descriptors.pop().map(Channel) else { continue };
                if fork_server.fork(kind.tier, &channel) {
                    drop((runner, fork_server));
                    supervisor::main(kind, channel);
                }
            }
            ForkServerRequest::Files(job) => {
                let Some(reply) = packet.descriptors.pop().map(Channel) else { continue };
                if fork_server.fork(Tier::None, &reply) {
                    drop((runner, fork_server));
                    job.run(packet.descriptors.pop(), &reply);
                    std::process::exit(0);
                }
            }
        }
    }
    fork_server.end_all();
    for folder in folders {
        let _ = crate::remove::tree(&folder);
    }
    Ok(())
}

fn close_inherited() -> io::Result<()> {
    let open: Vec<i32> = fs::read_dir("/proc/self/fd")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for fd in open.into_iter().filter(|fd| *fd > 2) {
        // SAFETY: the process has just started, and nothing in it owns a descriptor yet.
        unsafe { libc::close(fd) };
    }
    Ok(())
}

/// Returns the child's id in the parent, and `None` in the child.
fn fork(tier: Tier) -> Result<Option<Pid>, String> {
    let (step, pid) = if tier.has_namespaces() {
        let user = if tier == Tier::Image { 0 } else { libc::CLONE_NEWUSER };
        let flags = libc::c_long::from(user | libc::CLONE_NEWPID | libc::SIGCHLD);
        // SAFETY: with no stack given this is a fork, and this process has one thread. The child
        // starts none, so libc's stale thread id does no harm.
        let pid = unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) };
        ("create a user namespace", pid)
    } else {
        // SAFETY: the fork server has one thread.
        ("start a process", unsafe { libc::fork() }.into())
    };
    let pid = checked(pid).map_err(|error| format!("cannot {step}: {error}"))?;
    Ok(Pid::from_raw(pid as i32))
}

/// The state of the fork server: the supervisors that are still running.
struct ForkServer {
    events: ChildEvents,
    supervisors: HashSet<Pid>,
}

/// What was found while reaping child processes.
#[derive(PartialEq)]
enum Reaped {
    NoChildLeft,
    /// A supervisor ended without ending its commands.
    SupervisorFailed,
    /// Children remain, and no supervisor has failed.
    Normal,
}

impl ForkServer {
    /// Returns true in the child. A failure is sent to `reply`.
    fn fork(&mut self, tier: Tier, reply: &Channel) -> bool {
        match fork(tier) {
            Ok(Some(pid)) => drop(self.supervisors.insert(pid)),
            Ok(None) => return true,
            Err(step) => drop(reply.send(&Ready::Err(step))),
        }
        false
    }

    fn reap(&mut self) -> Reaped {
        let mut reaped = Reaped::Normal;
        loop {
            match process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some((pid, status))) if status.stopped() => {
                    let _ = process::kill_process(pid, Signal::CONT);
                }
                Ok(Some((pid, status))) => {
                    if self.supervisors.remove(&pid) && status.exit_status() != Some(0) {
                        reaped = Reaped::SupervisorFailed;
                    }
                }
                Ok(None) => return reaped,
                Err(_) => return Reaped::NoChildLeft,
            }
        }
    }

    fn kill_orphans(&mut self) {
        let started = Instant::now();
        while started.elapsed() < SHUTDOWN_TIMEOUT {
            let mut process_tree = ProcessTree::default();
            let killed =
                process_tree.descendants(&self.supervisors).inspect(|orphan| orphan.kill()).count();
            self.events.wait(Duration::from_millis(5));
            if self.reap() != Reaped::SupervisorFailed && killed == 0 {
                break;
            }
        }
    }

    /// Supervisors end by themselves when the runner's end of their channel closes.
    fn end_all(&mut self) {
        let started = Instant::now();
        while self.reap() != Reaped::NoChildLeft {
            if self.supervisors.is_empty() || started.elapsed() > SHUTDOWN_TIMEOUT {
                self.supervisors.clear();
                return self.kill_orphans();
            }
            self.events.wait(SHUTDOWN_TIMEOUT);
        }
    }
}
