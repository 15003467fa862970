//! Imports SWE-bench instances, using local clones of their repositories or the published images.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::commands::Commands;
use super::destination::{Destination, TaskDraft, prompt};
use super::git::Git;
use super::records;
use super::selection::TestSelection;
use super::writable::ChangedPaths;
use crate::problem::Problem;
use crate::sandbox::DEFAULT_PATH;
use crate::task;

/// The conda environment of a published image. Only an interactive shell activates it.
const CONDA_PREFIX: &str = "/opt/miniconda3/envs/testbed";
/// An image's clone may hold the commit with the fix.
const DROP_LATER_COMMITS: &str = "git for-each-ref --no-merged HEAD --format='delete %(refname)' | \
    git update-ref --no-deref --stdin && git reflog expire --expire=now --all && git gc -q --prune=now";

#[derive(Deserialize)]
struct Instance {
    instance_id: String,
    /// `owner/name`.
    repo: String,
    base_commit: String,
    problem_statement: String,
    patch: String,
    test_patch: String,
    /// A string in the published sets, but a number if the file was saved from a spreadsheet.
    #[serde(default)]
    version: Value,
    #[serde(rename = "FAIL_TO_PASS")]
    fail_to_pass: TestNames,
    #[serde(rename = "PASS_TO_PASS", default)]
    pass_to_pass: TestNames,
}

/// A list of test names. The published sets store it as a string that contains JSON.
#[derive(Default, Deserialize)]
#[serde(try_from = "Value")]
struct TestNames(Vec<String>);

impl TryFrom<Value> for TestNames {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let names = match value {
            Value::Null => Ok(Vec::new()),
            Value::String(text) => serde_json::from_str(&text),
            list => serde_json::from_value(list),
        };
        names.map(Self).map_err(|_| "FAIL_TO_PASS and PASS_TO_PASS must be lists of test names")
    }
}

/// Imports the instances of `file`, each as a commit of its clone in `repos`.
pub fn swe_bench(
    file: &Path,
    repos: &Path,
    commands: &Commands,
    destination: &mut Destination<'_>,
) -> Result<(), Box<dyn std::error::Error>> {
    let repos = repos.canonicalize().map_err(|error| Problem::unreadable(repos, error))?;
    import_instances(file, commands, destination, &|instance, destination| {
        let clone = clone_of(&instance.repo, &repos).ok_or_else(|| {
            let place = repos.join(instance.repo.replace('/', "__"));
            format!("no clone of {}; put one at {}", instance.repo, place.display())
        })?;
        let repository = destination.path_to(&clone);
        let workspace = json!({"git": repository.to_string_lossy(), "rev": instance.base_commit});
        Ok(instance.draft(json!({"workspace": workspace}), Some(&clone), commands))
    })
}

/// As [`swe_bench`], but each task runs in the image that is published for its instance.
pub fn swe_bench_in_images(
    file: &Path,
    commands: &Commands,
    destination: &mut Destination<'_>,
) -> Result<(), Box<dyn std::error::Error>> {
    import_instances(file, commands, destination, &|instance, _| {
        let name = instance.instance_id.to_lowercase().replace("__", "_1776_");
        if !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            return Err("its id cannot be part of an image's name".to_owned());
        }
        let environment = json!({
            "image": format!("swebench/sweb.eval.x86_64.{name}:latest"),
            "workdir": "/testbed",
            "env": {
                "PATH": format!("{CONDA_PREFIX}/bin:/opt/miniconda3/bin:{DEFAULT_PATH}"),
                "CONDA_PREFIX": CONDA_PREFIX,
                "CONDA_DEFAULT_ENV": "testbed",
            },
        });
        let mut draft = instance.draft(environment, None, commands);
        let stated = draft.manifest["setup"].take();
        let steps = [json!({"run": DROP_LATER_COMMITS, "cache": true}), stated];
        draft.manifest["setup"] = steps.into_iter().filter(|step| !step.is_null()).collect();
        Ok(draft)
    })
}

