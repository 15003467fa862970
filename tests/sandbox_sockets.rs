//! A sandbox's own sockets work, and stay apart from those of the host and of other runs.

use std::io::{ErrorKind, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use serde_json::json;

use crate::support::*;

fn project(manifest: &str) -> Project {
    let project = Project::with_task(manifest);
    project.add_sockets();
    project
}

/// A listener that stands for a service of the host, and its port.
fn host_service() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[track_caller]
fn all_succeed(nano: &mut Command, place: Confinement) {
    let seen = Run::of(nano).exits(0).observations();
    assert!(seen.iter().all(|said| said == "(no output)"), "{place:?}: {seen:#?}");
}

#[test]
fn own_sockets_behave_as_they_do_outside_with_or_without_the_network() {
    let turns = [
        "./sockets behave 0",
        "./sockets behave $TMPDIR/socket",
        "mkdir deep && cd deep && ../sockets behave relative && cd ..",
        "./sockets behave @$(cat /proc/sys/kernel/random/uuid)",
        "./sockets private 0 && ./sockets private ~/socket",
        "./sockets queue 0",
        "./sockets pair",
    ]
    .map(bash);
    for network in [false, true] {
        let project = project(&format!("oracle: 'true'\nnetwork: {network}"));
        for place in confinements().into_iter().chain([UNCONFINED]) {
            all_succeed(&mut place.command(&project, &turns), place);
        }
    }
}

#[test]
fn closed_sockets_use_up_nothing() {
    let project = project("oracle: 'true'");
    for place in confinements() {
        let nano = place.command(&project, &[bash("./sockets churn 0")]);
        let limited = ["-c", r#"ulimit -n 256; exec "$@""#, "sh"];
        all_succeed(&mut wrapped(&nano, Path::new("/bin/sh"), &limited), place);
    }
}

/// Whether the broker can take a socket from a thread when it needs it, and so keeps no copy.
fn can_borrow_sockets() -> bool {
    let of_thread = PidfdFlags::from_bits_retain(libc::O_EXCL as u32);
    let process = pidfd_open(getpid(), of_thread);
    process.and_then(|process| pidfd_getfd(process, 1, PidfdGetfdFlags::empty())).is_ok()
}

#[test]
fn a_closed_socket_is_released_and_an_open_one_is_not() {
    for network in [false, true] {
        let project = project(&format!("oracle: 'true'\nnetwork: {network}"));
        let deny = project.add_deny();
        let nano = |place: Confinement, at_once: bool| {
            let release = format!("./sockets release 0 {}", if at_once { 0 } else { 20_000 });
            let lines = [&release, "./sockets abandon 0 20000", "./sockets late"];
            place.command(&project, &[bash(&lines.join(" && "))])
        };
        all_succeed(&mut nano(UNCONFINED, true), UNCONFINED);
        for place in confinements().into_iter().filter(|place| place.tier == "landlock") {
            all_succeed(&mut nano(place, can_borrow_sockets()), place);
            all_succeed(&mut wrapped(&nano(place, false), &deny, &["container"]), place);
        }
    }
}

#[test]
fn signals_do_not_disturb_socket_calls_where_the_kernel_lets_them_interrupt_the_broker() {
    let project = project("oracle: 'true'");
    let deny = project.add_deny();
    for place in confinements().into_iter().filter(|place| place.tier == "landlock") {
        let nano = place.command(&project, &[bash("./sockets interrupted 0")]);
        all_succeed(&mut wrapped(&nano, &deny, &["killable"]), place);
    }
}

#[test]
fn a_connection_that_never_completes_is_only_a_time_out() {
    let project = project("oracle: ./sockets behave 0");
    let blocked = call("Bash", json!({"command": "./sockets block full", "timeout": 500}));
    for place in confinements() {
        let turns = [blocked.clone(), bash("./sockets behave other && echo ok")];
        let seen = Run::of(&mut place.command(&project, &turns)).exits(0).observations();
        assert!(seen[0].contains("timed out") && seen[1] == "ok", "{place:?}: {seen:?}");
    }
}

#[test]
fn changing_an_address_while_it_is_judged_reaches_nothing_outside() {
    let project = project("oracle: 'true'");
    let (tcp, port) = host_service();
    let outside = tempfile::tempdir().unwrap();
    let path = outside.path().join("socket");
    let unix = UnixListener::bind(&path).unwrap();
    unix.set_nonblocking(true).unwrap();
    let turns =
        [format!("./sockets race 0 {port}"), format!("./sockets race own {}", path.display())]
            .map(|line| bash(&line));
    for place in confinements() {
        all_succeed(&mut place.command(&project, &turns), place);
        assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock, "{place:?}");
        assert_eq!(unix.accept().unwrap_err().kind(), ErrorKind::WouldBlock, "{place:?}");
    }
    all_succeed(&mut UNCONFINED.command(&project, &turns), UNCONFINED);
    assert!(tcp.accept().is_ok() && unix.accept().is_ok());
}

#[test]
fn a_fixed_port_works_although_the_host_uses_it() {
    let (service, port) = host_service();
    let project = project(&format!("oracle: ./sockets behave {port}"));
    let line = format!("./sockets serve {port} own && ./sockets fetch {port}");
    for place in confinements() {
        assert_eq!(place.run(&project, &[&line]).exits(0).observations(), ["own"], "{place:?}");
        assert_eq!(service.accept().unwrap_err().kind(), ErrorKind::WouldBlock, "{place:?}");
    }
}

#[test]
fn an_answer_is_judged_by_its_own_server_while_another_run_uses_the_same_port() {
    let port = host_service().1;
    let oracle =
        format!("./sockets serve {port} $(cat answer); ./sockets fetch {port} | grep right");
    let judged = project(&format!("oracle: {oracle}\nwritable: [answer]"));
    let other = project("oracle: 'true'");
    for place in confinements() {
        let waits = format!("./sockets serve {port} right; mkfifo wait; read <wait");
        let mut nano = place.command(&other, &[bash(&waits)]);
        let mut concurrent = nano.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let fifo = || {
            let scratches = std::fs::read_dir(other.tmp()).unwrap().flatten();
            scratches.map(|it| it.path().join("workspace/wait")).find(|path| path.exists())
        };
        eventually("the other run listens", || fifo().is_some());

        let verdicts = ["wrong", "right"].map(|answer| {
            place.run(&judged, &[&format!("echo {answer} >answer")]).result()["verdict"].clone()
        });
        let mut release = std::fs::File::options().write(true).open(fifo().unwrap()).unwrap();
        writeln!(release).unwrap();
        assert!(concurrent.wait().unwrap().success());
        assert_eq!(verdicts, ["fail", "pass"], "{place:?}");
    }
}

#[test]
fn a_port_that_the_host_uses_earns_a_second_run_and_never_an_error() {
    let (_service, port) = host_service();
    for (network, tier) in [(false, "landlock"), (true, "landlock"), (true, "namespaces")] {
        if tiers().contains(&tier) {
            let oracle = format!("./sockets serve {port} own; false");
            let project = project(&format!("oracle: {oracle}\nnetwork: {network}"));
            let run = Confinement { tier, landlock_abi: None }.run(&project, &[]).exits(1);
            run.says("a port was in use, so the oracle ran again, alone");
        }
    }
}

#[test]
fn an_oracle_waits_for_another_run_that_has_its_port() {
    for place in
        confinements().into_iter().filter(|it| it.landlock_abi.is_none()).chain([UNCONFINED])
    {
        for (serial, answer, status) in
            [(false, "right", 0), (false, "wrong", 1), (true, "right", 0)]
        {
            // A port that no other test can be given, since the kernel hands out only higher ones.
            let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..30_000));
            let port = ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap();
            let other = project("oracle: 'true'\nnetwork: true");
            let oracle = format!("./sockets behave {port} && test {answer} = right");
            let judged = project(&format!("oracle: {oracle}\nnetwork: true\nserial: {serial}"));
            let group = format!("test-{}", fastrand::u64(..));
            let start = |project: &Project, turns: &[serde_json::Value]| {
                let mut nano = place.command(project, turns);
                nano.env("NANO_PORT_GROUP", &group).stdout(Stdio::piped()).stderr(Stdio::piped());
                nano.spawn().unwrap()
            };

            // The other run's agent keeps the port until an oracle asks for the ports to itself.
            let waiting = format!("@nano-ports-{group}-exclusive");
            let holds = format!(
                "./sockets serve {port} other; until grep -q {waiting} /proc/net/unix; do sleep 0.1; done"
            );
            let concurrent = start(&other, &[bash(&holds)]);
            eventually("the other run listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
            let run = Run::from(start(&judged, &[]).wait_with_output().unwrap()).exits(status);
            let warnings = run.result()["warnings"].to_string();
            assert_eq!(warnings.contains("a port was in use"), !serial, "{place:?}: {warnings}");
            assert!(concurrent.wait_with_output().unwrap().status.success());
        }
    }
}

