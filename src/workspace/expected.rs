//! The paths that a task expects a right answer to change.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

/// Names of test folders that are also ordinary words. They name a folder only with a `/`.
const ORDINARY_WORDS: [&str; 2] = ["Tests", "unittests"];

/// The paths that a task's solution changes, and those that its prompt names.
#[derive(Clone, Debug, Default)]
pub struct ExpectedChanges {
    solution: BTreeSet<PathBuf>,
    /// Every word of the prompt, read as a path or as the end of one.
    named: HashSet<PathBuf>,
}

impl ExpectedChanges {
    pub(crate) fn new(solution: impl IntoIterator<Item = PathBuf>, prompt: &str) -> Self {
        let is_in_path = |c: char| c.is_alphanumeric() || "/._-+@".contains(c);
        let named = (prompt.split(|c| !is_in_path(c)))
            .map(|word| word.trim_end_matches('.'))
            .filter(|word| !ORDINARY_WORDS.contains(word))
            .map(|word| word.trim_start_matches("/workspace/").trim_start_matches("./").into());
        Self { solution: solution.into_iter().collect(), named: named.collect() }
    }

    pub(crate) fn is_in_solution(&self, path: &Path) -> bool {
        self.solution.contains(path)
    }

    /// Whether the solution changes this path, or something below it.
    pub(super) fn leads_to_solution(&self, path: &Path) -> bool {
        self.solution.range(path.to_owned()..).next().is_some_and(|next| next.starts_with(path))
    }

    /// Whether the prompt has this path, or its last names.
    pub(crate) fn is_named(&self, path: &Path) -> bool {
        let mut rest = path.iter();
        path.iter().any(|_| {
            let is_named = self.named.contains(rest.as_path());
            rest.next();
            is_named
        })
    }

    pub(super) fn has_below(&self, folder: &Path) -> bool {
        self.leads_to_solution(folder) || self.named.iter().any(|word| word.starts_with(folder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_names_a_path_by_its_last_names() {
        let prompt = "Tests fail: see `shop/tests.py:12`, (./a/b.snap), /workspace/c/testdata/ \
                      and CMakeLists.txt.";
        let expected = ExpectedChanges::new([], prompt);
        for path in
            ["shop/tests.py", "src/shop/tests.py", "a/b.snap", "c/testdata", "d/CMakeLists.txt"]
        {
            assert!(expected.is_named(Path::new(path)), "{path}");
        }
        for path in ["cart/tests.py", "tests.py", "myshop/tests.py", "Tests"] {
            assert!(!expected.is_named(Path::new(path)), "{path}");
        }
    }
}
