//! Reading a Dockerfile, and expanding its variables.

use crate::image::plan_for_fuzzing;

/// The input is a Dockerfile, then the value of a variable, and then text in quotes.
pub fn run(text: &str) {
    plan_for_fuzzing(text);
    let line = text.replace(['\n', '\r'], " ");
    plan_for_fuzzing(&format!("FROM a\nENV A=a\nENV B {line}\nRUN b"));
    let quoted = line.replace('\'', r"'\''");
    let steps = plan_for_fuzzing(&format!("FROM a\nENV A='{quoted}'\nENV B=\"${{C:-$A}}\"\nRUN b"));
    let steps: serde_json::Value =
        serde_json::from_str(&steps.expect("any text can be quoted")).unwrap();
    assert_eq!(steps[0]["Run"]["env"]["B"], line);
}
