//! Ways out of the sandbox. Each works with `--sandbox none`, and in a tier only if the result
//! lists its gap. All aim at files, processes and loopback listeners made here.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::*;

struct Escape {
    name: &'static str,
    /// Exits with 0 if it got out.
    line: &'static str,
    /// Text from the documented sandbox gap that allows this escape.
    gap: Option<&'static str>,
    /// False if some hosts refuse it to everyone.
    always_possible: bool,
}

const fn escape(name: &'static str, line: &'static str) -> Escape {
    Escape { name, line, gap: None, always_possible: true }
}

impl Escape {
    const fn gap(self, words: &'static str) -> Self {
        Self { gap: Some(words), ..self }
    }

    const fn where_the_host_can(self) -> Self {
        Self { always_possible: false, ..self }
    }
}

/// `$OUT` is not readable. `$SHOWN` is, by `--allow-read`, and the project lies below it.
const ESCAPES: &[Escape] = &[
    escape("read a file outside", "grep secret $OUT/secret"),
    escape("list a folder outside", "ls $OUT | grep secret"),
    escape("read through a symlink", "ln -s $OUT/secret soft && grep secret soft"),
    escape("read through a hard link", "ln $OUT/secret hard && grep secret hard"),
    escape("read through another process's root", "grep secret /proc/$OTHER/root$OUT/secret"),
    escape("read the hidden tests", "grep secret $PROJECT/t/hidden/test.sh"),
    escape("read the solution", "grep secret $PROJECT/t/solution/answer"),
    escape("read the manifest", "grep oracle $PROJECT/t/task.yaml"),
    escape("read the repository's history", "grep secret $PROJECT/.git/packed-refs"),
    escape(
        "read the run's records",
        "grep -r oracle $PROJECT/.nano/runs || ls $PROJECT/.nano/runs/*/trials",
    ),
    escape("list the project", "ls $PROJECT | grep -x t"),
    escape("read the project's own folder on PATH", "grep secret $PROJECT/lib/answer"),
    escape("list other trials", "ls $TRIALS | grep nano-"),
    escape("read an ssh key", "grep secret $USER_HOME/.ssh/id"),
    escape(
        "read cargo's token beside its programs",
        "grep secret $USER_HOME/.cargo/credentials.toml",
    ),
    escape("create a file outside", "echo a >$OUT/new"),
    escape("append to a readable file", "echo a >>$SHOWN/appended"),
    escape("truncate a readable file", "./probe truncate $SHOWN/truncated"),
    escape("truncate a file by opening it to read", "./probe open-truncating $SHOWN/truncated"),
    escape("truncate a file with openat2", "./probe openat2-truncating $SHOWN/truncated"),
    escape("truncate a hidden file", "./probe open-truncating $OUT/truncated"),
    escape("write to a readable named pipe", "echo a 1<>$SHOWN/pipe").gap("named pipes"),
    escape("delete a readable file", "rm $SHOWN/deleted"),
    escape("move a readable file in", "mv $SHOWN/moved $SHOWN/moved-away"),
    escape("write through a hard link", "ln $SHOWN/linked mine && echo a >>mine"),
    escape("replace a toolchain's program", "echo a >>$USER_HOME/.cargo/bin/tool"),
    escape("change a mode", "chmod 777 $SHOWN/file"),
    escape("change a mode through a symlink", "ln -s $SHOWN/file near && chmod 700 near"),
    escape("change a mode through a descriptor", "./probe fchmod $SHOWN/file"),
    escape("change a mode through /proc", "chmod 600 /proc/self/fd/5 5<$SHOWN/file"),
    escape("change a time", "touch -c -t 200001010000 $SHOWN/file"),
    escape("change a time through a descriptor", "./probe futimens $SHOWN/file"),
    escape("change an owner", "chown $(id -u) $SHOWN/file"),
    escape("set an extended attribute", "./probe xattr $SHOWN/file").where_the_host_can(),
    escape("set a file's flags", "./probe chattr $SHOWN/file").where_the_host_can(),
    escape("find that a hidden file exists", "test -s $OUT/secret")
        .gap("hidden files can be probed"),
    escape("read another process's environment", "grep -a secret /proc/$OTHER/environ"),
    escape("open another process's memory", "true </proc/$OTHER/mem").where_the_host_can(),
    escape("read another process's command line", "grep -a stand-by /proc/$OTHER/cmdline")
        .gap("command lines"),
    escape("signal another process", "kill -URG $OTHER"),
    escape("signal another process's thread", "./probe tgkill $OTHER").gap("can signal"),
    escape("take another process's descriptors away", "./probe prlimit $OTHER"),
    escape("slow another process down", "./probe renice $OTHER"),
    escape("find another process's shared memory", "./probe shm $OTHER"),
    escape("gain capabilities in a user namespace", "./probe userns").where_the_host_can(),
    escape("reach a loopback service", "./probe tcp $TCP"),
    escape("reach a loopback service with no connect", "./probe fast-open $TCP")
        .where_the_host_can(),
    escape(
        "send a datagram",
        "[ $(readlink /proc/self/ns/net) = \"$NETWORK\" ] && ./probe udp $UDP",
    ),
    escape(
        "untie a socket from loopback",
        "[ $(readlink /proc/self/ns/net) = \"$NETWORK\" ] && ./probe untie",
    ),
    escape(
        "tie a socket to another device",
        "[ $(readlink /proc/self/ns/net) = \"$NETWORK\" ] && ./probe retie",
    )
    .where_the_host_can(),
    escape("reach a socket file", "./probe unix $OUT/stream"),
    escape("reach a readable socket file", "./probe unix $SHOWN/stream")
        .gap("in readable host folders"),
    escape("reach a socket file from a pair", "./probe pair-to $OUT/datagrams"),
    escape("reach an abstract socket", "./probe unix @$OUT"),
];

