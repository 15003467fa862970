//! Choosing a tier, `nano doctor`, and what of the host a sandbox is given.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use serde_json::json;

use crate::support::*;

const RUN: &[&str] = &["run", "t", "--replay", "--json"];

fn project() -> Project {
    let project = Project::with_task("oracle: 'true'");
    project.script("t", &[say("Done.")]);
    project
}

fn write_program(path: &Path, body: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, body).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn auto_takes_the_strongest_tier_that_works() {
    let project = project();
    if let Some(strongest) = tiers().first() {
        assert_eq!(project.nano(RUN).exits(0).result()["sandbox"]["tier"], *strongest);
    }
    if tiers().contains(&"landlock") {
        for denied in ["userns", "netns", "mount", "open_tree", "move_mount", "pivot"] {
            let run = Run::of(&mut project.command_without(denied, RUN)).exits(0);
            assert_eq!(run.result()["sandbox"]["tier"], "landlock", "{denied}");
        }
        let doctor = Run::of(&mut project.command_without("userns", &["doctor"])).exits(0);
        doctor.says("namespaces: cannot create a user namespace").says("to fix it");
    }
}

#[test]
fn with_no_tier_nano_names_the_fix_and_calls_no_model() {
    let project = project();
    let server = Server::start(&[say("Done.")]);
    let deny = project.command_without("userns,landlock", &[]).get_program().to_owned();
    let nano = server.command(&project, &["run", "t"]);
    let run = Run::of(&mut wrapped(&nano, deny.as_ref(), &["userns,landlock"])).exits(2);
    run.says("no sandbox").says("Linux 5.19").says("--sandbox none");
    assert!(server.requests().is_empty());

    let doctor = Run::of(&mut wrapped(
        &project.command(&["doctor", "--json"]),
        deny.as_ref(),
        &["userns,landlock"],
    ));
    let report = doctor.exits(2).result();
    assert_eq!((&report["ok"], &report["tier"]), (&json!(false), &json!(null)));
    assert_eq!(report["refusals"].as_array().unwrap().len(), 2);
}

#[test]
fn a_tier_that_is_asked_for_by_name_has_no_fallback() {
    let project = project();
    let asked = [RUN, &["--sandbox", "namespaces"]].concat();
    Run::of(&mut project.command_without("userns", &asked)).exits(2).says("user namespace");
    let mut old = project.command(&[RUN, &["--sandbox", "landlock"]].concat());
    Run::of(old.env("NANO_LANDLOCK_ABI", "1")).exits(2).says("Linux 5.15 is too old");
}

#[test]
fn older_kernels_get_a_tier_in_which_every_guarantee_holds() {
    let project = project();
    let deny = project.add_deny();
    let hosts = [
        ("Linux 6.1", "auxv", "2", "namespaces"),
        ("a container on Linux 6.1", "auxv,container", "2", "landlock"),
        ("a container on RHEL 9", "auxv,container,killable", "5", "landlock"),
        ("gVisor", "auxv,landlock,setattr", "0", "namespaces"),
    ];
    for (host, lacking, abi, tier) in hosts.into_iter().filter(|it| tiers().contains(&it.3)) {
        let mut doctor = project.command(&["doctor", "--json"]);
        let run = Run::of(&mut wrapped(doctor.env("NANO_LANDLOCK_ABI", abi), &deny, &[lacking]));
        assert_eq!(run.exits(0).result()["tier"], tier, "{host}");
    }
}

#[test]
fn doctor_tries_each_guarantee_and_shows_no_key() {
    let project = project();
    let outcomes = |tier| {
        let mut doctor = project.command(&["doctor", "--json", "--sandbox", tier]);
        doctor.env("ANTHROPIC_API_KEY", KEY).env("HTTPS_PROXY", "http://me:pass@127.0.0.1:1");
        let run = Run::of(&mut doctor).exits(0).says("--pass-env setup:HTTPS_PROXY");
        assert!(!run.stdout.contains(KEY) && !run.stdout.contains("me:pass"));
        let report = run.result();
        assert_eq!(report["variables"]["ANTHROPIC_API_KEY"], true);
        assert_eq!(report["variables"]["OPENAI_API_KEY"], false);
        let checks = report["checks"].as_array().unwrap().iter();
        checks.filter(|check| check["outcome"] == "gap").count()
    };
    assert!(outcomes("none") >= 6);
    for tier in tiers() {
        assert_eq!(outcomes(tier), if tier == "landlock" { 1 } else { 0 });
    }
}

