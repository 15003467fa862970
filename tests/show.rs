//! `nano show` on run folders that are damaged, or that come from somewhere else.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::Project;

#[test]
fn an_event_of_absurd_depth_is_skipped() {
    let project = Project::new();
    project.add_passing(&["t"]).run_line("run t --replay --out out").exits(0);
    let events = project.read("out/trials/t/1/events.jsonl");
    let reply = events.lines().find(|line| line.contains(r#""replied""#)).unwrap();
    for depth in [1 << 40, u64::MAX] {
        let deep = reply.replace(r#""depth":0"#, &format!(r#""depth":{depth}"#));
        assert_ne!(deep, reply);
        project.write("events.jsonl", format!("{events}{deep}\n"));
        assert_eq!(project.run_line("show events.jsonl --json").exits(0).result()["turns"], 2);
    }
}

#[test]
fn a_run_is_validated_as_for_a_report() {
    let project = Project::new();
    project.store_run("run", &[("a", "PP")]);
    project.replace_fields("run/trials/a/1/result.json", json!({"settingsHash": "other"}));
    let run = project.run_line("show run --json").exits(2).says("another model or settings");
    assert_eq!(run.result()["trial"], 2);
    for (id, trials, cause) in [("../..", 1, "not a path below"), ("a", u32::MAX, "plans more")] {
        let tasks = json!({"tasks": [{"id": id, "path": "a", "trials": trials}]});
        project.replace_fields("run/run.json", tasks).run_line("show run").exits(2).says(cause);
    }
}

#[test]
fn only_the_link_that_the_user_names_is_followed() {
    let project = Project::new();
    project.store_run("run", &[("a", "P--")]).store_run("other", &[("a", "PPP")]);
    project.write("secret", "+hush\n").write("other/trials/a/3/changes.patch", "+hush\n");
    fs::create_dir(project.path("run/trials/a/2")).unwrap();
    for (target, link) in [
        ("secret", "run/trials/a/1/changes.patch"),
        ("other/trials/a/2/result.json", "run/trials/a/2/result.json"),
        ("other/trials/a/3", "run/trials/a/3"),
        ("other", "latest"),
        ("other/trials/a/1/result.json", "latest.json"),
    ] {
        symlink(project.path(target), project.path(link)).unwrap();
    }
    let run = project.run_line("show run --full").exits(2);
    let run = run.says("trial 1 of a").says("a link is not followed").says("link to another place");
    assert!(!run.stdout.contains("hush") && !run.stdout.contains("trial 2"), "{run:?}");
    project.run_line("show latest --full").exits(0).says("hush");
    project.run_line("show latest.json").exits(0).says("trial 1 of a");
}
