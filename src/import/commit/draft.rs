//! Turns one commit into a task.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::task::{Choice, CommitTask};
use super::test_paths::TestPaths;
use super::{chores, names};
use crate::import::commands::{Commands, Conditions, parse_oracle, parse_template};
use crate::import::destination::{TaskDraft, folder_name, prompt};
use crate::import::ecosystems::Recipe;
use crate::import::git::Git;
use crate::import::selection::TestSelection;
use crate::import::writable::ChangedPaths;
use crate::oracle;
use crate::runners::Recognition;
use crate::task::Oracle;
use crate::workspace::ProtectionRules;

/// A `tests.yaml` there is named like a test, but no oracle runs it.
const WORKFLOWS: &str = ".github/workflows/";
const SUBMODULE: &str = "160000";
const MAX_WORDS_IN_NAME: usize = 6;
const NO_ORACLE: &str = "the project's files do not say how to run its tests; give --oracle";

/// The flags that say how a commit is set up and tested.
#[derive(clap::Args)]
pub struct CommitFlags {
    /// The command that runs the tests; {tests} stands for the changed ones [default: from the project's files]
    #[arg(long, value_name = "CMD", value_parser = parse_oracle)]
    oracle: Option<String>,
    /// A command that runs first, with the network on; '' for none [default: from the project's files, cached]
    #[arg(long, value_name = "CMD", value_parser = parse_template)]
    setup: Option<String>,
    #[command(flatten)]
    conditions: Conditions,
    /// Also count these paths as tests, in gitignore syntax; `!PATTERN` for paths that are none
    #[arg(long, value_name = "PATTERN")]
    tests: Vec<String>,
}

/// Turns the commits of one repository into tasks.
pub(super) struct Importer<'a> {
    pub top: PathBuf,
    flags: &'a CommitFlags,
    tests: TestPaths,
    /// Whether a range was given. A single commit is imported even if it is a merge, a chore, or
    /// changes no test.
    is_range: bool,
}

/// A commit, compared with its first parent.
struct Change<'a> {
    commit: &'a str,
    parent: &'a str,
    message: &'a str,
    paths: Vec<String>,
    /// The test files that it adds or changes.
    tests: Vec<String>,
}

/// The inner `Err` says why the commit makes no task.
type Drafted = Result<Result<CommitTask, &'static str>, String>;

impl<'a> Importer<'a> {
    pub fn new(top: PathBuf, flags: &'a CommitFlags, is_range: bool) -> Result<Self, String> {
        let tests = TestPaths::new(&flags.tests).map_err(|fault| format!("--tests: {fault}"))?;
        Ok(Self { top, flags, tests, is_range })
    }

