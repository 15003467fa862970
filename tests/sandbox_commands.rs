//! The environment of a command in a sandbox, which is the same in every tier.

use serde_json::json;

use crate::support::*;

fn everywhere() -> impl Iterator<Item = Confinement> {
    confinements().into_iter().chain([UNCONFINED])
}

/// Runs the lines in order, in each tier. Each observation must end as stated.
#[track_caller]
fn check(project: &Project, places: impl IntoIterator<Item = Confinement>, cases: &[(&str, &str)]) {
    let lines: Vec<_> = cases.iter().map(|(line, _)| *line).collect();
    for place in places {
        let seen = place.run(project, &lines).exits(0).observations();
        assert_eq!(seen.len(), cases.len());
        for ((line, expected), seen) in cases.iter().zip(seen) {
            assert!(seen.ends_with(expected), "{place:?}: {line:.200}\ngave {seen:?}");
        }
    }
}

fn project() -> Project {
    Project::with_task("oracle: 'true'")
}

#[test]
fn ordinary_work_succeeds() {
    let project = project();
    project.add_probe();
    let cases = [
        ("echo $TZ $LANG $(umask) $(date -d @0 +%H)", "UTC C.UTF-8 0022 00"),
        (
            "./probe serve-tcp && ./probe pty && ./probe posix-shm /nano-test-$RANDOM$$ && echo ok",
            "ok",
        ),
        ("echo a >/dev/stderr; cat <(echo b); head -c1 /dev/urandom | wc -c", "a\nb\n1"),
        ("echo a >f; chmod 751 f; touch -d @86400.5 f; stat -c '%a %.1Y' f", "751 86400.5"),
        ("cp -a f $TMPDIR/g; mv $TMPDIR/g ~/h; stat -c '%a %Y' ~/h", "751 86400"),
        ("./probe lchmod f; stat -c %a f", "600"),
        ("ln -s /etc/passwd l; touch -h -d @5 l; stat -c %Y l", "5"),
        ("./probe truncate f && wc -c <f", "0"),
        ("chmod 600 missing", "No such file or directory"),
        ("tar --owner=1234 --group=1234 -cf a.tar f && tar -xf a.tar -C ~ && echo ok", "ok"),
        ("nice -n 1 true && ulimit -n 64 && echo ok", "ok"),
        ("yes | head -n1; echo ${PIPESTATUS[0]}", "y\n141"),
        ("true </dev/tty", "No such device or address"),
        ("sleep 60 >/dev/null & echo $! >pid", "(no output)"),
        ("./probe renice $(cat pid) && kill $(cat pid) && echo ok", "ok"),
        ("set -m; sleep 60 & kill -- -$!; wait $! 2>/dev/null; echo $?", "143"),
    ];
    check(&project, everywhere(), &cases);
}

#[test]
fn the_workspace_has_one_name() {
    let cases = [
        ("pwd; echo a >/workspace/f; cat '/workspace/f' \"/workspace\"/f", "/workspace\na\na"),
        (
            "mkdir -p a/workspace; echo b >a/workspace/f; cat \"$PWD/a\"/workspace/f a/workspace/f",
            "b\nb",
        ),
        ("echo /workspaces /workspace.d | wc -c", "25"),
        ("x=-I/workspace/f; cat ${x#-I} ${unset:-/workspace}/f", "a\na"),
        ("realpath f", "/workspace/f"),
    ];
    check(&project(), everywhere(), &cases);
}

#[test]
fn the_folder_carries_over_however_the_line_ends() {
    let cases = [
        ("mkdir -p a/b/c/d; cd a; exit 3", "Exit code 3"),
        ("pwd; cd b; sleep 0 &", "/workspace/a"),
        ("cd c; cat <<END\n$PWD\nEND", "/workspace/a/b/c"),
        ("cd d\nif then", "line 2: `if then'"),
        ("true\nno-such-program", "bash: line 2: no-such-program: command not found"),
        ("set -ex; pwd; echo $# # comment", "0"),
        ("pwd; find /workspace/a -delete", "/workspace/a/b/c/d"),
        ("pwd", "/workspace"),
    ];
    check(&project(), everywhere(), &cases);
}

