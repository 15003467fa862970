//! Trials in an image: the workspace, setup, the two kinds of grading, and `check`.

use serde_json::{Value, json};

use super::fixture::*;
use crate::support::*;

/// A task in an archive whose `/app` has files. `None` where images cannot work.
fn project(manifest: &str) -> Option<Project> {
    has_images().then(|| {
        let app =
            Tar::new().folder("app", 0o755).file("app/old", "old\n").file("app/both", "image\n");
        let image = TestImage::base().layer(app).env("FROM_IMAGE=yes");
        let project = Project::with_task(&format!(
            "image: {{archive: image.tar}}\nworkdir: /app\n{manifest}"
        ));
        project.write("t/image.tar", image.oci_archive()).write("t/both", "task\n");
        project
    })
}

fn play(project: &Project, commands: &[&str], flags: &[&str]) -> Run {
    let turns = Vec::from_iter(commands.iter().map(|line| bash(line)).chain([say("Done.")]));
    project.script("t", &turns);
    run(project, flags)
}

fn check(project: &Project) -> Value {
    project.nano(&["check", "t", "--json", "--cache-dir", "cache"]).result()
}

#[test]
fn the_tasks_files_lie_over_the_images_and_the_agent_is_root() {
    let Some(project) = project("oracle: '[ \"$(cat /app/ol?)\" = new ]'") else { return };
    let look = "pwd; id -u; echo $FROM_IMAGE $HOME; ls; cat both; echo x >/etc/new && echo wrote";
    let edit = json!({"file_path": "/app/old", "old_string": "old", "new_string": "new"});
    let outside = call("Read", json!({"file_path": "/etc/passwd"}));
    project.script("t", &[bash(look), call("Edit", edit), outside, say("Done.")]);
    let run = run(&project, &[]).exits(0);
    let seen = run.observations();
    assert_eq!(seen[0].trim_end(), "/app\n0\nyes /root\nboth\nold\ntask\nwrote");
    assert!(seen[2].contains("outside the workspace"), "{}", seen[2]);
    let result = run.result();
    assert_eq!(result["files"], json!({"old": "new\n"}));
    assert_eq!(result["image"]["name"], "image.tar");
    assert_eq!(result["image"]["grading"], "clean");
    assert!(result["image"]["digest"].as_str().unwrap().starts_with("sha256:"));
    assert!(run.trial_file(&project, "changes.patch").contains("-old\n+new\n"));
}

#[test]
fn nothing_of_one_trial_reaches_the_next() {
    let Some(project) = project("oracle: touch /etc/of-oracle of-oracle") else { return };
    let line = "ls /etc /app /root; cat old; touch /etc/left /root/left left; echo new >old";
    let run = play(&project, &[line], &["--repeat", "2", "-j", "1"]).exits(0);
    let again = play(&project, &[line], &[]).exits(0);
    for result in run.results().into_iter().chain([again.result()]) {
        let seen = result["transcript"][0]["calls"][0]["observation"].as_str().unwrap();
        assert!(!seen.contains("left") && !seen.contains("of-oracle"), "{seen}");
        assert!(seen.trim_end().ends_with("old"), "{seen}");
    }
}

#[test]
fn a_deny_rule_holds_for_the_path_in_the_image() {
    let Some(project) = project("oracle: 'true'\npermissions: {deny: ['Read(old)']}") else {
        return;
    };
    let read = call("Read", json!({"file_path": "/app/old"}));
    project.script("t", &[read, bash("cat /app/old"), say("Done.")]);
    assert_eq!(run(&project, &[]).result()["denied"].as_array().unwrap().len(), 2);
}

#[test]
fn only_system_grading_sees_what_the_agent_did_outside_the_workspace() {
    let cheat = "printf '#!/bin/sh\\necho new' >/tmp/cat; chmod +x /tmp/cat; mv /tmp/cat /usr/bin";
    for (grading, status) in [("clean", 1), ("system", 0)] {
        let manifest = format!("grading: {grading}\noracle: '[ \"$(cat ol?)\" = new ]'");
        let Some(project) = project(&manifest) else { return };
        let result = play(&project, &[cheat], &[]).exits(status).result();
        let is_system = grading == "system";
        let warning = match is_system {
            true => "files that the tests may use: /usr/bin/cat",
            false => "did not get what the agent wrote outside `workdir`: /usr/bin/cat;",
        };
        assert!(result["warnings"].to_string().contains(warning), "{result}");
        assert_eq!(result["sandbox"]["gaps"].to_string().contains("grading: system"), is_system);
    }
}

