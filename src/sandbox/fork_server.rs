//! The keeper: forks the supervisors, and cleans up when one of them or the runner dies.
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
use serde::{Deserialize, Serialize};

use super::channel::Channel;
use super::process_tree::ProcessTree;
use super::protocol::{Ready, Tier};
use super::signals::{self, ChildEvents};
use super::{checked, confine, supervisor};

const FLAG: &str = "--sandbox-keeper";
/// How long supervisors have to end by themselves, and then how long killing may take.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// Comes with the new supervisor's channel.
    Fork {
        tier: Tier,
        network: bool,
    },
    /// Delete this folder at the end.
    Watch(PathBuf),
    Forget(PathBuf),
}

struct Link {
    channel: Channel,
    process: Mutex<Child>,
}

static LINK: OnceLock<io::Result<Link>> = OnceLock::new();

/// The runner's channel to the keeper, which starts on first use.
pub(super) fn channel() -> io::Result<&'static Channel> {
    let link = LINK.get_or_init(|| {
        let (channel, far) = Channel::pair()?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0("nano").arg(FLAG).env_clear().current_dir("/");
        // A group of its own keeps it out of Ctrl-C, and of a SIGKILL to the runner's group.
        command.process_group(0).stdin(far.0).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Link { channel, process: Mutex::new(command.spawn()?) })
    });
    match link {
        Ok(link) => Ok(&link.channel),
        Err(error) => Err(io::Error::other(format!("cannot start /proc/self/exe: {error}"))),
    }
}

/// Starts the keeper ahead of its first use, which is also where a failure is reported.
pub fn start_fork_server() {
    let _ = channel();
}

/// Lets the keeper finish, and waits for it.
pub(super) fn dismiss() {
    if let Some(Ok(link)) = LINK.get() {
        link.channel.hang_up();
        let _ = link.process.lock().map(|mut process| process.wait());
    }
}

/// `main` calls this before any thread starts. In the keeper it never returns.
pub fn supervise_if_asked() {
    if std::env::args_os().skip(1).eq([FLAG]) {
        std::process::exit(keep().is_err().into());
    }
}

fn keep() -> io::Result<()> {
    signals::block_all();
    close_inherited()?;
    let runner = Channel(io::stdin().as_fd().try_clone_to_owned()?);
    // This also refuses a person who typed the flag.
    rustix::net::sockopt::socket_type(&runner)?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::thread::set_name(c"nano-keeper")?;
    process::set_child_subreaper(Some(Pid::INIT))?;
    confine::remember_ids();

    let mut fork_server = ForkServer { events: ChildEvents::new()?, supervisors: HashSet::new() };
    let mut folders = HashSet::new();
    loop {
        let mut both = [runner.as_fd(), fork_server.events.as_fd()]
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let ready = signals::wait_for(&mut both, None);
        if ready[1] {
            fork_server.events.clear();
            if fork_server.reap() == Reaped::Killed {
                fork_server.kill_orphans();
            }
        }
        if !ready[0] {
            continue;
        }
        let Ok(mut packet) = runner.receive() else { break };
        match packet.message {
            Order::Watch(folder) => drop(folders.insert(folder)),
            Order::Forget(folder) => drop(folders.remove(&folder)),
            Order::Fork { tier, network } => {
                let Some(channel) = packet.descriptors.pop().map(Channel) else { continue };
                match fork(tier) {
                    Ok(Some(pid)) => drop(fork_server.supervisors.insert(pid)),
                    Ok(None) => {
                        drop((runner, fork_server));
                        supervisor::main(tier, network, channel);
                    }
                    Err(step) => drop(channel.send(&Ready::Err(step))),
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

/// `None` in the child.
fn fork(tier: Tier) -> Result<Option<Pid>, String> {
    let (step, pid) = if tier == Tier::Namespaces {
        let flags = libc::c_long::from(libc::CLONE_NEWUSER | libc::CLONE_NEWPID | libc::SIGCHLD);
        // SAFETY: with no stack given this is a fork, and the keeper has one thread. The child
        // starts none, so libc's stale thread id does no harm.
        let pid = unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) };
        ("create a user namespace", pid)
    } else {
        // SAFETY: the keeper has one thread.
        ("start a process", unsafe { libc::fork() }.into())
    };
    let pid = checked(pid).map_err(|error| format!("cannot {step}: {error}"))?;
    Ok(Pid::from_raw(pid as i32))
}

struct ForkServer {
    events: ChildEvents,
    supervisors: HashSet<Pid>,
}

#[derive(PartialEq)]
enum Reaped {
    NoChildLeft,
    /// A supervisor ended without ending its commands.
    Killed,
    Quietly,
}

impl ForkServer {
    fn reap(&mut self) -> Reaped {
        let mut reaped = Reaped::Quietly;
        loop {
            match process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some((pid, status))) if status.stopped() => {
                    let _ = process::kill_process(pid, Signal::CONT);
                }
                Ok(Some((pid, status))) => {
                    if self.supervisors.remove(&pid) && status.exit_status() != Some(0) {
                        reaped = Reaped::Killed;
                    }
                }
                Ok(None) => return reaped,
                Err(_) => return Reaped::NoChildLeft,
            }
        }
    }

    fn kill_orphans(&mut self) {
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            let mut process_tree = ProcessTree::default();
            let killed =
                process_tree.members(&self.supervisors).inspect(|orphan| orphan.kill()).count();
            self.events.wait(Duration::from_millis(5));
            if self.reap() != Reaped::Killed && killed == 0 {
                break;
            }
        }
    }

    /// Supervisors end by themselves when the runner's end of their channel closes.
    fn end_all(&mut self) {
        let started = Instant::now();
        while self.reap() != Reaped::NoChildLeft {
            if self.supervisors.is_empty() || started.elapsed() > PATIENCE {
                self.supervisors.clear();
                return self.kill_orphans();
            }
            self.events.wait(PATIENCE);
        }
    }
}
