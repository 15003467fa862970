//! Works out from a project's files how to set it up and test it.

mod node;
mod project;
mod python;
mod table;

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Map, Value, json};

use self::project::{Details, Project};
use self::table::{ECOSYSTEMS, Ecosystem, Inputs, Step};
use super::commands::fill;
use super::git::Git;
use super::selection::quoted;
use crate::workspace::is_test_file;

/// The commands for one project at one commit.
pub(super) struct Recipe {
    ecosystem: &'static Ecosystem,
    /// From the top of the repository.
    folder: String,
    /// The file that shows what kind of project it is.
    marker: &'static str,
    details: Details,
}

impl Recipe {
    /// Finds the project that `tests` belong to. `files` are all the files of `commit`.
    pub fn detect(
        git: Git<'_>,
        commit: &str,
        files: &BTreeSet<String>,
        tests: &[String],
    ) -> Option<Self> {
        let top = Project { git, commit, files, folder: Path::new("") };
        let around = |test: &String| {
            let test = Path::new(test);
            let extension = test.extension()?.to_str()?;
            let fitting = || ECOSYSTEMS.iter().filter(|it| it.extensions.contains(&extension));
            // A project among the tests is their data.
            let is_data = |folder: &Path| is_test_file(&folder.join("file"));
            let mut folders: Vec<_> = test.ancestors().skip(1).filter(|it| !is_data(it)).collect();
            if !fitting().any(|it| it.nests) {
                folders.reverse();
            }
            let mut projects = folders.into_iter().map(|folder| Project { folder, ..top });
            projects.find_map(|project| fitting().find_map(|it| Self::of(it, &project)))
        };
        let at_top = || ECOSYSTEMS.iter().find_map(|ecosystem| Self::of(ecosystem, &top));
        tests.iter().find_map(around).or_else(at_top)
    }

    fn of(ecosystem: &'static Ecosystem, project: &Project<'_>) -> Option<Self> {
        let marker = ecosystem.markers.iter().find(|marker| project.has(marker))?;
        let details = (ecosystem.details)(project)?;
        Some(Self { ecosystem, folder: project.folder.to_str()?.to_owned(), marker, details })
    }

    /// Such as `pnpm (web/pnpm-lock.yaml)`.
    pub fn name(&self) -> String {
        format!("{} ({})", self.ecosystem.name, Path::new(&self.folder).join(self.marker).display())
    }

    /// The command for the changed tests, which `{tests}` stands for in it.
    pub fn oracle(&self) -> String {
        self.in_folder(&self.filled(self.ecosystem.oracle))
    }

    /// The command for all the tests.
    pub fn test(&self) -> String {
        self.in_folder(&self.filled(self.ecosystem.test))
    }

    pub fn requires(&self) -> &'static [&'static str] {
        self.ecosystem.requires
    }

    /// Whether a command uses what the setup installs.
    pub fn serves(&self, command: &str) -> bool {
        let mut words = command.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
        words.any(|word| self.ecosystem.programs.contains(&word))
    }

    /// The variables that the setup needs, as a manifest's `env`.
    pub fn env(&self) -> Value {
        let pairs = self.ecosystem.env.iter().map(|(name, value)| ((*name).into(), json!(value)));
        json!(Some(Map::from_iter(pairs)).filter(|env| !env.is_empty()))
    }

    /// The cached steps, as a manifest's `setup`.
    pub fn setup(&self) -> Value {
        let step = |Step(template, inputs): &Step| {
            let run = Some(self.filled(template)).filter(|run| !run.is_empty())?;
            Some(match inputs {
                Inputs::Nothing => json!({"run": run, "cache": []}),
                Inputs::Files(files) if !self.details.installs_from_sources => {
                    json!({"run": self.in_folder(&run), "cache": self.with_folder(files)})
                }
                _ => json!({"run": self.in_folder(&run), "cache": true}),
            })
        };
        self.ecosystem.setup.iter().filter_map(step).collect()
    }

    /// A step finds the project's folder only if it sees a file there.
    fn with_folder(&self, files: &[&'static str]) -> Vec<&'static str> {
        let marker =
            (!self.folder.is_empty() && !files.contains(&self.marker)).then_some(self.marker);
        files.iter().copied().chain(marker).collect()
    }

    fn filled(&self, template: &str) -> String {
        let value = |name: &str, _: &str| {
            self.details.values.iter().find(|(known, _)| *known == name).map(|it| it.1.clone())
        };
        fill(template, &value).trim().to_owned()
    }

    fn in_folder(&self, command: &str) -> String {
        match &*self.folder {
            "" => command.to_owned(),
            folder => format!("cd {} && {command}", quoted([format!("./{folder}")])),
        }
    }
}
