//! The runner's handle to one sandbox.

use std::net::{SocketAddrV4, TcpListener};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use serde::de::DeserializeOwned;
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::channel::{Channel, Packet};
use super::descriptors::ConnectionOwners;
use super::image::{BuildSpec, ImageRole, ImageSpec, LiveSystem, Owners, RootFs};
use super::plan::{Layout, SandboxSpec};
use super::protocol::{
    Invocation, ProcessSpec, Progress, Ready, Request, RunOptions, Stopped, Tier,
};
use super::{Capture, Command, Host, Output, Program, Refusal, Scratch, Service, spare};
use crate::clock;
use crate::record::{Failure, FailureKind};

/// How late a supervisor's reply may be before the sandbox counts as lost.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// A running sandbox: one supervisor and all the processes that it has started. Commands may run
/// concurrently.
pub struct Sandbox {
    supervisor: Channel,
    layout: Layout,
    /// Only the sandbox of a build has its own.
    _scratch: Option<Scratch>,
}

/// A sandbox whose supervisor is still confining itself.
pub struct StartingSandbox(Sandbox);

impl StartingSandbox {
    /// Gets a supervisor, and sends it the plan.
    pub fn new(host: &Host, spec: SandboxSpec<'_>) -> Result<Self, Failure> {
        let joined = spec.image.as_ref().and_then(|image| image.system?.network.as_ref());
        let tier = if spec.image.is_some() { Tier::Image } else { host.tier };
        let request = || {
            let supervisor = spare::take_or_fork(tier, spec.network || joined.is_some())?;
            let (plan, layout) = spec.plan(host, tier)?;
            match supervisor.send_with(&plan, &[], joined.map(AsFd::as_fd).as_slice()) {
                // A supervisor that has already failed has sent its reason, which is read next.
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
                _ => Ok(Self(Sandbox { supervisor, layout, _scratch: None })),
            }
        };
        request().map_err(not_started)
    }

    pub async fn ready(self) -> Result<Sandbox, Failure> {
        let ready = receive_reply::<Ready>(&self.0.supervisor, Duration::ZERO).await?;
        ready.message.map(|()| self.0).map_err(not_started)
    }
}

impl Sandbox {
    pub async fn start(host: &Host, spec: SandboxSpec<'_>) -> Result<Self, Failure> {
        StartingSandbox::new(host, spec)?.ready().await
    }

    /// Starts the sandbox of a Dockerfile's `RUN`.
    pub async fn start_for_build(host: &Host, build: BuildSpec<'_>) -> Result<Self, Failure> {
        let BuildSpec { root, workdir, user, env, network, memory } = build;
        let scratch = Scratch::new()?;
        let role = ImageRole::Build(user.unwrap_or("root").to_owned());
        let image = Some(ImageSpec { role, ..ImageSpec::new(root.clone(), &env, workdir) });
        let spec = SandboxSpec { image, network, memory, ..SandboxSpec::bare(&scratch) };
        let sandbox = Self::start(host, spec).await?;
        Ok(Self { _scratch: Some(scratch), ..sandbox })
    }

    /// Runs a command and returns when it exits, even if it left background processes. `/workspace`
    /// in the line, `cwd`, `env` and `stdin` means the workspace in every tier. Fails only if the
    /// sandbox is lost.
    pub async fn run(&self, command: Command<'_>) -> Result<Output, Failure> {
        let Command { timeout, split_stderr, keep, .. } = command;
        let has_input = command.stdin.is_some();
        let stream_stdout = command.tap.is_some();
        let run_options = RunOptions { has_input, timeout, split_stderr, keep, stream_stdout };
        let input = command.stdin.unwrap_or_default();
        let text = str::from_utf8(input).map(|text| self.layout.of_commands.to_real_paths(text));
        let input = text.as_ref().map_or(input, |text| text.as_bytes());
        let reply =
            self.send_request(&Request::Run(self.process_spec(&command), run_options), input, &[])?;

        let never = CancellationToken::new();
        let mut answered = std::pin::pin!(async {
            loop {
                let Packet { message, bytes, .. } = receive_reply(&reply, timeout).await?;
                match message {
                    Progress::Stdout => command.tap.iter().for_each(|tap| tap(&bytes)),
                    Progress::Finished(finished) => return Ok::<_, Failure>((finished, bytes)),
                }
            }
        });
        let (finished, mut stdout) =
            match command.cancel.unwrap_or(&never).run_until_cancelled(&mut answered).await {
                Some(outcome) => outcome,
                None => {
                    reply.close_write();
                    answered.await
                }
            }?;
        let stderr = stdout.split_off(finished.stdout_kept);
        let capture = |kept, size| Capture {
            kept,
            size,
            paths: self.layout.of_commands.clone(),
            java: self.layout.java.clone(),
        };
        Ok(Output {
            termination: finished.termination,
            stdout: capture(stdout, finished.stdout_size),
            stderr: capture(stderr, finished.stderr_size),
            cwd: finished.cwd.map(|cwd| self.layout.paths.to_virtual_paths(&cwd).into()),
        })
    }

