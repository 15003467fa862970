//! Reads one manifest file, and validates its values.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::allowed_paths::{self, AllowedPaths};
use super::lints;
use super::manifest::{Commit, Manifest};
use super::values::{Count, List, Shorthand, Text};
use crate::config::{HookSet, Settings};
use crate::policy::Effect;
use crate::problem::Problem;
use crate::workspace::{Origin, Patterns};
use crate::{text, yaml};

/// The largest manifest or prompt file, in bytes.
pub const SIZE_LIMIT: u64 = 4 << 20;
const VERSION: u64 = 1;

/// One manifest file on disk. It keeps its text so that errors can give a line, and its folder so
/// that relative paths can be resolved.
pub struct ManifestFile {
    /// The path of the file, with symlinks resolved.
    pub file: PathBuf,
    /// The folder where it was found. For a symlink, this is not the folder of `file`.
    folder: PathBuf,
    /// The path to show in messages.
    display_path: PathBuf,
    text: String,
}

impl ManifestFile {
    pub fn read(
        file: PathBuf,
        folder: PathBuf,
        display_path: PathBuf,
    ) -> Result<(Self, Manifest), Problem> {
        let text = text::read_file(&file, SIZE_LIMIT)
            .map_err(|problem| Problem { file: display_path.clone(), ..problem })?;
        let manifest_file = Self { file, folder, display_path, text };
        let manifest = yaml::parse_with_hints::<Option<Manifest>>(
            &manifest_file.text,
            &manifest_file.display_path,
            lints::MISPLACED_KEYS,
        );
        // A later version may have keys that are unknown here, so report the version instead of
        // those keys.
        let version = match &manifest {
            Ok(manifest) => manifest.as_ref().and_then(|manifest| manifest.version.clone()),
            Err(_) => manifest_file.parse_version_only(),
        };
        if let Some(Count(version)) = version.filter(|version| version.0 > VERSION) {
            let message =
                format!("is {version}, and this nano reads up to {VERSION}; upgrade nano");
            return Err(manifest_file.problem("version", message));
        }
        Ok((manifest_file, manifest?.unwrap_or_default()))
    }

