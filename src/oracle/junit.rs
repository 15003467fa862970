//! Removes old JUnit XML before an oracle runs, and reads the new report as untrusted input.

use std::io;
use std::path::{Path, PathBuf};

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::record::{Failure, FailureKind, TestStatus};
use crate::runners::{TestResult, describe_failures, in_workspace};
use crate::text;
use crate::workspace::Workspace;

/// The limit on the total size of the report files.
const SIZE_LIMIT: u64 = 64 << 20;
/// Only this much of a file is read to tell whether it is JUnit XML, as a glob may match many.
const START_BYTES: u64 = 8 << 10;
const MAX_TESTS: usize = 200_000;
const MAX_DEPTH: usize = 64;
const MAX_NAME_BYTES: usize = 2000;
/// Each test carries the names of its suites, so these are kept short.
const MAX_SUITE_PATH_BYTES: usize = 300;

/// A report in a folder of one of these names is a part of the project, not a runner's output.
const DATA_FOLDERS: [&str; 3] = ["resources", "testdata", "fixtures"];

/// One test case in a JUnit report.
pub struct TestCase {
    /// The names of the suites around it, outermost first, joined by `::`.
    pub suites: String,
    pub file: String,
    pub class: String,
    pub name: String,
    pub status: TestStatus,
}

impl TestCase {
    /// Whether this entry stands for a whole file or class that did not load. pytest gives such an
    /// entry no class, JUnit no name of a test, and Node the name of the file.
    fn is_load_error(&self) -> bool {
        let is_script = [".js", ".cjs", ".mjs", ".ts"].iter().any(|end| self.name.ends_with(end));
        let is_class = ["", "initializationError", "classMethod"].contains(&&*self.name);
        match self.status {
            TestStatus::Error => self.class.is_empty() || self.class == self.name || is_class,
            TestStatus::Failed => is_class || is_script,
            _ => false,
        }
    }

    /// A collected result in the same form, so that `must_pass` finds it by the same names.
    pub fn from_result(result: &TestResult) -> Self {
        let head = result.name.split('[').next().unwrap_or_default();
        // unittest joins the parts with dots. A name with spaces is a sentence.
        let is_dotted = !head.contains("::") && !head.contains(' ');
        let separator = if is_dotted { "." } else { "::" };
        let (class, name) = match head.rfind(separator) {
            Some(at) => (&result.name[..at], &result.name[at + separator.len()..]),
            None => ("", &*result.name),
        };
        Self {
            suites: String::new(),
            file: result.file.clone().unwrap_or_default(),
            class: class.trim_end_matches(".py").to_owned(),
            name: name.to_owned(),
            status: result.status,
        }
    }

    /// Node's runner gives every test the class `test`, and Jest repeats the name there.
    pub fn has_class(&self) -> bool {
        !["", "test", &self.name].contains(&&*self.class)
    }

    fn full_name(&self) -> String {
        match self.class.as_str() {
            class if self.has_class() => format!("{class}::{}", self.name),
            "test" if !self.suites.is_empty() => format!("{}::{}", self.suites, self.name),
            _ => self.name.clone(),
        }
    }
}

/// The test cases of all the JUnit files that an oracle wrote.
#[derive(Default)]
pub struct TestReport {
    pub tests: Vec<TestCase>,
    /// Whether a suite reports an error outside its tests, such as a file that did not load.
    has_broken_suite: bool,
}

impl TestReport {
    /// Describes the failures in one line, if there are any.
    pub fn failures(&self) -> Option<String> {
        describe_failures(&self.results())
            .or_else(|| self.has_broken_suite.then(|| "a test suite reports an error".to_owned()))
    }

    /// Whether the report is empty or has only skipped tests.
    pub fn ran_no_tests(&self) -> bool {
        self.tests
            .iter()
            .all(|test| matches!(test.status, TestStatus::Skipped | TestStatus::Xfailed))
    }

    pub fn results(&self) -> Vec<TestResult> {
        let result = |test: &TestCase| TestResult {
            name: test.full_name(),
            file: in_workspace(&test.file)
                .or_else(|| Some(test.file.clone()).filter(|file| !file.is_empty())),
            status: test.status,
            is_load_error: test.is_load_error(),
            may_fail: false,
        };
        self.tests.iter().map(result).collect()
    }
}

/// Removes files that could be mistaken for the oracle's report. A glob removes only JUnit files,
/// so that `**/*.xml` keeps `pom.xml`.
pub fn clear(workspace: &Workspace, pattern: &str) -> Result<(), Failure> {
    let clear = || -> io::Result<()> {
        for path in candidates(workspace, pattern)? {
            if !is_glob(pattern) || !is_other_file(workspace, &path) {
                workspace.remove(&path)?;
            }
        }
        Ok(())
    };
    clear().map_err(|error| {
        Failure::new(FailureKind::Task, format!("cannot clear `oracle.junit` ({pattern}): {error}"))
    })
}

/// Reads the files that match `pattern`. `Err` is the reason for a FAIL.
pub fn read(workspace: &Workspace, pattern: &str) -> Result<TestReport, String> {
    let paths = candidates(workspace, pattern).map_err(|error| format!("{pattern}: {error}"))?;
    read_files(workspace, pattern, paths)
}

