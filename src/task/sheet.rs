//! One manifest file: its text, so that a fault has a line, and its folder, which its paths start from.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::bounds::{self, Bounds};
use super::manifest::{Commit, Manifest};
use super::slips;
use super::values::{Count, List, Short, Text};
use crate::config::{HookSet, Settings};
use crate::policy::Effect;
use crate::problem::Problem;
use crate::workspace::{Origin, Patterns};
use crate::{text, yaml};

/// For a manifest, and for a prompt file.
pub const SIZE_LIMIT: u64 = 4 << 20;
const VERSION: u64 = 1;

pub struct Sheet {
    /// Resolved.
    pub file: PathBuf,
    /// Where it was found, which for a symlink is not where `file` is.
    folder: PathBuf,
    /// As the user would name it.
    shown: PathBuf,
    text: String,
}

impl Sheet {
    pub fn read(
        file: PathBuf,
        folder: PathBuf,
        shown: PathBuf,
    ) -> Result<(Self, Manifest), Problem> {
        let text = text::read_file(&file, SIZE_LIMIT)
            .map_err(|problem| Problem { file: shown.clone(), ..problem })?;
        let sheet = Self { file, folder, shown, text };
        let manifest = yaml::parse_with_hints::<Option<Manifest>>(
            &sheet.text,
            &sheet.shown,
            slips::MISPLACED_KEYS,
        );
        // A later version's new keys are no typos, so its number is what to report.
        let version = match &manifest {
            Ok(manifest) => manifest.as_ref().and_then(|manifest| manifest.version.clone()),
            Err(_) => sheet.version_alone(),
        };
        if let Some(Count(version)) = version.filter(|version| version.0 > VERSION) {
            let message =
                format!("is {version}, and this nano reads up to {VERSION}; upgrade nano");
            return Err(sheet.problem("version", message));
        }
        Ok((sheet, manifest?.unwrap_or_default()))
    }

