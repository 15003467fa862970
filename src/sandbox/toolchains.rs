//! Finding the system folders and toolchains that commands may read, without the credentials beside
//! them.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::view::{FileView, Visibility};
use super::{confine, scratch};

pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /nix/store /gnu/store \
    /home/linuxbrew/.linuxbrew /var/lib/ca-certificates /sys/devices/system /sys/fs/cgroup";

/// Root can read these with no capability, since it owns them.
const SYSTEM_SECRETS: &str = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh \
    /etc/ssl/private /etc/pki/tls/private /etc/letsencrypt /etc/environment /etc/secrets \
    /etc/krb5.keytab /etc/apt/auth.conf /etc/apt/auth.conf.d /etc/docker /etc/kubernetes \
    /etc/rancher /etc/gitlab-runner /etc/buildkite-agent /etc/wireguard /etc/credstore";

/// The known version managers. Each has the variable that names its folder, the default folder
/// below the home folder, and the parts that commands need (all of it, if the list is empty).
const MANAGERS: &[(&str, &str, &[&str])] = &[
    ("RUSTUP_HOME", ".rustup", &[]),
    ("PYENV_ROOT", ".pyenv", &[]),
    ("RBENV_ROOT", ".rbenv", &[]),
    ("NVM_DIR", ".nvm", &["versions", "alias", "nvm.sh", "nvm-exec"]),
    ("VOLTA_HOME", ".volta", &[]),
    ("ASDF_DATA_DIR", ".asdf", &[]),
    ("MISE_DATA_DIR", ".local/share/mise", &[]),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", &[]),
];

/// Where the programs that are linked into `~/.local/bin` live.
const USER_TOOLS: &[&str] =
    &[".local/share/uv/tools", ".local/share/pipx/venvs", ".local/pipx/venvs"];

/// Variables that name an installation.
const INSTALLATIONS: &[&str] =
    &["JAVA_HOME", "GOROOT", "DOTNET_ROOT", "CONDA_PREFIX", "RUNNER_TOOL_CACHE"];

/// Variables that choose among installed versions.
const SELECTORS: &[&str] = &["RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION"];

/// If one of these is beside `bin`, the folder contains only an installation: a virtual
/// environment, conda, Node, a JDK or Go.
const INSTALLATION_MARKERS: &[&str] =
    &["pyvenv.cfg", "conda-meta", "include/node", "jmods", "pkg/tool"];
const INSTALLATION_SECRETS: &[&str] = &[".condarc", "condarc", "pip.conf", "etc/npmrc"];

/// The host's toolchains: their readable folders, their variables and the `PATH`.
pub(super) struct Toolchains {
    pub view: FileView,
    pub variables: BTreeMap<String, String>,
    /// The host's `PATH`: each folder as it is written, and resolved.
    pub path: Vec<(String, PathBuf)>,
    home: Option<PathBuf>,
}

impl Toolchains {
    pub fn find() -> Self {
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        let mut found =
            Self { view: FileView::default(), variables: BTreeMap::new(), path: Vec::new(), home };
        for folder in SYSTEM.split(' ') {
            found.view.allow(folder.as_ref());
        }
        found.deny_private_folders();
        found.add_managers();
        found.add_path();
        found.add_libraries();
        found
    }

    fn deny_private_folders(&mut self) {
        let cargo = env::var_os("CARGO_HOME").map(PathBuf::from);
        let tokens = cargo.iter().flat_map(|cargo| {
            ["credentials", "credentials.toml", "config.toml"].map(|name| cargo.join(name))
        });
        for secret in SYSTEM_SECRETS.split(' ').map(PathBuf::from).chain(tokens) {
            if rustix::fs::access(&secret, Access::READ_OK).is_ok() {
                self.view.deny(&secret, Visibility::Secret);
            }
        }
        // A service account's home may be a system folder, such as `/bin`.
        let home =
            self.home.clone().filter(|home| !home.ends_with("bin") && !home.ends_with("sbin"));
        let job = env::var_os("RUNNER_TEMP").map(PathBuf::from);
        for folder in [home, job, Some(scratch::PARENT.clone())].into_iter().flatten() {
            self.view.deny(&folder, Visibility::Hidden);
        }
    }

