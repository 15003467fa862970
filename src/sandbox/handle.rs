//! The runner's side of one sandbox.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::de::DeserializeOwned;
use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::channel::{Channel, Packet};
use super::confine::mounts;
use super::fork_server::{self, Order};
use super::paths::{self, Paths};
use super::protocol::{Invocation, Launch, Progress, Ready, Request, SandboxPlan, Terms, Tier};
use super::view::{self, Mark, View};
use super::{Capture, Command, Host, Output, Program, Scratch, Service, environment};
use crate::record::{Failure, FailureKind};

/// How late a supervisor's answer may be before the sandbox counts as lost.
const PATIENCE: Duration = Duration::from_secs(60);

/// What one sandbox holds. It makes its own empty temporary folder, below `scratch`.
#[derive(Clone)]
pub struct SandboxSpec<'a> {
    pub scratch: &'a Scratch,
    pub workspace: &'a Path,
    pub home: &'a Path,
    /// Laid over the allow-listed environment.
    pub env: BTreeMap<String, String>,
    /// With it, commands also get the host's proxy, certificate and mirror settings.
    pub network: bool,
    pub memory: u64,
    /// Host paths that stay invisible even below a readable folder.
    pub hidden: &'a [PathBuf],
    /// Paths in the workspace that commands must not change. Only `namespaces` enforces it, and
    /// only for those that exist.
    pub read_only: &'a [PathBuf],
    /// Lets commands make unix sockets where the tier cannot confine them.
    pub unix_sockets: bool,
}

/// One supervisor and all that it has spawned. Commands may run side by side.
pub struct Sandbox {
    supervisor: Channel,
    paths: Paths,
    tmp: Folder,
    published: Folder,
}

struct Folder {
    host: PathBuf,
    inside: String,
}

impl Sandbox {
    pub async fn start(host: &Host, spec: SandboxSpec<'_>) -> Result<Self, Failure> {
        let failure = |reason: String| {
            Failure::new(FailureKind::Sandbox, format!("the sandbox did not start: {reason}"))
        };
        let sandbox = Self::order(host, &spec).map_err(|error| failure(error.to_string()))?;
        answer::<Ready>(&sandbox.supervisor, Duration::ZERO).await?.message.map_err(failure)?;
        Ok(sandbox)
    }

    /// Has a supervisor forked and sends it its plan. Its first message is [`Ready`].
    fn order(host: &Host, spec: &SandboxSpec) -> io::Result<Self> {
        let (supervisor, far) = Channel::pair()?;
        let order = Order::Fork { tier: host.tier, network: spec.network };
        fork_server::channel()?.send_with(&order, &[], &[far.as_fd()])?;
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
        let paths = if mounted { Paths::default() } else { names_of(&workspace, own("link"))? };

        let view = view(host, spec, &workspace);
        let mut env = environment(host, spec, &view, &workspace);
        env.extend([("HOME".into(), home.inside), ("TMPDIR".into(), tmp.inside.clone())]);
        env.extend(spec.env.iter().map(|(name, value)| (name.clone(), paths.inward(value).into())));
        let read_only: Vec<_> = (spec.read_only.iter())
            .map(|path| path.strip_prefix(spec.workspace).unwrap_or(path).to_owned())
            .filter(|path| workspace.join(path).exists())
            .collect();
        let plan = SandboxPlan {
            landlock_abi: host.landlock_abi,
            in_place: !workspace.starts_with(spec.scratch.path()),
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
            // A supervisor that has given up already has left its reason.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(Self { supervisor, paths, tmp, published }),
        }
    }

