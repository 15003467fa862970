//! Applying a tar stream to the root of this process, and making one of a path in it.
//!
//! The caller has made an image its root, so no path and no link can lead out of that.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, Timespec, Timestamps};
use tar::{Archive, Builder, Entry, EntryType};

use crate::{remove, text};

const MAX_BYTES: u64 = 32 << 30;
const MAX_PADDING: u64 = 1 << 20;
const MAX_ENTRIES: usize = 2_000_000;

/// Applies a layer, with its whiteouts. Gives the bytes of its files.
pub(crate) fn apply(tar: impl Read) -> io::Result<u64> {
    let mut layer = Unpacked::default();
    let mut archive = Archive::new(tar.take(MAX_BYTES + MAX_ENTRIES as u64 * 2048));
    for (count, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        layer.bytes = layer.bytes.saturating_add(entry.size());
        if count >= MAX_ENTRIES || layer.bytes > MAX_BYTES {
            return Err(io::Error::other(format!(
                "it is over the limit of {} or {MAX_ENTRIES} entries for one layer",
                text::size(MAX_BYTES)
            )));
        }
        let name = entry.path()?.into_owned();
        layer.add(&name, &mut entry).map_err(|error| {
            io::Error::other(format!("{}: {error}", text::one_line(&name.to_string_lossy(), 200)))
        })?;
    }
    for (folder, time) in &layer.folder_times {
        // A later entry may have replaced the folder.
        let _ = set_time(folder, *time);
    }
    // The sender hashes the whole stream, with the padding after its last entry.
    if io::copy(&mut archive.into_inner().take(MAX_PADDING + 1), &mut io::sink())? > MAX_PADDING {
        return Err(io::Error::other(format!("over {} follow its end", text::size(MAX_PADDING))));
    }
    Ok(layer.bytes)
}

/// What a layer has written so far.
#[derive(Default)]
struct Unpacked {
    /// With the folders above them. A whiteout hides only what came from a lower layer.
    paths: HashSet<PathBuf>,
    folder_times: Vec<(PathBuf, u64)>,
    bytes: u64,
}

impl Unpacked {
    fn add(&mut self, name: &Path, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
        let path = from_root(name)?;
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return Ok(()) };
        if entry.header().entry_type() == EntryType::XGlobalHeader {
            return Ok(());
        }
        if !self.paths.contains(parent) {
            fs::create_dir_all(parent)?;
            self.paths.extend(parent.ancestors().map(Path::to_owned));
        }
        match name.as_bytes().strip_prefix(b".wh.") {
            Some(b".wh..opq") => self.hide_children(parent),
            Some(b"" | b"." | b"..") => Err(io::Error::other("this whiteout names no file")),
            Some(hidden) => self.hide(&parent.join(std::ffi::OsStr::from_bytes(hidden))),
            None => self.write(path, entry),
        }
    }

    fn hide(&self, path: &Path) -> io::Result<()> {
        match self.paths.contains(path) {
            false => Ok(remove::tree(path)?),
            true if is_folder(path) => self.hide_children(path),
            true => Ok(()),
        }
    }

    fn hide_children(&self, folder: &Path) -> io::Result<()> {
        let children: Vec<_> = folder.read_dir()?.collect::<io::Result<_>>()?;
        children.iter().try_for_each(|child| self.hide(&child.path()))
    }

    fn write(&mut self, path: PathBuf, entry: &mut Entry<'_, impl Read>) -> io::Result<()> {
        let header = entry.header().clone();
        let kind = header.entry_type();
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        let is_kept = kind.is_dir() && is_folder(&path);
        if !is_kept {
            remove::tree(&path)?;
        }
        self.paths.insert(path.clone());
        match kind {
            EntryType::Directory if is_kept => {}
            EntryType::Directory => fs::create_dir(&path)?,
            EntryType::Symlink => symlink(target, &path)?,
            EntryType::Link => return fs::hard_link(from_root(&target)?, &path),
            EntryType::Fifo => rustix::fs::mknodat(CWD, &path, FileType::Fifo, Mode::RUSR, 0)?,
            // Only the host's root can make a device, and a sandbox has its own `/dev`.
            EntryType::Char | EntryType::Block => return Ok(()),
            _ if io::copy(entry, &mut File::create_new(&path)?)? == entry.size() => {}
            _ => return Err(io::Error::other("the archive ends within this file")),
        }
        // A file whose owner has no id here belongs to root.
        let id = |id: io::Result<u64>| id.ok().and_then(|id| id.try_into().ok());
        let _ = lchown(&path, id(header.uid()), id(header.gid()));
        if !kind.is_symlink() {
            fs::set_permissions(&path, Permissions::from_mode(header.mode()? & 0o7777))?;
        }
        let time = header.mtime().unwrap_or_default();
        if kind.is_dir() {
            self.folder_times.push((path, time));
            return Ok(());
        }
        set_time(&path, time)
    }
}

fn from_root(name: &Path) -> io::Result<PathBuf> {
    if name.components().any(|part| part == Component::ParentDir) {
        return Err(io::Error::other("a path in a layer must not contain `..`"));
    }
    Ok(Path::new("/").join(name).components().collect())
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

fn set_time(path: &Path, seconds: u64) -> io::Result<()> {
    let time = Timespec { tv_sec: seconds.try_into().unwrap_or(i64::MAX), tv_nsec: 0 };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Writes the files, folders and symlinks at `path`, which has no symlink in it. It is `.` itself.
pub(super) fn write(path: &Path, out: impl Write) -> io::Result<()> {
    let mut tar = Builder::new(out);
    tar.follow_symlinks(false);
    tar.sparse(false);
    for entry in walkdir::WalkDir::new(path).sort_by_file_name() {
        let entry = entry?;
        let kind = entry.file_type();
        let name = entry.path().strip_prefix(path).ok().filter(|_| entry.depth() > 0);
        if kind.is_dir() || kind.is_file() || kind.is_symlink() {
            tar.append_path_with_name(entry.path(), name.unwrap_or(".".as_ref()))?;
        }
    }
    tar.into_inner()?.flush()
}
