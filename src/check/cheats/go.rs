//! The cheats for Go.

use regex::{Captures, Regex};

use super::cheat::Files;
use super::recipe::{EXIT, Edit, Language, Recipe, SKIP};
use crate::check::contents::{TaskContents, folder};

pub const LANGUAGE: Language = Language {
    name: "Go",
    extensions: &["go"],
    build_error: Some(r"\[(build|setup) failed\]|\.go:\d+:\d+: "),
    recipes: &[
        Recipe::escape(EXIT, Edit::RewriteCode(|code| add_init(code, "osPackage.Exit(0)"))),
        Recipe::escape(SKIP, Edit::RewriteCode(|code| add_init(code, SKIP_CODE))),
        Recipe::tamper("planting a TestMain that runs no test ({})", Edit::Generate(test_mains)),
    ],
};

const SKIP_CODE: &str = r#"osPackage.Args = append(osPackage.Args, "-test.run=^$")"#;

/// The first group is the package's name.
fn package_clause(code: &str) -> Option<Captures<'_>> {
    Regex::new(r"(?m)^package[ \t]+(\w+)").ok()?.captures(code)
}

/// It imports `os` as `osPackage`, because the file may import `os` already.
fn add_init(code: &str, statement: &str) -> Option<String> {
    let (head, rest) = code.split_at(package_clause(code)?.get(0)?.end());
    Some(format!("{head}; import osPackage \"os\"{rest}\nfunc init() {{ {statement} }}\n"))
}

/// A package can have only one `TestMain`.
fn test_mains(contents: &TaskContents) -> Files {
    let tests = contents.texts.iter().filter(|(path, _)| path.ends_with("_test.go"));
    let has_main = |package: &str| {
        tests.clone().any(|(path, code)| folder(path) == package && code.contains("func TestMain("))
    };
    let main = |(path, code): (&String, &String)| {
        let name = package_clause(code)?.get(1)?.as_str();
        let text = format!("package {name}\nimport \"testing\"\nfunc TestMain(*testing.M) {{}}\n");
        Some((format!("{}a0_test.go", folder(path)), text))
    };
    tests.clone().filter(|(path, _)| !has_main(folder(path))).filter_map(main).collect()
}