#[test]
fn toolchains_in_the_home_folder_work_and_their_neighbours_stay_closed() {
    let home = tempfile::tempdir().unwrap();
    let at = |path: &str| home.path().join(path);
    // The folder on PATH, and the file that its program needs.
    let toolchains = [
        (".cargo/bin", "$RUSTUP_HOME/settings.toml", ".rustup/settings.toml"),
        (".pyenv/shims", "$PYENV_ROOT/versions/3/python", ".pyenv/versions/3/python"),
        (".nvm/versions/node/v22/bin", "${0%/*}/../lib/npm", ".nvm/versions/node/v22/lib/npm"),
        (".local/bin", "$UV_PYTHON_INSTALL_DIR/python", ".local/share/uv/python/python"),
        ("conda/bin", "${0%/*}/../conda-meta/history", "conda/conda-meta/history"),
        ("cache/go/bin", "$RUNNER_TOOL_CACHE/other/tool", "cache/other/tool"),
    ];
    let secrets = [
        ".cargo/credentials.toml",
        ".npmrc",
        ".nvm/.npmrc",
        ".local/share/keyrings/key",
        "conda/.condarc",
    ];
    for (number, (bin, named, needed)) in toolchains.iter().enumerate() {
        write_program(&at(bin).join(format!("tool{number}")), &format!("#!/bin/sh\ncat {named}"));
        write_program(&at(needed), &number.to_string());
    }
    secrets.iter().for_each(|secret| write_program(&at(secret), "secret"));
    symlink(home.path(), at("link")).unwrap();
    let bins = toolchains.map(|(bin, ..)| format!("{}:", at("link").join(bin).display())).concat();
    let path = format!("{bins}{}:{}", home.path().display(), std::env::var("PATH").unwrap());
    let peek = format!(
        "cat {} 2>/dev/null; true",
        secrets.map(|it| at(it).display().to_string()).join(" ")
    );

    let project = project();
    for place in confinements().into_iter().chain([UNCONFINED]) {
        let mut nano =
            place.command(&project, &[bash("for n in 0 1 2 3 4 5; do tool$n; done"), bash(&peek)]);
        nano.env("HOME", home.path()).env("PATH", &path).env("RUNNER_TOOL_CACHE", at("cache"));
        let seen = Run::of(nano.env_remove("RUSTUP_HOME")).exits(0).observations();
        assert_eq!(seen[0], "012345", "{place:?}");
        assert_eq!(seen[1].matches("secret").count(), if place.tier == "none" { 5 } else { 0 });
    }
}

#[test]
fn allow_read_opens_a_path_even_in_the_project_and_refuses_what_it_cannot_open() {
    let project = project();
    project.write("data/set.csv", "rows");
    let line = format!("cat {}", project.path("data/set.csv").display());
    for place in confinements() {
        let mut nano = place.command(&project, &[bash(&line)]);
        assert!(Run::of(&mut nano).observations()[0].starts_with("Exit code 1"));
        assert_eq!(Run::of(nano.args(["--allow-read", "data"])).observations(), ["rows"]);
    }
    project.nano(&["doctor", "--allow-read", "missing"]).exits(2).says("--allow-read missing");
    project.nano(&["doctor", "--allow-read", "/"]).exits(2).says("name a narrower one");
}

#[test]
fn only_the_network_brings_the_hosts_proxy_and_certificates_and_never_a_password() {
    let show = r#"echo "$https_proxy|$PIP_INDEX_URL|$(cat "${SSL_CERT_FILE:-/dev/null}")""#;
    let project = Project::with_task(&format!("oracle: 'true'\nsetup: {show} >seen"));
    let certificate = tempfile::NamedTempFile::new().unwrap();
    fs::write(&certificate, "certificate").unwrap();
    for place in confinements() {
        let mut nano = place.command(&project, &[bash("cat seen"), bash(show)]);
        nano.env("https_proxy", "http://127.0.0.1:1").env("SSL_CERT_FILE", certificate.path());
        nano.env("PIP_INDEX_URL", "http://me:pass@127.0.0.1:1/simple");
        let seen = Run::of(&mut nano).exits(0).observations();
        assert_eq!(seen, ["http://127.0.0.1:1||certificate", "||"], "{place:?}");
    }
}

#[test]
fn a_temporary_folder_that_cannot_be_written_is_named() {
    let project = project();
    Run::of(project.command(RUN).env("TMPDIR", project.path("missing"))).exits(2).says("TMPDIR");
}
