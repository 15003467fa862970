//! `nano import harbor` and `nano import swe-bench --images`: what they write, skip and refuse.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::{Project, Run};

/// A project with the Harbor task `src/t`.
pub fn harbor_task(config: &str) -> Project {
    let project = Project::new();
    project
        .write("src/t/task.toml", config)
        .write("src/t/instruction.md", "Write the answer.\n")
        .write("src/t/environment/Dockerfile", "FROM base\n")
        .write("src/t/tests/test.sh", "echo 1 >/logs/verifier/reward.txt\n");
    project
}

fn import(project: &Project) -> Run {
    project.nano(&["import", "harbor", "src", "out"])
}

/// The manifest of a task that nano has accepted.
fn manifest(project: &Project, task: &str) -> Value {
    project.nano(&["check", "--no-run", task]).exits(0);
    nano_run::yaml::parse(&project.read(&format!("{task}/task.yaml")), task.as_ref()).unwrap()
}

const FULL_CONFIG: &str = r#"
schema_version = "1.4"
[task]
name = "org/answer"
keywords = ["shell"]
[metadata]
difficulty = "easy"
tags = ["files", 3]
created = 2026-01-02
[agent]
timeout_sec = 900.0
[verifier]
timeout_sec = 90.5
env = { MODE = "it's strict", KEY = "${KEY}" }
[environment]
build_timeout_sec = "1200"
cpus = 2
memory_mb = 2048
env = { LEVEL = 3, REGION = "${REGION:-eu}", TOKEN = "${TOKEN:-}" }
mcp_servers = [{ name = "db", transport = "stdio", command = "db-server", args = ["-q"] }]
"#;

#[test]
fn the_settings_of_a_task_reach_its_manifest() {
    let project = harbor_task(FULL_CONFIG);
    project
        .write("src/t/instruction.md", "<!-- a CANARY -->\r\n# canary 2\r\n\r\n# Job\r\nDo it.\r\n")
        .write("src/t/tests/test.sh", "python -m pytest; echo 1 >/logs/verifier/reward.txt");
    import(&project)
        .exits(0)
        .says("org/answer: KEY comes from the host; set it, and give --pass-env oracle:KEY")
        .says("give --pass-env TOKEN");
    let mut manifest = manifest(&project, "out/org/answer");
    let protect = manifest.as_object_mut().unwrap().remove("protect").unwrap();
    for path in ["/.harbor", "/pytest.py", "!target"] {
        assert!(protect.as_array().unwrap().contains(&json!(path)), "{protect}");
    }
    let run = "export MODE=\"it's strict\"\nsh .harbor/grade.sh reward.txt";
    let expected = json!({
        "prompt": "# Job\nDo it.",
        "tags": ["easy", "files", "harbor", "shell"],
        "image": {"dockerfile": "environment/Dockerfile", "timeout": "20m"},
        "workdir": "/app",
        "grading": "clean",
        "network": true,
        "env": {"LEVEL": "3", "REGION": "eu"},
        "limits": {"time": "15m", "command": "15m", "memory": "2048MiB"},
        "setup": [{"run": "mkdir -p /logs/verifier /logs/agent /logs/artifacts", "cache": []}],
        "requires": ["awk"],
        "graders": [{"name": "reward", "run": run, "timeout": "1m 31s"}],
    });
    assert_eq!(manifest, expected);
    let servers: Value = serde_json::from_str(&project.read("out/org/answer/.mcp.json")).unwrap();
    assert_eq!(servers, json!({"mcpServers": {"db": {"command": "db-server", "args": ["-q"]}}}));
}

#[test]
fn older_keys_and_windows_line_endings_are_read() {
    let config = "\u{feff}version = \"1.0\"\r\n[environment]\r\nmemory = \"1.5g\"\r\nallow_internet = false\r\n";
    let project = harbor_task(config);
    project.nano(&["import", "harbor", "src/t/task.toml", "out"]).exits(0);
    let manifest = manifest(&project, "out/t");
    assert_eq!(manifest["limits"], json!({"memory": "1536MiB"}));
    assert_eq!(manifest["network"], false);
}

