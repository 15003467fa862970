//! The list of a folder that never changes, stored beside it, so that a later run need not walk it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::Timespec;

use super::entry::TreeEntry;
use super::folder::{FileKind, FileStat};
use super::messages::cannot;
use super::template::Template;
use crate::record::{Failure, folder};

const VERSION: u32 = 1;
const KINDS: [FileKind; 3] = [FileKind::File, FileKind::Folder, FileKind::Link];
/// The numbers of an entry, which come before its path.
const WORDS: usize = 9;

impl Template {
    /// As [`Self::of_folder`], for a folder that nothing changes. The list starts with the inode and
    /// ctime of `sibling`, a file that is stored with the folder. So the folder is walked again when
    /// both have been copied or written over, as by a CI cache.
    pub(crate) fn of_stored_folder(path: &Path, sibling: &Path) -> Result<Arc<Self>, Failure> {
        let stat =
            rustix::fs::stat(sibling).map_err(|errno| cannot("read", sibling)(errno.into()))?;
        let file = path.with_extension("list");
        let header = |count: usize| encode(&stat.into(), format!("{VERSION} {count}").as_ref());
        let stored = std::fs::read(&file).unwrap_or_default();
        let mut rest = &stored[..];
        let root: Arc<Path> = path.into();
        let entries = Vec::from_iter(std::iter::from_fn(|| decode(&mut rest, &root)).skip(1));
        if stored.starts_with(&header(entries.len())) {
            return Ok(Self::new(entries));
        }
        let listed = Self::of_folder(path)?;
        let lines = listed.entries.iter().flat_map(|entry| encode(&entry.stat, &entry.path));
        let bytes = Vec::from_iter(header(listed.entries.len()).into_iter().chain(lines));
        // Without it, the next run is only slower.
        let _ = folder::write(&file, &bytes);
        Ok(listed)
    }
}

fn encode(stat: &FileStat, path: &Path) -> Vec<u8> {
    let FileStat { kind, mode, size, inode, modified, changed } = *stat;
    let path = path.as_os_str().as_bytes();
    let times = [modified.tv_sec, modified.tv_nsec, changed.tv_sec, changed.tv_nsec];
    let words = [path.len() as u64, kind as u64, mode.into(), size, inode];
    let words = words.into_iter().chain(times.map(i64::cast_unsigned));
    words.flat_map(u64::to_le_bytes).chain(path.iter().copied()).collect()
}

/// Takes the first entry off `bytes`.
fn decode(bytes: &mut &[u8], root: &Arc<Path>) -> Option<TreeEntry> {
    let words: &[_; WORDS] = bytes.split_off(..WORDS * 8)?.as_chunks().0.try_into().ok()?;
    let [length, kind, mode, size, inode, times @ ..] = words.map(u64::from_le_bytes);
    let [modified, changed] = [0, 2].map(|at| Timespec {
        tv_sec: times[at].cast_signed(),
        tv_nsec: times[at + 1].cast_signed(),
    });
    let kind = KINDS.into_iter().find(|known| *known as u64 == kind)?;
    let stat = FileStat { kind, mode: mode.try_into().ok()?, size, inode, modified, changed };
    let path = OsStr::from_bytes(bytes.split_off(..length.try_into().ok()?)?).into();
    Some(TreeEntry { path, root: Arc::clone(root), stat, untracked: true })
}
