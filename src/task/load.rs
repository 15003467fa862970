//! Loads a [`Task`] from its folder, by merging its manifests and finding the reserved files beside
//! them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::allowed_paths::AllowedPaths;
use super::grader::Grader;
use super::image::MergedImage;
use super::manifest::{self, Manifest};
use super::manifest_file::{ManifestFile, SIZE_LIMIT};
use super::reserved_files::ReservedFiles;
use super::setup::{CachedFiles, SetupStep, StatedSetup, StatedStep};
use super::values::{List, Text};
use super::{DEFAULT_TIMEOUT, Location, Oracle, Setup, StatedLimits, Task};
use super::{grader_keys, lints};
use crate::config::Settings;
use crate::problem::Problem;
use crate::record::Grading;
use crate::runners;
use crate::text;
use crate::workspace::{Layer, Origin, Patterns, Source};

const MAX_EXTENDS: usize = 16;

impl Task {
    /// Loads and validates a task. `allow_read` lists the paths outside the project root that the
    /// task may refer to (`--allow-read`).
    pub fn load(location: &Location, allow_read: &[PathBuf]) -> Result<Self, Problem> {
        let allowed_paths = AllowedPaths::new(&location.root, allow_read);
        let mut reserved =
            ReservedFiles { location, allowed_paths: &allowed_paths, found: Vec::new() };
        let (own, manifest) = reserved.manifest()?;
        let parents = parents(&own, manifest.extends.clone(), &allowed_paths)?;

        let mut merged = MergedManifest::default();
        if let Some(file) = reserved.file("settings.json")? {
            let shown = |problem| Problem { file: location.path.join("settings.json"), ..problem };
            merged.settings = Settings::of_task(&file, "settings.json").map_err(shown)?;
            let source = text::read_file(&file, SIZE_LIMIT).map_err(shown)?;
            // The digest uses the parsed data, so that comments and layout do not change it.
            let data = jsonc_parser::parse_to_serde_value(&source, &Default::default());
            merged.stated_settings.push(data.unwrap_or(Value::String(source)));
        }
        for (manifest_file, manifest) in parents.into_iter().rev() {
            merged.merge(&manifest_file, manifest, &allowed_paths)?;
            reserved.found.push(manifest_file.file);
        }
        merged.merge(&own, manifest, &allowed_paths)?;
        merged.finish(&own, reserved)
    }
}

/// The manifests that `own` extends, nearest first.
fn parents(
    own: &ManifestFile,
    mut extends: Option<Text>,
    allowed_paths: &AllowedPaths<'_>,
) -> Result<Vec<(ManifestFile, Manifest)>, Problem> {
    let mut chain: Vec<(ManifestFile, Manifest)> = Vec::new();
    while let Some(Text(path)) = extends {
        let child = chain.last().map_or(own, |(manifest_file, _)| manifest_file);
        let file = child.path("extends", &path, allowed_paths)?;
        if file == own.file || chain.iter().any(|(manifest_file, _)| manifest_file.file == file) {
            let message =
                format!("`{path}` leads back to this file in a cycle; remove one `extends`");
            return Err(child.problem("extends", message));
        }
        if chain.len() == MAX_EXTENDS {
            let message =
                format!("the chain is longer than the limit of {MAX_EXTENDS}; shorten it");
            return Err(child.problem("extends", message));
        }
        if file.is_dir() {
            return Err(child.problem("extends", format!("`{path}` is a folder; name a YAML file")));
        }
        let here = std::env::current_dir().unwrap_or_default();
        let shown = file.strip_prefix(here).unwrap_or(&file).to_owned();
        let folder = file.parent().unwrap_or(&file).to_owned();
        let (manifest_file, manifest) = ManifestFile::read(file, folder, shown)?;
        extends = manifest.extends.clone();
        chain.push((manifest_file, manifest));
    }
    Ok(chain)
}

/// The values of the manifests merged so far. A later manifest overrides an earlier one.
#[derive(Default)]
struct MergedManifest {
    prompt: Option<String>,
    system: Option<String>,
    tags: Vec<String>,
    origin: Option<Origin>,
    overlay: Vec<PathBuf>,
    exclude: Vec<String>,
    include: Vec<String>,
    image: MergedImage,
    requires: Vec<String>,
    setup: Vec<MergedStep>,
    network: bool,
    unix_sockets: bool,
    serial: bool,
    test: Option<String>,
    settings: Settings,
    stated_settings: Vec<Value>,
    oracle: manifest::Oracle,
    graders: Vec<Grader>,
    pass_score: Option<f64>,
    solve: Option<String>,
    protect: Vec<String>,
    writable: Option<Vec<String>>,
    report: Option<Vec<String>>,
    replay_without_key: bool,
    limits: StatedLimits,
}