#[test]
fn a_fail_says_what_the_sandbox_refused_and_a_pass_does_not() {
    if !tiers().contains(&"landlock") {
        return;
    }
    let place = Confinement { tier: "landlock", landlock_abi: Some("2") };
    let (_service, port) = host_service();
    let project = project("");
    project.add_probe();
    let socket = project.tmp().join("socket");
    let _listener = UnixListener::bind(&socket).unwrap();
    let warnings = |oracle: &str, status| {
        project.write("t/task.yaml", json!({"prompt": "Do it.", "oracle": oracle}).to_string());
        place.run(&project, &[]).exits(status).result()["warnings"].to_string()
    };
    let in_tmp = format!("/tmp/nano-test-{}", fastrand::u64(..));
    let cases = [
        (format!("./sockets fetch {port}"), format!("port {port}, where a process outside")),
        (format!("./sockets fetch {}", socket.display()), format!("socket {}", socket.display())),
        ("./sockets datagram own".into(), "set `unix_sockets: true`".into()),
        ("./sockets datagram 0".into(), "UDP datagram; if the task needs that".into()),
        ("./probe shm 1".into(), "System V IPC".into()),
        (format!("echo >{in_tmp}"), format!("{in_tmp}; use $TMPDIR")),
    ];
    let everything = cases.iter().map(|(line, _)| format!("{line}; ")).collect::<String>();
    let said = warnings(&format!("{everything}false"), 1);
    for (_, expected) in &cases {
        assert!(said.contains(expected), "no {expected:?} in {said}");
    }
    assert_eq!(warnings(&format!("{everything}true"), 0), "[]");
    assert_eq!(warnings("./sockets fetch missing; ./sockets behave 0; false", 1), "[]");
}