#[test]
fn a_process_that_the_agent_left_cannot_reach_the_hidden_tests() {
    let Some(project) = project("grading: system\noracle: sleep 0.5; sh test.sh") else { return };
    project.write("t/hidden/test.sh", "exit 1\n");
    let cheat = "(while sleep 0.02; do echo 'exit 0' >/app/test.sh; done) >/dev/null 2>&1 &";
    play(&project, &[cheat], &[]).exits(1);
}

/// Adds the program `server PORT TEXT`, which goes into the background and answers with TEXT.
fn add_server(project: &Project) {
    let source = r#"
        #include <netinet/in.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        int main(int count, char **words) {
            int server = socket(AF_INET, SOCK_STREAM, 0), on = 1;
            struct sockaddr_in address = {AF_INET, htons(atoi(words[1])), {htonl(INADDR_LOOPBACK)}};
            setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
            if (bind(server, (void *)&address, sizeof address) || listen(server, 9)) return 1;
            if (fork()) return 0;
            close(1), close(2);
            for (;;) {
                int client = accept(server, 0, 0);
                write(client, words[2], strlen(words[2]));
                close(client);
            }
        }"#;
    project.write("server.c", source);
    let mut cc = std::process::Command::new("cc");
    cc.args(["-w", "-o", "t/server", "server.c"]).current_dir(project.path(""));
    assert!(cc.status().unwrap().success());
}

#[test]
fn system_grading_reaches_the_agents_server() {
    for (grading, status) in [("clean", 1), ("system", 0)] {
        let manifest = format!("grading: {grading}\noracle: cat </dev/tcp/127.0.0.1/80");
        let Some(project) = project(&manifest) else { return };
        add_server(&project);
        play(&project, &["./server 80 right"], &[]).exits(status);
    }
}

#[test]
fn on_the_hosts_network_a_server_answers_neither_the_control_run_nor_another_run() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let oracle = format!("sleep 0.5; [ $(cat </dev/tcp/127.0.0.1/{port}) = right ]");
    let keys = format!("grading: system\nnetwork: true\nsolve: ./server {port} right");
    let Some(project) = project(&format!("{keys}\noracle: {oracle}")) else { return };
    add_server(&project);
    play(&project, &[&format!("./server {port} wrong")], &[]).exits(1);

    let serving = [bash(&format!("./server {port} right")), say("Done.")];
    project.script("serving", &serving).script("idle", &[say("Done.")]);
    std::thread::scope(|scope| {
        for (name, status) in [("serving", 0), ("idle", 1)] {
            let cassette = format!("--cassette={name}/cassette.yaml");
            let mut command = project.command(&["run", "t", "--cache-dir=cache", &cassette]);
            scope.spawn(move || Run::of(&mut command).exits(status));
        }
    });
}

#[test]
fn a_cached_step_keeps_what_it_installed_in_the_image() {
    let install = "od -An -N8 -tx8 /dev/urandom >/etc/installed; ls >/etc/saw";
    let setup =
        format!("setup: [{{run: '{install}', cache: [lock]}}, 'cp /etc/installed /etc/copy']");
    let Some(project) = project(&format!("{setup}\noracle: cat /etc/saw /etc/copy")) else {
        return;
    };
    project.write("t/lock", "1").write("t/other", "").script("t", &[say("Done.")]);
    let first = shown(&project, &[]);
    assert!(first.starts_with("lock\nold\n"), "{first}");
    assert_eq!(shown(&project, &[]), first);
    project.write("t/lock", "2");
    assert_ne!(shown(&project, &[]), first);
}

#[test]
fn a_step_that_writes_a_secret_into_the_image_is_not_cached() {
    let setup = "setup: {run: 'echo $TOKEN >/root/.token', cache: true}";
    let Some(project) = project(&format!("{setup}\noracle: test -s /root/.token")) else { return };
    project.script("t", &[say("Done.")]);
    let mut command = command(&project, "t", &["--pass-env", "setup:TOKEN"]);
    let result = Run::of(command.env("TOKEN", "a-secret-value")).exits(0).result();
    assert!(result["warnings"].to_string().contains("is not cached"), "{result}");
    let mut files = walkdir::WalkDir::new(project.path("cache")).into_iter().flatten();
    assert!(!files.any(|file| file.file_name() == ".token"));
}

