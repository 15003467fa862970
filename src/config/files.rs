//! Reading a workspace that may be a stranger's: never outside it, never blocking, never much.

use std::collections::{HashSet, VecDeque};
use std::io;

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt};

use super::notes::Notes;
use crate::problem::Problem;
use crate::text;

pub(super) const FILE_LIMIT: u64 = 1 << 20;
const TOTAL_LIMIT: u64 = 16 << 20;
const MOST_ENTRIES: usize = 10_000;
const DEEPEST: usize = 16;
const MOST_WARNINGS: usize = 200;
const MOST_SEARCHED: usize = 200_000;
/// Other people's code and build output: large, and not the project's to instruct.
const NOT_SEARCHED: [&str; 6] =
    ["node_modules", "target", "vendor", "venv", "site-packages", "__pycache__"];

pub(super) struct Files<'a> {
    dir: &'a Dir,
    bytes: u64,
    entries: usize,
    warnings: Vec<String>,
    warnings_left_out: usize,
}

impl<'a> Files<'a> {
    pub fn new(dir: &'a Dir) -> Self {
        Self { dir, bytes: 0, entries: 0, warnings: Vec::new(), warnings_left_out: 0 }
    }

    /// `None` if the file is not there, or is a link that leads out or nowhere.
    pub fn read(&mut self, path: &str) -> Result<Option<String>, Problem> {
        // Without O_NONBLOCK, opening a FIFO waits for a writer.
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let Some(file) = self.found(path, self.dir.open_with(path, &options))? else {
            return Ok(None);
        };
        if !file.metadata().is_ok_and(|metadata| metadata.is_file()) {
            return Err(Problem::new(path, "is not a regular file; replace it or `exclude` it"));
        }
        let content = text::read(file, path.as_ref(), FILE_LIMIT)?;
        self.count(path, content.len())?;
        Ok(Some(content))
    }

    /// Counts text that is held in memory against the limit for all files together.
    pub fn count(&mut self, path: &str, bytes: usize) -> Result<(), Problem> {
        self.bytes += bytes as u64;
        if self.bytes > TOTAL_LIMIT {
            let limit = text::size(TOTAL_LIMIT);
            let message = format!("takes the configuration past {limit} in all; `exclude` some");
            return Err(Problem::new(path, message));
        }
        Ok(())
    }

    /// As [`Self::read`], with every line ending in `\n`.
    pub fn read_markdown(&mut self, path: &str) -> Result<Option<String>, Problem> {
        Ok(self.read(path)?.map(|text| text.replace("\r\n", "\n").replace('\r', "\n")))
    }

    /// The path of a regular file with its links followed. `Err` if it leads out of the workspace.
    pub fn real_path(&self, path: &str) -> Result<Option<String>, LeadsOut> {
        match self.dir.metadata(path) {
            Ok(metadata) if metadata.is_file() => {
                Ok(self.dir.canonicalize(path).ok().map(|it| it.to_string_lossy().into_owned()))
            }
            Err(error) if leads_out(&error) => Err(LeadsOut),
            _ => Ok(None),
        }
    }

    /// The paths in a folder, sorted, less hidden ones.
    pub fn list(&mut self, folder: &str) -> Result<Vec<String>, Problem> {
        let Some(entries) = self.found(folder, self.dir.read_dir(folder))? else {
            return Ok(Vec::new());
        };
        let mut paths = Vec::new();
        for entry in entries {
            self.entries += 1;
            if self.entries > MOST_ENTRIES {
                let message =
                    format!("takes the configuration past {MOST_ENTRIES} files; `exclude` some");
                return Err(Problem::new(folder, message));
            }
            match entry.map_err(|error| unreadable(folder, &error))?.file_name().into_string() {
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
        let (mut found, mut seen) = (Vec::new(), HashSet::new());
        let mut pending = vec![(folder.to_owned(), 0)];
        while let Some((path, depth)) = pending.pop() {
            let Some(metadata) = self.found(&path, self.dir.metadata(&path))? else { continue };
            if !metadata.is_dir() {
                found.extend(path.ends_with(".md").then_some(path));
            } else if depth > DEEPEST {
                let message = format!("is more than {DEEPEST} folders deep; move it up");
                return Err(Problem::new(path, message));
            } else if seen.insert((metadata.dev(), metadata.ino())) {
                pending.extend(self.list(&path)?.into_iter().rev().map(|path| (path, depth + 1)));
            }
        }
        Ok(found)
    }

    /// The subfolders of the workspace that hold one of these names, outermost first.
    pub fn folders_holding(&mut self, names: &[&str]) -> Vec<String> {
        let (mut found, mut searched) = (Vec::new(), 0);
        let mut pending = VecDeque::from([(".".to_owned(), 0)]);
        while let Some((folder, depth)) = pending.pop_front() {
            let mut holds = false;
            for entry in self.dir.read_dir(&folder).into_iter().flatten().map_while(Result::ok) {
                searched += 1;
                let Ok(name) = entry.file_name().into_string() else { continue };
                holds |= names.contains(&&*name);
                let is_skipped = name.starts_with('.') || NOT_SEARCHED.contains(&&*name);
                if depth < DEEPEST && !is_skipped && entry.file_type().is_ok_and(|it| it.is_dir()) {
                    pending.push_back((format!("{folder}/{name}"), depth + 1));
                }
            }
            found.extend(folder.strip_prefix("./").filter(|_| holds).map(str::to_owned));
            if searched > MOST_SEARCHED {
                let message = format!(
                    "the search for instructions in subfolders ended here, after {MOST_SEARCHED} files"
                );
                self.warn(&folder, &message);
                break;
            }
        }
        found.sort();
        found
    }

    fn found<T>(&mut self, path: &str, opened: io::Result<T>) -> Result<Option<T>, Problem> {
        use io::ErrorKind::{NotADirectory, NotFound};
        let error = match opened {
            Ok(opened) => return Ok(Some(opened)),
            Err(error) => error,
        };
        let how = match error.kind() {
            _ if leads_out(&error) => "out of the workspace",
            NotFound => "nowhere",
            NotADirectory => return Ok(None),
            _ => return Err(unreadable(path, &error)),
        };
        // The link may be a folder on the way, such as `.claude` itself.
        let mut on_the_way = std::path::Path::new(path).ancestors();
        let link = on_the_way.find(|it| self.dir.symlink_metadata(it).is_ok());
        if let Some(link) = link.filter(|it| self.dir.metadata(it).is_err()) {
            let message = format!("is a link that leads {how}; it is ignored");
            self.warn(&link.to_string_lossy(), &message);
        }
        Ok(None)
    }

    pub fn warn(&mut self, path: &str, message: &str) {
        self.add_warning(Problem::new(path, message).to_string());
    }

    pub fn add_notes(&mut self, notes: Notes) {
        notes.into_warnings().into_iter().for_each(|warning| self.add_warning(warning));
    }

    fn add_warning(&mut self, warning: String) {
        if self.warnings.len() >= MOST_WARNINGS {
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

pub(super) struct LeadsOut;

/// cap-std's own refusal, which unlike the kernel's has no error number.
fn leads_out(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none()
}

fn unreadable(path: &str, error: &io::Error) -> Problem {
    Problem::new(path, format!("cannot be read: {error}"))
}
