//! `grading: system`: the agent's sandbox lives on, and graders get a view of its files.

use std::path::{Path, PathBuf};

use super::prepare::TrialWorkspace;
use super::spec::Trial;
use crate::record::{Failure, FailureKind};
use crate::report::figures::some_of;
use crate::sandbox::{self, LiveSystem, RootFs, Sandbox};
use crate::workspace::Workspace;

const PROGRAM_FOLDERS: [&str; 6] =
    ["usr/local/sbin", "usr/local/bin", "usr/sbin", "usr/bin", "sbin", "bin"];
/// Files that a shell, the loader or Python reads without being told to.
#[rustfmt::skip]
const START_UP_FILES: [&str; 8] = [
    "ld.so.preload", "sitecustomize.py", "usercustomize.py", ".bashrc", ".bash_profile", ".profile",
    "conftest.py", "pytest.ini",
];

/// An agent's sandbox whose servers still run. Dropping it ends them.
pub(super) struct LiveAgent<'a> {
    trial: &'a Trial<'a>,
    sandbox: Option<Sandbox>,
    /// The workspace that the agent's processes keep. Nothing that a grader brings enters it.
    folder: Option<PathBuf>,
    pub system: LiveSystem,
}

impl<'a> LiveAgent<'a> {
    /// Puts a copy in the place of `workspace`, while the agent's processes are suspended.
    pub fn detach(
        trial: &'a Trial<'a>,
        workspace: &mut TrialWorkspace,
        sandbox: Sandbox,
    ) -> Result<Self, Failure> {
        let system = trial.context.block_on(sandbox.pause())?;
        let (system, owners) = system.ok_or_else(|| {
            Failure::new(
                FailureKind::Internal,
                "a sandbox with no image cannot be graded as a system",
            )
        })?;
        workspace.owners = owners;
        let mut live = Self { trial, sandbox: None, folder: None, system };
        live.warn_of_suspects();
        match trial.dirs.replace_workspace_by_copy() {
            Ok(folder) => {
                live.folder = Some(folder);
                let path = &trial.dirs.workspace;
                let files = Workspace::open(path).map_err(|it| Failure::io("open", path, &it));
                workspace.files = files?;
                live.sandbox.insert(sandbox).resume()?;
            }
            // What the agent left is the usual cause, and that is never an ERROR.
            Err(failure) => {
                trial.journal.warn(format!("the agent's servers were ended, because {failure}"));
                trial.context.block_on(sandbox.stop())?;
            }
        }
        Ok(live)
    }

    fn warn_of_suspects(&self) {
        let suspects = suspects(&self.system.root);
        if !suspects.is_empty() {
            self.trial.journal.warn(format!(
                "the agent changed programs or start-up files that the tests may use: {}",
                some_of(&suspects)
            ));
        }
    }
}

impl Drop for LiveAgent<'_> {
    fn drop(&mut self) {
        let _ = self.sandbox.take().map(|sandbox| self.trial.context.block_on(sandbox.stop()));
        let _ = self.folder.as_deref().map(sandbox::remove_tree);
        // Its processes could change files while the tests ran.
        self.warn_of_suspects();
    }
}

/// The agent's files outside the workspace that replace a program, or that run unasked.
fn suspects(root: &RootFs) -> Vec<String> {
    let holds_packages =
        |folder: &Path| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    let is_suspect = |path: &PathBuf| {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return false };
        let is_shadowed = |other| root.has_in_layers(&Path::new(other).join(name));
        // Installed packages bring their own tests.
        let is_in_package = folder.ancestors().skip(1).any(holds_packages);
        (PROGRAM_FOLDERS.iter().any(|it| folder == Path::new(it))
            && PROGRAM_FOLDERS.into_iter().any(is_shadowed))
            || (START_UP_FILES.iter().any(|it| name == *it) && !is_in_package)
            || path.extension().is_some_and(|it| it == "pth" && holds_packages(folder))
    };
    root.written_files().filter(is_suspect).map(|path| format!("/{}", path.display())).collect()
}
