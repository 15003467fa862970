//! A call's input, read as leniently as is unambiguous. Unknown fields are ignored.

use serde_json::Value;

use crate::text::one_line;

const MAX_PATH: usize = 4096;

/// The JSON input of a tool call, with a typed reader for each kind of field.
#[derive(Clone, Copy)]
pub struct Input<'a>(pub &'a Value);

impl Input<'_> {
    pub fn text(self, field: &str) -> Result<String, String> {
        match &self.0[field] {
            Value::String(text) => Ok(text.clone()),
            Value::Null => Err(format!("`{field}` is required")),
            other => Err(invalid_value(field, "a string", other)),
        }
    }

    pub fn nonempty_text(self, field: &str) -> Result<String, String> {
        match self.text(field)? {
            text if text.is_empty() => Err(format!("`{field}` is empty")),
            text if text.contains('\0') => Err(format!("`{field}` holds a NUL character")),
            text => Ok(text),
        }
    }

    pub fn optional_text(self, field: &str) -> Result<Option<String>, String> {
        self.given(field).map(|_| self.nonempty_text(field)).transpose()
    }

    pub fn path(self, field: &str) -> Result<String, String> {
        match self.nonempty_text(field)? {
            path if path.len() > MAX_PATH => Err(format!("`{field}` is over {MAX_PATH} bytes")),
            path => Ok(path),
        }
    }

    /// The `path` at which a search or a listing starts. The default is the workspace.
    pub fn start(self) -> Result<String, String> {
        self.given("path").map_or_else(|| Ok(".".to_owned()), |_| self.path("path"))
    }

    pub fn number(self, field: &str) -> Result<Option<usize>, String> {
        let read = |value: &Value| {
            let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
            let whole = number.filter(|number| *number >= 0.0 && number.fract() == 0.0);
            whole
                .map(|it| it as usize)
                .ok_or_else(|| invalid_value(field, "a whole number from 0", value))
        };
        self.given(field).map(read).transpose()
    }

    pub fn flag(self, field: &str) -> Result<Option<bool>, String> {
        let read = |value: &Value| {
            let flag = value.as_bool().or_else(|| value.as_str()?.to_lowercase().parse().ok());
            flag.ok_or_else(|| invalid_value(field, "true or false", value))
        };
        self.given(field).map(read).transpose()
    }

    /// Models fill optional fields with `null` or `""`.
    fn given(&self, field: &str) -> Option<&Value> {
        Some(&self.0[field]).filter(|value| !value.is_null() && *value != "")
    }
}

/// The message for a field whose value is not what the tool expects.
pub fn invalid_value(field: &str, expected: &str, value: &Value) -> String {
    format!("`{field}` must be {expected}, not {}", one_line(&value.to_string(), 60))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_leniently_but_must_be_whole() {
        for (json, expected) in [
            ("3", Some(Some(3))),
            ("3.0", Some(Some(3))),
            (r#"" 3 ""#, Some(Some(3))),
            (r#""""#, Some(None)),
            ("null", Some(None)),
            ("-1", None),
            ("1.5", None),
        ] {
            let input: Value = serde_json::from_str(&format!(r#"{{"n": {json}}}"#)).unwrap();
            assert_eq!(Input(&input).number("n").ok(), expected, "{json}");
        }
    }
}