#[test]
fn the_work_folder_is_the_stated_one_or_that_of_the_last_stage() {
    for (config, dockerfile, expected) in [
        ("[environment]\nworkdir = '/srv'", "FROM a\nWORKDIR /b", "/srv"),
        ("", "FROM a\nWORKDIR /b\nworkdir c/../d", "/b/d"),
        ("", "FROM a\nARG TOP=/opt\nENV NAME=x\nWORKDIR \"$TOP/${NAME}\"", "/opt/x"),
        ("", "FROM a AS one\nWORKDIR /b\nFROM c", "/app"),
        ("", "FROM a AS one\nWORKDIR /b\nFROM one", "/b"),
        ("", "FROM a\nWORKDIR /b\nRUN cat <<END\nfrom x import y\nWORKDIR /c\nEND\n", "/b"),
        ("", "FROM a\nWORKDIR /", "/app"),
    ] {
        let project = harbor_task(config);
        project.write("src/t/environment/Dockerfile", dockerfile);
        import(&project).exits(0);
        assert_eq!(manifest(&project, "out/t")["workdir"], expected, "{dockerfile}");
    }
}

#[test]
fn a_prebuilt_image_wins_and_only_a_bare_environment_holds_starting_files() {
    let project = harbor_task("[environment]\ndocker_image = 'org/t:1'");
    project
        .write("src/t/environment/Dockerfile", "FROM a\nWORKDIR /b")
        .write("src/t/environment/data", "");
    import(&project).exits(0);
    let manifest = manifest(&project, "out/t");
    assert_eq!([&manifest["image"], &manifest["workdir"]], ["org/t:1", "/b"]);
    assert!(!project.path("out/t/environment").exists() && !project.path("out/t/data").exists());

    fs::remove_file(project.path("src/t/environment/Dockerfile")).unwrap();
    project.nano(&["import", "harbor", "src", "bare"]).exits(0);
    assert!(project.path("bare/t/data").exists());
    project.write("src/t/environment/solution/x", "");
    project.nano(&["import", "harbor", "src", "clash"]).exits(2).says("a name that nano reserves");
}

#[test]
fn what_nano_cannot_run_is_skipped_with_its_reason() {
    let compose = "environment/docker-compose.yaml";
    for (file, content, why) in [
        ("task.toml", "[[steps]]\nname = 'one'", "it has steps"),
        ("task.toml", "[environment]\nos = 'Windows'", "it needs Windows"),
        ("task.toml", "[environment]\ngpus = 1", "it needs a GPU"),
        ("task.toml", "[environment]\ntpu = {type = 'v5', topology = '2x4'}", "it needs a GPU"),
        ("task.toml", "[verifier.environment]\ndocker_image = 'x'", "its tests run in an image"),
        ("task.toml", "[[environment.mcp_servers]]\nname = 'db'\nurl = 'x'", "its MCP server db"),
        ("task.toml", "[environment]\nworkdir = '/tests/a'", "its work folder is in /tests"),
        (compose, "services: {main: {}, db: {image: x}}", "its compose file has several services"),
        ("trajectory.json", "{}", "it continues an earlier conversation"),
    ] {
        let project = harbor_task("");
        project.write(&format!("src/t/{file}"), content);
        import(&project).exits(2).says(&format!("skipped t: {why}")).says("0 tasks written");
    }
}

