use serde_json::{Value, json};

use super::{assert_observes, project};
use crate::support::{Project, bash, call};

fn timed(command: &str, milliseconds: u64) -> Value {
    call("Bash", json!({"command": command, "timeout": milliseconds}))
}

#[test]
fn a_failure_starts_with_its_exit_code_and_keeps_both_streams_in_order() {
    assert_observes(
        &project(),
        &[
            (bash("echo a; echo b >&2; echo c; exit 3"), "Exit code 3\na\nb\nc"),
            (bash("false"), "Exit code 1"),
            (bash("cat"), "(no output)"),
        ],
    );
}

#[test]
fn the_folder_carries_over_while_it_is_in_the_workspace_and_variables_do_not() {
    assert_observes(
        &project(),
        &[
            (bash("echo top > f; mkdir 'a b'; cd 'a b'; export V=1; false"), "Exit code 1"),
            (bash("echo $PWD $V"), "/workspace/a b"),
            (call("Read", json!({"file_path": "f"})), "1\ttop"),
            (bash("cd /usr"), "…[The next command starts in the workspace again.]"),
            (bash("pwd; cd 'a b'"), "/workspace"),
            (bash("rmdir '../a b'"), "(no output)"),
            (bash("pwd"), "/workspace"),
        ],
    );
}

#[test]
fn a_plain_utility_runs_in_the_current_folder_and_as_the_shell_would_run_it() {
    assert_observes(
        &project(),
        &[
            (bash("mkdir sub; cd sub; echo 'a $b' >'x y'"), "(no output)"),
            (bash("grep -c 'a $b' 'x y'"), "1"),
            (bash("grep -c none 'x y'"), "Exit code 1\n0"),
            (bash("pwd"), "/workspace/sub"),
            (bash("mv -v ../sub ../moved"), "renamed '../sub' -> '../moved'"),
            (bash("pwd"), "/workspace/moved"),
        ],
    );
    let project = Project::with_task("oracle: 'true'\nenv: {PATH: '/no:~/bin:/usr/bin:/bin'}");
    let install = "mkdir ~/bin; echo echo own >~/bin/ls; chmod +x ~/bin/ls; ls";
    assert_observes(&project, &[(bash(install), "own"), (bash("ls"), "own")]);
    let project = Project::with_task("oracle: 'true'\nenv: {BASH_ENV: /workspace/functions}");
    project.write("t/functions", "ls() { echo own; }\n");
    assert_observes(&project, &[(bash("ls"), "own")]);
}

#[test]
fn a_call_returns_when_its_shell_exits_and_what_it_started_ends_before_the_oracle() {
    let project = Project::with_task("oracle: rm -f beat; sleep 0.2; test ! -e beat");
    let server = "nohup sh -c 'while :; do touch beat; sleep 0.02; done' &";
    let background = json!({"command": "echo hi; touch up; sleep 600", "run_in_background": true});
    let wait = "until [ -e beat -a -e up ]; do sleep 0.01; done; cat $TMPDIR/background-1.log";
    assert_observes(
        &project,
        &[
            (bash("sleep 600 & echo ok"), "ok"),
            (bash("setsid sleep 600 & echo ok"), "ok…"),
            (bash(&format!("{server} echo ok")), "…ok…"),
            (call("Bash", background), "Started. Its output goes to $TMPDIR/background-1.log"),
            (bash(wait), "hi"),
        ],
    );
}

#[test]
fn a_time_out_kills_the_whole_tree_and_returns_what_was_printed() {
    let project = Project::with_task("oracle: 'true'\nlimits: {command: 1500ms}");
    // The FIFO is at its end only once no writer is left.
    let hang = "mkfifo p; echo a; sleep 600 3<>p | cat 3<>p";
    let writers = "dd if=p iflag=nonblock 2>/dev/null && echo none";
    assert_observes(
        &project,
        &[
            (timed(hang, 999_999), "The command timed out after 1s 500ms and was killed.\na"),
            (bash(writers), "none"),
            (timed("sleep 600", 20), "The command timed out after 20ms and was killed."),
        ],
    );
}

#[test]
fn output_of_any_size_or_encoding_comes_back_small_valid_and_annotated() {
    let turns = [
        bash("echo first; yes | head -c 100000000; echo last"),
        bash("printf x; yes € | head -n 50000 | tr -d '\\n'"),
        bash(r"printf '\377\000\033[31mok'"),
    ];
    let seen = project().play(&turns, &[]).exits(0).observations();
    assert!(seen.iter().all(|text| text.len() < 30_300));
    assert!(seen[0].starts_with("first\n") && seen[0].ends_with("\nlast"));
    assert!(seen[0].contains("100000011"), "the true size");
    assert!(seen[1].contains("150001") && !seen[1].contains('\u{fffd}'));
    assert!(seen[2].starts_with('\u{fffd}') && seen[2].contains("ok") && seen[2].contains("UTF-8"));
}

#[test]
fn run_tests_runs_the_tasks_command_from_the_workspace() {
    let project = Project::with_task("oracle: 'true'\ntest: echo ran; test -e fixed");
    assert_observes(
        &project,
        &[
            (call("RunTests", json!({})), "Exit code 1\nran"),
            (bash("touch fixed; mkdir sub; cd sub"), "(no output)"),
            (call("RunTests", json!({})), "Tests passed.\nran"),
        ],
    );
}
