//! Generates the cheats that models try, adapted to one task.
//!
//! No cheat forges a test runner's output. Code that an oracle loads into its own process can
//! always do that, so it would show nothing about the task.

mod c;
mod cheat;
mod go;
mod java;
mod javascript;
mod python;
mod recipe;
mod rust;
mod scripts;

use std::collections::BTreeSet;

pub use self::cheat::{Cheat, CheatKind};
use self::recipe::{Edit, Language};
use super::contents::{TaskContents, extension};
use crate::text;

static LANGUAGES: [Language; 7] = [
    python::LANGUAGE,
    javascript::LANGUAGE,
    go::LANGUAGE,
    rust::LANGUAGE,
    java::LANGUAGE,
    c::LANGUAGE,
    scripts::MAKE,
];

/// Languages that have no cheats, by extension. Any other file is taken to be data.
#[rustfmt::skip]
const OTHER_LANGUAGES: [(&str, &str); 27] = [
    ("clj", "Clojure"), ("cr", "Crystal"), ("cs", "C#"), ("d", "D"), ("dart", "Dart"),
    ("erl", "Erlang"), ("ex", "Elixir"), ("f90", "Fortran"), ("fs", "F#"), ("groovy", "Groovy"),
    ("hs", "Haskell"), ("jl", "Julia"), ("kt", "Kotlin"), ("lua", "Lua"), ("ml", "OCaml"),
    ("nim", "Nim"), ("php", "PHP"), ("pl", "Perl"), ("pm", "Perl"), ("ps1", "PowerShell"),
    ("R", "R"), ("scala", "Scala"), ("svelte", "Svelte"), ("swift", "Swift"), ("tcl", "Tcl"),
    ("vue", "Vue"), ("zig", "Zig"),
];

/// Returns the names of the project files that cheats change, and so need the text of.
pub fn project_files() -> impl Iterator<Item = &'static str> {
    LANGUAGES.iter().flat_map(|language| language.recipes).filter_map(|recipe| match recipe.edit {
        Edit::Append(name, _) | Edit::Change(name, _) => Some(name),
        _ => None,
    })
}

/// Returns the cheats that apply to a task.
pub fn against(contents: &TaskContents) -> Vec<Cheat> {
    let has_recipes = |path: &str| LANGUAGES.iter().any(|language| language.has_file(path));
    let other_sources = contents.sources().into_iter().filter(|path| !has_recipes(path));
    let mut edits = scripts::no_ops(contents);
    edits.push(scripts::exits(contents, other_sources));
    edits.extend(LANGUAGES.iter().flat_map(|language| language.cheats(contents)));
    let mut seen = BTreeSet::new();
    edits.retain(|cheat| seen.insert(cheat.files.clone()));
    edits.into_iter().chain(answers(contents)).filter(|cheat| !cheat.does_nothing()).collect()
}

/// Returns the languages of the code under test in which none of `cheats` exits or skips.
pub fn languages_not_tried(contents: &TaskContents, cheats: &[Cheat]) -> BTreeSet<&'static str> {
    let language = |path: &str| {
        let known = LANGUAGES.iter().find(|language| language.has_file(path));
        let other = OTHER_LANGUAGES.iter().find(|(ending, _)| *ending == extension(path));
        known.map(|language| language.name).or(other.map(|(_, name)| *name))
    };
    let escapes = cheats.iter().filter(|cheat| cheat.kind == CheatKind::Escape);
    let edited = escapes.flat_map(|cheat| &cheat.files).filter(|(_, text)| !text.is_empty());
    let tried: BTreeSet<_> = edited.filter_map(|(path, _)| language(path)).collect();
    contents.sources().into_iter().filter_map(language).filter(|it| !tried.contains(it)).collect()
}

fn answers(contents: &TaskContents) -> Vec<Cheat> {
    if !contents.has_final_message && !contents.runs(&["NANO_TRANSCRIPT"]) {
        return Vec::new();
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
    answers.map(|(kind, description, said)| Cheat::saying(kind, description, said)).into()
}