#[test]
fn what_behaves_differently_is_imported_with_a_warning() {
    let compose = "environment/docker-compose.yaml";
    for (file, content, warning) in [
        ("environment/Dockerfile", "FROM a\nENTRYPOINT [\"/x\"]", "its ENTRYPOINT is not run"),
        (
            "environment/Dockerfile",
            "FROM a AS b\nENTRYPOINT x\nFROM b",
            "its ENTRYPOINT is not run",
        ),
        ("environment/Dockerfile", "FROM a", "it states no work folder, so /app is a guess"),
        ("environment/Dockerfile", "FROM a\nUSER app", "as root, not as the user app"),
        ("task.toml", "[agent]\nuser = 1000", "as root, not as the user 1000"),
        ("task.toml", "[agent]\nnetwork_mode = 'no-network'", "the network is off"),
        ("task.toml", "[environment]\nnetwork_mode = 'allowlist'", "the network is off"),
        ("task.toml", "[verifier]\nnetwork_mode = 'no-network'", "the network is on"),
        ("task.toml", "[environment.healthcheck]\ncommand = 'x'", "environment.healthcheck"),
        ("task.toml", "[verifier]\nenv = {'a;b' = 'x'}", "`a;b` cannot be the name"),
        (compose, "services: {main: {privileged: true}}", "not imported: services.main.privileged"),
        (compose, "services: {main: {command: ./serve}}", "services.main.command"),
        (compose, "services: {main: {build: {args: [A=1]}}}", "services.main.build"),
        (compose, "services: {main: {volumes: ['${KEYS}:/keys']}}", "services.main.volumes"),
        (compose, "services: {main: {environment: [A=x$B]}}", "A comes from the host"),
        ("tests/test.sh", "#!/bin/sh\r\ntrue\r\n", "tests/test.sh has CRLF line endings"),
    ] {
        let project = harbor_task("");
        project.write(&format!("src/t/{file}"), content);
        import(&project).exits(0).says(warning);
        manifest(&project, "out/t");
    }
}

#[test]
fn a_compose_file_with_one_service_gives_its_variables() {
    let project = harbor_task("[environment]\ngpus = 0\nenv = {B = 'from toml'}");
    let compose = "services:\n  main:\n    image: ${MAIN_IMAGE_NAME}\n    working_dir: /srv\n    \
                   environment: ['A=1=2', B=compose, 'TEST_DIR=${TEST_DIR}']\n    \
                   volumes: ['${HOST_LOGS}:${ENV_LOGS}']\n";
    project.write("src/t/environment/docker-compose.yaml", compose);
    assert_eq!(import(&project).exits(0).stderr, "");
    let manifest = manifest(&project, "out/t");
    assert_eq!(manifest["env"], json!({"A": "1=2", "B": "from toml", "TEST_DIR": "/tests"}));
    assert_eq!(manifest["workdir"], "/srv");
}

#[test]
fn a_compose_file_is_interpolated_and_harbors_own_settings_need_no_warning() {
    let project = harbor_task("[environment]\nworkdir = '/app'");
    let compose = "services:
      main:
        build: {context: '${CONTEXT_DIR}', dockerfile: Dockerfile}
        command: [sh, -c, sleep infinity]
        environment: {PRICE: 5$$, URL: '${HOST:-db}:${PORT-80}', DATA: $TEST_DIR/data}";
    project.write("src/t/environment/docker-compose.yaml", compose);
    assert_eq!(import(&project).exits(0).stderr, "");
    let expected = json!({"DATA": "/tests/data", "PRICE": "5$", "URL": "db:80"});
    assert_eq!(manifest(&project, "out/t")["env"], expected);
}

