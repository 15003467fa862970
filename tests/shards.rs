//! `--shard`: a stable, balanced split, also from a cluster's variables.

use nano_run::batch::shard::assign;

use crate::support::{Project, Run};

fn split(count: usize, total: u32) -> Vec<u32> {
    let ids: Vec<String> = (0..count).map(|number| format!("tasks/t{number}")).collect();
    assign(ids.iter().map(String::as_str), total)
}

#[test]
fn every_task_is_in_one_shard_and_sizes_differ_by_one_at_most() {
    for count in [0, 1, 2, 3, 7, 64, 101] {
        for total in [1, 2, 3, 4, 10, 256] {
            let shards = split(count, total);
            let size = |shard| shards.iter().filter(|&&of| of == shard).count();
            let sizes: Vec<usize> = (1..=total).map(size).collect();
            assert_eq!(sizes.iter().sum::<usize>(), count);
            assert!(sizes.iter().max().unwrap() - sizes.iter().min().unwrap() <= 1, "{sizes:?}");
        }
    }
    assert_eq!(split(1, u32::MAX), [1]);
}

#[test]
fn the_split_never_changes_between_versions() {
    assert_eq!(split(12, 4), [3, 2, 2, 1, 4, 1, 4, 2, 3, 1, 3, 4]);
}

#[test]
fn a_new_task_moves_fewer_tasks_than_there_are_shards() {
    for count in 1..150 {
        let before = split(count, 4);
        let after = split(count + 1, 4);
        let moved = before.iter().zip(&after).filter(|(before, after)| before != after).count();
        assert!(moved < 4, "{moved} of {count} moved");
    }
}

#[test]
fn merged_shards_give_the_verdicts_of_one_run_and_an_empty_shard_succeeds() {
    let project = Project::new();
    project.add_passing(&["tasks/a", "tasks/b"]).add_failing("tasks/c");
    let whole = project.run_line("run tasks --replay --json").verdicts();
    let shard = |index| {
        project.run_line(&format!("run tasks --replay --json --shard {index}/4 --out s{index}"))
    };
    let mut parts: Vec<String> = (1..=3).flat_map(|index| shard(index).verdicts()).collect();
    parts.sort();
    assert_eq!(parts, whole);
    assert_eq!(shard(4).exits(0).stdout, "");
    project.run_line("report s1 s2 s3 s4 --out merged").exits(1).says("tasks/c");
    project.run_line("report s1 s2 s3 --out short").exits(2);
}

#[test]
fn auto_reads_the_variables_of_slurm_gitlab_and_kubernetes() {
    let project = Project::new();
    project.add_passing(&["tasks/a", "tasks/b", "tasks/c", "tasks/d"]);
    let auto = |variables: &str| {
        let variables = variables.replace('~', "SLURM_ARRAY_TASK_");
        let variables = variables.split(' ').map(|pair| pair.split_once('=').unwrap());
        Run::of(project.line("run tasks --list --shard auto").envs(variables))
    };
    for (variables, shard) in [
        ("~ID=2 ~COUNT=4 ~MIN=1 ~MAX=4 ~STEP=1", "2/4"),
        ("~ID=2 ~COUNT=4 ~MIN=0 ~MAX=3", "3/4"),
        ("~ID=40 ~COUNT=4 ~MIN=10 ~MAX=40 ~STEP=10", "4/4"),
        ("~ID=2 ~COUNT=4", "2/4"),
        ("CI_NODE_INDEX=3 CI_NODE_TOTAL=4", "3/4"),
        ("CI_NODE_TOTAL=1", "1/1"),
        ("JOB_COMPLETION_INDEX=0 NANO_SHARD_TOTAL=4", "1/4"),
        ("~ID=4 ~COUNT=4 ~MIN=1 CI_NODE_INDEX=1 CI_NODE_TOTAL=2", "4/4"),
    ] {
        let stated = project.run_line(&format!("run tasks --list --shard {shard}")).exits(0);
        assert_eq!(auto(variables).exits(0).stdout, stated.stdout, "{variables}");
    }
    for (variables, cause) in [
        ("~ID=3 ~COUNT=3 ~MIN=1 ~MAX=7", "has gaps"),
        ("~ID=3", "SLURM_ARRAY_TASK_COUNT"),
        ("JOB_COMPLETION_INDEX=0", "NANO_SHARD_TOTAL"),
        ("JOB_COMPLETION_INDEX=4 NANO_SHARD_TOTAL=4", "no shard 5 of 4"),
        ("CI_NODE_INDEX=one CI_NODE_TOTAL=4", "not a number"),
    ] {
        auto(variables).exits(2).says(cause);
    }
}
