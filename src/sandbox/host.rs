//! Detecting which sandbox tier works on this host, and listing what that tier does not confine.

use std::path::{Path, PathBuf};

use super::confine::{self, landlock};
use super::environment::NetworkSettings;
use super::image::ids::IdMap;
use super::protocol::Tier;
use super::toolchains::Toolchains;
use super::view::Visibility;
use super::{Scratch, fork_server, scratch, spare};
use crate::record::{Failure, FailureKind, SandboxInfo, wire_name};

/// The sandbox tier that the user asked for with `--sandbox`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum TierChoice {
    /// The strongest tier that works here; never `none`
    #[default]
    Auto,
    /// Private mounts, processes and network; needs user namespaces
    Namespaces,
    /// Landlock and seccomp; needs Linux 5.19
    Landlock,
    /// No confinement: a PASS can be forged
    None,
}

/// A tier that does not work on this host, with the reason and how to fix it.
#[derive(Clone, Debug, serde::Serialize)]
pub struct UnavailableTier {
    pub tier: String,
    pub reason: String,
    pub fix: &'static str,
}

/// The sandbox support of this machine: the tier, and the folders that commands may read. It is
/// detected once per run.
pub struct Host {
    pub(super) tier: Tier,
    pub(super) landlock_abi: i32,
    pub(super) toolchains: Toolchains,
    pub(super) network: NetworkSettings,
    /// The resolved paths of `--allow-read`.
    pub(super) granted: Vec<PathBuf>,
    unavailable_tiers: Vec<UnavailableTier>,
}

impl Host {
    /// Finds the strongest working tier that `choice` allows. `allow_read` holds the paths of
    /// `--allow-read`. Blocks for a few milliseconds.
    pub fn detect(choice: TierChoice, allow_read: &[PathBuf]) -> Result<Self, Failure> {
        Self::probe(choice, allow_read)?.map_err(|unavailable_tiers| {
            let mut message = "this host offers no sandbox that fits".to_owned();
            for UnavailableTier { tier, reason, fix } in unavailable_tiers {
                message += &format!("\n  {tier}: {reason}\n    to fix it: {fix}");
            }
            message += "\n  `--sandbox none` runs tasks unconfined, so a PASS can be forged";
            Failure { fatal: true, ..Failure::new(FailureKind::Sandbox, message) }
        })
    }

    /// Like [`Self::detect`], but if no tier works, returns the reason for each one.
    pub fn probe(
        choice: TierChoice,
        allow_read: &[PathBuf],
    ) -> Result<Result<Self, Vec<UnavailableTier>>, Failure> {
        // This tests TMPDIR. It comes first, so that the fork server starts meanwhile.
        let _scratch = Scratch::new()?;
        let mut host = Self {
            tier: Tier::None,
            landlock_abi: landlock::abi(),
            toolchains: Toolchains::find(),
            network: NetworkSettings::of_host(),
            granted: Vec::new(),
            unavailable_tiers: Vec::new(),
        };
        allow_read.iter().try_for_each(|path| host.allow_read(path))?;
        let tiers = match choice {
            TierChoice::Auto => &[Tier::Namespaces, Tier::Landlock][..],
            TierChoice::Namespaces => &[Tier::Namespaces],
            TierChoice::Landlock => &[Tier::Landlock],
            TierChoice::None => return Ok(Ok(host)),
        };
        for &tier in tiers {
            host.tier = tier;
            let version = match tier {
                Tier::Landlock => landlock::check_version(host.landlock_abi),
                _ => Ok(()),
            };
            let Err(reason) = version.and_then(|()| spare::start(tier)) else {
                return Ok(Ok(host));
            };
            host.unavailable_tiers.push(UnavailableTier {
                tier: wire_name(tier),
                reason,
                fix: fix(tier),
            });
        }
        Ok(Err(host.unavailable_tiers))
    }

    fn allow_read(&mut self, path: &Path) -> Result<(), Failure> {
        let refuse = |why: &dyn std::fmt::Display| {
            Failure::new(FailureKind::Sandbox, format!("--allow-read {}: {why}", path.display()))
        };
        let real = path.canonicalize().map_err(|error| refuse(&error))?;
        if real.parent().is_none() || real == *scratch::PARENT || confine::is_reserved(&real) {
            return Err(refuse(&"the sandbox has its own folder there; name a narrower one"));
        }
        let view = &mut self.toolchains.view;
        view.allow(path).ok_or_else(|| refuse(&"the path is not UTF-8; rename it"))?;
        // Even the home folder becomes readable when the user names it.
        view.rules.insert(real.clone(), Visibility::Readable);
        self.granted.push(real);
        Ok(())
    }

