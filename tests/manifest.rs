//! Reading a manifest: the ways that people write one, and the errors for a wrong one.

use std::time::Duration;

use nano_run::task::{self, Task};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::support::{Project, bash};

fn load(project: &Project) -> Task {
    let found = task::discover(&[project.path("t")], Some(&project.path(""))).unwrap();
    Task::load(&found[0], &[]).unwrap()
}

fn loaded(manifest: &str) -> Task {
    load(&Project::with_task(&format!("oracle: sh test.sh\n{manifest}")))
}

#[track_caller]
fn refusal(manifest: impl AsRef<[u8]>) -> String {
    let project = Project::new();
    project.write("t/task.yaml", manifest);
    project.nano(&["check", "--no-run", "t"]).exits(2).stdout
}

/// Each is the third line onward of a manifest, and what nano says after `t/task.yaml:`.
#[rustfmt::skip]
const MISTAKES: &[(&str, &str)] = &[
    ("netwrok: true", "3: unknown key `netwrok`; did you mean `network`?"),
    ("limits:\n  turn: 3", "4: limits: unknown key `turn`; did you mean `turns`?"),
    ("setup: {run: x, timout: 1}", "3: setup: unknown key `timout`; did you mean `timeout`?"),
    ("permissions: {mode: acceptedits}", "3: permissions.mode: unknown value `acceptedits`; did you mean `acceptEdits`?"),
    ("permissions:\n  allow:\n    - Read\n    - Bash(ls", "6: permissions.allow: "),
    ("limits: {turns:5}", "3: limits: unknown key `turns:5`; put a space after the colon"),
    ("limits:\n\tturns: 3", "4: is indented with a tab"),
    ("serial:\u{a0}true\ntags: a", "3: has a no-break space after its colon"),
    ("limits:\n\u{a0}\u{a0}turns: 3", "4: is indented with a no-break space"),
    ("limits:\n  turns:\u{a0}3", "4: has a no-break space after its colon"),
    ("tags:\n  -\u{a0}a\n  - b", "4: has a no-break space after its dash"),
    ("protect:\n  -golden/", "4: protect: an item of a list needs a plain space after its dash"),
    ("serial\u{a0}: true", "3: unknown key `serial`; it holds a no-break space"),
    ("system: |\n  \u{a0}b\ntags: [a", "5: tags: a `[` or `{` here is not closed"),
    ("test: sh\u{a0}t.sh", "3: test: has a no-break space"),
    ("setup: “npm ci”", "3: setup: starts with a curly quote"),
    ("max_turns: 3", "3: unknown key `max_turns`; write `limits: {turns: 30}`"),
    ("permissions:\nallow: [Read]", "4: unknown key `allow`; indent it below `permissions:`"),
    ("setup: {command: x}", "3: setup: unknown key `command`; did you mean `run`?"),
    ("model: x", "3: unknown key `model`; a task does not choose its model"),
    ("writable: src/, lib/", "3: writable: without brackets this is one item; write `[src/, lib/]`"),
    ("```", "3: is a Markdown fence"),
    ("test: true", "3: test: YAML reads `true` as a boolean"),
    ("system: Note: be brief", "3: system: an unquoted `: ` starts a map"),
    ("tags:\n  - a: b", "4: tags[0]: expected text, found a map; an unquoted `: `"),
    ("test: ! grep -q x f", "3: test: YAML reads a leading `!` as a tag"),
    ("protect: [!test.sh]", "3: protect: YAML reads a leading `!` as a tag"),
    ("protect:\n  - !test.sh", "4: protect[0]: YAML reads a leading `!` as a tag"),
    ("exclude: *.log", "3: exclude: YAML reads a leading `*` as an alias"),
    ("exclude: [*.log]", "3: exclude: YAML reads a leading `*` as an alias"),
    ("system: `ls` is fine", "3: system: YAML reads a leading ``` as reserved"),
    ("test: [ -f x ] && true", "3: test: YAML reads a leading `[` as a list"),
    ("test: [ -f x ]", "3: test: expected text: a command, found a list; put the text in quotes"),
    ("test: \"$X\" run", "3: test: text follows the closing quote"),
    ("test: \"grep \\d\"", "3: test: a backslash starts an escape"),
    ("system: \"open\ntags: a", "3: system: a quote that opens here is never closed"),
    ("limits: {time:}", "3: limits: a key inside `{` or `[` has no value"),
    ("tags: [a, b\nserial: true", "3: tags: a `[` or `{` here is not closed"),
    ("limits:\n    turns: 1\n  time: 1", "5: this line does not line up"),
    ("prompt: again", "3: the key `prompt` is stated twice"),
    ("system: a\u{1b}b", "3: holds a control character"),
    ("---\nprompt: other", " holds a second YAML document"),
    ("network: maybe", "3: network: write `true` or `false`"),
    ("limits: {time: soon}", "3: limits.time: `soon` is not a duration"),
    ("limits: {time: 0}", "3: limits.time: `0` leaves no time"),
    ("limits: {time: 1e30}", "3: limits.time: `1e30` is not a duration"),
    ("limits: {turns: -1}", "3: limits.turns: `-1` is not a whole number above zero"),
    ("limits: {tokens: 5.000}", "3: limits.tokens: `5.000` is not a whole number"),
    ("limits:\n  cost: 1,50", "4: limits.cost: `1,50` is not an amount"),
    ("limits: {memory: 512}", "3: limits.memory: `512` is not a size of 1 MiB or more"),
    ("limits: 5", "3: limits: expected a map of `key: value` lines"),
    ("env: [A=1]", "3: env: expected a map, found a list"),
    ("env: {A=1}", "3: env: `A=1` is not a variable name"),
    ("prompt_file: P.md", "3: prompt_file: `prompt` is stated too"),
    ("workspace: missing", "3: workspace: `missing` does not exist"),
    ("workspace: {git: .}", "3: workspace.git: `.` is not the top folder of a git repository"),
    ("report:\n  - a\n  - ../b", "5: report: `../b` is not in the workspace"),
    ("protect: [../x]", "3: protect: `../x` leaves the workspace"),
    ("hooks: {PreToolUs: []}", "3: hooks"),
    ("version: 2\nnew_key: 1", "3: version: is 2, and this nano reads up to 1; upgrade nano"),
];

