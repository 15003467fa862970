//! Turns the parser's errors into messages that name the mistake and its fix.

use std::path::Path;

use super::Hints;
use crate::problem::Problem;
use crate::text;

pub const TOO_DEEP: &str = "is nested deeper than the limit of 128 levels; flatten it";
pub const ALIAS_BOMB: &str =
    "its aliases (`*name`) expand to far more than the file holds; write the values out";
pub const TAG: &str = "YAML reads a leading `!` as a tag and drops it; put the value in quotes";
pub const SECOND_DOCUMENT: &str = "holds a second YAML document after `---`; keep one to a file";

/// Explains a syntax error, or an error from the validation pass.
pub fn syntax(error: &serde_yaml::Error, source: &str, file: &Path) -> Problem {
    let error_text = error.to_string();
    let mut number = error.location().map(|at| at.line());
    let line = |number: Option<usize>| source.lines().nth(number?.checked_sub(1)?);
    let here = line(number).unwrap_or_default();
    let column = error.location().map_or(0, |at| at.column().saturating_sub(1));
    // The parser reports errors late. If it names the start of the construct that it was reading,
    // the mistake is there.
    let start = error_text.rsplit_once(", while ").and_then(|(_, context)| {
        context.split_once(" at line ")?.1.split(' ').next()?.parse::<usize>().ok()
    });
    let indentation = &here[..here.len() - here.trim_start().len()];

    let message = if error_text.contains(ALIAS_BOMB) || error_text.contains("repetition limit") {
        number = None;
        ALIAS_BOMB.to_owned()
    } else if error_text.contains("recursion limit") {
        TOO_DEEP.to_owned()
    } else if [TAG, SECOND_DOCUMENT, "is stated twice"].iter().any(|own| error_text.contains(own)) {
        without_position(&error_text).to_owned()
    } else if indentation.contains('\t') {
        "is indented with a tab, which YAML forbids; indent with spaces".to_owned()
    } else if here.trim_start().starts_with("```") {
        "is a Markdown fence, which is not part of YAML; remove it".to_owned()
    } else if let Some((at, cause)) = (source.lines().zip(1..=number.unwrap_or(0)))
        // An earlier line that starts with a no-break space may be valid text below `|`.
        .filter(|&(line, at)| Some(at) == number || line.contains(":\u{a0}"))
        .find_map(|(line, at)| Some((at, no_break_space(line)?)))
    {
        number = Some(at);
        cause.to_owned()
    } else if error_text.contains("control characters are not allowed") {
        number = source.lines().position(|line| line.contains(forbidden)).map(|index| index + 1);
        "holds a control character; remove it, or write it as an escape in double quotes".to_owned()
    } else if error_text.contains("while scanning a quoted scalar") {
        number = start.or(number);
        with_key(line(number), "a quote that opens here is never closed; close it")
    } else if error_text.contains("while parsing a quoted scalar") {
        with_key(Some(here), "a backslash starts an escape in double quotes; use single quotes")
    } else if error_text.contains("could not find expected ':'") {
        number = start.or(number);
        "this line is neither `key: value` nor indented below a key; add `: `, or indent it".into()
    } else if error_text.contains("found unexpected ':'") {
        with_key(Some(here), "a key inside `{` or `[` has no value; give it one, or remove it")
    } else if let Some(cause) = special_start(here, column, &error_text) {
        with_key(Some(here), &cause)
    } else if error_text.contains("mapping values are not allowed") {
        let before: String = here.chars().take(column).collect();
        if before.contains(": ") {
            with_key(
                Some(here),
                "an unquoted `: ` starts a map; put the value in quotes, or below `|`",
            )
        } else {
            "this key is indented below a value, or the line above lacks its `: `; line it up, \
             or put text that holds `: ` below `|`"
                .to_owned()
        }
    } else if error_text.contains("while parsing a flow") {
        number = start.or(number);
        let cause = "a `[` or `{` here is not closed, or an item in it needs quotes or a comma";
        with_key(line(number), cause)
    } else if error_text.contains("while parsing a block") {
        "this line does not line up with the keys or items above it; check its indentation".into()
    } else {
        format!("is not valid YAML: {error_text}")
    };
    Problem::new(file, message).at_line(number)
}

/// Explains a no-break space where YAML needs a plain one, as in text copied from a web page.
fn no_break_space(line: &str) -> Option<&'static str> {
    if line.trim_start().starts_with("-\u{a0}") {
        return Some("has a no-break space after its dash; put a plain space there");
    }
    let rest = line.trim_start_matches([' ', '-']);
    if rest.starts_with('\u{a0}') {
        return Some("is indented with a no-break space; indent with plain spaces");
    }
    let (_, value) = rest.split_once(':')?;
    value
        .starts_with('\u{a0}')
        .then_some("has a no-break space after its colon; put a plain space there")
}

fn forbidden(c: char) -> bool {
    c.is_control() && !matches!(c, '\t' | '\r' | '\u{85}')
}

