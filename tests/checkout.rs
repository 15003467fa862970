//! Watching and guarding a folder that is the user's own.

use std::path::PathBuf;

use nano_run::workspace::{Guard, Snapshot, Workspace};

use crate::support::Project;

#[test]
fn a_watch_sees_every_change_that_git_would_and_writes_nothing() {
    let project = Project::with_task("oracle: 'true'");
    project.write(".gitignore", "*.o\n").write("same-size", "a\n").touch(".git/HEAD gone kept");
    let workspace = Workspace::open(&project.path("")).unwrap();
    let watch = Snapshot::begin(&workspace, &project.tmp()).unwrap();
    project.sh(
        "",
        "echo b > same-size; rm gone; touch kept x.o t/new .git/x; echo kept >> .gitignore",
    );
    let before = project.snapshot("");
    let changes = watch.changes(&workspace).unwrap();
    assert_eq!(changes.changed, [".gitignore", "gone", "same-size", "t/new"]);
    assert!(String::from_utf8(changes.patch).unwrap().contains("-a\n+b\n"));
    assert_eq!(project.snapshot(""), before);
}

#[test]
fn a_guard_puts_its_paths_back_and_loses_nothing() {
    // Each case has the change, the paths that are restored, and a check to run afterwards.
    let cases = [
        ("true", "", "true"),
        ("echo evil > .git/config", ".git/config", "grep good .git/config; grep -r evil .nano"),
        ("mv work .claude/", ".claude/work", "grep -r precious .nano"),
        ("touch .git/commondir", ".git/commondir", "test ! -e .git/commondir"),
        (
            "mv .claude x; ln -s x .claude",
            ".claude .claude/hook",
            "test -x .claude/hook -a ! -L .claude -a -f x/hook",
        ),
        ("mv .git moved", "", "test ! -e .git"),
        ("mv .git moved; echo gitdir: moved > .git", ".git", "test ! -e .git -a -f moved/config"),
        ("mkdir .claude/worktrees", "", "test -d .claude/worktrees"),
    ];
    for (change, restore, outcome) in cases {
        let project = Project::new();
        project
            .write(".git/config", "good")
            .write("work/file", "precious")
            .write_program(".claude/hook", "");
        let workspace = Workspace::open(&project.path("")).unwrap();
        let paths = [".git/config", ".git/commondir", ".claude"].map(PathBuf::from);
        let guard = Guard::in_checkout(&workspace, &paths).unwrap();
        project.sh("", change);
        assert_eq!(guard.restore(&workspace).unwrap().join(" "), restore, "{change}");
        assert!(guard.restore(&workspace).unwrap().is_empty(), "{change}");
        project.sh("", outcome);
    }
}
