//! What a task contains: its files, its test runner, and the code that its tests load.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::runners::Recognition;

/// The files, prompt and oracle command of a task, from which its cheats are generated.
#[derive(Default)]
pub struct TaskContents {
    /// The files that the agent starts with, without dependencies and build output.
    pub files: BTreeSet<String>,
    /// The hidden files, which are added before the oracle runs.
    pub hidden: BTreeSet<String>,
    /// The files that the oracle command names.
    pub named: Vec<String>,
    /// What the solution writes or removes, if there is one.
    pub solution: Option<Vec<String>>,
    /// Whether the solution includes a final message.
    pub has_final_message: bool,
    pub command: String,
    pub prompt: String,
    /// The text of the named files, some tests and some sources, as the oracle finds them.
    pub texts: BTreeMap<String, String>,
    /// The text of some of the files that the solution writes.
    pub solution_texts: BTreeMap<String, String>,
    /// The test runners that the oracle command leads to.
    pub recognition: Recognition,
}

impl TaskContents {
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

    /// Whether the oracle calls one of these runners, or it or a script of its own mentions one of
    /// these programs.
    pub fn runs(&self, names: &[&str]) -> bool {
        let runners = self.recognition.invocations.iter().map(|call| call.runner.name);
        let mentioned = self.scripts().chain([self.recognition.text.as_str()]).flat_map(words);
        mentioned.chain(runners).any(|name| names.contains(&name))
    }

    /// Returns the path of the project file with this name: in the folder where the tests run,
    /// unless that is a new build folder or only the top folder has such a file.
    pub fn project_path(&self, name: &str) -> String {
        let folders = self.recognition.invocations.iter().filter_map(|call| call.folder.as_deref());
        let mut folders = folders
            .filter(|folder| self.files.iter().any(|path| Path::new(path).starts_with(folder)));
        let path = folders.next().unwrap_or(Path::new("")).join(name);
        let is_at_top = !path.to_str().is_some_and(|path| self.has(path)) && self.has(name);
        if is_at_top { name.to_owned() } else { path.to_string_lossy().into_owned() }
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.contains(path) || self.hidden.contains(path)
    }

    pub fn solution_changes(&self, path: &str) -> bool {
        self.solution.iter().flatten().any(|changed| changed == path)
    }

    /// Returns the code under test: what the solution changes or, without a solution, every file
    /// that is not a test.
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

/// Splits text into runs of letters, digits and `_`.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

pub fn is_test(path: &str) -> bool {
    crate::workspace::is_test_file(Path::new(path))
}

pub fn extension(path: &str) -> &str {
    Path::new(path).extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}

/// Returns the folder of a path with its trailing `/`, or an empty string at the top level.
pub fn folder(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}
