//! Finding tests in a JUnit report by the names that people and runners give them.
//!
//! Names are compared as lists of words, so `tests/test_a.py::Cart::test_x`, `Cart.test_x` and
//! `test_x` all find the test `test_x` of the class `tests.test_a.Cart`.

use std::collections::HashMap;

use super::junit::Test;
use crate::record::{TestStatus, wire_name};
use crate::text;

/// How many words of its class, suites or file may stand before a test's name.
const MOST_QUALIFIERS: usize = 24;

/// What is wrong with the first wanted test that is missing or did not pass. A name that several
/// tests answer to needs them all to pass.
pub fn unmet(wanted: &[String], tests: &[Test]) -> Option<String> {
    if wanted.is_empty() {
        return None;
    }
    let keys: Vec<_> = wanted.iter().map(|name| key(&from_unittest(name))).collect();
    let mut found: HashMap<&str, Option<TestStatus>> =
        keys.iter().map(|key| (&**key, None)).collect();
    for test in tests {
        for_each_key(test, |key| {
            if let Some(status @ (None | Some(TestStatus::Passed))) = found.get_mut(key) {
                *status = Some(test.status);
            }
        });
    }
    let statuses = wanted.iter().zip(keys.iter().map(|key| found[&**key]));
    let mut unmet = statuses.filter(|(_, status)| *status != Some(TestStatus::Passed));
    let first = match unmet.next()? {
        (name, Some(status)) => format!("{name} must pass and was {}", wire_name(status)),
        (name, None) => {
            let own_name = name.rsplit("::").next().unwrap_or(name);
            let near = text::nearest(own_name, tests.iter().take(5000).map(|test| &*test.name));
            let hint = near.map(|near| format!(" (the nearest is {near})")).unwrap_or_default();
            format!("{name} must pass and is not in the report{hint}")
        }
    };
    Some(match unmet.count() {
        0 => first,
        more => format!("{first}, and {more} more of `must_pass` did not pass"),
    })
}

fn for_each_key(test: &Test, mut visit: impl FnMut(&str)) {
    let mut visit = |key: &str| {
        visit(key);
        // With no parameters, a name stands for all the cases of its test.
        if let Some((bare, _)) = key.split_once('[') {
            visit(bare.trim_end());
        }
    };
    let name = key(&test.name);
    let mut with_ends_of = |qualifiers: &str| {
        let whole = format!("{qualifiers} {name}");
        let spaces = whole[..=qualifiers.len()].rmatch_indices(' ').take(MOST_QUALIFIERS);
        spaces.for_each(|(at, _)| visit(&whole[at + 1..]));
        visit(&whole);
    };
    let class = if test.has_class() { key(&test.class) } else { String::new() };
    let suites = key(&test.suites);
    with_ends_of(&class);
    with_ends_of(&suites);
    with_ends_of(format!("{} {suites}", key(&test.file)).trim());
    // Where the name holds its own path, its last parts name the test too.
    let head = test.name.split('[').next().unwrap_or_default();
    let joints: &[&str] = if test.class == test.name { &[" "] } else { &["::", " > ", " › "] };
    for (at, joint) in
        joints.iter().flat_map(|joint| head.rmatch_indices(joint).take(MOST_QUALIFIERS))
    {
        visit(&key(&test.name[at + joint.len()..]));
    }
}

/// The words of a name with one space between them, and then its `[parameters]` as they are.
fn key(name: &str) -> String {
    let (head, parameters) = name.split_at(name.find('[').unwrap_or(name.len()));
    let head = head.replace(".py::", "::");
    let is_joint = |c: char| c.is_whitespace() || "./:#›".contains(c);
    let words =
        head.trim_end_matches("()").split(is_joint).filter(|word| !["", ">"].contains(word));
    words.collect::<Vec<_>>().join(" ") + parameters
}

/// unittest prints `test_x (module.Class)`, and since Python 3.11 `test_x (module.Class.test_x)`.
fn from_unittest(name: &str) -> String {
    let parts = name.strip_suffix(')').and_then(|name| name.split_once(" ("));
    match parts {
        Some((test, class))
            if test.starts_with("test") && class.contains('.') && !test.contains(' ') =>
        {
            format!("{}.{test}", class.strip_suffix(&format!(".{test}")).unwrap_or(class))
        }
        _ => name.to_owned(),
    }
}
