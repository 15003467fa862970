//! The sandbox tiers that this host has.

use std::io::Write;
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;

use super::{Project, Run, bash, say};

/// A missing tier is reported as skipped, or fails the test if `NANO_TEST_REQUIRE_TIERS` lists it.
pub fn tiers() -> Vec<&'static str> {
    static TIERS: OnceLock<Vec<&str>> = OnceLock::new();
    TIERS.get_or_init(|| ["namespaces", "landlock"].into_iter().filter(works).collect()).clone()
}

fn works(tier: &&str) -> bool {
    let doctor = Project::new().nano(&["doctor", "--json", "--sandbox", tier]);
    let report = doctor.result();
    if report["tier"] == *tier {
        return true;
    }
    let reason = &report["refusals"][0]["reason"];
    let required = std::env::var("NANO_TEST_REQUIRE_TIERS").unwrap_or_default();
    assert!(!required.split(',').any(|name| name.trim() == *tier), "no {tier} tier: {reason}");
    // This bypasses the test harness, which would capture the output.
    let _ = writeln!(std::io::stderr(), "skipped: the tests of the {tier} tier: {reason}");
    false
}

/// A tier, on this kernel or acting as on an older one.
#[derive(Clone, Copy, Debug)]
pub struct Confinement {
    pub tier: &'static str,
    pub landlock_abi: Option<&'static str>,
}

pub const UNCONFINED: Confinement = Confinement { tier: "none", landlock_abi: None };

/// Each of [`tiers`], as it is and as on the oldest kernel that it supports.
pub fn confinements() -> Vec<Confinement> {
    let both = |tier| {
        let oldest = if tier == "landlock" { "2" } else { "0" };
        [None, Some(oldest)].map(|landlock_abi| Confinement { tier, landlock_abi })
    };
    tiers().into_iter().flat_map(both).collect()
}

impl Confinement {
    /// Builds the command of [`Project::play`]. Only the sandbox can block a call.
    pub fn command(self, project: &Project, turns: &[Value]) -> Command {
        project.script("t", &[turns, &[say("Done.")]].concat());
        let mut command = project.command(&["run", "t", "--replay", "--json"]);
        command.args(["--sandbox", self.tier, "--permission-mode", "bypassPermissions"]);
        command.envs(self.landlock_abi.map(|abi| ("NANO_LANDLOCK_ABI", abi)));
        command
    }

    /// Runs each line as a Bash call.
    pub fn run(self, project: &Project, lines: &[&str]) -> Run {
        Run::of(
            &mut self.command(project, &lines.iter().map(|line| bash(line)).collect::<Vec<_>>()),
        )
    }
}
