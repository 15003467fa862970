//! Imports Exercism exercises, laid out as in the tracks and in Aider's polyglot benchmark.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::destination::{Destination, TaskDraft, prompt};
use super::selection::quoted;
use super::unwalkable;
use crate::problem::Problem;
use crate::{task, text};

const CONFIG: &str = ".meta/config.json";
const PYTHON_CHECK: &str = include_str!("files/exercism_check.py");
const FILE_LIMIT: u64 = 16 << 20;
/// The first four hold answers or the prompt.
const NOT_COPIED: [&str; 8] =
    [".meta", ".approaches", ".articles", ".docs", ".git", "node_modules", "target", "__pycache__"];

/// An exercise's `.meta/config.json`.
#[derive(Deserialize)]
struct Config {
    files: Files,
    #[serde(default)]
    custom: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Files {
    solution: Vec<String>,
    test: Vec<String>,
    /// Concept exercises call it `exemplar`.
    #[serde(default, alias = "exemplar")]
    example: Vec<String>,
}

/// Imports every Python, Rust and JavaScript exercise at or below `top`.
pub fn exercism(top: &Path, destination: &mut Destination<'_>) -> Result<(), Problem> {
    let top = top.canonicalize().map_err(|error| Problem::unreadable(top, error))?;
    let mut folders = Vec::new();
    for entry in walk(&top) {
        let folder = entry.map_err(|error| unwalkable(&top, error))?.into_path();
        folders.extend(folder.join(CONFIG).is_file().then_some(folder));
    }
    if folders.is_empty() {
        return Err(Problem::new(top, format!("holds no exercise: no folder has a {CONFIG}")));
    }
    let mut unsupported: BTreeMap<String, usize> = BTreeMap::new();
    for folder in folders {
        let exercise = match Exercise::read(&folder) {
            Ok(exercise) => exercise,
            Err(problem) => {
                destination.reject(&problem);
                continue;
            }
        };
        let (language, draft) = match exercise.extension() {
            "py" => ("python", exercise.python()),
            "rs" => ("rust", exercise.rust()),
            "js" => ("javascript", exercise.javascript()),
            other => {
                *unsupported.entry(other.to_owned()).or_default() += 1;
                continue;
            }
        };
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        match draft {
            Ok(draft) => destination.add(&[language, &name], draft)?,
            Err(problem) => destination.reject(&problem),
        }
    }
    for (extension, number) in unsupported {
        let what = format!("{} with .{extension} files", text::count(number, "exercise"));
        destination.skip_several(number, &what, "only Python, Rust and JavaScript are imported");
    }
    Ok(())
}

/// Follows no symlink, so an exercise cannot pull a file of the host into its task.
fn walk(top: &Path) -> ignore::Walk {
    ignore::WalkBuilder::new(top)
        .standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| !NOT_COPIED.iter().any(|name| entry.file_name() == *name))
        .build()
}

struct Exercise<'a> {
    folder: &'a Path,
    config: Config,
}

impl<'a> Exercise<'a> {
    fn read(folder: &'a Path) -> Result<Self, Problem> {
        let path = folder.join(CONFIG);
        let config: Config =
            serde_json::from_str(&text::read_file(&path, FILE_LIMIT)?).map_err(|error| {
                Problem::new(&path, format!("does not describe an exercise: {error}"))
                    .at_line(error.line())
            })?;
        let Files { solution, test, example } = &config.files;
        if solution.is_empty() || test.is_empty() {
            return Err(Problem::new(path, "files.solution and files.test must each name a file"));
        }
        let mut names = solution.iter().chain(test).chain(example);
        if let Some(name) = names.find(|name| task::relative(name).is_none()) {
            return Err(Problem::new(path, format!("`{name}` is not a path in the exercise")));
        }
        Ok(Self { folder, config })
    }

    fn extension(&self) -> &str {
        let mut extensions = self.sources().filter_map(|name| name.rsplit_once('.'));
        extensions.next().map_or("", |(_, extension)| extension)
    }

