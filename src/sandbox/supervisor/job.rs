//! Feeding, reading and ending one running command.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal};

use super::spawn::{CommandId, SpawnError, Spawner};
use crate::sandbox::Termination;
use crate::sandbox::capture::Collector;
use crate::sandbox::channel::Channel;
use crate::sandbox::protocol::{Finished, Invocation, ProcessSpec, Progress, RunOptions};

/// A running command whose result the runner is waiting for.
pub(super) struct Job {
    pub pid: Pid,
    pub command_id: CommandId,
    reply: Rc<Channel>,
    deadline: Option<Instant>,
    input: Option<Input>,
    /// Stdout and stderr.
    streams: [Stream; 2],
    tracks_cwd: bool,
    cwd: Option<String>,
    /// Why it was killed.
    kill_reason: Option<Termination>,
}

/// The input that is being written to a command's stdin.
struct Input {
    pipe: OwnedFd,
    bytes: Vec<u8>,
    written: usize,
}

/// A command's stdout or stderr, and what has been read from it.
struct Stream {
    pipe: Option<OwnedFd>,
    collector: Collector,
    tap: Option<Rc<Channel>>,
}

impl Job {
    /// Starts a command. If it cannot start, the runner gets the result at once and this returns
    /// `None`.
    pub fn start(
        spawner: &mut Spawner,
        spec: &ProcessSpec,
        run_options: &RunOptions,
        bytes: Vec<u8>,
        reply: Channel,
    ) -> Option<Self> {
        let reply = Rc::new(reply);
        let taps = [run_options.stream_stdout.then(|| reply.clone()), None];
        let mut streams =
            taps.map(|tap| Stream { pipe: None, collector: Collector::new(run_options.keep), tap });
        let mut input = None;
        let spawn = || -> Result<_, SpawnError> {
            let stdin: OwnedFd = if run_options.has_input {
                let (reader, writer) = io::pipe()?;
                input = Some(Input { pipe: nonblocking(writer)?, bytes, written: 0 });
                reader.into()
            } else {
                File::open("/dev/null")?.into()
            };
            let stdout = streams[0].open()?;
            let stderr = run_options.split_stderr.then(|| streams[1].open()).transpose()?;
            let stderr = stderr.as_ref().unwrap_or(&stdout);
            spawner.spawn(spec, [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()])
        };
        match spawn() {
            Ok((pid, command_id)) => Some(Self {
                pid,
                command_id,
                reply,
                deadline: Instant::now().checked_add(run_options.timeout),
                input,
                streams,
                tracks_cwd: matches!(spec.program, Invocation::Shell { track_cwd: true, .. }),
                cwd: None,
                kill_reason: None,
            }),
            Err(error) => {
                streams[usize::from(run_options.split_stderr)]
                    .collector
                    .push(error.text.as_bytes());
                send_result(&reply, Termination::Exited(error.status), None, streams);
                None
            }
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline.filter(|_| self.kill_reason.is_none())
    }

    pub fn extend_deadline(&mut self, time: Duration) {
        self.deadline = self.deadline.and_then(|deadline| deadline.checked_add(time));
    }

    /// The descriptors to poll, in the order in which [`Self::advance`] checks them.
    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let cancel = self.kill_reason.is_none().then(|| PollFd::new(&self.reply, PollFlags::IN));
        let input = self.input.as_ref().map(|input| PollFd::new(&input.pipe, PollFlags::OUT));
        let pipes = self.streams.iter().filter_map(|stream| stream.pipe.as_ref());
        cancel.into_iter().chain(input).chain(pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)))
    }

    /// Writes and reads the pipes that are ready. Returns the reason if the command must be killed
    /// at the time `now`.
    pub fn advance(
        &mut self,
        is_ready: &mut impl FnMut() -> bool,
        buffer: &mut [u8],
        now: Instant,
    ) -> Option<Termination> {
        let cancelled = self.kill_reason.is_none() && is_ready();
        self.input.take_if(|input| is_ready() && input.feed());
        for stream in &mut self.streams {
            if stream.pipe.is_some() && is_ready() {
                stream.read(buffer);
            }
        }
        let overdue = self.deadline().is_some_and(|deadline| now >= deadline);
        cancelled.then_some(Termination::Cancelled).or(overdue.then_some(Termination::TimedOut))
    }

    /// Records the working folder of a tracked shell, which stops itself for this just before it
    /// exits.
    pub fn stopped(&mut self) {
        if self.tracks_cwd {
            let cwd = fs::read_link(format!("/proc/{}/cwd", self.pid)).ok();
            self.cwd = cwd.filter(|cwd| cwd.is_dir()).and_then(|cwd| cwd.to_str().map(Into::into));
            let _ = process::kill_process(self.pid, Signal::CONT);
        }
    }

    pub fn kill(&mut self, why: Termination) {
        self.kill_reason.get_or_insert(why);
        let _ = process::kill_process_group(self.pid, Signal::KILL);
    }

    /// Sends the result to the runner. Returns the pipes that other processes still have open.
    pub fn finish(mut self, status: i32, buffer: &mut [u8]) -> Vec<OwnedFd> {
        let held = self.streams.iter_mut().filter_map(|stream| stream.read_rest(buffer)).collect();
        send_result(
            &self.reply,
            self.kill_reason.unwrap_or(Termination::Exited(status)),
            self.cwd,
            self.streams,
        );
        held
    }
}

