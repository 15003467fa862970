//! What all of an oracle's calls of one runner reported, and whether that can be believed.

use std::mem;
use std::path::Path;

use super::hook_folder::HookFolder;
use super::lines::RunnerLines;
use crate::oracle::junit;
use crate::record::TestStatus;
use crate::runners::{
    ClassFiles, Invocation, JVM_SOURCES, Project, ReadFile, Recognition, Runner, RunsTests,
    Session, Source, TestResult,
};
use crate::sandbox::Sandbox;
use crate::workspace::Workspace;

const MAX_TESTS: usize = 200_000;
/// How many files are read in all, to tell whether those that did not load have tests.
const MAX_FILES_READ: usize = 1000;

/// An oracle's calls of one runner.
pub struct RunnerCalls {
    pub runner: &'static Runner,
    calls: Vec<Invocation>,
}

/// What a run of the oracle left behind.
pub struct Evidence<'a> {
    pub workspace: &'a Workspace,
    pub sandbox: &'a Sandbox,
    pub hooks: Option<&'a HookFolder>,
    pub read: ReadFile<'a>,
    pub has_exited_zero: bool,
    /// The task states `junit` or `output`, by which it proves that its tests ran.
    pub has_stated_proof: bool,
}

/// What is known of one runner's tests.
pub struct RunnerOutcome {
    /// `None` if it reported nothing.
    pub tests: Option<Vec<TestResult>>,
    pub may_have_unseen_tests: bool,
    /// Why an exit status of 0 cannot be believed.
    pub objection: Option<String>,
}

impl RunnerCalls {
    /// Takes the calls out of `recognition`, except where the project's own settings conflict.
    pub fn group(recognition: &mut Recognition, read: ReadFile<'_>) -> Vec<Self> {
        let runners = recognition.runners().into_iter();
        let mut groups: Vec<_> = runners.map(|runner| Self { runner, calls: Vec::new() }).collect();
        for call in mem::take(&mut recognition.invocations) {
            if let Some(group) = groups.iter_mut().find(|it| it.runner.name == call.runner.name) {
                group.calls.push(call);
            }
        }
        groups.retain(|group| !group.has_conflict(&recognition.text, read));
        groups
    }

    /// Reports cannot be told apart by call, so one call whose status is ignored excuses all.
    pub fn decides(&self) -> bool {
        self.calls.iter().all(|call| call.decides)
    }

    pub fn must_run_tests(&self) -> bool {
        self.calls.iter().any(|call| call.runs_tests == RunsTests::Yes)
    }

    pub fn outcome(&self, lines: &RunnerLines, evidence: &Evidence<'_>) -> RunnerOutcome {
        let Runner { name, results, .. } = self.runner;
        let sessions = self.sessions(evidence);
        let unfinished = sessions.iter().find_map(|session| session.unfinished.clone());
        let has_sessions = !sessions.is_empty();
        let mut tests: Vec<_> = sessions.into_iter().flat_map(|session| session.tests).collect();
        tests.extend(self.tests_in_output(lines, evidence));
        let has_report = (has_sessions || !tests.is_empty()) && tests.len() <= MAX_TESTS;

        // A hook may not have been loaded, as under `python -I`. That is not the agent's fault.
        let may_lack_report = lines.has_summary
            || evidence.has_stated_proof
            || self
                .calls
                .iter()
                .any(|call| call.is_redirected || call.runs_tests != RunsTests::Yes)
            || match results.source {
                Source::Hook(_) => evidence.hooks.is_none(),
                // A later command may have cleaned up.
                Source::JunitFiles(_) => !self.calls.iter().any(|call| call.is_last),
                Source::Output => false,
            };
        let objection = match unfinished.as_deref() {
            Some("") => Some(format!("{name} ended before it had finished its tests")),
            Some(part) => Some(format!("under {name}, {part} ended before its tests had finished")),
            None => (!has_report && !may_lack_report).then(|| format!("{name} reported no test")),
        };
        let is_partial = matches!(&results.source, Source::Hook(hook) if hook.is_partial);
        RunnerOutcome {
            tests: has_report.then(|| self.normalize(tests, evidence)),
            may_have_unseen_tests: may_lack_report && (is_partial || !has_report),
            objection,
        }
    }

