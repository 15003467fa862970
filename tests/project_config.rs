//! `--config`, and the warning about a task that has an old commit's configuration.

use crate::support::*;

/// A repository whose first commit has `old`, and whose second has `new`. The task `bench/t`
/// starts from the first.
fn repository(old: &[(&str, &str)], new: &[(&str, &str)], manifest: &str) -> Project {
    let project = Project::new();
    project.sh("", "git init -q -b main");
    for files in [old, new] {
        for (path, content) in files {
            project.write(path, content);
        }
        project.sh("", "git add -A && git commit -q --allow-empty -m change");
    }
    let workspace = "workspace: {git: ../.., rev: main~1}";
    project.write("bench/t/task.yaml", format!("prompt: Do it.\n{workspace}\n{manifest}\n"));
    project
}

fn run(project: &Project, command: &str, flags: &str) -> Run {
    project.script("bench/t", &[bash(command), say("Done.")]);
    project.run_line(format!("run bench/t --replay --json {flags}").trim_end())
}

/// What `command` prints in the agent's workspace.
#[track_caller]
fn seen(project: &Project, command: &str, flags: &str) -> String {
    run(project, command, flags).exits(0).observations().remove(0).trim().to_owned()
}

const PASSES: &str = "oracle: 'true'";

#[test]
fn a_task_from_an_old_commit_warns_until_it_is_given_a_configuration() {
    let project = repository(&[("a.txt", "")], &[("CLAUDE.md", "Run the tests.")], PASSES);
    let warned = run(&project, "true", "").exits(0).warning_lines();
    assert_contains(&warned, &["the project's differs in CLAUDE.md", "--config ."]);
    let given = run(&project, "cat CLAUDE.md", "--config .").exits(0);
    assert_contains(&given.observations()[0], &["Run the tests."]);
    assert_eq!(given.warning_lines(), "");

    let same = repository(&[("CLAUDE.md", "Same.")], &[("a.txt", "")], PASSES);
    assert_eq!(run(&same, "true", "").exits(0).warning_lines(), "");
}

#[test]
fn each_kind_of_source_replaces_the_whole_configuration_and_git_shows_no_change() {
    let old = [
        ("CLAUDE.md", "old "),
        (".claude/rules/gone.md", "gone "),
        ("web/AGENTS.md", "old-web "),
        ("web/fixtures/CLAUDE.md", "fixture "),
        (".gitignore", "CLAUDE.local.md\n"),
    ];
    let project =
        repository(&old, &[("CLAUDE.md", "main "), ("later/CLAUDE.md", "later ")], PASSES);
    project.sh("", "git rm -qr .claude && git commit -q --amend --no-edit");
    project.write("CLAUDE.md", "edited ").write("CLAUDE.local.md", "private ");
    project.write("bench/t/CLAUDE.md", "of-a-task ");
    project.write("../elsewhere/GEMINI.md", "elsewhere ");
    let command =
        "cat $(find . -name '*.md' | sort); git status --short; git log --oneline | wc -l";
    for (source, expected) in [
        ("main", "main old-web fixture 1"),
        (".", "edited old-web fixture 1"),
        ("../elsewhere", "elsewhere fixture 1"),
        ("none", "fixture 1"),
    ] {
        assert_eq!(seen(&project, command, &format!("--config {source}")), expected, "{source}");
    }
    assert_eq!(seen(&project, "git show HEAD:CLAUDE.md", "--config ."), "edited");
}

#[test]
fn what_the_configuration_imports_runs_and_links_comes_with_it_but_no_answer_does() {
    let old = [("docs/style.md", "old-style "), ("package.json", "{}"), ("NEWS.md", "old-news ")];
    let settings = r#"{"permissions": {"allow": ["Bash(other.sh:*)"]}, "hooks": {"PostToolUse": [
        {"hooks": [{"type": "command", "command": "sh \"$CLAUDE_PROJECT_DIR\"/tools/hook.sh"}]}]}}"#;
    let new = [
        ("AGENTS.md", "See @docs/style.md, @package.json and @NEWS.md."),
        ("docs/style.md", "new-style @deep.md "),
        ("docs/deep.md", "deep "),
        ("package.json", "{\"new\": true}"),
        ("NEWS.md", "the answer "),
        (".claude/settings.json", settings),
        ("tools/hook.sh", "true"),
        ("other.sh", "true"),
        ("shared/s/SKILL.md", "---\ndescription: A skill.\n---\n"),
    ];
    let project = repository(&old, &new, PASSES);
    project.sh(
        "",
        "ln -s ../shared .claude/skills && git add .claude && git commit -q --amend --no-edit",
    );
    project.write("bench/t/solution/NEWS.md", "the answer ");
    let command = "cat docs/style.md docs/deep.md NEWS.md package.json; ls .claude/skills/s tools/* *.sh 2>/dev/null; true";
    for source in [".", "main"] {
        let run = run(&project, command, &format!("--config {source}")).exits(0);
        let shown = &run.observations()[0];
        assert_contains(
            shown,
            &["new-style @deep.md deep old-news {}", "tools/hook.sh", "SKILL.md"],
        );
        assert!(!shown.contains("other.sh"), "{shown}");
        assert_contains(&run.warning_lines(), &["as the task has them", "NEWS.md, package.json"]);
    }
}

