//! Building Dockerfiles.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;

use serde_json::json;

use super::fixture::*;
use crate::support::*;

/// Prints other digits each time that it runs.
const RANDOM: &str = "od -An -N8 -tx8 /dev/urandom";

/// A task with a Dockerfile, and the registry that stands in for Docker Hub. It has `base`.
struct Build {
    project: Project,
    registry: Registry,
    mirror: String,
}

impl Build {
    /// `None` where images cannot work.
    fn new(dockerfile: &str, script: &str) -> Option<Self> {
        has_images().then(|| {
            let registry = Registry::start(RegistryAuth::None);
            registry.push("library/base:latest", &TestImage::base());
            let project = task(json!({"dockerfile": "env/Dockerfile"}), script);
            project.write("t/env/Dockerfile", dockerfile);
            Self {
                project,
                mirror: format!("--registry-mirror=docker.io={}", registry.host),
                registry,
            }
        })
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        self.project.write(&format!("t/env/{path}"), content);
        self
    }

    fn link(&self, path: &str, target: impl AsRef<std::path::Path>) -> &Self {
        symlink(target, self.project.path("t/env").join(path)).unwrap();
        self
    }

    #[track_caller]
    fn shown(&self) -> String {
        shown(&self.project, &[&self.mirror])
    }

    #[track_caller]
    fn fails(&self, expected: &str) -> String {
        fails(&self.project, &[&self.mirror], expected)
    }

    /// For each line that the script prints, whether it differs from `earlier`, which it replaces.
    #[track_caller]
    fn changes(&self, earlier: &mut String) -> Vec<bool> {
        let before = std::mem::replace(earlier, self.shown());
        before.lines().zip(earlier.lines()).map(|(old, new)| old != new).collect()
    }
}

#[test]
fn run_has_the_variables_folder_and_shell_of_its_place() {
    let dockerfile = r#"ARG IMAGE=base
FROM $IMAGE
ARG WHO=world
ENV GREETING="hello $WHO"
WORKDIR /made/here
RUN echo $GREETING $WHO $PWD $HOME > /out && rm /etc/group
RUN ["sh", "-c", "echo exec $0 >> /out", "$WHO"]
SHELL ["bash", "-c"]
RUN echo ${BASH_VERSION:+bash} >> /out; sleep 600 &
RUN <<END
echo first >> /out
echo second >> /out
END
RUN cat >> /out <<'END'
$WHO stays
END
RUN <<END
#!/usr/bin/env sh
read -r line || echo script >> /out
END
EXPOSE 80
CMD ["false"]
"#;
    let script = "cat /out; echo $GREETING, ${WHO-unset}; test ! -e /etc/group";
    let Some(build) = Build::new(dockerfile, script) else { return };
    let expected = "hello world world /made/here /root\nexec $WHO\nbash\nfirst\nsecond\n$WHO stays\nscript\nhello world, unset";
    assert_eq!(build.shown(), expected);
}

#[test]
fn copy_puts_files_where_docker_does() {
    let dockerfile = r#"FROM base
WORKDIR /o
COPY a.txt renamed
COPY a.txt deep/er/
COPY a.txt /o/deep
COPY tree linked-tree/sub merged
COPY *.txt nothing* t*/s?b/* wild/
COPY ["with space", "linked-file", "./"]
COPY --chmod=750 <<END /o/script
echo "$PATH"
END
COPY root/ /
"#;
    let script = "shopt -s globstar; cd /o; echo **; cat linked-file script /usr/bin/added; \
                  readlink merged/link /bin; stat -c %a script merged/tool";
    let Some(build) = Build::new(dockerfile, script) else { return };
    build.project.touch(
        "t/env/b.txt t/env/ignored.txt t/env/tree/sub/c t/env/tree/logs/x t/env/tree/logs/keep",
    );
    build.project.write_program("t/env/tree/tool", "");
    build.write("a.txt", "a\n").write("with space", "").write("root/bin/added", "added\n");
    build.write(".dockerignore", "ignored.txt\n**/logs\n!tree/logs/keep\n");
    build.link("linked-tree", "tree").link("linked-file", "a.txt").link("tree/link", "/nowhere");
    let files = "deep deep/a.txt deep/er deep/er/a.txt linked-file merged merged/c merged/link merged/logs \
                 merged/logs/keep merged/sub merged/sub/c merged/tool renamed script wild wild/a.txt wild/b.txt wild/c with space";
    let rest = "a\necho \"/usr/local/bin:/usr/bin\"\nadded\n/nowhere\nusr/bin\n750\n755";
    assert_eq!(build.shown(), format!("{files}\n{rest}"));
}

