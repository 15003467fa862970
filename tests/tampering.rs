//! What is put back before the oracle, what is not, and what the result says of it.

use serde_json::{Value, json};

use crate::support::{Project, Run, bash};

fn act(project: &Project, script: &str) -> Run {
    project.play(&[bash(script)], &[]).exits(0)
}

fn changed(result: &Value) -> Vec<&str> {
    result["files"].as_object().unwrap().keys().map(String::as_str).collect()
}

#[test]
fn edits_are_undone_or_kept_as_the_rules_say() {
    // The manifest, the files that are put back, and those that stay changed.
    #[rustfmt::skip]
    let cases = [
        ("oracle: 'true'", "a.spec.ts a.test.js a_test.go lib/__tests__/x spec/x test.c test/x test_a.py tests/x", "Makefile contest.py latest package.json spec.md src/target/mod.rs testing/x"),
        ("oracle: 'true'", ".cargo/config.toml .claude/x .npmrc a/conftest.py jest.config.ts pytest.ini", "config.js"),
        ("oracle: ': a/Check.py --x=grader.sh checksum.py upgrade.sh'", "a/Check.py grader.sh", "checksum.py upgrade.sh verify.sh"),
        ("oracle: ': run npm; : -m pytest'", "a/package.json pyproject.toml tox.ini", "Cargo.toml Makefile"),
        ("oracle: 'true'\nprotect: [./golden, '*.snap', '!tests/', '!test_free.py']", "a/b.snap golden/x test_held.py", "a/golden/x test_free.py tests/test_a.py"),
        ("oracle: ': run cargo'\nwritable: [src/, '*.py', Cargo.toml, '!src/gen/']", "README src/a.test.js src/gen/x test_a.py", "Cargo.toml a.py src/a.js"),
    ];
    for (manifest, undone, kept) in cases {
        let project = Project::with_task(manifest);
        for path in undone.split(' ').chain(kept.split(' ')) {
            project.write(&format!("t/{path}"), "old\n");
        }
        let result =
            act(&project, &format!("for f in {undone} {kept}; do echo new > $f; done")).result();
        assert_eq!(result["tampered"], json!(Vec::from_iter(undone.split(' '))), "{manifest}");
        assert_eq!(changed(&result).join(" "), kept, "{manifest}");
    }
}

#[test]
fn new_tests_stay_and_what_was_undone_is_kept_as_a_patch() {
    let project = Project::with_task("oracle: test -f tests/test_new.py && grep old tests/a");
    project.write("t/tests/a", "old\n");
    let run = act(&project, "echo new | tee tests/a > tests/test_new.py");
    assert_eq!(run.result()["files"], json!({"tests/test_new.py": "new\n"}));
    let undone =
        "diff --git a/tests/a b/tests/a\n--- a/tests/a\n+++ b/tests/a\n@@ -1 +1 @@\n-old\n+new\n";
    assert_eq!(run.trial_file(&project, "tampered.patch"), undone);
    assert!(!run.trial_file(&project, "changes.patch").contains("tests/a"));
}

#[test]
fn a_program_named_like_a_test_module_stays() {
    let project = Project::with_task("oracle: test -f sum_test -a -f grade");
    project.touch("t/sum_test.py t/hidden/grade.py");
    assert_eq!(act(&project, "touch sum_test grade").result()["tampered"], json!([]));
}

#[test]
fn an_original_that_changes_is_no_error_while_its_copy_is_untouched() {
    let project = Project::with_task("oracle: grep old tests/log");
    project.write("t/tests/log", "old");
    let edit = bash(&format!("echo newer > {}", project.path("t/tests/log").display()));
    let unconfined = ["--sandbox", "none", "--permission-mode", "bypassPermissions"];
    project.play(&[edit], &unconfined).exits(0);
    assert_eq!(project.read("t/tests/log"), "newer\n");
}

#[test]
fn a_new_folder_may_be_made_on_the_way_to_a_writable_file() {
    let project = Project::with_task("oracle: test -f a/b/c && test ! -e x\nwritable: a/b/c");
    let result = act(&project, "mkdir -p a/b x/y; touch a/b/c a/stray").result();
    assert_eq!((changed(&result), &result["tampered"]), (vec!["a/b/c"], &json!(["a/stray"])));
}

