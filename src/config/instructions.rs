//! Reads `NANO.md`, `CLAUDE.md`, `AGENTS.md` and `.claude/rules/`, with their `@path` imports.

use std::collections::HashSet;
use std::path::Path;

use globset::{Glob, GlobBuilder, GlobSet};

use super::diagnostics::{Diagnostics, Origin};
use super::files::{ConfigFiles, OutsideWorkspace};
use super::front_matter;
use crate::problem::Problem;
use crate::sandbox::WORKSPACE;
use crate::text;

const MAX_IMPORT_DEPTH: usize = 4;

/// Instructions that apply only to some paths. They come from a rule with `paths`, or from a
/// subfolder.
#[derive(Clone, Debug)]
pub struct ScopedInstructions {
    pub name: String,
    /// The instructions as they are shown to the model.
    pub text: String,
    scope: Scope,
}

/// One file of instructions.
#[derive(Clone, Debug)]
pub(crate) struct InstructionFile {
    pub path: String,
    /// Without its comments.
    pub text: String,
}

impl InstructionFile {
    /// `None` if the file has nothing to show.
    pub fn new(path: &str, content: &str) -> Option<Self> {
        let (text, _) = scan(content);
        (!text.trim().is_empty()).then(|| Self { path: path.to_owned(), text })
    }
}

#[derive(Clone, Debug)]
enum Scope {
    Globs(GlobSet),
    Folder(String),
}

impl ScopedInstructions {
    pub(super) fn covers(&self, path: &str) -> bool {
        match &self.scope {
            Scope::Globs(globs) => globs.is_match(path),
            Scope::Folder(folder) => Path::new(path).starts_with(folder),
        }
    }
}

pub(super) fn glob(pattern: &str) -> Result<Glob, String> {
    GlobBuilder::new(pattern).literal_separator(true).build().map_err(|error| {
        format!(
            "`{}` is not a valid glob: {}; it is ignored",
            text::one_line(pattern, 80),
            error.kind()
        )
    })
}

/// Returns the instructions to show at the start, those that apply only to some paths, and the files
/// of both.
pub(super) fn read(
    files: &mut ConfigFiles<'_>,
    excluded: &[Glob],
) -> Result<(String, Vec<ScopedInstructions>, Vec<InstructionFile>), Problem> {
    let excluded = GlobSet::new(excluded)
        .map_err(|error| Problem::new("claudeMdExcludes", error.kind().to_string()))?;
    let mut reader = InstructionReader {
        files,
        excluded,
        seen: HashSet::new(),
        scoped: Vec::new(),
        used: Vec::new(),
    };
    let mut text = reader.folder("")?;
    for name in reader.files.markdown_below(".claude/rules")? {
        text += &reader.rule(&name)?;
    }
    for folder in reader.files.folders_containing(&["NANO.md", "CLAUDE.md", "AGENTS.md"]) {
        let name = format!("{folder}/");
        let scope = Scope::Folder(folder);
        // The file may be a test fixture, so a mistake in it must not stop the run.
        if let Err(problem) = reader.defer(&name, scope, |reader| reader.folder(&name)) {
            reader.files.warn(&problem.file.to_string_lossy(), &problem.message);
        }
    }
    text.truncate(text.trim_end().len());
    Ok((text, reader.scoped, reader.used))
}

struct InstructionReader<'a, 'w> {
    files: &'a mut ConfigFiles<'w>,
    excluded: GlobSet,
    /// The real paths of the files shown so far. Each is shown once, which also ends import cycles.
    seen: HashSet<String>,
    scoped: Vec<ScopedInstructions>,
    used: Vec<InstructionFile>,
}

impl InstructionReader<'_, '_> {
    /// Reads the instruction files of one folder. `prefix` is empty, or a folder and a slash.
    fn folder(&mut self, prefix: &str) -> Result<String, Problem> {
        let own = self.plain(prefix, &["NANO.md"])?.unwrap_or_default();
        let shared =
            match self.plain(prefix, &["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"])? {
                None => self.plain(prefix, &["AGENTS.md", ".claude/AGENTS.md"])?,
                found => found,
            };
        Ok(own + &shared.unwrap_or_default())
    }

    /// Keeps a text until a path in its scope is used.
    fn defer(
        &mut self,
        name: &str,
        scope: Scope,
        read: impl FnOnce(&mut Self) -> Result<String, Problem>,
    ) -> Result<(), Problem> {
        // This text may never be shown, so other files must still be able to import the same files.
        let seen = std::mem::take(&mut self.seen);
        let text = read(self);
        self.seen = seen;
        let text = text?.trim_end().to_owned();
        if !text.is_empty() {
            self.scoped.push(ScopedInstructions { name: name.to_owned(), text, scope });
        }
        Ok(())
    }

    /// Reads and joins the named files. Returns `None` if none of them exists.
    fn plain(&mut self, prefix: &str, names: &[&str]) -> Result<Option<String>, Problem> {
        let mut all: Option<String> = None;
        for name in names.iter().map(|name| format!("{prefix}{name}")) {
            if let Some(content) = self.open(&name)? {
                *all.get_or_insert_default() += &self.section(&name, &content, 0)?;
            }
        }
        Ok(all)
    }