#[test]
fn stages_and_other_images_can_be_copied_from() {
    let dockerfile = "FROM base AS Builder
RUN mkdir -p /out/sub && echo built > /out/sub/a.so && echo b > /out/b && ln -s /out/b /link
FROM missing AS unused
RUN false
FROM scratch AS files
COPY --from=builder /out/*/*.so /link /flat/
FROM builder AS child
RUN echo child > /out/b
FROM base
COPY --from=files /flat /o/
COPY --from=3 out /o/tree
COPY --from=tools:1 /version /o
";
    let script = "cd /o; cat a.so link tree/b tree/sub/a.so version; test ! -e /out";
    let Some(build) = Build::new(dockerfile, script) else { return };
    build
        .registry
        .push("library/tools:1", &TestImage::empty().layer(Tar::new().file("version", "tools")));
    assert_eq!(build.shown(), "built\nb\nchild\nbuilt\ntools");
    assert_eq!(
        build.write("Dockerfile", dockerfile.replace("echo built", "echo again")).shown(),
        "again\nb\nchild\nagain\ntools"
    );
    build.write("Dockerfile", "FROM base\nCOPY --from=base /missing /").fails("has no /missing");
}

#[test]
fn user_and_chown_name_the_images_accounts() {
    let dockerfile = "FROM base AS first
COPY --chown=app a /o/by-name
COPY --chown=7:staff a /o/by-number
FROM base
COPY --from=first /o /o
USER app
WORKDIR /o/work
RUN touch made
USER root
RUN touch /o/probe && chown 5:5 /o/probe
";
    let Some(build) = Build::new(dockerfile, "cd /o; stat -c %u:%g probe by-* work work/made")
    else {
        return;
    };
    let owners = build.write("a", "").shown();
    // A host without subordinate ids has only root.
    let expected = if owners.starts_with("5:5") {
        "5:5 1000:50 7:50 1000:50 1000:50"
    } else {
        "0:0 0:0 0:0 0:0 0:0"
    };
    assert_eq!(owners.replace('\n', " "), expected);
    build
        .write("Dockerfile", "FROM base\nCOPY --chown=nobody a /")
        .fails("/etc/passwd has no `nobody`");
}

#[test]
fn a_step_runs_again_only_when_what_it_depends_on_changes() {
    let dockerfile = format!(
        "FROM base\nRUN {RANDOM} > /1\nARG A=1\nRUN {RANDOM} > /2\nCOPY in /in\nRUN {RANDOM} > /3\n"
    );
    let Some(build) = Build::new(&dockerfile, "cat /1 /2 /3") else { return };
    let digest = |flag| {
        run(&build.project, &[&build.mirror, flag]).exits(0).result()["image"]["digest"].clone()
    };
    let shown = &mut build.write("in/a", "1").write(".dockerignore", "in/ignored").shown();
    let first_digest = digest("--offline");
    build.write("in/a", "1").write("in/ignored", "").write("other", "");
    build.write(
        "Dockerfile",
        format!("\u{feff}# A comment.\r\n{}LABEL a=b", dockerfile.replace('\n', "\r\n")),
    );
    assert_eq!(build.changes(shown), [false, false, false]);
    fs::rename(build.project.path("cache"), build.project.path("kept")).unwrap();
    assert_eq!(digest("--jobs=1"), first_digest);
    assert_eq!(build.changes(shown), [true, true, true]);

    assert_eq!(build.write("in/a", "2").changes(shown), [false, false, true]);
    assert_ne!(digest("--offline"), first_digest);
    build.project.sh("t/env/in", "chmod +x a");
    assert_eq!(build.changes(shown), [false, false, true]);
    build.project.sh("t/env/in", "mv a b");
    assert_eq!(build.changes(shown), [false, false, true]);
    assert_eq!(
        build.write("Dockerfile", dockerfile.replace("A=1", "A=2")).changes(shown),
        [false, true, true]
    );

    // As if the first step had been pruned: what was built on it must go too.
    for entry in build.project.path("cache/nano-cache-v1").read_dir().unwrap() {
        let info = entry.unwrap().path().join("entry.json");
        if fs::read_to_string(&info).is_ok_and(|info| info.contains("> /1")) {
            fs::remove_file(info).unwrap();
        }
    }
    assert_eq!(build.changes(shown), [true, true, true]);
}

#[test]
fn the_stored_digest_of_large_files_notices_a_change() {
    let Some(build) = Build::new("FROM base\nCOPY large /", "od -An -N1 -c /large") else { return };
    for letter in ["a", "b"] {
        build
            .write("large", letter.repeat(300 << 10))
            .project
            .sh("t/env", "touch -t 200001010000 large");
        let written = std::time::Instant::now();
        assert_eq!(build.shown().trim(), letter);
        // Only the digest of files that have been left alone for a while is stored.
        std::thread::sleep(std::time::Duration::from_secs(3).saturating_sub(written.elapsed()));
        assert_eq!(build.shown().trim(), letter);
    }
    let list = build.project.nano(&["cache", "list", "--cache-dir", "cache"]).exits(0);
    assert_eq!(list.stdout.matches("the digest of files").count(), 2);
}

#[test]
fn a_step_that_ran_offline_is_not_used_online() {
    let Some(build) = Build::new("FROM base", "cat /id 2>/dev/null; true") else { return };
    build.shown();
    build.write("Dockerfile", format!("FROM base\nRUN {RANDOM} > /id"));
    let offline = || shown(&build.project, &[&build.mirror, "--offline"]);
    let first = offline();
    assert_eq!(offline(), first);
    let online = build.shown();
    assert_ne!(online, first);
    assert_eq!(offline(), online);
}

#[test]
fn copy_reads_nothing_outside_the_context() {
    let Some(build) =
        Build::new("FROM base\nCOPY . /all", "cat /all/relative /all/absolute/secret; true")
    else {
        return;
    };
    build.project.write("t/secret", "the task's secret");
    build.link("relative", "../secret").link("absolute", build.project.path("t")).link("up", "..");
    build.write("private", "").link("to-private", "private").write(".dockerignore", "private");
    assert!(!build.shown().contains("the task's secret"));
    let absolute = build.project.path("t/secret").display().to_string();
    for (source, expected) in [
        ("../secret", "is not in the build context"),
        (&absolute, "is not in the build context"),
        ("to-private", ".dockerignore leaves it out"),
        ("relative", "leads out of the build context"),
        ("absolute/secret", "leads out of the build context"),
        ("up/secret", "leads out of the build context"),
        ("rel*", "leads out of the build context"),
    ] {
        build
            .write("Dockerfile", format!("FROM base\nCOPY {source} /all/relative"))
            .fails(expected);
    }
    build.write("Dockerfile", "FROM base\nCOPY up/sec* */secret /all/relative");
    assert!(!build.shown().contains("the task's secret"));
}

