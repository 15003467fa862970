//! The file system of the `namespaces` tier: an empty root, into which the paths that commands may
//! see are mounted.

use std::ffi::CString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{CWD, FileType};
use rustix::io::Errno;
use rustix::mount::{
    self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
};
use rustix::process;

use super::namespaces::AGENT_ID;
use super::{SetupContext, read_only};
use crate::sandbox::WORKSPACE;
use crate::sandbox::protocol::SandboxPlan;
use crate::sandbox::view::{FileView, Visibility};

pub(in crate::sandbox) const HOME: &str = "/home/agent";
pub(in crate::sandbox) const TMP: &str = "/tmp";
pub(in crate::sandbox) const PUBLISHED: &str = "/run/nano";

/// Readable paths from the host's `/tmp` are mounted here, with symlinks to them in `/tmp`. Below
/// the sandbox's `/tmp` they would inherit Landlock's permission to use sockets and FIFOs.
const HOST_TMP: &str = "/run/nano-host";

pub(super) const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

const LINKS: [(&str, &str); 6] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/var/tmp", TMP),
];

/// Fails if the host would refuse a step of [`build`]. Ubuntu lets a process make a namespace and
/// denies its use, and containers deny a new `/proc` or `pivot_root`.
pub(super) fn check_allowed() -> Result<(), String> {
    let device = Path::new("/dev/null");
    bind_read_only_at(device, device).step("make a bind mount")?;
    mount_proc("/proc")?;
    // These arguments are never valid, but the kernel looks at them last.
    let is_denied = |errno: &Errno| [Errno::PERM, Errno::ACCESS, Errno::NOSYS].contains(errno);
    process::pivot_root("/", "/")
        .err()
        .filter(is_denied)
        .map_or(Ok(()), Err)
        .step("change the root")?;
    // Only the initial RAM file system is its own parent.
    let mounts = fs::read("/proc/self/mountinfo").step("list the mounts")?;
    let is_initial = |line: &[u8]| {
        let mut ids = line.split(|byte| *byte == b' ');
        ids.next() == ids.next()
    };
    match mounts.split(|byte| *byte == b'\n').any(is_initial) {
        true => Err("cannot change the root, because it is the initial RAM file system".into()),
        false => Ok(()),
    }
}

/// Builds the new root and moves the process into it.
pub(super) fn build(plan: &SandboxPlan) -> Result<(), String> {
    mount::mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE)
        .step("make mounts private")?;
    let writable = |path: &Path| clone_tree(path).step(format_args!("bind {}", path.display()));
    let workspace = writable(&plan.workspace)?;
    let home = writable(&plan.home)?;
    let tmp = writable(&plan.tmp)?;
    // Any folder will do to build on. From here on, relative paths are in the new root.
    new_tmpfs(&plan.tmp, "mode=755").step("mount a tmpfs")?;
    process::chdir(&plan.tmp).step("enter the new root")?;

    let mut root = Root { to_seal: vec![".".into()] };
    mount_at(&tmp, TMP.as_ref()).step("mount /tmp")?;
    mount_at(&home, HOME.as_ref()).step("mount HOME")?;
    root.show(&plan.view)?;
    bind_read_only(&plan.published, PUBLISHED.as_ref()).step("mount published files")?;
    mount_at(&workspace, WORKSPACE.as_ref()).step("mount the workspace")?;
    if plan.in_place && !plan.workspace.starts_with(WORKSPACE) {
        let _ = link(&plan.workspace, WORKSPACE.as_ref());
    }
    link_host_tmp().step("link to the host's /tmp")?;
    add_devices(plan.memory).step("fill /dev")?;
    add_accounts().step("write /etc/passwd")?;
    add_proc()?;
    root.to_seal.iter().try_for_each(|path| seal(path)).step("make the root read-only")?;

    process::pivot_root(".", ".").step("change the root")?;
    mount::unmount(".", UnmountFlags::DETACH).step("detach the host's root")?;
    // This comes last, so that a symlink in the workspace resolves as it does for commands.
    protect_all(WORKSPACE.as_ref(), &plan.read_only)
}