#[test]
fn a_line_that_no_argument_can_hold_runs_or_is_refused() {
    let long = format!("wc -c <<END\n{}\nEND", "é".repeat(100_000));
    let cases = [(&*long, "200001"), ("echo a\0b", "a NUL character."), ("echo ok", "ok")];
    check(&project(), everywhere(), &cases);
}

#[test]
fn a_background_writer_neither_holds_the_call_nor_blocks_nor_dies() {
    let cases = [
        ("mkfifo go done; (read <go; head -c 1000000 /dev/zero; echo $? >done) & echo ok", "ok"),
        ("echo >go; cat done", "0"),
    ];
    check(&project(), everywhere(), &cases);
}

#[test]
fn output_keeps_both_ends_and_notes_what_it_changed() {
    let project = project();
    let line = "printf a; yes € | tr -d '\\n' | head -c 30000000; printf z";
    let seen = UNCONFINED.run(&project, &[line, "printf '\\377ok'"]).observations();
    assert!(seen[0].starts_with("a€") && seen[0].ends_with("€z"));
    assert!(seen[0].contains(" of 30000002 bytes left out]") && !seen[0].contains('\u{fffd}'));
    assert_eq!(seen[1], "\u{fffd}ok\n[bytes that are not valid UTF-8 were replaced]");
}

#[test]
fn a_time_out_kills_that_commands_whole_tree_and_no_other() {
    let stray = "(setsid env -i sh -c 'echo $$ >stray; exec sleep 60' &)";
    let turns = [
        bash("sleep 60 & echo $! >earlier"),
        call("Bash", json!({"command": format!("{stray}; sleep 60 | cat"), "timeout": 400})),
        bash(
            "kill -0 $(cat earlier) && echo spared; [ ! -s stray ] || ! grep -q 'State:.[RSD]' /proc/$(cat stray)/status",
        ),
    ];
    std::thread::scope(|scope| {
        for place in everywhere() {
            let turns = &turns;
            scope.spawn(move || {
                let seen = Run::of(&mut place.command(&project(), turns)).exits(0).observations();
                assert!(seen[1].contains("timed out"), "{place:?}: {seen:?}");
                assert!(seen[2].starts_with("spared"), "{place:?}: {seen:?}");
            });
        }
    });
}

#[test]
fn wrecking_the_workspace_fails_commands_and_not_the_sandbox() {
    let cases = [
        ("chmod 000 /workspace ~ $TMPDIR; ls", "Permission denied"),
        ("chmod 755 /workspace && echo a >f && ls", "f"),
        ("find /workspace -delete 2>/dev/null; ls -A; chmod 000 .; echo ok", "ok"),
    ];
    check(&project(), confinements(), &cases);
}

#[test]
fn a_command_over_the_memory_limit_is_killed() {
    let project = Project::with_task("oracle: 'true'\nlimits: {memory: 64MiB}");
    project.add_probe();
    let cases =
        [("./probe hog 40 & ./probe hog 40", "memory or process limit."), ("echo alive", "alive")];
    check(&project, everywhere(), &cases);
}

#[test]
fn a_command_over_the_process_limit_is_killed() {
    // 1,100 idle shells, and no more if the limit should fail.
    let line = "mkfifo never; for _ in $(seq 1100); do read <never & done; wait";
    let places = tiers().into_iter().map(|tier| Confinement { tier, landlock_abi: None });
    check(&project(), places, &[(line, "memory or process limit."), ("echo alive", "alive")]);
}

#[test]
fn mounts_hold_the_agents_hooks_in_place() {
    let project = project();
    let hooks = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}});
    // Reached through a symlink, and below a folder that could be renamed.
    project.write("t/shared/claude/settings.json", hooks.to_string());
    std::os::unix::fs::symlink("shared/claude", project.path("t/.claude")).unwrap();
    let line =
        "echo a >.claude/settings.json; mv .claude old; mv shared moved; rm -r .claude shared/*
        echo a >shared/other && grep -c Stop .claude/settings.json";
    let mounted = confinements().into_iter().filter(|place| place.tier == "namespaces");
    check(&project, mounted, &[(line, "\n1")]);
}
