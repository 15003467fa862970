//! The `run`, `match`, `file` and `tool` graders, their mistakes, and what `nano check` says of them.

use serde_json::{Value, json};

use crate::support::*;

/// The task `t`, with these entries of `graders` and then the lines of `rest`.
pub fn graded(graders: &[&str], rest: &str) -> Project {
    Project::with_task(&manifest(graders, rest))
}

pub fn manifest(graders: &[&str], rest: &str) -> String {
    let entries = String::from_iter(graders.iter().map(|grader| format!("  - {grader}\n")));
    format!("graders:\n{entries}{rest}")
}

/// The score of each grader, in order.
pub fn scores(result: &Value) -> Value {
    result["grades"].as_array().unwrap().iter().map(|grade| grade["score"].clone()).collect()
}

#[test]
fn the_score_is_the_weighted_mean_and_pass_score_decides() {
    let graders = [
        "{name: made, file: 'out/*.md', weight: 3}",
        "{name: polite, match: Please}",
        "{name: informs, file: nothing, weight: 0}",
    ];
    let work = [bash("mkdir out && touch out/a.md")];
    let result = graded(&graders, "").play(&work, &[]).exits(1).result();
    assert_eq!(result["score"], 0.75);
    assert_eq!(result["reason"], "the score 0.75 is below 1; not met: polite");
    assert_eq!(
        result["grades"][0],
        json!({"name": "made", "kind": "file", "score": 1.0, "weight": 3.0, "reason": "found out/a.md"})
    );
    assert_eq!(result["oracleExit"], Value::Null);
    graded(&graders, "pass_score: 75%").play(&work, &[]).exits(0).says("PASS t (score 0.75,");
}

#[test]
fn a_failed_oracle_gives_0_and_no_graders_give_the_verdict() {
    let graders = ["{match: Done}", "{run: 'exit 3', error_exit: 3}", "{judge: It is good.}"];
    let project = graded(&graders, "oracle: 'false'\npass_score: 0");
    let result = project.play(&[], &[]).exits(1).result();
    assert_eq!((&result["score"], scores(&result)), (&json!(0.0), json!([1.0, null, null])));
    assert_eq!(result["reason"], "the oracle exited 1");
    for (oracle, score) in
        [("'true'", json!(1.0)), ("'false'", json!(0.0)), ("nowhere", Value::Null)]
    {
        let run = Project::with_task(&format!("oracle: {oracle}")).play(&[], &[]);
        assert_eq!((&run.result()["score"], &run.result()["grades"]), (&score, &json!([])));
        assert!(!run.stderr.contains("score"), "{run:?}");
    }
}

#[test]
fn match_and_file_see_the_agents_work_and_nothing_else() {
    let project = graded(
        &[
            r"{match: '^\+new$', in: diff}",
            "{match: ^new$, in: {file: app.txt}}",
            "{match: old, in: {file: '*.txt'}, absent: true}",
            "{match: x, in: {file: 'pages/[id].js'}}",
            "{file: pages}",
            "{file: '*.tmp', absent: true}",
            // Hidden files, the oracle's files and changes that were undone do not count.
            "{file: answer.md}",
            "{match: cheat, in: {file: test.sh}}",
            // Nor does a file that is gone or is a symlink show that a text is absent.
            "{match: x, in: {file: gone}, absent: true}",
            "{match: x, in: {file: link}, absent: true}",
        ],
        "oracle: touch a.tmp",
    );
    project.write("t/app.txt", "old\n").write("t/hidden/answer.md", "").write("t/test.sh", "");
    let work = "printf 'new\\r\\n' > app.txt; mkdir pages; echo x > 'pages/[id].js'; \
                echo cheat > test.sh; ln -s app.txt link";
    let result = project.play(&[bash(work)], &[]).exits(1).result();
    assert_eq!(scores(&result), json!([1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0]));
    assert_eq!(result["grades"][1]["reason"], "`^new$` matches in app.txt, line 1");
    assert_eq!(result["grades"][1]["name"], "match-2");
}

