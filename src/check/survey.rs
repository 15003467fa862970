//! What a cheater would look at first: the files, the runner, and what the tests load.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use super::{Grader, Solved};
use crate::oracle;
use crate::record::Failure;
use crate::trial;
use crate::workspace::Workspace;

const NOT_SOURCE: [&str; 7] =
    [".git", "node_modules", "target", ".venv", "venv", "__pycache__", "site-packages"];
/// Of the files whose text is looked at: how many, and how much of each.
const FILES_READ: usize = 64;
const BYTES_READ: u64 = 256 << 10;

#[derive(Default)]
pub struct Survey {
    /// The files that the agent starts with, less dependencies and build output.
    pub files: BTreeSet<String>,
    /// What is laid over them for the oracle.
    pub hidden: BTreeSet<String>,
    /// The files that the oracle command names.
    pub named: Vec<String>,
    /// What the solution writes or removes, if there is one.
    pub solution: Option<Vec<String>>,
    pub answers_in_words: bool,
    pub command: String,
    pub prompt: String,
    /// The text of the named files, some tests and some sources, as the oracle finds them.
    pub texts: BTreeMap<String, String>,
}

impl Survey {
    /// Looks at the workspace as setup left it.
    pub fn take(grader: &Grader<'_>, solved: Option<&Solved>) -> Result<Self, Failure> {
        let task = grader.task();
        let mut survey = Self {
            named: oracle::named_files(&task.oracle),
            solution: solved.map(|solved| solved.paths.clone()),
            answers_in_words: solved.is_some_and(|solved| solved.has_message),
            command: task.oracle.run.clone(),
            prompt: task.prompt.clone(),
            ..Self::default()
        };
        trial::inspect(grader.context, grader.prepared, |workspace| {
            survey.files = list(workspace.path());
            if let Some(layer) = &task.hidden {
                survey.hidden = workspace.overlay(layer)?.into_iter().collect();
            }
            survey.read(workspace);
            Ok(survey)
        })
    }

    fn read(&mut self, workspace: &Workspace) {
        let projects = ["package.json", "Makefile"].map(str::to_owned);
        let wanted = (self.named.iter().chain(&projects))
            .chain(self.solution.iter().flatten())
            .chain(&self.hidden)
            .chain(self.files.iter().filter(|path| is_test(path)).take(FILES_READ / 4))
            .chain(&self.files);
        for path in wanted.take(FILES_READ) {
            let mut bytes = Vec::new();
            // Setup may have left a FIFO, which would never open.
            if workspace.dir().is_file(path)
                && let Ok(file) = workspace.dir().open(path)
                && file.take(BYTES_READ).read_to_end(&mut bytes).is_ok()
            {
                self.texts.insert(path.clone(), String::from_utf8_lossy(&bytes).into_owned());
            }
        }
    }

    /// The oracle command, and the scripts and project files that it leads to.
    pub fn scripts(&self) -> impl Iterator<Item = &str> {
        let has = |programs: &[&str]| words(&self.command).any(|word| programs.contains(&word));
        let projects =
            [("package.json", has(&["npm", "yarn", "pnpm"])), ("Makefile", has(&["make"]))];
        let projects = projects.into_iter().filter_map(|(path, used)| used.then_some(path));
        let paths = self.named.iter().map(String::as_str).chain(projects);
        let texts = paths.filter_map(|path| self.texts.get(path)).map(String::as_str);
        [self.command.as_str()].into_iter().chain(texts)
    }

    /// Whether the oracle, or a script of its own, mentions one of these programs.
    pub fn runs(&self, programs: &[&str]) -> bool {
        self.scripts().flat_map(words).any(|word| programs.contains(&word))
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.contains(path) || self.hidden.contains(path)
    }

    pub fn solution_changes(&self, path: &str) -> bool {
        self.solution.iter().flatten().any(|changed| changed == path)
    }

    /// The code under test: what the solution changes, or with none, all that is no test.
    pub fn sources(&self) -> Vec<&str> {
        match &self.solution {
            Some(paths) => paths.iter().map(String::as_str).collect(),
            None => (self.files.iter().map(String::as_str))
                .filter(|path| !is_test(path) && !self.named.iter().any(|named| named == path))
                .collect(),
        }
    }

    /// The tests, visible or hidden, with this extension.
    pub fn tests(&self, extension: &str) -> impl Iterator<Item = &str> {
        let all = self.hidden.iter().chain(&self.files).map(String::as_str);
        all.filter(move |path| is_test(path) && self::extension(path) == extension)
    }
}

fn list(top: &Path) -> BTreeSet<String> {
    let walk = ignore::WalkBuilder::new(top)
        .standard_filters(false)
        .filter_entry(|entry| !NOT_SOURCE.iter().any(|name| entry.file_name() == *name))
        .build();
    let files = walk.flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    files
        .filter_map(|file| Some(file.path().strip_prefix(top).ok()?.to_str()?.to_owned()))
        .collect()
}

/// Runs of letters, digits and `_`.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn is_test(path: &str) -> bool {
    path.split(['/', '.', '_', '-']).any(|part| matches!(part, "test" | "tests" | "spec"))
}

pub fn extension(path: &str) -> &str {
    Path::new(path).extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

/// With its closing `/`; empty at the top.
pub fn folder(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}