#[test]
fn a_script_comes_with_a_skill_that_runs_it_in_either_form() {
    let skill =
        "Now: !`zsh tools/inline.zsh`\r\n```!\r\nsh tools/fenced.sh\r\n```\r\n`tools/named.sh`";
    let new = [
        (".claude/skills/s/SKILL.md", skill),
        ("tools/inline.zsh", "true"),
        ("tools/fenced.sh", "true"),
        ("tools/named.sh", "true"),
    ];
    let project = repository(&[("a.txt", "")], &new, PASSES);
    assert_eq!(seen(&project, "ls tools", "--config main"), "fenced.sh\ninline.zsh");
}

#[test]
fn the_settings_hash_follows_the_content_and_a_failure_is_reproduced_by_its_commit() {
    let project = repository(&[("a.txt", "")], &[("CLAUDE.md", "One.")], "oracle: test -f done");
    let hash = |flags: &str| run(&project, "true", flags).exits(1).result()["settingsHash"].clone();
    let committed = hash("--config main --out out");
    assert_eq!(hash("--config ."), committed);
    assert_ne!(hash("--config none"), hash(""));
    project.write("CLAUDE.md", "Two.");
    assert_ne!(hash("--config . --out edited"), committed);

    let commit = project.sh("", "git rev-parse main");
    assert_contains(&project.read("out/summary.md"), &[&format!("--config {}", commit.trim())]);
    let compared = project.run_line("compare out edited").exits(0);
    compared.says("the configuration differs in CLAUDE.md");
}

#[test]
fn setup_keeps_its_output_and_the_control_run_keeps_the_tasks_own_configuration() {
    let setup = "setup: [{run: echo built > built, cache: [a.txt]}, git tag v1]";
    let manifest = format!("oracle: test -f done\n{setup}");
    let project = repository(&[("a.txt", ""), ("CLAUDE.md", "old\n")], &[], &manifest);
    let patch = "--- a/CLAUDE.md\n+++ b/CLAUDE.md\n@@ -1 +1 @@\n-old\n+new\n\
                 --- /dev/null\n+++ b/done\n@@ -0,0 +1 @@\n+done\n";
    project.write("bench/t/solution.patch", patch);
    let run = run(&project, "cat built; git tag; ls *.md", "--config none --no-cache").exits(1);
    assert_contains(&run.observations()[0], &["built\nv1\n", "No such file"]);
    assert_eq!(run.result()["control"]["source"], "solution");
}

#[test]
fn a_source_that_is_unknown_or_ambiguous_is_refused_before_the_run() {
    let project = repository(&[("a.txt", "")], &[("main/x", "")], PASSES);
    run(&project, "true", "--config origin/main --out out").exits(2).says("in a shallow clone");
    run(&project, "true", "--config main --out out").exits(2).says("write ./main for the folder");
    assert!(!project.path("out").exists());
    run(&project, "true", "--config main~0").exits(0);
}

#[test]
fn a_model_in_a_settings_file_gets_a_warning() {
    let project = Project::with_task(PASSES);
    project.write("t/.claude/settings.json", r#"{"model": "opus"}"#);
    let warned = project.play(&[], &[]).exits(0).warning_lines();
    assert_contains(&warned, &["`model` is ignored; choose the model with --model"]);
}

#[test]
fn a_run_is_graded_again_only_with_the_configuration_that_it_had() {
    let oracle = "oracle: grep -q New CLAUDE.md";
    let project = repository(&[("CLAUDE.md", "Old.\n")], &[("CLAUDE.md", "New.\n")], oracle);
    run(&project, "echo More. >> CLAUDE.md", "--config . --out out").exits(0);
    project.run_line("grade out").exits(2).says("the stored run had --config .");
    project.run_line("grade out --config main~1").exits(2).says("a source with the same files");
    project.run_line("grade out --config main --rerun-oracle").exits(0);
}
