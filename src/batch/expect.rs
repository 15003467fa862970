//! Compares results with golden files, for `--expect`.

use std::error::Error;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{Suite, SuiteEntry};
use crate::problem::Problem;
use crate::record::TrialResult;
use crate::text;

const OWN_FILE: &str = "expected.json";
const COMPARED_FIELDS: [&str; 5] = ["trajectory", "stopReason", "files", "oracleExit", "score"];
const SIZE_LIMIT: u64 = 64 << 20;
/// How much of a value a mismatch shows, in characters.
const MAX_SHOWN_CHARS: usize = 300;

/// The golden files with which a run's results are compared.
pub enum Expectation {
    /// One file, named on the command line.
    File(Golden),
    /// Each task's `expected.json`, read again for each result so that memory stays flat.
    Own,
}

/// A golden file, reduced to the fields that are compared.
pub struct Golden {
    path: PathBuf,
    fields: Map<String, Value>,
}

impl Expectation {
    /// Reads every golden file now, so that a mistake in one is found before any money is spent.
    pub fn new(file: Option<&Path>, suite: &Suite) -> Result<Self, Box<dyn Error>> {
        if let Some(file) = file {
            if suite.entries.len() > 1 {
                let tasks = text::count(suite.entries.len(), "task");
                return Err(format!(
                    "--expect FILE describes one task, and {tasks} are chosen; \
                     name one, or leave FILE out to use each task's own {OWN_FILE}"
                )
                .into());
            }
            return Ok(Self::File(Golden::read(file)?));
        }
        let mut found = false;
        for entry in &suite.entries {
            found |= Golden::own(entry)?.is_some();
        }
        if !found {
            let hint = "save the output of --json as one, or give --expect a FILE";
            return Err(format!("--expect: no chosen task has an {OWN_FILE}; {hint}").into());
        }
        Ok(Self::Own)
    }

    /// One text for each difference; none if the result matches, or its task has no golden file.
    pub fn mismatches(&self, entry: &SuiteEntry, result: &TrialResult) -> Vec<String> {
        match self {
            Self::File(golden) => golden.mismatches(result),
            Self::Own => match Golden::own(entry) {
                Ok(golden) => golden.map(|golden| golden.mismatches(result)).unwrap_or_default(),
                Err(problem) => vec![problem.to_string()],
            },
        }
    }
}

impl Golden {
    fn own(entry: &SuiteEntry) -> Result<Option<Self>, Problem> {
        let path = entry.location.path.join(OWN_FILE);
        match path.symlink_metadata() {
            Err(_) => Ok(None),
            // The task may be untrusted, and a mismatch prints the content of the file.
            Ok(_) if path.canonicalize().is_ok_and(|to| !to.starts_with(&entry.location.root)) => {
                Err(Problem::new(path, "leads out of the project root; make it a regular file"))
            }
            Ok(_) => Self::read(&path).map(Some),
        }
    }

    fn read(path: &Path) -> Result<Self, Problem> {
        let problem = |message: String| Problem::new(path, message);
        let parsed =
            serde_json::from_str(&text::read_file(path, SIZE_LIMIT)?).map_err(|error| {
                problem(format!(
                    "is not JSON (which has no comments and no trailing commas): {error}"
                ))
                .at_line(error.line())
            })?;
        let Value::Object(mut fields) = parsed else {
            return Err(problem("must be a JSON object, as --json prints one".to_owned()));
        };
        // A whole result is a valid golden file, but a misspelt key must not turn a check off.
        let whole = json!(TrialResult::default());
        for key in fields.keys().filter(|key| whole.get(key).is_none()) {
            if let Some(meant) = text::nearest(key, COMPARED_FIELDS) {
                return Err(problem(format!("has the unknown key {key:?}; did you mean {meant}?")));
            }
        }
        fields.retain(|key, _| COMPARED_FIELDS.contains(&key.as_str()));
        if fields.is_empty() {
            return Err(problem(format!(
                "has nothing to compare; add one of {}",
                COMPARED_FIELDS.join(", ")
            )));
        }
        Ok(Self { path: path.to_owned(), fields })
    }

    fn mismatches(&self, result: &TrialResult) -> Vec<String> {
        let actual = json!({
            "trajectory": result.trajectory,
            "stopReason": result.stop_reason,
            "files": result.files,
            "oracleExit": result.oracle_exit,
            "score": result.score,
        });
        let mut found = Vec::new();
        for (key, expected) in &self.fields {
            compare(&format!("$.{key}"), Some(expected), actual.get(key), &mut found);
        }
        found.iter().map(|mismatch| format!("{}: {mismatch}", self.path.display())).collect()
    }
}

/// Adds the differences under `path` to `found`. The JSON parser limits the depth of recursion.
fn compare(path: &str, expected: Option<&Value>, actual: Option<&Value>, found: &mut Vec<String>) {
    match (expected, actual) {
        (Some(Value::Object(expected)), Some(Value::Object(actual))) => {
            let extra = actual.keys().filter(|key| !expected.contains_key(*key));
            for key in expected.keys().chain(extra) {
                compare(&member(path, key), expected.get(key), actual.get(key), found);
            }
        }
        (Some(Value::Array(expected)), Some(Value::Array(actual))) => {
            // After one call too many or too few, all the later ones would differ as well.
            let before = found.len();
            for index in 0..expected.len().max(actual.len()) {
                compare(&format!("{path}[{index}]"), expected.get(index), actual.get(index), found);
                if found.len() > before {
                    break;
                }
            }
        }
        // `5.0` and `5` are one number in JSON.
        (Some(Value::Number(a)), Some(Value::Number(b)))
            if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => {}
        _ if expected == actual => {}
        _ => {
            let [expected, actual] = [expected, actual]
                .map(|value| value.map_or_else(|| "nothing".to_owned(), Value::to_string));
            let same = expected.chars().zip(actual.chars()).take_while(|(a, b)| a == b).count();
            let [expected, actual] = [expected, actual].map(|value| around(&value, same));
            found.push(format!("{path} differs\n  expected: {expected}\n  actual:   {actual}"));
        }
    }
}

fn member(path: &str, key: &str) -> String {
    if !key.is_empty() && key.chars().all(|c| c.is_ascii_alphabetic() || c == '_') {
        format!("{path}.{key}")
    } else {
        format!("{path}[{}]", Value::from(key))
    }
}

/// A part of `value` that shows the character at `position`.
fn around(value: &str, position: usize) -> String {
    let start = if position < MAX_SHOWN_CHARS * 2 / 3 { 0 } else { position - MAX_SHOWN_CHARS / 3 };
    let mut rest = value.chars().skip(start);
    let part: String = rest.by_ref().take(MAX_SHOWN_CHARS).collect();
    let mark = |cut| if cut { "…" } else { "" };
    format!("{}{part}{}", mark(start > 0), mark(rest.next().is_some()))
}