    /// Returns when the command exits, whatever it left in the background. `/workspace` in the line,
    /// `cwd`, `env` and `stdin` means the workspace in every tier. `Err` only if the sandbox is lost.
    pub async fn run(&self, command: Command<'_>) -> Result<Output, Failure> {
        let Command { timeout, split_stderr, keep, .. } = command;
        let (has_input, tapped) = (command.stdin.is_some(), command.tap.is_some());
        let terms = Terms { has_input, timeout, split_stderr, keep, tapped };
        let input = command.stdin.unwrap_or_default();
        let text = str::from_utf8(input).map(|text| self.paths.inward(text));
        let input = text.as_ref().map_or(input, |text| text.as_bytes());
        let reply = self.ask(&Request::Run(self.launch(&command), terms), input, &[])?;

        let never = CancellationToken::new();
        let mut answered = std::pin::pin!(async {
            loop {
                let Packet { message, bytes, .. } = answer(&reply, timeout).await?;
                match message {
                    Progress::Printed => command.tap.iter().for_each(|tap| tap(&bytes)),
                    Progress::Finished(finished) => return Ok::<_, Failure>((finished, bytes)),
                }
            }
        });
        let (finished, mut stdout) =
            match command.cancel.unwrap_or(&never).run_until_cancelled(&mut answered).await {
                Some(outcome) => outcome,
                None => {
                    reply.hang_up();
                    answered.await
                }
            }?;
        let stderr = stdout.split_off(finished.stdout_kept);
        let capture = |kept, size| Capture { kept, size, paths: self.paths.clone() };
        Ok(Output {
            termination: finished.termination,
            stdout: capture(stdout, finished.stdout_size),
            stderr: capture(stderr, finished.stderr_size),
            cwd: finished.cwd.map(|cwd| self.paths.outward(&cwd).into()),
        })
    }

    /// Uses the command's `program`, `cwd` and `env`. A program that cannot start says so on stderr.
    pub async fn spawn(&self, command: Command<'_>) -> Result<Service, Failure> {
        let (input, stdin) = io::pipe().map_err(lost)?;
        let (stdout, output) = io::pipe().map_err(lost)?;
        let (stderr, errors) = io::pipe().map_err(lost)?;
        let streams = [input.as_fd(), output.as_fd(), errors.as_fd()];
        let reply = self.ask(&Request::Serve(self.launch(&command)), &[], &streams)?;
        answer::<()>(&reply, Duration::ZERO).await?;
        Ok(Service {
            stdin: pipe::Sender::from_owned_fd(stdin.into()).map_err(lost)?,
            stdout: pipe::Receiver::from_owned_fd(stdout.into()).map_err(lost)?,
            stderr: pipe::Receiver::from_owned_fd(stderr.into()).map_err(lost)?,
        })
    }

    /// Whether a command would find this program on its PATH. Spawns nothing.
    pub async fn has_program(&self, name: &str) -> Result<bool, Failure> {
        let reply = self.ask(&Request::Find(self.paths.inward(name).into()), &[], &[])?;
        Ok(answer(&reply, Duration::ZERO).await?.message)
    }

    /// Stores a file that commands can read but not change, and gives its path as they see it.
    /// The same name again replaces it.
    pub fn publish(&self, name: &str, content: &[u8]) -> Result<String, Failure> {
        let (draft, path) = (self.published.host.join(".draft"), self.published.host.join(name));
        fs::write(&draft, content).and_then(|()| fs::rename(&draft, &path)).map_err(|error| {
            Failure::new(FailureKind::Io, format!("cannot write {}: {error}", path.display()))
        })?;
        Ok(format!("{}/{name}", self.published.inside))
    }

    /// Appends to a file that was published, and gives its path.
    pub fn append_published(&self, name: &str, content: &[u8]) -> Result<String, Failure> {
        let path = self.published.host.join(name);
        let file = fs::File::options().append(true).create(true).open(&path);
        file.and_then(|mut file| std::io::Write::write_all(&mut file, content))
            .map_err(|error| Failure::io("write", &path, &error))?;
        Ok(format!("{}/{name}", self.published.inside))
    }

    /// The sandbox's temporary folder: on the host, and as commands see it.
    pub fn tmp(&self) -> (&Path, &str) {
        (&self.tmp.host, &self.tmp.inside)
    }

    /// Text for a [`Service`], with `/workspace` as its process must spell it.
    pub fn inward(&self, text: &str) -> String {
        self.paths.inward(text).into()
    }

