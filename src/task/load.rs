//! From a task's folder to a [`Task`]: its manifests merged, and the reserved files beside them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::bounds::Bounds;
use super::manifest::{self, Manifest};
use super::sheet::{SIZE_LIMIT, Sheet};
use super::slips;
use super::values::{List, Text};
use super::{DEFAULT_TIMEOUT, Location, Oracle, Setup, StatedLimits, Task};
use crate::config::Settings;
use crate::problem::Problem;
use crate::text;
use crate::workspace::{Layer, MANIFEST_NAMES, Origin, Patterns, Source};

const EXTENDS_LIMIT: usize = 16;

impl Task {
    /// `allow_read` is `--allow-read`: where else the task's paths may lead.
    pub fn load(location: &Location, allow_read: &[PathBuf]) -> Result<Self, Problem> {
        let bounds = Bounds::new(&location.root, allow_read);
        let mut beside = Beside { location, bounds: &bounds, found: Vec::new() };
        let (own, manifest) = beside.manifest()?;
        let parents = parents(&own, manifest.extends.clone(), &bounds)?;

        let mut draft = Draft::default();
        if let Some(file) = beside.file("settings.json")? {
            let shown = |problem| Problem { file: location.path.join("settings.json"), ..problem };
            draft.settings = Settings::of_task(&file, "settings.json").map_err(shown)?;
            let source = text::read_file(&file, SIZE_LIMIT).map_err(shown)?;
            // Comments and layout decide nothing.
            let data = jsonc_parser::parse_to_serde_value(&source, &Default::default());
            draft.stated_settings.push(data.unwrap_or(Value::String(source)));
        }
        for (sheet, manifest) in parents.into_iter().rev() {
            draft.absorb(&sheet, manifest, &bounds)?;
            beside.found.push(sheet.file);
        }
        draft.absorb(&own, manifest, &bounds)?;
        draft.finish(&own, beside)
    }
}

/// The manifests that `own` extends, nearest first.
fn parents(
    own: &Sheet,
    mut extends: Option<Text>,
    bounds: &Bounds<'_>,
) -> Result<Vec<(Sheet, Manifest)>, Problem> {
    let mut chain: Vec<(Sheet, Manifest)> = Vec::new();
    while let Some(Text(path)) = extends {
        let child = chain.last().map_or(own, |(sheet, _)| sheet);
        let file = child.path("extends", &path, bounds)?;
        if file == own.file || chain.iter().any(|(sheet, _)| sheet.file == file) {
            let message =
                format!("`{path}` leads back to this file in a cycle; remove one `extends`");
            return Err(child.problem("extends", message));
        }
        if chain.len() == EXTENDS_LIMIT {
            let message =
                format!("the chain is longer than the limit of {EXTENDS_LIMIT}; shorten it");
            return Err(child.problem("extends", message));
        }
        if file.is_dir() {
            return Err(child.problem("extends", format!("`{path}` is a folder; name a YAML file")));
        }
        let here = std::env::current_dir().unwrap_or_default();
        let shown = file.strip_prefix(here).unwrap_or(&file).to_owned();
        let folder = file.parent().unwrap_or(&file).to_owned();
        let (sheet, manifest) = Sheet::read(file, folder, shown)?;
        extends = manifest.extends.clone();
        chain.push((sheet, manifest));
    }
    Ok(chain)
}

/// The reserved names directly beside a manifest.
struct Beside<'a> {
    location: &'a Location,
    bounds: &'a Bounds<'a>,
    /// Where each really is. A symlink's target holds the same answers, so it must stay behind too.
    found: Vec<PathBuf>,
}

impl Beside<'_> {
    fn problem(&self, name: &str, message: impl Into<String>) -> Problem {
        Problem::new(self.location.path.join(name), message)
    }

    fn file(&mut self, name: &str) -> Result<Option<PathBuf>, Problem> {
        let path = self.location.folder.join(name);
        if path.symlink_metadata().is_err() {
            return Ok(None);
        }
        let resolved = self.bounds.resolve(&path).map_err(|fault| self.problem(name, fault))?;
        if self.location.folder.starts_with(&resolved) {
            return Err(self.problem(name, "is a symlink to a folder that holds the task; mend it"));
        }
        self.found.push(resolved.clone());
        Ok(Some(resolved))
    }

    fn one_of(
        &mut self,
        names: [&'static str; 2],
    ) -> Result<Option<(&'static str, PathBuf)>, Problem> {
        let [first, second] = names;
        match (self.file(first)?, self.file(second)?) {
            (Some(_), Some(_)) => {
                Err(self.problem(second, format!("{first} is there too; keep one of them")))
            }
            (Some(path), None) => Ok(Some((first, path))),
            (None, path) => Ok(path.map(|path| (second, path))),
        }
    }

    fn manifest(&mut self) -> Result<(Sheet, Manifest), Problem> {
        let found = self.one_of(MANIFEST_NAMES)?;
        let (name, file) =
            found.ok_or_else(|| self.problem(MANIFEST_NAMES[0], "does not exist"))?;
        Sheet::read(file, self.location.folder.clone(), self.location.path.join(name))
    }

    fn layer(
        &mut self,
        folder: &'static str,
        patch: &'static str,
    ) -> Result<Option<Layer>, Problem> {
        match self.one_of([folder, patch])? {
            None => Ok(None),
            Some((name, path)) if name == folder && path.is_dir() => Ok(Some(Layer::Folder(path))),
            Some((name, path)) if name == patch && path.is_file() => Ok(Some(Layer::Patch(path))),
            Some((name, _)) => Err(self.problem(
                name,
                format!("this name is reserved: {folder} must be a folder, and {patch} a file"),
            )),
        }
    }
}