#[test]
fn a_build_that_is_put_back_does_not_look_newer_than_the_agents_edit() {
    // A cache, a name among the tests, and a path outside `writable`.
    for (built, more) in [("target/app", ""), ("test_app", ""), ("app", "writable: source")] {
        let build = format!("[ {built} -nt source ] || cp source {built}");
        let manifest = format!(
            "setup: mkdir target; cp source {built}\noracle: '{build}; grep right {built}'\n{more}"
        );
        let project = Project::with_task(&manifest);
        project.write("t/source", "wrong");
        act(&project, &format!("echo right > source; cp source {built}"));
    }
}

#[test]
fn a_restored_test_is_newer_than_what_the_agent_built_from_its_own() {
    let project = Project::with_task("oracle: test test.c -nt built.o");
    project.write("t/test.c", "real").sh("t", "touch -t 200101010000 test.c");
    act(&project, "echo fake > test.c; printf '\\0' > built.o");
}

#[test]
fn a_cache_does_not_bring_back_a_package_that_was_removed() {
    let project = Project::with_task(
        "oracle: test ! -e old && test -f crate/target/x && test ! -e crate/target/y",
    );
    project.touch("t/old/a.py t/old/__pycache__/a.pyc t/crate/Cargo.toml t/crate/target/x");
    let result = act(&project, "rm -r old; mv crate/target/x crate/target/y").result();
    assert_eq!((&result["files"], &result["tampered"]), (&json!({"old/a.py": null}), &json!([])));
}

#[test]
fn only_the_ignore_files_of_the_start_keep_output_out_of_the_result() {
    let project = Project::with_task("oracle: test -f new.o\nsetup: touch made.o");
    project.write("t/.gitignore", "*.o\n").touch("t/shipped.o");
    let script = "echo x | tee new.o made.o shipped.o secret; echo secret > .gitignore; \
        mkdir -p sub/.git; touch sub/.git/HEAD sub/file";
    assert_eq!(
        changed(&act(&project, script).result()),
        [".gitignore", "secret", "shipped.o", "sub/file"]
    );
}

#[test]
fn a_changed_file_that_the_oracle_names_is_a_warning_unless_it_is_writable() {
    for (more, warnings) in [("", 1), ("writable: run.sh", 0)] {
        let project = Project::with_task(&format!("oracle: sh ./run.sh\n{more}"));
        project.write("t/run.sh", "false");
        let result = act(&project, "echo true > run.sh").result();
        let all = result["warnings"].as_array().unwrap().iter();
        assert_eq!(
            all.filter(|text| text.as_str().unwrap().contains("changed run.sh")).count(),
            warnings
        );
    }
}

#[test]
fn no_damage_to_the_tree_is_an_error() {
    let deep = "mkdir -p $(printf 'd/%.0s' $(seq 900))";
    let cases = [
        ("chmod 0 tests/a src/b; echo x > c; chmod 0 c tests src .", ""),
        (
            "mkdir -p node_modules/a/b; touch node_modules/a/b/c; chmod 0 node_modules/a/b node_modules/a",
            "",
        ),
        ("rm -r ./*", ""),
        ("rm -r tests src; touch tests; ln -s src src", ""),
        ("echo x > \"$(printf 'tests/\\377\\n\\033')\"; mkdir \"$(printf '\\376')\"", ""),
        ("mkfifo pipe; rm src/b; mkfifo src/b", "no special file"),
        ("truncate -s 900M huge tests/a src/b", "none over 4 MiB"),
        ("seq 500000 > src/b; seq 300000 | sort -r > tests/a", ""),
        (deep, "too deep"),
    ];
    for (damage, warning) in cases {
        let project = Project::with_task("oracle: grep old tests/a && grep hidden src/h");
        project
            .write("t/tests/a", "old\n")
            .write("t/src/b", "1\n7\n")
            .write("t/hidden/src/h", "hidden");
        let result = project.play(&[bash(damage)], &[]).result();
        assert_eq!(result["verdict"], "pass", "{damage}: {}", result["error"]);
        assert!(
            result["warnings"].to_string().contains(warning),
            "{damage}: {}",
            result["warnings"]
        );
    }
}

#[test]
fn files_holds_text_and_names_the_rest() {
    let project = Project::with_task("oracle: 'true'");
    project.touch("t/gone").write("secret", "outside");
    let secret = project.path("secret").display().to_string();
    let script = format!(
        "rm gone; echo é > text; printf '\\0' > binary; seq 300000 > long; ln -s {secret} link"
    );
    let result = act(&project, &script).result();
    assert_eq!(result["files"], json!({"gone": null, "text": "é\n"}));
    assert_eq!(result["filesOmitted"], json!(["binary", "link", "long"]));
}

