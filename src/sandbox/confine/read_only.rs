//! Making a mount, and every mount below it, read-only.

use std::ffi::OsString;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::StatVfsMountFlags;
use rustix::io::Errno;
use rustix::mount::{self, MountFlags};

use crate::sandbox::checked;

/// Changes a detached tree in one step. Fails with `ENOSYS` under gVisor and before Linux 5.12.
pub(super) fn set_attribute(tree: &OwnedFd) -> io::Result<()> {
    let attr_set = libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID;
    let change = libc::mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let fd = tree.as_raw_fd();
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    let size = size_of_val(&change);
    // SAFETY: the path is a C string, and the size is that of the value pointed to.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &change, size)
    })
    .map(drop)
}

/// Changes an attached tree, one mount at a time.
pub(super) fn remount_tree(mount_point: &Path) -> io::Result<()> {
    // A symlink has no content to change, and a remount would follow it.
    if mount_point.is_symlink() {
        return Ok(());
    }
    remount(mount_point)?;
    let top = mount_point.canonicalize()?;
    for below in mount_points(&fs::read("/proc/self/mountinfo")?) {
        if below.starts_with(&top) && below != top && !below.is_symlink() {
            match remount(&below) {
                // It is covered by another mount, or is out of reach for commands too.
                Ok(()) | Err(Errno::NOENT | Errno::INVAL | Errno::ACCESS) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(())
}

fn remount(mount_point: &Path) -> Result<(), Errno> {
    // A user namespace may not clear the flags that a mount had outside.
    let current = rustix::fs::statvfs(mount_point)?.f_flag;
    let mut flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID;
    flags.set(MountFlags::NODEV, current.contains(StatVfsMountFlags::NODEV));
    flags.set(MountFlags::NOEXEC, current.contains(StatVfsMountFlags::NOEXEC));
    mount::mount_remount(mount_point, flags, "")
}

/// The fifth field of each line, in which a space or the like is written as three octal digits.
fn mount_points(mountinfo: &[u8]) -> impl Iterator<Item = PathBuf> {
    mountinfo.split(|byte| *byte == b'\n').filter_map(|line| {
        let mut pieces = line.split(|byte| *byte == b' ').nth(4)?.split(|byte| *byte == b'\\');
        let mut path = pieces.next()?.to_vec();
        for piece in pieces {
            let (digits, rest) = piece.split_at_checked(3)?;
            path.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?);
            path.extend(rest);
        }
        Some(OsString::from_vec(path).into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_in_mount_points_are_decoded() {
        let mountinfo = b"1 0 8:1 / / rw - ext4 a rw\n2 1 0:2 /x /a\\040b\\134c ro - tmpfs b rw\n";
        assert_eq!(Vec::from_iter(mount_points(mountinfo)), ["/", "/a b\\c"].map(Path::new));
    }
}
