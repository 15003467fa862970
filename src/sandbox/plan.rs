//! Working out a sandbox's folders, readable paths and variables from what the caller asks for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::confine::mounts;
use super::diagnosis::Boundaries;
use super::image::ids::IdMap;
use super::image::{ImagePlan, ImageSpec, OWN_TMP, RootFs};
use super::java::JavaOptions;
use super::paths::{self, PathTranslator};
use super::protocol::{SandboxPlan, Tier};
use super::view::{self, FileView, Visibility};
use super::{Host, Scratch, environment, fork_server};

/// The folders, environment and limits of a sandbox to start. The sandbox makes its own empty
/// temporary folder below `scratch`.
#[derive(Clone)]
pub struct SandboxSpec<'a> {
    pub scratch: &'a Scratch,
    pub workspace: &'a Path,
    pub home: &'a Path,
    /// Variables that add to or override the allow-listed environment.
    pub env: BTreeMap<String, String>,
    /// Allows network access. Commands then also get the host's proxy, certificate and mirror
    /// settings.
    pub network: bool,
    /// The memory limit for all commands together, in bytes.
    pub memory: u64,
    /// More host paths that this sandbox's commands may read. One that does not exist is skipped.
    pub readable: &'a [PathBuf],
    /// Host paths that stay invisible even below a readable folder.
    pub hidden: &'a [PathBuf],
    /// Paths in the workspace that commands must not change. Only `namespaces` enforces it, and
    /// only for those that exist.
    pub read_only: &'a [PathBuf],
    /// Opens the host's unix sockets to commands, where that is the price of datagram sockets.
    pub unix_sockets: bool,
    /// The root to use in place of the host's toolchains. It has its own HOME.
    pub image: Option<ImageSpec<'a>>,
}

/// What the runner must know of a sandbox's paths.
pub(super) struct Layout {
    pub paths: PathTranslator,
    /// As `paths`, for the text of commands and their output. In an image that stays as it is.
    pub of_commands: PathTranslator,
    pub java: Option<JavaOptions>,
    pub boundaries: Boundaries,
    /// HOME, as commands see it.
    pub home: String,
    pub tmp: Folder,
    pub published: Folder,
    /// The image's files, and the workspace's path in them.
    pub image: Option<(RootFs, String)>,
}

/// A folder's path on the host, and its path as commands see it.
pub(super) struct Folder {
    pub host: PathBuf,
    pub inside: String,
}

impl<'a> SandboxSpec<'a> {
    /// A minimal spec, with the scratch folder as both workspace and HOME.
    pub(super) fn bare(scratch: &'a Scratch) -> Self {
        Self {
            scratch,
            workspace: scratch.path(),
            home: scratch.path(),
            env: BTreeMap::new(),
            network: false,
            memory: 1 << 30,
            readable: &[],
            hidden: &[],
            read_only: &[],
            unix_sockets: false,
            image: None,
        }
    }

    /// Makes the sandbox's own folders, and gives the plan for its supervisor.
    pub(super) fn plan(&self, host: &Host, tier: Tier) -> io::Result<(SandboxPlan, Layout)> {
        let mounted = tier.has_namespaces();
        let number = self.scratch.next_number();
        let own = |name: &str| self.scratch.path().join(format!("{name}-{number}"));
        let folder = |host: PathBuf, mount_point: &str| {
            let inside = if mounted { mount_point.into() } else { host.to_string_lossy().into() };
            Folder { host, inside }
        };
        let tmp = folder(own("tmp"), if self.image.is_some() { OWN_TMP } else { mounts::TMP });
        let published = folder(own("published"), mounts::PUBLISHED);
        fs::create_dir(&tmp.host)?;
        fs::create_dir(&published.host)?;
        let home = folder(self.home.canonicalize()?, mounts::HOME);
        let workspace = self.workspace.canonicalize()?;
        let of_commands = if mounted {
            PathTranslator::default()
        } else {
            path_translator(&workspace, own("link"))?
        };
        let paths = (self.image.as_ref())
            .map_or_else(|| of_commands.clone(), |it| PathTranslator::new(vec![it.workdir.into()]));

        let view = view(host, self, &workspace);
        let mut env = match &self.image {
            Some(image) => image.environment(host, self.network, &view),
            None => {
                let own = [("HOME", &home), ("TMPDIR", &tmp)];
                let own = own.map(|(name, folder)| (name.into(), folder.inside.clone()));
                environment(host, self, &view, &workspace).into_iter().chain(own).collect()
            }
        };
        let home_inside = env.get("HOME").cloned().unwrap_or_default();
        let stated = self.env.iter();
        env.extend(
            stated.map(|(name, value)| (name.clone(), of_commands.to_real_paths(value).into())),
        );
        let java = (tier == Tier::Landlock).then(|| JavaOptions::new(&home.inside, &tmp.inside));
        java.iter().for_each(|java| java.add_to(&mut env));
        let own_folders = [&home.inside, &tmp.inside, &published.inside].map(PathBuf::from);
        let boundaries = Boundaries {
            tier,
            network: self.network,
            view: view.clone(),
            intended: [self.hidden, &own_folders].concat(),
        };
        let read_only: Vec<_> = (self.read_only.iter())
            .map(|path| path.strip_prefix(self.workspace).unwrap_or(path).to_owned())
            .filter(|path| workspace.join(path).exists())
            .collect();
        let plan = SandboxPlan {
            landlock_abi: host.landlock_abi,
            in_place: !workspace.starts_with(self.scratch.path())
                && workspace.parent() != home.host.parent(),
            workspace,
            home: home.host,
            tmp: tmp.host.clone(),
            published: published.host.clone(),
            view,
            read_only,
            network: self.network,
            unix_sockets: self.unix_sockets,
            memory: self.memory,
            env,
            image: self.image.as_ref().map(|image| self.image_plan(image)).transpose()?,
        };
        let image = self.image.as_ref().map(|it| (it.root.clone(), it.workdir.to_owned()));
        let home = home_inside;
        Ok((plan, Layout { paths, of_commands, java, boundaries, home, tmp, published, image }))
    }

