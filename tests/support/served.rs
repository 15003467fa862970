//! A running `nano serve`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use super::{Project, Protocol, Run};

pub struct Served {
    pub url: String,
    child: Child,
}

impl Served {
    pub fn start(project: &Project, args: &[&str]) -> Self {
        let mut command = project.command(&[&["serve"], args].concat());
        let log = std::fs::File::create(project.path("serve.log")).unwrap();
        let mut child = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { url, child }
    }

    /// `nano run t --json FLAGS` against it.
    pub fn run(&self, protocol: Protocol, project: &Project, flags: &[&str]) -> Run {
        let mut command = project.command(&[&["run", "t", "--json"], flags].concat());
        Run::of(protocol.point(&mut command, &self.url))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
