//! The supervisor, a process that confines itself once and then starts, times and kills every
//! command of a sandbox.

mod job;
mod spawn;
mod utility;
mod watchdog;

use std::collections::HashSet;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, Pid, Signal, WaitOptions};
use rustix::thread::{self, LinkNameSpaceType};

use self::job::Job;
use self::spawn::{CommandId, Spawner};
use self::watchdog::Watchdog;
use super::Termination;
use super::channel::{Channel, Packet};
use super::confine::{self, Broker, Confinement, SetupContext, SignalScope};
use super::descriptors::ConnectionOwners;
use super::image::{ImageRole, Owners};
use super::process_tree::ProcessTree;
use super::protocol::{Ready, Request, SandboxPlan, Stopped, SupervisorKind};
use super::signals::{self, ChildEvents};
use crate::clock::SuspensionDetector;

/// How long a service has to exit after the end of its input, and then after SIGTERM.
const GRACE: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// How long killing may take. Only a process that is stuck in the kernel takes this long.
const KILL_TIMEOUT: Duration = Duration::from_secs(20);
const KILL_RETRY_INTERVAL: Duration = Duration::from_millis(5);

/// Runs a supervisor, in a child of the fork server. It exits with 0 only if no command is left.
pub(super) fn main(kind: SupervisorKind, runner: Channel) -> ! {
    let all_gone = match Supervisor::new(kind, &runner) {
        Ok(supervisor) => runner.send(&Ready::Ok(())).is_err() || supervisor.serve(&runner),
        Err(step) => {
            let _ = runner.send(&Ready::Err(step));
            true
        }
    };
    // SAFETY: it never returns, and skips exit handlers that belong to the fork server.
    unsafe { libc::_exit((!all_gone).into()) }
}

/// The state of a supervisor's event loop.
struct Supervisor {
    spawner: Spawner,
    events: ChildEvents,
    process_tree: ProcessTree,
    signal_scope: SignalScope,
    broker: Option<Broker>,
    watchdog: Watchdog,
    suspensions: SuspensionDetector,
    jobs: Vec<Job>,
    services: HashSet<Pid>,
    /// Pipes that background processes still hold. They are read so that no writer blocks or dies.
    background_pipes: Vec<OwnedFd>,
    has_children: bool,
    /// Whether commands can give the workspace's files to other accounts.
    has_other_owners: bool,
    buffer: Vec<u8>,
}

