//! The process that is confined once, and then spawns, times and ends every command.

mod job;
mod spawn;
mod watchdog;

use std::collections::HashSet;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, Pid, Signal, WaitOptions};

use self::job::Job;
use self::spawn::{Spawner, Tag};
use self::watchdog::Watchdog;
use super::Termination;
use super::channel::{Channel, Packet};
use super::confine::{self, Reach, Step};
use super::process_tree::ProcessTree;
use super::protocol::{Ready, Request, SandboxPlan, Tier};
use super::signals::{self, ChildEvents};

/// How long a service has to exit after the end of its input, and then after SIGTERM.
const GRACE: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// How long killing may take. Only a process stuck in the kernel needs it all.
const KILLING: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(5);

/// Runs in a child of the keeper. Exits with 0 only if no command is left.
pub(super) fn main(tier: Tier, network: bool, runner: Channel) -> ! {
    let all_gone = match Supervisor::new(tier, network, &runner) {
        Ok(supervisor) => runner.send(&Ready::Ok(())).is_err() || supervisor.serve(&runner),
        Err(step) => {
            let _ = runner.send(&Ready::Err(step));
            true
        }
    };
    // SAFETY: it never returns, and skips exit handlers that belong to the keeper.
    unsafe { libc::_exit((!all_gone).into()) }
}

struct Supervisor {
    spawner: Spawner,
    events: ChildEvents,
    process_tree: ProcessTree,
    reach: Reach,
    watchdog: Watchdog,
    jobs: Vec<Job>,
    services: HashSet<Pid>,
    /// Pipes that background processes still hold. They are read so that no writer blocks or dies.
    leftovers: Vec<OwnedFd>,
    has_children: bool,
    buffer: Vec<u8>,
}

impl Supervisor {
    fn new(tier: Tier, network: bool, runner: &Channel) -> Result<Self, String> {
        confine::prepare(tier, network)?;
        let plan: SandboxPlan = runner.receive().step("read the plan")?.message;
        let reach = confine::apply(tier, &plan)?;
        Ok(Self {
            events: ChildEvents::new().step("watch for exits")?,
            process_tree: ProcessTree::default(),
            reach,
            watchdog: Watchdog::new(plan.memory, tier == Tier::Namespaces),
            spawner: Spawner::new(plan.env),
            jobs: Vec::new(),
            services: HashSet::new(),
            leftovers: Vec::new(),
            has_children: false,
            buffer: vec![0; 64 * 1024],
        })
    }

    /// Whether every process is gone at the end.
    fn serve(mut self, runner: &Channel) -> bool {
        loop {
            if !self.wait(runner) {
                continue;
            }
            let Ok(Packet { message, bytes, descriptors }) = runner.receive() else {
                return self.end_all();
            };
            let mut descriptors = descriptors.into_iter();
            let Some(reply) = descriptors.next().map(Channel) else { continue };
            match message {
                Request::Run(launch, terms) => {
                    self.jobs.extend(Job::start(&mut self.spawner, &launch, &terms, bytes, reply));
                    self.note_spawn();
                }
                Request::Serve(launch) => {
                    let Ok(streams) = <[_; 3]>::try_from(Vec::from_iter(descriptors)) else {
                        continue;
                    };
                    match self.spawner.spawn(&launch, streams.each_ref().map(AsFd::as_fd)) {
                        Ok((pid, _)) => drop(self.services.insert(pid)),
                        Err(error) => drop(rustix::io::write(&streams[2], error.text.as_bytes())),
                    }
                    self.note_spawn();
                    let _ = reply.send(&());
                }
                Request::Find(name) => drop(reply.send(&self.spawner.has_program(&name))),
                Request::Stop => {
                    self.dismiss_services();
                    let all_gone = self.end_all();
                    let _ = reply.send(&all_gone);
                    return all_gone;
                }
            }
        }
    }

    fn note_spawn(&mut self) {
        if !self.has_children {
            self.watchdog.wake();
        }
        self.has_children = true;
    }

