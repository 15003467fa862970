//! Selects the tasks that a command works on.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::str::FromStr;

use globset::{Glob, GlobMatcher};

use super::{pool, shard};
use crate::digest::digest;
use crate::record::{Failure, FailureKind, Shard};
use crate::task::{self, Location, Task};
use crate::text;

/// This many tasks stay in memory. The others are read again for their trials.
pub(super) const MAX_LOADED_TASKS: usize = 128;

/// The paths, filters and tags that choose the tasks of a [`Suite`].
#[derive(Default)]
pub struct Selection {
    pub paths: Vec<PathBuf>,
    pub root: Option<PathBuf>,
    /// A task must match one of these, unless the list is empty. The same holds for `tags`.
    pub filters: Vec<Filter>,
    pub tags: Vec<String>,
    pub skipped_tags: Vec<String>,
}

/// A `--filter` value: a substring of a task's id, or a glob that matches the end of the id.
#[derive(Clone)]
pub enum Filter {
    Text(String),
    Glob(GlobMatcher),
}

impl FromStr for Filter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains(['*', '?', '[', '{']) {
            return Ok(Self::Text(text.to_owned()));
        }
        let glob = Glob::new(&format!("*{}", text.trim_start_matches('*')));
        Ok(Self::Glob(glob.map_err(|error| error.kind().to_string())?.compile_matcher()))
    }
}

impl Filter {
    fn matches(&self, id: &str) -> bool {
        match self {
            Self::Text(text) => id.contains(text),
            Self::Glob(glob) => glob.is_match(id),
        }
    }
}

/// The selected tasks, sorted by id. A task that cannot be loaded is included, because its tags are
/// unknown.
pub struct Suite {
    pub entries: Vec<SuiteEntry>,
    /// A digest of the ids, before sharding.
    pub hash: String,
    pub shard: Option<Shard>,
    allow_read: Vec<PathBuf>,
}

/// One task of a [`Suite`], which may have failed to load.
pub struct SuiteEntry {
    pub location: Location,
    /// Why the task cannot be loaded.
    pub problem: Option<Box<Failure>>,
    pub serial: bool,
    pub replay_without_key: bool,
    pub(crate) has_judge: bool,
    pub(super) cassette: Option<PathBuf>,
    task: Option<Box<Task>>,
}

impl Suite {
    /// Finds and validates the tasks. Selecting none is an error.
    pub fn select(selection: &Selection, allow_read: &[PathBuf]) -> Result<Self, String> {
        let mut locations = task::discover(&selection.paths, selection.root.as_deref())
            .map_err(|problem| problem.to_string())?;
        let example = locations.first().map(|first| first.id.clone()).unwrap_or_default();
        let Selection { filters, tags, skipped_tags, .. } = selection;
        locations.retain(|location| {
            filters.is_empty() || filters.iter().any(|filter| filter.matches(&location.id))
        });
        if locations.is_empty() {
            return Err(format!(
                "no task matches --filter, which takes a part of an id such as {example}, or a glob"
            ));
        }
        let mut entries = Vec::with_capacity(locations.len());
        let mut known_tags = BTreeSet::new();
        for location in locations {
            let task = load_task(&location, allow_read);
            if let Ok(task) = &task {
                known_tags.extend(task.tags.iter().cloned());
                let has_any = |tags: &[String]| tags.iter().any(|tag| task.tags.contains(tag));
                if has_any(skipped_tags) || !(tags.is_empty() || has_any(tags)) {
                    continue;
                }
            }
            entries.push(SuiteEntry::new(location, task, entries.len() < MAX_LOADED_TASKS));
        }
        if entries.is_empty() {
            let mut unknown = tags.iter().filter(|tag| !known_tags.contains(*tag));
            let nearest = |tag: &String| text::nearest(tag, known_tags.iter().map(String::as_str));
            let hint = unknown.find_map(nearest);
            let hint = hint.map(|tag| format!("; did you mean {tag}?")).unwrap_or_default();
            return Err(format!("no task is left by --tag and --skip-tag{hint}"));
        }
        let hash = digest(entries.iter().map(|entry| &entry.location.id));
        Ok(Self { entries, hash, shard: None, allow_read: allow_read.to_vec() })
    }

    /// Keeps one shard's tasks, which may be none.
    pub fn keep_shard(&mut self, shard: Shard) {
        let ids = self.entries.iter().map(|entry| entry.location.id.as_str());
        let mut assigned = shard::assign(ids, shard.total).into_iter();
        self.entries.retain(|_| assigned.next() == Some(shard.index));
        self.shard = Some(shard);
    }

    /// The task of one of the entries.
    pub fn load(&self, entry: &SuiteEntry) -> Result<Task, Failure> {
        match (&entry.task, &entry.problem) {
            (Some(task), _) => Ok(Task::clone(task)),
            (_, Some(problem)) => Err(Failure::clone(problem)),
            _ => load_task(&entry.location, &self.allow_read),
        }
    }
}

impl SuiteEntry {
    fn new(location: Location, task: Result<Task, Failure>, keep: bool) -> Self {
        let (task, problem) = match task {
            Ok(task) => (Some(task), None),
            Err(failure) => (None, Some(Box::new(failure))),
        };
        Self {
            location,
            problem,
            serial: task.as_ref().is_some_and(|task| task.serial),
            replay_without_key: task.as_ref().is_some_and(|task| task.replay_without_key),
            has_judge: task.as_ref().is_some_and(Task::has_judge),
            cassette: task.as_ref().and_then(|task| task.cassette.clone()),
            task: task.filter(|_| keep).map(Box::new),
        }
    }
}

pub(super) fn load_task(location: &Location, allow_read: &[PathBuf]) -> Result<Task, Failure> {
    pool::contain(|| Task::load(location, allow_read))?
        .map_err(|problem| Failure::new(FailureKind::Task, problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_a_substring_or_a_glob_for_the_end_of_an_id() {
        for (filter, expected) in [
            ("py/fix", true),
            ("rust", false),
            ("fix-*", true),
            ("fix-?", false),
            ("{cart,shop}", true),
        ] {
            assert_eq!(
                filter.parse::<Filter>().unwrap().matches("tasks/py/fix-cart"),
                expected,
                "{filter}"
            );
        }
    }
}
