//! Choosing, creating and locking the folder of a run.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::FlockOperation;
use rustix::io::Errno;

use crate::problem::Problem;
use crate::record::{self, RunInfo, folder};
use crate::workspace::is_task;

/// A run's folder, which no other run can use until this process ends.
pub struct RunFolder {
    /// As the user would name it.
    pub path: PathBuf,
    pub run_id: String,
    /// What the folder held, if the run is resumed.
    pub(super) previous: Option<RunInfo>,
    /// Resolved. It holds the run, and nothing that a task may see.
    pub(super) private: PathBuf,
    _lock: File,
}

impl RunFolder {
    /// `--out`: a new or empty folder or, with `resume`, that of an earlier run.
    pub fn at(path: &Path, resume: bool) -> Result<Self, Problem> {
        let cannot = |error| unusable(path, &error);
        fs::create_dir_all(path).map_err(cannot)?;
        let info = path.join(folder::RUN);
        let is_run =
            path.join(folder::LOCK).exists() || folder::read_json::<RunInfo>(&info).is_ok();
        if !is_run && has_files(path).map_err(cannot)? {
            let message = "is not empty, and holds no run; give --out a new or empty folder";
            return Err(Problem::new(path, message));
        }
        let lock = lock(path)?;
        if !resume && has_files(path).map_err(cannot)? {
            let message = "holds a run already; add --resume to go on with it, \
                           or give --out a new or empty folder";
            return Err(Problem::new(path, message));
        }
        let previous = info.exists().then(|| folder::read_json::<RunInfo>(&info)).transpose()?;
        Ok(Self {
            path: path.to_owned(),
            run_id: previous.as_ref().map_or_else(record::new_id, |run| run.run_id.clone()),
            previous,
            private: fs::canonicalize(path).map_err(cannot)?,
            _lock: lock,
        })
    }

    /// `--out` of a command that has no `--resume`.
    pub(crate) fn for_new_run(path: &Path) -> Result<Self, Problem> {
        if path.join(folder::RUN).exists() || path.join(folder::VARIANTS).exists() {
            return Err(Problem::new(
                path,
                "holds a run already; give --out a new or empty folder",
            ));
        }
        Self::at(path, false)
    }

    /// `.nano/runs/ID` in the current folder, unless that would write into a task: then in the
    /// project root, and if that is a task too, a temporary folder.
    pub fn fresh(project_root: Option<&Path>) -> Result<Self, Problem> {
        let run_id = record::new_id();
        let here = std::env::current_dir().ok().filter(|here| !is_in_task(here, project_root));
        let root = project_root.filter(|root| !is_task(root));
        let Some(base) = here.map(|_| Path::new("")).or(root) else {
            let path = std::env::temp_dir().join(format!("nano-run-{run_id}"));
            let mut builder = fs::DirBuilder::new();
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.create(&path).map_err(|error| unusable(&path, &error))?;
            return Ok(Self { run_id, ..Self::at(&path, false)? });
        };
        let home = base.join(".nano");
        let run = Self::at(&home.join("runs").join(&run_id), false)?;
        let ignore = home.join(".gitignore");
        if !ignore.exists() {
            folder::write(&ignore, b"*\n").map_err(|error| unusable(&home, &error))?;
        }
        let private =
            fs::canonicalize(home.join("runs")).map_err(|error| unusable(&home, &error))?;
        Ok(Self { run_id, private, ..run })
    }
}

fn is_in_task(folder: &Path, project_root: Option<&Path>) -> bool {
    let in_project = |folder: &&Path| project_root.is_some_and(|root| folder.starts_with(root));
    folder.ancestors().take_while(in_project).any(is_task)
}

/// Does not count the files of a run that was killed at its very start, nor `lost+found`.
fn has_files(path: &Path) -> io::Result<bool> {
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name();
        let name = name.to_string_lossy();
        let is_plan = name.starts_with(folder::RUN) || name.starts_with(folder::VARIANTS);
        let unfinished = is_plan && name.ends_with(".partial");
        if !(unfinished || name == folder::LOCK || name == "lost+found") {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A POSIX lock: it works over NFS, no child inherits it, and the kernel drops it when nano dies.
fn lock(path: &Path) -> Result<File, Problem> {
    let file = File::options().append(true).create(true).open(path.join(folder::LOCK));
    let file = file.map_err(|error| unusable(path, &error))?;
    match rustix::fs::fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        Err(Errno::AGAIN | Errno::ACCESS) => Err(Problem::new(
            path,
            "is in use by another nano run; wait for it, or give each run its own --out",
        )),
        // Some cluster file systems have no locks at all, and a run must still be possible there.
        Ok(()) | Err(Errno::NOSYS | Errno::NOLCK | Errno::NOTSUP) => Ok(file),
        Err(error) => Err(unusable(path, &error.into())),
    }
}

pub(super) fn unusable(path: &Path, error: &io::Error) -> Problem {
    Problem::new(
        path,
        format!("cannot hold the run's files: {error}; name another folder with --out"),
    )
}
