//! The built-in tools, as a model uses them.

mod bash;
mod edit;
mod read;
mod search;

use serde_json::{Value, json};

use crate::support::{Project, Server, call, say};

/// A task that passes whatever is done.
fn project() -> Project {
    Project::with_task("oracle: 'true'")
}

/// Plays each call, and compares what the model read. `…` at either end stands for any text.
#[track_caller]
fn assert_observes(project: &Project, cases: &[(Value, &str)]) {
    let turns: Vec<_> = cases.iter().map(|(turn, _)| turn.clone()).collect();
    let observations = project.play(&turns, &[]).exits(0).observations();
    assert_eq!(observations.len(), cases.len());
    for ((turn, expected), seen) in cases.iter().zip(observations) {
        let part = expected.trim_matches('…');
        let fits = match (expected.starts_with('…'), expected.ends_with('…')) {
            (true, true) => seen.contains(part),
            (true, false) => seen.ends_with(part),
            (false, true) => seen.starts_with(part),
            (false, false) => seen == part,
        };
        assert!(
            fits,
            "{turn}\nexpected: {expected:?}\nobserved: {:?}",
            nano_run::text::clip(&seen, 900)
        );
    }
}

#[test]
fn the_specs_are_small_and_use_only_plain_keywords() {
    fn assert_plain(schema: &Value) {
        for (keyword, value) in schema.as_object().unwrap() {
            match keyword.as_str() {
                "properties" => value.as_object().unwrap().values().for_each(assert_plain),
                "items" => assert_plain(value),
                other => assert!(["type", "enum", "required"].contains(&other), "{other}"),
            }
        }
    }
    let server = Server::start(&[say("Done.")]);
    server.run(&Project::with_task("oracle: 'true'\ntest: 'true'"), &[]).exits(0);
    let request = &server.requests()[0];
    let tools = request.body["tools"].as_array().unwrap().iter();
    let tools: Vec<_> = tools.filter(|tool| tool["name"] != "Task").collect();
    assert_eq!(tools.len(), 9);
    tools.iter().for_each(|tool| assert_plain(&tool["input_schema"]));
    let bytes = json!(tools).to_string().len();
    assert!(bytes <= 2900, "{bytes}");
}

#[test]
fn input_is_read_leniently_and_a_fault_in_it_is_named() {
    let project = project();
    project.write("t/a", "x\nX\n");
    let read = json!({"file_path": "a", "offset": "2", "limit": 1.0, "pages": null, "why": "?"});
    let grep = json!({"pattern": "x", "-i": "True", "output_mode": "count", "path": ""});
    assert_observes(
        &project,
        &[
            (call("Read", read), "2\tX"),
            (call("Grep", grep), "a:2"),
            (
                call("Read", json!({"path": "a"})),
                "Invalid input for Read: `file_path` is required.",
            ),
            (
                call("Read", json!({"file_path": "a", "limit": -1})),
                "…a whole number from 0, not -1.",
            ),
            (call("Read", json!({"file_path": "a\0"})), "…holds a NUL character."),
            (call("Bash", json!({"command": ["ls"]})), "…must be a string, not [\"ls\"]."),
            (call("RunTests", json!({})), "There is no tool…"),
        ],
    );
}

#[test]
fn the_to_do_list_is_replaced_whole_and_shown() {
    let todos = |todos| call("TodoWrite", json!({"todos": todos}));
    let three = json!([
        {"content": "Read", "status": "completed", "activeForm": "Reading"},
        {"content": "Fix", "status": "in_progress"},
        {"content": "Test", "status": "pending"},
    ]);
    assert_observes(
        &project(),
        &[
            (todos(three), "[x] Read\n[>] Fix\n[ ] Test"),
            (todos(json!(r#"[{"content": "Ship"}]"#)), "[ ] Ship"),
            (todos(json!([{"content": "A", "status": "done"}])), "…in to-do 1, `status` must be…"),
            (todos(json!([])), "The list is empty."),
        ],
    );
}

#[test]
fn hooks_get_each_response_in_claude_codes_shape() {
    let project = Project::with_task(
        "oracle: 'true'\nreport: [seen]\n\
         hooks: {PostToolUse: [{hooks: [{type: command, command: 'cat >> seen'}]}]}",
    );
    let turns = [
        call("Write", json!({"file_path": "a.js", "content": "x"})),
        call("Edit", json!({"file_path": "a.js", "old_string": "x", "new_string": "y"})),
        call("Glob", json!({"pattern": "*.js"})),
        call("Bash", json!({"command": "cat a.js"})),
        call("Read", json!({"file_path": "a.js"})),
    ];
    let result = project.play(&turns, &[]).exits(0).result();
    let events = serde_json::Deserializer::from_str(result["files"]["seen"].as_str().unwrap());
    let events: Vec<Value> = events.into_iter().map(Result::unwrap).collect();
    let responses: Vec<_> = events.iter().map(|event| event["tool_response"].clone()).collect();
    // A hook gets paths that it can open, and only `namespaces` has a real `/workspace`.
    let path = format!("{}/a.js", events[0]["cwd"].as_str().unwrap());
    assert!(path.ends_with("/workspace/a.js"), "{path}");
    assert_eq!(
        responses,
        [
            json!({"type": "create", "filePath": path, "content": "x"}),
            json!({"filePath": path, "oldString": "x", "newString": "y", "replaceAll": false}),
            json!({"filenames": ["a.js"], "numFiles": 1, "truncated": false}),
            json!({"stdout": "y", "stderr": "", "interrupted": false}),
            json!({"type": "text", "file": {
                "filePath": path, "content": "y", "startLine": 1, "numLines": 1, "totalLines": 1,
            }}),
        ]
    );
}

#[test]
fn a_file_that_a_hook_rewrites_reaches_the_model_with_line_numbers() {
    let project = Project::with_task(
        "oracle: 'true'\nhooks: {PostToolUse: [{hooks: [{type: command, command: 'cat reply'}]}]}",
    );
    let output = json!({"file": {"content": "b\n***\n", "startLine": 2}});
    let fields = json!({"hookEventName": "PostToolUse", "updatedToolOutput": output});
    project.write("t/reply", json!({"hookSpecificOutput": fields}).to_string());
    project.write("t/a.txt", "a\nb\nc\n");
    let read = call("Read", json!({"file_path": "a.txt", "offset": 2}));
    assert_eq!(project.play(&[read], &[]).exits(0).observations()[0], "2\tb\n3\t***");
}
