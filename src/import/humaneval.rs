//! Imports HumanEval problems, each of which is a function to complete and a hidden test.

use std::path::Path;

use serde::Deserialize;
use serde_json::json;

use super::destination::{Destination, TaskDraft};
use super::records;
use crate::problem::Problem;

const CHECK: &str = include_str!("files/humaneval_check.py");

#[derive(Deserialize)]
struct Record {
    task_id: String,
    /// Imports, the signature and the docstring.
    prompt: String,
    entry_point: String,
    /// The body.
    canonical_solution: String,
    /// Defines `check(candidate)`.
    test: String,
}

pub fn humaneval(file: &Path, destination: &mut Destination<'_>) -> Result<(), Problem> {
    records::each(file, destination, |record: Record, bad, destination| {
        let name = &record.entry_point;
        if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            destination.reject(&bad("entry_point is not the name of a function"));
            return Ok(());
        }
        destination.add(&[&record.task_id], draft(&record))
    })
}

fn draft(record: &Record) -> TaskDraft {
    let Record { prompt, entry_point, canonical_solution, test, .. } = record;
    let reference = format!("{prompt}{canonical_solution}");
    let manifest = json!({
        "prompt": format!(
            "Complete the function `{entry_point}` in solution.py so that it does what its \
             docstring says. Keep its name and its parameters."
        ),
        "tags": ["humaneval", "python"],
        "requires": ["python3"],
        "writable": ["/solution.py"],
        "oracle": {"run": "python3 -I check.py", "timeout": "1m"},
    });
    let problem = json!({"entry_point": entry_point, "reference": reference, "test": test});
    TaskDraft::new(
        manifest,
        [
            ("solution.py", prompt.clone().into_bytes()),
            ("hidden/check.py", CHECK.into()),
            ("hidden/problem.json", format!("{problem:#}\n").into_bytes()),
            ("solution/solution.py", reference.into_bytes()),
        ],
    )
}
