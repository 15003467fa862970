//! The one definition of a test file, for protection, grading, `check` and `import`.

use std::path::Path;

use super::names::is_among;

/// Names that mean a test in any project. Stored tasks rely on this list, so it must not grow.
#[rustfmt::skip]
const CERTAIN: &[&str] = &[
    "test/", "tests/", "__tests__/", "spec/",
    "test.*", "test_*", "*_test.*", "*.test.*", "*.spec.*",
];

#[rustfmt::skip]
const LIKELY_FOLDERS: &[&str] = &[
    "Tests", "unittests", "testdata", "test-data", "testData", "testFixtures", "integrationTest",
    "androidTest", "__test__", "__snapshots__", "__mocks__", "__fixtures__",
];

#[rustfmt::skip]
const LIKELY_FILES: &[&str] = &[
    "tests.*", "test-*", "*-test.*", "*_tests.*", "*_unittest.*", "*.test-d.*", "*.bats",
    "*_spec.rb", "*_spec.lua", "*_spec.js", "*-spec.js", "*-spec.ts",
    "*Test.java", "*Tests.java", "*Test.kt", "*Tests.kt", "*Test.scala", "*Spec.scala",
    "*Test.groovy", "*Spec.groovy", "*Test.php", "*Test.cs", "*Tests.cs", "*Tests.swift",
    "*Test.cpp", "*Tests.cpp",
    "conftest.py", "*.snap", "*.golden", "*.approved.*",
];

/// How sure it is that a name belongs to the tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TestName {
    Certain,
    /// Protection leaves such a path alone if the task's solution changes it or its prompt names it.
    Likely,
}

impl TestName {
    /// Looks at the last name of `path` only, and not at whether a folder above it holds tests.
    pub(super) fn of(path: &Path, is_folder: bool) -> Option<Self> {
        let name = path.file_name()?;
        if is_among(CERTAIN, name, is_folder) {
            return Some(Self::Certain);
        }
        let likely = if is_folder { LIKELY_FOLDERS } else { LIKELY_FILES };
        // On the JVM, `src/main/` is the product, even if a class there is named `ChiSquareTest`.
        let is_product = || path.ancestors().any(|above| above.ends_with("src/main"));
        (is_among(likely, name, is_folder) && !is_product()).then_some(Self::Likely)
    }
}

/// Whether a file is a test, or a helper or data of the tests. `path` is relative to the workspace.
pub(crate) fn is_test_file(path: &Path) -> bool {
    path.ancestors().any(|level| TestName::of(level, level != path).is_some())
}

/// The outermost folder of tests that holds a file.
pub(crate) fn test_folder(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).filter(|folder| TestName::of(folder, true).is_some()).last()
}

/// Whether a file would be a test even outside a folder of tests.
pub(crate) fn has_test_name(path: &Path) -> bool {
    TestName::of(path, false).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_and_their_helpers_and_data_are_test_files() {
        let tests = "tests/data.json shop/tests.py src/tests.rs lib/cart-test.js test-cart.mjs \
                     CartTest.java app/src/test/java/Helper.java pkg/testdata/a.txt \
                     src/__snapshots__/a.js.snap src/snapshots/a.snap __mocks__/fs.js conftest.py";
        for path in tests.split(' ') {
            assert!(is_test_file(Path::new(path)), "{path}");
        }
        let sources = "src/latest.rs contest.py tests testdata testing/util.go tensor_spec.py \
                       src/main/java/ChiSquareTest.java packages/test-utils/index.js SpeedTest.tsx";
        for path in sources.split(' ') {
            assert!(!is_test_file(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn the_outermost_test_folder_is_found() {
        assert_eq!(test_folder(Path::new("a/tests/testdata/b")), Some(Path::new("a/tests")));
        assert_eq!(test_folder(Path::new("a/b_test.go")), None);
    }
}
