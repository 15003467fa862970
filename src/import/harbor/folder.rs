//! Finds Harbor tasks on disk, and reads nothing that lies outside a task's folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::config::SIZE_LIMIT;
use crate::import::unwalkable;
use crate::problem::Problem;
use crate::task::NOT_SEARCHED;
use crate::text;

pub const CONFIG: &str = "task.toml";
const MAX_ENTRIES: usize = 500_000;
const MAX_BYTES: u64 = 20 << 30;

/// The source of each file, folder and symlink, by its path from the folder that was listed.
pub type Listing = BTreeMap<PathBuf, PathBuf>;

/// The folder of one Harbor task. Its files may be a stranger's.
pub struct TaskFolder {
    /// As the user named it.
    pub path: PathBuf,
    resolved: PathBuf,
}

/// The tasks at or below `source`, which may also be a `task.toml`.
pub fn find(source: &Path) -> Result<Vec<TaskFolder>, Problem> {
    let top = match source.parent().filter(|_| source.ends_with(CONFIG)) {
        Some(folder) if folder == Path::new("") => Path::new("."),
        folder => folder.unwrap_or(source),
    };
    top.metadata().map_err(|error| Problem::unreadable(top, error))?;
    let mut found = Vec::new();
    let mut walk = walkdir::WalkDir::new(top).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.map_err(|error| unwalkable(top, error))?;
        let path = entry.path();
        let is_task = path.join(CONFIG).symlink_metadata().is_ok();
        let is_left_out = entry.depth() > 0 && NOT_SEARCHED.iter().any(|name| path.ends_with(name));
        if is_task && !is_left_out {
            let resolved = path.canonicalize().map_err(|error| Problem::unreadable(path, error))?;
            found.push(TaskFolder { path: path.to_owned(), resolved });
        }
        if is_task && entry.depth() == 0 {
            break;
        }
        if (is_task || is_left_out) && entry.file_type().is_dir() {
            walk.skip_current_dir();
        }
    }
    Ok(found)
}

impl TaskFolder {
    pub fn name(&self) -> String {
        self.resolved.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn has(&self, relative: &str) -> bool {
        self.path.join(relative).symlink_metadata().is_ok()
    }

    /// The path of one of the task's files, which must not lead out of the task.
    pub fn file(&self, relative: &str) -> Result<PathBuf, Problem> {
        let path = self.path.join(relative);
        self.resolve(&path).map(|_| path)
    }

    pub fn read(&self, relative: &str) -> Result<String, Problem> {
        text::read_file(&self.file(relative)?, SIZE_LIMIT)
    }

    /// Lists `environment/`. Its symlinks stay symlinks, as they do in a build.
    pub fn list_context(&self, relative: &str) -> Result<Listing, Problem> {
        self.list(relative, false)
    }

    /// Lists `tests/` or `solution/`, with the targets of symlinks and without what
    /// `.harborignore` names.
    pub fn list_upload(&self, relative: &str) -> Result<Listing, Problem> {
        self.list(relative, true)
    }

    fn list(&self, relative: &str, is_upload: bool) -> Result<Listing, Problem> {
        let top = self.file(relative)?;
        let mut walk = ignore::WalkBuilder::new(&top);
        walk.standard_filters(false).follow_links(is_upload);
        if is_upload {
            walk.add_custom_ignore_filename(".harborignore");
        }
        let mut listing = Listing::new();
        let mut bytes = 0;
        for entry in walk.build().skip(1) {
            let path = entry.map_err(|error| unwalkable(&top, error))?.into_path();
            let source = if is_upload { self.resolve(&path)? } else { path.clone() };
            let metadata =
                source.symlink_metadata().map_err(|error| Problem::unreadable(&path, error))?;
            if !(metadata.is_file() || metadata.is_dir() || metadata.is_symlink()) {
                return Err(Problem::new(path, "is not a file, a folder or a symlink; remove it"));
            }
            bytes += metadata.len();
            if bytes > MAX_BYTES || listing.len() == MAX_ENTRIES {
                let limit = format!("{MAX_ENTRIES} entries or {}", text::size(MAX_BYTES));
                return Err(Problem::new(top, format!("holds more than {limit}")));
            }
            listing.insert(path.strip_prefix(&top).unwrap_or(&path).to_owned(), source);
        }
        Ok(listing)
    }

    fn resolve(&self, path: &Path) -> Result<PathBuf, Problem> {
        let resolved = path.canonicalize().map_err(|error| Problem::unreadable(path, error))?;
        if !resolved.starts_with(&self.resolved) {
            return Err(Problem::new(path, "leads out of the task's folder; put a copy there"));
        }
        Ok(resolved)
    }
}
