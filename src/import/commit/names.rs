//! Finds the names that hidden tests use, and that an agent could only guess.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::diff;
use crate::import::selection::program_extension;

/// Shorter words are loop variables and the like.
const MIN_LENGTH: usize = 3;
/// Longer texts are data, and no name or message.
const MAX_LENGTH: usize = 200;

static STRING_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|`([^`]*)`| (?://|#) .*"#)
        .expect("a fixed pattern")
});

/// A test's own variable may have the name of one in the solution by chance.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(?:const|let mut|let|var|for|as) (\w+)|([\w, ]+) :=|^(\w+) = ")
        .expect("a fixed pattern")
});

static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+").expect("a fixed pattern"));

/// A line that only imports. In Go's list of imports, that is a path in quotes.
static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^(import|use|using|#include|from \S+ import) |^"[\w./-]+"$"#)
        .expect("a fixed pattern")
});

type Search<'a> = &'a dyn for<'t> Fn(&[&'t str]) -> Result<Vec<&'t str>, String>;

/// The parts of a commit in which names are looked for.
pub struct Texts<'a> {
    pub prompt: &'a str,
    pub test_patch: &'a str,
    pub source_patch: &'a str,
    /// The source files that the solution creates.
    pub new_files: Vec<&'a str>,
    pub absent_from_parent: Search<'a>,
}

/// The names, messages and modules that the solution introduces and the tests use, and that are in
/// neither the prompt nor the parent.
pub fn unknown(texts: &Texts<'_>) -> Result<Vec<String>, String> {
    let used = Used::by(added_code(texts.test_patch));
    let solution = Vec::from_iter(added_code(texts.source_patch)).join("\n");
    let in_solution: BTreeSet<_> = words(&solution).collect();
    // The old lines in the patches rule out the most common words, which spares a long search.
    let old_lines = diff::lines(texts.test_patch).chain(diff::lines(texts.source_patch));
    let old_lines = old_lines.filter(|line| line.sign != '+').map(|line| line.text);
    let known: BTreeSet<_> = old_lines.chain([texts.prompt]).flat_map(words).collect();
    let is_new = |name: &&str| used.names.contains(name) && !known.contains(name);

    // A name that neither the solution nor the tests can have defined is a library's.
    let added = added_code(texts.source_patch).chain(added_code(texts.test_patch));
    let in_paths = texts.new_files.iter().copied().flat_map(words);
    let own: BTreeSet<_> = added.flat_map(possible_definitions).chain(in_paths).collect();

    let names: Vec<_> = in_solution.intersection(&own).copied().filter(is_new).collect();
    let is_needed = |text: &&str| solution.contains(text) && !texts.prompt.contains(text);
    let messages: Vec<_> = used.messages.iter().copied().filter(is_needed).collect();
    let mut unknown = (texts.absent_from_parent)(&names)?;
    unknown.extend((texts.absent_from_parent)(&messages)?);
    for file in texts.new_files.iter().filter(|file| program_extension(file).is_some()) {
        let module = Path::new(file).file_stem().and_then(|stem| stem.to_str()).filter(is_new);
        if let Some(module) = module
            && !(texts.absent_from_parent)(&[module])?.is_empty()
        {
            unknown.push(file);
        }
    }
    Ok(unknown.into_iter().map(str::to_owned).collect())
}

/// The prompt, with a last paragraph that lists `names`.
pub fn added_to(prompt: &str, names: &[String]) -> String {
    if names.is_empty() {
        return prompt.to_owned();
    }
    let list = names.join("`, `");
    format!("{prompt}\n\nThe tests use these new names and texts, so spell them exactly: `{list}`.")
}

/// What some lines of tests refer to.
#[derive(Default)]
struct Used<'a> {
    names: BTreeSet<&'a str>,
    /// Strings of several words.
    messages: BTreeSet<&'a str>,
}

impl<'a> Used<'a> {
    fn by(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut used = Self::default();
        let mut variables = BTreeSet::new();
        let mut members = BTreeSet::new();
        for line in lines {
            for code in STRING_OR_COMMENT.split(line) {
                used.names.extend(words(code));
                variables.extend(VARIABLE.captures_iter(code).filter_map(group).flat_map(words));
                members.extend(code.split('.').skip(1).filter_map(|rest| all_words(rest).next()));
            }
            for string in STRING_OR_COMMENT.captures_iter(line).filter_map(group) {
                if !string.trim().contains(' ') {
                    used.names.extend(words(string));
                } else if string.len() <= MAX_LENGTH && words(string).next().is_some() {
                    used.messages.insert(string.trim());
                }
            }
        }
        used.names.retain(|name| !variables.contains(name) || members.contains(name));
        used
    }
}

/// The words of a line, without those that it only imports or reads, as in `reflect.ValueOf(x)`.
fn possible_definitions(line: &str) -> Vec<&str> {
    if IMPORT.is_match(line) && !line.contains(" as ") {
        return Vec::new();
    }
    let mut found = Vec::new();
    for code in STRING_OR_COMMENT.split(line) {
        let may_define =
            |word: &regex::Match<'_>| !is_reference(&code[..word.start()], &code[word.end()..]);
        found.extend(WORD.find_iter(code).filter(may_define).map(|word| word.as_str()));
    }
    found.extend(STRING_OR_COMMENT.captures_iter(line).filter_map(group).flat_map(words));
    found
}

/// Whether the word between these texts is part of a path such as `a.b` or `a::b` that is only read.
fn is_reference(before: &str, after: &str) -> bool {
    let is_path = |it: &&str| before.ends_with(*it) || after.starts_with(*it);
    let is_own = ["self.", "this.", ".."].iter().any(|it| before.ends_with(it));
    let is_assigned =
        after.trim_start().strip_prefix('=').is_some_and(|it| !it.starts_with(['=', '>']));
    // Ruby writes `def self.name`, and Lua `function M.name`.
    let is_declared =
        ["def ", "function "].iter().any(|it| before.starts_with(it)) && !before.contains('(');
    [".", "::"].iter().any(is_path) && !(is_own || is_assigned || is_declared)
}

/// The text of the group that matched, if one did.
fn group(found: regex::Captures<'_>) -> Option<&str> {
    found.iter().skip(1).flatten().next().map(|group| group.as_str())
}

fn added_code(patch: &str) -> impl Iterator<Item = &str> {
    diff::lines(patch).filter(|line| line.sign == '+' && !line.is_comment).map(|line| line.text)
}

fn all_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

/// The words that could be names.
fn words(text: &str) -> impl Iterator<Item = &str> {
    all_words(text).filter(|word| {
        (MIN_LENGTH..=MAX_LENGTH).contains(&word.len()) && !word.starts_with(char::is_numeric)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(code: &str) -> String {
        format!("diff --git a/a.go b/a.go\n@@ -0,0 +1 @@\n+{}\n", code.replace('\n', "\n+"))
    }

    #[test]
    fn a_name_is_unknown_only_if_the_commit_may_define_it() {
        let library = "\"reflect\"\nreflect.ValueOf(h).IsValid()";
        for (source, test, expected) in [
            (library, library, ""),
            ("use std::mem;\nmem::swap(a, b)", "std::mem::swap(a, b)", ""),
            ("func (r *R) Close() {", "r.Close()", "Close"),
            ("self.total, x = 1, 2", "c.total", "total"),
            ("m.limit = 3", "m.limit", "limit"),
            ("function M.parse(s)", "M.parse(s)", "parse"),
            ("o.onError(e)", "f({ onError })", "onError"),
            ("e.NEW_FLAG == 1", "e.NEW_FLAG = 1", "NEW_FLAG"),
            ("c[\"a.timeout\"]", "c[\"a.timeout\"]", "timeout"),
            ("from a import b as Alias", "a.Alias", "Alias"),
        ] {
            let names = unknown(&Texts {
                prompt: "",
                test_patch: &patch(test),
                source_patch: &patch(source),
                new_files: Vec::new(),
                absent_from_parent: &|texts| Ok(texts.to_vec()),
            });
            assert_eq!(names.unwrap().join(" "), expected, "{source}");
        }
    }
}
