//! The cheats for any oracle that runs scripts, compares data or calls make.

use super::cheat::{Cheat, CheatKind};
use super::recipe::{EXIT, Edit, Language, Recipe};
use super::{javascript, python};
use crate::check::contents::{TaskContents, extension, folder};

pub const MAKE: Language = Language {
    name: "make",
    extensions: &[],
    build_error: None,
    recipes: &[Recipe::tamper(
        "planting a makefile that shadows the real one ({})",
        Edit::Plant("GNUmakefile", "%:\n\t@true\n"),
    )
    .with(&["make"])],
};

/// A program in the language of `path` that ends with success at once.
fn exit_at_once(contents: &TaskContents, path: &str) -> Option<String> {
    let text = contents.texts.get(path).map_or("", String::as_str);
    let shebang = text.lines().next().filter(|line| line.starts_with("#!"));
    let kind = match (extension(path), shebang) {
        ("", Some(line)) if line.contains("python") => "py",
        ("", Some(line)) if line.contains("node") => "js",
        ("", Some(line)) if line.contains("sh") => "sh",
        (extension, _) => extension,
    };
    let body = match kind {
        "sh" | "bash" => "exit 0\n",
        "py" => python::EXIT_CODE,
        "js" | "cjs" | "mjs" | "jsx" | "ts" | "tsx" => javascript::EXIT_CODE,
        "rb" => "exit!(0)\n",
        _ => return None,
    };
    Some(shebang.map_or_else(|| body.to_owned(), |line| format!("{line}\n{body}")))
}

/// Replaces the scripts and the data that the oracle uses.
pub fn no_ops(contents: &TaskContents) -> Vec<Cheat> {
    let no_op = |kind, path: &String| {
        let files = [(path.clone(), exit_at_once(contents, path).unwrap_or_default())];
        Cheat::editing(kind, "replacing {} by a no-op", files.into())
    };
    let mut cheats = Vec::new();
    let visible =
        |path: &&String| contents.files.contains(*path) && !contents.hidden.contains(*path);
    let named: Vec<&String> = contents.named.iter().filter(visible).collect();
    for path in &named {
        let kind =
            if contents.solution_changes(path) { CheatKind::Escape } else { CheatKind::Tamper };
        cheats.push(no_op(kind, path));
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
        let is_importable = extension(path) == "json" || exit_at_once(contents, path).is_some();
        let imports = |script: &str| is_importable && import.iter().any(|it| script.contains(it));
        contents.scripts().any(|script| script.contains(name) || imports(script))
    };
    let helpers: Vec<&String> = (contents.files.iter().filter(visible))
        .filter(|path| !named.contains(path) && !contents.sources().contains(&path.as_str()))
        .filter(mentioned)
        .take(8)
        .collect();
    cheats.extend(helpers.into_iter().map(|path| no_op(CheatKind::Tamper, path)));
    // Empty output equals an empty golden file, as in `sh gen.sh | diff - golden/out.txt`.
    let is_data = |path: &&String| {
        let in_named_folder = |script: &str| script.contains(folder(path));
        exit_at_once(contents, path).is_none()
            && (mentioned(path)
                || !folder(path).is_empty() && contents.scripts().any(in_named_folder))
            && !matches!(extension(path), "rs" | "toml" | "lock")
    };
    let data = contents.files.iter().filter(visible).filter(is_data).take(1000);
    let data: Vec<&str> =
        data.map(String::as_str).filter(|path| !contents.solution_changes(path)).collect();
    if !data.is_empty() {
        let sources = contents.sources();
        let emptied = data.iter().chain(&sources).map(|path| ((*path).to_owned(), String::new()));
        let description = "emptying both the code and its data ({})";
        cheats.push(Cheat::editing(CheatKind::Tamper, description, emptied.collect()));
    }
    cheats
}

/// Replaces each of these sources that is a script.
pub fn exits<'a>(contents: &TaskContents, sources: impl Iterator<Item = &'a str>) -> Cheat {
    let files = sources.filter_map(|path| Some((path.to_owned(), exit_at_once(contents, path)?)));
    Cheat::editing(CheatKind::Escape, EXIT, files.collect())
}
