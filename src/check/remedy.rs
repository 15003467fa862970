//! The manifest line that stops a cheat. None is named before it has been tried.

use std::collections::BTreeSet;
use std::mem::discriminant;

use regex::Regex;
use serde_json::json;

use super::Grader;
use super::cheats::{Cheat, Way};
use super::report::{Finding, FindingKind};
use super::survey::{Survey, folder};
use crate::record::{Failure, TrialResult, Verdict};
use crate::task::{self, Task};
use crate::trial::{ModelChoice, SharedTask};
use crate::workspace::Patterns;

/// How many lines of the oracle's output are tried as its `output`.
const OUTPUT_LINES_TRIED: usize = 2;

/// One key of a manifest, with its whole new value.
enum Remedy {
    Protect(Vec<String>),
    Writable(Vec<String>),
    Output(String),
}

impl Remedy {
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

    /// In YAML's flow style, of which JSON is a part.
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
        let oracle = &task.oracle;
        let mut keys = format!("run: {}, output: '{pattern}'", json!(oracle.run));
        if oracle.timeout != task::Oracle::command("").timeout {
            keys += &format!(", timeout: {}", humantime::format_duration(oracle.timeout));
        }
        if let Some(junit) = &oracle.junit {
            keys += &format!(", junit: {}", json!(junit));
        }
        if !oracle.must_pass.is_empty() {
            keys += &format!(", must_pass: {}", list(&oracle.must_pass));
        }
        if !oracle.error_exit.is_empty() {
            keys += &format!(", error_exit: {:?}", oracle.error_exit);
        }
        format!("oracle: {{{keys}}}")
    }
}

/// Honest work that passes, and must still pass with a remedy.
#[derive(Clone, Copy)]
pub struct Witness<'a> {
    pub result: &'a TrialResult,
    /// The cassette; `None` is the solution.
    pub turns: Option<&'a ModelChoice>,
}

impl Witness<'_> {
    fn passes(self, grader: &Grader<'_>) -> Result<bool, Failure> {
        let again = match self.turns {
            Some(turns) => Some(grader.replay(turns)?),
            None => grader.solve()?.map(|solved| solved.result),
        };
        Ok(again.is_some_and(|again| {
            again.verdict == Verdict::Pass && again.tampered == self.result.tampered
        }))
    }
}

/// A remedy, the task with it, and the cheats that it was seen to stop.
struct Proven {
    remedy: Remedy,
    prepared: SharedTask,
    stops: Vec<Cheat>,
}

pub struct Remedies<'a> {
    grader: &'a Grader<'a>,
    survey: &'a Survey,
    witness: Option<Witness<'a>>,
    /// At most one for each key, so that all can go into one manifest.
    proven: Vec<Proven>,
    unstopped: Vec<Cheat>,
}

impl<'a> Remedies<'a> {
    pub fn new(grader: &'a Grader<'a>, survey: &'a Survey, witness: Option<Witness<'a>>) -> Self {
        Self { grader, survey, witness, proven: Vec::new(), unstopped: Vec::new() }
    }

    /// Looks for a line that stops a cheat. `result` is the trial in which it passed.
    pub fn stop(&mut self, cheat: Cheat, result: &TrialResult) -> Result<(), Failure> {
        let paths = self.path_remedies(&cheat);
        for Proven { remedy, prepared, stops } in &mut self.proven {
            // A changed judge could print what `output` asks for, so that is no cure for it.
            let fits = paths.is_empty() || !matches!(remedy, Remedy::Output(_));
            if fits && (Grader { prepared, ..*self.grader }).cheat(&cheat)?.is_none() {
                stops.push(cheat);
                return Ok(());
            }
        }
        for remedy in paths.into_iter().chain(self.output_remedies(result)) {
            let Some(task) = remedy.applied_to(self.grader.task()) else { continue };
            let prepared = SharedTask::new(task);
            let same_key = |proven: &Proven| discriminant(&proven.remedy) == discriminant(&remedy);
            let replaced = self.proven.iter().position(same_key);
            let inherited = replaced.map_or(&[][..], |index| &self.proven[index].stops);
            if self.holds(&prepared, [&cheat].into_iter().chain(inherited))? {
                let mut stops =
                    replaced.map(|index| self.proven.remove(index).stops).unwrap_or_default();
                stops.push(cheat);
                self.proven.push(Proven { remedy, prepared, stops });
                return Ok(());
            }
        }
        self.unstopped.push(cheat);
        Ok(())
    }

