//! The JUnit XML that an oracle writes: cleared before it runs, and read with suspicion after.

use std::io;
use std::path::{Path, PathBuf};

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::record::{Failure, FailureKind, TestRecord, TestStatus};
use crate::text;
use crate::workspace::Workspace;

/// On all the files together.
const SIZE_LIMIT: u64 = 64 << 20;
const MOST_TESTS: usize = 200_000;
const MOST_LEVELS: usize = 64;
const LONGEST_NAME: usize = 2000;
/// Each test carries the names of its suites, so these are kept short.
const LONGEST_SUITE_PATH: usize = 300;

pub struct Test {
    /// The names of the suites around it, outermost first, joined by `::`.
    pub suites: String,
    pub file: String,
    pub class: String,
    pub name: String,
    pub status: TestStatus,
}

impl Test {
    /// Node's runner gives every test the class `test`, and Jest repeats the name there.
    pub fn has_class(&self) -> bool {
        !["", "test", &self.name].contains(&&*self.class)
    }

    pub fn full_name(&self) -> String {
        match self.class.as_str() {
            class if self.has_class() => format!("{class}::{}", self.name),
            "test" if !self.suites.is_empty() => format!("{}::{}", self.suites, self.name),
            _ => self.name.clone(),
        }
    }
}

#[derive(Default)]
pub struct TestReport {
    pub tests: Vec<Test>,
    /// A suite reports trouble that none of its tests may show, such as a file that did not load.
    has_broken_suite: bool,
}

impl TestReport {
    pub fn failures(&self) -> Option<String> {
        let is_bad = |test: &&Test| matches!(test.status, TestStatus::Failed | TestStatus::Error);
        let failed = self.tests.iter().filter(is_bad);
        let Some(first) = failed.clone().next() else {
            return self.has_broken_suite.then(|| "a test suite reports an error".to_owned());
        };
        let all = text::count(self.tests.len(), "test");
        Some(format!("{} of {all} failed, first {}", failed.count(), first.full_name()))
    }

    pub fn is_idle(&self) -> bool {
        self.tests.iter().all(|test| test.status == TestStatus::Skipped)
    }

    pub fn into_records(self) -> Vec<TestRecord> {
        let record = |test: Test| TestRecord { name: test.full_name(), status: test.status };
        self.tests.into_iter().map(record).collect()
    }
}

/// Removes what could be taken for the oracle's report. A glob spares files that are something
/// else, so that `**/*.xml` does not take `pom.xml`.
pub fn clear(workspace: &Workspace, pattern: &str) -> Result<(), Failure> {
    let clear = || -> io::Result<()> {
        for path in candidates(workspace, pattern)? {
            let is_other = |content: Vec<u8>| !is_junit(&content);
            if !is_glob(pattern) || !workspace.read(&path, SIZE_LIMIT).is_ok_and(is_other) {
                workspace.remove(&path)?;
            }
        }
        Ok(())
    };
    clear().map_err(|error| {
        Failure::new(FailureKind::Task, format!("cannot clear `oracle.junit` ({pattern}): {error}"))
    })
}

/// `Err` is the reason for a FAIL.
pub fn read(workspace: &Workspace, pattern: &str) -> Result<TestReport, String> {
    let (mut report, mut room, mut is_found) = (TestReport::default(), SIZE_LIMIT, false);
    for path in candidates(workspace, pattern).map_err(|error| format!("{pattern}: {error}"))? {
        let name = path.display();
        let content = match workspace.read(&path, room) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            content => content.map_err(|error| format!("{name} cannot be read: {error}"))?,
        };
        if is_glob(pattern) && !is_junit(&content) {
            continue;
        }
        (room, is_found) = (room - content.len() as u64, true);
        parse(&content, &mut report).map_err(|why| format!("{name} is not JUnit XML: {why}"))?;
    }
    is_found.then_some(report).ok_or_else(|| format!("it wrote no JUnit XML at {pattern}"))
}

