//! Pulling images from a registry.

use std::fs;
use std::process::Stdio;

use base64::prelude::*;
use serde_json::{Value, json};

use super::fixture::*;
use crate::support::*;

const LOGIN: &str = "ci:secret-password";

/// A registry with one image, and a task that shows its `/version`.
fn pushed(auth: RegistryAuth) -> (Registry, TestImage, Project) {
    let registry = Registry::start(auth);
    let image = image_with("one");
    let project = task(registry.push("team/app:1", &image), "cat /version");
    (registry, image, project)
}

fn log_in(project: &Project, host: &str, login: &str) {
    let config = json!({"auths": {host: {"auth": BASE64_STANDARD.encode(login)}}});
    project.write("docker/config.json", config.to_string());
}

/// Makes the cached tags as old as can be.
fn expire_tags(project: &Project) {
    for entry in project.path("cache/nano-cache-v1").read_dir().unwrap() {
        let path = entry.unwrap().path().join("note.json");
        if let Ok(note) = fs::read(&path) {
            let mut note: Value = serde_json::from_slice(&note).unwrap();
            note["expires"] = 0.into();
            fs::write(path, note.to_string()).unwrap();
        }
    }
}

#[test]
fn an_index_gives_this_machines_image_with_each_kind_of_layer() {
    if !has_images() {
        return;
    }
    let registry = Registry::start(RegistryAuth::Token(None));
    let layer = |name: &str| Tar::new().file(name, name.repeat(3000)).finish();
    let image = TestImage::base()
        .stored_layer(&layer("a"), Compression::Gzip)
        .stored_layer(&layer("b"), Compression::Zstd)
        .stored_layer(&layer("c"), Compression::None)
        .env("GREETING=a=b");
    let index = image_index(&[("s390x", &TestImage::empty()), (ARCHITECTURE, &image)]);
    let project =
        task(registry.push_blobs("app:1", &index, &image.blobs()), "cat /a /b /c; echo $GREETING");
    let run = run(&project, &[]).exits(0);
    assert_eq!(run.result()["image"]["digest"], image.manifest().digest);
    let expected = ["a", "b", "c"].map(|name| name.repeat(3000)).concat() + "a=b\n";
    assert_eq!(run.trial_file(&project, "oracle.log"), expected);
    assert_eq!(registry.requests("/token").len(), 1);

    let foreign = image_index(&[("s390x", &image), ("riscv64", &image)]);
    let project = task(registry.push_blobs("app:2", &foreign, &[]), "true");
    fails(&project, &[], "it is for linux/s390x, linux/riscv64, and this machine is");
}

#[test]
fn a_cached_tag_costs_no_request_until_it_expires() {
    if !has_images() {
        return;
    }
    let (registry, image, project) = pushed(RegistryAuth::None);
    fails(&project, &["--offline"], "--offline forbids fetching it");
    assert!(registry.requests("/").is_empty());
    assert_eq!(shown(&project, &[]), "one");
    let requests = registry.requests("/").len();
    registry.push("team/app:1", &image_with("two"));
    assert_eq!(shown(&project, &[]), "one");
    expire_tags(&project);
    assert_eq!(shown(&project, &["--offline"]), "one");
    assert_eq!(registry.requests("/").len(), requests);

    registry.fail("/manifests/", [RegistryFault::Status(404)]);
    let stale = run(&project, &[]).exits(0);
    assert!(stale.trial_file(&project, "setup.log").contains("may be out of date"));
    assert_eq!(shown(&project, &[]), "one");
    expire_tags(&project);
    assert_eq!(shown(&project, &[]), "two");
    assert_eq!(registry.requests(&image.layers[0].digest).len(), 1);
}

#[test]
fn a_digest_names_one_image_whatever_the_registry_says() {
    if !has_images() {
        return;
    }
    let (registry, image, _) = pushed(RegistryAuth::None);
    let digest = image.manifest().digest;
    let project = task(format!("{}/team/app:other@{digest}", registry.host), "cat /version");
    let forged = Blob { digest, ..image_with("forged").manifest() };
    registry.push_blobs("team/app:1", &forged, &image_with("forged").blobs());
    fails(&project, &[], "the manifest is damaged");
    registry.push("team/app:1", &image);
    assert_eq!(shown(&project, &[]), "one");
}

