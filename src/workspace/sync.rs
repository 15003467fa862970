//! Making a used folder a copy of a template again, without copying the files that are still right.
//!
//! An index beside the folder lists the files that may stay, each by its path, inode and ctime. No
//! process can set a ctime, so the index is true however the last trial ended.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::copy::{Baseline, ChangeHint};
use super::entry::{self, TreeEntry};
use super::folder::{Access, FileKind, FileStat, Folder};
use super::limits;
use super::messages::cannot;
use super::parallel;
use super::template::Template;
use crate::record::{Failure, folder};

/// For each file that may stay: a hash of it as it was copied, and a hash of its original.
type Index = HashMap<u64, u64>;

/// Decides by its path and its metadata whether a file stays.
type Keep<'a> = &'a (dyn Fn(&OsStr, &FileStat) -> bool + Sync);

impl Template {
    /// As [`Self::copy_to`], into a folder that may have been used. Only the files that come from
    /// below `lasting` are kept for the next time.
    pub(crate) fn sync_to(
        self: &Arc<Self>,
        dest: &Path,
        lasting: &Path,
    ) -> Result<Baseline, Failure> {
        let is_lasting = |(_, entry): &(usize, &TreeEntry)| {
            entry.stat.kind == FileKind::File && entry.comes_from(lasting)
        };
        let originals = self.entries.iter().enumerate().filter(is_lasting);
        let originals: HashMap<u64, usize> = originals
            .map(|(at, it)| (hash((it.root.as_os_str(), it.path.as_os_str()), &it.stat), at))
            .collect();
        let old = read_index(dest);
        let copied = vec![OnceLock::new(); self.entries.len()];
        let kept = retain(dest, &|path, stat| {
            let at = old.get(&hash(path, stat)).and_then(|original| originals.get(original));
            at.is_some_and(|&at| copied[at].set(*stat).is_ok())
        })
        .map_err(cannot("clean", dest))?;
        let baseline = self.copy_missing(dest, copied)?;
        if kept != old.len() || kept != originals.len() {
            let lines = originals.into_iter().filter_map(|(original, at)| {
                let stat = baseline.copied[at]?;
                (baseline.change_hint(at, &stat) == ChangeHint::Untouched)
                    .then(|| [hash(self.entries[at].path.as_os_str(), &stat), original])
            });
            let bytes = Vec::from_iter(lines.flatten().flat_map(u64::to_le_bytes));
            folder::write(&index_path(dest), &bytes).map_err(cannot("index", dest))?;
        }
        Ok(baseline)
    }
}

/// Deletes all from a synced folder but the lasting files that nobody has touched.
pub fn roll_back(dest: &Path) -> io::Result<()> {
    let index = read_index(dest);
    retain(dest, &|path, stat| index.contains_key(&hash(path, stat))).map(drop)
}

/// Deletes each entry but the files that `keep` accepts and the folders above them. Gives the
/// number of those files.
fn retain(dest: &Path, keep: Keep<'_>) -> io::Result<usize> {
    let Some((parent, name)) = dest.parent().zip(dest.file_name()) else { return Ok(0) };
    retain_in(&Folder::open(parent, Access::Forced)?, name, Path::new(""), keep)
}

fn retain_in(parent: &Folder, name: &OsStr, path: &Path, keep: Keep<'_>) -> io::Result<usize> {
    let Some(stat) = parent.stat(name)? else { return Ok(0) };
    let mut kept = usize::from(stat.kind == FileKind::File && keep(path.as_os_str(), &stat));
    if stat.kind == FileKind::Folder && !limits::is_too_deep(path) {
        if stat.mode != 0o755 {
            parent.set_mode(name, 0o755)?;
        }
        let folder = parent.enter(name)?;
        // `FileStat` leaves out the setgid and sticky bits, which must not reach the next trial.
        if rustix::fs::fstat(&folder)?.st_mode & 0o7000 != 0 {
            parent.set_mode(name, 0o755)?;
        }
        if !has_own_attributes(&folder) {
            kept = parallel::try_sum(&folder.names()?, |name| {
                retain_in(&folder, name, &entry::join(path, name), keep)
            })?;
        }
    }
    if kept == 0 {
        parent.remove(name)?;
    }
    Ok(kept)
}

/// A folder stays from trial to trial, so it must not carry an agent's ACL or note to the next.
fn has_own_attributes(folder: &Folder) -> bool {
    let mut names = [0; 512];
    match rustix::fs::flistxattr(folder, &mut names) {
        Ok(length) => (names[..length].split(|byte| *byte == 0))
            .any(|name| name.starts_with(b"user.") || name.starts_with(b"system.posix_acl")),
        Err(error) => error == rustix::io::Errno::RANGE,
    }
}

fn index_path(dest: &Path) -> PathBuf {
    dest.with_extension("index")
}

/// A missing or damaged index only means that more is copied.
fn read_index(dest: &Path) -> Index {
    let bytes = std::fs::read(index_path(dest)).unwrap_or_default();
    let words = Vec::from_iter(bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)));
    words.as_chunks().0.iter().map(|&[file, original]| (file, original)).collect()
}

fn hash(path: impl Hash, stat: &FileStat) -> u64 {
    let mut hasher = DefaultHasher::new();
    let FileStat { inode, size, mode, changed, .. } = stat;
    (path, [*inode, *size, u64::from(*mode)], [changed.tv_sec, changed.tv_nsec]).hash(&mut hasher);
    hasher.finish()
}