    fn has_conflict(&self, scripts: &str, read: ReadFile<'_>) -> bool {
        let conflicts = &self.runner.results.conflicts;
        let is_conflict = |text: &str| conflicts.words.iter().any(|word| text.contains(word));
        let folders = self.calls.iter().flat_map(|call| folder_of(call).ancestors());
        let files = folders.flat_map(|folder| conflicts.files.iter().map(|name| folder.join(name)));
        is_conflict(scripts) || files.filter_map(|path| read(&path)).any(|text| is_conflict(&text))
    }

    fn sessions(&self, evidence: &Evidence<'_>) -> Vec<Session> {
        match &self.runner.results.source {
            Source::Hook(hook) => {
                let reports = evidence.hooks.iter().flat_map(|hooks| hooks.reports(hook));
                let reports = reports.map(|report| evidence.sandbox.to_virtual_paths(&report));
                let mut sessions: Vec<_> = reports.map(|report| (hook.parse)(&report)).collect();
                // If the runner succeeded although a binary failed, it retried that binary, or a
                // script that nano cannot read ran it.
                let has_succeeded = evidence.has_exited_zero && self.decides();
                sessions.retain(|session| !(has_succeeded && session.has_exited_with_failure));
                // Such a script may also have run the runner, and may expect it to fail.
                if !hook.is_per_binary && self.decides() && sessions.len() > self.calls.len() {
                    sessions.retain(|session| !session.tests.iter().any(TestResult::has_failed));
                }
                sessions
            }
            Source::JunitFiles(pattern) => {
                Vec::from_iter(junit_session(evidence.workspace, pattern))
            }
            Source::Output => Vec::new(),
        }
    }

    fn tests_in_output(&self, lines: &RunnerLines, evidence: &Evidence<'_>) -> Vec<TestResult> {
        let Some(parser) = &self.runner.results.output else { return Vec::new() };
        let text = evidence.sandbox.to_virtual_paths(&lines.kept);
        let folder = self.calls.last().map_or(Path::new(""), folder_of);
        let project = Project { folder, read: evidence.read };
        let mut tests = (parser.parse)(&Vec::from_iter(text.lines()), &project);
        // After a build error the runner fails, so the lines came from a test or another command.
        tests.retain(|test| !(test.is_load_error && evidence.has_exited_zero));
        tests
    }

    /// Sorts the tests, and keeps one entry for each test that a runner repeats.
    fn normalize(&self, mut tests: Vec<TestResult>, evidence: &Evidence<'_>) -> Vec<TestResult> {
        let results = &self.runner.results;
        let key = |test: &TestResult| {
            (test.file.clone(), test.name.clone(), test.status != TestStatus::Passed)
        };
        tests.sort_by_cached_key(key);
        let repeats = !matches!(&results.source, Source::Hook(hook) if !hook.is_per_binary);
        tests.dedup_by(|next, kept| (repeats || kept.is_load_error) && next.id() == kept.id());
        // The control run asks for a passing test in a file that did not load, so name the file
        // only if it should have one.
        let is_filtered = self.calls.iter().any(|call| (results.is_filtered)(&call.arguments));
        let mut reads_left = MAX_FILES_READ;
        for test in tests.iter_mut().filter(|test| test.is_load_error) {
            test.file
                .take_if(|path| is_filtered || !self.has_tests(path, &mut reads_left, evidence));
        }
        tests
    }

    /// Whether this file, or a file in this folder, defines tests.
    fn has_tests(&self, path: &str, reads_left: &mut usize, evidence: &Evidence<'_>) -> bool {
        if *reads_left == 0 {
            return false;
        }
        let inside = if path == "." { "*".to_owned() } else { globset::escape(path) + "/*" };
        let inside = evidence.workspace.glob(&inside).unwrap_or_default();
        let mut files = [path.into()].into_iter().chain(inside).take(*reads_left);
        files.any(|file| {
            *reads_left -= 1;
            (evidence.read)(&file).is_some_and(|text| self.runner.language.defines_tests(&text))
        })
    }
}

fn folder_of(call: &Invocation) -> &Path {
    call.folder.as_deref().unwrap_or(Path::new(""))
}

fn junit_session(workspace: &Workspace, pattern: &str) -> Option<Session> {
    let report = junit::read_generated(workspace, pattern)?;
    let sources = workspace.glob(JVM_SOURCES).unwrap_or_default();
    let files = ClassFiles::new(sources.iter().filter_map(|path| path.to_str()));
    let tests = report.tests.iter().map(|test| files.result(&test.class, &test.name, test.status));
    Some(Session { tests: tests.collect(), ..Session::default() })
}