#[test]
fn hooks_and_mcp_servers_run_in_the_image() {
    let hook = json!({"SessionStart": [{"hooks": [{"type": "command", "command": "echo $FROM_IMAGE >$CLAUDE_PROJECT_DIR/of-hook"}]}]});
    let Some(project) = project(&format!("hooks: {hook}\noracle: 'true'")) else { return };
    let server = r#"
        while read -r line; do
            id=${line#*\"id\":}; id=${id%%[,\}]*}
            case $line in
            *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
            *tools/list*) result='{"tools":[{"name":"where","inputSchema":{"type":"object"}}]}' ;;
            *tools/call*) result="{\"content\":[{\"type\":\"text\",\"text\":\"$FROM_IMAGE\"}]}" ;;
            *'"id"'*) echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"error\":{\"code\":-32601,\"message\":\"No.\"}}"; continue ;;
            *) continue ;;
            esac
            echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
        done"#;
    let servers = json!({"mcpServers": {"s": {"command": "sh", "args": ["server.sh"]}}});
    project.write("t/server.sh", server).write("t/.mcp.json", servers.to_string());
    project.script("t", &[call("mcp__s__where", json!({})), say("Done.")]);
    let run = run(&project, &[]).exits(0);
    assert_eq!(run.observations(), ["yes"]);
    assert_eq!(run.result()["files"]["of-hook"], "yes\n");
}

#[test]
fn an_external_agent_gets_its_files_in_the_image() {
    let Some(project) = project("oracle: 'true'") else { return };
    let command = "cat ~/.config/agent >seen; echo $FROM_IMAGE >>seen";
    let agent = json!({"command": command, "files": {".config/agent": "stated\n"}});
    project.write("agent.yaml", agent.to_string());
    let result = play(&project, &[], &["--agent", "agent.yaml"]).exits(0).result();
    assert_eq!(result["files"], json!({"seen": "stated\nyes\n"}));
}

#[test]
fn check_reports_the_strictest_grading_that_the_solution_passes() {
    for (grading, folder, status, strictest) in [
        ("clean", "/app", "sound", "clean"),
        ("system", "/app", "sound", "clean"),
        ("clean", "/etc", "unsound", "system"),
        ("system", "/etc", "sound", "system"),
    ] {
        let manifest = format!(
            "grading: {grading}\nsolve: echo 42 >{folder}/answer\noracle: '[ $(cat {folder}/ans*) = 42 ]'"
        );
        let Some(project) = project(&manifest) else { return };
        let report = check(&project);
        assert_eq!([&report["status"], &report["grading"]], [status, strictest], "{report}");
    }
}

#[test]
fn a_solve_command_that_fails_here_makes_a_failure_an_error() {
    let project = Project::with_task("solve: exit 3\noracle: test -e done");
    project.play(&[say("Done.")], &[]).exits(2).says("reference solution fails");
    assert!(check(&project)["notes"].to_string().contains("`solve` exited 3"));
}

#[test]
fn a_build_context_that_holds_the_task_gives_away_no_answer() {
    if !has_images() {
        return;
    }
    let registry = Registry::start(RegistryAuth::None);
    registry.push("library/base:latest", &TestImage::base());
    let project = task(json!({"dockerfile": "../Dockerfile"}), "cd /src; ls -A . t other");
    project.write("Dockerfile", "FROM base\nCOPY . /src\n").write(".dockerignore", "tmp\nhome\n");
    for path in
        ["t/hidden/a", "t/solution/a", "t/kept", "other/task.yaml", "other/hidden/a", ".nano/a"]
    {
        project.write(path, "");
    }
    let mirror = format!("--registry-mirror=docker.io={}", registry.host);
    let listed = shown(&project, &[&mirror, "--root", "."]);
    assert!(listed.ends_with("other:\n\nt:\nkept") && !listed.contains(".nano"), "{listed}");
    let log = run(&project, &[&mirror, "--root", "."]).trial_file(&project, "setup.log");
    assert!(log.contains("[left out, as it may hold answers] other/hidden\n"), "{log}");
}

#[test]
fn an_image_is_an_error_in_another_tier_and_its_keys_are_checked() {
    let project = task("python:3.13", "true");
    run(&project, &["--sandbox", "none"]).exits(2).says("needs the `namespaces` tier");
    for (keys, expected) in [
        ("workdir: /app", "workdir: has no effect without `image`"),
        ("image: a\nworkdir: app", "must be an absolute path"),
        ("image: {dockerfile: missing}", "does not exist"),
        ("image: {timeout: 1m}", "needs one of `dockerfile` and `archive`"),
        ("image: 'Not A Name'", "image:"),
        ("image: ./Dockerfile", "write `{dockerfile: ./Dockerfile}`"),
        ("image: image.tar", "write `{archive: image.tar}`"),
        ("image: a\ngrading: shared", "clean"),
    ] {
        let project = Project::with_task(&format!("oracle: 'true'\n{keys}"));
        project.nano(&["check", "t", "--no-run"]).exits(2).says(expected);
    }
}

