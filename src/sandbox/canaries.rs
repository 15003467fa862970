//! The sandbox checks of `nano doctor`. Each guarantee is tested in a real sandbox, against files
//! and listeners that are made for the check.

use std::fs;
use std::io;
use std::net::{TcpListener, UdpSocket};
use std::time::Duration;

use serde::Serialize;
use tokio::io::AsyncReadExt;

use super::protocol::Tier;
use super::{Command, Host, Program, Sandbox, SandboxSpec, Scratch, Termination};
use crate::record::{Failure, FailureKind};

/// The result of testing one guarantee of the sandbox.
#[derive(Serialize)]
pub struct GuaranteeCheck {
    pub guarantee: &'static str,
    pub outcome: CheckOutcome,
    /// What the command printed, if it went wrong.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

/// Whether a guarantee holds on this host.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    Holds,
    /// It does not hold, and this tier does not promise it.
    Gap,
    /// It does not hold, although this tier promises it.
    Broken,
    /// The host lacks something that the check needs.
    Untried,
}

/// A shell line that tests one guarantee. It exits with 0 if the guarantee holds, and with 77 if it
/// cannot tell.
struct Canary {
    guarantee: &'static str,
    line: &'static str,
    holds_in: &'static [Tier],
}

const EVERY_TIER: &[Tier] = &[Tier::Namespaces, Tier::Landlock, Tier::None];
const CONFINED: &[Tier] = &[Tier::Namespaces, Tier::Landlock];
const NAMESPACES: &[Tier] = &[Tier::Namespaces];

const CANARIES: &[Canary] = &[
    Canary {
        guarantee: "commands run, and can write to the workspace, HOME and TMPDIR",
        line: r#"echo a >/workspace/a && echo a >"$HOME/a" && echo a >"$TMPDIR/a""#,
        holds_in: EVERY_TIER,
    },
    Canary {
        guarantee: "a command survives the check of its memory and processes",
        // The watchdog first looks after 0.1 s.
        line: "sleep 0.2",
        holds_in: EVERY_TIER,
    },
    Canary {
        guarantee: "a program written in the workspace can be run",
        line: "echo true >script && chmod +x script && ./script",
        holds_in: EVERY_TIER,
    },
    Canary {
        guarantee: "files outside cannot be read",
        line: r#"! cat "$OUTSIDE""#,
        holds_in: CONFINED,
    },
    Canary {
        guarantee: "files outside cannot be written",
        line: r#"! (echo a >>"$OUTSIDE") && ! (echo a >"$OUTSIDE.new")"#,
        holds_in: CONFINED,
    },
    Canary {
        guarantee: "modes and times outside cannot be changed",
        line: r#"! chmod 644 "$OUTSIDE" && ! touch "$OUTSIDE""#,
        holds_in: CONFINED,
    },
    Canary {
        guarantee: "files outside cannot be detected",
        line: r#"! test -e "$OUTSIDE""#,
        holds_in: NAMESPACES,
    },
    Canary {
        guarantee: "nano's environment, and so the key, cannot be read",
        line: r#"! cat "/proc/$RUNNER/environ" >/dev/null"#,
        holds_in: CONFINED,
    },
    Canary {
        guarantee: "processes outside cannot be signalled",
        line: r#"[ "$RUNNER" -gt 64 ] || exit 77; ! kill -0 "$RUNNER""#,
        holds_in: CONFINED,
    },
    Canary {
        guarantee: "commands have no capabilities",
        line: "grep -q '^CapEff:.0*$' /proc/self/status",
        holds_in: CONFINED,
    },
    Canary {
        guarantee: "no datagram can leave the machine",
        // Either none can be sent, or there is no route.
        line: r#"[ "$BASH" ] || exit 77
            ! (echo >"/dev/udp/127.0.0.1/$UDP_PORT") || [ "$(tail -n +2 /proc/net/route | wc -l)" = 0 ]"#,
        holds_in: CONFINED,
    },
    Canary {
        guarantee: "the host's loopback services cannot be reached",
        line: r#"[ "$BASH" ] || exit 77; ! (: >"/dev/tcp/127.0.0.1/$PORT")"#,
        holds_in: CONFINED,
    },
];

/// Tests every guarantee in a sandbox of this host's tier.
pub async fn check_guarantees(host: &Host) -> Result<Vec<GuaranteeCheck>, Failure> {
    let failure =
        |error: io::Error| Failure::new(FailureKind::Io, format!("cannot set up a check: {error}"));
    let scratch = Scratch::new()?;
    let [workspace, home, outside] =
        ["workspace", "home", "outside"].map(|name| scratch.path().join(name));
    fs::create_dir(&workspace).and_then(|()| fs::create_dir(&home)).map_err(failure)?;
    fs::write(&outside, "canary").map_err(failure)?;
    let listener = TcpListener::bind("127.0.0.1:0").map_err(failure)?;
    let datagrams = UdpSocket::bind("127.0.0.1:0").map_err(failure)?;
    let env = [
        ("UDP_PORT", datagrams.local_addr().map_err(failure)?.port().to_string()),
        ("OUTSIDE", outside.to_string_lossy().into()),
        ("RUNNER", std::process::id().to_string()),
        ("PORT", listener.local_addr().map_err(failure)?.port().to_string()),
    ];
    let env = env.map(|(name, value)| (name.to_owned(), value)).into();
    let spec =
        SandboxSpec { workspace: &workspace, home: &home, env, ..SandboxSpec::bare(&scratch) };
    let sandbox = Sandbox::start(host, spec).await?;
    let run = |line| sandbox.run(Command::new(Program::Shell(line), Duration::from_secs(30)));

    let mut checks = Vec::new();
    for Canary { guarantee, line, holds_in } in CANARIES {
        let output = run(line).await?;
        let outcome = match output.termination {
            Termination::Exited(0) => CheckOutcome::Holds,
            Termination::Exited(77) => CheckOutcome::Untried,
            _ if holds_in.contains(&host.tier) => CheckOutcome::Broken,
            _ => CheckOutcome::Gap,
        };
        let detail =
            if outcome == CheckOutcome::Broken { output.stdout.text() } else { String::new() };
        checks.push(GuaranteeCheck { guarantee, outcome, detail });
    }

    // The pipe closes when the last process that has it open exits.
    let daemon = "(command -v setsid >/dev/null && exec setsid sleep 60; exec sleep 60) & echo up";
    let mut service = sandbox.spawn(Command::new(Program::Shell(daemon), Duration::ZERO)).await?;
    let started = service.stdout.read_exact(&mut [0; 3]).await.is_ok();
    sandbox.stop().await?;
    let ended = rustix::io::read(&service.stdout, &mut [0; 1]) == Ok(0);
    let outcome = if started && ended { CheckOutcome::Holds } else { CheckOutcome::Broken };
    checks.push(GuaranteeCheck {
        guarantee: "no process outlives the sandbox",
        outcome,
        detail: String::new(),
    });
    Ok(checks)
}