pub(super) fn add_proc() -> Result<(), String> {
    fs::create_dir("proc").step("make /proc")?;
    mount_proc("proc")
}

fn mount_proc(mount_point: &str) -> Result<(), String> {
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    mount::mount("proc", mount_point, "proc", flags, None).step("mount /proc")
}

/// Makes one of the sandbox's own mounts read-only, but not those below it.
pub(super) fn seal(mount_point: &Path) -> io::Result<()> {
    let flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    Ok(mount::mount_remount(mount_point, flags, "")?)
}

pub(super) fn protect_all(workspace: &Path, paths: &[PathBuf]) -> Result<(), String> {
    paths.iter().try_for_each(|path| {
        protect(workspace, &workspace.join(path)).step(format_args!("protect {}", path.display()))
    })
}

/// The new root file system while it is being built.
struct Root {
    /// The tmpfs mounts that stay writable only until all mount points are made.
    to_seal: Vec<PathBuf>,
}

impl Root {
    /// Mounts the readable paths of the host, and masks the denied ones.
    fn show(&mut self, view: &FileView) -> Result<(), String> {
        for (path, visibility) in &view.rules {
            match visibility {
                _ if [WORKSPACE, HOME, PUBLISHED].iter().any(|own| path.starts_with(own)) => Ok(()),
                Visibility::Readable => show_readable(path),
                Visibility::Secret | Visibility::Hidden => self.mask(path),
            }
            .step(format_args!("mount {}", path.display()))?;
        }
        for (path, target) in &view.links {
            // A link inside one of the sandbox's own folders is skipped.
            if !path.starts_with(WORKSPACE) && !path.starts_with(HOME) {
                let _ = link(path, target);
            }
        }
        Ok(())
    }

    fn mask(&mut self, path: &Path) -> io::Result<()> {
        let mount_point = inside(path);
        if mount_point.is_dir() {
            self.to_seal.push(mount_point.clone());
            new_tmpfs(&mount_point, "mode=755")
        } else if mount_point.exists() {
            bind_read_only("/dev/null".as_ref(), path)
        } else {
            Ok(())
        }
    }
}

fn show_readable(path: &Path) -> io::Result<()> {
    if ![HOME, PUBLISHED].iter().any(|own| Path::new(own).starts_with(path)) {
        return bind_read_only(path, path);
    }
    // `/home` and `/run` also hold a folder of the sandbox's own.
    for entry in fs::read_dir(path)? {
        let path = entry?.path();
        match fs::read_link(&path) {
            _ if path == *HOME || path == *PUBLISHED => {}
            Ok(target) => link(&path, &target)?,
            Err(_) => bind_read_only(&path, &path)?,
        }
    }
    Ok(())
}

fn link_host_tmp() -> io::Result<()> {
    for entry in fs::read_dir(inside(HOST_TMP.as_ref())).into_iter().flatten() {
        let name = entry?.file_name();
        symlink(Path::new(HOST_TMP).join(&name), inside(TMP.as_ref()).join(name))?;
    }
    Ok(())
}

pub(super) fn add_devices(memory: u64) -> io::Result<()> {
    fs::create_dir_all("dev/shm")?;
    fs::create_dir("dev/pts")?;
    // A device is writable on a read-only mount; its mode and times are not.
    for device in DEVICES.map(Path::new).into_iter().filter(|device| device.exists()) {
        bind_read_only(device, device)?;
    }
    for (path, target) in LINKS {
        let _ = link(path.as_ref(), target.as_ref());
    }
    new_tmpfs("dev/shm".as_ref(), &format!("mode=1777,size={}", memory.clamp(1, 1 << 50)))?;
    let options = c"newinstance,ptmxmode=0666,mode=0620";
    Ok(mount::mount(
        "devpts",
        "dev/pts",
        "devpts",
        MountFlags::NOSUID | MountFlags::NOEXEC,
        options,
    )?)
}

