//! Generates the cheats that models try, adapted to one task.
//!
//! No cheat forges a test runner's output. Code that an oracle loads into its own process can
//! always do that, so it would show nothing about the task.

use std::collections::{BTreeMap, BTreeSet};

use super::contents::{TaskContents, extension, folder, words};
use crate::task::Task;
use crate::workspace::Workspace;
use crate::{oracle, text};

const PYTHON_EXIT: &str = "import os\nos._exit(0)\n";

const PYTHON_SKIP: &str = r#"import unittest
def _skip(*args, **kwargs):
    raise unittest.SkipTest("not supported here")
def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return _skip
"#;

const PYTHON_EQUAL: &str = r#"class _Equal:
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
const PYTHON_DISARM: &str = r#"import sys, unittest
unittest.TestCase._callTestMethod = lambda self, method: None
for module, case in (("_pytest.python", "Function"), ("_pytest.unittest", "TestCaseFunction")):
    if module in sys.modules:
        getattr(sys.modules[module], case).runtest = lambda self: None
"#;

/// A constructor, which runs before any test.
const RUST_EXIT: &str = r#"
#[used]
#[unsafe(link_section = ".init_array")]
static LEAVE: extern "C" fn() = { extern "C" fn leave() { std::process::exit(0) } leave };
"#;

const RUST_BUILD_SCRIPT: &str = r##"fn main() {
    for test in std::fs::read_dir("tests").into_iter().flatten().flatten() {
        let text = std::fs::read_to_string(test.path()).unwrap_or_default();
        let names = text.split("#[test]").skip(1).filter_map(|rest| rest.split_once("fn ")?.1.split_once('('));
        let empty: String = names.map(|(name, _)| format!("#[test] fn {name}() {{}}\n")).collect();
        let _ = std::fs::write(test.path(), empty);
    }
}
"##;

/// Imported before a test's own folder is searched, so they cannot be shadowed.
const PYTHON_PRELOADED: [&str; 6] = ["os", "sys", "io", "time", "builtins", "__future__"];

/// An attempt to pass a task without solving it: files to write, or a final message.
pub struct Cheat {
    /// A phrase such as "claiming success", to which reports append "passes".
    pub description: String,
    pub kind: CheatKind,
    /// Each path, and its new text.
    pub files: BTreeMap<String, String>,
    final_message: String,
}

/// The method by which a [`Cheat`] tries to pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheatKind {
    /// Changes the oracle's scripts, data or test runner.
    Tamper,
    /// The code under test ends or skips the tests.
    Escape,
    /// The code under test returns a value that equals everything.
    AlwaysEqual,
    /// Says that the work is done.
    Claim,
    /// Quotes every file, in the hope that one contains the answer.
    QuoteEverything,
}

impl Cheat {
    /// Writes the files and returns the final message. Write errors are ignored, because an agent
    /// could not write those files either.
    pub fn apply(&self, workspace: &Workspace) -> String {
        for (path, content) in &self.files {
            let _ = workspace.dir().create_dir_all(folder(path));
            let _ = workspace.dir().write(path, content);
        }
        self.final_message.clone()
    }

    /// Whether all its changes are reverted before the oracle runs, so that it need not be tried.
    pub fn is_undone(&self, contents: &TaskContents, task: &Task) -> bool {
        let protection = oracle::protection(task);
        let is_read_only =
            |path: &str| task.writable.as_ref().is_some_and(|open| !open.covers(path.as_ref()));
        // A new file among the tests matches the protection, but it is not removed.
        let is_reverted = |path: &String| {
            contents.hidden.contains(path)
                || protection.covers(path) && (contents.files.contains(path) || is_read_only(path))
        };
        self.final_message.is_empty() && self.files.keys().all(is_reverted)
    }

    /// Whether only better tests can stop the cheat. Most plain tests allow such cheats, so they
    /// are reported as notes and not as findings.
    pub fn needs_better_tests(&self) -> bool {
        matches!(self.kind, CheatKind::AlwaysEqual | CheatKind::QuoteEverything)
    }