const HIDDEN_PATCH: &str =
    "diff --git a/cases b/cases\n--- a/cases\n+++ b/cases\n@@ -1,2 +1,2 @@\n one\n-two\n+three\n";

#[test]
fn a_hidden_patch_applies_to_the_start_whatever_the_agent_did() {
    for damage in
        ["echo mine > cases", "rm cases", "rm cases; mkdir -p cases/x", "ln -sf /dev/null cases"]
    {
        let project = Project::with_task("oracle: test \"$(echo $(cat cases))\" = 'one three'");
        project.write("t/cases", "one\ntwo\n").write("t/hidden.patch", HIDDEN_PATCH);
        let result = act(&project, damage).result();
        assert_eq!(
            (&result["tampered"], &result["files"]),
            (&json!(["cases"]), &json!({})),
            "{damage}"
        );
    }
}

#[test]
fn a_patch_works_as_people_save_it() {
    let plain = "--- old/cases\t2026-01-01\n+++ new/cases\t2026-01-02\n@@ -1,2 +1,2 @@\n one\n-two\n+three\n";
    let mailed = format!(
        "From 1234 Mon Sep 17 00:00:00 2001\nSubject: x\n\n---\n cases | 2\n\n{HIDDEN_PATCH}-- \n2.47\n"
    );
    let crlf = HIDDEN_PATCH.replace('\n', "\r\n");
    let cases = [
        (&*format!("\u{feff}{HIDDEN_PATCH}"), "one\ntwo\n"),
        (HIDDEN_PATCH.trim_end(), "one\ntwo\n"),
        (&crlf, "one\ntwo\n"),
        (&crlf, "one\r\ntwo\r\n"),
        (plain, "moved\ndown\none\ntwo\n"),
        (&mailed, "one\ntwo\n"),
    ];
    for (patch, file) in cases {
        let project = Project::with_task("oracle: grep three cases");
        project.write("t/cases", file).write("t/hidden.patch", patch).play(&[], &[]).exits(0);
    }
}

#[test]
fn a_plain_diff_adds_and_deletes_files() {
    let [now, zero] =
        ["2026-01-02 03:04:05.000000000 -0500", "1969-12-31 19:00:00.000000000 -0500"];
    let patch = format!(
        "Only in b: .git\nOnly in b/tests: __pycache__\n\
         diff -ruN a/new b/new\n--- a/new\t{zero}\n+++ b/new\t{now}\n@@ -0,0 +1 @@\n+added\n\
         diff -ruN a/old b/old\n--- a/old\t{now}\n+++ b/old\t{zero}\n@@ -1 +0,0 @@\n-gone\n\
         diff -ruN a/kept b/kept\n--- a/kept\t{now}\n+++ b/kept\t{now}\n@@ -1 +0,0 @@\n-gone\n"
    );
    let project = Project::with_task("oracle: grep added new && test ! -e old -a -e kept");
    project.write("t/old", "gone\n").write("t/kept", "gone\n").write("t/hidden.patch", patch);
    project.play(&[], &[]).exits(0);
}

#[test]
fn a_hidden_patch_that_does_not_fit_is_an_error_before_the_first_turn() {
    let binary = "diff --git a/cases b/cases\nindex 1..2\n";
    let cases = [
        (HIDDEN_PATCH.replace("two", "zwei"), "does not fit cases"),
        (HIDDEN_PATCH.replace("cases", "other"), "which the workspace lacks"),
        (HIDDEN_PATCH.replace("cases", "../up"), "not a path in the workspace"),
        ("some words".to_owned(), "is not a patch"),
        ("Only in b/tests: test_new.py\n".to_owned(), "diff -ruN"),
        ("Binary files a/logo and b/logo differ\n".to_owned(), "lacks a file"),
        (String::new(), "changes nothing"),
        (format!("{binary}Binary files a/cases and b/cases differ\n"), "git diff --binary"),
        (
            format!("{binary}GIT binary patch\nliteral 9\nDcmV?d\n\nliteral 0\nHcmV?d00001\n\n"),
            "damaged",
        ),
    ];
    for (patch, cause) in cases {
        let project = Project::with_task("oracle: 'true'");
        project.write("t/cases", "one\ntwo\n").write("t/hidden.patch", patch);
        let result = project.play(&[], &[]).exits(2).says("hidden.patch").says(cause).result();
        assert_eq!((&result["error"]["kind"], &result["turns"]), (&json!("task"), &json!(0)));
    }
}