    pub fn info(&self) -> SandboxInfo {
        let gaps = gaps(self.tier, self.landlock_abi);
        SandboxInfo { tier: wire_name(self.tier), gaps: gaps.map(String::from).collect() }
    }

    /// As [`Self::info`], for a sandbox in an image.
    pub fn info_in_image(&self) -> SandboxInfo {
        let mut info = self.info();
        if matches!(fork_server::for_images(), Ok((_, IdMap::OnlyRoot))) {
            let gap =
                "the image has one id, so changing a user or an owner succeeds and does nothing";
            info.gaps.push(gap.into());
        }
        info
    }

    /// Names the ids that an image has here, on which the owners in a layer depend. Fails if images
    /// cannot work here.
    pub fn image_ids(&self) -> Result<String, Failure> {
        let refuse = |why| Failure::new(FailureKind::Sandbox, format!("an image needs {why}"));
        if self.tier != Tier::Namespaces {
            return Err(refuse(match self.unavailable_tiers.first() {
                Some(UnavailableTier { reason, fix, .. }) => {
                    format!("the `namespaces` tier, which fails here: {reason}; to fix it, {fix}")
                }
                None => "the `namespaces` tier; give `--sandbox namespaces`".to_owned(),
            }));
        }
        let ids =
            fork_server::for_images().map_err(|error| refuse(format!("its own ids: {error}")));
        Ok(format!("{:?}", ids?.1))
    }

    /// Whether commands are confined at all, which is false with `--sandbox none`.
    pub fn confines(&self) -> bool {
        self.tier != Tier::None
    }

    /// Whether a sandbox without the network has ports of its own, which take none from the host.
    pub(crate) fn has_private_ports(&self) -> bool {
        self.tier == Tier::Namespaces
    }

    /// Whether every sandbox has its workspace and HOME at the same paths, so that one setup
    /// serves them all.
    pub fn has_stable_paths(&self) -> bool {
        self.tier == Tier::Namespaces
    }

    /// The stronger tiers that were tried first and did not work.
    pub fn unavailable_tiers(&self) -> &[UnavailableTier] {
        &self.unavailable_tiers
    }

    /// The kernel's Landlock version, or 0 if it has no Landlock.
    pub fn landlock_abi(&self) -> i32 {
        self.landlock_abi
    }

    /// The host's folders that commands can read.
    pub fn readable(&self) -> Vec<PathBuf> {
        let rules = self.toolchains.view.clone().simplified().rules.into_iter();
        rules
            .filter(|(_, visibility)| *visibility == Visibility::Readable)
            .map(|(path, _)| path)
            .collect()
    }

    /// The proxy and mirror variables that commands do not get, because they hold a password.
    pub fn withheld_variables(&self) -> &[String] {
        &self.network.withheld
    }
}

/// Tells the user how to make a tier work.
fn fix(tier: Tier) -> &'static str {
    let restricted = std::fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
    match tier {
        Tier::Namespaces if restricted.is_ok_and(|setting| setting.starts_with(b"1")) => {
            "run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
        }
        Tier::Namespaces => {
            "allow user namespaces, on Linux 5.2 or later: `sysctl user.max_user_namespaces` \
             must be above 0, and Docker needs `--security-opt` with seccomp, apparmor and \
             systempaths each `=unconfined`"
        }
        _ => {
            "use Linux 5.19 or later with `landlock` in its `lsm=` list, and Docker 23 or later; \
             Linux 5.15 is too old, and gVisor has no Landlock"
        }
    }
}

/// Lists what a tier does not confine with this Landlock version.
fn gaps(tier: Tier, abi: i32) -> impl Iterator<Item = &'static str> {
    let namespaces = tier == Tier::Namespaces;
    let landlock = tier == Tier::Landlock;
    let unscoped = abi < landlock::SCOPES_ABI;
    let open_sockets = abi < landlock::SOCKET_FILES_ABI;
    [
        (tier == Tier::None, "nothing is confined: commands can do all that the user can"),
        (landlock, "the host can connect to a command's listeners on loopback"),
        (landlock, "names, sizes and times of hidden files can be probed"),
        (landlock, "command lines of other processes are visible"),
        (landlock, "/dev/shm and the user's terminals are shared with the host"),
        (landlock && unscoped, "a determined command can signal the user's other processes"),
        (landlock && open_sockets, "a task that turns unix sockets on can reach the host's"),
        (namespaces && open_sockets, "unix sockets in readable host folders can be reached"),
        (
            namespaces && abi < landlock::MIN_ABI,
            "named pipes in readable host folders can be written",
        ),
        (namespaces && unscoped, "with the network on, abstract unix sockets can be reached"),
    ]
    .into_iter()
    .filter_map(|(applies, gap)| applies.then_some(gap))
}