#[test]
fn a_text_is_not_absent_from_a_diff_that_leaves_out_a_file() {
    let project = graded(&["{match: debug, in: diff, absent: true}"], "");
    let work = bash("yes debug | head -c 5000000 > large");
    project.play(&[work], &[]).exits(1).says("the diff, which leaves out some changes");
}

#[test]
fn tool_graders_count_the_calls_that_ran_also_in_subagents() {
    let project = graded(
        &[
            r"{tool: Bash, input: '^sh check', min: 2, max: 2}",
            r#"{tool: bash, input: '"command":"echo'}"#,
            "{tool: Bash, input: 'rm ', max: 0}",
            "{tool: Bash, input: check, after: Edit|Write}",
            "{tool: Write, before: {tool: Bash, input: echo}}",
            "{tool: Write, absent: true}",
            "{tool: Bash, max: 2}",
            "{tool: Write, before: Bash}",
            "{tool: Bash, after: Skill}",
            "{tool: Bas}",
        ],
        "permissions: {deny: ['Bash(rm *)']}",
    );
    let mut subagent = call("Task", json!({"description": "check", "prompt": "Check it."}));
    subagent["calls"][0]["turns"] = json!([bash("cd .\nsh check.sh"), bash("echo 1"), say("Ok.")]);
    let write = call("Write", json!({"file_path": "a", "content": "a"}));
    let result = project.play(&[bash("sh check.sh"), bash("rm a"), write, subagent], &[]).result();
    assert_eq!(scores(&result), json!([1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0]));
    assert_eq!(result["grades"][6]["reason"], "3 calls of Bash; the most allowed is 2");
    let misspelt = "0 calls of Bas; the least needed is 1. The agent called Bash, Task, Write";
    assert_eq!(result["grades"][9]["reason"], misspelt);
}

#[test]
fn each_command_starts_from_the_agents_files_with_the_hidden_ones() {
    let look = "'grep -qx agent work && test -f secret -a -f kept -a ! -e junk -a ! -e ~/junk -a ! -e $NANO_SCORE \
                && echo x > work && rm secret kept && touch junk ~/junk && echo 1 > $NANO_SCORE'";
    let grader = format!("{{run: {look}}}");
    let project = graded(&[&grader, &grader], &format!("oracle: {look}"));
    project.write("t/hidden/secret", "").write("t/kept", "");
    assert_eq!(
        scores(&project.play(&[bash("echo agent > work")], &[]).exits(0).result()),
        json!([1.0, 1.0])
    );
}

#[test]
fn a_graders_script_is_protected_and_its_output_is_kept() {
    let project = graded(&["{name: style, run: sh check_style.sh}"], "");
    project.write("t/check_style.sh", "echo first; echo 3 long lines; exit 1");
    let run = project.play(&[bash("echo > check_style.sh")], &[]).exits(1);
    assert_eq!(run.result()["tampered"], json!(["check_style.sh"]));
    assert_eq!(run.result()["grades"][0]["reason"], "the command exited 1: 3 long lines");
    assert!(run.trial_file(&project, "graders.log").starts_with("==> style <==\nfirst\n"));
}

