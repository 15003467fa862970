//! A git repository, or one of its commits, as the workspace.

use crate::support::{Project, Run, bash};

const LOOK: &str = "git log --all --format=%s; git status --short; git ls-files | xargs; cat app; \
    git cat-file --batch-all-objects --batch | grep -ac fixed; git commit -q --allow-empty -m mine && echo can commit";

/// The bug is at the tag `bug`, and its fix in the commit after.
fn repository(workspace: &str) -> Project {
    let project = Project::with_task(&format!("oracle: test -x run -a -L link\n{workspace}"));
    project
        .write(".gitignore", ".env\n*.db\n")
        .write("app", "buggy\n")
        .touch(".env big.db tracked.db");
    project.write_program("run", "").write("t/solution/app", "fixed\n");
    project.sh("", "ln -s app link; git init -q; git add .; git add -f tracked.db; git commit -qm bug; git tag bug");
    project.sh("", "echo fixed > app; git commit -qam fix");
    project
}

fn seen(project: &Project, script: &str) -> String {
    project.play(&[bash(script)], &[]).exits(0).observations().remove(0).trim().to_owned()
}

#[test]
#[ignore = "needs git"]
fn a_commit_arrives_as_a_fresh_repository_with_no_trace_of_the_fix() {
    let project = repository("workspace: {git: .., rev: bug}\ninclude: big.db");
    let expected = "Initial commit\n.gitignore app link run tracked.db\nbuggy\n0\ncan commit";
    assert_eq!(seen(&project, LOOK), expected);
    assert_eq!(
        seen(&project, "ls -A | LC_ALL=C sort | xargs"),
        ".git .gitignore app big.db link run tracked.db"
    );
}

#[test]
#[ignore = "needs git"]
fn a_repositorys_root_arrives_as_it_is_today_less_what_git_ignores() {
    let project = repository("workspace: ..");
    project.write("app", "edited\n").touch("new");
    let expected = "Initial commit\n.gitignore app link new run tracked.db\nedited\n0\ncan commit";
    assert_eq!(seen(&project, LOOK), expected);
    let result =
        project.play(&[bash("echo x > tracked.db; touch out.db; git commit -qam x")], &[]).result();
    assert_eq!(result["files"], serde_json::json!({"tracked.db": "x\n"}));
}

#[test]
#[ignore = "needs git"]
fn nothing_that_a_repository_or_the_host_configures_is_run() {
    for workspace in ["workspace: ..", "workspace: {git: .., rev: bug}"] {
        let project = repository(workspace);
        let trap = project.path(".git/trap");
        let marker = project.path(".git/sprung");
        project.write_program(".git/trap", &format!("touch {}; cat", marker.display()));
        let config =
            "[core]\nfsmonitor = @\nautocrlf = true\n[filter \"x\"]\nclean = @\nsmudge = @\n";
        let config = config.replace('@', trap.to_str().unwrap());
        project
            .write(".git/config", project.read(".git/config") + &config)
            .write(".git/home/.gitconfig", config);
        project.write(".git/info/attributes", "* filter=x export-ignore");
        project.sh(".git", "mkdir -p hooks; for h in post-index-change reference-transaction; do cp trap hooks/$h; done");
        project.script("t", &[bash("cat .git/config; ls .git"), crate::support::say("Done.")]);
        let mut nano = project.command(&["run", "t", "--replay", "--json"]);
        nano.env("HOME", project.path(".git/home")).env("GIT_DIR", "/nowhere");
        let observed = Run::of(&mut nano).exits(0).observations().remove(0);
        assert!(
            !marker.exists() && !observed.contains("trap") && !observed.contains("hooks"),
            "{observed}"
        );
        project.sh("", "git status </dev/null");
        assert!(marker.exists());
    }
}

#[test]
#[ignore = "needs git"]
fn a_commit_that_is_not_there_is_an_error_that_names_it() {
    repository("workspace: {git: .., rev: nope}")
        .play(&[], &[])
        .exits(2)
        .says("nope")
        .says("shallow");
}

#[test]
fn a_workspace_that_needs_allow_read_does_not_show_its_source_or_history() {
    let elsewhere = Project::new();
    elsewhere.write("app/.git/fix", "secret").write("app/src/left-out", "secret");
    elsewhere.touch("app/.git/HEAD").write("shown", "public");
    let top = elsewhere.path("");
    let source = elsewhere.path("app/src");
    let manifest = format!("oracle: 'true'\nexclude: left-out\nworkspace: {}", source.display());
    let look = format!("cd {}; cat shown app/.git/fix app/src/left-out 2>&-; true", top.display());
    for tier in crate::support::tiers() {
        let flags = ["--sandbox", tier, "--allow-read", top.to_str().unwrap()];
        let run = Project::with_task(&manifest).play(&[bash(&look)], &flags).exits(0);
        assert_eq!(run.observations()[0].lines().next(), Some("public"), "{tier}");
    }
}

#[test]
fn a_repository_cannot_supply_the_git_that_reads_it() {
    let project = Project::with_task("oracle: 'true'\nworkspace: ..");
    project.touch(".git/HEAD").script("t", &[crate::support::say("Done.")]);
    project.write_program("git", "true");
    let mut nano = project.command(&["run", "t", "--replay", "--sandbox", "none"]);
    let path = format!("{}::.", project.tmp().display());
    Run::of(nano.env("PATH", path)).exits(2).says("cannot start git");
}

#[test]
fn without_git_a_repository_is_an_error_that_says_so() {
    let project = Project::with_task("oracle: 'true'\nworkspace: ..");
    project.touch(".git/HEAD app").script("t", &[crate::support::say("Done.")]);
    let mut nano = project.command(&["run", "t", "--replay", "--sandbox", "none"]);
    Run::of(nano.env("PATH", project.tmp())).exits(2).says("cannot start git");
}