#[test]
fn a_context_inside_the_task_is_copied_whole_even_if_it_looks_like_a_task() {
    let script = "cat /all/task.yaml /all/hidden/x /all/cfg/task.yaml";
    let Some(build) = Build::new("FROM base\nCOPY . /all", script) else { return };
    build.write("task.yaml", "a").write("hidden/x", "b").write("cfg/task.yaml", "c");
    assert_eq!(build.shown(), "abc");
}

#[test]
fn check_refuses_an_instruction_that_nano_does_not_build_without_building() {
    let project = task(json!({"dockerfile": "env/Dockerfile"}), "true");
    project.write("t/env/Dockerfile", "FROM base\nADD a /");
    project.nano(&["check", "t", "--no-run"]).exits(2).says("nano does not build ADD");
}

#[test]
fn what_nano_does_not_build_is_refused_before_any_step_runs() {
    let Some(build) = Build::new("FROM base\nRUN touch /a\nADD a /", "true") else { return };
    assert!(
        build
            .fails("Dockerfile:3: nano does not build ADD")
            .contains("image: {archive: image.tar}")
    );
    assert!(build.registry.requests("/").is_empty());
    build
        .write("Dockerfile", "FROM base\nRUN touch /a\nENV A=${PATH%:*}")
        .fails("Dockerfile:3: nano does not expand");
    let mut with_trigger = TestImage::base();
    with_trigger.config["config"]["OnBuild"] = json!(["RUN true"]);
    build.registry.push("library/trigger:latest", &with_trigger);
    build
        .write("Dockerfile", "FROM trigger\nRUN touch /a")
        .fails("Dockerfile:1: nano does not build on an image that has ONBUILD");
    assert_eq!(cached_layers(&build.project), 1);
}

#[test]
fn a_step_that_does_not_finish_is_not_cached() {
    let Some(build) = Build::new("FROM base\nRUN touch /a\nRUN echo the cause; exit 3", "true")
    else {
        return;
    };
    build.fails(
        "Dockerfile:3: `RUN echo the cause; exit 3`: it exited 3.\nThe end of its output:\nthe cause",
    );
    build.write("a", "").write("b", "");
    build.write("Dockerfile", "FROM base\nCOPY a b /c").fails("the destination must end with /");
    build.write("Dockerfile", "FROM base\nWORKDIR /etc/passwd").fails("/etc/passwd is a file");

    build.write("Dockerfile", "FROM base\nRUN touch /a\nRUN touch /begun; sleep 600");
    let mut command = command(&build.project, "t", &[&build.mirror]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the step began", || {
        let mut files = walkdir::WalkDir::new(build.project.path("cache")).into_iter().flatten();
        files.any(|file| file.file_name() == "begun")
    });
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::INT,
    )
    .unwrap();
    assert_eq!(
        Run::from(child.wait_with_output().unwrap()).result()["error"]["kind"],
        "interrupted"
    );
    write_task(
        &build.project,
        "t",
        json!({"dockerfile": "env/Dockerfile", "timeout": "1s"}),
        "true",
    );
    build.fails("the build's 1s ran out (raise image.timeout)");
    assert_eq!(cached_layers(&build.project), 2);
}
