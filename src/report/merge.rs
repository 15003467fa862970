//! Merges the shards of one run into one folder.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::Value;

use super::figures::some_of;
use super::run::read_run_info;
use crate::problem::Problem;
use crate::record::{RunInfo, Shard, folder};

/// A complete set of the shards of one run, or a single run that was not sharded.
pub struct Shards {
    parts: Vec<ShardFolder>,
}

/// The folder of one shard, with the content of its `run.json`.
struct ShardFolder {
    folder: PathBuf,
    info: RunInfo,
}

impl Shards {
    /// Reads the folders, and refuses a set in which a shard is missing, repeated or from another
    /// run.
    pub fn gather(folders: &[PathBuf]) -> Result<Self, Problem> {
        let read = |folder: &PathBuf| {
            Ok(ShardFolder { info: read_run_info(folder)?, folder: folder.clone() })
        };
        let mut parts = folders.iter().map(read).collect::<Result<Vec<_>, Problem>>()?;
        if let [first, rest @ ..] = &parts[..]
            && (first.info.shard.is_some() || !rest.is_empty())
        {
            check_complete(first, &parts)?;
            check_disjoint(&parts)?;
        }
        parts.sort_by_key(|part| part.info.shard.map(|shard| shard.index));
        Ok(Self { parts })
    }

    /// Copies every trial into the folder `out`. `run.json` is written last, so that an interrupted
    /// merge is not mistaken for a run.
    pub fn merge_into(self, out: &Path) -> io::Result<()> {
        let mut merged: Option<RunInfo> = None;
        for ShardFolder { folder: from, info } in self.parts {
            for task in &info.tasks {
                for number in 1..=task.trials {
                    let [from, to] = [&*from, out].map(|run| folder::trial(run, &task.id, number));
                    copy_trial(&from, &to).map_err(|error| {
                        let from = from.display();
                        let to = to.display();
                        io::Error::new(error.kind(), format!("cannot copy {from} to {to}: {error}"))
                    })?;
                }
            }
            merged = Some(match merged {
                Some(so_far) => join(so_far, info),
                None => info,
            });
        }
        let Some(mut info) = merged else { return Ok(()) };
        info.shard = None;
        info.tasks.sort_by(|a, b| a.id.cmp(&b.id));
        folder::write_json(&out.join(folder::RUN), &info)
    }
}

/// Combines two shards. The result takes its id, model and flags from the first that has tasks.
fn join(first: RunInfo, second: RunInfo) -> RunInfo {
    let (mut whole, part) = if first.tasks.is_empty() { (second, first) } else { (first, second) };
    whole.tasks.extend(part.tasks);
    whole.earlier_usage += part.earlier_usage;
    whole.started_at = whole.started_at.min(part.started_at);
    for gap in part.sandbox.gaps {
        if !whole.sandbox.gaps.contains(&gap) {
            whole.sandbox.gaps.push(gap);
        }
    }
    whole
}

fn check_complete(first: &ShardFolder, parts: &[ShardFolder]) -> Result<(), Problem> {
    let total = first.shard()?.total;
    let with_tasks = parts.iter().find(|part| part.repeats().is_some()).unwrap_or(first);
    let mut seen = BTreeMap::new();
    for part in parts {
        let shard = part.shard()?;
        let difference = match () {
            () if shard.total != total => Some("it was cut into another number of shards"),
            () if part.info.suite_hash != first.info.suite_hash => Some("it selected other tasks"),
            () if part.info.settings_hash != first.info.settings_hash => {
                Some("its model or settings differ")
            }
            () if part.repeats().is_some() && part.repeats() != with_tasks.repeats() => {
                Some("its --repeat differs")
            }
            () => None,
        };
        if let Some(difference) = difference {
            let first = first.folder.display();
            let message = format!("is not from the same run as {first}: {difference}");
            return Err(Problem::new(&part.folder, message));
        }
        if let Some(duplicate) = seen.insert(shard.index, &part.folder) {
            let index = shard.index;
            let duplicate = duplicate.display();
            let message =
                format!("is shard {index}/{total}, and so is {duplicate}; name each once");
            return Err(Problem::new(&part.folder, message));
        }
    }
    let absent = (1..=total).filter(|index| !seen.contains_key(index));
    let missing = Vec::from_iter(absent.take(10_000).map(|index| format!("{index}/{total}")));
    if missing.is_empty() {
        return Ok(());
    }
    let message = format!(
        "is a shard of a run that is incomplete; missing: {}. Name the folders of all {total}",
        some_of(&missing)
    );
    Err(Problem::new(&first.folder, message))
}

fn check_disjoint(parts: &[ShardFolder]) -> Result<(), Problem> {
    let mut owners = HashMap::new();
    for part in parts {
        for task in &part.info.tasks {
            if let Some(other) = owners.insert(&task.id, &part.folder) {
                let id = &task.id;
                let other = other.display();
                let message = format!("is not from the same run as {other}: both hold {id}");
                return Err(Problem::new(&part.folder, message));
            }
        }
    }
    Ok(())
}

impl ShardFolder {
    /// Returns the shard's `--repeat` value, or `None` if it has no valid task.
    fn repeats(&self) -> Option<u32> {
        self.info.tasks.iter().find(|task| !task.invalid).map(|task| task.trials)
    }

    fn shard(&self) -> Result<Shard, Problem> {
        let message = match self.info.shard {
            Some(shard) if (1..=shard.total).contains(&shard.index) => return Ok(shard),
            Some(Shard { index, total }) => format!("claims to be shard {index}/{total}"),
            None => "is a whole run, and only the folders of `--shard` merge; \
                     `nano compare` sets two runs side by side"
                .to_owned(),
        };
        Err(Problem::new(&self.folder, message))
    }
}

/// Copies regular files only: a link in a downloaded artifact could lead anywhere.
fn copy_trial(from: &Path, to: &Path) -> io::Result<()> {
    let entries = match fs::read_dir(from) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    fs::create_dir_all(to)?;
    for entry in entries {
        let entry = entry?;
        let copy = to.join(entry.file_name());
        if !entry.file_type()?.is_file() {
            continue;
        }
        if entry.file_name() == folder::RESULT
            && let Ok(Value::Object(mut result)) = folder::read_json(&entry.path())
        {
            result.insert("folder".to_owned(), to.to_string_lossy().into());
            folder::write_json(&copy, &result)?;
        } else {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}