    fn git(&self) -> Git<'_> {
        Git(&self.top)
    }

    pub fn draft(&self, commit: &str, parents: &str, message: &str) -> Drafted {
        let parent = match parents.split_once(' ') {
            None if parents.is_empty() => return Ok(Err("it has no parent to start from")),
            Some(_) if self.is_range => {
                return Ok(Err("it is a merge; name it alone to import it whole"));
            }
            Some((first, _)) => first,
            None => parents,
        };
        let raw = self.git().run(&["diff-tree", "-r", "-z", "--no-renames", parent, commit])?;
        let Ok(raw) = String::from_utf8(raw) else {
            return Ok(Err("it changes a path that is not UTF-8"));
        };
        let mut change = Change { commit, parent, message, paths: Vec::new(), tests: Vec::new() };
        let mut fields = raw.split('\0');
        while let (Some(modes), Some(path)) = (fields.next(), fields.next()) {
            if modes[1..].split(' ').take(2).any(|mode| mode == SUBMODULE) {
                return Ok(Err("it changes a submodule"));
            }
            change.paths.push(path.to_owned());
            if self.tests.contains(path) && !modes.ends_with('D') && !path.starts_with(WORKFLOWS) {
                change.tests.push(path.to_owned());
            }
        }
        if self.is_range && change.tests.is_empty() {
            return Ok(Err("it adds or changes no test"));
        }
        self.draft_of(&change)
    }

    fn draft_of(&self, change: &Change<'_>) -> Drafted {
        let &Change { commit, parent, message, ref tests, .. } = change;
        let git = self.git();
        let old_files = git.files(parent)?;
        let recipe = Recipe::detect(git, parent, &old_files, tests);
        let Some((commands, found)) = self.commands(change, recipe.as_ref()) else {
            return Ok(Err(NO_ORACLE));
        };
        let oracle = Oracle::command(&commands.oracle);
        let rules = ProtectionRules { protect: self.tests.lifted.clone(), ..Default::default() };
        let protection = oracle::protection_for(&oracle, &found, rules);
        // The agent cannot change a protected file, so that change goes into the hidden patch.
        let (hidden, solution): (Vec<_>, Vec<_>) = (change.paths.iter().cloned())
            .partition(|path| self.tests.contains(path) || protection.covers_committed(path));
        let prompt = prompt(&without_trailers(message));
        let selection = TestSelection { found: &found, changed: tests, listed: &[] };
        let names_tests = commands.oracle.contains("{tests}");
        let why_not = [
            (solution.is_empty(), "it changes nothing but tests and protected files"),
            (names_tests && selection.is_empty(), "it changes no test file for {tests}"),
            (prompt.is_empty(), "it has no message to use as the prompt"),
        ];
        if let Some((_, why)) = why_not.into_iter().find(|(holds, _)| *holds) {
            return Ok(Err(why));
        }
        let subject = message.lines().next().unwrap_or_default();
        let sources: Vec<_> = solution.iter().filter(|it| chores::is_source(it)).cloned().collect();
        let text_of = |paths| {
            git.patch(parent, commit, paths).map(|it| String::from_utf8_lossy(&it).into_owned())
        };
        let source_patch = text_of(&sources)?;
        if let Some(why) = chores::why_skipped(subject, &source_patch).filter(|_| self.is_range) {
            return Ok(Err(why));
        }
        let added_names = names::unknown(&names::Texts {
            prompt: &prompt,
            test_patch: &text_of(tests)?,
            source_patch: &source_patch,
            new_files: sources
                .iter()
                .filter(|it| !old_files.contains(*it))
                .map(|it| &**it)
                .collect(),
            absent_from_parent: &|texts| git.absent(parent, texts),
        })?;

        let mut manifest = json!({
            "prompt": names::added_to(&prompt, &added_names),
            "tags": if added_names.is_empty() { &["commit"][..] } else { &["commit", "added-names"] },
            "workspace": {"git": self.top.to_string_lossy(), "rev": parent},
        });
        let top_names = git.top_names(parent)?;
        let paths = ChangedPaths { solution: &solution, hidden: &hidden, top_names: &top_names };
        commands.complete(&mut manifest, &paths, &selection, &[("base_commit", parent)]);
        manifest["protect"] = json!(self.tests.protect(Vec::from_iter(paths.protect()), &hidden));
        let choice = recipe.and_then(|recipe| self.apply(&recipe, &commands, &mut manifest));
        let mut draft =
            TaskDraft::new(manifest, [("solution.patch", git.patch(parent, commit, &solution)?)]);
        if !hidden.is_empty() {
            draft.files.insert("hidden.patch".into(), git.patch(parent, commit, &hidden)?);
        }
        Ok(Ok(CommitTask {
            name: folder_name(&format!("{commit:.7} {}", slug(subject))),
            choice,
            added_names,
            draft,
            own_keys: self.own_keys(),
            repository: self.top.clone(),
        }))
    }

    /// The given commands, or those of the recipe, with the runners that the oracle calls.
    fn commands(
        &self,
        change: &Change<'_>,
        recipe: Option<&Recipe>,
    ) -> Option<(Commands, Recognition)> {
        let with_oracle = |oracle| {
            let setup = self.flags.setup.clone().filter(|setup| !setup.is_empty());
            let commands = Commands { oracle, setup, conditions: self.flags.conditions.clone() };
            let found = commands.recognize(&|path| self.git().file(change.commit, path));
            (commands, found)
        };
        if let Some(oracle) = &self.flags.oracle {
            return Some(with_oracle(oracle.clone()));
        }
        let recipe = recipe?;
        let (commands, found) = with_oracle(recipe.oracle());
        let selection = TestSelection { found: &found, changed: &change.tests, listed: &[] };
        // Any test may read the data or the helper that has changed.
        Some(if selection.is_empty() { with_oracle(recipe.test()) } else { (commands, found) })
    }

    /// Adds what the flags leave open to the manifest. `None` if that is nothing.
    fn apply(&self, recipe: &Recipe, commands: &Commands, manifest: &mut Value) -> Option<Choice> {
        let chooses_oracle = self.flags.oracle.is_none();
        let mut chosen = Vec::new();
        if self.flags.setup.is_none() && (chooses_oracle || recipe.serves(&commands.oracle)) {
            manifest["env"] = recipe.env();
            manifest["setup"] = recipe.setup();
            let steps = manifest["setup"].as_array().into_iter().flatten();
            let steps = steps.filter_map(|step| step["run"].as_str());
            chosen.extend(steps.map(|run| ("setup", run.to_owned())));
        }
        if chooses_oracle {
            manifest["requires"] = json!(recipe.requires());
            manifest["test"] = json!(recipe.test());
            chosen.push(("oracle", commands.oracle.clone()));
        }
        (!chosen.is_empty()).then(|| Choice { project: recipe.name(), commands: chosen })
    }

    fn own_keys(&self) -> Vec<&'static str> {
        let varies = |it: &String| it.contains("{tests}") || it.contains("{base_commit}");
        let keys = [
            ("oracle", self.flags.oracle.as_ref().is_none_or(varies)),
            ("setup", self.flags.setup.as_ref().is_some_and(varies)),
        ];
        keys.into_iter().filter_map(|(key, is_own)| is_own.then_some(key)).collect()
    }
}

fn slug(subject: &str) -> String {
    let words = subject.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.take(MAX_WORDS_IN_NAME).collect::<Vec<_>>().join("-").to_lowercase()
}

/// Removes trailers such as `Signed-off-by:`, which name people and say nothing about the job.
fn without_trailers(message: &str) -> String {
    let is_trailer = |line: &&str| {
        line.split_once(": ").is_some_and(|(key, _)| {
            let key = key.to_lowercase();
            !key.contains(' ') && (key.ends_with("-by") || key == "change-id" || key == "cc")
        })
    };
    message.lines().filter(|line| !is_trailer(line)).collect::<Vec<_>>().join("\n")
}