    fn add_managers(&mut self) {
        let home = self.home.clone();
        let in_home = |relative: &str| Some(home.as_ref()?.join(relative));
        for (name, default, parts) in MANAGERS {
            let root = env::var_os(name).map(PathBuf::from).or_else(|| in_home(default));
            let Some(root) = root.filter(|root| root.is_dir()) else { continue };
            for part in if parts.is_empty() { &[""][..] } else { parts } {
                self.allow(&root.join(part));
            }
            // Without the variable, the manager would look below the sandbox's own HOME.
            self.variables.insert((*name).into(), root.to_string_lossy().into());
        }
        for folder in USER_TOOLS.iter().filter_map(|tools| in_home(tools)) {
            self.allow(&folder);
        }
        for name in INSTALLATIONS.iter().chain(SELECTORS) {
            let Ok(value) = env::var(name) else { continue };
            if INSTALLATIONS.contains(name) {
                self.allow_installation(value.as_ref());
            }
            self.variables.insert((*name).into(), value);
        }
    }

    fn add_path(&mut self) {
        let path = env::var("PATH").ok().filter(|path| !path.is_empty());
        for folder in path.as_deref().unwrap_or(DEFAULT_PATH).split(':') {
            if self.path.iter().any(|(known, _)| known == folder) {
                continue;
            }
            let Some(real) = self.allow(folder.as_ref()) else { continue };
            if !real.starts_with("/usr") {
                self.allow_beside(&real);
                // A virtual environment's interpreter is a link to another installation.
                for program in ["python3", "node"].map(|name| real.join(name)) {
                    let target = program.is_symlink().then(|| self.allow(&program)).flatten();
                    if let Some(bin) = target.as_deref().and_then(Path::parent) {
                        self.allow_beside(bin);
                    }
                }
            }
            self.path.push((folder.into(), real));
        }
    }

    /// Passes on the readable folders of `LD_LIBRARY_PATH`, which a Python from the CI tool cache
    /// needs.
    fn add_libraries(&mut self) {
        let libraries = env::var("LD_LIBRARY_PATH").unwrap_or_default();
        let shown = |folder: &&str| {
            folder.starts_with('/')
                && Path::new(folder).canonicalize().is_ok_and(|real| self.view.is_readable(&real))
        };
        let libraries: Vec<_> = libraries.split(':').filter(shown).collect();
        if !libraries.is_empty() {
            self.variables.insert("LD_LIBRARY_PATH".into(), libraries.join(":"));
        }
    }

    /// Allows what the programs in this folder need.
    fn allow_beside(&mut self, bin: &Path) {
        let holds_programs = ["bin", "sbin", "condabin"].iter().any(|name| bin.ends_with(name));
        let Some(prefix) = bin.parent().filter(|_| holds_programs) else { return };
        if self.view.is_readable(prefix) || self.is_too_wide(prefix) {
            return;
        }
        if INSTALLATION_MARKERS.iter().any(|marker| prefix.join(marker).exists()) {
            self.allow_installation(prefix);
        } else {
            for part in ["lib", "lib64", "libexec", "include"] {
                self.allow(&prefix.join(part));
            }
        }
    }

    fn allow_installation(&mut self, prefix: &Path) {
        if self.allow(prefix).is_some() {
            for secret in INSTALLATION_SECRETS {
                self.view.deny(&prefix.join(secret), Visibility::Secret);
            }
        }
    }

    fn allow(&mut self, path: &Path) -> Option<PathBuf> {
        let usable = path.is_absolute() && path.exists();
        let usable = usable && !self.is_too_wide(&path.canonicalize().ok()?);
        usable.then(|| self.view.allow(path))?
    }

    /// Whether a folder is the root, is reserved by the sandbox, or contains the home folder.
    fn is_too_wide(&self, real: &Path) -> bool {
        real.parent().is_none() || confine::is_reserved(real) || self.contains_home(real)
    }

    pub fn contains_home(&self, real: &Path) -> bool {
        self.home.as_ref().is_some_and(|home| home.starts_with(real))
    }
}
