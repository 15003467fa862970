//! One command whose answer the runner is waiting for.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal};

use super::spawn::{SpawnError, Spawner, Tag};
use crate::sandbox::Termination;
use crate::sandbox::capture::Collector;
use crate::sandbox::channel::Channel;
use crate::sandbox::protocol::{Finished, Invocation, Launch, Progress, Terms};

pub(super) struct Job {
    pub pid: Pid,
    pub tag: Tag,
    reply: Rc<Channel>,
    deadline: Option<Instant>,
    input: Option<Input>,
    /// Stdout and stderr.
    streams: [Stream; 2],
    tracks_cwd: bool,
    cwd: Option<String>,
    /// Why it was killed.
    verdict: Option<Termination>,
}

struct Input {
    pipe: OwnedFd,
    bytes: Vec<u8>,
    written: usize,
}

struct Stream {
    pipe: Option<OwnedFd>,
    collector: Collector,
    tap: Option<Rc<Channel>>,
}

impl Job {
    /// A command that cannot start is answered at once.
    pub fn start(
        spawner: &mut Spawner,
        launch: &Launch,
        terms: &Terms,
        bytes: Vec<u8>,
        reply: Channel,
    ) -> Option<Self> {
        let reply = Rc::new(reply);
        let taps = [terms.tapped.then(|| reply.clone()), None];
        let mut streams =
            taps.map(|tap| Stream { pipe: None, collector: Collector::new(terms.keep), tap });
        let mut input = None;
        let spawn = || -> Result<_, SpawnError> {
            let stdin: OwnedFd = if terms.has_input {
                let (reader, writer) = io::pipe()?;
                input = Some(Input { pipe: nonblocking(writer)?, bytes, written: 0 });
                reader.into()
            } else {
                File::open("/dev/null")?.into()
            };
            let stdout = streams[0].open()?;
            let stderr = terms.split_stderr.then(|| streams[1].open()).transpose()?;
            let stderr = stderr.as_ref().unwrap_or(&stdout);
            spawner.spawn(launch, [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()])
        };
        match spawn() {
            Ok((pid, tag)) => Some(Self {
                pid,
                tag,
                reply,
                deadline: Instant::now().checked_add(terms.timeout),
                input,
                streams,
                tracks_cwd: matches!(launch.program, Invocation::Shell { track_cwd: true, .. }),
                cwd: None,
                verdict: None,
            }),
            Err(error) => {
                streams[usize::from(terms.split_stderr)].collector.push(error.text.as_bytes());
                answer(&reply, Termination::Exited(error.status), None, streams);
                None
            }
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline.filter(|_| self.verdict.is_none())
    }

    /// What to wait for, in the order in which [`Self::advance`] asks.
    pub fn interests(&self) -> impl Iterator<Item = PollFd<'_>> {
        let hang_up = self.verdict.is_none().then(|| PollFd::new(&self.reply, PollFlags::IN));
        let input = self.input.as_ref().map(|input| PollFd::new(&input.pipe, PollFlags::OUT));
        let pipes = self.streams.iter().filter_map(|stream| stream.pipe.as_ref());
        hang_up.into_iter().chain(input).chain(pipes.map(|pipe| PollFd::new(pipe, PollFlags::IN)))
    }

    /// Moves what input and output can move. Gives the reason if the command must now end.
    pub fn advance(
        &mut self,
        is_ready: &mut impl FnMut() -> bool,
        buffer: &mut [u8],
    ) -> Option<Termination> {
        let cancelled = self.verdict.is_none() && is_ready();
        self.input.take_if(|input| is_ready() && input.feed());
        for stream in &mut self.streams {
            if stream.pipe.is_some() && is_ready() {
                stream.read(buffer);
            }
        }
        let overdue = self.deadline().is_some_and(|deadline| Instant::now() >= deadline);
        cancelled.then_some(Termination::Cancelled).or(overdue.then_some(Termination::TimedOut))
    }

    /// A tracked shell stops itself on its way out, to have its folder read.
    pub fn stopped(&mut self) {
        if self.tracks_cwd {
            let cwd = fs::read_link(format!("/proc/{}/cwd", self.pid)).ok();
            self.cwd = cwd.filter(|cwd| cwd.is_dir()).and_then(|cwd| cwd.to_str().map(Into::into));
            let _ = process::kill_process(self.pid, Signal::CONT);
        }
    }

    pub fn kill(&mut self, why: Termination) {
        self.verdict.get_or_insert(why);
        let _ = process::kill_process_group(self.pid, Signal::KILL);
    }

    /// Answers the runner. Gives the pipes that other processes still hold.
    pub fn finish(mut self, status: i32, buffer: &mut [u8]) -> Vec<OwnedFd> {
        let held = self.streams.iter_mut().filter_map(|stream| stream.read_rest(buffer)).collect();
        answer(
            &self.reply,
            self.verdict.unwrap_or(Termination::Exited(status)),
            self.cwd,
            self.streams,
        );
        held
    }
}

fn answer(reply: &Channel, termination: Termination, cwd: Option<String>, streams: [Stream; 2]) {
    let [(mut kept, stdout_size), (stderr, stderr_size)] =
        streams.map(|stream| stream.collector.finish());
    let finished = Finished { termination, cwd, stdout_kept: kept.len(), stdout_size, stderr_size };
    kept.extend(stderr);
    let _ = reply.send_with(&Progress::Finished(finished), &kept, &[]);
}

impl Input {
    /// True when there is no more to write, or nobody to read it.
    fn feed(&mut self) -> bool {
        match rustix::io::write(&self.pipe, &self.bytes[self.written..]) {
            Ok(count) => self.written += count,
            Err(error) => return error != Errno::AGAIN,
        }
        self.written == self.bytes.len()
    }
}

impl Stream {
    /// Gives the end for the command.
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
            let _ = tap.send_with(&Progress::Printed, &buffer[..count], &[]);
        }
        count
    }

    /// Reads what is in the pipe now and no more, for a background process may write for ever.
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