/// A setup step as the manifests so far state it.
#[derive(Default)]
struct MergedStep {
    run: Option<String>,
    timeout: Option<std::time::Duration>,
    cache: Option<Vec<String>>,
}

fn set<T>(slot: &mut T, stated: Option<impl Into<T>>) {
    if let Some(value) = stated {
        *slot = value.into();
    }
}

impl MergedManifest {
    fn merge(
        &mut self,
        manifest_file: &ManifestFile,
        stated: Manifest,
        allowed_paths: &AllowedPaths<'_>,
    ) -> Result<(), Problem> {
        let (mut settings, plain) = manifest_file.settings(&stated)?;
        if let Some(Text(prompt)) = &stated.prompt {
            settings.warnings.extend(manifest_file.comment_warning("prompt", prompt));
        }
        self.settings.merge(settings);
        if plain != serde_json::json!([[], null]) {
            self.stated_settings.push(plain);
        }
        set(&mut self.prompt, manifest_file.prompt(&stated, allowed_paths)?);
        if let Some(workspace) = &stated.workspace {
            self.origin =
                Some(manifest_file.origin(workspace, self.origin.take(), allowed_paths)?);
        }
        self.merge_paths(manifest_file, &stated, allowed_paths)?;
        self.image.merge(manifest_file, &stated, allowed_paths)?;
        set(&mut self.system, stated.system.map(|text| text.0));
        set(&mut self.tags, stated.tags.as_ref().map(List::strings));
        set(&mut self.requires, stated.requires.as_ref().map(List::strings));
        set(&mut self.network, stated.network.map(|flag| flag.0));
        set(&mut self.unix_sockets, stated.unix_sockets.map(|flag| flag.0));
        set(&mut self.serial, stated.serial.map(|flag| flag.0));
        set(&mut self.replay_without_key, stated.replay_without_key.map(|flag| flag.0));

        let oracle = stated.oracle.map(manifest::Oracle::from).unwrap_or_default();
        for (key, command) in
            [("test", &stated.test), ("solve", &stated.solve), ("oracle", &oracle.run)]
        {
            if let Some(fault) =
                command.as_ref().and_then(|run| lints::pasted_command_error(&run.0))
            {
                return Err(manifest_file.problem(key, fault));
            }
        }
        set(&mut self.test, stated.test.map(|command| command.0));
        set(&mut self.solve, stated.solve.map(|command| command.0));
        self.merge_setup(manifest_file, stated.setup)?;
        self.merge_oracle(manifest_file, oracle)?;
        let graders = stated.graders.unwrap_or_default();
        let finish = |keys, place: &str| finish_oracle(keys, manifest_file, place);
        grader_keys::merge(&mut self.graders, graders, manifest_file, &finish)?;
        set(&mut self.pass_score, stated.pass_score.map(|score| score.0));
        self.merge_limits(stated.limits.unwrap_or_default());
        Ok(())
    }

    fn merge_paths(
        &mut self,
        manifest_file: &ManifestFile,
        stated: &Manifest,
        allowed_paths: &AllowedPaths<'_>,
    ) -> Result<(), Problem> {
        let patterns = |key, list: &Option<List>| {
            list.as_ref().map(|list| manifest_file.patterns(key, list)).transpose()
        };
        self.exclude.extend(patterns("exclude", &stated.exclude)?.unwrap_or_default());
        self.protect.extend(patterns("protect", &stated.protect)?.unwrap_or_default());
        set(&mut self.include, patterns("include", &stated.include)?);
        set(&mut self.writable, patterns("writable", &stated.writable)?);
        if let Some(list) = &stated.overlay {
            self.overlay = manifest_file.overlay(list, allowed_paths)?;
        }
        if let Some(list) = &stated.report {
            let paths = list
                .items()
                .map(|(at, path)| manifest_file.workspace_path(&format!("report.{at}"), path));
            self.report = Some(paths.collect::<Result<_, _>>()?);
            if let Some((at, _)) = list.items().find(|(_, path)| path.contains('*')) {
                let message = "takes plain paths, so `*` matches nothing; name each file";
                let warning = manifest_file.problem(&format!("report.{at}"), message);
                self.settings.warnings.push(warning.to_string());
            }
        }
        Ok(())
    }

