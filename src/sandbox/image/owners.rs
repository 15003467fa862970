//! The owners of a workspace's files in an image, kept apart while nano works on those files.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// The setuid and setgid bits, which a change of owner clears.
const SET_ID_BITS: u32 = 0o6000;

/// The files of a workspace that belong to another account than root.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Owners(Vec<OwnedFile>);

#[derive(Clone, Serialize, Deserialize)]
struct OwnedFile {
    path: OsString,
    user: u32,
    group: u32,
    set_id_bits: u32,
}

impl OwnedFile {
    fn path(&self) -> &Path {
        let path = Path::new(&self.path);
        path.strip_prefix(".").ok().filter(|rest| *rest != "").unwrap_or(path)
    }
}

impl Owners {
    /// The files' paths in the workspace.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(OwnedFile::path)
    }

    /// Forgets the owner of each file that `keep` rejects, so that the file stays root's.
    pub fn retain(&mut self, keep: impl Fn(&Path) -> bool) {
        self.0.retain(|file| keep(file.path()));
    }

    /// Gives every file in the workspace to root, so that nano can read and restore it as any user.
    ///
    /// The workspace is the current folder, and no command may be running.
    pub(in crate::sandbox) fn take() -> Self {
        let entries = walkdir::WalkDir::new(".").into_iter().flatten();
        let of_others = entries.filter_map(|entry| {
            let found = entry.path().symlink_metadata().ok()?;
            let (user, group) = Some((found.uid(), found.gid())).filter(|ids| *ids != (0, 0))?;
            lchown(entry.path(), Some(0), Some(0)).ok()?;
            let set_id_bits = found.mode() & SET_ID_BITS;
            Some(OwnedFile { path: entry.into_path().into(), user, group, set_id_bits })
        });
        Self(of_others.collect())
    }

    /// Undoes [`Self::take`] for the files that are still there, in this sandbox or a later one.
    pub(in crate::sandbox) fn give_back(self) {
        for OwnedFile { path, user, group, set_id_bits } in self.0 {
            // A symlink that was restored in a folder's place may lead to the image's own files.
            if Path::new(&path).ancestors().skip(1).any(Path::is_symlink) {
                continue;
            }
            let Ok(now) = fs::symlink_metadata(&path) else { continue };
            let _ = lchown(&path, Some(user), Some(group));
            if set_id_bits != 0 && !now.is_symlink() {
                let _ =
                    fs::set_permissions(&path, Permissions::from_mode(now.mode() | set_id_bits));
            }
        }
    }
}