    fn image_plan(&self, image: &ImageSpec<'_>) -> io::Result<ImagePlan> {
        Ok(ImagePlan {
            root: image.root.clone(),
            system: image.system.map(|system| system.root.top.clone()),
            workdir: image.workdir.into(),
            role: image.role.clone(),
            fakes_ids: fork_server::for_images()?.1 == IdMap::OnlyRoot,
            linked: self.readable.iter().filter(|path| path.exists()).cloned().collect(),
        })
    }
}

/// Returns the translator for the workspace's path. If a shell would split that path, a symlink at
/// `link` is made and used instead.
fn path_translator(workspace: &Path, link: PathBuf) -> io::Result<PathTranslator> {
    let mut names = vec![workspace.to_string_lossy().into_owned()];
    if !paths::is_plain(&names[0]) {
        std::os::unix::fs::symlink(workspace, &link)?;
        names.insert(0, link.to_string_lossy().into());
    }
    Ok(PathTranslator::new(names))
}

fn view(host: &Host, spec: &SandboxSpec, workspace: &Path) -> FileView {
    let mut view = match spec.image {
        Some(_) => FileView::default(),
        None => host.toolchains.view.clone(),
    };
    for hidden in spec.hidden.iter().filter_map(|path| view::resolve_for_deny(path)) {
        // The project's `bin` or `.venv` on PATH may hold the answer, so it needs `--allow-read`.
        if !host.toolchains.contains_home(&hidden) {
            let within = host.granted.iter().filter(|folder| folder.starts_with(&hidden));
            let granted = |path: &Path| within.clone().any(|folder| path.starts_with(folder));
            view.rules.retain(|path, _| !path.starts_with(&hidden) || granted(path));
        }
        view.rules.insert(hidden, Visibility::Hidden);
    }
    for path in spec.readable {
        view.allow(path);
    }
    if spec.network {
        host.network.allow_files(&mut view);
        // It is often a link into `/run`. An image gets a copy.
        if spec.image.is_none() {
            view.allow("/etc/resolv.conf".as_ref());
        }
    }
    // The workspace is writable as a whole, whatever toolchain lies in it.
    view.rules.retain(|path, visibility| {
        *visibility != Visibility::Readable || !path.starts_with(workspace)
    });
    view.links.retain(|link, _| !link.starts_with(workspace));
    view.simplified()
}

fn environment(
    host: &Host,
    spec: &SandboxSpec,
    view: &FileView,
    workspace: &Path,
) -> BTreeMap<String, String> {
    let mut env = host.toolchains.variables.clone();
    env.extend(environment::FIXED.iter().map(|&(name, value)| (name.into(), value.into())));
    if spec.network {
        env.extend(host.network.variables.clone());
    }
    let path: Vec<_> = (host.toolchains.path.iter())
        .filter(|(_, real)| {
            !host.confines() || view.is_readable(real) || real.starts_with(workspace)
        })
        .map(|(folder, _)| folder.as_str())
        .collect();
    env.insert("PATH".into(), path.join(":"));
    env
}
