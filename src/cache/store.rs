//! Finding, creating, listing and pruning the entries of the cache.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::entry::{CacheEntry, EntryInfo};
use crate::record::{Failure, FailureKind};
use crate::sandbox::Scratch;

pub const DEFAULT_MAX_SIZE: u64 = 10 << 30;

/// The version of the layout. nano writes and deletes nothing outside this subfolder.
const ENTRIES: &str = "nano-cache-v1";

/// The cache of one run. Its folder is created only when a task needs it.
#[derive(Clone, Default)]
pub struct Cache {
    /// `None` for a cache that lasts only as long as the run.
    folder: Option<PathBuf>,
    max_size: u64,
    opened: Arc<OnceLock<Result<OpenedCache, Failure>>>,
}

/// The folder of entries, with the temporary folder that holds it, if there is one.
struct OpenedCache {
    entries: PathBuf,
    temporary: Option<Scratch>,
    warning: Option<String>,
}

/// The answer to a look-up by key.
pub enum Lookup {
    /// Under a shared lock, which keeps it from being pruned.
    Found(CacheEntry),
    /// Empty, and under an exclusive lock. The caller fills it and finishes it.
    Missing(CacheEntry),
    /// Somebody else is filling it or deleting it.
    Busy,
}

/// `$XDG_CACHE_HOME/nano`, or `~/.cache/nano`.
pub fn default_folder() -> Option<PathBuf> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let base = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    Some(base.join("nano"))
}

impl Cache {
    pub fn new(folder: Option<PathBuf>, max_size: u64) -> Self {
        Self { folder, max_size, opened: Arc::default() }
    }

    /// The folder that no sandbox may see, and no workspace may hold. It need not exist yet.
    pub fn private_folder(folder: &Path) -> PathBuf {
        let folder = folder.canonicalize().or_else(|_| std::path::absolute(folder));
        folder.unwrap_or_default().join(ENTRIES)
    }

    fn open(&self) -> Result<&OpenedCache, Failure> {
        let open = || {
            let lasting = self.folder.as_deref().map(|folder| {
                create_private(&folder.join(ENTRIES)).map_err(|error| {
                    format!(
                        "the cache in {} cannot be used ({error}), so nothing is kept after this run; give another with --cache-dir",
                        folder.display()
                    )
                })
            });
            if let Some(Ok(entries)) = lasting {
                return Ok(OpenedCache { entries, temporary: None, warning: None });
            }
            let scratch = Scratch::new()?;
            let warning = lasting.and_then(Result::err);
            Ok(OpenedCache {
                entries: scratch.path().to_owned(),
                temporary: Some(scratch),
                warning,
            })
        };
        self.opened.get_or_init(open).as_ref().map_err(Failure::clone)
    }

    /// The folder that holds every entry.
    pub fn entries(&self) -> Result<&Path, Failure> {
        Ok(&self.open()?.entries)
    }

    /// Why the folder that was asked for is not used, once that is known.
    pub fn warning(&self) -> Option<&str> {
        self.opened.get()?.as_ref().ok()?.warning.as_deref()
    }

    pub fn look_up(&self, key: &str) -> Result<Lookup, Failure> {
        let path = self.entries()?.join(key);
        let look_up = || {
            if let Some(entry) = CacheEntry::try_lock(&path, false)?.filter(CacheEntry::touch) {
                return Ok(Lookup::Found(entry));
            }
            match CacheEntry::try_lock(&path, true)? {
                Some(entry) if !entry.touch() => entry.empty().map(|()| Lookup::Missing(entry)),
                _ => Ok(Lookup::Busy),
            }
        };
        look_up().map_err(|error| unusable(&path, &error))
    }

    /// The entry, if it is finished. It stays in the cache while it is held.
    pub fn find(&self, key: &str) -> Result<Option<CacheEntry>, Failure> {
        match self.look_up(key)? {
            Lookup::Found(entry) => return Ok(Some(entry)),
            Lookup::Missing(entry) => drop(entry.delete()),
            Lookup::Busy => {}
        }
        Ok(None)
    }

    /// Locks the first entry named `group-N` that nobody else is using.
    pub fn lock_any(&self, group: &str) -> Result<CacheEntry, Failure> {
        let entries = self.entries()?;
        let mut number = 0;
        loop {
            number += 1;
            let path = entries.join(format!("{group}-{number}"));
            let entry =
                CacheEntry::try_lock(&path, true).map_err(|error| unusable(&path, &error))?;
            if let Some(entry) = entry {
                return Ok(entry);
            }
        }
    }

    /// Prunes to the size limit, if this run has used the cache. A failure only leaves it larger.
    pub fn keep_within_limit(&self) {
        if let Some(Ok(OpenedCache { entries, temporary, .. })) = self.opened.get() {
            let max_size = if temporary.is_some() { DEFAULT_MAX_SIZE } else { self.max_size };
            let _ = Self::prune(entries, max_size);
        }
    }

    /// The finished entries in a folder of entries, the most recently used first.
    pub fn list(entries: &Path) -> io::Result<Vec<(PathBuf, EntryInfo, SystemTime)>> {
        let finished = children(entries)?
            .into_iter()
            .filter_map(|path| CacheEntry::read_info(&path).map(|(info, used)| (path, info, used)));
        let mut finished = Vec::from_iter(finished);
        finished.sort_by_key(|(_, _, used)| std::cmp::Reverse(*used));
        Ok(finished)
    }

    /// Deletes unfinished entries, and the least recently used until the rest fit in `max_size`.
    /// An entry that a run is using stays. Returns the bytes that were freed.
    pub fn prune(entries: &Path, max_size: u64) -> io::Result<u64> {
        for path in children(entries)? {
            if CacheEntry::read_info(&path).is_none()
                && let Some(entry) = CacheEntry::try_lock(&path, true)?
                && CacheEntry::read_info(&path).is_none()
            {
                entry.delete()?;
            }
        }
        let finished = Self::list(entries)?;
        let total =
            finished.iter().fold(0, |sum: u64, (_, info, _)| sum.saturating_add(info.bytes));
        let mut freed = 0;
        for (path, info, _) in finished.iter().rev() {
            if max_size > 0 && total.saturating_sub(freed) <= max_size {
                break;
            }
            if let Some(entry) = CacheEntry::try_lock(path, true)? {
                entry.delete()?;
                freed = info.bytes.saturating_add(freed);
            }
        }
        Ok(freed)
    }
}

fn children(entries: &Path) -> io::Result<Vec<PathBuf>> {
    match entries.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        children => {
            let folders =
                children?.flatten().filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
            Ok(folders.map(|folder| folder.path()).collect())
        }
    }
}

/// Whoever can write to the cache can decide a verdict, so it must belong to this user alone.
fn create_private(folder: &Path) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = folder.symlink_metadata()?;
    if !metadata.is_dir() || metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other(format!("{ENTRIES} in it is not a folder of this user")));
    }
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    // The cache may lie in a repository, as GitLab requires.
    let _ = fs::write(folder.join(".gitignore"), "*\n");
    folder.canonicalize()
}

fn unusable(path: &Path, error: &io::Error) -> Failure {
    let message = format!(
        "cannot use the cache entry {}: {error}; give another --cache-dir, or --no-cache",
        path.display()
    );
    Failure::new(FailureKind::Io, message)
}
