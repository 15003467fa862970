//! Finds files of cases and their skills on disk, and copies files without the answers.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::import::unwalkable;
use crate::problem::Problem;
use crate::text;
use crate::workspace::is_task;

const SKILL_FILE: &str = "SKILL.md";
const EVALS: &str = "evals";
const NOT_SEARCHED: [&str; 5] = [".git", ".nano", "node_modules", ".venv", "__pycache__"];
/// The most bytes of a skill, or of one input.
const SIZE_LIMIT: u64 = 64 << 20;
/// How many folders above a file of cases are searched for its skill.
const MAX_LEVELS: usize = 4;

/// Files by their relative path, each with its content and whether it is executable.
pub type Files = BTreeMap<PathBuf, (Vec<u8>, bool)>;

/// A skill that was read from its folder.
pub struct Skill {
    pub name: String,
    pub folder: PathBuf,
    pub files: Files,
    /// Whether the model may load it by itself.
    pub is_invocable: bool,
}

/// The JSON files below `top` that may hold cases.
pub fn case_files(top: &Path) -> Result<Vec<PathBuf>, Problem> {
    let mut found = Vec::new();
    for entry in walk(top).git_ignore(false).build() {
        let path = entry.map_err(|error| unwalkable(top, error))?.into_path();
        let is_in_evals = path.parent().is_some_and(|folder| folder.ends_with(EVALS));
        let is_json = path.extension().is_some_and(|ending| ending == "json");
        if ((is_in_evals && is_json) || is_named_as_cases(&path)) && path.is_file() {
            found.push(path);
        }
    }
    Ok(found)
}

/// Whether this is a name such as `evals.json` or `trigger-evals.json`.
pub fn is_named_as_cases(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name == "evals.json"
        || (name.starts_with("trigger") && name.contains("eval") && name.ends_with(".json"))
}

/// The folder that the paths in a file of cases start from: the one above `evals/`.
pub fn home(cases: &Path) -> &Path {
    let folder = cases.parent().unwrap_or(cases);
    folder.parent().filter(|_| folder.ends_with(EVALS)).unwrap_or(folder)
}

impl Skill {
    /// The folder of the skill that `cases` tests: the one that holds it, or one of this name nearby.
    pub fn locate(cases: &Path, name: Option<&str>) -> Option<PathBuf> {
        let home = home(cases);
        let mut candidates = vec![home.to_owned()];
        let name = name.map(Path::new).and_then(Path::file_name).or(home.file_name())?;
        for above in home.ancestors().take(MAX_LEVELS) {
            candidates.extend(["", "skills", ".claude/skills"].map(|it| above.join(it).join(name)));
            if above.join(".git").exists() {
                break;
            }
        }
        candidates.into_iter().find(|folder| folder.join(SKILL_FILE).is_file())
    }

    /// Reads a skill without its evals. `left_out` is told of each symlink that is not copied.
    pub fn read(folder: &Path, cases: &Path, left_out: &mut Vec<PathBuf>) -> Result<Self, Problem> {
        let folder = folder.canonicalize().map_err(|error| Problem::unreadable(folder, error))?;
        let text = text::read_file(&folder.join(SKILL_FILE), SIZE_LIMIT)?;
        let front_matter =
            text.trim_start().strip_prefix("---").and_then(|it| it.split("\n---").next());
        let field = |key: &str| {
            let mut lines = front_matter.unwrap_or_default().lines();
            let value = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
            value.map(|value| value.trim().trim_matches(['"', '\'']))
        };
        let is_plain = |name: &&str| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
        };
        let name = field("name").filter(is_plain).map(str::to_owned);
        let holds_answers = |path: &Path| {
            let below = path.strip_prefix(&folder).unwrap_or(path);
            path == cases || is_named_as_cases(path) || below.iter().any(|name| name == EVALS)
        };
        let mut files = read_tree(&folder, &folder, &holds_answers, left_out)?;
        // It may be a symlink to a file elsewhere in its repository.
        files.entry(SKILL_FILE.into()).or_insert_with(|| (text.clone().into_bytes(), false));
        left_out.retain(|path| *path != folder.join(SKILL_FILE));
        Ok(Self {
            name: name
                .unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into()),
            is_invocable: field("disable-model-invocation") != Some("true"),
            files,
            folder,
        })
    }
}

/// Reads the file or the folder `top`, which is resolved. A file has the empty path.
///
/// The files may be a stranger's, so a symlink is followed only to a file inside `boundary`.
pub fn read_tree(
    top: &Path,
    boundary: &Path,
    holds_answers: &dyn Fn(&Path) -> bool,
    left_out: &mut Vec<PathBuf>,
) -> Result<Files, Problem> {
    let mut files = Files::new();
    let mut size = 0;
    for entry in walk(top).build() {
        let entry = entry.map_err(|error| unwalkable(top, error))?;
        let path = entry.path();
        if entry.file_type().is_some_and(|kind| kind.is_dir()) || holds_answers(path) {
            continue;
        }
        let is_allowed =
            |to: &PathBuf| to.starts_with(boundary) && to.is_file() && !holds_answers(to);
        let Some(resolved) = path.canonicalize().ok().filter(is_allowed) else {
            left_out.push(path.to_owned());
            continue;
        };
        let metadata = resolved.metadata().map_err(|error| Problem::unreadable(path, error))?;
        size += metadata.len();
        if size > SIZE_LIMIT {
            return Err(Problem::new(top, format!("holds more than {}", text::size(SIZE_LIMIT))));
        }
        let content = fs::read(&resolved).map_err(|error| Problem::unreadable(path, error))?;
        let below = path.strip_prefix(top).unwrap_or(path).to_owned();
        files.insert(below, (content, metadata.permissions().mode() & 0o100 != 0));
    }
    Ok(files)
}

/// Leaves out tasks, such as those of an earlier import, and what a `.gitignore` below `top` names.
fn walk(top: &Path) -> ignore::WalkBuilder {
    let mut walk = ignore::WalkBuilder::new(top);
    walk.standard_filters(false).git_ignore(true).require_git(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| {
        !NOT_SEARCHED.iter().any(|name| entry.file_name() == *name) && !is_task(entry.path())
    });
    walk
}
