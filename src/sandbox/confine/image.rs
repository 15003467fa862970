//! The confinement of a sandbox in an image, whose commands are root with Docker's usual powers.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::mount::{self, MountFlags};
use rustix::process::{self, Gid, Uid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::mounts::{self, PUBLISHED};
use super::{SetupContext, landlock, seccomp};
use crate::sandbox::WORKSPACE;
use crate::sandbox::image::ids::Account;
use crate::sandbox::image::overlay::FILES;
use crate::sandbox::image::{HOST, ImagePlan, ImageRole, OWN_TMP};
use crate::sandbox::protocol::SandboxPlan;
use crate::sandbox::view::{FileView, Visibility};

/// They count only for the image's own files and processes. Mounting is not among them.
const CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::SETFCAP)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::NET_RAW)
    .union(CapabilitySet::SYS_CHROOT)
    .union(CapabilitySet::AUDIT_WRITE);

/// apt checks that it has become another user, so with one id it is told to stay root.
const APT_CONFIG: (&str, &str) = ("/run/nano-apt.conf", "APT::Sandbox::User \"root\";\n");

/// Confines this process in the image. Returns more variables for commands.
///
/// The supervisor keeps its capabilities, since it must see and end every account's processes.
pub(super) fn apply(
    plan: &SandboxPlan,
    image: &ImagePlan,
) -> Result<BTreeMap<String, String>, String> {
    build_root(plan, image)?;
    fs::create_dir_all(&image.workdir).step(format_args!("make {}", image.workdir.display()))?;
    process::chdir(&image.workdir).step("enter the work folder")?;
    for bit in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << bit);
        // The test fails for one that this kernel lacks.
        if !CAPABILITIES.contains(capability)
            && thread::capability_is_in_bounding_set(capability) != Err(Errno::INVAL)
        {
            thread::remove_capability_from_bounding_set(capability).step("drop capabilities")?;
        }
    }
    landlock::restrict_image(plan.landlock_abi)?;
    seccomp::restrict_namespaces().step("install a seccomp filter")?;
    let mut env = BTreeMap::new();
    if image.fakes_ids {
        seccomp::fake_ids().step("install a seccomp filter")?;
        env.insert("APT_CONFIG".into(), APT_CONFIG.0.into());
    }
    if let ImageRole::Build(user) = &image.role {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let account = Account::find(user, &read("/etc/passwd"), &read("/etc/group"))?;
        become_account(&account).step(format_args!("become {user}"))?;
        env.insert("HOME".into(), account.home);
    }
    Ok(env)
}

fn build_root(plan: &SandboxPlan, image: &ImagePlan) -> Result<(), String> {
    image.root.enter_staging().step("make a mount namespace")?;
    let staging = std::env::current_dir().step("make a mount namespace")?;
    write_own_layer(plan.network).step("write /etc/hosts")?;
    mounts::add_devices(plan.memory).step("fill /dev")?;
    mounts::add_proc()?;
    show_host(&plan.view).step("mount the host's files")?;
    // Every account may write reports here.
    let _ = fs::set_permissions(&plan.tmp, Permissions::from_mode(0o1777));

    let tree = |path: &Path| mounts::clone_tree(path).step(format_args!("bind {}", path.display()));
    mounts::bind_read_only_at(&plan.published, "published".as_ref()).step("mount /run/nano")?;
    mounts::seal(".".as_ref()).step("make /dev read-only")?;
    let own = [("proc", "/proc"), ("dev", "/dev"), ("host", HOST), ("published", PUBLISHED)];
    let mut trees = vec![(tree(&plan.tmp)?, Path::new(OWN_TMP))];
    for (from, to) in own {
        trees.push((tree(from.as_ref())?, to.as_ref()));
    }
    if image.role == ImageRole::Trial {
        trees.push((tree(&plan.workspace)?, &image.workdir));
    }
    mount::mount_remount(".", MountFlags::BIND, "").step("mount the image")?;
    let above = Vec::from_iter([&*staging].into_iter().chain(image.system.as_deref()));
    image.root.enter(&above).step("mount the image")?;

    // Only now do the image's symlinks resolve inside it.
    for (tree, path) in trees {
        // The agent of a live system may have left anything on the way, even a symlink into /proc.
        let mount = |is_folder: fn(&Path) -> bool| {
            for level in Vec::from_iter(path.ancestors()).into_iter().rev() {
                if !is_folder(level) {
                    crate::remove::tree(level)?;
                    fs::create_dir(level)?;
                }
            }
            mounts::attach(&tree, &path.canonicalize()?)
        };
        mount(Path::is_dir)
            .or_else(|_| mount(|level| level.is_dir() && !level.is_symlink()))
            .step(format_args!("mount {}", path.display()))?;
    }
    if image.role == ImageRole::Trial {
        add_links(&image.linked, &image.workdir);
    }
    let workdir = image.workdir.canonicalize().unwrap_or_default();
    mounts::protect_all(&workdir, &plan.read_only)
}