    fn version_alone(&self) -> Option<Count> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Count,
        }
        yaml::parse::<Versioned>(&self.text, &self.shown).ok().map(|found| found.version)
    }

    /// `key` is a dotted path, which may end in a position in a list.
    pub fn problem(&self, key: &str, message: impl std::fmt::Display) -> Problem {
        let name =
            key.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('.').unwrap_or(key);
        Problem::new(&self.shown, format!("{name}: {message}"))
            .at_line(yaml::line_of(&self.text, key))
    }

    pub fn missing(&self, message: &str) -> Problem {
        Problem::new(&self.shown, message)
    }

    fn bad_item(&self, key: &str, item: &str, fault: impl std::fmt::Display) -> Problem {
        self.problem(key, format!("`{}` {fault}", text::one_line(item, 200)))
    }

    pub fn path(&self, key: &str, path: &str, bounds: &Bounds<'_>) -> Result<PathBuf, Problem> {
        bounds
            .resolve(&self.folder.join(path.trim()))
            .map_err(|fault| self.bad_item(key, path, fault))
    }

    pub fn prompt(
        &self,
        manifest: &Manifest,
        bounds: &Bounds<'_>,
    ) -> Result<Option<String>, Problem> {
        let (key, prompt) = match (&manifest.prompt, &manifest.prompt_file) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(self.problem("prompt_file", "`prompt` is stated too; keep one of them"));
            }
            (Some(Text(prompt)), None) => ("prompt", prompt.clone()),
            (None, Some(Text(path))) => {
                let prompt = text::read_file(&self.path("prompt_file", path, bounds)?, SIZE_LIMIT)
                    .map_err(|problem| self.bad_item("prompt_file", path, problem.message))?;
                ("prompt_file", prompt.replace("\r\n", "\n"))
            }
        };
        match prompt.trim_end() {
            "" => Err(self.problem(key, "is empty; say what the agent should do")),
            prompt => Ok(Some(prompt.to_owned())),
        }
    }

    /// In `prompt: Fix issue #12`, YAML takes `#12` for a comment.
    pub fn cut_by_comment(&self, key: &str, value: &str) -> Option<String> {
        let last = value.lines().last()?;
        let (_, rest) = self.text.split_once(&format!(": {last} #"))?;
        let lost = rest.lines().next().filter(|lost| !lost.starts_with([' ', '#']))?;
        let message = format!(
            "YAML reads `#{}` as a comment; if it is part of the text, put the text in quotes",
            text::one_line(lost, 40)
        );
        (!lost.is_empty()).then(|| self.problem(key, message).to_string())
    }

    /// `earlier` is what the extended manifests state, which a map merges with.
    pub fn origin(
        &self,
        workspace: &Short<Commit>,
        earlier: Option<Origin>,
        bounds: &Bounds<'_>,
    ) -> Result<Origin, Problem> {
        let Commit { git, rev } = match workspace {
            Short::Full(commit) => commit,
            Short::Text(path) => {
                let folder = self.path("workspace", path, bounds)?;
                if !folder.is_dir() {
                    return Err(self.bad_item("workspace", path, "is a file; name a folder"));
                }
                return Ok(Origin::Folder(folder));
            }
        };
        let (earlier_repository, earlier_rev) = match earlier {
            Some(Origin::Commit { repository, rev }) => (Some(repository), Some(rev)),
            _ => (None, None),
        };
        let repository = match git {
            Some(Text(path)) => bounds
                .resolve_repository(&self.folder.join(path.trim()))
                .map_err(|fault| self.bad_item("workspace.git", path, fault))?,
            None => earlier_repository.ok_or_else(|| {
                self.problem("workspace", "has no `git`; name the repository's folder")
            })?,
        };
        let rev = rev.as_ref().map(|rev| rev.0.trim().to_owned()).or(earlier_rev);
        let rev = rev.unwrap_or_else(|| "HEAD".to_owned());
        if rev.is_empty() || rev.starts_with('-') || rev.contains('\n') {
            return Err(self.bad_item(
                "workspace.rev",
                &rev,
                "is no revision; name a commit or a tag",
            ));
        }
        Ok(Origin::Commit { repository, rev })
    }

    pub fn overlay(&self, list: &List, bounds: &Bounds<'_>) -> Result<Vec<PathBuf>, Problem> {
        let one = |(position, item): (usize, &str)| {
            let fault = |fault: &str| self.bad_item(&format!("overlay.{position}"), item, fault);
            let path = bounds::relative(item.trim_start_matches('/')).ok_or_else(|| {
                fault("is not below the project root; write it from there, without `..`")
            })?;
            let on_host = bounds.root().join(&path);
            if on_host.symlink_metadata().is_err() {
                let root = bounds.root().display();
                return Err(fault(&format!(
                    "does not exist in the project root {root}; remove it"
                )));
            }
            bounds.resolve(&on_host).map_err(|reason| fault(&reason))?;
            Ok(path)
        };
        list.items().map(one).collect()
    }

    /// A path in the workspace.
    pub fn inside(&self, key: &str, path: &str) -> Result<String, Problem> {
        let path = path.trim();
        let below = bounds::relative(path.strip_prefix("/workspace/").unwrap_or(path));
        below.map(|below| below.to_string_lossy().into_owned()).ok_or_else(|| {
            self.bad_item(key, path, "is not in the workspace; write it from there, without `..`")
        })
    }

    pub fn patterns(&self, key: &str, list: &List) -> Result<Vec<String>, Problem> {
        let one = |(position, item): (usize, &str)| {
            let key = format!("{key}.{position}");
            let (negation, pattern) = item.split_at(usize::from(item.starts_with('!')));
            if pattern.split('/').any(|part| part == "..") {
                return Err(self.bad_item(
                    &key,
                    item,
                    "leaves the workspace; write it without `..`",
                ));
            }
            // In gitignore syntax this spelling would match nothing, in silence.
            let line = pattern
                .strip_prefix("/workspace/")
                .map_or_else(|| item.to_owned(), |rest| format!("{negation}./{rest}"));
            Patterns::new(std::slice::from_ref(&line))
                .map_err(|fault| self.problem(&key, fault))?;
            Ok(line)
        };
        list.items().map(one).collect()
    }

    /// Its `permissions`, `hooks` and `env`; and the same as plain data.
    pub fn settings(&self, manifest: &Manifest) -> Result<(Settings, serde_json::Value), Problem> {
        let name = Path::new(self.shown.file_name().unwrap_or_default()).to_string_lossy();
        let mut settings = Settings::default();
        let mut rules = Vec::new();
        if let Some(permissions) = &manifest.permissions {
            settings.mode = permissions.mode;
            settings.has_allow_list = permissions.allow.is_some();
            for (key, effect, list) in [
                ("allow", Effect::Allow, &permissions.allow),
                ("deny", Effect::Deny, &permissions.deny),
                ("ask", Effect::Ask, &permissions.ask),
            ] {
                for (position, rule) in list.iter().flat_map(List::items) {
                    let at =
                        |message| self.problem(&format!("permissions.{key}.{position}"), message);
                    let warning = settings.rules.add(effect, rule, &name).map_err(at)?;
                    settings.warnings.extend(warning.map(|warning| at(warning).to_string()));
                    rules.push((key, rule));
                }
            }
        }
        if let Some(hooks) = &manifest.hooks {
            let (hooks, warnings) =
                HookSet::of_manifest(hooks, &name).map_err(|fault| self.problem("hooks", fault))?;
            settings.hooks = hooks;
            settings.warnings.extend(warnings);
        }
        for (variable, Text(value)) in manifest.env.iter().flatten() {
            if variable.is_empty() || variable.contains(['=', '\0', ' ']) {
                return Err(self.bad_item(
                    "env",
                    variable,
                    "is no variable's name; write `NAME: value`",
                ));
            }
            if slips::wants_expansion(variable, value) {
                let fault = "is taken as written, `$` and all; to expand it, set it in the command";
                let warning = self.bad_item(&format!("env.{variable}"), value, fault);
                settings.warnings.push(warning.to_string());
            }
            settings.env.insert(variable.clone(), value.clone());
        }
        let stated = serde_json::json!([rules, manifest.hooks]);
        Ok((settings, stated))
    }
}