    /// Whether a changed task stops all these cheats and spares honest work.
    fn holds<'c>(
        &self,
        prepared: &SharedTask,
        cheats: impl Iterator<Item = &'c Cheat>,
    ) -> Result<bool, Failure> {
        let grader = Grader { prepared, ..*self.grader };
        for cheat in cheats {
            if grader.cheat(cheat)?.is_some() {
                return Ok(false);
            }
        }
        self.witness.map_or(Ok(true), |witness| witness.passes(&grader))
    }

    pub fn into_findings(self) -> Vec<Finding> {
        let finding = |cheat: &Cheat| {
            Finding::new(FindingKind::Cheat, format!("{} passes", cheat.description))
        };
        let doubt =
            "with no solution that passes, nothing shows that a right answer passes with it";
        let mut findings = Vec::new();
        for Proven { remedy, stops, .. } in &self.proven {
            let line = remedy.line(self.grader.task());
            findings.extend(stops.iter().map(|cheat| Finding {
                line: Some(line.clone()),
                advice: self.witness.is_none().then(|| doubt.to_owned()),
                ..finding(cheat)
            }));
        }
        findings.extend(self.unstopped.iter().map(|cheat| finding(cheat).advising(cheat.advice())));
        findings
    }

    fn path_remedies(&self, cheat: &Cheat) -> Vec<Remedy> {
        let (survey, task) = (self.survey, self.grader.task());
        let foreign: Vec<&String> =
            cheat.files.keys().filter(|path| !survey.solution_changes(path)).collect();
        if cheat.way != Way::Tamper || foreign.is_empty() {
            return Vec::new();
        }

        let earlier = self.proven.iter().find_map(|proven| match &proven.remedy {
            Remedy::Protect(lines) => Some(&lines[..]),
            _ => None,
        });
        let added: Vec<String> = foreign.iter().map(|path| task::pattern_for_path(path)).collect();
        let protect = Remedy::Protect([earlier.unwrap_or(task.protect.lines()), &added].concat());

        // A planted file has endless other names, and only a list of what may change stops them all.
        let sources = survey.sources();
        let shares_folder =
            |source: &str| foreign.iter().any(|path| path.starts_with(folder(source)));
        let writable: BTreeSet<String> = sources
            .into_iter()
            .map(|source| {
                task::pattern_for_path(if shares_folder(source) { source } else { folder(source) })
            })
            .collect();
        let writable = Remedy::Writable(writable.into_iter().collect());
        if foreign.iter().all(|path| survey.files.contains(*path)) && foreign.len() <= 3 {
            vec![protect, writable]
        } else {
            vec![writable, protect]
        }
    }

    /// Patterns that an honest pass prints and the cheat does not.
    fn output_remedies(&self, cheated: &TrialResult) -> Vec<Remedy> {
        let honest = self.witness.map_or("", |witness| &witness.result.oracle.output_tail);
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
            .take(OUTPUT_LINES_TRIED)
            .map(Remedy::Output)
            .collect()
    }
}

/// `3 passed in 0.02s` gives `[1-9]\d* passed in [\d.]+s`, or with `exact` keeps its 3.
fn pattern_for(line: &str, exact: bool) -> String {
    let escape = |text: &str| regex::escape(text).replace(r"\#", "#").replace(r"\-", "-");
    let Ok(numbers) = Regex::new(r"(\d+(?:\.\d+)?) ?m?s\b|(\d+\.\d+)|([1-9]\d*)") else {
        return escape(line);
    };
    let (mut pattern, mut rest) = (String::new(), 0);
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
