//! Reads the reports that the hooks for Python and JavaScript write: one JSON object on each line.

use serde::Deserialize;

use super::result::{Session, TestResult, in_workspace};
use crate::record::TestStatus;
use crate::sandbox::WORKSPACE;

/// The result of a test, or the end of the run or of one file.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    name: Option<String>,
    file: Option<String>,
    status: Option<TestStatus>,
    #[serde(default)]
    load_error: bool,
    #[serde(default)]
    may_fail: bool,
    finished: Option<bool>,
}

pub fn parse(report: &str) -> Session {
    let mut session = Session::default();
    let mut is_finished = false;
    let workspace = format!("{WORKSPACE}/");
    for event in report.lines().filter_map(|line| serde_json::from_str::<Event>(line).ok()) {
        let file = event.file.as_deref().and_then(in_workspace);
        match (event.name, event.status, event.finished) {
            (Some(name), Some(status), _) => {
                let name = name.strip_prefix(&workspace).unwrap_or(&name).to_owned();
                let is_load_error = event.load_error;
                session.tests.push(TestResult {
                    name,
                    file,
                    status,
                    is_load_error,
                    may_fail: event.may_fail,
                });
            }
            (_, _, Some(false)) if file.is_some() => session.unfinished = file,
            (_, _, Some(finished)) => is_finished = finished,
            _ => {}
        }
    }
    if !is_finished {
        session.unfinished.get_or_insert_default();
    }
    session
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEST: &str = r#"{"name": "a > b", "file": "/workspace/t/a.js", "status": "xfailed"}"#;

    #[test]
    fn a_report_is_finished_only_by_its_last_event() {
        let finished = parse(&format!("{TEST}\n{{\"finished\": true}}\n"));
        let test = TestResult::new("a > b", Some("t/a.js".to_owned()), TestStatus::Xfailed);
        assert_eq!(finished, Session { tests: vec![test], ..Session::default() });
        for report in ["", TEST, "{\"finished\": false}", "{\"finished\": tr"] {
            assert_eq!(parse(report).unfinished.as_deref(), Some(""), "{report}");
        }
    }

    #[test]
    fn a_file_that_exited_early_is_named() {
        let report = "{\"finished\":false,\"file\":\"/workspace/a.js\"}\n{\"finished\":true}";
        assert_eq!(parse(report).unfinished.as_deref(), Some("a.js"));
    }
}
