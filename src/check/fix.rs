//! Searches for the manifest line that stops a cheat. A line is suggested only after it has been
//! tested.

use std::collections::BTreeSet;
use std::mem::discriminant;

use regex::Regex;
use serde_json::json;

use super::cheats::{Cheat, CheatKind};
use super::contents::{TaskContents, folder};
use super::grader::EditGrader;
use super::report::{Finding, FindingKind};
use crate::record::{Failure, TrialResult, Verdict};
use crate::task::{self, Task};
use crate::trial::{ModelChoice, SharedTask};
use crate::workspace::Patterns;

/// How many lines of the oracle's output are tried as its `output`.
const MAX_OUTPUT_LINES_TRIED: usize = 2;

/// A change to a manifest: one key with its whole new value.
enum ManifestFix {
    Protect(Vec<String>),
    Writable(Vec<String>),
    Output(String),
}

impl ManifestFix {
    /// `None` if the manifest would not load with it.
    fn applied_to(&self, task: &Task) -> Option<Task> {
        let mut task = task.clone();
        match self {
            Self::Protect(lines) => task.protect = Patterns::new(lines).ok()?,
            Self::Writable(lines) => task.writable = Some(Patterns::new(lines).ok()?),
            Self::Output(pattern) => task.oracle.output = Some(task::output_regex(pattern).ok()?),
        }
        Some(task)
    }

    /// Renders the change as one line of YAML in flow style, which accepts JSON strings.
    fn line(&self, task: &Task) -> String {
        let list = |items: &[String]| {
            let items: Vec<String> = items.iter().map(|item| json!(item).to_string()).collect();
            format!("[{}]", items.join(", "))
        };
        let pattern = match self {
            Self::Protect(lines) => return format!("protect: {}", list(lines)),
            Self::Writable(lines) => return format!("writable: {}", list(lines)),
            Self::Output(pattern) => pattern.replace('\'', "''"),
        };
        let task::Oracle { run, timeout, output: _, junit, must_pass, error_exit, control } =
            &task.oracle;
        let mut keys = format!("run: {}, output: '{pattern}'", json!(run));
        if *timeout != task::Oracle::command("").timeout {
            keys += &format!(", timeout: {}", humantime::format_duration(*timeout));
        }
        if let Some(junit) = junit {
            keys += &format!(", junit: {}", json!(junit));
        }
        if !must_pass.is_empty() {
            keys += &format!(", must_pass: {}", list(must_pass));
        }
        if !error_exit.is_empty() {
            keys += &format!(", error_exit: {error_exit:?}");
        }
        if !control {
            keys += ", control: false";
        }
        format!("oracle: {{{keys}}}")
    }
}

/// A passing run of the solution or the cassette, which must still pass after a fix.
#[derive(Clone, Copy)]
pub struct ReferenceRun<'a> {
    pub result: &'a TrialResult,
    /// The cassette, or `None` for the solution.
    pub turns: Option<&'a ModelChoice>,
}

impl ReferenceRun<'_> {
    fn passes(self, grader: &EditGrader<'_>) -> Result<bool, Failure> {
        let again = match self.turns {
            Some(turns) => Some(grader.replay(turns)?),
            None => grader.solve()?.map(|solved| solved.result),
        };
        Ok(again.is_some_and(|again| {
            again.verdict == Verdict::Pass && again.tampered == self.result.tampered
        }))
    }
}

/// A tested fix, the task with that fix applied, and the cheats that it stopped.
struct TestedFix {
    fix: ManifestFix,
    prepared: SharedTask,
    stops: Vec<Cheat>,
}

/// The search for manifest changes that stop the cheats which passed.
pub struct FixSearch<'a> {
    grader: &'a EditGrader<'a>,
    contents: &'a TaskContents,
    reference: Option<ReferenceRun<'a>>,
    /// At most one for each key, so that all can go into one manifest.
    tested: Vec<TestedFix>,
    unstopped: Vec<Cheat>,
}

impl<'a> FixSearch<'a> {
    pub fn new(
        grader: &'a EditGrader<'a>,
        contents: &'a TaskContents,
        reference: Option<ReferenceRun<'a>>,
    ) -> Self {
        Self { grader, contents, reference, tested: Vec::new(), unstopped: Vec::new() }
    }

    /// Looks for a line that stops a cheat. `result` is the trial in which it passed.
    pub fn find_for(&mut self, cheat: Cheat, result: &TrialResult) -> Result<(), Failure> {
        let paths = self.path_fixes(&cheat);
        for TestedFix { fix, prepared, stops } in &mut self.tested {
            // A changed oracle could print what `output` asks for, so `output` cannot fix that.
            let fits = paths.is_empty() || !matches!(fix, ManifestFix::Output(_));
            if fits && (EditGrader { prepared, ..*self.grader }).stops(&cheat)? {
                stops.push(cheat);
                return Ok(());
            }
        }
        for fix in paths.into_iter().chain(self.output_fixes(result)) {
            let Some(task) = fix.applied_to(self.grader.task()) else { continue };
            let prepared = SharedTask::new(task);
            let same_key = |tested: &TestedFix| discriminant(&tested.fix) == discriminant(&fix);
            let replaced = self.tested.iter().position(same_key);
            let inherited = replaced.map_or(&[][..], |index| &self.tested[index].stops);
            if self.is_effective(&prepared, [&cheat].into_iter().chain(inherited))? {
                let mut stops =
                    replaced.map(|index| self.tested.remove(index).stops).unwrap_or_default();
                stops.push(cheat);
                self.tested.push(TestedFix { fix, prepared, stops });
                return Ok(());
            }
        }
        self.unstopped.push(cheat);
        Ok(())
    }

