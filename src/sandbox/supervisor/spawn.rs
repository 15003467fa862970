//! Starting a command: in a session of its own, with three descriptors and default signals.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;

use rustix::fs::{Access, Mode, OFlags};
use rustix::process::{self, Pid, Resource, Rlimit};

use super::utility;
use crate::sandbox::protocol::{Invocation, ProcessSpec};
use crate::sandbox::signals;

/// Linux takes at most 128 KiB in one argument.
const MAX_ARGUMENT_BYTES: usize = 120 * 1024;
/// Makes the shell stop before it exits. The supervisor then reads its working folder and resumes
/// it.
const STOP_AT_EXIT: &str = "trap '{ command kill -s STOP $$; } 2>/dev/null' EXIT; ";

/// An id that every process of one command inherits. It is stored in the limit on file locks, which
/// Linux has not enforced since 2.4, and which survives `fork`, `exec`, `setsid`, `env -i` and a
/// parent's death.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct CommandId(u64);

impl CommandId {
    pub fn of(pid: Pid) -> Self {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: no new limit is given, and the old one goes to a live value of the right type.
        unsafe {
            libc::prlimit(pid.as_raw_pid(), libc::RLIMIT_LOCKS, std::ptr::null(), &mut limit)
        };
        Self(limit.rlim_cur)
    }

    /// Sets the id on this process, so that its next child inherits it.
    fn set_on_self(self) {
        let maximum = process::getrlimit(Resource::Locks).maximum;
        let _ = process::setrlimit(Resource::Locks, Rlimit { current: Some(self.0), maximum });
    }
}

/// The exit status and the message that a shell would give for a command that cannot start.
pub(super) struct SpawnError {
    pub status: i32,
    pub text: String,
}

impl From<io::Error> for SpawnError {
    fn from(error: io::Error) -> Self {
        Self { status: 126, text: format!("the command cannot be started: {error}\n") }
    }
}

/// The starter of a sandbox's processes, with the environment and the shell that they share.
pub(super) struct Spawner {
    env: BTreeMap<String, String>,
    shell: String,
    last_id: CommandId,
}

impl Spawner {
    pub fn new(mut env: BTreeMap<String, String>) -> Self {
        // A task's own PATH does not choose the shell, or a file in the workspace could be it.
        let folders = "/bin:/usr/bin:/usr/local/bin:/run/current-system/sw/bin";
        let shell = find("bash", folders, ".").unwrap_or_else(|| "/bin/sh".into());
        env.entry("SHELL".into()).or_insert_with(|| shell.clone());
        Self { env, shell, last_id: CommandId(0) }
    }

    pub fn has_program(&self, name: &str) -> bool {
        let path = self.env.get("PATH").map_or("", String::as_str);
        let is_found = |interpreter: &String| find(interpreter, path, ".").is_some();
        find(name, path, ".").is_some_and(|file| interpreters(&file).iter().all(is_found))
    }

    pub fn spawn(
        &mut self,
        spec: &ProcessSpec,
        streams: [BorrowedFd; 3],
    ) -> Result<(Pid, CommandId), SpawnError> {
        let mut env: BTreeMap<_, _> = self.env.iter().collect();
        env.extend(spec.env.iter().map(|(name, value)| (name, value)));
        // With no `cwd`, the command inherits the workspace from the supervisor, whatever its mode.
        let cwd = spec.cwd.as_deref().filter(|cwd| Path::new(cwd).join(".").is_dir());
        let path = env.get(&"PATH".to_owned()).map_or("", |path| path.as_str());
        let locate = |words: &[String]| find(words.first()?, path, cwd.unwrap_or("."));
        let (program, mut words) = match &spec.program {
            Invocation::Shell { line, track_cwd } => utility::words(line)
                .filter(|_| !env.iter().any(|(name, value)| utility::changes_bash(name, value)))
                .and_then(|words| Some((locate(&words)?, words)))
                .unwrap_or_else(|| (self.shell.clone(), self.shell_words(line, *track_cwd))),
            Invocation::Exec(words) => {
                let name = words.first().map_or("", String::as_str);
                let missing =
                    || SpawnError { status: 127, text: format!("{name}: command not found\n") };
                (locate(words).ok_or_else(missing)?, words.clone())
            }
        };
        let env: Vec<_> = env.into_iter().map(|(name, value)| format!("{name}={value}")).collect();
        self.last_id.0 += 1;
        self.last_id.set_on_self();
        let pid = match posix_spawn(&program, &words, &env, cwd, streams) {
            // A script with no `#!` line.
            Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {
                words.splice(..1, [self.shell.clone(), program]);
                posix_spawn(&self.shell, &words, &env, cwd, streams)
            }
            outcome => outcome,
        }?;
        Ok((pid, self.last_id))
    }