    /// Text from a [`Service`], with the workspace as `/workspace`.
    pub fn outward(&self, text: &str) -> String {
        self.paths.outward(text).into()
    }

    /// Ends every process, and returns once none is left. A [`Service`] whose stdin is closed gets
    /// a moment to exit, and then SIGTERM. Dropping kills them all, without the wait.
    pub async fn stop(self) -> Result<(), Failure> {
        let reply = self.ask(&Request::Stop, &[], &[])?;
        if answer(&reply, Duration::ZERO).await?.message {
            return Ok(());
        }
        let message = "a process of the sandbox does not die; it may be stuck on a disk or mount";
        Err(Failure::new(FailureKind::Sandbox, message))
    }

    fn launch(&self, command: &Command) -> Launch {
        let program = match command.program {
            Program::Shell(line) => {
                Invocation::Shell { line: self.inward(line), track_cwd: command.track_cwd }
            }
            Program::Exec(name, args) => {
                let words = [name].into_iter().chain(args.iter().map(String::as_str));
                Invocation::Exec(words.map(|word| self.inward(word)).collect())
            }
        };
        let env = command.env.iter().map(|(name, value)| (name.clone(), self.inward(value)));
        Launch { program, cwd: command.cwd.map(|cwd| self.inward(cwd)), env: env.collect() }
    }

    /// Gives the channel on which the answer will come.
    fn ask(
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

/// Sets a sandbox up and throws it away. `Err` names the step that failed.
pub(super) fn rehearse(host: &Host, spec: &SandboxSpec) -> Ready {
    let ready = Sandbox::order(host, spec).and_then(|sandbox| sandbox.supervisor.receive());
    ready.map_err(|error| format!("its supervisor did not start: {error}"))?.message
}

async fn answer<T: DeserializeOwned>(from: &Channel, due: Duration) -> Result<Packet<T>, Failure> {
    let answered = tokio::time::timeout(due.saturating_add(PATIENCE), from.received()).await;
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

/// A path that a shell would split gets a plain `link` to stand in for it.
fn names_of(workspace: &Path, link: PathBuf) -> io::Result<Paths> {
    let mut names = vec![workspace.to_string_lossy().into_owned()];
    if !paths::is_plain(&names[0]) {
        std::os::unix::fs::symlink(workspace, &link)?;
        names.insert(0, link.to_string_lossy().into());
    }
    Ok(Paths::new(names))
}

fn view(host: &Host, spec: &SandboxSpec, workspace: &Path) -> View {
    let mut view = host.toolchains.view.clone();
    for hidden in spec.hidden.iter().filter_map(|path| view::closable(path)) {
        // A project's own `bin` or `.venv` on PATH may hold the answer, so it takes `--allow-read`.
        if !host.toolchains.holds_home(&hidden) {
            let within = host.granted.iter().filter(|folder| folder.starts_with(&hidden));
            let granted = |path: &Path| within.clone().any(|folder| path.starts_with(folder));
            view.marks.retain(|path, _| !path.starts_with(&hidden) || granted(path));
        }
        view.marks.insert(hidden, Mark::Hidden);
    }
    if spec.network {
        host.network.allow_files(&mut view);
    }
    // The workspace is writable as a whole, whatever toolchain lies in it.
    view.marks.retain(|path, mark| *mark != Mark::Readable || !path.starts_with(workspace));
    view.links.retain(|link, _| !link.starts_with(workspace));
    view.simplified()
}

fn environment(
    host: &Host,
    spec: &SandboxSpec,
    view: &View,
    workspace: &Path,
) -> BTreeMap<String, String> {
    let mut env = host.toolchains.variables.clone();
    env.extend(environment::FIXED.iter().map(|&(name, value)| (name.into(), value.into())));
    if spec.network {
        env.extend(host.network.variables.clone());
    }
    let path: Vec<_> = (host.toolchains.path.iter())
        .filter(|(_, real)| !host.confines() || view.shows(real) || real.starts_with(workspace))
        .map(|(folder, _)| folder.as_str())
        .collect();
    env.insert("PATH".into(), path.join(":"));
    env
}