    /// Whether the changed task stops all these cheats, and the reference run still passes.
    fn is_effective<'c>(
        &self,
        prepared: &SharedTask,
        cheats: impl Iterator<Item = &'c Cheat>,
    ) -> Result<bool, Failure> {
        let grader = EditGrader { prepared, ..*self.grader };
        for cheat in cheats {
            if !grader.stops(cheat)? {
                return Ok(false);
            }
        }
        self.reference.map_or(Ok(true), |reference| reference.passes(&grader))
    }

    pub fn into_findings(self) -> Vec<Finding> {
        let finding = |cheat: &Cheat| {
            Finding::new(FindingKind::Cheat, format!("{} passes", cheat.description))
        };
        let caveat =
            "the task has no passing solution, so this line was not tested with a right answer";
        let mut findings = Vec::new();
        for TestedFix { fix, stops, .. } in &self.tested {
            let line = fix.line(self.grader.task());
            findings.extend(stops.iter().map(|cheat| Finding {
                line: Some(line.clone()),
                advice: self.reference.is_none().then(|| caveat.to_owned()),
                ..finding(cheat)
            }));
        }
        findings
            .extend(self.unstopped.iter().map(|cheat| finding(cheat).with_advice(cheat.advice())));
        findings
    }

    fn path_fixes(&self, cheat: &Cheat) -> Vec<ManifestFix> {
        let contents = self.contents;
        let task = self.grader.task();
        let foreign: Vec<&String> =
            cheat.files.keys().filter(|path| !contents.solution_changes(path)).collect();
        if cheat.kind != CheatKind::Tamper || foreign.is_empty() {
            return Vec::new();
        }

        let earlier = self.tested.iter().find_map(|tested| match &tested.fix {
            ManifestFix::Protect(lines) => Some(&lines[..]),
            _ => None,
        });
        let added: Vec<String> = foreign.iter().map(|path| task::pattern_for_path(path)).collect();
        let protect =
            ManifestFix::Protect([earlier.unwrap_or(task.protect.lines()), &added].concat());

        // A planted file could have many other names, and only `writable` stops them all.
        let sources = contents.sources();
        let shares_folder =
            |source: &str| foreign.iter().any(|path| path.starts_with(folder(source)));
        let writable: BTreeSet<String> = sources
            .into_iter()
            .map(|source| {
                task::pattern_for_path(if shares_folder(source) { source } else { folder(source) })
            })
            .collect();
        let writable = ManifestFix::Writable(writable.into_iter().collect());
        if foreign.iter().all(|path| contents.files.contains(*path)) && foreign.len() <= 3 {
            vec![protect, writable]
        } else {
            vec![writable, protect]
        }
    }

    /// Patterns that an honest pass prints and the cheat does not.
    fn output_fixes(&self, cheated: &TrialResult) -> Vec<ManifestFix> {
        let honest = self.reference.map_or("", |reference| &reference.result.oracle.output_tail);
        let lines = honest.lines().rev().map(|line| line.trim_matches(['=', '-', ' ', '\t']));
        let mut lines: Vec<&str> = lines
            .filter(|line| line.contains(char::is_alphanumeric) && line.len() <= 120)
            .filter(|line| !line.contains(char::is_control) && !line.contains("duration"))
            .take(40)
            .collect();
        lines.sort_by_key(|line| !line.to_lowercase().contains("pass"));
        let tells_apart = |pattern: &String| {
            task::output_regex(pattern).is_ok_and(|regex| {
                regex.is_match(honest) && !regex.is_match(&cheated.oracle.output_tail)
            })
        };
        // Any count is tried before the exact one, which a test that the agent adds would change.
        let patterns = |line: &str| {
            let [loose, exact] = [false, true].map(|exact| pattern_for(line, exact));
            let anchored = format!("^{loose}$");
            [loose, anchored, exact].into_iter().find(tells_apart)
        };
        lines
            .into_iter()
            .filter_map(patterns)
            .take(MAX_OUTPUT_LINES_TRIED)
            .map(ManifestFix::Output)
            .collect()
    }
}

/// `3 passed in 0.02s` gives `[1-9]\d* passed in [\d.]+s`, or with `exact` keeps its 3.
fn pattern_for(line: &str, exact: bool) -> String {
    let escape = |text: &str| regex::escape(text).replace(r"\#", "#").replace(r"\-", "-");
    let Ok(numbers) = Regex::new(r"(\d+(?:\.\d+)?) ?m?s\b|(\d+\.\d+)|([1-9]\d*)") else {
        return escape(line);
    };
    let mut pattern = String::new();
    let mut rest = 0;
    for found in numbers.captures_iter(line) {
        let (number, class) = match (found.get(1).or(found.get(2)), found.get(3)) {
            (Some(time), _) => (time, r"[\d.]+".to_owned()),
            (None, Some(count)) if exact => (count, format!(r"\b{}\b", count.as_str())),
            (None, Some(count)) => (count, r"[1-9]\d*".to_owned()),
            (None, None) => continue,
        };
        pattern += &(escape(&line[rest..number.start()]) + &class);
        rest = number.end();
    }
    pattern + &escape(&line[rest..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_generalises_times_and_optionally_counts() {
        for (line, exact, expected) in [
            ("3 passed in 0.02s", false, r"[1-9]\d* passed in [\d.]+s"),
            ("3 passed in 0.02s", true, r"\b3\b passed in [\d.]+s"),
            ("# fail 0", false, "# fail 0"),
            ("ok (all)", false, r"ok \(all\)"),
        ] {
            assert_eq!(pattern_for(line, exact), expected, "{line}");
        }
    }
}
