//! JSON as people write it, with the line of each value and with repeated keys kept.

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};

use super::notes::Notes;
use crate::problem::Problem;

pub(super) struct Node {
    pub line: Option<usize>,
    pub kind: Kind,
}

pub(super) enum Kind {
    Null,
    Bool(bool),
    /// As written.
    Number(String),
    String(String),
    Array(Vec<Node>),
    Object(Vec<(String, Node)>),
}

/// A file with no value in it is an empty object.
pub(super) fn parse(text: &str, notes: &Notes) -> Result<Node, Problem> {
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
            let (kind, column) = (error.kind(), error.column_display());
            let rest = text.get(error.range().start..).unwrap_or_default();
            let message = match rest.starts_with("```") {
                true => "is a Markdown fence, which is no part of JSON; remove it".to_owned(),
                false => format!("is not valid JSON at column {column}: {kind}"),
            };
            notes.problem(Some(error.line_display()), message)
        },
    )?;
    let newlines: Vec<usize> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    Ok(match parsed.value {
        Some(value) => Node::of_ast(value, &newlines),
        None => Node { line: None, kind: Kind::Object(Vec::new()) },
    })
}

impl Node {
    fn of_ast(value: ast::Value<'_>, newlines: &[usize]) -> Self {
        let line = Some(newlines.partition_point(|&at| at < value.start()) + 1);
        let node = |value| Self::of_ast(value, newlines);
        let kind = match value {
            ast::Value::NullKeyword(_) => Kind::Null,
            ast::Value::BooleanLit(flag) => Kind::Bool(flag.value),
            ast::Value::NumberLit(number) => Kind::Number(number.value.to_owned()),
            ast::Value::StringLit(text) => Kind::String(text.value.into_owned()),
            ast::Value::Array(array) => Kind::Array(array.elements.into_iter().map(node).collect()),
            ast::Value::Object(object) => {
                let fields = object.properties.into_iter();
                Kind::Object(fields.map(|it| (it.name.into_string(), node(it.value))).collect())
            }
        };
        Self { line, kind }
    }

    pub fn of_value(value: &serde_json::Value) -> Self {
        use serde_json::Value;
        let kind = match value {
            Value::Null => Kind::Null,
            Value::Bool(flag) => Kind::Bool(*flag),
            Value::Number(number) => Kind::Number(number.to_string()),
            Value::String(text) => Kind::String(text.clone()),
            Value::Array(items) => Kind::Array(items.iter().map(Self::of_value).collect()),
            Value::Object(fields) => Kind::Object(
                fields.iter().map(|(key, value)| (key.clone(), Self::of_value(value))).collect(),
            ),
        };
        Self { line: None, kind }
    }

    pub fn mismatch(&self, name: &str, wanted: &str, notes: &Notes) -> Problem {
        let found = match self.kind {
            Kind::Null => "null",
            Kind::Bool(_) => "true or false",
            Kind::Number(_) => "a number",
            Kind::String(_) => "a string",
            Kind::Array(_) => "a list",
            Kind::Object(_) => "an object",
        };
        notes.problem(self.line, format!("{name} must be {wanted}, not {found}"))
    }

    /// Leaves out fields that are null, and those whose key marks them as a comment.
    pub fn fields(&self, name: &str, notes: &Notes) -> Result<Vec<(&str, &Node)>, Problem> {
        match &self.kind {
            Kind::Object(fields) => Ok(fields
                .iter()
                .filter(|(key, value)| !key.starts_with("//") && !matches!(value.kind, Kind::Null))
                .map(|(key, value)| (key.as_str(), value))
                .collect()),
            _ => Err(self.mismatch(name, "an object", notes)),
        }
    }

    /// A lone string stands for a list of one.
    pub fn items(&self, name: &str, notes: &Notes) -> Result<&[Node], Problem> {
        match &self.kind {
            Kind::Array(items) => Ok(items),
            Kind::String(_) => Ok(std::slice::from_ref(self)),
            _ => Err(self.mismatch(name, "a list", notes)),
        }
    }

    /// A number, `true` and `false` stand for their text.
    pub fn text(&self, name: &str, notes: &Notes) -> Result<&str, Problem> {
        match &self.kind {
            Kind::String(text) | Kind::Number(text) => Ok(text),
            Kind::Bool(flag) => Ok(if *flag { "true" } else { "false" }),
            _ => Err(self.mismatch(name, "a string", notes)),
        }
    }

    /// Text that will be handed to a process, and so cannot hold NUL.
    pub fn argument(&self, name: &str, notes: &Notes) -> Result<String, Problem> {
        let text = self.text(name, notes)?;
        if text.contains('\0') {
            return Err(notes.problem(self.line, format!("{name} holds a NUL; remove it")));
        }
        Ok(text.to_owned())
    }

    pub fn arguments(&self, name: &str, notes: &Notes) -> Result<Vec<String>, Problem> {
        let each = format!("an item of {name}");
        self.items(name, notes)?.iter().map(|item| item.argument(&each, notes)).collect()
    }

    /// The names and values of `env` or `headers`.
    pub fn pairs(&self, name: &str, notes: &Notes) -> Result<Vec<(String, String)>, Problem> {
        let pair = |(key, value): (&str, &Node)| {
            let shown = crate::text::one_line(key, 80);
            if key.is_empty() || key.contains(['=', '\0']) {
                let message = format!("`{shown}` cannot be a name in {name}; rename it");
                return Err(notes.problem(value.line, message));
            }
            Ok((key.to_owned(), value.argument(&format!("`{shown}` in {name}"), notes)?))
        };
        self.fields(name, notes)?.into_iter().map(pair).collect()
    }

    pub fn flag(&self, name: &str, notes: &Notes) -> Result<bool, Problem> {
        let flag = self.text(name, notes).ok().and_then(|text| text.parse().ok());
        flag.ok_or_else(|| self.mismatch(name, "true or false", notes))
    }

    pub fn positive(&self, name: &str, notes: &Notes) -> Result<f64, Problem> {
        let number = self.text(name, notes).ok().and_then(|text| text.parse::<f64>().ok());
        number
            .filter(|number| *number > 0.0)
            .ok_or_else(|| notes.problem(self.line, format!("{name} must be a number above 0")))
    }
}
