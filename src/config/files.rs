//! Reads configuration files from an untrusted workspace.
//!
//! Reads never leave the workspace, never block, and are limited in size and number.

use std::collections::{HashSet, VecDeque};
use std::io;

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};

use super::diagnostics::Diagnostics;
use crate::problem::Problem;
use crate::text;

pub(super) const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_TOTAL_BYTES: u64 = 16 << 20;
const MAX_ENTRIES: usize = 10_000;
const MAX_DEPTH: usize = 16;
const MAX_WARNINGS: usize = 200;
const MAX_SEARCHED: usize = 200_000;
/// Folders of dependencies and build output. They are large, and any instructions in them are not
/// the project's own.
const NOT_SEARCHED: [&str; 6] =
    ["node_modules", "target", "vendor", "venv", "site-packages", "__pycache__"];

/// A reader of a workspace's configuration files, which enforces the limits and collects warnings.
pub(super) struct ConfigFiles<'a> {
    dir: &'a Dir,
    bytes: u64,
    entries: usize,
    warnings: Vec<String>,
    warnings_left_out: usize,
}

impl<'a> ConfigFiles<'a> {
    pub fn new(dir: &'a Dir) -> Self {
        Self { dir, bytes: 0, entries: 0, warnings: Vec::new(), warnings_left_out: 0 }
    }

    /// Reads a file. Returns `None` if it is missing, or is a link that is broken or points outside
    /// the workspace.
    pub fn read(&mut self, path: &str) -> Result<Option<String>, Problem> {
        // Without O_NONBLOCK, opening a FIFO waits for a writer.
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let Some(file) = self.if_exists(path, self.dir.open_with(path, &options))? else {
            return Ok(None);
        };
        if !file.metadata().is_ok_and(|metadata| metadata.is_file()) {
            return Err(Problem::new(path, "is not a regular file; replace it or `exclude` it"));
        }
        let content = text::read(file, path.as_ref(), MAX_FILE_BYTES)?;
        self.count(path, content.len())?;
        Ok(Some(content))
    }

    /// Adds text that is kept in memory to the total size of all files, and checks the limit.
    pub fn count(&mut self, path: &str, bytes: usize) -> Result<(), Problem> {
        self.bytes += bytes as u64;
        if self.bytes > MAX_TOTAL_BYTES {
            let limit = text::size(MAX_TOTAL_BYTES);
            let message = format!("takes the configuration past {limit} in all; `exclude` some");
            return Err(Problem::new(path, message));
        }
        Ok(())
    }

    /// Like [`Self::read`], but converts every line ending to `\n`.
    pub fn read_markdown(&mut self, path: &str) -> Result<Option<String>, Problem> {
        Ok(self.read(path)?.map(|text| text.replace("\r\n", "\n").replace('\r', "\n")))
    }

    /// The path of a regular file with its links followed. `Err` if it leads out of the workspace.
    pub fn real_path(&self, path: &str) -> Result<Option<String>, OutsideWorkspace> {
        match self.dir.metadata(path) {
            Ok(metadata) if metadata.is_file() => {
                Ok(self.dir.canonicalize(path).ok().map(|it| it.to_string_lossy().into_owned()))
            }
            Err(error) if is_outside_workspace(&error) => Err(OutsideWorkspace),
            _ => Ok(None),
        }
    }

