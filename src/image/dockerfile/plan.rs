//! Deciding which stages an image needs, and expanding their instructions into steps.

use std::collections::BTreeMap;

use super::instructions::{Base, Command, CopyText, Dockerfile, Instruction, Located};
use super::lines::{LineError, unsupported};
use super::steps::{CopyStep, Origin, Program, RunStep, Stage, Step};
use super::words::{Expander, Variables};
use crate::image::manifest::{ARCHITECTURE, Config};
use crate::image::paths;
use crate::image::reference::Reference;
use crate::sandbox::DEFAULT_PATH;
use crate::text;

/// What a variable costs in memory apart from its text.
const VARIABLE_SIZE: usize = 48;
const MAX_PATH: usize = 4096;

/// The stages that the last one needs, and what each starts from and copies from. The rest of the
/// plan depends on the variables of those images.
pub(in crate::image) struct Outline<'a> {
    file: &'a Dockerfile,
    expander: Expander,
    /// The platform's `ARG`s, and those before the first `FROM`.
    globals: Variables,
    /// The indexes of the needed stages, each with its base.
    bases: BTreeMap<usize, Origin>,
    /// By the line of their `FROM` or `COPY`.
    origins: BTreeMap<usize, Origin>,
}

/// The state of a stage after some of its instructions.
#[derive(Clone, Default)]
struct Scope {
    config: Config,
    /// Those of `ENV` and those of `ARG`. As in BuildKit, the last to set a name wins.
    variables: Variables,
    has_entrypoint: bool,
}

impl<'a> Outline<'a> {
    pub fn new(file: &'a Dockerfile) -> Result<Self, LineError> {
        let mut outline = Self {
            file,
            expander: Expander::new(),
            globals: platform_arguments(),
            bases: BTreeMap::new(),
            origins: BTreeMap::new(),
        };
        let mut scope = Scope { variables: platform_arguments(), ..Scope::default() };
        for argument in &file.arguments {
            outline.apply(argument, &mut scope).map_err(|message| argument.error(message))?;
        }
        outline.globals = scope.variables;
        for (index, stage) in file.stages.iter().enumerate().rev() {
            let is_used = outline.origins.values().any(|it| *it == Origin::Stage(index));
            if !is_used && index + 1 < file.stages.len() {
                continue;
            }
            let base = outline.base(&stage.from.value, index).map_err(|it| stage.from.error(it))?;
            outline.origins.insert(stage.from.line, base.clone());
            outline.bases.insert(index, base);
            for instruction in &stage.instructions {
                if let Instruction::Copy(CopyText { from: Some(from), .. }) = &instruction.value {
                    let origin =
                        outline.copy_origin(from, index).map_err(|it| instruction.error(it))?;
                    outline.origins.insert(instruction.line, origin);
                }
            }
        }
        Ok(outline)
    }

    /// The images that the build needs, each with the line that names it.
    pub fn images(&self) -> impl Iterator<Item = (usize, &Reference)> {
        self.origins.iter().filter_map(|(line, origin)| match origin {
            Origin::Image(reference) => Some((*line, reference)),
            _ => None,
        })
    }

    /// The needed stages in the order to build them. `config_of` knows each of [`Self::images`].
    pub fn plan(
        mut self,
        config_of: &dyn Fn(&Reference) -> Config,
    ) -> Result<Vec<Stage>, LineError> {
        let mut scopes: BTreeMap<usize, Scope> = BTreeMap::new();
        let mut stages = Vec::new();
        for (index, base) in std::mem::take(&mut self.bases) {
            let text = &self.file.stages[index];
            let mut scope = match &base {
                Origin::Scratch => Scope::new(Config::default()),
                Origin::Image(reference) => Scope::new(config_of(reference)),
                Origin::Stage(parent) => scopes[parent].clone(),
            };
            if scope.config.has_on_build {
                return Err(text.from.error(unsupported("on an image that has ONBUILD")));
            }
            self.expander.spend(scope.size()).map_err(|message| text.from.error(message))?;
            let mut steps = Vec::new();
            for instruction in &text.instructions {
                let step =
                    self.apply(instruction, &mut scope).map_err(|it| instruction.error(it))?;
                steps.extend(step.map(|step| instruction.with(step)));
            }
            let (config, has_entrypoint) = (scope.config.clone(), scope.has_entrypoint);
            stages.push(Stage { index, base, steps, config, has_entrypoint });
            scopes.insert(index, scope);
        }
        Ok(stages)
    }

