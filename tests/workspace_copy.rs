//! What the agent's workspace holds at the start.

use std::fs;

use nano_run::workspace::{Protection, ProtectionRules, Template, Workspace};

use crate::support::{Project, bash};

const LIST: &str = "find . ! -type d | cut -c3- | LC_ALL=C sort | tr '\\n' ' '";

#[track_caller]
fn assert_arrives(project: &Project, expected: &str) {
    assert_eq!(project.play(&[bash(LIST)], &[]).exits(0).observations()[0].trim(), expected);
}

#[test]
fn names_are_reserved_only_beside_the_manifest() {
    let project = Project::with_task("oracle: 'true'\nexclude: [docs/, '*.log', '!keep.log']");
    project.touch("t/a t/hidden/h t/solution/s t/expected.json t/.git/config t/.nano/x t/.env");
    project.touch("t/lib/hidden/h t/lib/settings.json t/lib/.git/x t/docs/d t/a.log t/keep.log");
    project.write("t/ci/task.yaml", "kind: Task").write("t/inner/task.yml", "prompt: Other.");
    project.touch("t/inner/secret t/old/run.json t/old/run.lock").sh("t", "mkfifo pipe");
    assert_arrives(&project, ".env a ci/task.yaml keep.log lib/hidden/h lib/settings.json");
}

#[test]
fn a_folder_in_a_repository_leaves_behind_what_git_ignores_and_every_task() {
    let project = Project::with_task("oracle: 'true'\nworkspace: ../app\ninclude: data/big.db");
    project.touch(".git/HEAD app/main.c app/main.o app/.env app/keep.o app/local app/lib/gen");
    project
        .write(".gitignore", "\u{feff}.env\r\n*.o\r\ndata/\r\n")
        .write(".git/info/exclude", "local");
    project.write("app/.gitignore", "!keep.o\n/lib/gen").touch("app/data/big.db app/data/other.db");
    project.write("app/tasks/x/task.yaml", "prompt: Other.").touch("app/tasks/x/file");
    assert_arrives(&project, ".gitignore data/big.db keep.o main.c");
}

#[test]
fn an_overlay_replaces_whole_paths_with_those_of_the_project_root() {
    let project =
        Project::with_task("oracle: grep today NOTES.md\noverlay: [NOTES.md, rules, a/b/c]");
    project.write("NOTES.md", "today").touch("rules/new a/b/c a/b/other");
    project.touch("t/NOTES.md t/rules/old t/a/b t/a/kept");
    assert_arrives(&project, "NOTES.md a/b/c a/kept rules/new");
}

#[test]
fn modes_mtimes_symlinks_and_holes_are_kept_and_the_source_is_not_changed() {
    let project = Project::with_task("oracle: 'true'");
    project.write("t/dir/file", "x").write("t/sparse", "head");
    project.sh("t", "truncate -s 1G sparse; echo tail >> sparse; ln -s /nowhere link; mkdir empty");
    project.sh("t", "touch -d @1000000000 dir/file dir; chmod 666 dir/file; chmod 751 dir");
    let look = "stat -c '%a %Y' dir dir/file; readlink link; ls -d empty; head -c4 sparse; tail -c5 sparse; \
        [ $(du -k sparse | cut -f1) -lt 9999 ] && echo small; echo changed > dir/file";
    let template = Template::of_folder(&project.path("t")).unwrap();
    template.copy_to(&project.path("copy")).unwrap();
    let seen = project.sh("copy", look);
    assert_eq!(seen, "751 1000000000\n666 1000000000\n/nowhere\nempty\nheadtail\nsmall\n");
    assert_eq!(project.read("t/dir/file"), "x");
}

#[test]
fn a_workspace_past_a_limit_is_refused_with_the_cause() {
    let deep = format!("mkdir -p {}", "d/".repeat(130));
    for (make, cause) in [("truncate -s 21G big", "more than 20 GiB"), (&deep, "128 levels")] {
        let project = Project::with_task("oracle: 'true'");
        project.sh("t", make);
        project.play(&[], &[]).exits(2).says(cause).says("`exclude`");
    }
}

#[test]
fn an_original_that_changes_during_the_run_is_noticed() {
    let project = Project::new();
    project.write("source/test.sh", "one");
    let template = Template::of_folder(&project.path("source")).unwrap();
    let baseline = template.copy_to(&project.path("copy")).unwrap();
    project.write("source/test.sh", "other").write("copy/test.sh", "");
    let workspace = Workspace::open(&project.path("copy")).unwrap();
    let changes =
        baseline.restore_and_diff(&workspace, &Protection::new(ProtectionRules::default()), None);
    for failure in [changes.err(), template.copy_to(&project.path("second")).err()] {
        assert!(failure.unwrap().message.contains("test.sh changed during the run"));
    }
}

#[test]
fn a_large_tree_arrives_whole_and_an_edit_right_after_the_copy_is_seen() {
    let project = Project::new();
    for index in 0..1100 {
        project.write(&format!("source/{}/{index:04}", index % 7), format!("{index:04}"));
    }
    let template = Template::of_folder(&project.path("source")).unwrap();
    let baseline = template.copy_to(&project.path("copy")).unwrap();
    let last = project.path("copy/6/1098");
    let time = fs::metadata(&last).unwrap().modified().unwrap();
    fs::write(&last, "edit").unwrap();
    fs::File::open(&last).unwrap().set_modified(time).unwrap();
    let workspace = Workspace::open(&project.path("copy")).unwrap();
    let changes = baseline
        .restore_and_diff(&workspace, &Protection::new(ProtectionRules::default()), None)
        .unwrap();
    assert_eq!(changes.changed, ["6/1098"]);
    project.write("source/6/1098", "edit");
    assert!(project.snapshot("copy") == project.snapshot("source"));
}
