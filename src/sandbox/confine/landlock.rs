//! The Landlock rules. They are the whole file policy of the `landlock` tier, and a second layer of
//! defence in `namespaces`.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{Mode, OFlags};

use super::{SetupContext, mounts};
use crate::sandbox::WORKSPACE;
use crate::sandbox::protocol::SandboxPlan;
use crate::sandbox::view::{FileView, Visibility};

/// The first version that lets a file move to another folder (Linux 5.19).
pub(in crate::sandbox) const MIN_ABI: i32 = 2;
/// The first version that covers truncation (Linux 6.2).
pub(super) const TRUNCATE_ABI: i32 = 3;
/// The first version that covers TCP (Linux 6.7).
const TCP_ABI: i32 = 4;
/// The first version that confines signals and abstract sockets (Linux 6.12).
pub(in crate::sandbox) const SCOPES_ABI: i32 = 6;
/// The first version that covers connecting to a socket file (Linux 7.1).
pub(in crate::sandbox) const SOCKET_FILES_ABI: i32 = 9;

const AS_NAME: OFlags = OFlags::PATH.union(OFlags::CLOEXEC).union(OFlags::NOFOLLOW);

/// The version that the kernel offers, or 0. `NANO_LANDLOCK_ABI` lowers it, to act as an older one.
pub(in crate::sandbox) fn abi() -> i32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory.
    let offered =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    let cap = std::env::var("NANO_LANDLOCK_ABI").ok().and_then(|cap| cap.parse().ok());
    (offered as i32).min(cap.unwrap_or(i32::MAX)).max(0)
}

/// Fails if this version is too old for the `landlock` tier.
pub(in crate::sandbox) fn check_version(abi: i32) -> Result<(), String> {
    match abi {
        0 => Err("the kernel has no Landlock, or a container denies it".into()),
        ..MIN_ABI => Err(format!("the kernel has Landlock {abi}, and {MIN_ABI} is needed")),
        _ => Ok(()),
    }
}

/// Applies the file policy of the `landlock` tier to this thread.
pub(super) fn restrict(plan: &SandboxPlan) -> Result<(), String> {
    let mut rules = Rules::new(plan.landlock_abi, plan.network)?;
    for (path, visibility) in &plan.view.rules {
        if *visibility == Visibility::Readable {
            rules.allow_except_denied(path, &plan.view)?;
        }
    }
    rules.allow("/proc", rules.read())?;
    rules.allow(&plan.published, rules.read())?;
    for folder in [&plan.workspace, &plan.home, &plan.tmp] {
        rules.allow(folder, rules.all())?;
    }
    let device = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
    for path in mounts::DEVICES.into_iter().chain(["/dev/ptmx", "/dev/pts"]) {
        rules.allow(path, device)?;
    }
    // Enough for semaphores and shared memory, but not to see what others keep there.
    rules.allow("/dev/shm", device | AccessFs::MakeReg | AccessFs::RemoveFile)?;
    rules.enforce()
}

/// Adds Landlock rules to the `namespaces` tier. A read-only mount does not stop a write to a FIFO
/// or a socket in it, and a shared network has shared abstract sockets.
pub(super) fn restrict_namespaces(abi: i32) -> Result<(), String> {
    if abi < MIN_ABI {
        return Ok(());
    }
    let mut rules = Rules::new(abi, true)?;
    rules.allow("/", rules.read())?;
    for folder in [WORKSPACE, mounts::HOME, mounts::TMP, "/dev"] {
        rules.allow(folder, rules.all())?;
    }
    rules.enforce()
}

/// An image has no files to hide, but a shared network has shared abstract sockets. Programs such
/// as `sudo` still get their owner's id.
pub(super) fn restrict_image(abi: i32) -> Result<(), String> {
    if abi < SCOPES_ABI {
        return Ok(());
    }
    let scoped = Ruleset::default().scope(Scope::from_all(ABI::from(abi)));
    let enforced =
        scoped.and_then(Ruleset::create).and_then(|set| set.no_new_privs(false).restrict_self());
    enforced.map(drop).step("enforce Landlock rules")
}

