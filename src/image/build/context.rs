//! The build context: the files beside a Dockerfile that `COPY` can read.
//!
//! Every path is opened through the context's handle, which refuses to leave its folder.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::{Dir, MetadataExt};
use tar::EntryType;

use super::copy::{CopyLayer, Item, new_header};
use super::ignore_file::IgnoreFile;
use crate::image::digest::{Digest, DigestReader};
use crate::image::error::failure;
use crate::image::note::Note;
use crate::image::options::ImageOptions;
use crate::image::paths::{self, Wildcard};
use crate::record::Failure;
use crate::{text, workspace};

const MAX_FILES: usize = 1_000_000;
const MAX_DEPTH: usize = 256;
/// The digest of more bytes than this is kept in the cache.
const LARGE_SELECTION: u64 = 256 << 10;
/// A file that changed this many seconds ago could change again and keep its ctime.
const RECENT_SECONDS: u64 = 2;

/// The Dockerfile's folder, without what `COPY` must not see.
pub(super) struct Context<'a> {
    folder: &'a Path,
    handle: Dir,
    ignored: IgnoreFile,
    /// The device and inode of the cache, which may lie in the context.
    cache: (u64, u64),
    /// Whether it is a folder of one task, such as `environment/`. Tasks do not nest, so a
    /// `task.yaml` in it is data.
    is_in_task: bool,
    left_out: RefCell<BTreeSet<PathBuf>>,
    options: &'a ImageOptions<'a>,
}

/// What one source of a `COPY` holds. It is equal to an earlier one only if no file has changed.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Source {
    /// As the step names it, after its wildcards are resolved.
    name: PathBuf,
    /// The same without symlinks.
    real: PathBuf,
    /// Each folder comes before its content.
    files: Vec<Listed>,
}

/// A file, folder or symlink of a source.
#[derive(Debug, PartialEq, Eq)]
struct Listed {
    /// Relative to the context.
    path: PathBuf,
    kind: EntryType,
    mode: u32,
    link: Option<PathBuf>,
    /// Only for a regular file.
    stat: Option<FileStat>,
}

/// What shows that a regular file has changed, without reading it.
#[derive(Debug, PartialEq, Eq)]
struct FileStat {
    inode: (u64, u64),
    size: u64,
    changed: (i64, i64),
}

impl<'a> Context<'a> {
    pub fn open(dockerfile: &'a Path, options: &'a ImageOptions<'a>) -> Result<Self, Failure> {
        let folder =
            dockerfile.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
        let open = |path| {
            Dir::open_ambient_dir(path, cap_std::ambient_authority())
                .map_err(|error| Failure::io("open", path, &error))
        };
        let cache = open(options.cache.entries()?)?.dir_metadata().map_err(failure)?;
        let ignored = IgnoreFile::load(dockerfile).map_err(failure)?;
        Ok(Self {
            folder,
            handle: open(folder)?,
            ignored,
            cache: (cache.dev(), cache.ino()),
            is_in_task: folder.parent().is_some_and(workspace::is_task),
            left_out: RefCell::default(),
            options,
        })
    }

    /// Lists the sources. As in Docker, a wildcard may match nothing.
    pub fn select(&self, paths: &[String]) -> Result<Vec<Source>, Failure> {
        let mut sources = Vec::new();
        let mut files_left = MAX_FILES;
        for path in paths {
            if paths::has_wildcard(path) {
                for name in self.matches(&Wildcard::new(path).map_err(failure)?) {
                    sources.extend(self.source(name, &mut files_left)?);
                }
                continue;
            }
            sources.push(self.source(path.into(), &mut files_left)?.ok_or_else(|| {
                failure(format!(
                    "{} is not in the build context, {}, or it holds answers, or .dockerignore leaves it out",
                    text::one_line(path, 200),
                    self.folder.display()
                ))
            })?);
        }
        Ok(sources)
    }

    /// The paths that [`Self::select`] has left out because they may hold answers.
    pub fn left_out(&self) -> BTreeSet<PathBuf> {
        self.left_out.take()
    }

    /// A digest of the names, modes and content, which is the same in every checkout.
    pub fn digest(&self, sources: &[Source]) -> Result<Digest, Failure> {
        let stats = || sources.iter().flat_map(|it| &it.files).flat_map(|it| &it.stat);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let can_trust_ctime = stats().all(|it| it.changed.0.unsigned_abs() + RECENT_SECONDS < now);
        if !can_trust_ctime
            || stats().map(|it| it.size).fold(0, u64::saturating_add) < LARGE_SELECTION
        {
            return self.hash(sources);
        }
        let note = Note::open(&format!("context {sources:?}"), self.options)?;
        note.read().map(Ok).unwrap_or_else(|| {
            let digest = self.hash(sources)?;
            note.write(format!("the digest of files in {}", self.folder.display()), &digest)?;
            Ok(digest)
        })
    }

    pub fn copy(&self, sources: &[Source], layer: &mut CopyLayer) -> Result<(), Failure> {
        for source in sources {
            for file in &source.files {
                let item = Item {
                    source: &source.name,
                    path: source.relative(file),
                    header: new_header(
                        file.kind,
                        file.mode,
                        file.stat.as_ref().map_or(0, |it| it.size),
                    ),
                    link: file.link.as_deref(),
                };
                let copied = self.content(file).and_then(|content| layer.add(item, content));
                copied.map_err(|error| self.cannot_copy(&file.path, error))?;
            }
        }
        Ok(())
    }

