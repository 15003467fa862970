//! Asks an agent for its version, inside the sandbox.

use std::time::Duration;

use super::config::ExternalConfig;
use crate::proxy::ReplySource;
use crate::record::{AgentInfo, Event, Failure};
use crate::sandbox::{Command, Program, Termination};
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Records the agent's name and version. Only the first trial of a run has to ask.
pub(super) async fn announce(
    config: &ExternalConfig<'_>,
    env: &[(String, String)],
) -> Result<(), Failure> {
    let ExternalConfig { agent, sandbox, journal, meter, .. } = *config;
    if let (None, Some(line)) = (agent.version.get(), &agent.spec.version_command) {
        let _not_counted = meter.pause();
        let command = Command {
            env: env.to_vec(),
            split_stderr: true,
            cancel: Some(meter.cancel()),
            ..Command::new(Program::Shell(line), TIMEOUT)
        };
        let output = sandbox.run(command).await?;
        let printed = output.stdout.text() + &output.stderr.text();
        if output.termination == Termination::Exited(0) {
            agent.version.get_or_init(|| version_in(&printed));
        } else {
            let printed = journal.secrets().masked(printed);
            journal.warn(format!("`{line}` failed: {}", text::one_line(&printed, 200)));
        }
    }
    let info = agent.info();
    if let ReplySource::Cassette(cassette) = config.source
        && let Some(AgentInfo { version: Some(recorded), .. }) = &cassette.agent
        && let Some(installed) = info.version.as_ref().filter(|it| *it != recorded)
    {
        journal.warn(format!(
            "the cassette was recorded with {} {recorded}, and this is {installed}, which may act \
             differently",
            info.name
        ));
    }
    journal.emit(0, Event::AgentStarted { agent: info });
    Ok(())
}

/// The first word that looks like a version, or else the first line.
fn version_in(printed: &str) -> Option<String> {
    let words = printed.split_whitespace().map(|word| word.trim_start_matches('v'));
    let mut words = words.map(|word| word.trim_end_matches(['.', ',', ')']));
    let number =
        words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.'));
    number.or(printed.trim().lines().next()).map(|version| text::one_line(version, 80))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_first_word_that_looks_like_one() {
        for (printed, expected) in [
            ("2.1.358 (Claude Code)\n", Some("2.1.358")),
            ("codex-cli v0.177.3-alpha.1\n", Some("0.177.3-alpha.1")),
            ("This is version 2.4.6.\n", Some("2.4.6")),
            ("build abc123\nmore\n", Some("build abc123")),
            ("\n", None),
        ] {
            assert_eq!(version_in(printed).as_deref(), expected, "{printed}");
        }
    }
}