    /// Starts a long-lived process from the command's `program`, `cwd` and `env`. If the program
    /// cannot start, the reason is written to its stderr.
    pub async fn spawn(&self, command: Command<'_>) -> Result<Service, Failure> {
        let (input, stdin) = io::pipe().map_err(lost)?;
        let (stdout, output) = io::pipe().map_err(lost)?;
        let (stderr, errors) = io::pipe().map_err(lost)?;
        let streams = [input.as_fd(), output.as_fd(), errors.as_fd()];
        let reply =
            self.send_request(&Request::Serve(self.process_spec(&command)), &[], &streams)?;
        receive_reply::<()>(&reply, Duration::ZERO).await?;
        Ok(Service {
            stdin: pipe::Sender::from_owned_fd(stdin.into()).map_err(lost)?,
            stdout: pipe::Receiver::from_owned_fd(stdout.into()).map_err(lost)?,
            stderr: pipe::Receiver::from_owned_fd(stderr.into()).map_err(lost)?,
        })
    }

    /// Whether a command would find this program, and its interpreter if it is a script. Spawns
    /// nothing.
    pub async fn has_program(&self, name: &str) -> Result<bool, Failure> {
        let reply = self.send_request(
            &Request::Find(self.layout.paths.to_real_paths(name).into()),
            &[],
            &[],
        )?;
        Ok(receive_reply(&reply, Duration::ZERO).await?.message)
    }

    /// Opens a listener on a free port of 127.0.0.1 that this sandbox's commands can reach, even
    /// without the network. It is in blocking mode.
    pub async fn listen(&self) -> Result<TcpListener, Failure> {
        let reply = self.send_request(&Request::Listen, &[], &[])?;
        let Packet { message, mut descriptors, .. } =
            receive_reply::<Ready>(&reply, Duration::ZERO).await?;
        let listener = message.and(descriptors.pop().ok_or("too many files are open".into()));
        listener.map(TcpListener::from).map_err(|reason| {
            Failure::new(FailureKind::Sandbox, format!("cannot listen in the sandbox: {reason}"))
        })
    }

    /// Which processes have the client's end of a connection to a listener from [`Self::listen`].
    pub(crate) async fn connection_owners(
        &self,
        client: SocketAddrV4,
        server: SocketAddrV4,
    ) -> Result<ConnectionOwners, Failure> {
        let reply = self.send_request(&Request::ConnectionOwners { client, server }, &[], &[])?;
        Ok(receive_reply(&reply, Duration::ZERO).await?.message)
    }

    /// What the sandbox has refused its commands, as far as is known. `output` is what they printed.
    pub async fn refusals(&self, output: &str) -> Result<Vec<Refusal>, Failure> {
        let reply = self.send_request(&Request::Refusals, &[], &[])?;
        let from_broker = receive_reply(&reply, Duration::ZERO).await?.message;
        Ok(self.layout.boundaries.refusals(from_broker, output))
    }

    /// Stores a file that commands can read but not change, and returns its path as they see it. An
    /// earlier file of the same name is replaced.
    pub fn publish(&self, name: &str, content: &[u8]) -> Result<String, Failure> {
        let draft = self.layout.published.host.join(".draft");
        let path = self.layout.published.host.join(name);
        fs::write(&draft, content).and_then(|()| fs::rename(&draft, &path)).map_err(|error| {
            Failure::new(FailureKind::Io, format!("cannot write {}: {error}", path.display()))
        })?;
        Ok(format!("{}/{name}", self.layout.published.inside))
    }

    /// Appends to a published file, and returns its path as commands see it.
    pub fn append_published(&self, name: &str, content: &[u8]) -> Result<String, Failure> {
        let path = self.layout.published.host.join(name);
        let file = fs::File::options().append(true).create(true).open(&path);
        file.and_then(|mut file| std::io::Write::write_all(&mut file, content))
            .map_err(|error| Failure::io("write", &path, &error))?;
        Ok(format!("{}/{name}", self.layout.published.inside))
    }

    /// HOME, as commands see it.
    pub fn home(&self) -> &str {
        &self.layout.home
    }

    /// The sandbox's temporary folder: on the host, and as commands see it.
    pub fn tmp(&self) -> (&Path, &str) {
        (&self.layout.tmp.host, &self.layout.tmp.inside)
    }

