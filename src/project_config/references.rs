//! Finds the project files that a file of the configuration imports, runs or links to.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::config;
use crate::workspace::FileVersion;

/// What a command writes before a path from the top of the workspace.
const ROOT_PREFIXES: [&str; 3] = ["CLAUDE_PROJECT_DIR/", "/workspace/", "/"];

/// How a file of the configuration names another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reference {
    /// `@path` in Markdown.
    Import,
    /// A word in the command of a hook, an MCP server or a skill.
    Command,
    /// The target of a symlink, which may be a folder.
    Link,
}

/// The paths that the file at `path` may refer to. Most words of a command name no file.
pub(super) fn of(path: &Path, file: &FileVersion) -> Vec<(PathBuf, Reference)> {
    let text = String::from_utf8_lossy(&file.content);
    let text = text.trim_start_matches('\u{feff}');
    let folder = path.parent().unwrap_or(Path::new(""));
    let mut found = Vec::new();
    let mut commands = Vec::new();
    match path.extension().and_then(|ending| ending.to_str()) {
        _ if file.is_link => found.push((folder.join(text), Reference::Link)),
        Some("md") => {
            for import in config::imports(text) {
                // Instructions import from their own folder, and commands from the top.
                let paths = [folder.join(import), from_root(import)];
                found.extend(paths.map(|path| (path, Reference::Import)));
            }
            let body = text.replace("\r\n", "\n");
            commands.extend(config::skill_commands(&body).map(|(_, command)| command.to_owned()));
        }
        Some("json") => {
            let parsed: Result<Value, _> =
                jsonc_parser::parse_to_serde_value(text, &jsonc_parser::ParseOptions::default());
            collect_commands(&parsed.unwrap_or_default(), false, &mut commands);
        }
        Some("toml") => {
            let is_command = |line: &&str| {
                ["command", "args", "notify"].iter().any(|key| line.trim_start().starts_with(key))
            };
            commands.extend(text.lines().filter(is_command).map(str::to_owned));
        }
        _ => {}
    }
    let is_separator = |c: char| !(c.is_alphanumeric() || "/._-@+".contains(c));
    let words = commands.iter().flat_map(|command| command.split(is_separator));
    found.extend(words.map(|word| (from_root(word), Reference::Command)));
    found.into_iter().filter_map(|(path, kind)| Some((normalized(&path)?, kind))).collect()
}

/// The parser limits the depth of the recursion.
fn collect_commands(value: &Value, is_command: bool, commands: &mut Vec<String>) {
    match value {
        Value::String(text) if is_command => commands.push(text.clone()),
        Value::Array(items) => {
            items.iter().for_each(|item| collect_commands(item, is_command, commands));
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                collect_commands(field, key == "command" || key == "args", commands);
            }
        }
        _ => {}
    }
}

fn from_root(word: &str) -> PathBuf {
    ROOT_PREFIXES.iter().find_map(|prefix| word.strip_prefix(prefix)).unwrap_or(word).into()
}

/// The path without `.` and `..`, if it lies below the top of the project.
fn normalized(path: &Path) -> Option<PathBuf> {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => normal.push(name),
            Component::CurDir => {}
            Component::ParentDir if normal.pop() => {}
            _ => return None,
        }
    }
    (!normal.as_os_str().is_empty()).then_some(normal)
}
