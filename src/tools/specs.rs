//! The descriptions and input schemas that the model is given for the built-in tools. Every byte is
//! paid for in every request, so rarely used fields are accepted but not listed.

use std::time::Duration;

use serde_json::{Value, json};

use crate::message::ToolSpec;

pub fn all(has_tests: bool, command_timeout: Duration) -> Vec<ToolSpec> {
    let text = json!({"type": "string"});
    let number = json!({"type": "integer"});
    let flag = json!({"type": "boolean"});
    let one_of = |names: [&str; 3]| json!({"type": "string", "enum": names});
    let todo = json!({"content": text, "status": one_of(["pending", "in_progress", "completed"])});
    let mut specs = vec![
        spec(
            "Read",
            "Read a text file. Each line starts with its number and a tab. For a long file, \
             offset is the first line and limit the number of lines.",
            json!({"file_path": text, "offset": number, "limit": number}),
            &["file_path"],
        ),
        spec(
            "Write",
            "Create a file, with its folders, or replace all of it.",
            json!({"file_path": text, "content": text}),
            &["file_path", "content"],
        ),
        spec(
            "Edit",
            "Replace old_string with new_string in a file. old_string must match exactly, \
             without line numbers, and only once unless replace_all.",
            json!({"file_path": text, "old_string": text, "new_string": text, "replace_all": flag}),
            &["file_path", "old_string", "new_string"],
        ),
        spec("LS", "List a folder (default: the workspace).", json!({"path": text}), &[]),
        spec(
            "Glob",
            "Find files by name, such as **/*.js.",
            json!({"pattern": text, "path": text}),
            &["pattern"],
        ),
        spec(
            "Grep",
            "Search files for a regex, like ripgrep. Lists the files unless output_mode is \
             content. glob picks files, -i ignores case, -C adds context lines.",
            json!({
                "pattern": text, "path": text, "glob": text,
                "output_mode": one_of(["files_with_matches", "content", "count"]),
                "-i": flag, "-C": number, "offset": number,
            }),
            &["pattern"],
        ),
        spec(
            "Bash",
            &format!(
                "Run a shell command, with no stdin. cd carries over to the next command; \
                 variables do not. End a server's line with &. timeout is in ms (default and \
                 most: {}).",
                command_timeout.as_millis()
            ),
            json!({"command": text, "timeout": number}),
            &["command"],
        ),
        spec(
            "TodoWrite",
            "Replace your to-do list, for work of several steps.",
            json!({"todos": {"type": "array", "items": object(todo, &["content", "status"])}}),
            &["todos"],
        ),
    ];
    specs.extend(has_tests.then(|| spec("RunTests", "Run the project's tests.", json!({}), &[])));
    specs
}

fn spec(name: &str, description: &str, fields: Value, required: &[&str]) -> ToolSpec {
    ToolSpec {
        name: name.to_owned(),
        description: description.to_owned(),
        input_schema: object(fields, required),
    }
}

fn object(fields: Value, required: &[&str]) -> Value {
    let mut schema = json!({"type": "object", "properties": fields});
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}
