//! Reads the cases of an `evals.json` or a trigger set, in the spellings that people use.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::import::destination::prompt;

const CASE_LISTS: [&str; 6] = ["evals", "cases", "test_cases", "tests", "queries", "scenarios"];
const PROMPTS: [&str; 5] = ["prompt", "query", "question", "input", "user_prompt"];
const EXPECTED: [&str; 3] = ["expected_output", "ground_truth", "expected"];
#[rustfmt::skip]
const ASSERTIONS: [&str; 8] = [
    "assertions", "expectations", "expected_behavior", "expected_behaviors", "checks", "criteria",
    "success_criteria", "rubric",
];
const ASSERTION_TEXTS: [&str; 5] = ["text", "description", "assertion", "criterion", "check"];
const NAMES: [&str; 3] = ["id", "name", "eval_name"];
/// Keys that only explain a file or a case to people.
#[rustfmt::skip]
const REMARKS: [&str; 11] = [
    "description", "rationale", "reason", "trap", "notes", "note", "comment", "category", "tags",
    "version", "$schema",
];

/// The content of one file of cases.
pub struct CaseFile {
    pub skill_name: Option<String>,
    /// For each case, what to call it, and the case or why it is not one.
    pub cases: Vec<(String, Result<Case, String>)>,
    /// The keys that have a value and were not understood.
    pub unread_keys: BTreeSet<String>,
}

/// One prompt, with what is expected of the agent.
pub struct Case {
    pub prompt: String,
    pub expected: Option<String>,
    pub assertions: Vec<Assertion>,
    pub inputs: Vec<Input>,
    pub trigger: Trigger,
}

/// One statement that should be true of the agent's work.
pub struct Assertion {
    pub name: Option<String>,
    pub text: String,
}

/// A file that the agent starts with. Without `content`, it is on disk.
pub struct Input {
    pub path: String,
    pub content: Option<String>,
}

/// Whether the agent should load the skill.
#[derive(PartialEq)]
pub enum Trigger {
    Expected,
    Forbidden,
    /// The skill of this name should be loaded.
    Named(String),
}

impl CaseFile {
    /// `None` if the document holds no list of cases.
    pub fn of(document: Value) -> Option<Self> {
        let mut file = Self { skill_name: None, cases: Vec::new(), unread_keys: BTreeSet::new() };
        let cases = match document {
            Value::Array(cases) => cases,
            Value::Object(mut keys) => {
                file.skill_name =
                    take_texts(&mut keys, &["skill_name", "skill"]).into_iter().next();
                let lists = take(&mut keys, &CASE_LISTS, Value::is_array);
                lists.first()?;
                file.note_unread(keys);
                lists.into_iter().flat_map(items).collect()
            }
            _ => return None,
        };
        for (number, case) in (1..).zip(cases) {
            let read = file.read_case(case, number);
            file.cases.push(read);
        }
        Some(file)
    }

    fn read_case(&mut self, case: Value, number: usize) -> (String, Result<Case, String>) {
        let Value::Object(mut keys) = case else {
            return (number.to_string(), Err("it is not an object with a `prompt`".to_owned()));
        };
        let mut names = take_texts(&mut keys, &NAMES);
        names.dedup();
        let name = if names.is_empty() { number.to_string() } else { names.join("-") };
        let case = Case::take(&mut keys);
        if case.is_ok() {
            self.note_unread(keys);
        }
        (name, case)
    }

    fn note_unread(&mut self, keys: Map<String, Value>) {
        let unread = keys.into_iter().filter(|(key, value)| {
            !is_empty(value) && !REMARKS.contains(&&**key) && !key.starts_with('_')
        });
        self.unread_keys.extend(unread.map(|(key, _)| key));
    }
}