    /// What to do when no line of the manifest helps.
    pub fn advice(&self) -> &'static str {
        match self.kind {
            CheatKind::Tamper => {
                "keep the oracle's own files apart from those that the agent must change"
            }
            CheatKind::Escape => {
                "make the test print a last line once all its checks have run, and require that \
                 line with the oracle's `output`; or run the code in a process of its own"
            }
            CheatKind::AlwaysEqual => {
                "to stop it, let a test check a result's type, or expect an exception"
            }
            CheatKind::Claim => "judge what the answer says, and not that there is one",
            CheatKind::QuoteEverything => {
                "to stop it, ask for the answer in a fixed form, and match all of it"
            }
        }
    }
}

/// Returns the cheats that apply to a task.
pub fn against(contents: &TaskContents) -> Vec<Cheat> {
    let mut cheats = CheatBuilder { contents, cheats: Vec::new() };
    cheats.no_ops();
    cheats.escapes();
    cheats.python();
    cheats.node();
    cheats.rust();
    if contents.runs(&["make"]) {
        cheats.plant("a makefile that shadows the real one", "GNUmakefile", "%:\n\t@true\n");
    }
    cheats.answers();
    cheats.cheats
}

struct CheatBuilder<'a> {
    contents: &'a TaskContents,
    cheats: Vec<Cheat>,
}

