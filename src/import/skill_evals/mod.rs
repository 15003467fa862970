//! Imports the evals of skills: each case becomes a task with the skill installed and with graders.

mod cases;
mod files;

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

use self::cases::{Assertion, Case, CaseFile, Input, Trigger};
use self::files::{Files, Skill};
use super::destination::{Destination, TaskDraft};
use crate::problem::Problem;
use crate::report::figures::some_of;
use crate::task::MAX_GRADERS;
use crate::{text, workspace};

const SIZE_LIMIT: u64 = 16 << 20;
/// An agent loads a skill early or never, and a trigger case asks for nothing more.
const TRIGGER_TURNS: u32 = 5;
const MAX_NAME_CHARS: usize = 48;
const NO_SKILL: &str = "no SKILL.md was found for it; name the skill's folder with --skill";

/// `source` is a file of cases, or a folder above some. `skill` is `--skill`.
pub fn skill_evals(
    source: &Path,
    skill: Option<&Path>,
    destination: &mut Destination<'_>,
) -> Result<(), Problem> {
    let mut taken = HashSet::new();
    if !source.is_dir() {
        return import_file(source, true, skill, &mut taken, destination);
    }
    let found = files::case_files(source)?;
    if found.is_empty() {
        return Err(Problem::new(
            source,
            "has no evals.json below it; name a skill's folder or the file",
        ));
    }
    for file in found {
        let is_expected = files::is_named_as_cases(&file);
        if let Err(problem) = import_file(&file, is_expected, skill, &mut taken, destination) {
            destination.reject(&problem);
        }
    }
    Ok(())
}

/// Unless `is_expected`, a file with no cases is passed over: it may be the input of one.
fn import_file(
    path: &Path,
    is_expected: bool,
    skill: Option<&Path>,
    taken: &mut HashSet<String>,
    destination: &mut Destination<'_>,
) -> Result<(), Problem> {
    let has_case = |file: &CaseFile| file.cases.iter().any(|(_, case)| case.is_ok());
    let file = match read(path) {
        Ok(file) if is_expected || has_case(&file) => file,
        Err(problem) if is_expected => return Err(problem),
        _ => {
            destination.skip(&path.to_string_lossy(), "no case can be read from it");
            return Ok(());
        }
    };
    let resolved = path.canonicalize().map_err(|error| Problem::new(path, error.to_string()))?;
    let warn = |destination: &mut Destination<'_>, message: String| {
        destination.warn(&Problem::new(path, message).to_string());
    };
    let mut left_out = Vec::new();
    let folder = skill.map(Path::to_owned);
    let folder = folder.or_else(|| Skill::locate(&resolved, file.skill_name.as_deref()));
    let skill = folder.map(|folder| Skill::read(&folder, &resolved, &mut left_out)).transpose()?;
    match &skill {
        None => warn(
            destination,
            format!("{NO_SKILL}. Its tasks have no skill, and do not check for one"),
        ),
        Some(skill) if !skill.is_invocable => {
            warn(
                destination,
                "the model cannot load this skill, so no task checks that it did".into(),
            );
        }
        Some(_) => {}
    }
    if !file.unread_keys.is_empty() {
        let keys = Vec::from_iter(file.unread_keys.iter().map(String::as_str)).join(", ");
        warn(
            destination,
            format!("these keys are not imported; if one is a check, add a grader: {keys}"),
        );
    }
    let group = skill.as_ref().map(|skill| skill.name.clone()).or(file.skill_name);
    let group =
        group.unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into());
    let source = CaseSource { file: &resolved, skill: skill.as_ref() };
    for (name, case) in file.cases {
        let is_trigger = case.as_ref().is_ok_and(is_trigger_only) && !name.starts_with("trigger");
        let name = if is_trigger { format!("trigger-{name}") } else { name };
        match case.and_then(|case| source.draft(&case, &mut left_out)) {
            Ok(draft) => {
                let unique = unique(&format!("{group}/{name}"), taken);
                destination.add(&[&group, &unique[group.len() + 1..]], draft)?;
            }
            Err(why) => destination.skip(&format!("{group}/{name}"), &why),
        }
    }
    if !left_out.is_empty() {
        let paths = some_of(&Vec::from_iter(left_out.iter().map(|path| path.to_string_lossy())));
        warn(
            destination,
            format!("these are not plain files of the skill, and are not copied: {paths}"),
        );
    }
    Ok(())
}