fn add_accounts() -> io::Result<()> {
    let users = format!(
        "root:x:0:0:root:/root:/bin/sh\nagent:x:{AGENT_ID}:{AGENT_ID}:agent:{HOME}:/bin/sh\n\
         nobody:x:65534:65534:nobody:/:/bin/false\n"
    );
    let groups = format!("root:x:0:\nagent:x:{AGENT_ID}:\nnogroup:x:65534:\n");
    for (name, content) in [("passwd", users), ("group", groups)] {
        let draft = Path::new("run").join(name);
        let mount_point = Path::new("etc").join(name);
        if mount_point.symlink_metadata().is_ok() {
            fs::write(&draft, content)?;
            attach_read_only(&clone_tree(&draft)?, &mount_point)?;
        }
    }
    Ok(())
}

/// Makes a path in the workspace read-only. A mount point cannot be renamed or removed, so each
/// folder and symlink on the way becomes one.
fn protect(workspace: &Path, path: &Path) -> io::Result<()> {
    let mut names = vec![path.to_owned()];
    names.extend(path.canonicalize().ok().filter(|real| real != path));
    for name in names {
        let below_workspace = |step: &&Path| step.starts_with(workspace) && *step != workspace;
        let steps: Vec<_> = name.ancestors().take_while(below_workspace).collect();
        for step in steps.into_iter().rev().filter(|step| step.symlink_metadata().is_ok()) {
            let tree = clone_tree(step)?;
            if step == name { attach_read_only(&tree, step) } else { attach(&tree, step) }?;
        }
    }
    Ok(())
}

/// Where a path is in the new root, relative to it.
fn inside(path: &Path) -> PathBuf {
    let in_tmp = path.strip_prefix(TMP).ok().filter(|_| path != TMP);
    let path = in_tmp.map_or_else(|| path.into(), |rest| Path::new(HOST_TMP).join(rest));
    path.strip_prefix("/").unwrap_or(&path).into()
}

fn make_parent(mount_point: &Path) -> io::Result<()> {
    mount_point.parent().map_or(Ok(()), fs::create_dir_all)
}

fn link(path: &Path, target: &Path) -> io::Result<()> {
    make_parent(&inside(path))?;
    symlink(target, inside(path))
}

fn bind_read_only(source: &Path, path: &Path) -> io::Result<()> {
    bind_read_only_at(source, &inside(path))
}

pub(super) fn bind_read_only_at(source: &Path, mount_point: &Path) -> io::Result<()> {
    let tree = clone_tree(source)?;
    make_mount_point(is_folder(&tree)?, mount_point)?;
    attach_read_only(&tree, mount_point)
}

fn mount_at(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    make_mount_point(is_folder(tree)?, &inside(path))?;
    attach(tree, &inside(path))
}

fn is_folder(tree: &OwnedFd) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode).is_dir())
}

pub(super) fn make_mount_point(is_folder: bool, mount_point: &Path) -> io::Result<()> {
    if is_folder {
        fs::create_dir_all(mount_point)?;
    } else if !mount_point.exists() {
        make_parent(mount_point)?;
        fs::File::create_new(mount_point)?;
    }
    Ok(())
}

/// Clones the mount tree at a path, as a detached bind mount.
pub(super) fn clone_tree(path: &Path) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
    Ok(mount::open_tree(CWD, path, flags)?)
}

pub(super) fn attach(tree: impl AsFd, mount_point: &Path) -> io::Result<()> {
    Ok(mount::move_mount(tree, "", CWD, mount_point, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn attach_read_only(tree: &OwnedFd, mount_point: &Path) -> io::Result<()> {
    match read_only::set_attribute(tree) {
        Err(error) if error.raw_os_error() == Some(libc::ENOSYS) => {
            attach(tree, mount_point)?;
            read_only::remount_tree(mount_point)
        }
        outcome => outcome.and_then(|()| attach(tree, mount_point)),
    }
}

pub(super) fn new_tmpfs(mount_point: &Path, options: &str) -> io::Result<()> {
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    let options = CString::new(options)?;
    Ok(mount::mount("tmpfs", mount_point, "tmpfs", flags, options.as_c_str())?)
}