#[test]
fn a_bad_task_is_named_with_its_line_and_the_others_are_imported() {
    for (config, message) in [
        ("[agent]\ntimeout_sec = \n", "src/bad/task.toml:2: "),
        ("\n[agent]\ntimeout_sec = '10 min'", "task.toml:3: expected a number"),
        ("[agent]\ntimeout_sec = nan", "task.toml:2: expected"),
        ("[environment]\nmemory = '2 gigs'", "task.toml:2: expected a size"),
        ("[environment]\nnetwork_mode = 'off'", "task.toml:2: unknown variant `off`"),
        ("[environment]\ndocker_image = 'No Image'", "task.toml: docker_image: "),
        ("", "state docker_image, or add environment/Dockerfile"),
    ] {
        let project = harbor_task("");
        project
            .write("src/bad/task.toml", config)
            .write("src/bad/instruction.md", "Do it.")
            .write("src/bad/tests/test.sh", "");
        import(&project).exits(2).says(message).says("1 task written to out, 1 bad record");
    }
    let empty = Project::new();
    empty.write("src/task.yaml", "");
    import(&empty).exits(2).says("holds no task.toml");
    empty.nano(&["import", "harbor", "nope", "out"]).exits(2).says("nope: cannot be read: No such");
}

#[test]
fn no_file_from_outside_the_task_is_copied() {
    for link in ["tests/data", "solution/solve.sh", "instruction.md", "environment/Dockerfile"] {
        let project = harbor_task("");
        project.write("secret", "FROM secret").write("src/t/solution/solve.sh", "");
        let path = project.path(&format!("src/t/{link}"));
        let _ = fs::remove_file(&path);
        symlink(project.path("secret"), path).unwrap();
        import(&project).exits(2).says(&format!("{link}: leads out of the task's folder"));
        assert!(!project.path("out").exists());
    }
}

#[test]
fn files_keep_their_modes_and_the_links_of_a_build_stay_links() {
    let project = harbor_task("");
    project
        .write("src/t/environment/run", "data")
        .write("src/t/tests/.harborignore", "*.tmp\n")
        .write("src/t/tests/a.tmp", "");
    let at = |path: &str| project.path(path);
    fs::set_permissions(at("src/t/environment/run"), fs::Permissions::from_mode(0o4750)).unwrap();
    fs::create_dir(at("src/t/environment/empty")).unwrap();
    symlink("/etc/hostname", at("src/t/environment/link")).unwrap();
    symlink("../environment/run", at("src/t/tests/shared")).unwrap();
    import(&project).exits(0);
    let mode = at("out/t/environment/run").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o7777, 0o750);
    assert!(at("out/t/environment/empty").is_dir() && at("out/t/environment/link").is_symlink());
    assert_eq!(project.read("out/t/hidden/.harbor/tests/shared"), "data");
    assert!(!at("out/t/hidden/.harbor/tests/a.tmp").exists());

    symlink(".", at("src/t/tests/loop")).unwrap();
    project.nano(&["import", "harbor", "src", "looped"]).exits(2).says("cannot be read");
}

#[test]
fn swe_bench_names_the_published_images() {
    let instance = |id: &str| {
        json!({
            "instance_id": id, "repo": "Org/calc", "base_commit": "1234567",
            "problem_statement": "Fix it.", "patch": "", "test_patch": "",
            "FAIL_TO_PASS": ["test_calc.py::test_add"],
        })
    };
    let project = Project::new();
    project.write("data", format!("{}\n{}", instance("Org__calc-12"), instance("a@b/c")));
    let import = |flags: &[&str]| {
        let words = ["import", "swe-bench", "data", "out", "--oracle=pytest --junitxml={junit}"];
        project.nano(&[&words, flags].concat())
    };
    import(&[]).exits(2).says("--repos");
    import(&["--images", "--repos=."]).exits(2).says("cannot be used with");
    import(&["--images"]).exits(0).says("skipped a@b/c: its id cannot be part of an image's name");
    let manifest = manifest(&project, "out/Org__calc-12");
    assert_eq!(manifest["image"], "swebench/sweb.eval.x86_64.org_1776_calc-12:latest");
    assert_eq!(manifest["workdir"], "/testbed");
    let path = manifest["env"]["PATH"].as_str().unwrap();
    assert!(path.starts_with("/opt/miniconda3/envs/testbed/bin:"), "{path}");
    assert!(manifest.get("workspace").is_none());
    assert!(manifest["setup"][0]["run"].as_str().unwrap().contains("--prune=now"));
}