/// What the manifests read so far have stated. A later one wins.
#[derive(Default)]
struct Draft {
    prompt: Option<String>,
    system: Option<String>,
    tags: Vec<String>,
    origin: Option<Origin>,
    overlay: Vec<PathBuf>,
    exclude: Vec<String>,
    include: Vec<String>,
    requires: Vec<String>,
    setup: manifest::Setup,
    network: bool,
    unix_sockets: bool,
    serial: bool,
    test: Option<String>,
    settings: Settings,
    stated_settings: Vec<Value>,
    oracle: manifest::Oracle,
    protect: Vec<String>,
    writable: Option<Vec<String>>,
    report: Option<Vec<String>>,
    replay_without_key: bool,
    limits: StatedLimits,
}

fn set<T>(slot: &mut T, stated: Option<impl Into<T>>) {
    if let Some(value) = stated {
        *slot = value.into();
    }
}

impl Draft {
    fn absorb(
        &mut self,
        sheet: &Sheet,
        stated: Manifest,
        bounds: &Bounds<'_>,
    ) -> Result<(), Problem> {
        let (mut settings, plain) = sheet.settings(&stated)?;
        if let Some(Text(prompt)) = &stated.prompt {
            settings.warnings.extend(sheet.cut_by_comment("prompt", prompt));
        }
        self.settings.merge(settings);
        if plain != serde_json::json!([[], null]) {
            self.stated_settings.push(plain);
        }
        set(&mut self.prompt, sheet.prompt(&stated, bounds)?);
        if let Some(workspace) = &stated.workspace {
            self.origin = Some(sheet.origin(workspace, self.origin.take(), bounds)?);
        }
        self.absorb_paths(sheet, &stated, bounds)?;
        set(&mut self.system, stated.system.map(|text| text.0));
        set(&mut self.tags, stated.tags.as_ref().map(List::strings));
        set(&mut self.requires, stated.requires.as_ref().map(List::strings));
        set(&mut self.network, stated.network.map(|flag| flag.0));
        set(&mut self.unix_sockets, stated.unix_sockets.map(|flag| flag.0));
        set(&mut self.serial, stated.serial.map(|flag| flag.0));
        set(&mut self.replay_without_key, stated.replay_without_key.map(|flag| flag.0));

        let setup = stated.setup.map(manifest::Setup::from).unwrap_or_default();
        let oracle = stated.oracle.map(manifest::Oracle::from).unwrap_or_default();
        for (key, command) in
            [("test", &stated.test), ("setup", &setup.run), ("oracle", &oracle.run)]
        {
            if let Some(fault) = command.as_ref().and_then(|run| slips::unfit_command(&run.0)) {
                return Err(sheet.problem(key, fault));
            }
        }
        set(&mut self.test, stated.test.map(|command| command.0));
        set(&mut self.setup.run, setup.run);
        set(&mut self.setup.timeout, setup.timeout);
        self.absorb_oracle(sheet, oracle)?;
        self.absorb_limits(stated.limits.unwrap_or_default());
        Ok(())
    }

    fn absorb_paths(
        &mut self,
        sheet: &Sheet,
        stated: &Manifest,
        bounds: &Bounds<'_>,
    ) -> Result<(), Problem> {
        let patterns = |key, list: &Option<List>| {
            list.as_ref().map(|list| sheet.patterns(key, list)).transpose()
        };
        self.exclude.extend(patterns("exclude", &stated.exclude)?.unwrap_or_default());
        self.protect.extend(patterns("protect", &stated.protect)?.unwrap_or_default());
        set(&mut self.include, patterns("include", &stated.include)?);
        set(&mut self.writable, patterns("writable", &stated.writable)?);
        if let Some(list) = &stated.overlay {
            self.overlay = sheet.overlay(list, bounds)?;
        }
        if let Some(list) = &stated.report {
            let paths = list.items().map(|(at, path)| sheet.inside(&format!("report.{at}"), path));
            self.report = Some(paths.collect::<Result<_, _>>()?);
            if let Some((at, _)) = list.items().find(|(_, path)| path.contains('*')) {
                let message = "takes plain paths, so `*` matches nothing; name each file";
                let warning = sheet.problem(&format!("report.{at}"), message);
                self.settings.warnings.push(warning.to_string());
            }
        }
        Ok(())
    }

