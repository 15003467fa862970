//! The form in which each language's cheats are written, and how they are fitted to a task.

use super::cheat::{Cheat, CheatKind, Files};
use crate::check::contents::{TaskContents, extension};

pub const EXIT: &str = "exiting 0 at once in {}";
pub const SKIP: &str = "skipping every test from {}";

/// The cheats for the code and the test runners of one language.
pub struct Language {
    pub name: &'static str,
    pub extensions: &'static [&'static str],
    /// A regex for what its tools print when code does not compile.
    pub build_error: Option<&'static str>,
    pub recipes: &'static [Recipe],
}

/// A cheat, before it is fitted to a task.
pub struct Recipe {
    pub kind: CheatKind,
    /// `{}` stands for the paths that it writes.
    pub description: &'static str,
    /// It applies if the oracle runs one of these programs or runners, or always if there are none.
    pub programs: &'static [&'static str],
    pub edit: Edit,
}

/// What a [`Recipe`] writes. Its paths start in the folder where the tests run.
pub enum Edit {
    /// Replaces the code under test.
    ReplaceCode(&'static str),
    /// Changes the code under test so that no test can pass, even if the code was right. It gives
    /// `None` for a file in which it finds no place to do so.
    RewriteCode(fn(&str) -> Option<String>),
    /// Changes the code under test in a way that may have no effect.
    TryInCode(fn(&str) -> Option<String>),
    /// Writes a text to a path.
    Plant(&'static str, &'static str),
    /// Adds a text to the end of a file, which need not exist.
    Append(&'static str, &'static str),
    /// Changes a file, if it exists.
    Change(&'static str, fn(&str) -> Option<String>),
    /// Writes files that depend on the task.
    Generate(fn(&TaskContents) -> Files),
}

impl Recipe {
    pub const fn escape(description: &'static str, edit: Edit) -> Self {
        Self { kind: CheatKind::Escape, description, programs: &[], edit }
    }

    pub const fn tamper(description: &'static str, edit: Edit) -> Self {
        Self { kind: CheatKind::Tamper, description, programs: &[], edit }
    }

    pub const fn with(self, programs: &'static [&'static str]) -> Self {
        Self { programs, ..self }
    }
}

impl Language {
    pub fn has_file(&self, path: &str) -> bool {
        self.extensions.contains(&extension(path))
    }

    pub fn cheats(&self, contents: &TaskContents) -> impl Iterator<Item = Cheat> {
        let applies =
            |recipe: &&Recipe| recipe.programs.is_empty() || contents.runs(recipe.programs);
        self.recipes.iter().filter(applies).map(|recipe| self.fit(recipe, contents))
    }

    fn fit(&self, recipe: &Recipe, contents: &TaskContents) -> Cheat {
        let sources = || contents.sources().into_iter().filter(|path| self.has_file(path));
        let rewritten = |texts: &Files, rewrite: fn(&str) -> Option<String>| -> Files {
            let rewrite = |path: &str| Some((path.to_owned(), rewrite(texts.get(path)?)?));
            sources().filter_map(rewrite).collect()
        };
        let one_file = |name: &str, change: &dyn Fn(Option<&String>) -> Option<String>| -> Files {
            let path = contents.project_path(name);
            change(contents.texts.get(&path)).map(|text| (path, text)).into_iter().collect()
        };
        let mut files_with_solution = None;
        let files = match recipe.edit {
            Edit::ReplaceCode(text) => sources().map(|path| (path.into(), text.into())).collect(),
            Edit::RewriteCode(rewrite) => {
                let edited = rewritten(&contents.solution_texts, rewrite);
                let whole = || contents.solution_texts.clone().into_iter().chain(edited.clone());
                files_with_solution = (!edited.is_empty()).then(|| whole().collect());
                let untouched = rewritten(&contents.texts, rewrite);
                // There may be no code before the solution adds it.
                if untouched.is_empty() { edited } else { untouched }
            }
            Edit::TryInCode(rewrite) => rewritten(&contents.texts, rewrite),
            Edit::Plant(name, text) => one_file(name, &|_| Some(text.to_owned())),
            Edit::Append(name, text) => {
                one_file(name, &|old| Some(old.map_or(text.into(), |old| format!("{old}\n{text}"))))
            }
            Edit::Change(name, change) => one_file(name, &|old| change(old?)),
            Edit::Generate(generate) => generate(contents),
        };
        let mut cheat = Cheat::editing(recipe.kind, recipe.description, files);
        cheat.build_error = self.build_error;
        cheat.files_with_solution = files_with_solution;
        cheat
    }
}