/// A Landlock ruleset that is being built.
struct Rules {
    abi: ABI,
    set: RulesetCreated,
}

impl Rules {
    /// Without `tcp`, only the broker can bind and connect TCP sockets.
    fn new(version: i32, tcp: bool) -> Result<Self, String> {
        let abi = ABI::from(version);
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let mut set = strict.handle_access(AccessFs::from_all(abi));
        if version >= SCOPES_ABI {
            set = set.and_then(|set| set.scope(Scope::from_all(abi)));
        }
        let set = if !tcp && version >= TCP_ABI {
            // The supervisor itself may still bind a free port.
            set.and_then(|set| set.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp))
                .and_then(Ruleset::create)
                .and_then(|set| set.add_rule(NetPort::new(0, AccessNet::BindTcp)))
        } else {
            set.and_then(Ruleset::create)
        };
        Ok(Self { abi, set: set.step("create Landlock rules")? })
    }

    fn read(&self) -> BitFlags<AccessFs> {
        AccessFs::from_read(self.abi)
    }

    fn all(&self) -> BitFlags<AccessFs> {
        AccessFs::from_all(self.abi)
    }

    /// A path that is missing, or out of the user's reach, needs no rule.
    fn allow(&mut self, path: impl AsRef<Path>, access: BitFlags<AccessFs>) -> Result<(), String> {
        let path = path.as_ref();
        let Ok(handle) = rustix::fs::open(path, AS_NAME, Mode::empty()).map(fs::File::from) else {
            return Ok(());
        };
        let is_folder = handle.metadata().is_ok_and(|metadata| metadata.is_dir());
        self.add(handle.into(), is_folder, access).step(format_args!("allow {}", path.display()))
    }

    fn add(
        &mut self,
        handle: OwnedFd,
        is_folder: bool,
        access: BitFlags<AccessFs>,
    ) -> Result<(), RulesetError> {
        let possible = if is_folder { self.all() } else { AccessFs::from_file(self.abi) };
        (&mut self.set).add_rule(PathBeneath::new(handle, access & possible)).map(drop)
    }

    /// Allows reading below `path`, except for denied paths. A rule covers everything below it, so
    /// the siblings of a denied path are allowed one by one.
    fn allow_except_denied(&mut self, path: &Path, view: &FileView) -> Result<(), String> {
        let below = view.rules.range(path.to_owned()..);
        let below = Vec::from_iter(below.take_while(|(marked, _)| marked.starts_with(path)));
        let strictest = below.iter().map(|(_, visibility)| **visibility);
        match strictest.max() {
            None | Some(Visibility::Readable) => return self.allow(path, self.read()),
            Some(Visibility::Secret) => self.allow(path, AccessFs::ReadDir.into())?,
            Some(Visibility::Hidden) => {}
        }
        let Ok(folder) = rustix::fs::open(path, AS_NAME, Mode::empty()) else { return Ok(()) };
        let has_rules: HashSet<&OsStr> = below
            .iter()
            .filter_map(|(marked, _)| marked.strip_prefix(path).ok()?.iter().next())
            .collect();
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            // A symlink is judged by where it leads.
            let Some(kind) = entry.file_type().ok().filter(|kind| !kind.is_symlink()) else {
                continue;
            };
            let name = entry.file_name();
            if has_rules.contains(&*name) {
                if !view.rules.contains_key(&entry.path()) {
                    self.allow_except_denied(&entry.path(), view)?;
                }
            } else if let Ok(handle) = rustix::fs::openat(&folder, &name, AS_NAME, Mode::empty()) {
                self.add(handle, kind.is_dir(), self.read()).step(format_args!(
                    "allow {}/{}",
                    path.display(),
                    name.display()
                ))?;
            }
        }
        Ok(())
    }

    fn enforce(self) -> Result<(), String> {
        self.set.restrict_self().map(drop).step("enforce Landlock rules")
    }
}
