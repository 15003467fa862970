//! Settings as the words of a command line.

use std::sync::LazyLock;

use clap::Args;
use serde_json::Value;

use crate::model;

/// The flags for an object whose keys are long flags. Null, false and an empty list give none.
pub fn to_flags(settings: Value) -> Vec<String> {
    let Value::Object(settings) = settings else { return Vec::new() };
    let mut words = Vec::new();
    for (name, value) in settings {
        let flag = format!("--{name}");
        let values = if let Value::Array(values) = value { values } else { vec![value] };
        for value in values {
            match value {
                Value::Null | Value::Bool(false) => {}
                Value::Bool(true) => words.push(flag.clone()),
                // A URL can carry a password or a token. Without its flag, the key that is meant
                // for it would go to the vendor.
                Value::String(url) if url.contains("://") && url.contains(['@', '?']) => {
                    words.extend([flag.clone(), model::URL_PLACEHOLDER.to_owned()]);
                }
                Value::String(text) => words.extend([flag.clone(), text]),
                number => words.extend([flag.clone(), number.to_string()]),
            }
        }
    }
    words
}

/// The stored flags of a run, less those that choose a live model. A replay needs only these.
pub fn without_model_flags(flags: &[String]) -> Vec<String> {
    static MODEL_FLAGS: LazyLock<clap::Command> = LazyLock::new(|| {
        model::JudgeOptions::augment_args(model::Options::augment_args(clap::Command::new("run")))
    });
    let mut kept = Vec::new();
    let mut words = flags.iter();
    while let Some(word) = words.next() {
        let long = word.strip_prefix("--");
        match MODEL_FLAGS.get_arguments().find(|flag| long.is_some() && flag.get_long() == long) {
            Some(flag) if flag.get_action().takes_values() => _ = words.next(),
            Some(_) => {}
            None => kept.push(word.clone()),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_value_has_its_spelling() {
        let settings = json!({
            "model": "m", "effort": null, "offline": true, "keep": false, "max-turns": 3,
            "pass-env": ["A", "setup:B"], "allow-read": [], "api-base": "https://me:secret@host",
        });
        let flags = to_flags(settings);
        assert_eq!(
            flags.join(" "),
            "--model m --offline --max-turns 3 --pass-env A --pass-env setup:B --api-base URL"
        );
        assert_eq!(without_model_flags(&flags), flags[2..flags.len() - 2]);
    }
}
