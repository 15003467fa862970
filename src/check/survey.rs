//! Reads the [`TaskContents`] of a task from its prepared workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use super::cheats;
use super::contents::{TaskContents, is_test};
use super::grader::{EditGrader, Solved};
use crate::oracle;
use crate::record::Failure;
use crate::runners;
use crate::trial;
use crate::workspace::Workspace;

const NOT_SOURCE: [&str; 7] =
    [".git", "node_modules", "target", ".venv", "venv", "__pycache__", "site-packages"];
/// How many files are read, and how many bytes of each.
const MAX_FILES_READ: usize = 64;
const MAX_BYTES_READ: u64 = 256 << 10;

impl TaskContents {
    /// Looks at the workspace as setup left it.
    pub fn survey(grader: &EditGrader<'_>, solved: Option<&Solved>) -> Result<Self, Failure> {
        let task = grader.task();
        let mut survey = Self {
            named: task.commands().flat_map(oracle::named_files).collect(),
            solution: solved.map(|solved| solved.paths.clone()),
            has_final_message: solved.is_some_and(|solved| solved.has_message),
            command: task.commands().next().map(|it| it.run.clone()).unwrap_or_default(),
            prompt: task.prompt.clone(),
            ..Self::default()
        };
        trial::inspect(grader.context, grader.prepared, |workspace| {
            survey.files = list(workspace.path());
            if let Some(layer) = &task.hidden {
                survey.hidden = workspace.overlay(layer)?.into_iter().collect();
            }
            survey.recognition = runners::recognize(&survey.command, &|path| read(workspace, path));
            survey.texts = survey.read_texts(workspace);
            // A solution that conflicts with the hidden files has a finding of its own.
            if let Some(Ok(_)) = task.solution.as_ref().map(|layer| workspace.overlay(layer)) {
                survey.solution_texts = read_all(workspace, survey.solution.iter().flatten());
            }
            Ok(survey)
        })
    }

    fn read_texts(&self, workspace: &Workspace) -> BTreeMap<String, String> {
        let projects = cheats::project_files().map(|name| self.project_path(name));
        let projects: Vec<_> =
            projects.chain(["package.json", "Makefile"].map(String::from)).collect();
        let wanted = (self.named.iter().chain(&projects))
            .chain(self.solution.iter().flatten())
            .chain(&self.hidden)
            .chain(self.files.iter().filter(|path| is_test(path)).take(MAX_FILES_READ / 4))
            .chain(&self.files);
        read_all(workspace, wanted)
    }
}

fn read_all<'a>(
    workspace: &Workspace,
    paths: impl Iterator<Item = &'a String>,
) -> BTreeMap<String, String> {
    let mut seen = BTreeSet::new();
    let paths = paths.filter(|path| seen.insert(*path));
    let texts = paths.filter_map(|path| Some((path.clone(), read(workspace, path.as_ref())?)));
    texts.take(MAX_FILES_READ).collect()
}

fn read(workspace: &Workspace, path: &Path) -> Option<String> {
    // Setup may have left a FIFO, which would never open.
    let file = workspace.dir().is_file(path).then(|| workspace.dir().open(path))?.ok()?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES_READ).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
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