#[test]
fn a_login_comes_from_dockers_file_and_shows_nowhere() {
    if !has_images() {
        return;
    }
    for auth in [RegistryAuth::Basic(LOGIN), RegistryAuth::Token(Some(LOGIN))] {
        let (registry, image, project) = pushed(auth);
        fails(&project, &[], "there is no Docker config.json");
        log_in(&project, "127.0.0.1:1", LOGIN);
        fails(&project, &[], "has no `auth` for 127.0.0.1");
        project.write("docker/config.json", "{");
        fails(&project, &[], "config.json is not valid");
        log_in(&project, &registry.host, "ci:wrong-password");
        assert!(!fails(&project, &[], "nano used the login for").contains("wrong-password"));
        log_in(&project, &registry.host, LOGIN);
        registry.fail(&image.layers[1].digest, [RegistryFault::ExpireTokens]);
        assert_eq!(shown(&project, &[]), "one");
    }
}

#[test]
fn a_credential_helper_can_give_a_password_or_an_identity_token() {
    if !has_images() {
        return;
    }
    for user in ["ci", "<token>"] {
        let (registry, _, project) = pushed(RegistryAuth::Token(Some(LOGIN)));
        let answer = json!({"Username": user, "Secret": "secret-password"});
        project
            .write_program("bin/docker-credential-test", &format!("read -r host; echo '{answer}'"));
        project.write(
            "docker/config.json",
            json!({"credHelpers": {&registry.host: "test"}}).to_string(),
        );
        Run::of(command(&project, "t", &[]).env("PATH", project.path("bin"))).exits(0);
    }
}

#[test]
fn a_mirror_gets_its_own_login_and_never_that_of_the_registry() {
    if !has_images() {
        return;
    }
    let mirror = Registry::start(RegistryAuth::Basic(LOGIN));
    mirror.push("hub/library/app:latest", &image_with("mirrored"));
    let project = task("app", "cat /version");
    let flags = ["--registry-mirror", &format!("docker.io={}/hub", mirror.host)];
    log_in(&project, "https://index.docker.io/v1/", LOGIN);
    fails(&project, &flags, "refused access to hub/library/app");
    assert!(mirror.requests("/").iter().all(|it| !it.headers.contains_key("authorization")));
    log_in(&project, &mirror.host, LOGIN);
    assert_eq!(shown(&project, &flags), "mirrored");
    fails(&project, &["--offline"], "not in the cache");
}

#[test]
fn credentials_follow_no_redirect_and_pass_no_proxy() {
    if !has_images() {
        return;
    }
    let (registry, image, project) = pushed(RegistryAuth::Basic(LOGIN));
    log_in(&project, &registry.host, LOGIN);
    let to = |other: &Registry| RegistryFault::Redirect(other.host.clone());
    let greedy = Registry::start(RegistryAuth::Token(Some(LOGIN)));
    registry.fail("/blobs/", [to(&greedy)]);
    fails(&project, &[], "refused access");

    let store = Registry::start(RegistryAuth::None);
    store.push("team/app:1", &image);
    registry.fail("/blobs/", [to(&registry), to(&store), to(&store), to(&store)]);
    store.fail("/blobs/", [to(&store)]);
    let proxy = Registry::start(RegistryAuth::None);
    Run::of(command(&project, "t", &[]).env("http_proxy", format!("http://{}", proxy.host)))
        .exits(0);
    let others = [greedy, store, proxy].map(|other| other.requests(""));
    assert_eq!(others.each_ref().map(Vec::len), [1, 4, 0]);
    assert!(others.concat().iter().all(|it| !it.headers.contains_key("authorization")));
}

#[test]
fn passing_faults_are_retried_and_a_cut_download_goes_on() {
    if !has_images() {
        return;
    }
    for cut in [RegistryFault::Cut, RegistryFault::CutWithoutRanges] {
        let (registry, image, project) = pushed(RegistryAuth::None);
        let base = &image.layers[0];
        registry.fail("/manifests/", [RegistryFault::Status(429)]);
        registry.fail(&image.config_blob().digest, [RegistryFault::Status(503)]);
        registry.fail(&base.digest, [cut]);
        assert_eq!(shown(&project, &[]), "one");
        let range = &registry.requests(&base.digest)[1].headers["range"];
        assert_eq!(*range, format!("bytes={}-", base.bytes.len() / 2));
    }
}