impl Supervisor {
    fn new(kind: SupervisorKind, runner: &Channel) -> Result<Self, String> {
        let SupervisorKind { tier, network, is_spare } = kind;
        confine::prepare(tier, network)?;
        if is_spare {
            confine::check_allowed(tier)?;
            runner.send(&Ready::Ok(())).step("answer")?;
        }
        let Packet::<SandboxPlan> { message: plan, mut descriptors, .. } =
            runner.receive().step("read the plan")?;
        if let Some(network) = descriptors.pop() {
            thread::move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))
                .step("join the agent's network")?;
        }
        let Confinement { signal_scope, broker, mut env } = confine::apply(tier, &plan)?;
        env.extend(plan.env);
        Ok(Self {
            events: ChildEvents::new().step("watch for exits")?,
            process_tree: ProcessTree::default(),
            signal_scope,
            broker,
            watchdog: Watchdog::new(plan.memory, tier.has_namespaces()),
            suspensions: SuspensionDetector::start(),
            spawner: Spawner::new(env),
            has_other_owners: plan
                .image
                .is_some_and(|it| it.role == ImageRole::Trial && !it.fakes_ids),
            jobs: Vec::new(),
            services: HashSet::new(),
            background_pipes: Vec::new(),
            has_children: false,
            buffer: vec![0; 64 * 1024],
        })
    }

    /// Handles requests until the runner stops the sandbox or exits. Returns whether every process
    /// is gone.
    fn serve(mut self, runner: &Channel) -> bool {
        let mut owners = Owners::default();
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
                Request::Run(spec, run_options) => {
                    self.jobs.extend(Job::start(
                        &mut self.spawner,
                        &spec,
                        &run_options,
                        bytes,
                        reply,
                    ));
                    self.note_spawn();
                }
                Request::Serve(spec) => {
                    let Ok(streams) = <[_; 3]>::try_from(Vec::from_iter(descriptors)) else {
                        continue;
                    };
                    match self.spawner.spawn(&spec, streams.each_ref().map(AsFd::as_fd)) {
                        Ok((pid, _)) => drop(self.services.insert(pid)),
                        Err(error) => drop(rustix::io::write(&streams[2], error.text.as_bytes())),
                    }
                    self.note_spawn();
                    let _ = reply.send(&());
                }
                Request::Find(name) => drop(reply.send(&self.spawner.has_program(&name))),
                Request::Listen => drop(match self.listen() {
                    Ok(listener) => reply.send_with(&Ready::Ok(()), &[], &[listener.as_fd()]),
                    Err(error) => reply.send(&Ready::Err(error.to_string())),
                }),
                Request::ConnectionOwners { client, server } => {
                    let _ =
                        reply.send(&ConnectionOwners::find(&mut self.process_tree, client, server));
                }
                Request::Refusals => {
                    let _ = reply.send(&self.broker.as_ref().map_or(Vec::new(), Broker::refusals));
                }
                Request::SetOwners(stated) => {
                    stated.give_back();
                    let _ = reply.send(&());
                }
                Request::Pause => {
                    self.signal_scope.signal_all(Signal::STOP);
                    owners = self.take_owners();
                    let network = std::fs::File::open("/proc/self/ns/net");
                    let _ = reply.send_with(
                        &owners,
                        &[],
                        &Vec::from_iter(network.iter().map(AsFd::as_fd)),
                    );
                }
                Request::Resume => {
                    std::mem::take(&mut owners).give_back();
                    self.signal_scope.signal_all(Signal::CONT);
                }
                Request::Stop => {
                    self.stop_services();
                    let all_gone = self.end_all();
                    let stopped =
                        Stopped { cpu_time: cpu_time_of_children(), owners: self.take_owners() };
                    let _ = reply.send(&all_gone.then_some(stopped));
                    return all_gone;
                }
            }
        }
    }

    fn take_owners(&self) -> Owners {
        if self.has_other_owners { Owners::take() } else { Owners::default() }
    }

    fn listen(&self) -> std::io::Result<OwnedFd> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.into();
        self.broker.iter().try_for_each(|broker| broker.admit(&listener))?;
        Ok(listener)
    }

    fn note_spawn(&mut self) {
        if !self.has_children {
            self.watchdog.schedule_first_check();
        }
        self.has_children = true;
    }

    /// Waits for events and handles them. Returns true if the runner has sent a request or closed
    /// the channel.
    fn wait(&mut self, runner: &Channel) -> bool {
        let deadlines = self.jobs.iter().filter_map(Job::deadline);
        let next = deadlines.chain(self.has_children.then(|| self.watchdog.due())).min();
        let own = [runner.as_fd(), self.events.as_fd()];
        let mut descriptors: Vec<_> =
            (own.into_iter().chain(self.background_pipes.iter().map(AsFd::as_fd)))
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
                .chain(self.jobs.iter().flat_map(Job::interests))
                .collect();
        let timeout = next.map(|next| next.saturating_duration_since(Instant::now()));
        let mut ready = signals::wait_for(&mut descriptors, timeout).into_iter();
        let mut is_ready = || ready.next() == Some(true);
        let now = Instant::now();
        let suspended = self.suspensions.check(timeout.unwrap_or(Duration::MAX));

        let runner_ready = is_ready();
        let child_changed = is_ready();
        let buffer = &mut self.buffer[..];
        self.background_pipes
            .retain(|pipe| !is_ready() || rustix::io::read(pipe, &mut *buffer) != Ok(0));
        let mut overdue = Vec::new();
        for job in &mut self.jobs {
            job.extend_deadline(suspended);
            overdue.extend(
                job.advance(&mut is_ready, buffer, now)
                    .map(|termination| (job.command_id, termination)),
            );
        }
        if child_changed {
            self.events.clear();
            self.reap();
        }
        for (command_id, termination) in overdue {
            // A command that has just exited by itself is no longer in the list.
            if self.jobs.iter().any(|job| job.command_id == command_id) {
                self.end_command(command_id, termination);
            }
        }
        if self.has_children && Instant::now() >= self.watchdog.due() {
            self.enforce_limits();
        }
        runner_ready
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
                self.background_pipes.extend(job.finish(code.unwrap_or(128), &mut self.buffer));
            }
        }
    }

    fn enforce_limits(&mut self) {
        // Stop the processes first: a fork bomb would leave no processor time to count them.
        let frozen = self.watchdog.may_exceed_process_limit(&self.process_tree)
            && self.signal_scope.signal_all(Signal::STOP);
        if let Some(command_id) = self.watchdog.command_over_limit(&mut self.process_tree) {
            self.end_command(command_id, Termination::OverLimit);
        }
        if frozen {
            self.signal_scope.signal_all(Signal::CONT);
        }
    }

    /// Kills every process that one command started, even those that have a new session or parent.
    fn end_command(&mut self, command_id: CommandId, termination: Termination) {
        if let Some(job) = self.jobs.iter_mut().find(|job| job.command_id == command_id) {
            job.kill(termination);
        }
        let started = Instant::now();
        while started.elapsed() < KILL_TIMEOUT {
            let nobody = HashSet::new();
            let its_own = self
                .process_tree
                .descendants(&nobody)
                .filter(|descendant| CommandId::of(descendant.pid) == command_id);
            if its_own
                .inspect(|descendant| descendant.kill())
                .filter(|descendant| !descendant.is_zombie)
                .count()
                == 0
            {
                break;
            }
            std::thread::sleep(KILL_RETRY_INTERVAL);
        }
    }

    /// Gives services time to exit, and sends SIGTERM to those that do not.
    fn stop_services(&mut self) {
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

    /// Kills every process, and returns whether all are gone. Every orphan becomes a child of the
    /// supervisor, so having no child proves that.
    fn end_all(&mut self) -> bool {
        let started = Instant::now();
        self.reap();
        while self.has_children && started.elapsed() < KILL_TIMEOUT {
            if !self.signal_scope.signal_all(Signal::KILL) {
                self.process_tree
                    .descendants(&HashSet::new())
                    .for_each(|descendant| descendant.kill());
            }
            self.events.wait(KILL_RETRY_INTERVAL);
            self.reap();
        }
        !self.has_children
    }
}

/// The CPU time of all the processes that have ended and been reaped.
fn cpu_time_of_children() -> Duration {
    // SAFETY: `rusage` is plain numbers, so zeroes are valid, and the call writes only to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage
    };
    let micros = |time: libc::timeval| time.tv_sec * 1_000_000 + time.tv_usec;
    Duration::from_micros((micros(usage.ru_utime) + micros(usage.ru_stime)).unsigned_abs())
}