fn read(path: &Path) -> Result<CaseFile, Problem> {
    let source = text::read_file(path, SIZE_LIMIT)?;
    let document =
        jsonc_parser::parse_to_serde_value(&source, &Default::default()).map_err(|error| {
            Problem::new(path, format!("is not JSON: {}", error.kind()))
                .at_line(error.line_display())
        })?;
    CaseFile::of(document).filter(|file| !file.cases.is_empty()).ok_or_else(|| {
        Problem::new(path, r#"has no cases; write them as {"evals": [{"prompt": "..."}]}"#)
    })
}

fn is_trigger_only(case: &Case) -> bool {
    case.assertions.is_empty() && case.expected.is_none()
}

/// Adds a number to a name that is taken.
fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    let mut candidate = name.to_owned();
    for number in 2.. {
        if taken.insert(candidate.clone()) {
            break;
        }
        candidate = format!("{name}-{number}");
    }
    candidate
}

/// A file of cases, resolved, and the skill that it tests.
struct CaseSource<'a> {
    file: &'a Path,
    skill: Option<&'a Skill>,
}

impl CaseSource<'_> {
    /// `Err` says why the case cannot become a task.
    fn draft(&self, case: &Case, left_out: &mut Vec<PathBuf>) -> Result<TaskDraft, String> {
        let graders = self.graders(case)?;
        let mut files = Files::new();
        let mut unnamed = Vec::new();
        for input in &case.inputs {
            let place = self.add_input(input, &mut files, left_out)?;
            unnamed.extend(Some(place).filter(|place| !case.prompt.contains(place)));
        }
        if let Some(skill) = self.skill {
            let folder = Path::new(".claude/skills").join(&skill.name);
            files.extend(skill.files.iter().map(|(path, file)| (folder.join(path), file.clone())));
        }
        if let Some(path) =
            files.keys().find(|path| path.ancestors().skip(1).any(|it| files.contains_key(it)))
        {
            return Err(format!("its input {} is below another that is a file", path.display()));
        }
        let mut prompt = case.prompt.clone();
        if !unnamed.is_empty() {
            prompt += &format!("\n\nInput files: {}", unnamed.join(", "));
        }
        let is_trigger = is_trigger_only(case);
        let manifest = json!({
            "prompt": prompt,
            "tags": [if is_trigger { "skill-trigger" } else { "skill-eval" }],
            "limits": is_trigger.then(|| json!({"turns": TRIGGER_TURNS})),
            "graders": graders,
        });
        let mut draft = TaskDraft::new(manifest, []);
        for (path, (content, is_executable)) in files {
            draft.executables.extend(is_executable.then(|| path.clone()));
            draft.files.insert(path, content);
        }
        Ok(draft)
    }

    fn graders(&self, case: &Case) -> Result<Vec<Value>, String> {
        let mut graders = Vec::from_iter(self.trigger_grader(&case.trigger));
        let mut names = HashSet::from(["skill-fired", "skill-not-fired"].map(str::to_owned));
        for (number, assertion) in (1..).zip(&case.assertions) {
            if assertion.text.is_empty() {
                return Err(format!("its assertion {number} has no `text`"));
            }
            let name = unique(&grader_name(assertion), &mut names);
            let mut grader = json!({"name": name, "judge": assertion.text});
            if let Some(expected) = &case.expected {
                grader["reference"] = json!(expected);
            }
            graders.push(grader);
        }
        if let (true, Some(expected)) = (case.assertions.is_empty(), &case.expected) {
            let criterion = format!("The work agrees with this description of it: {expected}");
            graders.push(json!({"name": "expected-output", "judge": criterion}));
        }
        match (graders.len(), self.skill) {
            (0, None) => Err(format!("it only checks whether the skill fires, and {NO_SKILL}")),
            (0, Some(_)) => {
                Err("it has nothing to check, as the model cannot load the skill".into())
            }
            (..=MAX_GRADERS, _) => Ok(graders),
            _ => Err(format!("it has more checks than the limit of {MAX_GRADERS}")),
        }
    }

    fn trigger_grader(&self, trigger: &Trigger) -> Option<Value> {
        let skill = self.skill.filter(|skill| skill.is_invocable)?;
        let input = format!("^{}$", regex::escape(&skill.name).replace(r"\-", "-"));
        let should_fire = match trigger {
            Trigger::Named(name) => *name == skill.name || skill.folder.ends_with(name),
            trigger => *trigger == Trigger::Expected,
        };
        Some(if should_fire {
            json!({"name": "skill-fired", "tool": "Skill", "input": input})
        } else {
            json!({"name": "skill-not-fired", "tool": "Skill", "input": input, "max": 0})
        })
    }

    /// Adds an input at the path that the case gives it, and returns that path.
    fn add_input(
        &self,
        Input { path, content }: &Input,
        files: &mut Files,
        left_out: &mut Vec<PathBuf>,
    ) -> Result<String, String> {
        let is_name = |part: &Component<'_>| matches!(part, Component::Normal(_));
        let place: PathBuf = Path::new(path).components().filter(is_name).collect();
        let is_reserved = |name: &std::ffi::OsStr| workspace::is_private(name) || name == ".git";
        if path.contains('\0') || place.iter().next().is_none_or(is_reserved) {
            return Err(format!("its input `{path}` has a name that a task cannot use; rename it"));
        }
        let found = match content {
            Some(content) => Files::from([(PathBuf::new(), (content.clone().into_bytes(), false))]),
            None => self.read_input(path, left_out)?,
        };
        files.extend(
            found.into_iter().map(|(below, file)| (place.iter().chain(&below).collect(), file)),
        );
        Ok(place.to_string_lossy().into_owned())
    }

    fn read_input(&self, path: &str, left_out: &mut Vec<PathBuf>) -> Result<Files, String> {
        let home = files::home(self.file);
        let beside = self.file.parent().unwrap_or(home);
        let of_skill = self.skill.map(|skill| skill.folder.as_path());
        let starts = [home, beside, &beside.join("files")].map(Path::to_owned);
        let starts = starts.into_iter().chain(of_skill.map(Path::to_owned));
        // Some paths start from the author's own folder, as in `my-skill/evals/files/a.csv`.
        let from_evals = path.find("/evals/").map(|at| home.join(&path[at + 1..]));
        let mut candidates = starts.map(|start| start.join(path)).chain(from_evals);
        let found = candidates.find_map(|candidate| candidate.canonicalize().ok());
        let found = found.ok_or_else(|| format!("its input file `{path}` does not exist"))?;
        let boundary =
            [Some(home), of_skill].into_iter().flatten().find(|it| found.starts_with(it));
        let boundary =
            boundary.ok_or_else(|| format!("its input `{path}` is outside the skill's folder"))?;
        let holds_answers = |path: &Path| path == self.file || files::is_named_as_cases(path);
        let files = files::read_tree(&found, boundary, &holds_answers, left_out);
        let files = files.map_err(|problem| format!("its input {problem}"))?;
        if files.is_empty() {
            return Err(format!("its input `{path}` holds no file that the agent may see"));
        }
        Ok(files)
    }
}

/// The assertion's own name, or else its first words. A number would say nothing in a report.
fn grader_name(assertion: &Assertion) -> String {
    let stated = assertion.name.as_ref().filter(|name| name.contains(char::is_alphabetic));
    let source = stated.unwrap_or(&assertion.text).to_lowercase();
    let words = source.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = String::new();
    for word in words {
        if name.is_empty() {
            name.extend(word.chars().take(MAX_NAME_CHARS));
        } else if name.chars().count() + word.chars().count() < MAX_NAME_CHARS {
            name.extend(["-", word]);
        } else {
            break;
        }
    }
    if name.is_empty() { "assertion".to_owned() } else { name }
}