#[test]
fn a_mistake_is_named_with_its_file_line_key_and_fix() {
    let wrong: Vec<String> = (MISTAKES.iter())
        .map(|(lines, told)| {
            (refusal(format!("prompt: Do it.\noracle: sh t.sh\n{lines}\n")), lines, told)
        })
        .filter(|(said, _, told)| !said.contains(&format!("t/task.yaml:{told}")))
        .map(|(said, lines, _)| format!("{lines:?} got {said}"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.concat());
}

#[test]
fn a_missing_or_wrong_prompt_or_oracle_is_explained() {
    for (manifest, told) in [
        ("", "has no `prompt`"),
        ("prompt: ' '\noracle: x", ":1: prompt: is empty"),
        ("prompt: x\noracle:", "has no `oracle`"),
        ("prompt: x\noracle: true", ":2: oracle: YAML reads `true` as a boolean"),
        ("prompt: x\noracle: {run: x, must_pass: a}", ":2: oracle.must_pass: needs `junit`"),
        (
            "prompt: x\noracle: {run: x, error_exit: 0}",
            ":2: oracle.error_exit: write an exit status from 1",
        ),
        (
            "prompt: x\noracle: {run: x, output: (a}",
            ":2: oracle.output: is not a regular expression",
        ),
        ("prompt:x", "put a space after each colon"),
    ] {
        let said = refusal(manifest);
        assert!(said.contains(told), "{manifest:?} got {said}");
    }
}

#[test]
fn a_wrong_manifest_stops_a_run_before_any_model_call() {
    let server = crate::support::Server::start(&[]);
    let result = server.run(&Project::with_task("oracel: x"), &[]).exits(2).result();
    assert_eq!(result["error"]["kind"], "task");
    assert!(server.requests().is_empty());
}

#[test]
fn another_encoding_is_named() {
    let utf16: Vec<u8> = "\u{feff}prompt: x".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(refusal(utf16).contains("UTF-16"));
    assert!(refusal(b"oracle: x\nprompt: caf\xe9").contains(":2: is not UTF-8"));
}

#[test]
fn what_would_exhaust_time_or_memory_is_refused() {
    let mut laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        laughs += &format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
    }
    let wide = format!("prompt: &p {}\ntags: [{}]", "x".repeat(100_000), "*p,".repeat(20_000));
    for (manifest, told) in [
        (laughs, "aliases"),
        (wide, "aliases"),
        ("hooks: &h [*h]".to_owned(), "nested deeper"),
        (format!("hooks: {}", "[".repeat(1 << 20)), "nested deeper"),
        (format!("hooks: {}", "[\"]\",".repeat(200_000)), "nested deeper"),
        (format!("hooks:\n  {}x", "- ".repeat(1000)), "nested deeper"),
        ("#".repeat(5 << 20), "larger than the limit of 4 MiB"),
    ] {
        let said = refusal(&manifest);
        assert!(said.contains(told), "{} got {said}", &manifest[..14]);
    }
}

