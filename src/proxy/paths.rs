//! Maps the paths and the random names that differ between runs.

use serde_json::Value;

use crate::model::ScriptedTurn;
use crate::sandbox::Sandbox;

/// Translates between the paths of one sandbox and those that a cassette stores.
pub(crate) struct PathMap<'a> {
    sandbox: &'a Sandbox,
    /// Each placeholder, and the folder that it stands for.
    folders: [(&'static str, &'a str); 2],
}

impl<'a> PathMap<'a> {
    pub fn new(sandbox: &'a Sandbox) -> Self {
        let folders = [("${NANO_HOME}", sandbox.home()), ("${NANO_TMPDIR}", sandbox.tmp().1)];
        Self { sandbox, folders }
    }

    /// Writes the workspace as `/workspace`, as every record does.
    pub(super) fn for_records(&self, text: &str) -> String {
        self.sandbox.to_virtual_paths(text)
    }

    pub(super) fn for_cassette(&self, text: &str) -> String {
        // A model also writes `/tmp` without meaning TMPDIR.
        let folders = self.folders.iter().filter(|(_, folder)| *folder != "/tmp");
        folders.fold(self.for_records(text), |text, (name, folder)| text.replace(folder, name))
    }

    pub(super) fn for_agent(&self, text: &str) -> String {
        let text = self.sandbox.to_real_paths(text);
        self.folders.iter().fold(text, |text, (name, folder)| text.replace(name, folder))
    }
}

/// The handles of a recording, each with the one that has taken its place in this run.
#[derive(Default)]
pub(super) struct HandleMap(Vec<(String, String)>);

impl HandleMap {
    /// Pairs up the handles in the recorded and in the new result of one call.
    pub fn learn(&mut self, recorded: &[String], current: &[String]) {
        for (old, new) in recorded.iter().zip(current).filter(|(old, new)| old != new) {
            self.0.retain(|(known, _)| known != old);
            self.0.push((old.clone(), new.clone()));
        }
        // A path can hold an id, and must be replaced before it.
        self.0.sort_by_key(|(old, _)| std::cmp::Reverse(old.len()));
    }

    pub fn apply(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                for (old, new) in &self.0 {
                    *text = replace_word(text, old, new);
                }
            }
            Value::Number(number) => {
                let found = self.0.iter().find(|(old, _)| *old == number.to_string());
                if let Some(new) = found.and_then(|(_, new)| new.parse().ok()) {
                    *number = new;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.apply(field)),
            Value::Null | Value::Bool(_) => {}
        }
    }
}

fn replace_word(text: &str, old: &str, new: &str) -> String {
    let mut replaced = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(old).filter(|_| !old.is_empty()) {
        let end = start + old.len();
        if !text[..start].ends_with(char::is_alphanumeric)
            && !text[end..].starts_with(char::is_alphanumeric)
        {
            replaced.extend([&text[done..start], new]);
            done = end;
        }
    }
    replaced + &text[done..]
}

/// Changes every string in `value`.
pub(crate) fn map_strings(value: &mut Value, change: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| map_strings(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| map_strings(field, change)),
        _ => {}
    }
}

/// Changes every text of a turn, apart from the turns of its subagents.
pub(super) fn map_turn(turn: &mut ScriptedTurn, change: &dyn Fn(&str) -> String) {
    turn.text = change(&turn.text);
    turn.items.iter_mut().for_each(|item| map_strings(item, change));
    for call in &mut turn.calls {
        call.input.values_mut().for_each(|field| map_strings(field, change));
        call.malformed.iter_mut().chain(&mut call.handles).for_each(|text| *text = change(text));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_handle_is_replaced_only_where_it_stands_whole() {
        let mut handles = HandleMap::default();
        let words = |words: [&str; 2]| words.map(str::to_owned);
        handles.learn(&words(["4711", "/a/4711.out"]), &words(["99", "/b/99.out"]));
        let mut input = json!({"id": 4711, "line": "kill 4711 47110; cat /a/4711.out", "n": 47});
        handles.apply(&mut input);
        assert_eq!(input, json!({"id": 99, "line": "kill 99 47110; cat /b/99.out", "n": 47}));
    }
}
