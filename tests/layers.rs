//! The source keeps to the code map in `docs/architecture.md`.

use std::collections::HashMap;
use std::fs;

use regex::Regex;

use crate::support::*;

/// Each source file's top module, path and text.
fn sources() -> Vec<(String, String, String)> {
    let files = walkdir::WalkDir::new(shipped("src")).into_iter().map(Result::unwrap);
    let files = files.filter(|file| file.path().extension().is_some_and(|ending| ending == "rs"));
    let sources = files.map(|file| {
        let path = file.path().strip_prefix(shipped("src")).unwrap().display().to_string();
        let module = path.split(['/', '.']).next().unwrap().to_owned();
        (module, path, fs::read_to_string(file.path()).unwrap())
    });
    sources.filter(|(module, ..)| module != "lib" && module != "main").collect()
}

#[test]
fn a_module_uses_only_the_rows_below_its_own() {
    let map = fs::read_to_string(shipped("docs/architecture.md")).unwrap();
    let table = map.lines().skip_while(|line| !line.starts_with("| Modules")).skip(2);
    let mut rows = HashMap::new();
    for (row, line) in table.take_while(|line| line.starts_with('|')).enumerate() {
        let modules = line.split('|').nth(1).unwrap().split_whitespace();
        rows.extend(modules.map(|module| (module.trim_matches('`'), row)));
    }
    let uses = Regex::new(r"\bcrate::(?:\{([^}]*)\}|(\w+))").unwrap();
    for (module, path, text) in sources() {
        let own = rows.get(module.as_str()).unwrap_or_else(|| panic!("{module} is not on the map"));
        for found in uses.captures_iter(&text) {
            for used in found.get(1).or(found.get(2)).unwrap().as_str().split(',').map(str::trim) {
                assert!(used == module || rows[used] > *own, "{path} uses {used}");
            }
        }
    }
}

#[test]
fn each_risky_dependency_has_one_user() {
    for (module, path, text) in sources() {
        for (name, user) in [
            ("serde_yaml::", "yaml"),
            ("rmcp::", "mcp"),
            ("brush_parser::", "policy"),
            ("rustls::", "http"),
        ] {
            assert!(module == user || !text.contains(name), "{path} uses {name}");
        }
    }
}