#[test]
fn brackets_in_text_are_no_nesting() {
    let brackets = "[{".repeat(200);
    for system in [
        format!("|\n  {brackets}"),
        format!("'{brackets}'"),
        format!("a {brackets}"),
        format!("a\n  {brackets}"),
    ] {
        assert!(
            loaded(&format!("system: {system}\n# {brackets}")).system.unwrap().contains(&brackets)
        );
    }
}

#[test]
fn files_as_windows_saves_them_work_like_clean_ones() {
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let project = Project::new();
    let manifest = "---\nprompt_file: énoncé.md\ntags:\nenv:\nlimits:\nhooks:\npermissions:\n  deny:\n\
                    oracle: |\n  test -f été.txt\n  test ! -f made\n---\n";
    let settings =
        "{\n// ours\n\"permissions\": {\"deny\": [\"Read(//tmp/x)\", \"Bash(touch *)\",]},\n}\n";
    project.write("t/task.yaml", saved(manifest)).write("t/settings.json", saved(settings));
    project.write("t/énoncé.md", saved("Répare.\nVite.\n")).write("t/été.txt", "");
    let result = project.play(&[bash("touch made")], &[]).exits(0).result();
    assert_eq!(result["prompt"], "Répare.\nVite.");
    assert!(result["denied"][0]["reason"].as_str().unwrap().contains("settings.json"), "{result}");
}

#[test]
fn settings_that_cannot_be_read_stop_the_task_with_their_line() {
    let project = Project::with_task("oracle: sh t.sh");
    project.write("t/settings.json", "{\n\"permissions\": {\"deny\": [\"Bash\"\n}");
    project.play(&[], &[]).exits(2).says("t/settings.json:3");
}

#[test]
fn values_are_read_as_people_write_them() {
    let task = loaded(
        "network: yes\nserial: 'On'\nunix_sockets: 1\ntags: [3.10, easy, 7]\nrequires: node\n\
         env: {PYTHON: 3.10, ZIP: 01234, DEBUG: true, EMPTY: }\nreport: ./a.txt\n\
         limits: {turns: '7', time: 1m 30s, command: 2.5, tokens: '5,000,000', cost: $0.50, memory: 1.5 GiB}",
    );
    assert!(task.network && task.serial && task.unix_sockets && !task.replay_without_key);
    assert_eq!(
        json!([task.tags, task.requires, task.report]),
        json!([["3.10", "easy", "7"], ["node"], ["a.txt"]])
    );
    assert_eq!(
        json!(task.settings.env),
        json!({"DEBUG": "true", "EMPTY": "", "PYTHON": "3.10", "ZIP": "01234"})
    );
    let limits = task.limits.resolve(&Default::default());
    assert_eq!(
        (limits.turns, limits.tokens, limits.cost, limits.memory),
        (7, 5_000_000, 0.5, 3 << 29)
    );
    assert_eq!(
        (limits.time, limits.command),
        (Duration::from_secs(90), Duration::from_millis(2500))
    );
}

#[test]
fn a_flag_replaces_a_default_and_caps_a_stated_limit() {
    let caps = task::StatedLimits { turns: Some(100), cost: Some(1.0), ..Default::default() };
    let limits = loaded("limits: {cost: 5}").limits.resolve(&caps);
    assert_eq!((limits.turns, limits.cost), (100, 1.0));
    assert_eq!(loaded("limits: {turns: 3}").limits.resolve(&caps).turns, 3);
}

#[test]
fn a_prompt_that_a_comment_cuts_short_gets_a_warning() {
    let project = Project::new();
    project.write("t/task.yaml", "prompt: Fix issue #12 today\noracle: x # fine");
    project.nano(&["check", "--no-run", "t"]).exits(0).says("reads `#12 today` as a comment");
}

#[test]
fn what_is_valid_and_cannot_be_meant_gets_a_note() {
    for (lines, file, told) in [
        ("oracle: sh ./hidden/t.sh", "hidden/t.sh", "write `t.sh` for `hidden/t.sh`"),
        ("oracle: x\nenv: {PATH: 'bin:$PATH'}", "a", "env.PATH: `bin:$PATH` is taken as written"),
        ("oracle: x\nreport: [src/*]", "a", "report: takes plain paths"),
        ("oracle: x", "solutions/a", "the agent gets it; did you mean `solution`?"),
        ("oracle: x", "cassette.yml", "the agent gets it; did you mean `cassette.yaml`?"),
    ] {
        let project = Project::with_task(lines);
        project.write(&format!("t/{file}"), "");
        project.nano(&["check", "--no-run", "t"]).exits(0).says(told);
    }
}

