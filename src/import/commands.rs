//! Builds the setup and the oracle of tasks that are imported from real
//! repositories.

use std::path::Path;

use serde_json::{Value, json};

use super::selection::{self, TestSelection, quoted};
use super::writable::ChangedPaths;
use crate::runners::{self, Recognition};
use crate::{task, text};

const PLACEHOLDERS: [&str; 6] = ["tests", "junit", "base_commit", "instance_id", "repo", "version"];

/// The flags that say how to set up and test an imported repository.
#[derive(clap::Args)]
pub struct Commands {
    /// The command that runs the tests; {tests} stands for the changed tests, as the runner names them
    #[arg(long, value_name = "CMD", value_parser = parse_oracle)]
    pub(super) oracle: String,
    /// A command that runs first, with the network on
    #[arg(long, value_name = "CMD", value_parser = parse_template)]
    pub(super) setup: Option<String>,
    #[command(flatten)]
    pub(super) conditions: Conditions,
}

/// The flags that say what else an oracle must show, besides exit status 0.
#[derive(clap::Args, Clone)]
pub struct Conditions {
    /// What the oracle's output must match [default: nothing, if the runner's own results can be read]
    #[arg(long, value_name = "REGEX", value_parser = task::output_regex)]
    output: Option<regex::Regex>,
    /// The JUnit file that the oracle writes; {junit} stands for it [default: junit.xml, if needed]
    #[arg(long, value_name = "PATH")]
    junit: Option<String>,
}

impl Commands {
    /// The JUnit file, if the oracle is known to write one.
    pub(super) fn junit(&self) -> Option<&str> {
        let is_named = ["{junit}", "junit.xml"].iter().any(|name| self.oracle.contains(name));
        self.conditions.junit.as_deref().or(is_named.then_some("junit.xml"))
    }

    /// Finds the runners that the oracle calls. `read` gives the repository's scripts.
    pub(super) fn recognize(&self, read: &dyn Fn(&Path) -> Option<String>) -> Recognition {
        runners::recognize(&self.oracle.replace("{tests}", selection::MARKER), read)
    }

    /// Adds `setup`, `oracle`, `writable` and `protect` to a manifest. `values` fill the templates.
    pub(super) fn complete(
        &self,
        manifest: &mut Value,
        change: &ChangedPaths<'_>,
        tests: &TestSelection<'_>,
        values: &[(&str, &str)],
    ) {
        let word_for = |name: &str, before: &str| match name {
            "tests" => Some(tests.arguments(before)),
            "junit" => Some(quoted(self.junit())),
            _ => values.iter().find(|(known, _)| *known == name).map(|(_, value)| quoted([value])),
        };
        let run = fill(&self.oracle, &word_for);
        let summary = summary_line(tests.found).filter(|_| self.junit().is_none());
        manifest["setup"] = json!(self.setup.as_ref().map(|setup| fill(setup, &word_for)));
        manifest["oracle"] = json!({
            "run": run,
            "output": self.conditions.output.as_ref().map(regex::Regex::as_str).or(summary),
            "junit": self.junit(),
        });
        manifest["writable"] = json!(change.writable(&tests.found.text));
        manifest["protect"] = json!(change.protect());
    }
}

/// Refuses a misspelled placeholder. Other braces may be the shell's, or those of awk.
pub(super) fn parse_template(template: &str) -> Result<String, String> {
    for (at, _) in template.match_indices('{').filter(|(at, _)| !template[..*at].ends_with('$')) {
        if let Some((name, _)) = template[at + 1..].split_once('}')
            && name.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c))
            && !name.is_empty()
            && !PLACEHOLDERS.contains(&name)
            && let Some(meant) = text::nearest(name, PLACEHOLDERS)
            && strsim::damerau_levenshtein(&name.to_lowercase(), meant) <= 2
        {
            return Err(format!("{{{name}}} is no placeholder; did you mean {{{meant}}}?"));
        }
    }
    Ok(template.to_owned())
}

/// Also makes a failure in a pipe count, since the pipe's status is that of its last command.
pub(super) fn parse_oracle(template: &str) -> Result<String, String> {
    if template.trim().is_empty() {
        return Err("give the command that runs the tests".to_owned());
    }
    let oracle = parse_template(template)?;
    // `grep -q` is meant to decide, and by ending early it can make the command before it fail.
    let hides_status = |stage: &str| !stage.trim_start().starts_with("grep -q");
    let has_pipe = oracle.replace("||", ";").split('|').skip(1).any(hides_status);
    Ok(match has_pipe && !oracle.contains("pipefail") {
        true => format!("set -o pipefail; {oracle}"),
        false => oracle,
    })
}

/// The line that shows that tests ran, where nano cannot judge by the runner's own results.
fn summary_line(found: &Recognition) -> Option<&'static str> {
    let is_judged = found.invocations.iter().all(|call| call.decides && !call.is_redirected);
    found.runners().first().filter(|_| !is_judged).map(|runner| runner.summary)
}

/// Replaces each `{name}` in one pass, so that a value is never read as a template. Other braces
/// are left for the shell. `word_for` takes the name and the text before it.
pub(super) fn fill(template: &str, word_for: &dyn Fn(&str, &str) -> Option<String>) -> String {
    let mut pieces = template.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let known = (piece.split_once('}').filter(|_| !filled.ends_with('$')))
            .and_then(|(name, rest)| Some(word_for(name, &filled)? + rest));
        filled += &known.unwrap_or_else(|| format!("{{{piece}"));
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_in_a_pipe_counts_and_a_misspelled_placeholder_is_refused() {
        assert_eq!(parse_oracle("a | tee log").unwrap(), "set -o pipefail; a | tee log");
        for kept in ["a || b", "a | grep -q ok", "set -o pipefail; a | b", "awk '{print}' ${test}"]
        {
            assert_eq!(parse_oracle(kept).unwrap(), kept);
        }
        assert!(parse_oracle("pytest {test}").unwrap_err().contains("did you mean {tests}?"));
    }

    #[test]
    fn only_known_placeholders_are_filled() {
        let words = |name: &str, _: &str| match name {
            "tests" => Some("{junit}".to_owned()),
            "junit" => Some("out.xml".to_owned()),
            _ => None,
        };
        for (template, expected) in [
            ("run {tests} >{junit}", "run {junit} >out.xml"),
            ("${tests} {a,b} {", "${tests} {a,b} {"),
        ] {
            assert_eq!(fill(template, &words), expected);
        }
    }
}
