//! `nano chat`, on a real pseudo-terminal and on a pipe.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use pty_process::blocking::Pty;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::exec::{app, edit, in_app, run_with_stdin};
use crate::support::*;

const CTRL_C: &str = "\x03";
/// The line editor has put the terminal in raw mode, and drawn its prompt.
const PROMPT: &str = "\x1b[K> ";
const QUESTION: &str = "\x1b[KAllow?";

struct Terminal {
    pty: Pty,
    child: Child,
    /// What has been printed and not yet expected.
    unread: String,
}

impl Terminal {
    fn open(command: &Command) -> Self {
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(pty_process::Size::new(40, 200)).unwrap();
        let variables = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
        let on_terminal = pty_process::blocking::Command::new(command.get_program())
            .args(command.get_args())
            .current_dir(command.get_current_dir().unwrap())
            .env_clear()
            .envs(variables)
            .env("TERM", "xterm");
        Self { child: on_terminal.spawn(pts).unwrap(), pty, unread: String::new() }
    }

    #[track_caller]
    fn expect(&mut self, text: &str) -> &mut Self {
        let timeout = Timespec::try_from(Duration::from_secs(120)).unwrap();
        while !self.unread.contains(text) {
            let ready = poll(&mut [PollFd::new(&self.pty, PollFlags::IN)], Some(&timeout)).unwrap();
            let mut piece = [0; 4096];
            let length = if ready > 0 { self.pty.read(&mut piece).unwrap_or(0) } else { 0 };
            assert!(length > 0, "no {text:?} in {:?}", self.unread);
            self.unread += &String::from_utf8_lossy(&piece[..length]);
        }
        self.unread.drain(..self.unread.find(text).unwrap() + text.len());
        self
    }