#[test]
fn what_only_looks_like_a_mistake_is_left_alone() {
    let project = Project::with_task(
        "oracle: A=\u{a0} sh hidden/t.sh “x”\nenv: {PRICE: $5}\nexclude: '{a, b}'\n\
         permissions:\n  deny: Bash(echo a, b)",
    );
    project.write("t/hidden/hidden/t.sh", "").write("t/hidden/t.sh", "");
    assert_eq!(load(&project).settings.warnings, Vec::<String>::new());
}

#[test]
fn extends_merges_maps_adds_up_lists_and_keeps_its_own_paths() {
    let project = Project::with_task(
        "extends: ../shared/near.yaml\noracle: sh mine.sh\nenv: {B: child}\nlimits: {turns: 2}\n\
         protect: b\nexclude: d\ntags: [mine]\nsetup: ''",
    );
    project.write("shared/near.yaml", "extends: far.yaml\nworkspace: app\nprotect: a\nexclude: c");
    project.write("shared/app/x", "").write(
        "shared/far.yaml",
        "prompt: Theirs.\noracle: {run: x, timeout: 5, output: ok}\nenv: {A: far, B: far}\n\
         limits: {turns: 9, cost: 1}\ntags: [theirs]\nsetup: make",
    );
    let task = load(&project);
    assert_eq!((&*task.prompt, &*task.oracle.run), ("Do the task.", "sh mine.sh"));
    assert_eq!(
        (task.oracle.timeout.as_secs(), task.limits.turns, task.limits.cost),
        (5, Some(2), Some(1.0))
    );
    assert_eq!(json!(task.settings.env), json!({"A": "far", "B": "child"}));
    let lists = json!([task.protect.lines(), task.source.exclude.lines(), task.tags]);
    assert_eq!(lists, json!([["a", "b"], ["c", "d"], ["mine"]]));
    assert!(task.setup.is_none() && format!("{:?}", task.source.origin).contains("shared/app"));
}

#[test]
fn rules_add_up_from_every_file_and_a_denial_names_its_own() {
    let project =
        Project::with_task("extends: ../base.yaml\noracle: 'true'\npermissions: {deny: Bash(ls)}");
    project.write("base.yaml", "permissions: {deny: Bash(pwd)}");
    project.write("t/settings.json", r#"{"permissions": {"deny": ["Bash(id)"]}}"#);
    let result = project.play(&[bash("ls"), bash("pwd"), bash("id")], &[]).result();
    for (index, file) in ["task.yaml", "base.yaml", "settings.json"].into_iter().enumerate() {
        assert!(result["denied"][index]["reason"].as_str().unwrap().contains(file), "{result}");
    }
}

#[test]
fn a_fault_in_an_extended_file_is_reported_there() {
    let project = Project::with_task("oracle: x\nextends: ../0.yaml");
    let says = |text| drop(project.nano(&["check", "--no-run", "t"]).exits(2).says(text));
    project.write("0.yaml", "\nserail: true");
    says(" 0.yaml:2: unknown key `serail`");
    project.write("0.yaml", "extends: t/task.yaml");
    says("0.yaml:1: extends: `t/task.yaml` leads back");
    for link in 0..20 {
        project.write(&format!("{link}.yaml"), format!("extends: {}.yaml", link + 1));
    }
    says("longer than the limit of 16");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), cases: 400, failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_text_makes_the_parser_panic(text in r#"(a|é|: |:|- |\n|\r|  |\t|\[|\]|\{|\}|"|'|\\|#|\||>|&a |\*a|!|,|---|\? |%){0,24}"#) {
        if let Err(problem) = nano_run::yaml::parse::<serde_json::Value>(&text, "f".as_ref()) {
            prop_assert!(!problem.message.is_empty());
        }
    }

    #[test]
    fn any_text_that_is_written_reads_back(text in r#"(a|é|: |- |\n|\r| |\t|\[{200}|\{|"|'|\\|#|\||!|\x1b|null|1e3){0,12}"#) {
        let value = json!({"prompt": text, "list": [{"key": text}, text]});
        let written = nano_run::yaml::render(&value).unwrap();
        prop_assert_eq!(nano_run::yaml::parse(&written, "f".as_ref()), Ok(value));
    }
}
