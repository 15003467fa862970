//! Converting a tool's input schema to a form that the model APIs accept. A schema that they refuse
//! would fail every request, not only the calls of that tool.

use serde_json::{Map, Value, json};

use crate::text;

const MAX_SCHEMA_BYTES: usize = 64 << 10;
const MAX_BRANCHES: usize = 64;
const COMBINERS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// Converts a schema. `Err` says why the tool cannot be offered.
pub(super) fn for_models(schema: Map<String, Value>) -> Result<Value, String> {
    let mut schema = Value::Object(schema);
    if schema.to_string().len() > MAX_SCHEMA_BYTES {
        return Err(format!("its schema is over {}", text::size(MAX_SCHEMA_BYTES as u64)));
    }
    if schema["type"].as_str().is_some_and(|kind| kind != "object") {
        return Err("its input is not an object".into());
    }
    let (properties, required) = flatten(&schema);
    let valid = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    if let Some(name) =
        properties.keys().find(|it| !(1..=64).contains(&it.len()) || !it.chars().all(valid))
    {
        return Err(format!("APIs refuse the parameter name `{}`", text::one_line(name, 80)));
    }
    if let Some(root) = schema.as_object_mut() {
        let refused = ["$schema", "$ref", "not", "enum", "const", "required"];
        root.retain(|key, _| !refused.contains(&&**key) && !COMBINERS.contains(&&**key));
    }
    schema["type"] = "object".into();
    schema["properties"] = properties.into();
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    normalize(&mut schema);
    Ok(schema)
}

/// Returns the properties of the root and of the schemas that it combines or refers to, and the
/// names that are required in every alternative.
fn flatten(root: &Value) -> (Map<String, Value>, Vec<Value>) {
    let resolve = |part| target(root, part).unwrap_or(part);
    let branches =
        |key| resolve(root)[key].as_array().into_iter().flatten().take(MAX_BRANCHES).map(resolve);
    let required_by = |part: &Value| part["required"].as_array().cloned().unwrap_or_default();
    let always = || [root, resolve(root)].into_iter().chain(branches("allOf"));
    let alternatives = || branches("anyOf").chain(branches("oneOf"));

    // Branches often differ in one tag, and the model must see each of its values.
    let mut forms: Vec<(&String, Vec<&Value>)> = Vec::new();
    for part in always().chain(alternatives()) {
        for (name, form) in part["properties"].as_object().into_iter().flatten() {
            match forms.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) if known.contains(&form) => {}
                Some((_, known)) => known.push(form),
                None => forms.push((name, vec![form])),
            }
        }
    }
    let joined = |forms: Vec<&Value>| match forms[..] {
        [only] => only.clone(),
        _ => json!({"anyOf": forms}),
    };
    let properties = forms.into_iter().map(|(name, it)| (name.clone(), joined(it))).collect();
    let shared = alternatives().map(required_by).reduce(|mut shared, more| {
        shared.retain(|name| more.contains(name));
        shared
    });
    let mut required = Vec::new();
    for name in always().flat_map(required_by).chain(shared.unwrap_or_default()) {
        if name.is_string() && !required.contains(&name) {
            required.push(name);
        }
    }
    (properties, required)
}

/// Returns the schema that a local `$ref` points to.
fn target<'a>(root: &'a Value, part: &Value) -> Option<&'a Value> {
    root.pointer(part["$ref"].as_str()?.strip_prefix('#')?)
}

/// Drops the forms of early drafts that APIs refuse, and gives every array its `items`.
fn normalize(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|key, value| match key.as_str() {
        "required" => value.is_array(),
        "items" => !value.is_array(),
        "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        _ => true,
    });
    let is_array = |kind: &Value| {
        kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into()))
    };
    if schema.get("type").is_some_and(is_array) {
        schema.entry("items").or_insert_with(|| json!({}));
    }
    for (key, value) in schema {
        match (key.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(parts)) => {
                parts.values_mut().for_each(normalize);
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(parts)) => {
                parts.iter_mut().for_each(normalize);
            }
            ("items" | "additionalProperties", part) => normalize(part),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternatives_are_merged_into_one_object() {
        let schema = json!({"oneOf": [
            {"properties": {"op": {"const": "get"}}, "required": ["op"]},
            {"properties": {"op": {"const": "put"}, "ids": {"type": "array"}},
             "required": ["op", "ids"]},
        ]});
        let expected = json!({
            "type": "object",
            "properties": {
                "op": {"anyOf": [{"const": "get"}, {"const": "put"}]},
                "ids": {"type": "array", "items": {}},
            },
            "required": ["op"],
        });
        assert_eq!(for_models(schema.as_object().unwrap().clone()), Ok(expected));
    }
}