/// `convert` gives an instance's task, or the reason to skip it.
fn import_instances(
    file: &Path,
    commands: &Commands,
    destination: &mut Destination<'_>,
    convert: &dyn Fn(&Instance, &Destination<'_>) -> Result<TaskDraft, String>,
) -> Result<(), Box<dyn std::error::Error>> {
    if commands.junit().is_none() {
        return Err("--oracle must write the JUnit file in which FAIL_TO_PASS is looked up: \
                    put {junit} in it, as in `pytest --junitxml={junit} {tests}`, or name it with --junit"
            .into());
    }
    records::each(file, destination, |instance: Instance, bad, destination| {
        let id = &instance.instance_id;
        if let Some(fault) = instance.fault() {
            destination.reject(&bad(fault));
        } else if instance.fail_to_pass.0.is_empty() {
            destination.skip(id, "FAIL_TO_PASS is empty, so no test can show that a fix works");
        } else {
            match convert(&instance, destination) {
                Ok(draft) => destination.add(&[id], draft)?,
                Err(why) => destination.skip(id, &why),
            }
        }
        Ok(())
    })?;
    Ok(())
}

fn clone_of(repo: &str, repos: &Path) -> Option<PathBuf> {
    let names = [&repo.replace('/', "__"), repo, repo.rsplit('/').next()?];
    let mut places =
        names.into_iter().flat_map(|name| [repos.join(name), repos.join(format!("{name}.git"))]);
    places.find(|place| place.join(".git").exists() || place.join("HEAD").is_file())
}

impl Instance {
    fn fault(&self) -> Option<&'static str> {
        let is_commit =
            self.base_commit.len() >= 7 && self.base_commit.chars().all(|c| c.is_ascii_hexdigit());
        let mut paths = changed_paths(&self.patch).chain(changed_paths(&self.test_patch));
        let faults = [
            (task::relative(&self.repo).is_none(), "repo is not OWNER/NAME"),
            (!is_commit, "base_commit is not a commit's id"),
            (prompt(&self.problem_statement).is_empty(), "problem_statement is empty"),
            (
                paths.any(|(path, _)| task::relative(&path).is_none()),
                "a patch leaves the repository",
            ),
        ];
        faults.into_iter().find_map(|(holds, fault)| holds.then_some(fault))
    }

    /// `manifest` has the keys that give the starting files. Those of an image cannot be read here.
    fn draft(&self, mut manifest: Value, clone: Option<&Path>, commands: &Commands) -> TaskDraft {
        let paths = |patch| changed_paths(patch).map(|(path, _)| path).collect::<Vec<_>>();
        let is_usable = |path: &String| task::relative(path).is_some() && !path.starts_with('-');
        let changed =
            changed_paths(&self.test_patch).filter_map(|(path, stays)| stays.then_some(path));
        let changed: BTreeSet<String> = changed.filter(is_usable).collect();
        // Some published lists hold `[100%]`, which was misread from pytest's progress display.
        let names = self.fail_to_pass.0.iter().chain(&self.pass_to_pass.0);
        let names: Vec<&String> = names.filter(|name| !name.starts_with('[')).collect();
        // A listed test may live in a file that the patch leaves alone.
        let listed = names.iter().filter_map(|name| Some(name.split_once("::")?.0.to_owned()));
        let listed: BTreeSet<String> =
            listed.filter(|path| path.ends_with(".py") && is_usable(path)).collect();
        let found = commands.recognize(&|path| Git(clone?).file(&self.base_commit, path));
        let tests = TestSelection {
            found: &found,
            changed: &Vec::from_iter(changed),
            listed: &Vec::from_iter(listed),
        };
        // A commit that the clone lacks is reported by `check`, and can be fetched later.
        let top_names =
            clone.map(|clone| Git(clone).top_names(&self.base_commit).unwrap_or_default());
        let change = ChangedPaths {
            solution: &paths(&self.patch),
            hidden: &paths(&self.test_patch),
            top_names: &top_names.unwrap_or_default(),
        };
        let version = match &self.version {
            Value::String(version) => version.clone(),
            Value::Null => String::new(),
            number => number.to_string(),
        };
        let values = [
            ("instance_id", self.instance_id.as_str()),
            ("repo", &self.repo),
            ("base_commit", &self.base_commit),
            ("version", &version),
        ];
        manifest["prompt"] = json!(prompt(&self.problem_statement));
        manifest["tags"] = json!(["swe-bench", self.repo]);
        commands.complete(&mut manifest, &change, &tests, &values);
        manifest["oracle"]["must_pass"] = json!(names);
        let mut draft = TaskDraft::new(manifest, []);
        for (name, patch) in [("solution.patch", &self.patch), ("hidden.patch", &self.test_patch)] {
            if !patch.trim().is_empty() {
                let ending = if patch.ends_with('\n') { "" } else { "\n" };
                draft.files.insert(name.into(), format!("{patch}{ending}").into_bytes());
            }
        }
        draft
    }
}

/// Each path that a git diff touches, and whether a file is there afterwards.
fn changed_paths(patch: &str) -> impl Iterator<Item = (String, bool)> {
    let mut lines = patch.lines().peekable();
    let headers = std::iter::from_fn(move || {
        let header = lines.find_map(|line| line.strip_prefix("diff --git "))?;
        Some((header, lines.peek().is_some_and(|next| next.starts_with("deleted file"))))
    });
    headers.flat_map(|(header, deleted)| {
        let header = header.replace('"', "");
        let (old, new) =
            header.strip_prefix("a/").and_then(|both| both.split_once(" b/")).unwrap_or_default();
        let renamed = (old != new).then(|| (old.to_owned(), false));
        renamed.into_iter().chain([(new.to_owned(), !deleted)])
    })
}