    /// What the agent is to write. Cargo.toml is not among it: it decides what the oracle builds.
    fn sources(&self) -> impl Iterator<Item = &str> {
        self.config.files.solution.iter().map(String::as_str).filter(|name| *name != "Cargo.toml")
    }

    /// Reads a file of the exercise, or returns `None` if it is missing.
    fn text(&self, name: &str) -> Result<Option<String>, Problem> {
        let path = self.folder.join(name);
        match path.canonicalize() {
            Err(_) => Ok(None),
            Ok(real) if real.starts_with(self.folder) => {
                text::read_file(&path, FILE_LIMIT).map(Some)
            }
            Ok(_) => Err(Problem::new(path, "is a symlink that leaves the exercise")),
        }
    }

    /// Builds the parts of a task that are the same in every language. `rule` ends the prompt.
    fn draft(&self, language: &str, rule: &str) -> Result<TaskDraft, Problem> {
        let mut parts = Vec::new();
        for name in ["introduction.md", "instructions.md", "instructions.append.md"] {
            parts.extend(self.text(&format!(".docs/{name}"))?.as_deref().map(prompt));
        }
        if parts.is_empty() {
            return Err(Problem::new(
                self.folder,
                "has no .docs/instructions.md to use as the prompt",
            ));
        }
        let sources: Vec<&str> = self.sources().collect();
        parts.push(format!(
            "# Your job\n\nImplement this in {}, so that all the tests pass. Keep the names that \
             the tests use. {rule}",
            sources.join(" and ")
        ));
        let manifest = json!({
            "prompt": parts.join("\n\n"),
            "tags": ["exercism", language],
            "writable": sources.iter().map(|name| task::pattern_for_path(name)).collect::<Vec<_>>(),
        });
        let mut draft = TaskDraft::new(manifest, []);
        self.copy_into(&mut draft)?;
        for (source, example) in sources.iter().zip(&self.config.files.example) {
            let missing = || Problem::new(self.folder.join(example), "does not exist");
            let solution = self.text(example)?.ok_or_else(missing)?;
            draft.files.insert(Path::new("solution").join(source), solution.into_bytes());
        }
        Ok(draft)
    }

    fn copy_into(&self, draft: &mut TaskDraft) -> Result<(), Problem> {
        for entry in walk(self.folder) {
            let path = entry.map_err(|error| unwalkable(self.folder, error))?.into_path();
            let metadata =
                path.symlink_metadata().map_err(|error| Problem::unreadable(&path, error))?;
            let below = path.strip_prefix(self.folder).unwrap_or(&path).to_owned();
            if metadata.is_dir() {
                continue;
            }
            if !metadata.is_file() || metadata.len() > FILE_LIMIT {
                let limit = text::size(FILE_LIMIT);
                return Err(Problem::new(
                    path,
                    format!("is not a regular file of at most {limit}"),
                ));
            }
            if metadata.permissions().mode() & 0o100 != 0 {
                draft.executables.push(below.clone());
            }
            draft
                .files
                .insert(below, fs::read(&path).map_err(|error| Problem::unreadable(&path, error))?);
        }
        Ok(())
    }

    fn python(&self) -> Result<TaskDraft, Problem> {
        let mut draft = self.draft("python", "Use only the standard library.")?;
        let tests = self
            .config
            .files
            .test
            .iter()
            .map(|name| name.trim_end_matches(".py").replace('/', "."));
        let modules = quoted(tests);
        draft.files.insert("hidden/check.py".into(), PYTHON_CHECK.into());
        draft.manifest["requires"] = json!(["python3"]);
        draft.manifest["test"] = json!(format!("python3 -m unittest {modules}"));
        draft.manifest["oracle"] = json!({
            "run": format!("python3 -I check.py {modules}"),
            "output": r"^all \d+ tests passed$",
            "timeout": "3m",
        });
        Ok(draft)
    }

