//! Recognises commits that change no behaviour: lint, lock files and docs.

use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use super::diff;

/// Docs and lock files. A source file in a folder of docs is an example.
static NOT_SOURCE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        \.(md|mdx|rst|adoc)$ | ^docs?/
        | (^|/) (README|CHANGELOG|CHANGES|NEWS|HISTORY|AUTHORS|LICENSE) (\.txt)? $
        | \.lockb?$ | (^|/) (package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum) $";
    Regex::new(pattern).expect("a fixed pattern")
});

const LINT: &str = "it is about lint or formatting; name it alone to import it";
const DEPENDENCIES: &str = "it updates dependencies; name it alone to import it";
const DOCS: &str = "it is about docs or spelling; name it alone to import it";

/// A word such as "format" also starts real fixes, so it counts only in a phrase.
const SUBJECTS: [(&str, &str); 7] = [
    (r"^(style|lint|fmt)(\(.*\))?:", LINT),
    (r"^(chore|ci|build)(\(.*\))?:.*\b((de|es)?lint(er|ing)?|format(ting)?|fmt|prettier)\b", LINT),
    (
        r"^((apply|run|use|fix|appease) )?((de|es)?lint(er|ing|s)?|prettier|ruff|clippy|(go|rust|cargo )fmt)( |$)",
        LINT,
    ),
    (r"^(reformat\b|format (the )?code\b|(fix |apply )?formatting( \(#\d+\))?$)", LINT),
    (
        r"^(\w+\(deps(-dev)?\):|(chore: )?(bump \S+ (from |to )?v?\d|(update|refresh) (the )?(dev(elopment)? )?(lock ?file|dependencies|deps)\b))",
        DEPENDENCIES,
    ),
    (r"^docs?(\(.*\))?:", DOCS),
    (r"^(chore: )?(fix (some )?(typos|spelling)|spelling)\b", DOCS),
];

static SUBJECT_SET: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(SUBJECTS.map(|(pattern, _)| pattern)).expect("fixed patterns"));

/// Whether a change to this file can change what a program does.
pub fn is_source(path: &str) -> bool {
    !NOT_SOURCE.is_match(path)
}

/// Why a commit is a chore, if it is one. `source_patch` has its changes to sources, without tests.
pub fn why_skipped(subject: &str, source_patch: &str) -> Option<&'static str> {
    if source_patch.is_empty() {
        return Some("apart from tests, it changes only docs and lock files");
    }
    let mut changed = diff::lines(source_patch).filter(|line| line.sign != ' ').peekable();
    if changed.peek().is_some() && changed.all(|line| line.is_comment) {
        return Some("apart from tests, it changes only comments and docs");
    }
    SUBJECT_SET.matches(&subject.to_lowercase()).iter().next().map(|index| SUBJECTS[index].1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_starts_like_a_comment_is_a_change() {
        for (file, hunk, is_skipped) in [
            ("a.rs", " let total = price\n-    * rate;\n+    * (1 + rate);", false),
            ("a.c", "-/* old */ f(1);\n+/* old */ f(2);", false),
            ("a.go", "-//go:build linux\n+//go:build unix", false),
            ("a.js", " f()\n /**\n- * Old.\n+ * New.\n  */", true),
            ("a.js", "  * More.\n- * Old.\n+ * New. */", true),
            ("a.lua", "--- Old.\n+-- New.", true),
        ] {
            let patch = format!("diff --git a/{file} b/{file}\n@@ -1 +1 @@\n{hunk}\n");
            assert_eq!(why_skipped("Fix it", &patch).is_some(), is_skipped, "{hunk}");
        }
    }

    #[test]
    fn a_chore_is_told_from_a_fix_by_its_subject() {
        let patch = "diff --git a/a.c b/a.c\n@@ -1 +1 @@\n-#define A 1\n+#define A 2\n";
        for (subjects, expected) in [
            ("chore: lint|style: quotes|use ruff linter|Lint (#5)|Reformat comments", Some(LINT)),
            ("chore(deps): update x|Bump x from 1.0 to 1.1|Update lockfile", Some(DEPENDENCIES)),
            ("update dev dependencies", Some(DEPENDENCIES)),
            ("docs(api): more|Fix typos in names", Some(DOCS)),
            ("Fix formatting of dates|Format totals|fix(lint): crash|feat: add docs command", None),
            ("Bump the counter on retry|Fix typo in a header's name", None),
        ] {
            for subject in subjects.split('|') {
                assert_eq!(why_skipped(subject, patch), expected, "{subject}");
            }
        }
    }
}