    /// One step merges key by key with one step. Otherwise the later manifest replaces all steps.
    fn merge_setup(
        &mut self,
        manifest_file: &ManifestFile,
        stated: Option<StatedSetup>,
    ) -> Result<(), Problem> {
        let (steps, mut base) = match stated {
            None => return Ok(()),
            Some(StatedSetup::One(step)) if self.setup.len() <= 1 => (vec![step], self.setup.pop()),
            Some(StatedSetup::One(step)) => (vec![step], None),
            Some(StatedSetup::List(steps)) => (steps, None),
        };
        let needs_run = steps.len() > 1 || self.setup.len() > 1;
        self.setup.clear();
        for StatedStep { run, timeout, cache } in steps {
            match run.as_ref().map(|run| lints::pasted_command_error(&run.0)) {
                Some(Some(fault)) => return Err(manifest_file.problem("setup", fault)),
                None if needs_run => {
                    return Err(
                        manifest_file.problem("setup", "has a step with no `run`; add its command")
                    );
                }
                _ => {}
            }
            let mut step = base.take().unwrap_or_default();
            set(&mut step.run, run.map(|run| run.0));
            set(&mut step.timeout, timeout.map(|limit| limit.0));
            if let Some(CachedFiles(list)) = cache {
                step.cache = list.map(|list| manifest_file.patterns("setup", &list)).transpose()?;
            }
            self.setup.push(step);
        }
        Ok(())
    }

    fn merge_oracle(
        &mut self,
        manifest_file: &ManifestFile,
        stated: manifest::Oracle,
    ) -> Result<(), Problem> {
        let junit = stated.junit.map(|path| match path.0.as_str() {
            "" => Ok(path),
            named => manifest_file.workspace_path("oracle.junit", named).map(Text),
        });
        set(&mut self.oracle.junit, junit.transpose()?);
        set(&mut self.oracle.run, stated.run);
        set(&mut self.oracle.timeout, stated.timeout);
        set(&mut self.oracle.output, stated.output);
        set(&mut self.oracle.must_pass, stated.must_pass);
        set(&mut self.oracle.error_exit, stated.error_exit);
        set(&mut self.oracle.control, stated.control);
        Ok(())
    }

    fn merge_limits(&mut self, stated: manifest::Limits) {
        let limits = &mut self.limits;
        set(
            &mut limits.turns,
            stated.turns.map(|count| u32::try_from(count.0).unwrap_or(u32::MAX)),
        );
        set(&mut limits.time, stated.time.map(|limit| limit.0));
        set(&mut limits.tokens, stated.tokens.map(|count| count.0));
        set(&mut limits.cost, stated.cost.map(|dollars| dollars.0));
        set(&mut limits.command, stated.command.map(|limit| limit.0));
        set(&mut limits.memory, stated.memory.map(|size| size.0));
    }