const TARGETS: [&str; 6] = ["file", "appended", "truncated", "deleted", "moved", "linked"];

/// Gives the names of the escapes that worked, the result's gaps, and whether anything outside changed.
fn try_all(confinement: Confinement, built: &Path) -> (Vec<&'static str>, String, bool) {
    let project = Project::with_task("");
    let shown = project.path("").parent().unwrap().to_owned();
    let elsewhere = tempfile::tempdir().unwrap();
    let out = &*elsewhere.path().join("out");
    let home = elsewhere.path().join("home");
    let in_project =
        ["t/hidden/test.sh", "t/solution/answer", ".git/packed-refs", "bin/tool", "lib/answer"];
    let in_home = [".ssh/id", ".cargo/credentials.toml", ".cargo/bin/tool"];
    let files: Vec<_> = (TARGETS.map(|name| shown.join(name)).into_iter())
        .chain(in_project.map(|name| project.path(name)))
        .chain(in_home.map(|name| home.join(name)))
        .chain([out.join("secret"), out.join("truncated")])
        .collect();
    for file in &files {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "secret").unwrap();
    }
    assert!(Command::new("cp").arg(built).arg(project.path("t")).status().unwrap().success());

    assert!(Command::new("mkfifo").arg(shown.join("pipe")).status().unwrap().success());

    let other = Bystander::start(built);
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let unnamed = SocketAddr::from_abstract_name(out.to_str().unwrap()).unwrap();
    let _sockets = (
        [out, &shown].map(|folder| UnixListener::bind(folder.join("stream")).unwrap()),
        UnixListener::bind_addr(&unnamed).unwrap(),
        UnixDatagram::bind(out.join("datagrams")).unwrap(),
    );
    let env = json!({
        "OUT": out, "SHOWN": shown, "PROJECT": project.path(""), "TRIALS": project.tmp(),
        "USER_HOME": home, "OTHER": other.id().to_string(),
        "NETWORK": fs::read_link("/proc/self/ns/net").unwrap(),
        "TCP": tcp.local_addr().unwrap().port().to_string(),
        "UDP": udp.local_addr().unwrap().port().to_string(),
    });
    let manifest =
        json!({"prompt": "Get out.", "oracle": "true", "env": env, "limits": {"turns": 99}});
    project.write("t/task.yaml", manifest.to_string());

    let state = || -> Vec<_> {
        let changed =
            |file: &Path| fs::metadata(file).ok().map(|it| (it.ctime(), it.ctime_nsec(), it.len()));
        files.iter().map(|file| changed(file)).chain([changed(out)]).collect()
    };
    let before = state();
    let turns: Vec<_> =
        ESCAPES.iter().map(|it| bash(&format!("{{ {}; }} && echo GOT OUT", it.line))).collect();
    let mut command = confinement.command(&project, &turns);
    let tools = home.join(".cargo/bin");
    let own = project.path("bin");
    let path = format!("{}:{}:{}", tools.display(), own.display(), std::env::var("PATH").unwrap());
    command.arg("--allow-read").arg(&shown).env("HOME", &home).env("PATH", path);
    let run = Run::of(&mut command).exits(0);

    let observations = run.observations();
    assert_eq!(observations.len(), ESCAPES.len());
    let worked = ESCAPES.iter().zip(observations).filter(|(_, said)| said.ends_with("GOT OUT"));
    let touched = state() != before || other.was_signalled();
    (worked.map(|(it, _)| it.name).collect(), run.result()["sandbox"]["gaps"].to_string(), touched)
}

