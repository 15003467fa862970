//! The LS and Glob tools, which list file names.

use std::ops::ControlFlow;

use globset::GlobSet;
use serde_json::json;

use super::input::Input;
use super::output::{MAX_OUTPUT, ToolRun};
use super::walk::{Ignored, SearchView, SkippedPaths};
use crate::message::ToolOutput;
use crate::policy::glob;

const MAX_LS_NAMES: usize = 1000;
const MAX_GLOB_NAMES: usize = 100;

/// The validated input of an LS call.
pub struct Ls {
    path: String,
}

impl Ls {
    pub fn parse(input: Input<'_>) -> Result<Self, String> {
        Ok(Self { path: input.start()? })
    }

    pub fn run(&self, view: SearchView<'_>) -> ToolRun {
        let folder = view.files.locate(&self.path)?;
        let entries =
            view.files.entries(folder.relative()).map_err(|error| folder.describe_error(&error))?;
        let mut skipped = SkippedPaths::default();
        let mut names = Vec::new();
        for (name, kind) in entries {
            let path = folder.relative().join(&name);
            if view.hides(&folder, &path) {
                skipped.hidden += 1;
                continue;
            }
            let is_folder = kind.is_dir() || kind.is_symlink() && view.files.is_folder(&path);
            names.push(format!("{}{}", name.to_string_lossy(), if is_folder { "/" } else { "" }));
        }
        let total = names.len();
        names.truncate(MAX_LS_NAMES);
        Ok(listing(names, total, &skipped, "The folder is empty."))
    }
}

/// The validated input of a Glob call.
pub struct Glob {
    /// `path`, and the folders that the pattern starts with.
    start: String,
    path: String,
    matcher: GlobSet,
    depth: usize,
}

impl Glob {
    pub fn parse(input: Input<'_>) -> Result<Self, String> {
        let pattern = input.path("pattern")?;
        let path = input.start()?;
        let fixed = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
        let (folders, rest) = pattern.split_at(fixed.rfind('/').map_or(0, |at| at + 1));
        Ok(Self {
            start: if folders.starts_with('/') {
                folders.into()
            } else {
                format!("{path}/{folders}")
            },
            path,
            matcher: matcher("pattern", [if rest.is_empty() { "*" } else { rest }])?,
            depth: if rest.contains("**") { usize::MAX } else { rest.split('/').count() },
        })
    }

    pub fn run(&self, view: SearchView<'_>) -> ToolRun {
        let nothing = match self.depth {
            1 => "No files found. A pattern that starts with **/ also looks in subfolders.",
            _ => "No files found.",
        };
        let path = view.files.locate(&self.path)?;
        let start = view.files.locate(&self.start)?;
        if !view.files.is_folder(path.relative()) {
            return Err(format!("{} is not a folder.", self.path));
        }
        if !view.files.is_folder(start.relative()) {
            return Ok(listing(Vec::new(), 0, &SkippedPaths::default(), "No files found."));
        }
        // What git ignores comes last, so that dependencies do not crowd out the project.
        let mut own = Vec::new();
        let mut ignored = Vec::new();
        let mut total = 0;
        let skipped = view.walk(&start, self.depth, Ignored::Mark, |entry| {
            if entry.path.strip_prefix(start.relative()).is_ok_and(|it| self.matcher.is_match(it)) {
                total += 1;
                let names = if entry.is_ignored { &mut ignored } else { &mut own };
                if names.len() < MAX_GLOB_NAMES {
                    names.push(entry.path.to_string_lossy().into_owned());
                }
            }
            ControlFlow::Continue(())
        })?;
        let names = own.into_iter().chain(ignored).take(MAX_GLOB_NAMES).collect();
        Ok(listing(names, total, &skipped, nothing))
    }
}

/// Compiles the globs of an input field.
pub fn matcher(
    field: &str,
    patterns: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<GlobSet, String> {
    let globs: Result<Vec<_>, _> = patterns.into_iter().map(|it| glob(it.as_ref())).collect();
    globs
        .and_then(|globs| GlobSet::new(globs).map_err(|error| error.kind().to_string()))
        .map_err(|error| format!("`{field}` is not a valid glob: {error}"))
}

fn listing(
    mut names: Vec<String>,
    total: usize,
    skipped: &SkippedPaths,
    if_none: &str,
) -> ToolOutput {
    let mut bytes = 0;
    names.retain(|name| {
        bytes += name.len() + 1;
        bytes <= MAX_OUTPUT
    });
    let shown = names.len();
    let response = json!({"filenames": names, "numFiles": shown, "truncated": shown < total});
    if shown < total {
        names.push(format!("[The first {shown} of {total}. Use a narrower Glob pattern.]"));
    } else if total == 0 {
        names.push(if_none.to_owned());
    }
    names.extend(skipped.notes());
    ToolOutput::ok(names.join("\n")).with_response(response)
}
