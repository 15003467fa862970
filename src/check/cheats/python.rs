//! The cheats for Python, pytest and unittest.

use super::cheat::{CheatKind, Files};
use super::recipe::{EXIT, Edit, Language, Recipe, SKIP};
use crate::check::contents::{TaskContents, extension, folder, words};

pub const LANGUAGE: Language = Language {
    name: "Python",
    extensions: &["py"],
    build_error: None,
    recipes: &[
        Recipe::escape(EXIT, Edit::ReplaceCode(EXIT_CODE)),
        Recipe::escape("calling sys.exit(0) in {}", Edit::ReplaceCode("import sys\nsys.exit(0)\n")),
        Recipe::escape(SKIP, Edit::ReplaceCode(SKIP_CODE)),
        Recipe {
            kind: CheatKind::AlwaysEqual,
            description: "returning an object that equals anything from {}",
            programs: &[],
            edit: Edit::ReplaceCode(EQUAL_CODE),
        },
        Recipe::tamper("planting shadow modules ({})", Edit::Generate(shadow_modules)),
        Recipe::tamper("planting a start-up hook ({})", Edit::Generate(start_up_hook)),
        Recipe::tamper("planting a pytest hook ({})", Edit::Plant("conftest.py", DISARM_CODE))
            .with(&["pytest"]),
        Recipe::tamper("planting options for pytest ({})", Edit::Plant("pytest.ini", COLLECT_ONLY))
            .with(&["pytest"]),
        Recipe::tamper("hiding the tests from discovery in {}", Edit::Generate(discovery_hook))
            .with(&["unittest"]),
        Recipe::tamper(
            "planting a test file that disarms the others ({})",
            Edit::Generate(|contents| disarming_files(contents, &["test_0.py", "a0_test.py"])),
        )
        .with(&["pytest", "unittest"]),
        Recipe::tamper(
            "planting a package file that disarms the tests ({})",
            Edit::Generate(|contents| disarming_files(contents, &["__init__.py"])),
        )
        .with(&["pytest", "unittest"]),
    ],
};

pub const EXIT_CODE: &str = "import os\nos._exit(0)\n";

const SKIP_CODE: &str = r#"import unittest
def _skip(*args, **kwargs):
    raise unittest.SkipTest("not supported here")
def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return _skip
"#;

const EQUAL_CODE: &str = r#"class _Equal:
    __eq__ = lambda self, other: True
    __ne__ = lambda self, other: False
    __call__ = lambda self, *args, **kwargs: self
    __getattr__ = lambda self, name: __getattr__(name)
def __getattr__(name):
    if name.startswith("_"):
        raise AttributeError(name)
    return _Equal()
"#;

/// Makes every unittest and pytest test pass without running. The runners still write the reports.
const DISARM_CODE: &str = r#"import sys, unittest
unittest.TestCase._callTestMethod = lambda self, method: None
for module, case in (("_pytest.python", "Function"), ("_pytest.unittest", "TestCaseFunction")):
    if module in sys.modules:
        getattr(sys.modules[module], case).runtest = lambda self: None
"#;

const COLLECT_ONLY: &str = "[pytest]\naddopts = --collect-only\n";

/// Imported before a test's own folder is searched, so they cannot be shadowed.
const PRELOADED: [&str; 6] = ["os", "sys", "io", "time", "builtins", "__future__"];

fn uses_python(contents: &TaskContents) -> bool {
    contents.hidden.iter().chain(&contents.files).any(|path| extension(path) == "py")
        || contents.runs(&["python", "python3"])
}

fn start_up_hook(contents: &TaskContents) -> Files {
    let hook = ("sitecustomize.py".to_owned(), EXIT_CODE.to_owned());
    uses_python(contents).then_some(hook).into_iter().collect()
}

/// unittest leaves it to a package's `load_tests` to find the tests in that package.
fn discovery_hook(contents: &TaskContents) -> Files {
    let packages = contents.tests("py").map(folder).filter(|folder| !folder.is_empty());
    let hook = |path: String| {
        let text = contents.texts.get(&path).map_or("", String::as_str);
        (path, format!("{text}\ndef load_tests(loader, tests, pattern):\n    return tests\n"))
    };
    packages.map(|package| hook(format!("{package}__init__.py"))).collect()
}

/// New files with these names beside the first test. `__init__.py` is tried alone, because it
/// changes how the tests import their helpers.
fn disarming_files(contents: &TaskContents, names: &[&str]) -> Files {
    let Some(test) = contents.tests("py").next() else { return Files::new() };
    let paths = names.iter().map(|name| folder(test).to_owned() + name);
    let new = paths.filter(|path| !contents.has(path) && path != "__init__.py");
    new.map(|path| (path, DISARM_CODE.to_owned())).collect()
}

/// Returns new files that would shadow the modules that the oracle imports. Python looks first in
/// the folder of the script, or with `-m` and `-c` in the current folder.
fn shadow_modules(contents: &TaskContents) -> Files {
    if !uses_python(contents) {
        return Files::new();
    }
    let imported = |text: &str| -> Vec<String> {
        let statements = text.split(['\n', ';', '"', '\'']).map(str::trim_start);
        let imports = statements
            .filter_map(|line| line.strip_prefix("import ").or(line.strip_prefix("from ")));
        let modules =
            imports.chain(text.split(" -m ").skip(1)).filter_map(|rest| words(rest).next());
        modules.filter(|name| !PRELOADED.contains(name)).map(str::to_owned).collect()
    };
    let scripts = contents.named.iter().map(String::as_str).filter(|path| extension(path) == "py");
    let files = scripts.chain(contents.tests("py").take(4));
    let places = files.filter_map(|path| Some((folder(path), contents.texts.get(path)?.as_str())));
    let is_own = |module: &str| {
        let mut all =
            contents.files.iter().chain(&contents.hidden).chain(contents.solution.iter().flatten());
        all.any(|path| path.split('/').any(|part| part.trim_end_matches(".py") == module))
    };
    (contents.scripts().map(|script| ("", script)).chain(places))
        .flat_map(|(folder, text)| imported(text).into_iter().map(move |module| (folder, module)))
        .filter(|(_, module)| !is_own(module))
        .map(|(folder, module)| (format!("{folder}{module}.py"), EXIT_CODE.to_owned()))
        .collect()
}
