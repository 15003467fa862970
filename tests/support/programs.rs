//! Small C programs, and processes that tests watch.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::Project;

impl Project {
    /// Builds `probe.c` as `./probe` in the task `t`.
    pub fn add_probe(&self) -> PathBuf {
        compile(include_str!("probe.c"), self.path("t/probe"))
    }

    /// Builds `sockets.c` as `./sockets` in the task `t`.
    pub fn add_sockets(&self) -> PathBuf {
        compile(include_str!("sockets.c"), self.path("t/sockets"))
    }

    /// Builds the program that runs a command as on a host without some kernel features.
    pub fn add_deny(&self) -> PathBuf {
        compile(include_str!("../../ci/support/test/deny.c"), self.path("deny"))
    }

    /// `nano` on a host without these kernel features: see `ci/support/test/deny.c`.
    pub fn command_without(&self, features: &str, args: &[&str]) -> Command {
        wrapped(&self.command(args), &self.add_deny(), &[features])
    }
}

/// The same command, run by another program.
pub fn wrapped(inner: &Command, program: &Path, args: &[&str]) -> Command {
    let mut outer = Command::new(program);
    outer.args(args).arg(inner.get_program()).args(inner.get_args()).stdin(Stdio::null());
    outer.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer.current_dir(inner.get_current_dir().unwrap());
    outer
}

fn compile(source: &str, program: PathBuf) -> PathBuf {
    let mut compiler = Command::new("cc");
    compiler
        .args(["-w", "-x", "c", "-", "-lrt", "-pthread", "-o"])
        .arg(&program)
        .stdin(Stdio::piped());
    let mut compiler = compiler.spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success());
    program
}

/// A process outside every sandbox, with `TOKEN=secret` in its environment, for commands to aim at.
pub struct Bystander(Child);

impl Bystander {
    pub fn start(probe: &Path) -> Self {
        let mut command = Command::new(probe);
        command.arg("stand-by").env_clear().env("TOKEN", "secret");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        Self(child)
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn was_signalled(&self) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        !status.contains("ShdPnd:\t0000000000000000") || status.contains("State:\tZ")
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        // Waiting closes its input, at which it exits.
        let _ = self.0.wait();
    }
}

/// A `sleep` that no other process on the host runs.
pub struct Sleeper(String);

impl Sleeper {
    pub fn new() -> Self {
        Self(format!("300.{}", fastrand::u64(..)))
    }

    pub fn count(&self) -> usize {
        let expected = format!("sleep\0{}\0", self.0);
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let lines = processes.filter_map(|entry| std::fs::read(entry.path().join("cmdline")).ok());
        lines.filter(|line| line.ends_with(expected.as_bytes())).count()
    }
}

impl std::fmt::Display for Sleeper {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "sleep {}", self.0)
    }
}

/// Waits for something that must happen, however busy the machine is.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