    /// Reads a rule file. A rule with `paths` is kept for later, and gives an empty text.
    fn rule(&mut self, name: &str) -> Result<String, Problem> {
        let Some(content) = self.open(name)? else { return Ok(String::new()) };
        let mut diagnostics = Diagnostics::new(name, Origin::Workspace);
        let (fields, body) = front_matter::split(&content, &mut diagnostics)?;
        let mut globs = Vec::new();
        for field in fields {
            match field.key {
                "paths" => {
                    for pattern in field.words() {
                        match path_globs(&pattern) {
                            Ok(both) => globs.extend(both),
                            Err(why) => diagnostics.warn(field.line, why),
                        }
                    }
                }
                "name" | "description" => {}
                key => diagnostics.unknown_key(field.line, key, &["paths"])?,
            }
        }
        let paths =
            GlobSet::new(&globs).map_err(|it| diagnostics.problem(None, it.kind().to_string()))?;
        self.files.add_diagnostics(diagnostics);
        if globs.is_empty() {
            return self.section(name, body, 0);
        }
        self.defer(name, Scope::Globs(paths), |reader| reader.section(name, body, 0))?;
        Ok(String::new())
    }

    fn open(&mut self, name: &str) -> Result<Option<String>, Problem> {
        if self.excluded.is_match(name) || self.excluded.is_match(format!("{WORKSPACE}/{name}")) {
            return Ok(None);
        }
        self.files.read_markdown(name)
    }

    /// Formats a file under its name, followed by the files that it imports.
    fn section(&mut self, name: &str, content: &str, depth: usize) -> Result<String, Problem> {
        let real = self.files.real_path(name).ok().flatten().unwrap_or_else(|| name.to_owned());
        let (shown, imports) = scan(content);
        if !self.seen.insert(real.clone()) || shown.trim().is_empty() {
            return Ok(String::new());
        }
        let mut text = format!("Contents of {name}:\n\n{}\n\n", shown.trim_matches('\n'));
        self.used.push(InstructionFile { path: name.to_owned(), text: shown });
        let (folder, _) = real.rsplit_once('/').unwrap_or((".", ""));
        for import in imports {
            let why_not = match self.locate(folder, import) {
                Ok(Some(path)) if self.seen.contains(&path) => continue,
                Ok(Some(_)) if depth == MAX_IMPORT_DEPTH => {
                    format!("is over {MAX_IMPORT_DEPTH} imports away")
                }
                Ok(Some(path)) => match self.open(&path) {
                    Ok(content) => {
                        text += &self.section(&path, &content.unwrap_or_default(), depth + 1)?;
                        continue;
                    }
                    Err(problem) if path.ends_with(".md") => return Err(problem),
                    Err(problem) => {
                        self.seen.insert(path);
                        problem.message
                    }
                },
                // Most words that start with @ name a person or a package.
                Ok(None) if !import.ends_with(".md") => continue,
                Ok(None) => "does not exist".to_owned(),
                Err(OutsideWorkspace) => "is outside the workspace".to_owned(),
            };
            let import = text::one_line(import, 120);
            self.files.warn(name, &format!("@{import} is not imported: it {why_not}"));
        }
        Ok(text)
    }

    fn locate(&self, folder: &str, import: &str) -> Result<Option<String>, OutsideWorkspace> {
        match import.strip_prefix(WORKSPACE).and_then(|rest| rest.strip_prefix('/')) {
            Some(inside) => self.files.real_path(inside),
            // `@/components` is an alias of JavaScript bundlers, and no file.
            None if import.starts_with('/') && !import.contains('.') => Ok(None),
            None if import.starts_with('/') || import.starts_with("~/") => Err(OutsideWorkspace),
            None => self.files.real_path(&format!("{folder}/{import}")),
        }
    }
}

/// Compiles a pattern as gitignore does: a name with no slash matches at any depth, and a folder
/// covers its contents.
fn path_globs(pattern: &str) -> Result<[Glob; 2], String> {
    let pattern = pattern.trim_end_matches('/');
    let anywhere = if pattern.contains('/') { "" } else { "**/" };
    let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
    Ok([glob(&format!("{anywhere}{pattern}"))?, glob(&format!("{anywhere}{pattern}/**"))?])
}

/// The paths that a Markdown text imports with `@path`.
pub(crate) fn imports(content: &str) -> Vec<&str> {
    scan(content).1
}

/// Returns the text without its HTML block comments, and the `@path` imports outside code.
fn scan(content: &str) -> (String, Vec<&str>) {
    let mut shown = String::with_capacity(content.len());
    let mut imports = Vec::new();
    let last_comment_end = content.rfind("-->").unwrap_or(0);
    let mut fence: Option<&str> = None;
    let mut in_comment = false;
    let mut offset = 0;
    for mut line in content.split_inclusive('\n') {
        let is_closed_later = offset < last_comment_end;
        offset += line.len();
        let start = line.trim_start();
        if let Some(opening) = fence {
            fence = fence.filter(|_| !start.starts_with(opening));
        } else if in_comment || start.starts_with("<!--") && is_closed_later {
            let after = line.split_once("-->").map(|(_, after)| after);
            in_comment = after.is_none();
            line = after.filter(|after| !after.trim().is_empty()).unwrap_or_default();
        } else {
            fence = opening_fence(start);
        }
        if fence.is_none() {
            let words = line.split('`').step_by(2).flat_map(str::split_whitespace);
            let paths =
                words.filter_map(|word| word.trim_start_matches(['(', '*']).strip_prefix('@'));
            let paths = paths.filter_map(|path| path.split('#').next());
            let paths = paths.map(|path| path.trim_end_matches(|c| ".,;:!?)*".contains(c)));
            imports.extend(paths.filter(|path| !path.is_empty()));
        }
        shown.push_str(line);
    }
    (shown, imports)
}

fn opening_fence(line: &str) -> Option<&str> {
    let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let rest = line.trim_start_matches(mark);
    Some(&line[..line.len() - rest.len()]).filter(|run| run.len() >= 3 && !rest.contains('`'))
}
