//! The sandbox tiers that this host has.

use std::io::Write;
use std::sync::OnceLock;

use super::Project;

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
    // Written past the test harness, which would swallow it.
    writeln!(std::io::stderr(), "skipped: the tests of the {tier} tier: {reason}").unwrap();
    false
}