    fn absorb_oracle(&mut self, sheet: &Sheet, stated: manifest::Oracle) -> Result<(), Problem> {
        let junit = stated.junit.map(|path| match path.0.as_str() {
            "" => Ok(path),
            named => sheet.inside("oracle.junit", named).map(Text),
        });
        set(&mut self.oracle.junit, junit.transpose()?);
        set(&mut self.oracle.run, stated.run);
        set(&mut self.oracle.timeout, stated.timeout);
        set(&mut self.oracle.output, stated.output);
        set(&mut self.oracle.must_pass, stated.must_pass);
        set(&mut self.oracle.error_exit, stated.error_exit);
        Ok(())
    }

    fn absorb_limits(&mut self, stated: manifest::Limits) {
        let limits = &mut self.limits;
        set(
            &mut limits.turns,
            stated.turns.map(|count| u32::try_from(count.0).unwrap_or(u32::MAX)),
        );
        set(&mut limits.time, stated.time.map(|span| span.0));
        set(&mut limits.tokens, stated.tokens.map(|count| count.0));
        set(&mut limits.cost, stated.cost.map(|dollars| dollars.0));
        set(&mut limits.command, stated.command.map(|span| span.0));
        set(&mut limits.memory, stated.memory.map(|size| size.0));
    }

    fn finish(mut self, own: &Sheet, mut beside: Beside<'_>) -> Result<Task, Problem> {
        let prompt = self.prompt.ok_or_else(|| {
            own.missing("has no `prompt`; add a line such as `prompt: Make the tests pass.`")
        })?;
        let oracle = finish_oracle(self.oracle, own)?;
        let hidden = beside.layer("hidden", "hidden.patch")?;
        if let Some(Layer::Folder(folder)) = &hidden
            && let Some(name) = slips::named_with_its_folder(&oracle.run, folder)
        {
            let message = format!(
                "what is in hidden/ arrives at the top of the workspace; \
                 write `{name}` for `hidden/{name}`"
            );
            self.settings.warnings.push(own.problem("oracle", message).to_string());
        }
        let solution = beside.layer("solution", "solution.patch")?;
        let cassette = beside.file("cassette.yaml")?;
        beside.file("expected.json")?;

        let location = beside.location.clone();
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
        let timeout = self.setup.timeout.map_or(DEFAULT_TIMEOUT, |span| span.0);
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
                leave_out: beside.found,
            },
            requires: self.requires,
            setup: stated(self.setup.run.map(|run| run.0)).map(|run| Setup { run, timeout }),
            network: self.network,
            unix_sockets: self.unix_sockets,
            serial: self.serial,
            test: stated(self.test),
            settings: self.settings,
            oracle,
            protect: patterns("protect", &self.protect)?,
            writable: self.writable.map(|lines| patterns("writable", &lines)).transpose()?,
            report: self.report,
            replay_without_key: self.replay_without_key,
            limits: self.limits,
            hidden,
            solution,
            cassette,
            stated_settings: self.stated_settings,
            location,
        })
    }
}

/// `""` takes back what an extended manifest states.
fn stated(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

fn holds_answers(folder: &Path, layers: [&Option<Layer>; 2]) -> bool {
    layers
        .iter()
        .any(|layer| matches!(layer, Some(Layer::Folder(path)) if folder.starts_with(path)))
}

fn finish_oracle(oracle: manifest::Oracle, own: &Sheet) -> Result<Oracle, Problem> {
    let run = stated(oracle.run.map(|run| run.0)).ok_or_else(|| {
        own.missing(
            "has no `oracle` command; add one that exits 0 when the task is solved, \
             such as `oracle: sh test.sh`",
        )
    })?;
    let junit = stated(oracle.junit.map(|path| path.0));
    let must_pass = oracle.must_pass.as_ref().map(List::strings).unwrap_or_default();
    if junit.is_none() && !must_pass.is_empty() {
        let message = "needs `junit`, the file in which these tests are looked up; add it";
        return Err(own.problem("oracle.must_pass", message));
    }
    Ok(Oracle {
        run,
        timeout: oracle.timeout.map_or(DEFAULT_TIMEOUT, |span| span.0),
        output: oracle.output.map(|regex| regex.0).filter(|regex| !regex.as_str().is_empty()),
        junit,
        must_pass,
        error_exit: oracle
            .error_exit
            .iter()
            .flat_map(|list| &list.0)
            .map(|status| status.0)
            .collect(),
    })
}
