//! `nano doctor`, which checks the host's sandbox and keys.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::console::{BAD, BOLD, CAUTION, DIM, GOOD, Stream, escaped_path};
use super::exit::{CommandResult, Exit};
use crate::agent_spec::ExternalAgent;
use crate::sandbox::{self, CheckOutcome, GuaranteeCheck, Host, TierChoice, UnavailableTier};
use crate::{model, text};

/// Check this host: the sandbox tier, each of its guarantees, the keys and the agents
///
/// Exits with 0 if tasks can run here, and with 2 if there is no sandbox or a guarantee is broken.
/// No model is called, and no key is shown.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano doctor
  nano doctor --sandbox landlock --json")]
pub struct Args {
    /// The tier to check
    #[arg(long, value_enum, default_value_t, value_name = "TIER")]
    sandbox: TierChoice,
    /// Let commands read this path too
    #[arg(long, value_name = "PATH")]
    allow_read: Vec<PathBuf>,
    /// Print the findings as one line of JSON
    #[arg(long)]
    json: bool,
}

/// What `nano doctor` found out about this host.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct HostReport {
    ok: bool,
    version: &'static str,
    kernel: String,
    tier: Option<String>,
    landlock_abi: Option<i32>,
    refusals: Vec<UnavailableTier>,
    gaps: Vec<String>,
    checks: Vec<GuaranteeCheck>,
    readable: Vec<PathBuf>,
    /// Whether each key or URL variable is set.
    variables: BTreeMap<&'static str, bool>,
    /// Where the program of each known external agent is, or null.
    agents: BTreeMap<String, Option<String>>,
    advice: Vec<String>,
}

pub fn main(args: Args) -> CommandResult {
    let mut report = HostReport {
        version: env!("CARGO_PKG_VERSION"),
        kernel: rustix::system::uname().release().to_string_lossy().into(),
        variables: model::variables().into_iter().collect(),
        agents: ExternalAgent::known().map(installed_at).collect(),
        ..HostReport::default()
    };
    match Host::probe(args.sandbox, &args.allow_read)? {
        Ok(host) => report.examine(&host)?,
        Err(refusals) => {
            report.refusals = refusals;
            report.advise(
                "There is no sandbox. Apply a fix above; `--sandbox none` runs tasks \
                 unconfined, so a PASS can be forged.",
            );
        }
    }
    if !report.variables.values().any(|set| *set) {
        report.advise("No key is set. Set one to use a model, or run with `--replay`.");
    }
    if args.json {
        Stream::Out.line(serde_json::to_string(&report)?);
    } else {
        report.print();
    }
    Ok(if report.ok { Exit::Success } else { Exit::Error })
}

/// Only looks on PATH, since an agent may run only in a sandbox.
fn installed_at(agent: ExternalAgent) -> (String, Option<String>) {
    let path = agent.program.and_then(Result::ok);
    (agent.spec.name, path.map(|path| path.to_string_lossy().into_owned()))
}

impl HostReport {
    fn examine(&mut self, host: &Host) -> CommandResult<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        self.checks = runtime.block_on(sandbox::check_guarantees(host))?;
        let info = host.info();
        self.tier = Some(info.tier);
        self.gaps = info.gaps;
        self.landlock_abi = Some(host.landlock_abi());
        self.refusals = host.unavailable_tiers().to_vec();
        self.readable = if host.confines() { host.readable() } else { vec!["/".into()] };
        self.ok = self.checks.iter().all(|check| check.outcome != CheckOutcome::Broken);
        if !self.ok {
            self.advise(
                "A guarantee is broken. If a program cannot be run, TMPDIR may be mounted \
                 noexec, or `sysctl kernel.yama.ptrace_scope` may be above 1. Otherwise \
                 trust no verdict from this tier here.",
            );
        }
        for name in host.withheld_variables() {
            self.advise(format!(
                "{name} holds a password, so setup does not get it. To pass it, masked: \
                 `--pass-env setup:{name}`."
            ));
        }
        Ok(())
    }

    fn advise(&mut self, advice: impl Into<String>) {
        self.advice.push(advice.into());
    }

    fn print(&self) {
        let out = Stream::Out;
        let section = |title: &str, lines: Vec<String>| {
            if !lines.is_empty() {
                out.line(format_args!("\n{}\n  {}", out.paint(BOLD, title), lines.join("\n  ")));
            }
        };
        let row = |style, label: &str, line: &str| {
            format!(
                "{} {}",
                out.paint(style, format_args!("{label:7}")),
                text::escape_for_log(line)
            )
        };
        let landlock = self.landlock_abi.filter(|abi| *abi > 0);
        let landlock = landlock.map(|abi| format!(", Landlock ABI {abi}")).unwrap_or_default();
        out.line(format_args!("nano {} on Linux {}{landlock}", self.version, self.kernel));

        let refusals = self.refusals.iter().flat_map(|UnavailableTier { tier, reason, fix }| {
            [
                row(CAUTION, "no", &format!("{tier}: {reason}")),
                row(DIM, "", &format!("to fix it: {fix}")),
            ]
        });
        section(
            "Sandbox",
            refusals.chain(self.tier.iter().map(|tier| row(GOOD, "using", tier))).collect(),
        );
        let checks =
            self.checks.iter().map(|GuaranteeCheck { guarantee, outcome, detail }| match outcome {
                CheckOutcome::Holds => row(GOOD, "ok", guarantee),
                CheckOutcome::Gap => row(CAUTION, "gap", guarantee),
                CheckOutcome::Untried => row(DIM, "untried", guarantee),
                CheckOutcome::Broken => {
                    row(BAD, "BROKEN", &format!("{guarantee}: {}", text::one_line(detail, 200)))
                }
            });
        section("Guarantees, each tried just now", checks.collect());
        section("Left open by this tier", self.gaps.clone());
        let readable = self.readable.iter().map(|path| escaped_path(path));
        section("Readable by commands (add to it with --allow-read)", readable.collect());
        let variables = self
            .variables
            .iter()
            .map(|(name, set)| if *set { row(GOOD, "set", name) } else { row(DIM, "unset", name) });
        section("Keys and URLs", variables.collect());
        let agents = self.agents.iter().map(|(name, path)| match path {
            Some(path) => row(GOOD, "found", &format!("{name}: {path}")),
            None => row(DIM, "missing", name),
        });
        section("Agents for --agent", agents.collect());
        section("What to do", self.advice.clone());
    }
}