#[test]
fn damage_leaves_nothing_that_a_later_run_trusts() {
    if !has_images() {
        return;
    }
    let (registry, image, project) = pushed(RegistryAuth::None);
    let corrupt = || vec![RegistryFault::Corrupt];
    for (part, faults, expected, layers) in [
        ("/manifests/", vec![RegistryFault::Status(404)], "check the name and the tag", 0),
        ("/manifests/", corrupt(), "the manifest is damaged", 0),
        (&image.config_blob().digest, corrupt(), "the configuration is damaged", 0),
        (&image.layers[0].digest, corrupt(), "layer 1 of 2 is damaged", 0),
        (&image.layers[1].digest, corrupt(), "layer 2 of 2 is damaged", 1),
        (
            &image.layers[1].digest,
            vec![RegistryFault::Cut; 4],
            "failed 4 times: a download was cut",
            1,
        ),
    ] {
        registry.fail(part, faults);
        fails(&project, &[], expected);
        assert_eq!(cached_layers(&project), layers, "{expected}");
    }
    // Layers are shared by what the configuration says of them, so it must not be able to lie.
    let liar = TestImage { config: image.config.clone(), ..image_with("forged") };
    registry.push("team/app:1", &liar);
    fails(&project, &[], "the content of layer 2 of 2 is damaged");
    registry.push("team/app:1", &image);
    assert_eq!(shown(&project, &[]), "one");
}

#[test]
fn a_pull_that_is_stopped_or_killed_starts_again() {
    if !has_images() {
        return;
    }
    let (registry, image, project) = pushed(RegistryAuth::None);
    let base = &image.layers[0].digest;
    for (earlier, signal) in
        [rustix::process::Signal::INT, rustix::process::Signal::KILL].into_iter().enumerate()
    {
        registry.fail(base, [RegistryFault::Stall]);
        let child = command(&project, "t", &[])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        eventually("the download began", || registry.requests(base).len() > earlier);
        rustix::process::kill_process(rustix::process::Pid::from_child(&child), signal).unwrap();
        let stopped = Run::from(child.wait_with_output().unwrap());
        if earlier == 0 {
            assert_eq!(stopped.result()["error"]["kind"], "interrupted");
        }
        assert_eq!(cached_layers(&project), 0);
    }
    assert_eq!(shown(&project, &[]), "one");
}

#[test]
fn runs_and_tasks_at_the_same_time_fetch_everything_once() {
    if !has_images() {
        return;
    }
    let registry = Registry::start(RegistryAuth::None);
    let project = Project::new();
    for (name, version) in [("a", "1"), ("b", "1"), ("c", "2")] {
        let image = registry.push(&format!("app:{version}"), &image_with(version));
        write_task(
            &project,
            &format!("all/{name}"),
            image.into(),
            &format!("test $(cat /version) = {version}"),
        );
    }
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| Run::of(&mut command(&project, "all", &["--jobs", "3"])).exits(0));
        }
    });
    assert_eq!(registry.requests("/manifests/").len(), 2);
    assert_eq!(registry.requests(&sha256(base_layer())).len(), 1);
}

#[test]
fn what_is_no_usable_image_is_refused_by_name() {
    if !has_images() {
        return;
    }
    let registry = Registry::start(RegistryAuth::None);
    let project = task(format!("{}/app:1", registry.host), "true");
    let small = TestImage::empty().layer(Tar::new());
    let changed = |change: &dyn Fn(&mut TestImage)| {
        let mut image = small.clone();
        change(&mut image);
        image
    };
    for (image, expected) in [
        (changed(&|it| it.config["os"] = "windows".into()), "it is for windows/"),
        (changed(&|it| it.layers[0].media_type += "+encrypted"), "reads only tar layers"),
        (changed(&|it| it.layers[0].digest = "sha256:../../x".into()), "64 lower-case"),
        (changed(&|it| it.layers.clear()), "lists 0 layers, but its configuration lists 1"),
        (changed(&|it| it.config["pad"] = " ".repeat(4 << 20).into()), "limit of 4 MiB"),
        ((0..128).fold(small.clone(), |it, _| it.layer(Tar::new())), "limit of 128"),
    ] {
        registry.push("app:1", &image);
        fails(&project, &[], expected);
    }
    for (manifest, expected) in [
        (br#"{"schemaVersion": 1}"#.to_vec(), "obsolete schema 1"),
        (b"<html>".to_vec(), "the manifest is not valid"),
        (vec![b' '; 5 << 20], "over the limit of 4 MiB"),
    ] {
        registry.push_blobs("app:1", &Blob::new(OCI_MANIFEST, &manifest), &[]);
        fails(&project, &[], expected);
    }
}
