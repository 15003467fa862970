//! Mounting an image's layers as one file system.

use std::ffi::CString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::process;
use rustix::thread::{self, UnshareFlags};
use serde::{Deserialize, Serialize};

/// The kernel takes 500, and a sandbox adds two.
const MAX_LAYERS: usize = 498;
/// The folder of a layer that holds its files, in the format of overlayfs.
pub(in crate::sandbox) const FILES: &str = "files";

/// An image's file system: read-only layers, and the folder that takes the changes.
#[derive(Clone, Serialize, Deserialize)]
pub struct RootFs {
    /// The lowest comes first.
    pub layers: Vec<PathBuf>,
    /// An existing folder. Once nothing runs on it any more, it can be a layer.
    pub top: PathBuf,
}

impl RootFs {
    /// The files and symlinks that were written on top of the layers, by their paths from the root.
    pub fn written_files(&self) -> impl Iterator<Item = PathBuf> {
        let top = self.top.join(FILES);
        let entries = walkdir::WalkDir::new(&top).sort_by_file_name().into_iter().flatten();
        entries
            .filter(|entry| entry.file_type().is_file() || entry.file_type().is_symlink())
            .filter_map(move |entry| Some(entry.path().strip_prefix(&top).ok()?.to_owned()))
    }

    /// Whether one of the layers has something at this path from the root.
    pub fn has_in_layers(&self, path: &Path) -> bool {
        self.layers.iter().any(|layer| layer.join(FILES).join(path).symlink_metadata().is_ok())
    }

    /// The folder in which a layer keeps what it adds or changes. Its links must not be followed.
    pub fn files_of(layer: &Path) -> PathBuf {
        layer.join(FILES)
    }

    /// Moves this process to a new mount namespace, and there to an empty tmpfs to build in.
    pub(in crate::sandbox) fn enter_staging(&self) -> io::Result<()> {
        // SAFETY: the table of descriptors is not among what is unshared.
        unsafe { thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
        mount::mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE)?;
        // A volatile mount leaves a mark in `work` that forbids the next one.
        crate::remove::tree(&self.top.join("work"))?;
        for name in [FILES, "work", "staging"] {
            fs::create_dir_all(self.top.join(name))?;
        }
        let staging = self.top.join("staging");
        mount::mount("tmpfs", &staging, "tmpfs", MountFlags::NOSUID, c"mode=755")?;
        Ok(process::chdir(staging)?)
    }

    /// Makes the image this process's root, and detaches the host's. `above` names more layers,
    /// lowest first. It is called in the staging folder.
    pub(in crate::sandbox) fn enter(&self, above: &[&Path]) -> io::Result<()> {
        if self.layers.len() > MAX_LAYERS {
            let message = format!("it has more than {MAX_LAYERS} layers; join some of its steps");
            return Err(io::Error::other(message));
        }
        // The kernel cuts the options at 4 KiB, so each folder gets a short name.
        let layers = self.layers.iter().map(PathBuf::as_path).chain(above.iter().copied());
        let mut lower = Vec::new();
        for (number, layer) in layers.enumerate() {
            symlink(layer.join(FILES), number.to_string())?;
            lower.push(number.to_string());
        }
        fs::create_dir("root")?;
        if lower.is_empty() {
            fs::create_dir("empty")?;
            lower.push("empty".into());
        }
        lower.reverse();
        let lower = lower.join(":");
        let options = format!(
            "lowerdir={lower},upperdir=../{FILES},workdir=../work,userxattr,index=off,volatile"
        );
        mount::mount("overlay", "root", "overlay", MountFlags::NODEV, &*CString::new(options)?)
            .map_err(|errno| self.explain(errno))?;
        process::chdir("root")?;
        process::pivot_root(".", ".")?;
        mount::unmount(".", UnmountFlags::DETACH)?;
        Ok(process::chdir("/")?)
    }

    fn explain(&self, errno: Errno) -> io::Error {
        if ![Errno::INVAL, Errno::PERM, Errno::NODEV].contains(&errno) {
            return errno.into();
        }
        io::Error::other(format!(
            "{errno}; an overlay needs Linux 5.11, and {} must be on a file system such as ext4 \
             or XFS, so in a container put TMPDIR and --cache-dir on a volume",
            self.top.display()
        ))
    }
}
