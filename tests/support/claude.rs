//! Workspaces set up for Claude Code, and helpers to read their results.

use serde_json::{Value, json};

use super::{Project, Run};

/// The flags for each tier that this host has.
pub fn tier_flags() -> impl Iterator<Item = [&'static str; 2]> {
    super::tiers().into_iter().map(|tier| ["--sandbox", tier])
}

impl Project {
    /// The task `t`, whose oracle always passes, with these files in its folder.
    pub fn with_files(manifest: &str, files: &[(&str, &str)]) -> Self {
        let project = Self::with_task(&format!("oracle: exit 0\n{manifest}"));
        for (path, content) in files {
            project.write(&format!("t/{path}"), content);
        }
        project
    }

    /// Gives the workspace of `t` these hooks: an event, a matcher and a handler or a command each.
    pub fn hooks(&self, hooks: &[(&str, &str, Value)]) -> &Self {
        let mut events = serde_json::Map::new();
        for (event, matcher, handler) in hooks {
            let handler = match handler {
                Value::String(command) => json!({"type": "command", "command": command}),
                handler => handler.clone(),
            };
            let groups = events.entry(*event).or_insert(json!([])).as_array_mut().unwrap();
            groups.push(json!({"matcher": matcher, "hooks": [handler]}));
        }
        self.write("t/.claude/settings.json", json!({"hooks": events}).to_string())
    }
}

/// A hook that prints this JSON.
pub fn printing(reply: Value) -> Value {
    format!("cat <<'END'\n{reply}\nEND").into()
}

impl Run {
    /// How each call of the main loop ended: `ok`, `error`, `denied` and so on.
    #[track_caller]
    pub fn call_outcomes(&self) -> Vec<String> {
        let result = self.result();
        let turns = result["transcript"].as_array().unwrap();
        let calls = turns.iter().flat_map(|turn| turn["calls"].as_array().unwrap());
        calls.map(|call| call["outcome"].as_str().unwrap().to_owned()).collect()
    }

    /// The result's warnings, one a line.
    #[track_caller]
    pub fn warning_lines(&self) -> String {
        let result = self.result();
        let warnings = result["warnings"].as_array().unwrap().iter();
        warnings.map(|warning| format!("{}\n", warning.as_str().unwrap())).collect()
    }

    /// The text of a file that the trial changed.
    #[track_caller]
    pub fn changed_file(&self, path: &str) -> String {
        let text = self.result()["files"][path].as_str().map(str::to_owned);
        text.unwrap_or_else(|| panic!("{path} did not change: {self:?}"))
    }
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
