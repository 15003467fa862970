//! Finding tests in a JUnit report by the names that people and runners give them.
//!
//! Names are compared as lists of words, so `tests/test_a.py::Cart::test_x`, `Cart.test_x` and
//! `test_x` all find the test `test_x` of the class `tests.test_a.Cart`.

use std::collections::HashMap;

use super::junit::TestCase;
use crate::record::{TestStatus, wire_name};
use crate::text;

/// How many words of its class, suites or file may come before a test's name.
const MAX_QUALIFIERS: usize = 24;

/// Describes the first wanted test that is missing or did not pass. If a name matches several
/// tests, all of them must pass. An expected failure is left to [`xfailed`].
pub fn unmet(wanted: &[String], tests: &[TestCase]) -> Option<String> {
    let mut unmet = (wanted.iter().zip(statuses(wanted, tests)))
        .filter(|(_, status)| !matches!(status, Some(TestStatus::Passed | TestStatus::Xfailed)));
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

/// The wanted tests that are marked as expected to fail, and did. The code under test can set that
/// mark, so it counts only if the control run agrees.
pub fn xfailed(wanted: &[String], tests: &[TestCase]) -> Vec<String> {
    let all = wanted.iter().zip(statuses(wanted, tests));
    all.filter(|(_, status)| *status == Some(TestStatus::Xfailed)).map(|it| it.0.clone()).collect()
}

/// The worst status among the tests that each name matches.
fn statuses(wanted: &[String], tests: &[TestCase]) -> Vec<Option<TestStatus>> {
    if wanted.is_empty() {
        return Vec::new();
    }
    let keys: Vec<_> = wanted.iter().map(|name| key(&from_unittest(name))).collect();
    let mut found: HashMap<&str, Option<TestStatus>> =
        keys.iter().map(|key| (&**key, None)).collect();
    for test in tests {
        for_each_key(test, |key| match found.get_mut(key) {
            Some(Some(TestStatus::Xfailed)) if test.status == TestStatus::Passed => {}
            Some(status @ (None | Some(TestStatus::Passed | TestStatus::Xfailed))) => {
                *status = Some(test.status);
            }
            _ => {}
        });
    }
    keys.iter().map(|key| found[&**key]).collect()
}

/// Calls `visit` with the key of every name that refers to this test.
fn for_each_key(test: &TestCase, mut visit: impl FnMut(&str)) {
    let mut visit = |key: &str| {
        visit(key);
        // With no parameters, a name stands for all the cases of its test.
        if let Some((bare, parameters)) = key.split_once('[') {
            visit(bare.trim_end());
            // SWE-bench's lists cut a name at its first space, as in `test_parse[log(a`.
            if let Some(space) = parameters.find(char::is_whitespace) {
                visit(&key[..=bare.len() + space]);
            }
        }
    };
    let name = key(&test.name);
    let mut with_ends_of = |qualifiers: &str| {
        let whole = format!("{qualifiers} {name}");
        let spaces = whole[..=qualifiers.len()].rmatch_indices(' ').take(MAX_QUALIFIERS);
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
    let separators: &[&str] =
        if test.class == test.name { &[" "] } else { &["::", " > ", " › "] };
    for (at, separator) in
        separators.iter().flat_map(|separator| head.rmatch_indices(separator).take(MAX_QUALIFIERS))
    {
        visit(&key(&test.name[at + separator.len()..]));
    }
}

/// The words of a name with one space between them, and then its `[parameters]` as they are.
fn key(name: &str) -> String {
    let (head, parameters) = name.split_at(name.find('[').unwrap_or(name.len()));
    let head = head.replace(".py::", "::");
    let is_separator = |c: char| c.is_whitespace() || "./:#›".contains(c);
    let words =
        head.trim_end_matches("()").split(is_separator).filter(|word| !["", ">"].contains(word));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runners::TestResult;

    #[test]
    fn a_collected_test_is_found_by_its_own_name_and_by_any_end_of_its_path() {
        for (collected, names) in [
            ("tests.test_a.Cart.test_x", "test_x, Cart.test_x, test_a.Cart::test_x"),
            ("tests.test_a.Cart.test_x[n=1.5]", "test_x, test_x (tests.test_a.Cart)"),
            ("tests/test_a.py::Cart::test_x", "test_x, Cart.test_x, tests/test_a.py::Cart::test_x"),
            ("cart::TestTotal/edge", "TestTotal/edge, cart.TestTotal/edge"),
            ("TestTotal/v1.2", "TestTotal/v1.2"),
            ("cart > costs 1.5", "costs 1.5, cart > costs 1.5"),
            ("tax::tests::rounds", "rounds, tax::tests::rounds"),
        ] {
            let result = TestResult::new(collected.to_owned(), None, TestStatus::Passed);
            let tests = [TestCase::from_result(&result)];
            let names = Vec::from_iter(names.split(", ").map(str::to_owned));
            assert_eq!(unmet(&names, &tests), None, "{collected}");
            assert!(unmet(&["Other.test_x".to_owned()], &tests).is_some(), "{collected}");
        }
    }

    #[test]
    fn each_spelling_of_a_test_name_gives_the_same_words() {
        for (name, expected) in [
            ("tests/test_a.py::Cart::test_x", "tests test_a Cart test_x"),
            ("test_x (shop.Cart)", "shop Cart test_x"),
            ("test_x (shop.Cart.test_x)", "shop Cart test_x"),
            ("Cart#adds()", "Cart adds"),
            ("cart > adds", "cart adds"),
            ("Cart.test_x[a.b/c]", "Cart test_x[a.b/c]"),
        ] {
            assert_eq!(key(&from_unittest(name)), expected, "{name}");
        }
    }
}