/// Explains a value that starts with a character that has a special meaning in YAML.
fn special_start(line: &str, column: usize, error_text: &str) -> Option<String> {
    let value = line.split_once(": ").map_or(line, |(_, value)| value).trim_start();
    let value = value.strip_prefix("- ").unwrap_or(value);
    let first = if error_text.contains("unknown anchor") || error_text.contains("an alias") {
        '*'
    } else if error_text.contains(" tag") {
        '!'
    } else if error_text.contains("cannot start any token") {
        line.chars().nth(column)?
    } else {
        value.chars().next()?
    };
    let past_start =
        line.chars().take(column).map(char::len_utf8).sum::<usize>() > line.len() - value.len();
    let meaning = match first {
        '!' => return Some(TAG.to_owned()),
        '*' => "an alias",
        '&' => "an anchor",
        '`' | '@' | '%' => "reserved",
        '[' if past_start && !error_text.contains("flow") => "a list",
        '{' if past_start && !error_text.contains("flow") => "a map",
        '"' | '\'' if past_start => {
            return Some(
                "text follows the closing quote; quote the whole value, or put it below `|`".into(),
            );
        }
        '|' | '>' if past_start => {
            return Some(format!("text after `{first}` starts on the next line; move it there"));
        }
        _ => return None,
    };
    Some(format!("YAML reads a leading `{first}` as {meaning}; put the value in quotes"))
}

/// Prefixes `message` with the key that the line starts with, if there is one.
fn with_key(line: Option<&str>, message: &str) -> String {
    let key = line.and_then(|line| line.trim_start_matches([' ', '-']).split_once(": "));
    match key {
        Some((key, _)) if key.chars().all(|c| c.is_alphanumeric() || c == '_') => {
            format!("{key}: {message}")
        }
        _ => message.to_owned(),
    }
}

/// Explains valid YAML that does not match the expected type.
pub fn content(error: &serde_yaml::Error, source: &str, file: &Path, hints: Hints<'_>) -> Problem {
    let error_text = error.to_string();
    let error_text = without_position(&error_text);
    let number = error.location().map(|at| at.line());
    let line = number.and_then(|number| source.lines().nth(number.checked_sub(1)?));
    let message = (line.and_then(no_break_space).map(str::to_owned))
        .or_else(|| unknown(error_text, "unknown field `", "key", hints))
        .or_else(|| unknown(error_text, "unknown variant `", "value", &[]))
        .or_else(|| wrong_type(error_text, line?))
        .unwrap_or_else(|| error_text.replace("missing field", "missing key"));
    Problem::new(file, text::clip(&message, 1000)).at_line(number)
}

fn without_position(error_text: &str) -> &str {
    match error_text.rsplit_once(" at line ") {
        Some((message, position)) if position.split(' ').count() == 3 => message,
        _ => error_text,
    }
}

fn unknown(error_text: &str, marker: &str, noun: &str, hints: Hints<'_>) -> Option<String> {
    let (path, rest) = error_text.split_once(marker)?;
    let (name, known) = rest.rsplit_once("`, expected ")?;
    let known: Vec<&str> = known.split('`').skip(1).step_by(2).collect();
    let key = format!("{path}{name}");
    let fix = if let Some((_, fix)) = hints.iter().find(|(keys, _)| keys.contains(&key.as_str())) {
        (*fix).to_owned()
    } else if name.contains('\u{a0}') {
        "it holds a no-break space, so type it again".to_owned()
    } else if name == "<<" {
        "merge keys are not read, so write the keys out".to_owned()
    } else if name.contains(':') {
        "put a space after the colon".to_owned()
    } else if let Some(nearest) = text::nearest(name, known.iter().copied()) {
        format!("did you mean `{nearest}`?")
    } else {
        format!("use one of {}", known.join(", "))
    };
    Some(format!("{path}unknown {noun} `{}`; {fix}", text::one_line(name, 60)))
}

fn wrong_type(error_text: &str, line: &str) -> Option<String> {
    let (path, rest) = error_text.split_once("invalid type: ")?;
    let (found, expected) = rest.rsplit_once(", expected ")?;
    let wants_text = expected == "a string" || expected.starts_with("text");
    let expected = match expected {
        "a string" => "text",
        "a sequence" => "a list",
        _ if expected.starts_with("struct ") => "a map of `key: value` lines",
        _ => expected,
    };
    let (found, fix) = match found {
        "map" if wants_text && line.contains(": ") && !line.contains('{') => {
            ("a map".into(), "; an unquoted `: ` starts a map, so put the text in quotes")
        }
        "map" if wants_text => ("a map".into(), "; put the text in quotes, or below `|`"),
        "sequence" if wants_text => ("a list".into(), "; put the text in quotes, or below `|`"),
        "map" => ("a map".into(), ""),
        "sequence" => ("a list".into(), ""),
        "unit value" => ("nothing".into(), ""),
        _ if path.is_empty() && line.contains(':') && !line.contains(": ") => {
            ("text".into(), "; put a space after each colon")
        }
        _ => (text::one_line(&found.replacen("string ", "the text ", 1), 80), ""),
    };
    Some(format!("{path}expected {expected}, found {found}{fix}"))
}