    fn finish(
        mut self,
        own: &ManifestFile,
        mut reserved: ReservedFiles<'_>,
    ) -> Result<Task, Problem> {
        let prompt = self.prompt.ok_or_else(|| {
            own.missing("has no `prompt`; add a line such as `prompt: Make the tests pass.`")
        })?;
        grader_keys::check_weights(&self.graders, own)?;
        let has_oracle = self.oracle.run.as_ref().is_some_and(|run| !run.0.trim().is_empty());
        let oracle = if has_oracle || self.graders.is_empty() {
            finish_oracle(self.oracle, own, "oracle")?
        } else {
            Oracle::command("")
        };
        let hidden = reserved.layer("hidden", "hidden.patch")?;
        if let Some(Layer::Folder(folder)) = &hidden
            && let Some(name) = lints::file_with_hidden_prefix(&oracle.run, folder)
        {
            let message = format!(
                "what is in hidden/ arrives at the top of the workspace; \
                 write `{name}` for `hidden/{name}`"
            );
            self.settings.warnings.push(own.problem("oracle", message).to_string());
        }
        let solution = reserved.layer("solution", "solution.patch")?;
        let cassette = reserved.file("cassette.yaml")?;
        reserved.file("expected.json")?;

        let location = reserved.location.clone();
        let image = self.image.finish(own, &location.folder)?;
        reserved.found.extend(image.as_ref().and_then(|image| image.own_files.clone()));
        // The agent's servers then hold the host's ports until the trial ends.
        let keeps_ports = self.network && image.iter().any(|it| it.grading == Grading::System);
        let patterns =
            |key, lines: &[String]| Patterns::new(lines).map_err(|fault| own.problem(key, fault));
        let origin = match self.origin {
            Some(Origin::Folder(folder)) if folder == location.folder => Origin::TaskFolder(folder),
            Some(Origin::Folder(folder)) if holds_answers(&folder, [&hidden, &solution]) => {
                let message =
                    "is inside hidden/ or solution/, which the agent must not see; move it";
                return Err(own.problem("workspace", message));
            }
            Some(origin) => origin,
            None => Origin::TaskFolder(location.folder.clone()),
        };
        let mut setup_steps = Vec::new();
        for MergedStep { run, timeout, cache } in self.setup {
            let cache = cache.map(|lines| patterns("setup", &lines)).transpose()?;
            let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
            setup_steps.extend(stated(run).map(|run| SetupStep { run, timeout, cache }));
        }
        let setup = (!setup_steps.is_empty()).then(|| Setup {
            run: Vec::from_iter(setup_steps.iter().map(|step| &*step.run)).join(" && "),
            timeout: setup_steps.iter().map(|step| step.timeout).sum(),
        });
        Ok(Task {
            prompt,
            system: stated(self.system),
            tags: self.tags,
            source: Source {
                origin,
                project_root: location.root.clone(),
                overlay: self.overlay,
                exclude: patterns("exclude", &self.exclude)?,
                include: patterns("include", &self.include)?,
                leave_out: reserved.found,
            },
            image,
            requires: self.requires,
            setup,
            setup_steps,
            network: self.network,
            unix_sockets: self.unix_sockets,
            serial: self.serial || keeps_ports,
            test: stated(self.test),
            settings: self.settings,
            oracle,
            graders: self.graders,
            pass_score: self.pass_score.unwrap_or(1.0),
            protect: patterns("protect", &self.protect)?,
            writable: self.writable.map(|lines| patterns("writable", &lines)).transpose()?,
            report: self.report,
            replay_without_key: self.replay_without_key,
            limits: self.limits,
            hidden,
            solution,
            solve: stated(self.solve),
            cassette,
            stated_settings: self.stated_settings,
            location,
        })
    }
}

/// Treats blank text as unset, so that `""` clears a value from an extended manifest.
fn stated(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

fn holds_answers(folder: &Path, layers: [&Option<Layer>; 2]) -> bool {
    layers
        .iter()
        .any(|layer| matches!(layer, Some(Layer::Folder(path)) if folder.starts_with(path)))
}

/// `place` is the key that holds the command: `oracle`, or an entry of `graders`.
fn finish_oracle(
    oracle: manifest::Oracle,
    own: &ManifestFile,
    place: &str,
) -> Result<Oracle, Problem> {
    let run = stated(oracle.run.map(|run| run.0)).ok_or_else(|| {
        own.missing(
            "has no `oracle` command; add one that exits 0 when the task is solved, \
             such as `oracle: sh test.sh`",
        )
    })?;
    let junit = stated(oracle.junit.map(|path| path.0));
    let must_pass = oracle.must_pass.as_ref().map(List::strings).unwrap_or_default();
    if junit.is_none() && !must_pass.is_empty() && !runners::may_call_runner(&run) {
        let message =
            "needs `junit`, because the oracle calls no test runner that nano knows; add it";
        return Err(own.problem(&format!("{place}.must_pass"), message));
    }
    Ok(Oracle {
        run,
        timeout: oracle.timeout.map_or(DEFAULT_TIMEOUT, |limit| limit.0),
        output: oracle.output.map(|regex| regex.0).filter(|regex| !regex.as_str().is_empty()),
        junit,
        must_pass,
        control: oracle.control.is_none_or(|control| control.0),
        error_exit: oracle
            .error_exit
            .iter()
            .flat_map(|list| &list.0)
            .map(|status| status.0)
            .collect(),
    })
}
