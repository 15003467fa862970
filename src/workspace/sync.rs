//! Making a used folder a copy of a template again, without copying the files that are still right.
//!
//! An index beside the folder lists the files that may stay, each by its path, inode and ctime. No
//! process can set a ctime, so the index is true however the last trial ended.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::copy::{Baseline, ChangeHint};
use super::entry::TreeEntry;
use super::folder::{Access, FileKind, FileStat, Folder};
use super::limits;
use super::messages::cannot;
use super::template::Template;
use crate::record::{Failure, folder};

/// For each file that may stay: a hash of it as it was copied, and a hash of its original.
type Index = HashMap<u64, u64>;

impl Template {
    /// As [`Self::copy_to`], into a folder that may have been used. Only the files that come from
    /// below `lasting` are kept for the next time.
    pub(crate) fn sync_to(
        self: &Arc<Self>,
        dest: &Path,
        lasting: &Path,
    ) -> Result<Baseline, Failure> {
        let old = read_index(dest);
        let kept = retain(dest, &|path, stat| {
            let original = old.get(&hash(path, stat));
            original.is_some() && original.copied() == self.find(path).map(hash_original)
        })
        .map_err(cannot("clean", dest))?;
        let baseline = self.copy_missing(dest, &kept)?;
        let mut index = Index::new();
        for (at, entry) in self.entries.iter().enumerate() {
            if let Some(stat) = baseline.copied[at].filter(|_| entry.root.starts_with(lasting))
                && baseline.change_hint(at, &stat) == ChangeHint::Untouched
            {
                index.insert(hash(&entry.path, &stat), hash_original(entry));
            }
        }
        if index != old {
            let words = index.into_iter().flat_map(<[u64; 2]>::from);
            let bytes = Vec::from_iter(words.flat_map(u64::to_le_bytes));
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

/// Deletes each entry but the files that `keep` accepts and the folders above them.
fn retain(
    dest: &Path,
    keep: &dyn Fn(&Path, &FileStat) -> bool,
) -> io::Result<HashMap<PathBuf, FileStat>> {
    let mut kept = HashMap::new();
    if let (Some(parent), Some(name)) = (dest.parent(), dest.file_name()) {
        retain_in(&Folder::open(parent, Access::Forced)?, name, Path::new(""), keep, &mut kept)?;
    }
    Ok(kept)
}

fn retain_in(
    parent: &Folder,
    name: &std::ffi::OsStr,
    path: &Path,
    keep: &dyn Fn(&Path, &FileStat) -> bool,
    kept: &mut HashMap<PathBuf, FileStat>,
) -> io::Result<()> {
    let Some(stat) = parent.stat(name)? else { return Ok(()) };
    if stat.kind == FileKind::File && keep(path, &stat) {
        kept.insert(path.to_owned(), stat);
        return Ok(());
    }
    let kept_before = kept.len();
    if stat.kind == FileKind::Folder && !limits::is_too_deep(path) {
        if stat.mode != 0o755 {
            parent.set_mode(name, 0o755)?;
        }
        let folder = parent.enter(name)?;
        if !has_own_attributes(&folder) {
            for name in folder.names()? {
                retain_in(&folder, &name, &path.join(&name), keep, kept)?;
            }
        }
    }
    if kept.len() == kept_before { parent.remove(name) } else { Ok(()) }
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

fn hash(path: &Path, stat: &FileStat) -> u64 {
    let mut hasher = DefaultHasher::new();
    let FileStat { inode, size, mode, changed, .. } = stat;
    (path.as_os_str(), inode, size, mode, changed.tv_sec, changed.tv_nsec).hash(&mut hasher);
    hasher.finish()
}

fn hash_original(entry: &TreeEntry) -> u64 {
    hash(&entry.root, &entry.stat)
}