    fn hash(&self, sources: &[Source]) -> Result<Digest, Failure> {
        let mut list = Vec::new();
        for source in sources {
            for file in &source.files {
                let content =
                    self.content(file).and_then(|it| DigestReader::new(it).finish(u64::MAX));
                let content = content.map_err(|error| self.cannot_copy(&file.path, error))?;
                for path in [
                    &source.name,
                    source.relative(file),
                    file.link.as_deref().unwrap_or("".as_ref()),
                ] {
                    list.extend(path.as_os_str().as_bytes().iter().chain(&[0]));
                }
                list.extend(format!("{} {} {content}\0", file.kind.as_byte(), file.mode).bytes());
            }
        }
        Ok(Digest::of(list))
    }

    fn content(&self, file: &Listed) -> io::Result<Box<dyn Read + '_>> {
        Ok(match &file.stat {
            Some(stat) => {
                Box::new(self.options.interruptible(self.handle.open(&file.path)?.take(stat.size)))
            }
            None => Box::new(io::empty()),
        })
    }

    fn matches(&self, wildcard: &Wildcard) -> Vec<PathBuf> {
        wildcard.names.iter().fold(vec![PathBuf::from(&wildcard.folder)], |folders, pattern| {
            let children =
                folders.iter().flat_map(|folder| self.children(folder).unwrap_or_default());
            let is_match =
                |path: &PathBuf| path.file_name().is_some_and(|name| pattern.is_match(name));
            // Symlinks to folders can multiply the matches at each level.
            children.filter(is_match).take(MAX_FILES + 1).collect()
        })
    }

    fn children(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let children = self.handle.read_dir(Path::new(".").join(folder))?;
        let mut children: Vec<_> =
            children.map(|it| Ok(folder.join(it?.file_name()))).collect::<io::Result<_>>()?;
        children.sort();
        Ok(children)
    }

    /// `None` if it does not exist or is ignored. A symlink is followed here, and nowhere below.
    fn source(&self, name: PathBuf, files_left: &mut usize) -> Result<Option<Source>, Failure> {
        let is_ignored = self.ignored.ignores(&name);
        let real = match self.handle.canonicalize(Path::new(".").join(&name)) {
            Ok(real) => real.strip_prefix(".").unwrap_or(&real).to_owned(),
            Err(error) if is_ignored || error.kind() == io::ErrorKind::NotFound => return Ok(None),
            // This is how `cap_std` refuses to leave the folder.
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied
                    && error.raw_os_error().is_none() =>
            {
                return Err(failure(format!(
                    "{} leads out of the build context through a symlink; put the file itself into {}",
                    name.display(),
                    self.folder.display()
                )));
            }
            Err(error) => return Err(self.cannot_copy(&name, error)),
        };
        let mut files = Vec::new();
        if !is_ignored || real == name {
            self.list(&real, &mut files, files_left)?;
        }
        Ok((!files.is_empty()).then_some(Source { name, real, files }))
    }

    fn list(
        &self,
        path: &Path,
        files: &mut Vec<Listed>,
        files_left: &mut usize,
    ) -> Result<(), Failure> {
        let is_ignored = self.ignored.ignores(path);
        if is_ignored && !self.ignored.has_exceptions() {
            return Ok(());
        }
        if self.holds_answers(path) {
            self.left_out.borrow_mut().extend((!is_ignored).then(|| path.to_owned()));
            return Ok(());
        }
        if *files_left == 0 || path.iter().count() > MAX_DEPTH {
            return Err(failure(format!(
                "it copies more than {MAX_FILES} files, or folders more than {MAX_DEPTH} deep; list them in .dockerignore"
            )));
        }
        *files_left -= 1;
        let (listed, children) = match self.inspect(path) {
            Ok(Some(found)) => found,
            Err(error) if !is_ignored => return Err(self.cannot_copy(path, error)),
            _ => return Ok(()),
        };
        files.push(listed);
        let count = files.len();
        children.iter().try_for_each(|child| self.list(child, files, files_left))?;
        if is_ignored && files.len() == count {
            files.pop();
        }
        Ok(())
    }

    /// A context can hold the task itself, other tasks, their runs and the project's history.
    fn holds_answers(&self, path: &Path) -> bool {
        let mut levels = path.ancestors().filter(|level| !level.as_os_str().is_empty());
        levels.any(|level| {
            let full = self.folder.join(level);
            let is_private = level.file_name().is_some_and(workspace::is_private);
            level.ends_with(".nano")
                || self.options.hidden.contains(&full)
                || (is_private && !self.is_in_task && full.parent().is_some_and(workspace::is_task))
        })
    }

    /// What is at `path`, and its children. `None` for the cache, a socket, a pipe or a device.
    fn inspect(&self, path: &Path) -> io::Result<Option<(Listed, Vec<PathBuf>)>> {
        let found = self.handle.symlink_metadata(if path.as_os_str().is_empty() {
            ".".as_ref()
        } else {
            path
        })?;
        let inode = (found.dev(), found.ino());
        let mut listed = Listed {
            path: path.to_owned(),
            kind: EntryType::Directory,
            mode: found.mode() & 0o7777,
            link: None,
            stat: None,
        };
        if found.is_dir() && inode != self.cache {
            return Ok(Some((listed, self.children(path)?)));
        } else if found.is_symlink() {
            listed.kind = EntryType::Symlink;
            listed.link = Some(self.handle.read_link_contents(path)?);
        } else if found.is_file() {
            listed.kind = EntryType::Regular;
            let changed = (found.ctime(), found.ctime_nsec());
            listed.stat = Some(FileStat { inode, size: found.len(), changed });
        } else {
            return Ok(None);
        }
        Ok(Some((listed, Vec::new())))
    }

    fn cannot_copy(&self, path: &Path, error: io::Error) -> Failure {
        failure(format!("cannot copy {}: {error}", self.folder.join(path).display()))
    }
}

impl Source {
    fn relative<'a>(&self, file: &'a Listed) -> &'a Path {
        file.path.strip_prefix(&self.real).unwrap_or(&file.path)
    }
}