    fn press(&mut self, keys: &str) -> &mut Self {
        self.pty.write_all(keys.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    fn send(&mut self, line: &str) -> &mut Self {
        self.expect(PROMPT).press(line).press("\r").expect("\n")
    }

    fn signal(&mut self, signal: Signal) -> &mut Self {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    fn status(&mut self) -> Option<i32> {
        let _ = self.pty.read_to_end(&mut Vec::new());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn wait_for(path: &std::path::Path) {
    let found = (0..12_000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        path.exists()
    });
    assert!(found, "no {}", path.display());
}

/// Drives a whole chat session, on a file that has the Celsius formula inverted.
fn fix_the_conversion(file: &str, source: &str, (wrong, right): (&str, &str), run: &str) {
    let project = Project::new();
    project.write(&format!("app/{file}"), source);
    let server = Server::start(&[
        call("Read", json!({"file_path": file})),
        call("Edit", json!({"file_path": file, "old_string": wrong, "new_string": right})),
        bash(&format!("rm {file}")),
        bash(run),
        say("It prints the right value now."),
        bash("touch started; sleep 600; touch finished"),
        say("Still here."),
        say("Welcome back."),
    ]);
    let mut terminal = Terminal::open(&in_app(&server, &project, &["chat"]));
    terminal.send("").send("Fix the conversion.").expect("Read").expect(file);
    terminal.expect(wrong).expect(right).expect(QUESTION).press("y\r");
    terminal.expect(&format!("rm {file}")).expect(QUESTION).press("no, keep it\r");
    terminal
        .expect(run)
        .expect(QUESTION)
        .press("what?\r")
        .expect("Answer")
        .expect(QUESTION)
        .press("y\r");
    terminal.expect("212").expect("It prints the right value now.");
    assert_eq!(project.read(&format!("app/{file}")), source.replace(wrong, right));
    assert!(server.requests()[3].text.contains("the user said no: keep it"));

    terminal.send("Wait a while.").expect(QUESTION).press("y\r");
    wait_for(&project.path("app/started"));
    terminal.press(CTRL_C).expect("Interrupted.").send("Are you there?").expect("Still here.");
    assert!(!project.path("app/finished").exists());
    assert_eq!(terminal.send("/exit").expect("nano chat --resume=").status(), Some(0));

    let mut terminal = Terminal::open(&in_app(&server, &project, &["chat", "--resume"]));
    // Up twice goes back past `/exit`.
    terminal.expect("Still here.").send("\x1b[A\x1b[A").expect("Welcome back.");
    let prompts = ["Fix the conversion.", "Wait a while.", "Are you there?", "Are you there?"];
    assert_eq!(server.requests().last().unwrap().user_texts(), prompts);
    assert_eq!(server.requests().len(), 8, "the blank line cost nothing");
    terminal.expect(PROMPT).press(CTRL_C).expect("again to leave").expect(PROMPT).press(CTRL_C);
    assert_eq!(terminal.status(), Some(0));
}

#[test]
fn a_person_approves_denies_interrupts_leaves_and_resumes() {
    let wrong = "$1 * 5 / 9";
    let right = "$1 * 9 / 5";
    fix_the_conversion(
        "convert.sh",
        "echo $(($1 * 5 / 9 + 32))\n",
        (wrong, right),
        "sh convert.sh 100",
    );
}

#[test]
#[ignore = "needs node"]
fn the_same_on_the_shipped_convert_bug() {
    let source = std::fs::read_to_string(shipped("tasks/convert-bug/convert.js")).unwrap();
    fix_the_conversion("convert.js", &source, ("5 / 9", "9 / 5"), "node convert.js 100");
}

#[test]
fn ctrl_c_at_a_question_or_during_a_reply_leaves_a_valid_history() {
    let project = app();
    let server = Server::start(&[bash("touch x"), say("Held.").with("hold", true)]);
    let mut terminal = Terminal::open(&in_app(&server, &project, &["chat"]));
    terminal.send("One.").expect(QUESTION).press(CTRL_C).expect("Interrupted.").send("Two.");
    server.wait_for_requests(2);
    terminal.press(CTRL_C).expect("Interrupted.");
    server.release();
    assert_eq!(
        terminal.send("Three.").expect("Held.").expect(PROMPT).press("\x04").status(),
        Some(0)
    );
    assert!(!project.path("app/x").exists());
}

#[test]
fn a_signal_at_the_prompt_or_at_a_question_ends_nano_with_its_records_written() {
    for (signal, asked) in [(Signal::TERM, false), (Signal::TERM, true), (Signal::HUP, true)] {
        let project = app();
        let server = Server::start(&[edit(), say("One."), bash("touch x")]);
        let flags = ["chat", "--allow", "Edit", "--out", "../out"];
        let mut terminal = Terminal::open(&in_app(&server, &project, &flags));
        terminal.send("Edit.").expect("One.");
        match asked {
            true => terminal.send("Touch.").expect(QUESTION),
            false => terminal.expect(PROMPT),
        };
        assert_eq!(terminal.signal(signal).expect("--resume=").status(), Some(143));
        let modes = rustix::termios::tcgetattr(&terminal.pty).unwrap().local_modes;
        assert!(modes.contains(rustix::termios::LocalModes::ECHO), "the terminal is left raw");
        assert_eq!(project.read_json("out/result.json")["files"], json!({"a.txt": "new\n"}));
    }
}

#[test]
fn a_closed_terminal_leaves_no_git_hook_behind() {
    for tier in tiers() {
        let project = app();
        project.touch("app/.git/hooks/sample");
        let server = Server::start(&[bash("echo x > .git/hooks/new; touch started; sleep 600")]);
        let flags = ["chat", "--yolo", "--sandbox", tier];
        let mut terminal = Terminal::open(&in_app(&server, &project, &flags));
        terminal.send("Go.").expect("Bash echo x");
        wait_for(&project.path("app/started"));
        assert_eq!(terminal.signal(Signal::HUP).status(), Some(143));
        assert!(!project.path("app/.git/hooks/new").exists(), "{tier}");
    }
}

#[test]
fn ctrl_c_ends_a_start_that_hangs() {
    let project = app();
    let server = Server::start(&[]);
    let slow = json!({"command": "sh", "args": ["-c", "touch started; sleep 600"]});
    project.write("app/.mcp.json", json!({"mcpServers": {"slow": slow}}).to_string());
    let mut terminal = Terminal::open(&in_app(&server, &project, &["chat"]));
    wait_for(&project.path("app/started"));
    assert_eq!(terminal.press(CTRL_C).status(), Some(130));
}

#[test]
fn the_line_is_drawn_again_when_the_window_narrows() {
    let project = app();
    let server = Server::start(&[]);
    let mut terminal = Terminal::open(&in_app(&server, &project, &["chat"]));
    let line = "word ".repeat(10) + "end";
    terminal.expect(PROMPT).press(&line).expect("end");
    // The editor notices only while it reads.
    let state = format!("/proc/{}/stat", terminal.child.id());
    while !std::fs::read_to_string(&state).unwrap().contains(") S ") {
        std::thread::yield_now();
    }
    terminal.pty.resize(pty_process::Size::new(40, 30)).unwrap();
    terminal.expect(&format!("> {line}"));
}

#[test]
fn a_signal_ends_the_wait_for_a_piped_line() {
    for (signal, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let project = app();
        let server = Server::start(&[bash("touch x")]);
        let mut command = in_app(&server, &project, &["chat", "--out", "../out"]);
        let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut open = child.stdin.take().unwrap();
        open.write_all(b"Go.\n").unwrap();
        let mut said = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(said.any(|line| line.unwrap().starts_with("Allow?")));
        // A SIGINT just before the read begins interrupts only the turn.
        while child.try_wait().unwrap().is_none() && !project.path("out/result.json").exists() {
            kill_process(Pid::from_child(&child), signal).unwrap();
            if signal == Signal::TERM {
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        assert_eq!(child.wait().unwrap().code(), Some(status));
        assert_eq!(project.read_json("out/result.json")["denied"][0]["tool"], "Bash");
    }
}

#[test]
fn ctrl_d_at_a_question_ends_the_turn() {
    let project = app();
    let server = Server::start(&[bash("touch x"), say("Unreached.")]);
    let mut terminal = Terminal::open(&in_app(&server, &project, &["chat"]));
    terminal.send("Go.").expect(QUESTION).press("\x04").expect("Interrupted.").expect(PROMPT);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_question_shows_a_change_that_has_no_diff_and_names_a_long_one_again() {
    let unfit = json!({"file_path": "a.txt", "old_string": "absent", "new_string": "planted"});
    let long = json!({"file_path": "b.txt", "content": "line\n".repeat(50)});
    let server = Server::start(&[call("Edit", unfit), call("Write", long), say("Done.")]);
    run_with_stdin(in_app(&server, &app(), &["chat"]), "Go.\nn\nn\n")
        .exits(0)
        .says(r#""new_string": "planted""#)
        .says("Write b.txt (53 lines above)");
}

#[test]
fn a_command_with_words_after_it_is_no_prompt_but_a_skills_name_is() {
    let project = app();
    let server = Server::start(&[say("Done.")]);
    project.write("app/.claude/commands/review.md", "Review the diff.");
    run_with_stdin(in_app(&server, &project, &["chat", "--yolo"]), "/plan the rewrite\n/review\n")
        .exits(0)
        .says("/plan goes on a line by itself");
    assert_eq!(server.requests().len(), 1);
    assert_eq!(server.requests()[0].user_texts(), ["/review"]);
}

#[test]
fn what_a_person_changes_between_prompts_is_not_put_back() {
    for tier in tiers() {
        let project = app();
        project.write("app/.git/config", "before");
        let server = Server::start(&[bash("ls"), say("One."), bash("ls"), say("Two.")]);
        let mut terminal = Terminal::open(&in_app(&server, &project, &["chat", "--sandbox", tier]));
        for (reply, config) in [("One.", "between"), ("Two.", "after")] {
            terminal.send("Look.").expect(reply).send("/cost").expect("tokens in");
            assert_ne!(project.read("app/.git/config") == "before", reply == "Two.");
            project.write("app/.git/config", config);
        }
        assert_eq!(terminal.send("/exit").status(), Some(0));
        assert_eq!(project.read("app/.git/config"), "after");
    }
}

#[test]
fn piped_lines_are_prompts_and_answers_and_always_is_remembered() {
    let project = app();
    let server =
        Server::start(&[bash("touch one"), bash("touch one"), edit(), say("Done.\n::error::x")]);
    let run = run_with_stdin(in_app(&server, &project, &["chat"]), "\r\nGo.\r\na\r\n").exits(0);
    assert_eq!(run.stderr.matches("Allow?").count(), 2, "{run:?}");
    assert_eq!(run.stdout, "Done.\n\\::error::x\n");
    assert!(project.path("app/one").exists());
    assert_eq!(project.read("app/a.txt"), "old\n", "the end of the input is a no");
}

#[test]
fn the_next_line_works_after_an_api_error() {
    let server =
        Server::start(&[say("Fine.").with("faults", json!([http_error(400, "try later")]))]);
    run_with_stdin(in_app(&server, &app(), &["chat"]), "One.\nTwo.\n")
        .exits(2)
        .says("try later")
        .says("Fine.");
}

#[test]
fn commands_report_and_change_the_conversation() {
    let project = app();
    let first = say("One.").with("usage", json!({"input": 5000, "output": 1000}));
    let server = Server::start(&[first, say("Two.")]);
    let lines = "/help\n/compact\nFirst.\n/cost\n/context\n/cots\n/compact\nSecond.\n/clear\n/tmp/x is broken\n/exit\nUnread.\n";
    let run =
        run_with_stdin(in_app(&server, &project, &["chat", "--price", "100,500"]), lines).exits(0);
    run.says("/plan ")
        .says("nothing to compact")
        .says("$1.0000: 5000 tokens in")
        .says("6000 tokens of")
        .says("Did you mean /cost?");
    let requests = server.requests();
    assert_eq!(requests.len(), 4);
    assert!(
        requests[2].user_texts()[0].contains("summary")
            && !requests[2].text.contains("\"assistant\"")
    );
    assert_eq!(requests[3].user_texts(), ["/tmp/x is broken"]);
}

#[test]
fn plan_mode_is_switched_without_changing_what_is_cached() {
    let project = app();
    let server = Server::start(&[edit(), say("A plan."), edit(), say("Done.")]);
    let run = run_with_stdin(
        in_app(&server, &project, &["chat", "--accept-edits"]),
        "/plan\nThink.\n/plan\nDo it.\n",
    )
    .exits(0);
    assert_eq!(run.stderr.matches("Denied").count(), 1, "{run:?}");
    assert_eq!(project.read("app/a.txt"), "new\n");
    let requests = server.requests();
    assert_eq!(
        (requests[0].system(), requests[0].tools()),
        (requests[3].system(), requests[3].tools())
    );
}
