use serde_json::json;

use crate::support::{Project, bash, call};

#[test]
fn a_line_with_one_part_too_many_is_denied_whole_and_the_run_goes_on() {
    let project = Project::with_task(
        "oracle: test ! -e x -a ! -e f\npermissions: {allow: ['Bash(git log:*)', 'Bash(expr *)']}",
    );
    let turns =
        [bash("git log -1; touch x"), bash("expr 1 > f"), bash("expr 1 + 2 | grep -E '3|4'")];
    let run = project.play(&turns, &[]).exits(0);
    let result = run.result();
    assert_eq!(result["trajectory"].as_array().unwrap().len(), 1);
    let reason = |index: usize| result["denied"][index]["reason"].as_str().unwrap();
    assert!(reason(0).contains("no rule allows `touch x`"), "{result}");
    assert!(reason(1).contains("the redirect to `f`"), "{result}");
    assert_eq!(run.observations()[2], "3");
}

#[test]
fn a_denied_read_is_reported_with_its_rule_and_file_also_through_a_symlink() {
    let project = Project::with_task("oracle: 'true'\npermissions: {deny: ['Read(s.txt)']}");
    project.write("t/s.txt", "hush");
    let read = |path| call("Read", json!({"file_path": path}));
    let turns = [read("s.txt"), bash("ln -s s.txt l"), read("l"), bash("cat l"), bash("cat s.*")];
    let run = project.play(&turns, &[]).exits(0);
    let denied = run.result()["denied"].as_array().unwrap().clone();
    assert_eq!(denied.len(), 4);
    assert_eq!(denied[0]["tool"], "Read");
    assert_eq!(denied[0]["input"], json!({"file_path": "s.txt"}));
    for denial in denied {
        let reason = denial["reason"].as_str().unwrap();
        assert!(reason.starts_with("deny rule Read(s.txt) in ") && reason.ends_with("task.yaml"));
    }
    assert!(!run.observations().concat().contains("hush"));
}

#[test]
fn each_mode_lets_through_what_it_should() {
    let turns = [
        bash("ls"),
        call("Write", json!({"file_path": "a", "content": ""})),
        bash("expr 1"),
        call("RunTests", json!({})),
    ];
    let cases = [
        ("default", "Bash RunTests"),
        ("acceptEdits", "Bash Write RunTests"),
        ("plan", "Bash"),
        ("dontAsk", "Bash RunTests"),
        ("bypassPermissions", "Bash Write Bash RunTests"),
    ];
    let project = Project::with_task("oracle: 'true'\ntest: 'true'");
    for (mode, expected) in cases {
        let result = project.play(&turns, &["--permission-mode", mode]).exits(0).result();
        let ran = result["trajectory"].as_array().unwrap().iter();
        let ran: Vec<_> = ran.map(|call| call["tool"].as_str().unwrap()).collect();
        assert_eq!(ran.join(" "), expected, "{mode}");
    }
}

#[test]
fn a_redirect_is_judged_from_where_an_earlier_call_left_the_shell() {
    let project =
        Project::with_task("oracle: test -e src/a\npermissions: {allow: ['Edit(src/**)']}");
    project.write("t/src/keep", "");
    let turns = [bash("echo > a"), bash("cd src"), bash("echo > a"), bash("echo > ../b")];
    let result = project.play(&turns, &[]).exits(0).result();
    assert_eq!(result["denied"].as_array().unwrap().len(), 2);
    assert_eq!(result["denied"][1]["input"]["command"], "echo > ../b");
}
