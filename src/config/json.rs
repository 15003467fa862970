//! Parses JSON that may have comments and trailing commas, keeping line numbers and repeated keys.

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};

use super::diagnostics::Diagnostics;
use crate::problem::Problem;

/// A JSON value with the line that it starts on.
pub(super) struct Node {
    pub line: Option<usize>,
    pub kind: NodeValue,
}

/// The type and content of a JSON value.
pub(super) enum NodeValue {
    Null,
    Bool(bool),
    /// The number as it is written in the file.
    Number(String),
    String(String),
    Array(Vec<Node>),
    Object(Vec<(String, Node)>),
}

/// Parses a file. A file with no value is read as an empty object.
pub(super) fn parse(text: &str, diagnostics: &Diagnostics) -> Result<Node, Problem> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &options).map_err(
        |error| {
            let kind = error.kind();
            let column = error.column_display();
            let rest = text.get(error.range().start..).unwrap_or_default();
            let message = match rest.starts_with("```") {
                true => "is a Markdown fence, which is not part of JSON; remove it".to_owned(),
                false => format!("is not valid JSON at column {column}: {kind}"),
            };
            diagnostics.problem(Some(error.line_display()), message)
        },
    )?;
    let newlines: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    Ok(match parsed.value {
        Some(value) => Node::of_ast(value, &newlines),
        None => Node { line: None, kind: NodeValue::Object(Vec::new()) },
    })
}

impl Node {
    fn of_ast(value: ast::Value<'_>, newlines: &[usize]) -> Self {
        let line = Some(newlines.partition_point(|&at| at < value.start()) + 1);
        let node = |value| Self::of_ast(value, newlines);
        let kind = match value {
            ast::Value::NullKeyword(_) => NodeValue::Null,
            ast::Value::BooleanLit(flag) => NodeValue::Bool(flag.value),
            ast::Value::NumberLit(number) => NodeValue::Number(number.value.to_owned()),
            ast::Value::StringLit(text) => NodeValue::String(text.value.into_owned()),
            ast::Value::Array(array) => {
                NodeValue::Array(array.elements.into_iter().map(node).collect())
            }
            ast::Value::Object(object) => {
                let fields = object.properties.into_iter();
                NodeValue::Object(
                    fields.map(|it| (it.name.into_string(), node(it.value))).collect(),
                )
            }
        };
        Self { line, kind }
    }

    pub fn of_value(value: &serde_json::Value) -> Self {
        use serde_json::Value;
        let kind = match value {
            Value::Null => NodeValue::Null,
            Value::Bool(flag) => NodeValue::Bool(*flag),
            Value::Number(number) => NodeValue::Number(number.to_string()),
            Value::String(text) => NodeValue::String(text.clone()),
            Value::Array(items) => NodeValue::Array(items.iter().map(Self::of_value).collect()),
            Value::Object(fields) => NodeValue::Object(
                fields.iter().map(|(key, value)| (key.clone(), Self::of_value(value))).collect(),
            ),
        };
        Self { line: None, kind }
    }

    /// The error for a value of the wrong type.
    pub fn mismatch(&self, name: &str, wanted: &str, diagnostics: &Diagnostics) -> Problem {
        let found = match self.kind {
            NodeValue::Null => "null",
            NodeValue::Bool(_) => "true or false",
            NodeValue::Number(_) => "a number",
            NodeValue::String(_) => "a string",
            NodeValue::Array(_) => "a list",
            NodeValue::Object(_) => "an object",
        };
        diagnostics.problem(self.line, format!("{name} must be {wanted}, not {found}"))
    }

    /// The fields of an object, without null values and keys that start with `//`.
    pub fn fields(
        &self,
        name: &str,
        diagnostics: &Diagnostics,
    ) -> Result<Vec<(&str, &Node)>, Problem> {
        match &self.kind {
            NodeValue::Object(fields) => Ok(fields
                .iter()
                .filter(|(key, value)| {
                    !key.starts_with("//") && !matches!(value.kind, NodeValue::Null)
                })
                .map(|(key, value)| (key.as_str(), value))
                .collect()),
            _ => Err(self.mismatch(name, "an object", diagnostics)),
        }
    }

    /// The items of a list. A single string is read as a list of one.
    pub fn items(&self, name: &str, diagnostics: &Diagnostics) -> Result<&[Node], Problem> {
        match &self.kind {
            NodeValue::Array(items) => Ok(items),
            NodeValue::String(_) => Ok(std::slice::from_ref(self)),
            _ => Err(self.mismatch(name, "a list", diagnostics)),
        }
    }

    /// The text of a string, a number or a boolean.
    pub fn text(&self, name: &str, diagnostics: &Diagnostics) -> Result<&str, Problem> {
        match &self.kind {
            NodeValue::String(text) | NodeValue::Number(text) => Ok(text),
            NodeValue::Bool(flag) => Ok(if *flag { "true" } else { "false" }),
            _ => Err(self.mismatch(name, "a string", diagnostics)),
        }
    }

    /// Text that will be passed to a process, and so must not contain NUL.
    pub fn argument(&self, name: &str, diagnostics: &Diagnostics) -> Result<String, Problem> {
        let text = self.text(name, diagnostics)?;
        if text.contains('\0') {
            return Err(diagnostics.problem(self.line, format!("{name} holds a NUL; remove it")));
        }
        Ok(text.to_owned())
    }

    pub fn arguments(&self, name: &str, diagnostics: &Diagnostics) -> Result<Vec<String>, Problem> {
        let each = format!("an item of {name}");
        self.items(name, diagnostics)?
            .iter()
            .map(|item| item.argument(&each, diagnostics))
            .collect()
    }

    /// The names and values of `env` or `headers`.
    pub fn pairs(
        &self,
        name: &str,
        diagnostics: &Diagnostics,
    ) -> Result<Vec<(String, String)>, Problem> {
        let pair = |(key, value): (&str, &Node)| {
            let shown = crate::text::one_line(key, 80);
            if key.is_empty() || key.contains(['=', '\0']) {
                let message = format!("`{shown}` cannot be a name in {name}; rename it");
                return Err(diagnostics.problem(value.line, message));
            }
            Ok((key.to_owned(), value.argument(&format!("`{shown}` in {name}"), diagnostics)?))
        };
        self.fields(name, diagnostics)?.into_iter().map(pair).collect()
    }

    pub fn flag(&self, name: &str, diagnostics: &Diagnostics) -> Result<bool, Problem> {
        let flag = self.text(name, diagnostics).ok().and_then(|text| text.parse().ok());
        flag.ok_or_else(|| self.mismatch(name, "true or false", diagnostics))
    }

    pub fn positive(&self, name: &str, diagnostics: &Diagnostics) -> Result<f64, Problem> {
        let number = self.text(name, diagnostics).ok().and_then(|text| text.parse::<f64>().ok());
        number.filter(|number| *number > 0.0).ok_or_else(|| {
            diagnostics.problem(self.line, format!("{name} must be a number above 0"))
        })
    }
}