    fn shell_words(&self, mut line: &str, track_cwd: bool) -> Vec<String> {
        let name = self.shell.rsplit('/').next().unwrap_or("sh");
        if !track_cwd && line.len() <= MAX_ARGUMENT_BYTES {
            return [name, "-c", "--", line].map(String::from).into();
        }
        let mut pieces = Vec::new();
        while !line.is_empty() {
            let (piece, rest) = line.split_at(line.floor_char_boundary(MAX_ARGUMENT_BYTES));
            pieces.push(piece);
            line = rest;
        }
        // With `eval` the line is parsed by itself, so its errors and line numbers are its own.
        let joined: String = (1..=pieces.len()).map(|number| format!("${{{number}}}")).collect();
        let trap = if track_cwd { STOP_AT_EXIT } else { "" };
        let script = format!("{trap}_line={joined}; set --; eval \" $_line\"");
        [name, "-c", &script, name].into_iter().chain(pieces).map(String::from).collect()
    }
}

/// Looks for an executable on `path`. The result is absolute or relative to `cwd`.
fn find(name: &str, path: &str, cwd: &str) -> Option<String> {
    let runs = |candidate: &String| {
        let file = Path::new(cwd).join(candidate);
        // Landlock restricts `open` but not `access`, so both are tried.
        file.is_file()
            && rustix::fs::access(&file, Access::EXEC_OK).is_ok()
            && File::open(file).is_ok()
    };
    if name.contains('/') {
        return Some(name.to_owned()).filter(runs);
    }
    let folders = path.split(':').map(|folder| if folder.is_empty() { "." } else { folder });
    folders.map(|folder| format!("{folder}/{name}")).find(runs)
}

/// The program in a script's `#!` line and, if that is `env`, the one that it starts.
fn interpreters(script: &str) -> Vec<String> {
    let mut start = Vec::new();
    let _ = File::open(script).and_then(|file| file.take(256).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let line = start.strip_prefix("#!").and_then(|rest| Some(rest.split_once('\n')?.0));
    // A carriage return stays part of a name, as it does for the kernel.
    let words = line.unwrap_or_default().split([' ', '\t']).filter(|word| !word.is_empty());
    let mut words: Vec<_> = words.take(2).map(str::to_owned).collect();
    if let [first, second] = &words[..]
        && (!first.ends_with("/env") || second.starts_with('-'))
    {
        words.pop();
    }
    words
}

/// `std` can start a session or unblock signals only by a full fork, which is slower.
fn posix_spawn(
    program: &str,
    words: &[String],
    env: &[String],
    cwd: Option<&str>,
    streams: [BorrowedFd; 3],
) -> io::Result<Pid> {
    let c_string =
        |text: &str| CString::new(text).map_err(|_| io::Error::other("it holds a NUL byte"));
    let c_strings =
        |texts: &[String]| texts.iter().map(|text| c_string(text)).collect::<io::Result<Vec<_>>>();
    let pointers = |texts: &[CString]| -> Vec<_> {
        texts.iter().map(|text| text.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect()
    };
    let program = c_string(program)?;
    let words = c_strings(words)?;
    let env = c_strings(env)?;
    let argv = pointers(&words);
    let envp = pointers(&env);
    let flags = libc::POSIX_SPAWN_SETSID as libc::c_short
        | (libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF) as libc::c_short;

    // glibc 2.28 has no action that changes the folder, so the child inherits it.
    let workspace = cwd.and_then(|cwd| {
        let workspace =
            rustix::fs::open(".", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
        process::chdir(cwd).ok().map(|()| workspace)
    });
    let mut actions = MaybeUninit::uninit();
    let mut attributes = MaybeUninit::uninit();
    let mut pid = 0;
    let actions = actions.as_mut_ptr();
    let attributes = attributes.as_mut_ptr();
    // SAFETY: both objects are initialised before use and destroyed after it; the strings and the
    // null-ended arrays outlive the call.
    let error = unsafe {
        libc::posix_spawn_file_actions_init(actions);
        libc::posix_spawnattr_init(attributes);
        for (number, stream) in (0..).zip(streams) {
            libc::posix_spawn_file_actions_adddup2(actions, stream.as_raw_fd(), number);
        }
        libc::posix_spawnattr_setsigmask(attributes, &signals::no_signals());
        libc::posix_spawnattr_setsigdefault(attributes, &signals::all_signals());
        libc::posix_spawnattr_setflags(attributes, flags);
        let argv = argv.as_ptr();
        let envp = envp.as_ptr();
        let error = libc::posix_spawn(&mut pid, program.as_ptr(), actions, attributes, argv, envp);
        libc::posix_spawn_file_actions_destroy(actions);
        libc::posix_spawnattr_destroy(attributes);
        error
    };
    let _ = workspace.map(process::fchdir);
    Pid::from_raw(pid).filter(|_| error == 0).ok_or_else(|| io::Error::from_raw_os_error(error))
}
