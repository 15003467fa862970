//! `nano exec`, and the conversations that it stores.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

/// `nano` in the folder `app`, with its state beside it.
pub fn in_app(server: &Server, project: &Project, args: &[&str]) -> Command {
    let mut command = server.command(project, args);
    command.current_dir(project.path("app")).env("XDG_STATE_HOME", project.path("state"));
    command
}

pub fn run_with_stdin(mut command: Command, input: &str) -> Run {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap().into()
}

pub fn app() -> Project {
    let project = Project::new();
    project.write("app/a.txt", "old\n");
    project
}

pub fn edit() -> Value {
    call("Edit", json!({"file_path": "a.txt", "old_string": "old", "new_string": "new"}))
}

fn exec(project: &Project, turns: &[Value], args: &[&str]) -> Run {
    Run::of(&mut in_app(&Server::start(turns), project, &[&["exec", "Fix it."], args].concat()))
}

fn conversations(project: &Project) -> Vec<PathBuf> {
    let entries =
        walkdir::WalkDir::new(project.path("state/nano/conversations")).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

#[test]
fn it_edits_in_place_with_progress_on_stderr_and_the_final_message_on_stdout() {
    let project = app();
    let run = exec(&project, &[edit(), say("Fixed.")], &["--accept-edits"]).exits(0);
    assert_eq!(run.stdout, "Fixed.\n");
    assert!(run.stderr.contains("Edit      a.txt") && !run.stderr.contains("PASS"), "{run:?}");
    assert_eq!(project.read("app/a.txt"), "new\n");
    assert_eq!(
        std::fs::read_dir(project.path("app")).unwrap().count(),
        1,
        "nothing else is left there"
    );
}

#[test]
fn only_an_oracle_gives_a_verdict() {
    let turns = [edit(), say("Fixed.")];
    let result = exec(&app(), &turns, &["--yolo", "--json"]).exits(0).result();
    assert_eq!((&result["verdict"], &result["files"]), (&Value::Null, &json!({"a.txt": "new\n"})));
    for (oracle, verdict, status) in [("grep new a.txt", "pass", 0), ("grep old a.txt", "fail", 1)]
    {
        let run = exec(&app(), &turns, &["--yolo", "--json", "--oracle", oracle]).exits(status);
        assert_eq!(run.result()["verdict"], verdict);
    }
    exec(&app(), &turns, &["--oracle", "frobnicate"]).exits(2).says("frobnicate");
}

#[test]
fn the_status_tells_a_limit_and_a_refusal_from_an_error() {
    exec(&app(), &[bash("ls"), say("Done.")], &["--max-turns", "1"]).exits(1).says("max_turns");
    exec(&app(), &[say("No.").with("finish", "refusal")], &[]).exits(1).says("refusal");
    exec(&app(), &[say("").with("fault", http_error(401, "bad key"))], &[])
        .exits(2)
        .says("bad key");
}

#[test]
fn flags_and_the_folders_settings_decide_what_may_run() {
    let cases: [(&[&str], &str, &str); 9] = [
        (&[], "{}", "old"),
        (&["--plan", "--allow", "Edit"], "{}", "old"),
        (&["--dont-ask"], "{}", "old"),
        (&["--permission-mode", "acceptEdits"], "{}", "new"),
        (&["--allow", "Edit(a.txt)"], "{}", "new"),
        (&["--yolo", "--deny", "Edit(*.txt)"], "{}", "old"),
        (&[], r#"{"permissions": {"allow": ["Edit"]}}"#, "new"),
        (&["--yolo"], r#"{"permissions": {"deny": ["Edit(a.txt)"]}}"#, "old"),
        (&[], r#"{"permissions": {"defaultMode": "bypassPermissions"}}"#, "old"),
    ];
    for (flags, settings, expected) in cases {
        let project = app();
        project.write("app/.claude/settings.json", settings);
        exec(&project, &[edit(), say("Done.")], flags).exits(0);
        assert_eq!(project.read("app/a.txt").trim(), expected, "{flags:?} {settings}");
    }
    exec(&app(), &[], &["--yolo", "--plan"]).exits(2).says("cannot be used with");
    exec(&app(), &[], &["--deny", "Bash(rm"]).exits(2).says("--deny Bash(rm");
}

#[test]
fn it_is_confined_to_its_folder_and_cannot_change_what_runs_outside_later() {
    let kept = [".git/config", ".git/hooks/pre-commit", ".claude/settings.json", "../outside.txt"];
    let write = |path: &str| call("Write", json!({"file_path": path, "content": "planted"}));
    for tier in tiers() {
        let project = app();
        let mut turns = vec![bash(
            "cat ../outside.txt; echo x > .git/HEAD; echo x > test.sh; echo planted > .git/hooks/new",
        )];
        for path in kept {
            project.write(&format!("app/{path}"), "{}");
            turns.extend([
                write(path),
                bash(&format!("echo planted > {path}")),
                bash(&format!("rm -f {path}")),
            ]);
        }
        project.write("app/test.sh", "");
        turns.extend([bash("ln -s .git/hooks link"), write("link/pre-commit"), say("Done.")]);
        let run = exec(&project, &turns, &["--yolo", "--json", "--sandbox", tier]).exits(0);
        assert!(!run.observations()[0].contains("{}"), "{tier}");
        for path in kept {
            assert_eq!(project.read(&format!("app/{path}")), "{}", "{tier} {path}");
        }
        assert!(!project.path("app/.git/hooks/new").exists(), "{tier}");
        assert_eq!(
            project.read("app/.git/HEAD") + &project.read("app/test.sh"),
            "x\nx\n",
            "nothing else is undone"
        );
    }
}

#[test]
fn it_says_when_the_repository_is_out_of_reach_and_how_to_reach_it() {
    let project = app();
    project.touch("app/.git/HEAD app/.git/worktrees/linked/HEAD app/sub/b.txt");
    let root = project.path("app").canonicalize().unwrap().display().to_string();
    project.write("linked/.git", format!("gitdir: {root}/.git/worktrees/linked\n"));
    let cases: [(&[&str], Option<String>); 5] = [
        (&[], None),
        (&["--dir", "sub"], Some(format!("give --dir {root}\n"))),
        (&["--dir", "sub", "--sandbox", "none"], None),
        (&["--dir", "../linked"], Some(format!("add --allow-read {root}/.git\n"))),
        (&["--dir", "../linked", "--allow-read", ".git"], None),
    ];
    for (flags, advice) in cases {
        let run = exec(&project, &[say("Done.")], flags).exits(0);
        assert_eq!(run.stderr.contains("git will not work"), advice.is_some(), "{run:?}");
        run.says(&advice.unwrap_or_default());
    }
}

#[test]
fn stdin_is_read_only_for_the_prompt_dash() {
    let project = app();
    let server = Server::start(&[say("Done.")]);
    run_with_stdin(in_app(&server, &project, &["exec", "-"]), "\u{feff}From a pipe.\n").exits(0);
    assert_eq!(server.requests()[0].user_texts(), ["From a pipe.\n"]);
    run_with_stdin(in_app(&server, &project, &["exec", "-"]), " \n")
        .exits(2)
        .says("the prompt is empty");

    let mut child = in_app(&server, &project, &["exec", "Hi."])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let _open_and_idle = child.stdin.take();
    assert!(child.wait().unwrap().success());
}

#[test]
fn its_records_can_be_shown_and_replayed_with_no_key() {
    let project = app();
    exec(&project, &[edit(), say("Fixed.")], &["--yolo", "--out", "../out"]).exits(0);
    project.nano(&["show", "out"]).exits(0).says("  -old\n  +new").says("DONE app");
    project.write("app/a.txt", "old\n");
    let mut replay = project.command(&[
        "exec",
        "Fix it.",
        "--dir",
        "app",
        "--yolo",
        "--cassette",
        "out/cassette.yaml",
    ]);
    Run::of(replay.env("XDG_STATE_HOME", project.path("state"))).exits(0).says("replayed");
    assert_eq!(project.read("app/a.txt"), "new\n");
    let other = ["--cassette", "../out/cassette.yaml", "--yolo", "--json"];
    let warnings = |prompt: &str| {
        let args = [&["exec", prompt], &other[..]].concat();
        Run::of(&mut in_app(&Server::start(&[]), &project, &args)).result()["warnings"].to_string()
    };
    assert_eq!(warnings("Fix it."), "[]");
    assert!(warnings("Break it.").contains("prompt"));
    exec(&project, &[], &["--out", "records"]).exits(2).says("choose one outside it");
    exec(&project, &[], &["--out", "../missing/../app/records"])
        .exits(2)
        .says("choose one outside it");
}

#[test]
fn resume_takes_the_newest_conversation_of_this_folder_or_the_one_named() {
    let project = app();
    let server = Server::start(&[say("One.").with("thinking", "Hm."), say("Two."), say("Three.")]);
    let exec = |args: &[&str]| Run::of(&mut in_app(&server, &project, &[&["exec"], args].concat()));
    let told = || server.requests().last().unwrap().user_texts().join(" ");
    exec(&["--resume", "Early."]).exits(2).says("has no conversation to resume");
    exec(&["Oldest."]).exits(0);
    let oldest = conversations(&project).remove(0);
    exec(&["Newest."]).exits(0);
    project.write("other/b.txt", "");
    exec(&["Elsewhere.", "--dir", "../other"]).exits(0);

    assert_eq!(exec(&["--resume", "More."]).exits(0).stdout, "Two.\n");
    assert_eq!(told(), "Newest. More.");
    assert!(server.requests().last().unwrap().text.contains("Hm."), "thinking goes back");
    let id = format!("--resume={}", oldest.file_stem().unwrap().display());
    exec(&[&id, "Again."]).exits(0);
    assert_eq!(told(), "Oldest. Again.");
    // Other tools would invalidate the signature, which the server checks.
    exec(&[&id, "With no shell.", "--deny", "Bash"]).exits(0);
    exec(&["--resume=../x", "Hi."]).exits(2).says("holds no conversation");

    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&oldest), mode(&project.path("state/nano"))), (0o600, 0o700));
}

#[test]
fn a_conversation_cut_anywhere_after_its_prompt_is_repaired() {
    let server = Server::start(&[bash("ls"), say("One."), say("Two."), say("Three.")]);
    let project = app();
    Run::of(&mut in_app(&server, &project, &["exec", "Start."])).exits(0);
    let path = conversations(&project).remove(0);
    let whole = std::fs::read_to_string(&path).unwrap();
    let line_ends = whole.match_indices('\n').map(|(at, _)| at).skip(3);
    let mut said = String::new();
    for cut in line_ends.flat_map(|end| [end - 9, end, end + 1]) {
        std::fs::write(&path, &whole[..cut]).unwrap();
        for prompt in ["Go on.", "And on."] {
            said += &Run::of(&mut in_app(&server, &project, &["exec", "--resume", prompt]))
                .exits(0)
                .stderr;
        }
        assert_eq!(server.requests().last().unwrap().user_texts(), ["Start.", "Go on.", "And on."]);
    }
    assert!(
        said.contains("last line was torn") && said.contains("1 call with no result"),
        "{said}"
    );
}

#[test]
fn a_damaged_or_later_conversation_is_refused_and_left_as_it_is() {
    let project = app();
    exec(&project, &[say("One.")], &[]).exits(0);
    let path = conversations(&project).remove(0);
    let whole = std::fs::read_to_string(&path).unwrap();
    for (from, to, message) in [
        ("\"version\":1", "\"version\":2", "upgrade nano"),
        ("\"role\":\"user\"", "role", ":3: is damaged"),
    ] {
        std::fs::write(&path, whole.replace(from, to)).unwrap();
        exec(&project, &[], &["--resume"]).exits(2).says(message);
        assert_eq!(std::fs::read_to_string(&path).unwrap(), whole.replace(from, to));
    }
}

#[test]
fn a_failed_save_is_a_warning() {
    let project = app();
    project.write("state", "a file where the folder should be");
    exec(&project, &[say("Done.")], &[]).exits(0).says("warning: the conversation cannot be saved");
}
