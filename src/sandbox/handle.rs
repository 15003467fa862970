//! The runner's handle to one sandbox.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::de::DeserializeOwned;
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::channel::{Channel, Packet};
use super::confine::mounts;
use super::diagnosis::Boundaries;
use super::fork_server::{self, ForkServerRequest};
use super::java::JavaOptions;
use super::paths::{self, PathTranslator};
use super::protocol::{
    Invocation, ProcessSpec, Progress, Ready, Request, RunOptions, SandboxPlan, Tier,
};
use super::view::{self, FileView, Visibility};
use super::{Capture, Command, Host, Output, Program, Refusal, Scratch, Service, environment};
use crate::clock;
use crate::record::{Failure, FailureKind};

/// How late a supervisor's reply may be before the sandbox counts as lost.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// The folders, environment and limits of a sandbox to start. The sandbox makes its own empty
/// temporary folder below `scratch`.
#[derive(Clone)]
pub struct SandboxSpec<'a> {
    pub scratch: &'a Scratch,
    pub workspace: &'a Path,
    pub home: &'a Path,
    /// Variables that add to or override the allow-listed environment.
    pub env: BTreeMap<String, String>,
    /// Allows network access. Commands then also get the host's proxy, certificate and mirror
    /// settings.
    pub network: bool,
    /// The memory limit for all commands together, in bytes.
    pub memory: u64,
    /// More host paths that this sandbox's commands may read. One that does not exist is skipped.
    pub readable: &'a [PathBuf],
    /// Host paths that stay invisible even below a readable folder.
    pub hidden: &'a [PathBuf],
    /// Paths in the workspace that commands must not change. Only `namespaces` enforces it, and
    /// only for those that exist.
    pub read_only: &'a [PathBuf],
    /// Opens the host's unix sockets to commands, where that is the price of datagram sockets.
    pub unix_sockets: bool,
}

/// A running sandbox: one supervisor and all the processes that it has started. Commands may run
/// concurrently.
pub struct Sandbox {
    supervisor: Channel,
    paths: PathTranslator,
    java: Option<JavaOptions>,
    boundaries: Boundaries,
    /// HOME, as commands see it.
    home: String,
    tmp: Folder,
    published: Folder,
}

/// A folder's path on the host, and its path as commands see it.
struct Folder {
    host: PathBuf,
    inside: String,
}

impl Sandbox {
    pub async fn start(host: &Host, spec: SandboxSpec<'_>) -> Result<Self, Failure> {
        let failure = |reason: String| {
            Failure::new(FailureKind::Sandbox, format!("the sandbox did not start: {reason}"))
        };
        let sandbox =
            Self::request_supervisor(host, &spec).map_err(|error| failure(error.to_string()))?;
        receive_reply::<Ready>(&sandbox.supervisor, Duration::ZERO)
            .await?
            .message
            .map_err(failure)?;
        Ok(sandbox)
    }