    fn base(&mut self, from: &Base, index: usize) -> Result<Origin, String> {
        if let Some(platform) = &from.platform {
            let platform = self.expander.word(platform, &self.globals)?.to_lowercase();
            let usual = platform.replace("x86_64", "amd64").replace("aarch64", "arm64");
            if usual.trim_start_matches("linux/").trim_end_matches("/v8") != ARCHITECTURE {
                let platform = text::one_line(&platform, 40);
                return Err(format!(
                    "this stage is for `{platform}`, and this machine is linux/{ARCHITECTURE}; nano emulates no processor"
                ));
            }
        }
        let name = self.expander.word(&from.image, &self.globals)?;
        match self.stage_named(&name).filter(|found| *found < index) {
            Some(found) => Ok(Origin::Stage(found)),
            None => image_named(&name),
        }
    }

    fn copy_origin(&mut self, from: &str, index: usize) -> Result<Origin, String> {
        let name = self.expander.word(from, &self.globals)?;
        match name.parse().ok().or_else(|| self.stage_named(&name)) {
            Some(found) if found < index => Ok(Origin::Stage(found)),
            Some(_) => Err("--from must name a stage that comes before this one".to_owned()),
            None => image_named(&name),
        }
    }

    fn stage_named(&self, name: &str) -> Option<usize> {
        let name = Some(name.to_lowercase());
        self.file.stages.iter().position(|stage| stage.from.value.name == name)
    }

    /// Changes the scope as the instruction says, and gives its step if it has one.
    fn apply(
        &mut self,
        instruction: &Located<Instruction>,
        scope: &mut Scope,
    ) -> Result<Option<Step>, String> {
        let expander = &mut self.expander;
        match &instruction.value {
            Instruction::Arg(arguments) => {
                for (name, default) in arguments {
                    let name = variable_name(expander.word(name, &scope.variables)?)?;
                    let value = match default {
                        Some(default) => Some(expander.word(default, &scope.variables)?),
                        None => self.globals.get(&name).cloned(),
                    };
                    expander.spend(value.as_ref().map_or(0, String::len))?;
                    scope.variables.extend(value.map(|value| (name, value)));
                }
            }
            Instruction::Env(pairs) => {
                // Every value sees the variables as they were before this instruction.
                let mut expanded = Variables::new();
                for (name, value) in pairs {
                    let name = variable_name(expander.word(name, &scope.variables)?)?;
                    expanded.insert(name, expander.word(value, &scope.variables)?);
                }
                scope.config.env.extend(expanded.clone());
                scope.variables.extend(expanded);
            }
            Instruction::User(user) => {
                scope.config.user =
                    Some(expander.word(user, &scope.variables)?).filter(|it| !it.is_empty());
            }
            Instruction::Shell(shell) => scope.config.shell = Some(shell.clone()),
            Instruction::Entrypoint { is_empty } => scope.has_entrypoint = !is_empty,
            Instruction::Workdir(path) => {
                let path = scope.absolute(&expander.word(path, &scope.variables)?)?;
                expander.spend(scope.size())?;
                scope.config.workdir = Some(path.clone());
                return Ok(Some(Step::MakeFolder { path, owner: scope.config.user.clone() }));
            }
            Instruction::Run(command) => {
                expander.spend(scope.size())?;
                return Ok(Some(Step::Run(scope.run(command))));
            }
            Instruction::Copy(copy) => {
                let from = self.origins.get(&instruction.line).cloned();
                return Ok(Some(Step::Copy(scope.copy(copy, from, expander)?)));
            }
        }
        Ok(None)
    }
}

impl Scope {
    fn new(mut config: Config) -> Self {
        config.env.entry("PATH".to_owned()).or_insert_with(|| DEFAULT_PATH.to_owned());
        Self { variables: config.env.clone(), config, has_entrypoint: false }
    }