    fn parse_version_only(&self) -> Option<Count> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Count,
        }
        yaml::parse::<Versioned>(&self.text, &self.display_path).ok().map(|found| found.version)
    }

    /// Builds an error at the line of `key`, a dotted path that may end in a list index.
    pub fn problem(&self, key: &str, message: impl std::fmt::Display) -> Problem {
        let name =
            key.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix('.').unwrap_or(key);
        Problem::new(&self.display_path, format!("{name}: {message}"))
            .at_line(yaml::line_of(&self.text, key))
    }

    /// Builds an error with no line, for a key that is absent.
    pub fn missing(&self, message: &str) -> Problem {
        Problem::new(&self.display_path, message)
    }

    fn bad_item(&self, key: &str, item: &str, fault: impl std::fmt::Display) -> Problem {
        self.problem(key, format!("`{}` {fault}", text::one_line(item, 200)))
    }

    pub fn path(
        &self,
        key: &str,
        path: &str,
        allowed_paths: &AllowedPaths<'_>,
    ) -> Result<PathBuf, Problem> {
        allowed_paths
            .resolve(&self.folder.join(path.trim()))
            .map_err(|fault| self.bad_item(key, path, fault))
    }

    pub fn prompt(
        &self,
        manifest: &Manifest,
        allowed_paths: &AllowedPaths<'_>,
    ) -> Result<Option<String>, Problem> {
        let (key, prompt) = match (&manifest.prompt, &manifest.prompt_file) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(self.problem("prompt_file", "`prompt` is stated too; keep one of them"));
            }
            (Some(Text(prompt)), None) => ("prompt", prompt.clone()),
            (None, Some(Text(path))) => {
                let prompt =
                    text::read_file(&self.path("prompt_file", path, allowed_paths)?, SIZE_LIMIT)
                        .map_err(|problem| self.bad_item("prompt_file", path, problem.message))?;
                ("prompt_file", prompt.replace("\r\n", "\n"))
            }
        };
        match prompt.trim_end() {
            "" => Err(self.problem(key, "is empty; say what the agent should do")),
            prompt => Ok(Some(prompt.to_owned())),
        }
    }

    /// Warns if part of a value was read as a YAML comment, like `#12` in `prompt: Fix issue #12`.
    pub fn comment_warning(&self, key: &str, value: &str) -> Option<String> {
        let last = value.lines().last()?;
        let (_, rest) = self.text.split_once(&format!(": {last} #"))?;
        let lost = rest.lines().next().filter(|lost| !lost.starts_with([' ', '#']))?;
        let message = format!(
            "YAML reads `#{}` as a comment; if it is part of the text, put the text in quotes",
            text::one_line(lost, 40)
        );
        (!lost.is_empty()).then(|| self.problem(key, message).to_string())
    }

    /// Resolves the `workspace` key. If it is a map, the keys that it omits come from `earlier`,
    /// the value in the extended manifests.
    pub fn origin(
        &self,
        workspace: &Shorthand<Commit>,
        earlier: Option<Origin>,
        allowed_paths: &AllowedPaths<'_>,
    ) -> Result<Origin, Problem> {
        let Commit { git, rev } = match workspace {
            Shorthand::Full(commit) => commit,
            Shorthand::Text(path) => {
                let folder = self.path("workspace", path, allowed_paths)?;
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
            Some(Text(path)) => allowed_paths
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
                "is not a revision; name a commit or a tag",
            ));
        }
        Ok(Origin::Commit { repository, rev })
    }

    pub fn overlay(
        &self,
        list: &List,
        allowed_paths: &AllowedPaths<'_>,
    ) -> Result<Vec<PathBuf>, Problem> {
        let one = |(position, item): (usize, &str)| {
            let fault = |fault: &str| self.bad_item(&format!("overlay.{position}"), item, fault);
            let path = allowed_paths::relative(item.trim_start_matches('/')).ok_or_else(|| {
                fault("is not below the project root; write it from there, without `..`")
            })?;
            let on_host = allowed_paths.root().join(&path);
            if on_host.symlink_metadata().is_err() {
                let root = allowed_paths.root().display();
                return Err(fault(&format!(
                    "does not exist in the project root {root}; remove it"
                )));
            }
            allowed_paths.resolve(&on_host).map_err(|reason| fault(&reason))?;
            Ok(path)
        };
        list.items().map(one).collect()
    }

    /// Validates a path in the workspace, and makes it relative.
    pub fn workspace_path(&self, key: &str, path: &str) -> Result<String, Problem> {
        let path = path.trim();
        let below = allowed_paths::relative(path.strip_prefix("/workspace/").unwrap_or(path));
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
            // In gitignore syntax, a pattern that starts with `/workspace/` would silently match
            // nothing.
            let line = pattern
                .strip_prefix("/workspace/")
                .map_or_else(|| item.to_owned(), |rest| format!("{negation}./{rest}"));
            Patterns::new(std::slice::from_ref(&line))
                .map_err(|fault| self.problem(&key, fault))?;
            Ok(line)
        };
        list.items().map(one).collect()
    }

    /// Returns the manifest's `permissions`, `hooks` and `env` as settings, and its rules and hooks
    /// as plain data for the digest.
    pub fn settings(&self, manifest: &Manifest) -> Result<(Settings, serde_json::Value), Problem> {
        let name = Path::new(self.display_path.file_name().unwrap_or_default()).to_string_lossy();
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
                    "is not a variable name; write `NAME: value`",
                ));
            }
            if lints::needs_shell_expansion(variable, value) {
                let fault =
                    "is taken as written, including the `$`; to expand it, set it in the command";
                let warning = self.bad_item(&format!("env.{variable}"), value, fault);
                settings.warnings.push(warning.to_string());
            }
            settings.env.insert(variable.clone(), value.clone());
        }
        let stated = serde_json::json!([rules, manifest.hooks]);
        Ok((settings, stated))
    }
}