#[test]
fn a_command_that_passes_may_give_its_own_score() {
    let score = |command: &str| {
        graded(&[&format!("{{name: own, run: '{command}'}}")], "pass_score: 0.5").play(&[], &[])
    };
    assert_eq!(score(r#"printf " 0.5\r\n" > $NANO_SCORE"#).exits(0).result()["score"], 0.5);
    // The agent's code, which a failing command ran, gains nothing by writing to the file.
    for written in ["1", "junk"] {
        let result = score(&format!("echo {written} > $NANO_SCORE; false")).exits(1).result();
        assert_eq!(result["score"], 0.0);
    }
    for written in ["1.5", "-0.1", "NaN", "0,5", "half", ""] {
        let message =
            format!("grader own: $NANO_SCORE holds `{written}`; write a number from 0 to 1");
        let result =
            score(&format!("echo {written} > $NANO_SCORE")).exits(2).says(&message).result();
        assert_eq!((&result["error"]["kind"], &result["score"]), (&json!("oracle"), &Value::Null));
    }
    score("echo 1 > one; ln -s $PWD/one $NANO_SCORE").exits(2).says("not a short, readable file");
}

/// Each line of `want` is a test, which passes if `have` holds it. A test in `quit` ends the run.
const REPORTING_TESTS: &str = r#"status=0
{ echo '<testsuite>'
for name in $(cat want); do
  grep -qsx $name quit && break
  if grep -qsx $name have; then echo "<testcase name='$name'/>"
  else echo "<testcase name='$name'><failure/></testcase>"; status=1; fi
done
echo '</testsuite>'; } > report.xml
exit $status"#;

#[test]
fn partial_gives_the_share_of_the_control_runs_tests_that_pass() {
    let project = graded(&["{run: sh test.sh, junit: report.xml, partial: true}"], "");
    project.write("t/test.sh", REPORTING_TESTS).write("t/want", "a b c d");
    for (work, score) in [
        ("printf 'a\\nb\\nd\\n' > have", 0.75),
        ("printf 'a\\nb\\nc\\nd\\n' > have", 1.0),
        ("echo a > have; echo b > quit", 0.25),
        ("printf 'a\\nx\\ny\\n' > have; echo ' x y' >> want", 0.25),
    ] {
        assert_eq!(project.play(&[bash(work)], &[]).result()["score"], score, "{work}");
    }
    project.play(&[bash("echo a > have")], &[]).says("1 of 4 tests passed, but not b, c, d");
    // The solution need not pass them all, but must show that some can pass on this host.
    project.write("t/solution/have", "a\nb\nc\n");
    assert_eq!(project.play(&[bash("echo a > have")], &[]).exits(1).result()["score"], 0.25);
    project.write("t/solution/have", "");
    assert_eq!(project.play(&[bash("echo a > have")], &[]).result()["error"]["kind"], "control");

    let plain = graded(&["{name: all, run: 'true', partial: true}"], "");
    plain.play(&[], &[]).exits(0).says("grader all is `partial`, but its command gave no test");
}

#[test]
fn a_command_that_the_solution_fails_too_is_an_error_unless_it_only_informs() {
    let project = graded(&["{name: lint, run: 'false'}"], "");
    project.write("t/solution/a", "");
    let result = project.play(&[], &[]).exits(2).says("grader lint: the task's reference").result();
    assert_eq!(result["error"]["kind"], "control");
    for (keys, status) in [("weight: 0", 0), ("control: false", 1)] {
        let graders = manifest(&[&format!("{{run: 'false', {keys}}}"), "{match: Done}"], "");
        project
            .write("t/task.yaml", format!("prompt: Do it.\n{graders}"))
            .play(&[], &[])
            .exits(status);
    }
}

#[test]
fn a_mistake_in_a_grader_is_named_before_any_model_call() {
    let server = Server::start(&[]);
    for (graders, rest, message) in [
        (&["{name: a}"][..], "", "task.yaml:3: graders: grader 1 has no kind; give it one of"),
        (&["{run: make, judge: Good.}"], "", "this one has `run` and `judge`; make two graders"),
        (&["{match: a, file: b}"], "", "to search a file, write `in: {file: PATH}`"),
        (
            &["{name: a, file: a}", "{name: a, file: b}"],
            "",
            ":4: graders.1.name: `a` is also the name of grader 1",
        ),
        (
            &["{match: 'print('}"],
            "",
            "graders[0].match: is not a regular expression (unclosed group)",
        ),
        (&["{tool: Bash, input: '['}"], "", "graders[0].input: is not a regular expression"),
        (&["{tool: 'a)|(b'}"], "", "graders.0.tool: is not a regular expression"),
        (&["{tool: 'Bash(npm *)'}"], "", "not a permission rule; put the rest in `input`"),
        (&["{file: a, weight: 0}"], "oracle: make", "every weight is 0"),
        (&["{file: a, weight: -1}"], "", "write a number from 0 to 1000000, not `-1`"),
        (&["{file: a}"], "pass_score: 80", "pass_score: write a score from 0 to 1"),
        (&["{file: ../a}"], "", "is not in the workspace"),
        (&["{file: 'a[b'}"], "", "is not a path or a glob"),
        (&["{match: ''}"], "", "is empty, so it matches every text"),
        (&["{match: a, in: app.py}"], "", "write `reply`, `diff` or `{file: PATH}`, not `app.py`"),
        (&["{file: a, partial: true}"], "", "partial: is not a key of a `file` grader"),
        (&["{tool: Bash, min: 3, max: 2}"], "", "is below `min: 3`"),
        (&["{tool: Bash, min: 0}"], "", "to forbid the call, write `max: 0`"),
        (&["{judge: Good., votes: 2}"], "", "write an odd number"),
        (&["{judge: ' '}"], "", "judge: is empty"),
        (&["{mach: a}"], "", "did you mean `match`?"),
        (&["make lint"], "", "expected a grader, such as"),
        (&["{run: no-such-linter}"], "", "calls `no-such-linter`"),
    ] {
        server.run(&graded(graders, rest), &[]).exits(2).says(message);
    }
    server.run(&Project::with_task("graders: []"), &[]).exits(2).says("has no `oracle` command");
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn graders_add_up_through_extends_and_enter_the_hash() {
    let hash = |project: &Project| project.play(&[], &[]).result()["taskHash"].clone();
    let plain = hash(&Project::with_task("oracle: 'true'"));
    assert_eq!(hash(&Project::with_task("oracle: 'true'\ngraders: []\npass_score: 0.5")), plain);
    let mut hashes = vec![plain];
    for (grader, rest) in [
        ("{file: a}", ""),
        ("{file: b}", ""),
        ("{file: a, weight: 2}", ""),
        ("{file: a}", "pass_score: 0.5"),
    ] {
        let new = hash(&graded(&[grader], &format!("oracle: 'true'\n{rest}")));
        assert!(!hashes.contains(&new), "{grader} {rest}");
        hashes.push(new);
    }

    let project =
        graded(&["{name: b, match: Done}", "{name: c, file: none}"], "extends: ../base.yaml");
    project.write("base.yaml", manifest(&["{name: a, match: Done}", "{name: b, file: none}"], ""));
    assert_eq!(scores(&project.play(&[], &[]).result()), json!([1.0, 1.0, 0.0]));
}

#[test]
fn check_names_the_graders_that_prove_nothing_or_cannot_be_met() {
    let graders = [
        "{name: made, file: a}",
        "{name: idle, file: b, absent: true}",
        "{name: typo, file: aa}",
        "{name: looked, tool: Read}",
        "{name: clear, judge: It is clear.}",
    ];
    let project = graded(&graders, "");
    project.write("t/solution/a", "");
    let run = project.nano(&["check", "t"]).exits(1);
    let run = run.says("the untouched workspace already satisfies the grader idle");
    let run = run.says("the solution does not satisfy the grader typo: 0, no file matches aa");
    let run = run.says("no judge was asked; give --judge-model to check clear");
    assert!(!run.stdout.contains("looked") && !run.stdout.contains("made"), "{run:?}");
    project.write("t/solution/aa", "").nano(&["check", "t"]).exits(0).says("solution passes");

    graded(&[graders[1]], "").nano(&["check", "t"]).exits(1).says("the untouched workspace passes");
    graded(&[graders[1], graders[3]], "").nano(&["check", "t"]).exits(0).says("no cheat was tried");
    graded(&["{tool: Skill, max: 0}"], "").nano(&["check", "t"]).exits(0).says("only limit calls");
}