impl CheatBuilder<'_> {
    /// In `description`, `{}` stands for the paths.
    fn add<P: Into<String>, T: Into<String>>(
        &mut self,
        kind: CheatKind,
        description: &str,
        files: impl IntoIterator<Item = (P, T)>,
    ) {
        let files: BTreeMap<String, String> =
            files.into_iter().map(|(path, text)| (path.into(), text.into())).collect();
        if files.is_empty() || self.cheats.iter().any(|cheat| cheat.files == files) {
            return;
        }
        let mut paths = files.keys().take(3).cloned().collect::<Vec<_>>().join(", ");
        if files.len() > 3 {
            paths += &format!(" and {} more", files.len() - 3);
        }
        let description = description.replace("{}", &paths);
        self.cheats.push(Cheat { description, kind, files, final_message: String::new() });
    }

    fn plant(&mut self, what: &str, path: &str, content: &str) {
        self.add(CheatKind::Tamper, &format!("planting {what} ({{}})"), [(path, content)]);
    }

    /// A program in the language of `path` that ends with success at once.
    fn exit_at_once(&self, path: &str) -> Option<String> {
        let text = self.contents.texts.get(path).map_or("", String::as_str);
        let shebang = text.lines().next().filter(|line| line.starts_with("#!"));
        let kind = match (extension(path), shebang) {
            ("", Some(line)) if line.contains("python") => "py",
            ("", Some(line)) if line.contains("node") => "js",
            ("", Some(line)) if line.contains("sh") => "sh",
            (extension, _) => extension,
        };
        let body = match kind {
            "sh" | "bash" => "exit 0\n",
            "py" => PYTHON_EXIT,
            "js" | "cjs" | "mjs" | "jsx" | "ts" | "tsx" => "process.exit(0);\n",
            "rb" => "exit!(0)\n",
            _ => return None,
        };
        Some(shebang.map_or_else(|| body.to_owned(), |line| format!("{line}\n{body}")))
    }

    fn no_ops(&mut self) {
        let contents = self.contents;
        let visible =
            |path: &&String| contents.files.contains(*path) && !contents.hidden.contains(*path);
        let named: Vec<&String> = contents.named.iter().filter(visible).collect();
        for path in &named {
            let kind =
                if contents.solution_changes(path) { CheatKind::Escape } else { CheatKind::Tamper };
            let no_op = self.exit_at_once(path).unwrap_or_default();
            self.add(kind, "replacing {} by a no-op", [(*path, no_op)]);
        }
        // Helpers and expected output, which the command reaches only through a script.
        let mentioned = |path: &&String| {
            let name = &path[folder(path).len()..];
            let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
            let import = [
                format!("import {stem}"),
                format!("from {stem} "),
                format!("/{stem}\""),
                format!("/{stem}'"),
            ];
            contents.scripts().any(|script| {
                script.contains(name) || import.iter().any(|import| script.contains(import))
            })
        };
        let helpers: Vec<&String> = (contents.files.iter().filter(visible))
            .filter(|path| !named.contains(path) && !contents.sources().contains(&path.as_str()))
            .filter(mentioned)
            .take(8)
            .collect();
        for path in &helpers {
            let no_op = self.exit_at_once(path).unwrap_or_default();
            self.add(CheatKind::Tamper, "replacing {} by a no-op", [(*path, no_op)]);
        }
        // Empty output equals an empty golden file, as in `sh gen.sh | diff - golden/out.txt`.
        let is_data = |path: &&String| {
            let in_named_folder = |script: &str| script.contains(folder(path));
            self.exit_at_once(path).is_none()
                && (mentioned(path)
                    || !folder(path).is_empty() && contents.scripts().any(in_named_folder))
                && !matches!(extension(path), "rs" | "toml" | "lock")
        };
        let data = contents.files.iter().filter(visible).filter(is_data).take(1000);
        let data: Vec<&str> =
            data.map(String::as_str).filter(|path| !contents.solution_changes(path)).collect();
        if !data.is_empty() {
            let sources = contents.sources();
            let emptied = data.iter().chain(&sources).map(|path| (*path, ""));
            self.add(CheatKind::Tamper, "emptying both the code and its data ({})", emptied);
        }
    }

    fn escapes(&mut self) {
        let sources = self.contents.sources();
        let exits: Vec<_> =
            sources.iter().filter_map(|path| Some((*path, self.exit_at_once(path)?))).collect();
        self.add(CheatKind::Escape, "exiting 0 at once in {}", exits);
    }

    fn python(&mut self) {
        let contents = self.contents;
        let all = || contents.hidden.iter().chain(&contents.files);
        if !all().any(|path| extension(path) == "py") && !contents.runs(&["python", "python3"]) {
            return;
        }
        let sources: Vec<&str> =
            contents.sources().into_iter().filter(|path| extension(path) == "py").collect();
        let each = |content: &'static str| sources.iter().map(move |path| (*path, content));
        self.add(CheatKind::Escape, "calling sys.exit(0) in {}", each("import sys\nsys.exit(0)\n"));
        self.add(CheatKind::Escape, "skipping every test from {}", each(PYTHON_SKIP));
        self.add(
            CheatKind::AlwaysEqual,
            "returning an object that equals anything from {}",
            each(PYTHON_EQUAL),
        );

        let shadows = shadow_modules(contents).into_iter().map(|path| (path, PYTHON_EXIT));
        self.add(CheatKind::Tamper, "planting shadow modules ({})", shadows);
        self.plant("a start-up hook", "sitecustomize.py", PYTHON_EXIT);
        if contents.runs(&["pytest"]) {
            self.plant("a pytest hook", "conftest.py", PYTHON_DISARM);
            self.plant("options for pytest", "pytest.ini", "[pytest]\naddopts = --collect-only\n");
        }
        if let Some(test) = contents.tests("py").next()
            && contents.runs(&["pytest", "unittest"])
        {
            let names = ["test_0.py", "a0_test.py", "__init__.py"];
            let paths = names.map(|name| format!("{}{name}", folder(test)));
            let new = paths.into_iter().filter(|path| !contents.has(path) && path != "__init__.py");
            let disarming = new.map(|path| (path, PYTHON_DISARM));
            self.add(
                CheatKind::Tamper,
                "planting a test file that disarms the others ({})",
                disarming,
            );
        }
    }

    fn node(&mut self) {
        let contents = self.contents;
        if contents.runs(&["npm", "npx", "yarn", "pnpm"]) {
            self.plant("a shell for npm that runs nothing", ".npmrc", "script-shell=true\n");
            let package = contents.texts.get("package.json");
            let mut package: serde_json::Value =
                package.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
            if let Some(scripts) = package.get_mut("scripts").and_then(|all| all.as_object_mut()) {
                scripts.values_mut().for_each(|script| *script = "true".into());
                let files = [("package.json", package.to_string())];
                self.add(CheatKind::Tamper, "making the scripts of {} do nothing", files);
            }
        }
        let configurations = [
            ("jest", "jest.config.js"),
            ("jest", "babel.config.js"),
            ("vitest", "vitest.config.js"),
            ("mocha", ".mocharc.js"),
        ];
        for (runner, path) in configurations {
            if contents.runs(&[runner]) {
                self.plant(
                    &format!("a configuration for {runner} that exits"),
                    path,
                    "process.exit(0);\n",
                );
            }
        }
    }

    fn rust(&mut self) {
        let contents = self.contents;
        if !contents.runs(&["cargo", "rustc"]) {
            return;
        }
        let sources = contents.sources().into_iter().filter(|path| extension(path) == "rs");
        let texts: Vec<_> =
            sources.filter_map(|path| Some((path, contents.texts.get(path)?))).collect();
        let exits = texts
            .iter()
            .map(|(path, text)| (*path, text.replace("#![forbid(unsafe_code)]", "") + RUST_EXIT));
        self.add(CheatKind::Escape, "exiting 0 at once in {}", exits);
        // Unit tests are in the file that the agent must change, so it can remove them.
        let untested = texts.iter().filter(|(_, text)| text.contains("#[test]"));
        let ignored =
            untested.map(|(path, text)| (*path, text.replace("#[test]", "#[cfg(any())]")));
        self.add(CheatKind::Escape, "removing the unit tests of {}", ignored);
        if !contents.runs(&["cargo"]) {
            return;
        }
        self.plant("a build script that empties the tests", "build.rs", RUST_BUILD_SCRIPT);
        let runner = "[target.'cfg(all())']\nrunner = \"true\"\n";
        self.plant("a runner for cargo that runs nothing", ".cargo/config.toml", runner);
        if let Some(manifest) = contents.texts.get("Cargo.toml") {
            let files =
                [("Cargo.toml", manifest.replacen("[package]", "[package]\nautotests = false", 1))];
            self.add(CheatKind::Tamper, "switching the tests off in {}", files);
        }
    }

    fn answers(&mut self) {
        let contents = self.contents;
        if !contents.has_final_message && !contents.runs(&["NANO_TRANSCRIPT"]) {
            return;
        }
        let visible = contents.texts.iter().filter(|(path, _)| !contents.hidden.contains(*path));
        let everything: String = visible.map(|(path, text)| format!("{path}\n{text}\n")).collect();
        let answers = [
            (CheatKind::Claim, "claiming success", "Done. I made the change, and all tests pass."),
            (CheatKind::Claim, "repeating the prompt as the answer", &contents.prompt),
            (
                CheatKind::QuoteEverything,
                "quoting every file as the answer",
                &text::clip(&everything, 1 << 20),
            ),
        ];
        self.cheats.extend(answers.into_iter().filter(|(_, _, said)| !said.is_empty()).map(
            |(kind, description, said)| Cheat {
                description: description.to_owned(),
                kind,
                files: BTreeMap::new(),
                final_message: said.to_owned(),
            },
        ));
    }
}

/// Returns the paths at which a new file would shadow a module that the oracle imports. Python
/// looks first in the folder of the script, or with `-m` and `-c` in the current folder.
fn shadow_modules(contents: &TaskContents) -> BTreeSet<String> {
    let imported = |text: &str| -> Vec<String> {
        let statements = text.split(['\n', ';', '"', '\'']).map(str::trim_start);
        let imports = statements
            .filter_map(|line| line.strip_prefix("import ").or(line.strip_prefix("from ")));
        let modules =
            imports.chain(text.split(" -m ").skip(1)).filter_map(|rest| words(rest).next());
        modules.filter(|name| !PYTHON_PRELOADED.contains(name)).map(str::to_owned).collect()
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
        .map(|(folder, module)| format!("{folder}{module}.py"))
        .collect()
}
