//! Landlock's rules: all of the file policy in its own tier, a second wall in `namespaces`.

use std::fs;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{Mode, OFlags};

use super::{Step, mounts};
use crate::sandbox::WORKSPACE;
use crate::sandbox::protocol::SandboxPlan;
use crate::sandbox::view::{Mark, View};

/// The first version that covers truncation (Linux 6.2).
pub(super) const OLDEST: i32 = 3;
/// The first that keeps signals and abstract sockets in (Linux 6.12).
pub(in crate::sandbox) const SCOPES: i32 = 6;
/// The first that covers connecting to a socket file (Linux 7.1).
pub(in crate::sandbox) const SOCKET_FILES: i32 = 9;

/// The version that the kernel offers, or 0. `NANO_LANDLOCK_ABI` lowers it, to act as an older one.
pub(in crate::sandbox) fn abi() -> i32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no memory.
    let offered =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) };
    let cap = std::env::var("NANO_LANDLOCK_ABI").ok().and_then(|cap| cap.parse().ok());
    (offered as i32).min(cap.unwrap_or(i32::MAX)).max(0)
}

pub(super) fn restrict(plan: &SandboxPlan) -> Result<(), String> {
    match plan.landlock_abi {
        0 => return Err("the kernel has no Landlock, or a container denies it".into()),
        abi @ ..OLDEST => {
            return Err(format!("the kernel has Landlock {abi}, and {OLDEST} is needed"));
        }
        _ => {}
    }
    let mut rules = Rules::new(plan.landlock_abi)?;
    for (path, mark) in &plan.view.marks {
        if *mark == Mark::Readable {
            rules.allow_around_closed(path, &plan.view)?;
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

/// A read-only mount does not stop a write to a FIFO or a socket in it, and a shared network has
/// shared abstract sockets.
pub(super) fn back_up_mounts(abi: i32) -> Result<(), String> {
    if abi < OLDEST {
        return Ok(());
    }
    let mut rules = Rules::new(abi)?;
    rules.allow("/", rules.read())?;
    for folder in [WORKSPACE, mounts::HOME, mounts::TMP, "/dev"] {
        rules.allow(folder, rules.all())?;
    }
    rules.enforce()
}

struct Rules {
    abi: ABI,
    set: RulesetCreated,
}

impl Rules {
    fn new(version: i32) -> Result<Self, String> {
        let abi = ABI::from(version);
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let mut set = strict.handle_access(AccessFs::from_all(abi));
        if version >= SCOPES {
            set = set.and_then(|set| set.scope(Scope::from_all(abi)));
        }
        Ok(Self { abi, set: set.and_then(Ruleset::create).step("create Landlock rules")? })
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
        let flags = OFlags::PATH | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        let Ok(handle) = rustix::fs::open(path, flags, Mode::empty()).map(fs::File::from) else {
            return Ok(());
        };
        let is_folder = handle.metadata().is_ok_and(|metadata| metadata.is_dir());
        let possible = if is_folder { self.all() } else { AccessFs::from_file(self.abi) };
        let added = (&mut self.set).add_rule(PathBeneath::new(handle, access & possible));
        added.map(drop).step(format_args!("allow {}", path.display()))
    }

    /// A rule covers all below it, so around a closed path the siblings are allowed one by one.
    fn allow_around_closed(&mut self, path: &Path, view: &View) -> Result<(), String> {
        let closed = (view.marks.range(path.to_owned()..))
            .take_while(|(marked, _)| marked.starts_with(path))
            .map(|(_, mark)| *mark);
        match closed.max() {
            None | Some(Mark::Readable) => return self.allow(path, self.read()),
            Some(Mark::Secret) => self.allow(path, AccessFs::ReadDir.into())?,
            Some(Mark::Hidden) => {}
        }
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            // A symlink is judged by where it leads.
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink())
                && !view.marks.contains_key(&path)
            {
                self.allow_around_closed(&path, view)?;
            }
        }
        Ok(())
    }

    fn enforce(self) -> Result<(), String> {
        self.set.restrict_self().map(drop).step("enforce Landlock rules")
    }
}