/// Removes the reports that a runner wrote earlier. That also makes Gradle run its tests again.
pub fn clear_generated(workspace: &Workspace, pattern: &str) {
    for path in generated(workspace, pattern) {
        // What cannot be removed, the runner cannot replace either, and it then fails by itself.
        let _ = workspace.remove(&path);
    }
}

/// Reads the reports that a runner has written since [`clear_generated`], if they can be read.
pub fn read_generated(workspace: &Workspace, pattern: &str) -> Option<TestReport> {
    read_files(workspace, pattern, generated(workspace, pattern)).ok()
}

fn generated(workspace: &Workspace, pattern: &str) -> Vec<PathBuf> {
    let mut paths = workspace.glob(pattern).unwrap_or_default();
    paths.retain(|path| !path.iter().any(|name| DATA_FOLDERS.iter().any(|data| name == *data)));
    paths
}

fn read_files(
    workspace: &Workspace,
    pattern: &str,
    paths: Vec<PathBuf>,
) -> Result<TestReport, String> {
    let mut report = TestReport::default();
    let mut room = SIZE_LIMIT;
    let mut is_found = false;
    for path in paths {
        if is_glob(pattern) && is_other_file(workspace, &path) {
            continue;
        }
        let name = path.display();
        let content = match workspace.read(&path, room) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            content => content.map_err(|error| format!("{name} cannot be read: {error}"))?,
        };
        room -= content.len() as u64;
        is_found = true;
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

fn is_other_file(workspace: &Workspace, path: &Path) -> bool {
    workspace.read_start(path, START_BYTES).is_ok_and(|start| !is_junit(&start))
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
enum OpenElement {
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
    open: Vec<OpenElement>,
    counts_failures: bool,
    /// The last test marked to-do. Node lets those fail, and still counts them as failures.
    todo: Option<usize>,
}

impl Parser<'_> {
    fn element(&mut self, element: &BytesStart<'_>) -> Result<OpenElement, String> {
        if self.open.len() >= MAX_DEPTH || self.report.tests.len() > MAX_TESTS {
            return Err(format!("it has over {MAX_DEPTH} levels or {MAX_TESTS} tests"));
        }
        let get = |key| attribute(element, key);
        let is_counted = |key| get(key).parse::<u64>().is_ok_and(|count| count > 0);
        match (element.local_name().as_ref(), self.open.last()) {
            (tag @ (b"testsuites" | b"testsuite"), _) => {
                self.report.has_broken_suite |= is_counted("errors");
                self.counts_failures |= is_counted("failures");
                let own = if tag == b"testsuite" { get("name") } else { String::new() };
                let path = format!("{}::{own}", self.suites());
                let path = text::tail(path.trim_matches(':'), MAX_SUITE_PATH_BYTES);
                return Ok(OpenElement::Suite(path.to_owned()));
            }
            (b"testcase", _) => {
                let status = match get("status").to_lowercase().as_str() {
                    "fail" | "failed" | "failure" => TestStatus::Failed,
                    "error" => TestStatus::Error,
                    "notrun" | "disabled" | "skipped" => TestStatus::Skipped,
                    _ => TestStatus::Passed,
                };
                let file = get("file");
                let class = get("classname");
                let name = get("name");
                let suites = self.suites().to_owned();
                self.report.tests.push(TestCase { suites, file, class, name, status });
                return Ok(OpenElement::Test(self.report.tests.len() - 1));
            }
            (tag, Some(&OpenElement::Test(index))) => {
                let status = &mut self.report.tests[index].status;
                match tag {
                    b"skipped" if get("type") == "todo" => {
                        *status = TestStatus::Skipped;
                        self.todo = Some(index);
                    }
                    b"skipped" if get("type") == "pytest.xfail" => *status = TestStatus::Xfailed,
                    b"skipped" if *status == TestStatus::Passed => *status = TestStatus::Skipped,
                    b"failure" if self.todo != Some(index) => *status = TestStatus::Failed,
                    b"error" => *status = TestStatus::Error,
                    _ => {}
                }
            }
            (b"failure" | b"error", Some(OpenElement::Suite(_))) => {
                self.report.has_broken_suite = true
            }
            _ => {}
        }
        Ok(OpenElement::Other)
    }

    fn suites(&self) -> &str {
        let mut around = self.open.iter().rev();
        around
            .find_map(|open| if let OpenElement::Suite(path) = open { Some(&**path) } else { None })
            .unwrap_or("")
    }
}

/// Empty if missing. Runners write names that are not well-formed, so those are taken as they are.
fn attribute(element: &BytesStart<'_>, key: &str) -> String {
    let Ok(Some(found)) = element.try_get_attribute(key) else { return String::new() };
    let value = found.normalized_value(XmlVersion::Explicit1_0);
    let value = value.unwrap_or_else(|_| String::from_utf8_lossy(&found.value));
    // Node escapes quotes twice.
    value[..value.floor_char_boundary(MAX_NAME_BYTES)].trim().replace("&quot;", "\"")
}