    fn rust(&self) -> Result<TaskDraft, Problem> {
        let mut draft = self.draft("rust", "Use only the crates that Cargo.toml lists.")?;
        let stub = self.text("Cargo.toml")?.unwrap_or_default();
        let example = self.text(".meta/Cargo-example.toml")?;
        // The oracle is offline, so the agent gets the crates that the reference needs.
        let manifest = example.filter(|example| has_dependencies(example)).unwrap_or(stub);
        let setup = has_dependencies(&manifest).then_some("cargo fetch");
        draft.files.insert("Cargo.toml".into(), manifest.into_bytes());
        draft.files.entry(".gitignore".into()).or_insert_with(|| b"/target\nCargo.lock\n".into());

        // The configuration does not list every test file.
        let is_test = |path: &&PathBuf| {
            path.parent() == Some("tests".as_ref()) && path.extension() == Some("rs".as_ref())
        };
        let tests: Vec<PathBuf> = draft.files.keys().filter(is_test).cloned().collect();
        for test in &tests {
            rewrite(&mut draft, test, |line| (line.trim() != "#[ignore]").then(|| line.to_owned()));
        }
        let release = self.config.custom.get("test-in-release-mode") == Some(&json!(true));
        let names = tests.iter().filter_map(|path| path.file_stem()?.to_str());
        let run = format!(
            "cargo test --offline {}{} -- --include-ignored",
            if release { "--release " } else { "" },
            quoted(names.flat_map(|name| ["--test", name]))
        );
        // Each test file is a program of its own, which code under test could end early.
        let output = match tests.len() {
            1 => r"^test result: ok\.".to_owned(),
            programs => format!(r"(?s)(^test result: ok\..*){{{programs}}}"),
        };
        if let Some(writable) = draft.manifest["writable"].as_array_mut() {
            writable.push(json!("/Cargo.lock"));
        }
        draft.manifest["requires"] = json!(["cargo"]);
        draft.manifest["setup"] = json!(setup);
        draft.manifest["test"] = json!(run);
        draft.manifest["oracle"] = json!({"run": run, "output": output, "timeout": "5m"});
        Ok(draft)
    }

    fn javascript(&self) -> Result<TaskDraft, Problem> {
        let mut draft =
            self.draft("javascript", "Use only the packages that package.json lists.")?;
        // `test.skip` stays: the track marks with it what is too slow for most right answers.
        let switched_off =
            regex::Regex::new(r"^(\s*)x(test|it|describe)\b").expect("a fixed pattern");
        for test in &self.config.files.test {
            rewrite(&mut draft, test.as_ref(), |line| {
                Some(switched_off.replace(line, "$1$2").into())
            });
        }
        let run = format!("node_modules/.bin/jest {}", quoted(&self.config.files.test));
        draft.manifest["requires"] = json!(["node", "npm"]);
        let inputs = ["package.json", "package-lock.json", ".npmrc"];
        draft.manifest["setup"] =
            json!([{"run": "npm install --no-audit --no-fund", "cache": inputs}]);
        draft.manifest["test"] = json!(run);
        draft.manifest["oracle"] = json!({"run": run, "timeout": "3m"});
        Ok(draft)
    }
}

/// Changes or drops each line of a file.
fn rewrite(draft: &mut TaskDraft, path: &Path, line: impl Fn(&str) -> Option<String>) {
    if let Some(bytes) = draft.files.get_mut(path)
        && let Ok(text) = str::from_utf8(bytes)
    {
        *bytes = text.split_inclusive('\n').filter_map(line).collect::<String>().into_bytes();
    }
}

fn has_dependencies(cargo_toml: &str) -> bool {
    let mut in_dependencies = false;
    cargo_toml.lines().map(str::trim).any(|line| {
        if line.starts_with('[') {
            in_dependencies = line.contains("dependencies");
        }
        in_dependencies && line.contains('=') && !line.starts_with('#')
    })
}