fn send_result(
    reply: &Channel,
    termination: Termination,
    cwd: Option<String>,
    streams: [Stream; 2],
) {
    let [(mut kept, stdout_size), (stderr, stderr_size)] =
        streams.map(|stream| stream.collector.finish());
    let finished = Finished { termination, cwd, stdout_kept: kept.len(), stdout_size, stderr_size };
    kept.extend(stderr);
    let _ = reply.send_with(&Progress::Finished(finished), &kept, &[]);
}

impl Input {
    /// Writes more input. Returns true when all is written, or when nobody reads it.
    fn feed(&mut self) -> bool {
        match rustix::io::write(&self.pipe, &self.bytes[self.written..]) {
            Ok(count) => self.written += count,
            Err(error) => return error != Errno::AGAIN,
        }
        self.written == self.bytes.len()
    }
}

impl Stream {
    /// Creates the pipe, and returns the end that the command writes to.
    fn open(&mut self) -> io::Result<OwnedFd> {
        let (reader, writer) = io::pipe()?;
        self.pipe = Some(nonblocking(reader)?);
        Ok(writer.into())
    }

    fn read(&mut self, buffer: &mut [u8]) -> usize {
        let Some(pipe) = &self.pipe else { return 0 };
        let outcome = rustix::io::read(pipe, &mut *buffer);
        if outcome == Ok(0) {
            self.pipe = None;
        }
        let count = outcome.unwrap_or(0);
        self.collector.push(&buffer[..count]);
        if let Some(tap) = self.tap.as_ref().filter(|_| count > 0) {
            let _ = tap.send_with(&Progress::Stdout, &buffer[..count], &[]);
        }
        count
    }

    /// Reads only what is in the pipe now, because a background process may write forever.
    fn read_rest(&mut self, buffer: &mut [u8]) -> Option<OwnedFd> {
        let mut waiting = rustix::io::ioctl_fionread(self.pipe.as_ref()?).unwrap_or(0) as usize;
        while waiting > 0 {
            let count = self.read(buffer);
            waiting = if count == 0 { 0 } else { waiting.saturating_sub(count) };
        }
        self.pipe.take()
    }
}

fn nonblocking(pipe: impl Into<OwnedFd>) -> io::Result<OwnedFd> {
    let pipe = pipe.into();
    rustix::io::ioctl_fionbio(&pipe, true)?;
    Ok(pipe)
}