/// Writes a layer with the mount points and the network's files, so that no other layer gets them.
fn write_own_layer(network: bool) -> io::Result<()> {
    let inside = |path: &str| PathBuf::from(format!("{FILES}{path}"));
    for folder in ["/etc", "/proc", "/dev", HOST, PUBLISHED, OWN_TMP] {
        fs::create_dir_all(inside(folder))?;
    }
    let of_host = |path| network.then(|| fs::read(path).ok()).flatten();
    let localhost = || b"127.0.0.1 localhost\n::1 localhost ip6-localhost\n".to_vec();
    fs::write(inside("/etc/hosts"), of_host("/etc/hosts").unwrap_or_else(localhost))?;
    fs::write(inside("/etc/resolv.conf"), of_host("/etc/resolv.conf").unwrap_or_default())?;
    fs::write(inside("/etc/hostname"), "localhost\n")?;
    fs::write(inside(APT_CONFIG.0), APT_CONFIG.1)
}

/// Mounts the host's readable paths below `host`, and masks the denied ones.
fn show_host(view: &FileView) -> io::Result<()> {
    let below = |folder: &str, path: &Path| PathBuf::from(format!("{folder}{}", path.display()));
    fs::create_dir("host")?;
    for (path, visibility) in &view.rules {
        let mount_point = below("host", path);
        if *visibility == Visibility::Readable {
            mounts::bind_read_only_at(path, &mount_point)?;
        } else if mount_point.is_dir() {
            // A readable path below a masked folder needs its mount point first.
            mounts::new_tmpfs(&mount_point, "mode=755")?;
            for (inner, _) in view.rules.iter().filter(|(inner, _)| inner.starts_with(path)) {
                mounts::make_mount_point(inner.is_dir(), &below("host", inner))?;
            }
            mounts::seal(&mount_point)?;
        } else if mount_point.exists() {
            mounts::bind_read_only_at("/dev/null".as_ref(), &mount_point)?;
        }
    }
    for (path, target) in &view.links {
        let target = if target.is_absolute() { below(HOST, target) } else { target.clone() };
        link(&below("host", path), &target);
    }
    Ok(())
}

/// Gives the workspace and the host's files their usual paths too, where the image has nothing.
fn add_links(of_host: &[PathBuf], workdir: &Path) {
    link(WORKSPACE.as_ref(), workdir);
    if fs::create_dir("/tmp").is_ok() {
        let _ = fs::set_permissions("/tmp", Permissions::from_mode(0o1777));
    }
    for path in of_host.iter().filter(|path| !path.starts_with(workdir)) {
        link(path, format!("{HOST}{}", path.display()).as_ref());
    }
}

fn link(path: &Path, target: &Path) {
    let _ = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| symlink(target, path));
}

fn become_account(account: &Account) -> io::Result<()> {
    let groups = Vec::from_iter(account.groups.iter().map(|group| Gid::from_raw(*group)));
    let user = Uid::from_raw(account.user);
    let group = groups.first().copied().unwrap_or(Gid::ROOT);
    let sets = thread::capabilities(None)?;
    thread::set_keep_capabilities(true)?;
    thread::set_thread_groups(&groups)?;
    thread::set_thread_res_gid(group, group, group)?;
    thread::set_thread_res_uid(user, user, user)?;
    Ok(thread::set_capabilities(None, CapabilitySets { effective: sets.permitted, ..sets })?)
}