fn is_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?', '[', '{'])
}

fn candidates(workspace: &Workspace, pattern: &str) -> io::Result<Vec<PathBuf>> {
    let pattern = pattern.trim_start_matches("./");
    if is_glob(pattern) { workspace.glob(pattern) } else { Ok(vec![Path::new(pattern).into()]) }
}

fn is_junit(content: &[u8]) -> bool {
    let mut reader = Reader::from_reader(content);
    loop {
        match reader.read_event() {
            Ok(Event::Start(root) | Event::Empty(root)) => {
                return matches!(root.local_name().as_ref(), b"testsuites" | b"testsuite");
            }
            Ok(Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
}

/// An element that has not ended yet.
enum Open {
    /// With the names of all the suites down to it.
    Suite(String),
    /// With its index in the report.
    Test(usize),
    Other,
}

fn parse(content: &[u8], report: &mut TestReport) -> Result<(), String> {
    if !is_junit(content) {
        return Err("it does not start with <testsuites> or <testsuite> in UTF-8".to_owned());
    }
    let mut parser = Parser { report, open: Vec::new(), counts_failures: false, todo: None };
    let mut reader = Reader::from_reader(content);
    loop {
        match reader.read_event().map_err(|error| error.to_string())? {
            Event::Start(element) => {
                let opened = parser.element(&element)?;
                parser.open.push(opened);
            }
            Event::Empty(element) => drop(parser.element(&element)?),
            Event::End(_) => drop(parser.open.pop()),
            Event::Eof if parser.open.is_empty() => break,
            Event::Eof => return Err("it is cut short".to_owned()),
            _ => {}
        }
    }
    parser.report.has_broken_suite |= parser.counts_failures && parser.todo.is_none();
    Ok(())
}

struct Parser<'a> {
    report: &'a mut TestReport,
    open: Vec<Open>,
    counts_failures: bool,
    /// The last test marked to-do. Node lets those fail, and still counts them as failures.
    todo: Option<usize>,
}

impl Parser<'_> {
    fn element(&mut self, element: &BytesStart<'_>) -> Result<Open, String> {
        if self.open.len() >= MOST_LEVELS || self.report.tests.len() > MOST_TESTS {
            return Err(format!("it has over {MOST_LEVELS} levels or {MOST_TESTS} tests"));
        }
        let get = |key| attribute(element, key);
        let is_counted = |key| get(key).parse::<u64>().is_ok_and(|count| count > 0);
        match (element.local_name().as_ref(), self.open.last()) {
            (tag @ (b"testsuites" | b"testsuite"), _) => {
                self.report.has_broken_suite |= is_counted("errors");
                self.counts_failures |= is_counted("failures");
                let own = if tag == b"testsuite" { get("name") } else { String::new() };
                let path = format!("{}::{own}", self.suites());
                let path = text::tail(path.trim_matches(':'), LONGEST_SUITE_PATH);
                return Ok(Open::Suite(path.to_owned()));
            }
            (b"testcase", _) => {
                let status = match get("status").to_lowercase().as_str() {
                    "fail" | "failed" | "failure" => TestStatus::Failed,
                    "error" => TestStatus::Error,
                    "notrun" | "disabled" | "skipped" => TestStatus::Skipped,
                    _ => TestStatus::Passed,
                };
                let (file, class, name) = (get("file"), get("classname"), get("name"));
                let suites = self.suites().to_owned();
                self.report.tests.push(Test { suites, file, class, name, status });
                return Ok(Open::Test(self.report.tests.len() - 1));
            }
            (tag, Some(&Open::Test(index))) => {
                let status = &mut self.report.tests[index].status;
                match tag {
                    b"skipped" if get("type") == "todo" => {
                        (*status, self.todo) = (TestStatus::Skipped, Some(index));
                    }
                    b"skipped" if *status == TestStatus::Passed => *status = TestStatus::Skipped,
                    b"failure" if self.todo != Some(index) => *status = TestStatus::Failed,
                    b"error" => *status = TestStatus::Error,
                    _ => {}
                }
            }
            (b"failure" | b"error", Some(Open::Suite(_))) => self.report.has_broken_suite = true,
            _ => {}
        }
        Ok(Open::Other)
    }

    fn suites(&self) -> &str {
        let mut around = self.open.iter().rev();
        around
            .find_map(|open| if let Open::Suite(path) = open { Some(&**path) } else { None })
            .unwrap_or("")
    }
}

/// Empty if missing. Runners write names that are not well-formed, so those are taken as they are.
fn attribute(element: &BytesStart<'_>, key: &str) -> String {
    let Ok(Some(found)) = element.try_get_attribute(key) else { return String::new() };
    let value = found.normalized_value(XmlVersion::Explicit1_0);
    let value = value.unwrap_or_else(|_| String::from_utf8_lossy(&found.value));
    // Node escapes quotes twice.
    value[..value.floor_char_boundary(LONGEST_NAME)].trim().replace("&quot;", "\"")
}
