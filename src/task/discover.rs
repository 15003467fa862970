//! Finds task folders, and works out their project roots and ids.

use std::fs;
use std::path::{Path, PathBuf};

use crate::problem::Problem;
use crate::workspace::{MANIFEST_NAMES, is_task};

/// Folders that are skipped, because a task in them does not belong to the project.
pub(crate) const NOT_SEARCHED: [&str; 4] = [".git", ".nano", "node_modules", ".venv"];

/// A task folder that was found and not yet read.
#[derive(Clone, Debug)]
pub struct Location {
    /// Relative, with `/`, and never with `..`: safe to join to a folder.
    pub id: String,
    /// The folder as the user would write it from the current directory.
    pub path: PathBuf,
    /// Absolute and resolved, as is `root`.
    pub folder: PathBuf,
    pub root: PathBuf,
}

/// Finds the tasks at or below `paths`, sorted by id. None found, or two with one id, is an error.
pub fn discover(paths: &[PathBuf], root: Option<&Path>) -> Result<Vec<Location>, Problem> {
    let stated_root = root.map(resolve).transpose()?;
    let current = std::env::current_dir().ok();
    let mut found = Vec::new();
    let has_folder = paths.iter().any(|path| path.is_dir());
    for path in paths.iter().filter(|path| !has_folder || !is_shared_settings(path)) {
        let path = folder_for(path)?;
        let search = Search {
            top: resolve(&path)?,
            stated_root: stated_root.as_deref(),
            current: current.as_deref(),
        };
        let before = found.len();
        search.run(&path, &mut found)?;
        if found.len() == before {
            return Err(no_task_error(&path));
        }
    }
    found.sort_by(|a, b| (&a.id, &a.folder).cmp(&(&b.id, &b.folder)));
    let mut seen = std::collections::HashSet::new();
    found.retain(|location| seen.insert(location.folder.clone()));
    if let Some([first, second]) = found.array_windows().find(|[a, b]| a.id == b.id) {
        let message = format!(
            "has the id `{}`, and so has {}; pass --root with a folder above both",
            second.id,
            first.path.display()
        );
        return Err(Problem::new(&second.path, message));
    }
    Ok(found)
}

/// `import` writes such files beside its tasks, so `DEST/*` names them too.
fn is_shared_settings(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("shared") && name.ends_with(".yaml") && path.is_file()
}

fn resolve(path: &Path) -> Result<PathBuf, Problem> {
    fs::canonicalize(path).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, error: std::io::Error) -> Problem {
    if error.kind() != std::io::ErrorKind::NotFound {
        return Problem::unreadable(path, error);
    }
    let siblings = names_in(parent_or_here(path));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let message = match crate::text::nearest(&name, siblings.iter().map(String::as_str)) {
        Some(near) => {
            format!("does not exist; did you mean {}?", path.with_file_name(near).display())
        }
        None => "does not exist; check the path".to_owned(),
    };
    Problem::new(path, message)
}

fn parent_or_here(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
}

/// Returns the folder that a command-line path refers to. A manifest refers to its own folder.
fn folder_for(path: &Path) -> Result<PathBuf, Problem> {
    if fs::metadata(path).map_err(|error| unreadable(path, error))?.is_dir() {
        Ok(path.components().collect())
    } else if MANIFEST_NAMES.iter().any(|name| path.ends_with(name)) {
        Ok(parent_or_here(path).to_owned())
    } else {
        Err(Problem::new(path, "is a file; name a folder that holds task.yaml, or one above it"))
    }
}

fn no_task_error(path: &Path) -> Problem {
    let misnamed = names_in(path).into_iter().find(|name| {
        let name = name.to_lowercase();
        name.starts_with("task") && (name.contains(".yaml") || name.contains(".yml"))
    });
    let fix = match misnamed {
        Some(name) => format!("rename {name} to task.yaml"),
        None => "a task is a folder with a task.yaml, and `nano init DIR` makes one".to_owned(),
    };
    Problem::new(path, format!("no task found; {fix}"))
}

/// The search below one path of the command line.
struct Search<'a> {
    top: PathBuf,
    stated_root: Option<&'a Path>,
    current: Option<&'a Path>,
}

impl Search<'_> {
    fn run(&self, top: &Path, found: &mut Vec<Location>) -> Result<(), Problem> {
        let mut pending = vec![top.to_owned()];
        while let Some(path) = pending.pop() {
            if is_task(&path) {
                found.push(self.locate(path)?);
                continue;
            }
            for entry in fs::read_dir(&path).map_err(|error| unreadable(&path, error))? {
                let entry = entry.map_err(|error| unreadable(&path, error))?;
                let child = entry.path();
                if NOT_SEARCHED.iter().any(|name| entry.file_name() == *name) {
                    continue;
                }
                // A symlink may stand for one task. Following others could loop, or search the host.
                match entry.file_type().map_err(|error| unreadable(&child, error))? {
                    kind if kind.is_dir() => pending.push(child),
                    kind if kind.is_symlink() && is_task(&child) => {
                        if !resolve(&child)?.starts_with(self.root_of(&resolve(&path)?)) {
                            let message = "is a symlink to a task outside the project root; \
                                           name that task on the command line, or pass --root";
                            return Err(Problem::new(child, message));
                        }
                        pending.push(child);
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn root_of(&self, folder: &Path) -> PathBuf {
        // With `/` as the root, as a container's working folder often is, nothing would be outside.
        let usable = |root: &&Path| root.parent().is_some();
        let repository = || folder.ancestors().find(|above| above.join(".git").exists());
        let current = || self.current.filter(|here| folder.starts_with(here) && folder != *here);
        let root = self
            .stated_root
            .or_else(|| repository().filter(usable))
            .or_else(|| current().filter(usable))
            .or_else(|| self.top.parent().filter(usable));
        root.unwrap_or(&self.top).to_owned()
    }

    fn locate(&self, path: PathBuf) -> Result<Location, Problem> {
        let folder = resolve(&path)?;
        let root = self.root_of(&folder);
        let Ok(below) = folder.strip_prefix(&root) else {
            let message = format!("is outside --root {}; name a root above it", root.display());
            return Err(Problem::new(path, message));
        };
        let id =
            if below.as_os_str().is_empty() { folder.file_name() } else { Some(below.as_os_str()) };
        let Some(id) = id.and_then(|id| id.to_str()).map(str::to_owned) else {
            return Err(Problem::new(path, "has no name in UTF-8 to use as its id; rename it"));
        };
        let path = match path.strip_prefix(".") {
            Ok(rest) if !rest.as_os_str().is_empty() => rest.to_owned(),
            _ => path,
        };
        Ok(Location { id, path, folder, root })
    }
}
