//! Parses `--shard` and assigns tasks to shards.

use std::collections::BTreeMap;

use crate::digest::Sha256;
use crate::record::Shard;

/// Parses `M/N`, or `auto` from the variables of Slurm, GitLab or Kubernetes.
pub fn parse(text: &str) -> Result<Shard, String> {
    if text == "auto" {
        return detect();
    }
    let numbers = text.split_once('/').and_then(|(m, n)| m.parse().ok().zip(n.parse().ok()));
    let (index, total) = numbers.ok_or("write M/N, such as 1/4, or auto")?;
    checked(index, total)
}

fn checked(index: u32, total: u32) -> Result<Shard, String> {
    if (1..=total).contains(&index) {
        Ok(Shard { index, total })
    } else {
        Err(format!("there is no shard {index} of {total}: shards count from 1 up to their total"))
    }
}

/// Slurm and Kubernetes come first: a GitLab job that submits to them passes its variables on.
fn detect() -> Result<Shard, String> {
    if let Some(id) = variable("SLURM_ARRAY_TASK_ID")? {
        return slurm(id);
    }
    if let Some(index) = variable("JOB_COMPLETION_INDEX")? {
        let total = variable("NANO_SHARD_TOTAL")?.ok_or(
            "Kubernetes does not tell a pod the number of shards; \
             set NANO_SHARD_TOTAL to the Job's `completions`",
        )?;
        return checked(index.saturating_add(1), total);
    }
    match (variable("CI_NODE_INDEX")?, variable("CI_NODE_TOTAL")?) {
        (Some(index), Some(total)) => checked(index, total),
        // A GitLab job without `parallel`.
        (None, Some(1)) => checked(1, 1),
        _ => Err("found no SLURM_ARRAY_TASK_ID (Slurm), CI_NODE_INDEX and CI_NODE_TOTAL (GitLab) \
                  or JOB_COMPLETION_INDEX (Kubernetes); write M/N instead"
            .to_owned()),
    }
}

/// An array may start at any number and go in steps.
fn slurm(id: u32) -> Result<Shard, String> {
    let total = variable("SLURM_ARRAY_TASK_COUNT")?.ok_or(
        "SLURM_ARRAY_TASK_ID is set, but SLURM_ARRAY_TASK_COUNT is not; write M/N instead",
    )?;
    let first = variable("SLURM_ARRAY_TASK_MIN")?.unwrap_or(id.min(1));
    let step = variable("SLURM_ARRAY_TASK_STEP")?.unwrap_or(1).max(1);
    let last = first.saturating_add(total.saturating_sub(1).saturating_mul(step));
    if id < first || variable("SLURM_ARRAY_TASK_MAX")?.is_some_and(|stated| stated != last) {
        return Err("this Slurm array has gaps; use a range such as --array=1-4, or write \
                    $SLURM_ARRAY_TASK_ID/N instead"
            .to_owned());
    }
    checked(((id - first) / step).saturating_add(1), total)
}

fn variable(name: &str) -> Result<Option<u32>, String> {
    let value = std::env::var(name).ok().filter(|value| !value.is_empty());
    let number = |value: String| {
        value.trim().parse().map_err(|_| format!("{name} is {value:?}, which is not a number"))
    };
    value.map(number).transpose()
}

/// Returns the shard of each id, counted from 1.
///
/// An id goes to the shard that its hash selects or, if that shard is full, to the next one with
/// room. So sizes differ by at most one, and a new task moves few others. Stored runs depend on
/// this function, so its results must never change.
pub fn assign<'a>(ids: impl IntoIterator<Item = &'a str>, total: u32) -> Vec<u32> {
    let mut by_hash: Vec<(u64, usize)> = ids.into_iter().map(hash).zip(0..).collect();
    by_hash.sort_unstable();
    let count = by_hash.len() as u64;
    let shards = u64::from(total);
    let mut room: BTreeMap<u64, u64> = (0..shards.min(count))
        .map(|shard| (shard, count / shards + u64::from(shard < count % shards)))
        .collect();
    let mut assigned = vec![1; by_hash.len()];
    for (hash, position) in by_hash {
        let next_open = room.range(hash % shards.max(1)..).chain(&room).next();
        let Some((&shard, &places)) = next_open else { break };
        if places == 1 {
            room.remove(&shard);
        } else {
            room.insert(shard, places - 1);
        }
        assigned[position] = shard as u32 + 1;
    }
    assigned
}

fn hash(id: &str) -> u64 {
    Sha256::digest(id).iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}