    /// About how many bytes a copy of it takes.
    fn size(&self) -> usize {
        let variables = self.variables.iter().chain(&self.config.env).flat_map(|(k, v)| [k, v]);
        let settings = self.config.shell.iter().flatten().chain(&self.config.user);
        variables.chain(settings).map(|text| text.len() + VARIABLE_SIZE).sum()
    }

    fn workdir(&self) -> &str {
        self.config.workdir.as_deref().unwrap_or("/")
    }

    fn absolute(&self, path: &str) -> Result<String, String> {
        checked_path(paths::absolute(self.workdir(), path))
    }

    fn run(&self, command: &Command) -> RunStep {
        let program = match command {
            Command::Exec(words) => Program::Exec(words.clone()),
            Command::Script(text) => Program::Script(text.clone()),
            Command::Shell(line) => {
                let default = || vec!["/bin/sh".to_owned(), "-c".to_owned()];
                let mut words = self.config.shell.clone().unwrap_or_else(default);
                words.push(line.clone());
                Program::Exec(words)
            }
        };
        RunStep {
            program,
            env: self.variables.clone(),
            workdir: paths::absolute("", self.workdir()),
            user: self.config.user.clone(),
        }
    }

    fn copy(
        &self,
        copy: &CopyText,
        from: Option<Origin>,
        expander: &mut Expander,
    ) -> Result<CopyStep, String> {
        let mut texts = Vec::new();
        for heredoc in &copy.heredocs {
            let name = &heredoc.delimiter;
            if name.is_empty() || name.contains('/') || paths::relative(name) != *name {
                return Err("the delimiter of a heredoc must be a file's name".to_owned());
            }
            let body = &heredoc.body;
            let body = if heredoc.expands {
                expander.heredoc(body, &self.variables)?
            } else {
                body.clone()
            };
            texts.push((name.clone(), body));
        }
        let mut expand = |word: &String| expander.word(word, &self.variables);
        let paths = copy.paths.iter().map(|path| {
            let path = checked_path(paths::relative(&expand(path)?))?;
            if paths::has_wildcard(&path) {
                paths::glob(&path)?;
            }
            Ok(path)
        });
        let paths = paths.collect::<Result<_, String>>()?;
        let destination = expand(&copy.destination)?;
        Ok(CopyStep {
            from,
            paths,
            texts,
            into_folder: matches!(destination.rsplit('/').next(), Some("" | "." | "..")),
            destination: self.absolute(&destination)?,
            owner: copy.chown.as_ref().map(&mut expand).transpose()?.filter(|it| !it.is_empty()),
            mode: copy.chmod.as_ref().map(|mode| parse_mode(&expand(mode)?)).transpose()?,
        })
    }
}

fn platform_arguments() -> Variables {
    let platform = format!("linux/{ARCHITECTURE}");
    let values =
        [("PLATFORM", platform.as_str()), ("OS", "linux"), ("ARCH", ARCHITECTURE), ("VARIANT", "")];
    let both = |(name, value): (&str, &str)| {
        ["BUILD", "TARGET"].map(|side| (format!("{side}{name}"), value.to_owned()))
    };
    values.into_iter().flat_map(both).collect()
}

fn image_named(name: &str) -> Result<Origin, String> {
    if name == "scratch" { Ok(Origin::Scratch) } else { name.parse().map(Origin::Image) }
}

fn variable_name(name: String) -> Result<String, String> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return Err(format!("`{}` is not a variable's name", text::one_line(&name, 40)));
    }
    Ok(name)
}

fn checked_path(path: String) -> Result<String, String> {
    if path.len() > MAX_PATH {
        return Err(format!("a path is longer than the limit of {MAX_PATH} bytes"));
    }
    Ok(path)
}

fn parse_mode(mode: &str) -> Result<u32, String> {
    u32::from_str_radix(mode, 8).ok().filter(|mode| *mode <= 0o7777).ok_or_else(|| {
        let mode = text::one_line(mode, 40);
        unsupported(&format!("COPY --chmod={mode} (write an octal mode, such as 755)"))
    })
}