    /// Replaces `/workspace` with the path that a [`Service`] must use for the workspace.
    pub fn to_real_paths(&self, text: &str) -> String {
        self.layout.paths.to_real_paths(text).into()
    }

    /// Replaces the workspace's real path with `/workspace` in text from a [`Service`].
    pub fn to_virtual_paths(&self, text: &str) -> String {
        self.layout.paths.to_virtual_paths(text).into()
    }

    /// Where commands see the workspace, if this sandbox is in an image.
    pub fn image_workdir(&self) -> Option<&str> {
        self.layout.image.as_ref().map(|(_, workdir)| workdir.as_str())
    }

    /// The files of this sandbox's image, with what its commands have written.
    pub fn image_root(&self) -> Option<&RootFs> {
        self.layout.image.as_ref().map(|(root, _)| root)
    }

    /// Gives files of the workspace the owners that they had when an earlier sandbox stopped.
    pub async fn set_owners(&self, owners: &Owners) -> Result<(), Failure> {
        if owners.paths().next().is_some() {
            let reply = self.send_request(&Request::SetOwners(owners.clone()), &[], &[])?;
            receive_reply::<()>(&reply, Duration::ZERO).await?;
        }
        Ok(())
    }

    /// Suspends every process until [`Self::resume`], and gives what another sandbox needs to see
    /// this one's files and servers. `None`, with nothing suspended, if it is not in an image.
    pub async fn pause(&self) -> Result<Option<(LiveSystem, Owners)>, Failure> {
        let Some((root, _)) = &self.layout.image else { return Ok(None) };
        let reply = self.send_request(&Request::Pause, &[], &[])?;
        let Packet { message: owners, mut descriptors, .. } =
            receive_reply(&reply, Duration::ZERO).await?;
        let network = descriptors.pop().ok_or_else(|| lost(rustix::io::Errno::MFILE.into()))?;
        let network = (!self.layout.boundaries.network).then_some(network);
        Ok(Some((LiveSystem { root: root.clone(), network }, owners)))
    }

    pub fn resume(&self) -> Result<(), Failure> {
        self.send_request(&Request::Resume, &[], &[]).map(drop)
    }

    /// Ends every process, and returns once none is left. A [`Service`] whose stdin is closed gets
    /// a moment to exit, and then SIGTERM. Dropping the sandbox also kills them all, but does not
    /// wait.
    pub async fn stop(self) -> Result<Stopped, Failure> {
        let reply = self.send_request(&Request::Stop, &[], &[])?;
        if let Some(stopped) = receive_reply(&reply, Duration::ZERO).await?.message {
            return Ok(stopped);
        }
        let message =
            "a process of the sandbox could not be killed; it may be stuck on a disk or mount";
        Err(Failure::new(FailureKind::Sandbox, message))
    }

    fn process_spec(&self, command: &Command) -> ProcessSpec {
        let in_line = |text| self.layout.of_commands.to_real_paths(text).into();
        let program = match command.program {
            Program::Shell(line) => {
                Invocation::Shell { line: in_line(line), track_cwd: command.track_cwd }
            }
            Program::Exec(name, args) => {
                let words = [name].into_iter().chain(args.iter().map(String::as_str));
                Invocation::Exec(words.map(in_line).collect())
            }
        };
        let env = command.env.iter().map(|(name, value)| (name.clone(), self.to_real_paths(value)));
        ProcessSpec {
            program,
            cwd: command.cwd.map(|cwd| self.to_real_paths(cwd)),
            env: env.collect(),
        }
    }

    /// Sends a request to the supervisor, and returns the channel for its reply.
    fn send_request(
        &self,
        request: &Request,
        bytes: &[u8],
        more: &[BorrowedFd],
    ) -> Result<Channel, Failure> {
        let (reply, far) = Channel::pair().map_err(lost)?;
        self.supervisor
            .send_with(request, bytes, &[&[far.as_fd()], more].concat())
            .map_err(lost)?;
        Ok(reply)
    }
}

fn not_started(reason: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Sandbox, format!("the sandbox did not start: {reason}"))
}

/// Waits for a reply that is expected within `due`.
async fn receive_reply<T: DeserializeOwned>(
    from: &Channel,
    due: Duration,
) -> Result<Packet<T>, Failure> {
    let answered = clock::timeout(due.saturating_add(REPLY_TIMEOUT), from.receive_async()).await;
    answered.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())).map_err(lost)
}

fn lost(error: io::Error) -> Failure {
    let reason = match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::BrokenPipe => "its supervisor died".into(),
        io::ErrorKind::TimedOut => "its supervisor does not answer".into(),
        _ => error.to_string(),
    };
    Failure::new(FailureKind::Sandbox, format!("the sandbox was lost: {reason}"))
}