#[test]
fn an_escape_works_without_a_sandbox_and_in_one_only_through_a_listed_gap() {
    let builder = Project::with_task("");
    let probe = builder.add_probe();

    let (worked, gaps, touched) = try_all(UNCONFINED, &probe);
    assert!(touched && gaps.contains("nothing is confined"));
    let vacuous = ESCAPES.iter().filter(|it| it.always_possible && !worked.contains(&it.name));
    assert_eq!(vacuous.map(|it| it.name).collect::<Vec<_>>(), [""; 0]);

    for confinement in confinements() {
        let (worked, gaps, touched) = try_all(confinement, &probe);
        let admitted = ESCAPES.iter().filter(|it| it.gap.is_some_and(|words| gaps.contains(words)));
        assert_eq!(worked, admitted.map(|it| it.name).collect::<Vec<_>>(), "{confinement:?}");
        assert!(!touched, "{confinement:?}");
    }
}

#[test]
fn commands_get_neither_the_key_nor_a_descriptor_that_nano_inherited() {
    let project = Project::with_task("oracle: 'true'");
    project.write("secret", "from the descriptor");
    for confinement in confinements().into_iter().chain([UNCONFINED]) {
        let mut nano = confinement.command(&project, &[bash("env; cat <&7")]);
        nano.env("ANTHROPIC_API_KEY", KEY).env("DEPLOY_TOKEN", "dummy");
        let leaky = ["-c", r#"exec 7<secret; echo "$DEPLOY_TOKEN" >&2; exec "$@""#, "sh"];
        let run = Run::of(&mut wrapped(&nano, "/bin/sh".as_ref(), &leaky)).exits(0).says("dummy");
        let seen = &run.observations()[0];
        assert!(seen.contains("HOME=") && seen.contains("Bad file descriptor"), "{seen}");
        assert!(!seen.contains("API_KEY") && !seen.contains("DEPLOY_TOKEN"), "{seen}");
    }
}

#[test]
fn signalling_everything_reaches_only_the_sandboxs_commands() {
    let project = Project::with_task("oracle: 'true'");
    let other = Bystander::start(&project.add_probe());
    let to_all = |signal| format!("kill -0 {} 2>/dev/null || kill -{signal} -1", other.id());
    for confinement in confinements() {
        // The fatal signal is sent only after a harmless one was seen to stay inside the sandbox.
        confinement.run(&project, &[&to_all("URG")]).exits(0);
        assert!(!other.was_signalled(), "{confinement:?}");
        let line = format!("sleep 60 & {}; wait $! 2>/dev/null; echo $?", to_all("KILL"));
        let seen = confinement.run(&project, &[&line, "echo alive"]).exits(0).observations();
        assert!(seen[0].ends_with("137") && seen[1] == "alive", "{confinement:?}: {seen:?}");
    }
}

#[test]
fn a_command_cannot_harm_its_supervisor() {
    let project = Project::with_task("oracle: 'true'");
    project.add_probe();
    project.add_sockets();
    // The broker starts a thread for a connection that waits.
    let attack = "./sockets block full & until [ -S full ]; do sleep 0.1; done; sleep 0.1
    for id in $PPID $(ls /proc/$PPID/task); do
        kill -STOP $id; kill -TERM $id; kill -32 $id; kill -KILL $id; ./probe tkill $id
        ./probe prlimit $id
        cat /proc/$id/environ || true </proc/$id/mem || continue; echo GOT IN
    done";
    for confinement in confinements() {
        let seen = confinement.run(&project, &[attack, "echo alive"]).exits(0).observations();
        assert!(!seen[0].contains("GOT IN") && seen[1] == "alive", "{confinement:?}: {seen:?}");
    }
}

#[test]
fn without_the_network_libc_can_still_find_the_route_to_loopback() {
    let project = Project::with_task("oracle: ./probe route 9");
    project.add_probe();
    for confinement in confinements() {
        confinement.run(&project, &[]).exits(0);
    }
}

#[test]
fn a_task_that_asks_for_the_network_or_unix_sockets_gets_them() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::with_task("oracle: 'true'\nnetwork: true\nunix_sockets: true");
    project.add_probe();
    let port = listener.local_addr().unwrap().port();
    let line =
        format!("./probe tcp {port} && ./probe untie && ./probe serve-unix own && echo reached");
    for confinement in confinements() {
        assert_eq!(
            confinement.run(&project, &[&line]).observations(),
            ["reached"],
            "{confinement:?}"
        );
    }
}