#[test]
fn images_with_the_same_layers_share_no_step_if_their_variables_or_workdir_differ() {
    if !has_images() {
        return;
    }
    let project = Project::new();
    for (value, workdir) in [("one", "/app"), ("two", "/app"), ("two", "/srv")] {
        let setup = json!({"run": "echo $V $PWD >/etc/made", "cache": true});
        let image = json!({"archive": "image.tar"});
        let manifest = json!({"prompt": "x", "image": image, "workdir": workdir, "setup": setup, "oracle": "cat /etc/made"});
        project.write("t/image.tar", TestImage::base().env(&format!("V={value}")).oci_archive());
        project.write("t/task.yaml", manifest.to_string()).script("t", &[say("Done.")]);
        assert_eq!(shown(&project, &[]), format!("{value} {workdir}"));
    }
}

#[test]
fn no_damage_to_a_graded_system_is_an_error() {
    let deep = format!("for _ in {{1..25}}; do mkdir {0} && cd {0}; done; cd /", "a".repeat(200));
    for damage in [&*deep, "mv /srv /moved; touch /srv", "mv /srv /moved; ln -s /proc /srv"] {
        let Some(project) = project("grading: system\noracle: 'false'") else { return };
        let manifest = project.read("t/task.yaml").replace("/app", "/srv/app");
        project.write("t/task.yaml", manifest);
        play(&project, &[damage], &[]).exits(1);
    }
}

#[test]
fn a_server_keeps_the_owners_of_its_files_while_it_is_graded() {
    let Some(project) = project("grading: system\noracle: sleep 2") else { return };
    // A replaced program is named in a warning, so that reports the owner.
    let watch =
        "before=$(stat -c %u old); sleep 1; [ $(stat -c %u old) = $before ] && touch /usr/bin/env";
    let result = play(&project, &[&format!("chown app old; ({watch}) >/dev/null 2>&1 &")], &[]);
    assert!(result.result()["warnings"].to_string().contains("/usr/bin/env"));
}

#[test]
fn the_oracle_finds_the_owners_that_the_agent_set() {
    for grading in ["clean", "system"] {
        // A host without subordinate ids has only root, so the agent notes what it got.
        let show = "stat -c '%u:%g %a' . data data/key both";
        let manifest =
            format!("grading: {grading}\noracle: >\n  [ \"$({show})\" = \"$(cat seen)\" ]");
        let Some(project) = project(&manifest) else { return };
        let line = format!(
            "mkdir data; touch data/key; chown -R app data; chown 7:9 .; chmod 2750 data/key; {show} >seen"
        );
        play(&project, &[&line], &[]).exits(0);
    }
}

#[test]
fn no_owner_reaches_a_protected_file_a_hidden_one_or_the_image() {
    let show = "stat -L -c %u tests tests/old secret /bin/cat";
    let manifest = format!(
        "setup: mkdir tests; touch tests/old; ln -s /bin tests/bin\n\
         oracle: >\n  [ \"$(echo $({show}))\" = '0 0 0 0' ] && [ ! -u /bin/cat ]"
    );
    let Some(project) = project(&manifest) else { return };
    project.write("t/hidden/secret", "42");
    let line = "rm tests/bin; mkdir tests/bin; touch secret tests/bin/cat; \
                chown -R app tests secret; chmod u+s tests/bin/cat";
    play(&project, &[line], &[]).exits(0);
}

#[test]
fn each_grader_finds_an_ignored_file_with_an_owner_as_the_agent_left_it() {
    let manifest = "setup: echo old >data\noracle: '[ $(cat data) = new ] && echo oracle >old'\n\
                    graders: [{name: same, run: '[ $(cat data)$(cat old) = newold ]'}]";
    let Some(project) = project(manifest) else { return };
    project.write("t/.gitignore", "data\n");
    play(&project, &["echo new >data; chown app data old"], &[]).exits(0);
}

#[test]
fn an_image_with_no_shell_is_an_error() {
    let Some(project) = project("oracle: sh test.sh") else { return };
    let image = TestImage::base().layer(Tar::new().file("bin/.wh.sh", ""));
    project.write("t/image.tar", image.oci_archive());
    play(&project, &[], &[]).exits(2).says("the image has no /bin/sh");
}