    /// Asks the fork server for a supervisor and sends it the plan. The supervisor's first message
    /// is [`Ready`].
    fn request_supervisor(host: &Host, spec: &SandboxSpec) -> io::Result<Self> {
        let (supervisor, far) = Channel::pair()?;
        let request = ForkServerRequest::Fork { tier: host.tier, network: spec.network };
        fork_server::channel()?.send_with(&request, &[], &[far.as_fd()])?;
        drop(far);

        let mounted = host.tier == Tier::Namespaces;
        let number = spec.scratch.next_number();
        let own = |name: &str| spec.scratch.path().join(format!("{name}-{number}"));
        let folder = |host: PathBuf, mount_point: &str| {
            let inside = if mounted { mount_point.into() } else { host.to_string_lossy().into() };
            Folder { host, inside }
        };
        let tmp = folder(own("tmp"), mounts::TMP);
        let published = folder(own("published"), mounts::PUBLISHED);
        fs::create_dir(&tmp.host)?;
        fs::create_dir(&published.host)?;
        let home = folder(spec.home.canonicalize()?, mounts::HOME);
        let workspace = spec.workspace.canonicalize()?;
        let paths = if mounted {
            PathTranslator::default()
        } else {
            path_translator(&workspace, own("link"))?
        };

        let view = view(host, spec, &workspace);
        let mut env = environment(host, spec, &view, &workspace);
        let java =
            (host.tier == Tier::Landlock).then(|| JavaOptions::new(&home.inside, &tmp.inside));
        let own_folders = [&home.inside, &tmp.inside, &published.inside].map(PathBuf::from);
        let boundaries = Boundaries {
            tier: host.tier,
            network: spec.network,
            view: view.clone(),
            intended: [spec.hidden, &own_folders].concat(),
        };
        env.extend([("HOME".into(), home.inside.clone()), ("TMPDIR".into(), tmp.inside.clone())]);
        env.extend(
            spec.env.iter().map(|(name, value)| (name.clone(), paths.to_real_paths(value).into())),
        );
        java.iter().for_each(|java| java.add_to(&mut env));
        let read_only: Vec<_> = (spec.read_only.iter())
            .map(|path| path.strip_prefix(spec.workspace).unwrap_or(path).to_owned())
            .filter(|path| workspace.join(path).exists())
            .collect();
        let plan = SandboxPlan {
            landlock_abi: host.landlock_abi,
            in_place: !workspace.starts_with(spec.scratch.path())
                && workspace.parent() != home.host.parent(),
            workspace,
            home: home.host,
            tmp: tmp.host.clone(),
            published: published.host.clone(),
            view,
            read_only,
            network: spec.network,
            unix_sockets: spec.unix_sockets,
            memory: spec.memory,
            env,
        };
        match supervisor.send(&plan) {
            // A supervisor that has already failed has sent its reason, which is read next.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => {
                Ok(Self { supervisor, paths, java, boundaries, home: home.inside, tmp, published })
            }
        }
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
        let text = str::from_utf8(input).map(|text| self.paths.to_real_paths(text));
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
        let capture =
            |kept, size| Capture { kept, size, paths: self.paths.clone(), java: self.java.clone() };
        Ok(Output {
            termination: finished.termination,
            stdout: capture(stdout, finished.stdout_size),
            stderr: capture(stderr, finished.stderr_size),
            cwd: finished.cwd.map(|cwd| self.paths.to_virtual_paths(&cwd).into()),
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
        let reply =
            self.send_request(&Request::Find(self.paths.to_real_paths(name).into()), &[], &[])?;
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

    /// What the sandbox has refused its commands, as far as is known. `output` is what they printed.
    pub async fn refusals(&self, output: &str) -> Result<Vec<Refusal>, Failure> {
        let reply = self.send_request(&Request::Refusals, &[], &[])?;
        let from_broker = receive_reply(&reply, Duration::ZERO).await?.message;
        Ok(self.boundaries.refusals(from_broker, output))
    }

    /// Stores a file that commands can read but not change, and returns its path as they see it. An
    /// earlier file of the same name is replaced.
    pub fn publish(&self, name: &str, content: &[u8]) -> Result<String, Failure> {
        let draft = self.published.host.join(".draft");
        let path = self.published.host.join(name);
        fs::write(&draft, content).and_then(|()| fs::rename(&draft, &path)).map_err(|error| {
            Failure::new(FailureKind::Io, format!("cannot write {}: {error}", path.display()))
        })?;
        Ok(format!("{}/{name}", self.published.inside))
    }

    /// Appends to a published file, and returns its path as commands see it.
    pub fn append_published(&self, name: &str, content: &[u8]) -> Result<String, Failure> {
        let path = self.published.host.join(name);
        let file = fs::File::options().append(true).create(true).open(&path);
        file.and_then(|mut file| std::io::Write::write_all(&mut file, content))
            .map_err(|error| Failure::io("write", &path, &error))?;
        Ok(format!("{}/{name}", self.published.inside))
    }

    /// HOME, as commands see it.
    pub fn home(&self) -> &str {
        &self.home
    }

    /// The sandbox's temporary folder: on the host, and as commands see it.
    pub fn tmp(&self) -> (&Path, &str) {
        (&self.tmp.host, &self.tmp.inside)
    }

    /// Replaces `/workspace` with the path that a [`Service`] must use for the workspace.
    pub fn to_real_paths(&self, text: &str) -> String {
        self.paths.to_real_paths(text).into()
    }

    /// Replaces the workspace's real path with `/workspace` in text from a [`Service`].
    pub fn to_virtual_paths(&self, text: &str) -> String {
        self.paths.to_virtual_paths(text).into()
    }

    /// Ends every process, and returns once none is left. A [`Service`] whose stdin is closed gets
    /// a moment to exit, and then SIGTERM. Dropping the sandbox also kills them all, but does not
    /// wait.
    pub async fn stop(self) -> Result<(), Failure> {
        self.stop_and_measure().await.map(drop)
    }

    /// As [`Self::stop`]. Also returns the CPU time that all the sandbox's commands used.
    pub async fn stop_and_measure(self) -> Result<Duration, Failure> {
        let reply = self.send_request(&Request::Stop, &[], &[])?;
        if let Some(cpu_time) = receive_reply(&reply, Duration::ZERO).await?.message {
            return Ok(cpu_time);
        }
        let message =
            "a process of the sandbox could not be killed; it may be stuck on a disk or mount";
        Err(Failure::new(FailureKind::Sandbox, message))
    }

    fn process_spec(&self, command: &Command) -> ProcessSpec {
        let program = match command.program {
            Program::Shell(line) => {
                Invocation::Shell { line: self.to_real_paths(line), track_cwd: command.track_cwd }
            }
            Program::Exec(name, args) => {
                let words = [name].into_iter().chain(args.iter().map(String::as_str));
                Invocation::Exec(words.map(|word| self.to_real_paths(word)).collect())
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

/// Starts a sandbox and discards it, to learn whether the tier works. `Err` names the step that
/// failed.
pub(super) fn try_start(host: &Host, spec: &SandboxSpec) -> Ready {
    let ready =
        Sandbox::request_supervisor(host, spec).and_then(|sandbox| sandbox.supervisor.receive());
    ready.map_err(|error| format!("its supervisor did not start: {error}"))?.message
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

/// Returns the translator for the workspace's path. If a shell would split that path, a symlink at
/// `link` is made and used instead.
fn path_translator(workspace: &Path, link: PathBuf) -> io::Result<PathTranslator> {
    let mut names = vec![workspace.to_string_lossy().into_owned()];
    if !paths::is_plain(&names[0]) {
        std::os::unix::fs::symlink(workspace, &link)?;
        names.insert(0, link.to_string_lossy().into());
    }
    Ok(PathTranslator::new(names))
}

fn view(host: &Host, spec: &SandboxSpec, workspace: &Path) -> FileView {
    let mut view = host.toolchains.view.clone();
    for hidden in spec.hidden.iter().filter_map(|path| view::resolve_for_deny(path)) {
        // The project's `bin` or `.venv` on PATH may hold the answer, so it needs `--allow-read`.
        if !host.toolchains.contains_home(&hidden) {
            let within = host.granted.iter().filter(|folder| folder.starts_with(&hidden));
            let granted = |path: &Path| within.clone().any(|folder| path.starts_with(folder));
            view.rules.retain(|path, _| !path.starts_with(&hidden) || granted(path));
        }
        view.rules.insert(hidden, Visibility::Hidden);
    }
    for path in spec.readable {
        view.allow(path);
    }
    if spec.network {
        host.network.allow_files(&mut view);
    }
    // The workspace is writable as a whole, whatever toolchain lies in it.
    view.rules.retain(|path, visibility| {
        *visibility != Visibility::Readable || !path.starts_with(workspace)
    });
    view.links.retain(|link, _| !link.starts_with(workspace));
    view.simplified()
}

fn environment(
    host: &Host,
    spec: &SandboxSpec,
    view: &FileView,
    workspace: &Path,
) -> BTreeMap<String, String> {
    let mut env = host.toolchains.variables.clone();
    env.extend(environment::FIXED.iter().map(|&(name, value)| (name.into(), value.into())));
    if spec.network {
        env.extend(host.network.variables.clone());
    }
    let path: Vec<_> = (host.toolchains.path.iter())
        .filter(|(_, real)| {
            !host.confines() || view.is_readable(real) || real.starts_with(workspace)
        })
        .map(|(folder, _)| folder.as_str())
        .collect();
    env.insert("PATH".into(), path.join(":"));
    env
}