    /// Waits for something to happen and deals with it. True if the runner has spoken or gone.
    fn wait(&mut self, runner: &Channel) -> bool {
        let deadlines = self.jobs.iter().filter_map(Job::deadline);
        let next = deadlines.chain(self.has_children.then(|| self.watchdog.due())).min();
        let own = [runner.as_fd(), self.events.as_fd()];
        let mut descriptors: Vec<_> =
            (own.into_iter().chain(self.leftovers.iter().map(AsFd::as_fd)))
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
                .chain(self.jobs.iter().flat_map(Job::interests))
                .collect();
        let timeout = next.map(|next| next.saturating_duration_since(Instant::now()));
        let mut ready = signals::wait_for(&mut descriptors, timeout).into_iter();
        let mut is_ready = || ready.next() == Some(true);

        let (runner_spoke, child_changed) = (is_ready(), is_ready());
        let buffer = &mut self.buffer[..];
        self.leftovers.retain(|pipe| !is_ready() || rustix::io::read(pipe, &mut *buffer) != Ok(0));
        let mut overdue = Vec::new();
        for job in &mut self.jobs {
            overdue.extend(
                job.advance(&mut is_ready, buffer).map(|termination| (job.tag, termination)),
            );
        }
        if child_changed {
            self.events.clear();
            self.reap();
        }
        for (tag, termination) in overdue {
            // One that has just exited by itself is gone from the list.
            if self.jobs.iter().any(|job| job.tag == tag) {
                self.end_command(tag, termination);
            }
        }
        if self.has_children && Instant::now() >= self.watchdog.due() {
            self.enforce_limits();
        }
        runner_spoke
    }

    fn reap(&mut self) {
        loop {
            let (pid, status) = match process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some(change)) => change,
                outcome => return self.has_children = outcome.is_ok(),
            };
            let job = self.jobs.iter().position(|job| job.pid == pid);
            if status.stopped() {
                job.into_iter().for_each(|index| self.jobs[index].stopped());
                continue;
            }
            self.services.remove(&pid);
            if let Some(index) = job {
                let code = status.exit_status().or(status.terminating_signal().map(|n| 128 + n));
                let job = self.jobs.swap_remove(index);
                self.leftovers.extend(job.finish(code.unwrap_or(128), &mut self.buffer));
            }
        }
    }

    fn enforce_limits(&mut self) {
        // A fork bomb would leave no processor time for counting it.
        let frozen =
            self.watchdog.is_crowded(&self.process_tree) && self.reach.signal_all(Signal::STOP);
        if let Some(tag) = self.watchdog.offender(&mut self.process_tree) {
            self.end_command(tag, Termination::OverLimit);
        }
        if frozen {
            self.reach.signal_all(Signal::CONT);
        }
    }

    /// Kills all that one command started, whichever session or parent it has by now.
    fn end_command(&mut self, tag: Tag, termination: Termination) {
        if let Some(job) = self.jobs.iter_mut().find(|job| job.tag == tag) {
            job.kill(termination);
        }
        let started = Instant::now();
        while started.elapsed() < KILLING {
            let nobody = HashSet::new();
            let its_own =
                self.process_tree.members(&nobody).filter(|member| Tag::of(member.pid) == tag);
            if its_own.inspect(|member| member.kill()).filter(|member| !member.is_zombie).count()
                == 0
            {
                break;
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn dismiss_services(&mut self) {
        for grace in GRACE {
            let started = Instant::now();
            while !self.services.is_empty() && started.elapsed() < grace {
                self.events.wait(grace.saturating_sub(started.elapsed()));
                self.reap();
            }
            for service in &self.services {
                let _ = process::kill_process_group(*service, Signal::TERM);
            }
        }
    }

    /// Having no child proves that nothing is left, since every orphan becomes one.
    fn end_all(&mut self) -> bool {
        let started = Instant::now();
        self.reap();
        while self.has_children && started.elapsed() < KILLING {
            if !self.reach.signal_all(Signal::KILL) {
                self.process_tree.members(&HashSet::new()).for_each(|member| member.kill());
            }
            self.events.wait(PAUSE);
            self.reap();
        }
        !self.has_children
    }
}