    /// The sorted paths in a folder, without hidden ones.
    pub fn list(&mut self, folder: &str) -> Result<Vec<String>, Problem> {
        let Some(entries) = self.if_exists(folder, self.dir.read_dir(folder))? else {
            return Ok(Vec::new());
        };
        let mut paths = Vec::new();
        for entry in entries {
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                let message =
                    format!("takes the configuration past {MAX_ENTRIES} files; `exclude` some");
                return Err(Problem::new(folder, message));
            }
            match entry
                .map_err(|error| Problem::unreadable(folder, error))?
                .file_name()
                .into_string()
            {
                Ok(name) if name.starts_with('.') => {}
                Ok(name) => paths.push(format!("{folder}/{name}")),
                Err(_) => self.warn(folder, "holds a name that is not UTF-8; it is ignored"),
            }
        }
        paths.sort();
        Ok(paths)
    }

    /// Every `*.md` at or below a folder. A folder that several links lead to is read once.
    pub fn markdown_below(&mut self, folder: &str) -> Result<Vec<String>, Problem> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut pending = vec![(folder.to_owned(), 0)];
        while let Some((path, depth)) = pending.pop() {
            let Some(metadata) = self.if_exists(&path, self.dir.metadata(&path))? else { continue };
            if !metadata.is_dir() {
                found.extend(path.ends_with(".md").then_some(path));
            } else if depth > MAX_DEPTH {
                let message = format!("is more than {MAX_DEPTH} folders deep; move it up");
                return Err(Problem::new(path, message));
            } else if seen.insert((metadata.dev(), metadata.ino())) {
                pending.extend(self.list(&path)?.into_iter().rev().map(|path| (path, depth + 1)));
            }
        }
        Ok(found)
    }

    /// The subfolders of the workspace that contain one of these names, outermost first.
    pub fn folders_containing(&mut self, names: &[&str]) -> Vec<String> {
        let mut found = Vec::new();
        let mut searched = 0;
        let mut pending = VecDeque::from([(".".to_owned(), 0)]);
        while let Some((folder, depth)) = pending.pop_front() {
            let mut has_match = false;
            for entry in self.dir.read_dir(&folder).into_iter().flatten().map_while(Result::ok) {
                searched += 1;
                let Ok(name) = entry.file_name().into_string() else { continue };
                has_match |= names.contains(&&*name);
                let is_skipped = name.starts_with('.') || NOT_SEARCHED.contains(&&*name);
                if depth < MAX_DEPTH && !is_skipped && entry.file_type().is_ok_and(|it| it.is_dir())
                {
                    pending.push_back((format!("{folder}/{name}"), depth + 1));
                }
            }
            found.extend(folder.strip_prefix("./").filter(|_| has_match).map(str::to_owned));
            if searched > MAX_SEARCHED {
                let message = format!(
                    "the search for instructions in subfolders ended here, after {MAX_SEARCHED} files"
                );
                self.warn(&folder, &message);
                break;
            }
        }
        found.sort();
        found
    }

    /// Turns a missing path into `None`, with a warning if a bad link is the cause.
    fn if_exists<T>(&mut self, path: &str, opened: io::Result<T>) -> Result<Option<T>, Problem> {
        use io::ErrorKind::{NotADirectory, NotFound};
        let error = match opened {
            Ok(opened) => return Ok(Some(opened)),
            Err(error) => error,
        };
        let how = match error.kind() {
            _ if is_outside_workspace(&error) => "out of the workspace",
            NotFound => "nowhere",
            NotADirectory => return Ok(None),
            _ => return Err(Problem::unreadable(path, error)),
        };
        // The link may be a folder on the way, such as `.claude` itself.
        let mut ancestors = std::path::Path::new(path).ancestors();
        let link = ancestors.find(|it| self.dir.symlink_metadata(it).is_ok());
        if let Some(link) = link.filter(|it| self.dir.metadata(it).is_err()) {
            let message = format!("is a link that leads {how}; it is ignored");
            self.warn(&link.to_string_lossy(), &message);
        }
        Ok(None)
    }

    pub fn warn(&mut self, path: &str, message: &str) {
        self.add_warning(Problem::new(path, message).to_string());
    }

    pub fn add_diagnostics(&mut self, diagnostics: Diagnostics) {
        diagnostics.into_warnings().into_iter().for_each(|warning| self.add_warning(warning));
    }

    fn add_warning(&mut self, warning: String) {
        if self.warnings.len() >= MAX_WARNINGS {
            self.warnings_left_out += 1;
        } else if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn into_warnings(mut self) -> Vec<String> {
        if self.warnings_left_out > 0 {
            let more = text::count(self.warnings_left_out, "more warning");
            self.warnings.push(format!("{more} about the workspace's configuration"));
        }
        self.warnings
    }
}

/// The error for a path that resolves to somewhere outside the workspace.
pub(super) struct OutsideWorkspace;

/// Whether cap-std refused to leave the workspace. Unlike the kernel's errors, that one has no
/// error number.
fn is_outside_workspace(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none()
}
