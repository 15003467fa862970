//! What a sandbox in an image is given, and the environment that its commands get.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::overlay::RootFs;
use crate::sandbox::view::FileView;
use crate::sandbox::{DEFAULT_PATH, Host, environment};

/// The host's readable paths are mounted below this folder, so that they hide nothing of the image.
pub(in crate::sandbox) const HOST: &str = "/run/nano-host";
/// The folder that commands share with nano. `/tmp` is the image's own.
pub(in crate::sandbox) const OWN_TMP: &str = "/run/nano-tmp";

/// The image that a trial's sandbox runs in.
#[derive(Clone)]
pub struct ImageSpec<'a> {
    pub root: RootFs,
    /// The image's `ENV`.
    pub env: &'a BTreeMap<String, String>,
    /// Where the workspace is mounted.
    pub workdir: &'a str,
    pub(in crate::sandbox) role: ImageRole,
    /// Another sandbox, whose files this one starts with, and whose network it joins.
    pub system: Option<&'a LiveSystem>,
}

/// What a sandbox in an image is for.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::sandbox) enum ImageRole {
    Trial,
    /// A Dockerfile's `RUN`, as this user. It has no workspace.
    Build(String),
}

/// The sandbox of a Dockerfile's `RUN`.
pub struct BuildSpec<'a> {
    pub root: &'a RootFs,
    /// Where commands start. It is made if it is missing.
    pub workdir: &'a str,
    /// A name or a number, either with `:group`.
    pub user: Option<&'a str>,
    /// All variables, apart from HOME, a default PATH, and the host's network settings.
    pub env: BTreeMap<String, String>,
    pub network: bool,
    pub memory: u64,
}

/// The files and the network of a sandbox whose processes still run.
pub struct LiveSystem {
    pub root: RootFs,
    /// `None` if it has the host's.
    pub(in crate::sandbox) network: Option<OwnedFd>,
}

/// The part of a supervisor's plan that concerns its image.
#[derive(Serialize, Deserialize)]
pub(in crate::sandbox) struct ImagePlan {
    pub root: RootFs,
    /// The top of a [`LiveSystem`].
    pub system: Option<PathBuf>,
    pub workdir: PathBuf,
    pub role: ImageRole,
    pub fakes_ids: bool,
    /// Readable paths of the host that get a symlink at their usual path, if the image has nothing there.
    pub linked: Vec<PathBuf>,
}

impl<'a> ImageSpec<'a> {
    pub fn new(root: RootFs, env: &'a BTreeMap<String, String>, workdir: &'a str) -> Self {
        Self { root, env, workdir, role: ImageRole::Trial, system: None }
    }

    /// The variables of commands, before the task's own. `view` holds the host's readable paths.
    pub(in crate::sandbox) fn environment(
        &self,
        host: &Host,
        network: bool,
        view: &FileView,
    ) -> BTreeMap<String, String> {
        let mut env = BTreeMap::from([("PATH".to_owned(), DEFAULT_PATH.to_owned())]);
        if self.role == ImageRole::Trial {
            let own =
                [("USER", "root"), ("LOGNAME", "root"), ("HOME", "/root"), ("TMPDIR", "/tmp")];
            let fixed = environment::FIXED.iter().chain(&own);
            env.extend(fixed.map(|&(name, value)| (name.into(), value.into())));
        }
        env.extend(self.env.clone());
        if network {
            env.extend(host.network.variables_below(HOST));
        }
        // An external agent is found here, unless the image has its own.
        let holds_program = |folder: &PathBuf| {
            let mut shown = view.rules.keys().chain(view.links.keys());
            view.is_readable(folder) || shown.any(|path| path.parent() == Some(folder))
        };
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).flat_map(|folder| folder.canonicalize());
        for folder in folders.take_while(|_| !view.rules.is_empty()).filter(holds_program) {
            *env.entry("PATH".into()).or_default() += &format!(":{HOST}{}", folder.display());
        }
        env
    }
}