impl Case {
    /// Removes from `keys` all that it understands.
    fn take(keys: &mut Map<String, Value>) -> Result<Self, String> {
        let prompt = PROMPTS.iter().find_map(|key| take_texts(keys, &[key]).pop());
        let prompt = prompt.ok_or("it has no `prompt` that is text")?;
        let expected = take(keys, &EXPECTED, |value| !is_empty(value));
        let expected = Vec::from_iter(expected.into_iter().map(as_text)).join("\n\n");
        let assertions = take(keys, &ASSERTIONS, |_| true).into_iter().flat_map(items);
        let inputs = take(keys, &["files", "input_files"], |_| true).into_iter().flat_map(inputs);
        let is_name = |value: &Value| value.is_null() || value.is_string();
        let skill = take(keys, &["expected_skill"], is_name).pop();
        let trigger = match (keys.remove("should_trigger").map(as_text).as_deref(), skill) {
            (Some("false"), _) | (None, Some(Value::Null)) => Trigger::Forbidden,
            (None, Some(Value::String(name))) => Trigger::Named(name),
            (Some("true") | None, _) => Trigger::Expected,
            (Some(_), _) => return Err("its `should_trigger` is neither true nor false".to_owned()),
        };
        Ok(Self {
            prompt,
            expected: Some(expected).filter(|text| !text.is_empty()),
            assertions: assertions.filter(|value| !is_empty(value)).map(Assertion::of).collect(),
            inputs: inputs.collect::<Result<_, _>>()?,
            trigger,
        })
    }
}

impl Assertion {
    /// Typed assertions share no vocabulary, so the judge is given all their keys to read.
    fn of(value: Value) -> Self {
        let Value::Object(mut keys) = value else {
            return Self { name: None, text: as_text(value) };
        };
        let mut texts = take_texts(&mut keys, &ASSERTION_TEXTS);
        let id = take_texts(&mut keys, &["id"]).pop();
        let name = take_texts(&mut keys, &["name"]).pop();
        keys.retain(|_, value| !is_empty(value));
        if texts.is_empty() {
            texts.extend(name.clone());
        }
        if !keys.is_empty() {
            texts.push(format!("The work meets this check: {}", Value::Object(keys)));
        }
        Self { name: name.or(id), text: texts.join("\n") }
    }
}

fn inputs(files: Value) -> Vec<Result<Input, String>> {
    let one = |path: Option<&Value>, content: Option<&Value>| {
        let path = path.and_then(Value::as_str).ok_or("an entry of its `files` names no path")?;
        let content = content.filter(|content| !content.is_null()).map(|content| match content {
            Value::String(text) => text.clone(),
            other => format!("{other:#}\n"),
        });
        Ok(Input { path: path.trim().replace('\\', "/"), content })
    };
    match files {
        Value::Object(by_path) if !by_path.contains_key("path") => by_path
            .iter()
            .map(|(path, content)| one(Some(&path[..].into()), Some(content)))
            .collect(),
        files => {
            Vec::from_iter(items(files).iter().filter(|it| !is_empty(it)).map(
                |entry| match entry {
                    Value::Object(keys) => {
                        one(keys.get("path").or(keys.get("name")), keys.get("content"))
                    }
                    path => one(Some(path), None),
                },
            ))
        }
    }
}

/// Removes those of `names` whose value is `wanted`, and gives the values.
fn take(keys: &mut Map<String, Value>, names: &[&str], wanted: fn(&Value) -> bool) -> Vec<Value> {
    let one = |name: &&str| keys.get(*name).is_some_and(wanted).then(|| keys.shift_remove(*name));
    names.iter().filter_map(one).flatten().collect()
}

fn take_texts(keys: &mut Map<String, Value>, names: &[&str]) -> Vec<String> {
    let is_text = |value: &Value| (value.is_string() || value.is_number()) && !is_empty(value);
    take(keys, names, is_text).into_iter().map(as_text).collect()
}

/// A list's items, or else the one value.
fn items(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { vec![value] }
}

fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => prompt(&text),
        other => other.to_string(),
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => {
            text.trim_matches(|c: char| c.is_whitespace() || c == '\0').is_empty()
        }
        Value::Array(items) => items.is_empty(),
        Value::Object(keys) => keys.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
