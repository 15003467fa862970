//! The instructions of a Dockerfile, before their variables are expanded.

use super::lines::{self, Heredoc, Line, LineError, unsupported};
use super::words;
use crate::text;

const BUILT: [&str; 8] = ["FROM", "ARG", "ENV", "WORKDIR", "USER", "SHELL", "RUN", "COPY"];
/// These say how an engine starts a container, or describe it.
const WITHOUT_EFFECT: [&str; 8] =
    ["CMD", "ENTRYPOINT", "EXPOSE", "HEALTHCHECK", "LABEL", "MAINTAINER", "STOPSIGNAL", "VOLUME"];

/// A Dockerfile that uses only what nano builds.
pub(in crate::image) struct Dockerfile {
    /// The `ARG`s before the first `FROM`.
    pub(super) arguments: Vec<Located<Instruction>>,
    /// At least one.
    pub(super) stages: Vec<StageText>,
}

/// A part of a Dockerfile, with its line.
#[derive(Debug)]
pub(in crate::image) struct Located<T> {
    pub line: usize,
    /// The instruction as one short line, for messages.
    pub text: String,
    pub value: T,
}

/// A `FROM`, and what follows it.
pub(super) struct StageText {
    pub from: Located<Base>,
    pub instructions: Vec<Located<Instruction>>,
}

/// The arguments of a `FROM`.
pub(super) struct Base {
    pub image: String,
    pub platform: Option<String>,
    /// In lower case.
    pub name: Option<String>,
}

/// An instruction other than `FROM`, as it is written.
pub(super) enum Instruction {
    Arg(Vec<(String, Option<String>)>),
    Env(Vec<(String, String)>),
    Workdir(String),
    User(String),
    Shell(Vec<String>),
    Run(Command),
    Copy(CopyText),
    /// It is never run, but `import` warns of it.
    Entrypoint {
        is_empty: bool,
    },
}

/// What a `RUN` runs.
pub(super) enum Command {
    Shell(String),
    Exec(Vec<String>),
    /// A heredoc that starts with `#!`.
    Script(String),
}

/// The arguments of a `COPY`.
#[derive(Default)]
pub(super) struct CopyText {
    pub from: Option<String>,
    pub chown: Option<String>,
    pub chmod: Option<String>,
    pub paths: Vec<String>,
    pub heredocs: Vec<Heredoc>,
    pub destination: String,
}

impl<T> Located<T> {
    pub fn error(&self, message: String) -> LineError {
        LineError { line: self.line, message }
    }

    pub(super) fn with<U>(&self, value: U) -> Located<U> {
        Located { line: self.line, text: self.text.clone(), value }
    }
}

impl Dockerfile {
    pub fn parse(text: &str) -> Result<Self, LineError> {
        let mut file = Self { arguments: Vec::new(), stages: Vec::new() };
        for line in lines::read(text)? {
            let text = text::one_line(&format!("{} {}", line.keyword, line.arguments), 80);
            let place = Located { line: line.number, text, value: () };
            file.add(line, &place).map_err(|message| place.error(message))?;
        }
        if file.stages.is_empty() {
            return Err(LineError { line: 1, message: "there is no FROM".to_owned() });
        }
        Ok(file)
    }

    fn add(&mut self, line: Line, place: &Located<()>) -> Result<(), String> {
        if line.keyword == "FROM" {
            let from = parse_from(&line.arguments)?;
            if from.name.is_some() && self.stages.iter().any(|it| it.from.value.name == from.name) {
                return Err("an earlier stage has the same name".to_owned());
            }
            self.stages.push(StageText { from: place.with(from), instructions: Vec::new() });
            return Ok(());
        }
        match (parse_instruction(line)?, self.stages.last_mut()) {
            (Some(arg @ Instruction::Arg(_)), None) => self.arguments.push(place.with(arg)),
            (_, None) => return Err("only ARG may come before the first FROM".to_owned()),
            (parsed, Some(stage)) => stage.instructions.extend(parsed.map(|it| place.with(it))),
        }
        Ok(())
    }
}

/// `None` for an instruction that has no effect.
fn parse_instruction(line: Line) -> Result<Option<Instruction>, String> {
    let Line { keyword, arguments, heredocs, .. } = line;
    Ok(Some(match keyword.as_str() {
        "ENTRYPOINT" => Instruction::Entrypoint { is_empty: arguments.replace(' ', "") == "[]" },
        keyword if WITHOUT_EFFECT.contains(&keyword) => return Ok(None),
        keyword if BUILT.contains(&keyword) && arguments.is_empty() => {
            return Err(format!("{keyword} needs an argument"));
        }
        "ARG" => Instruction::Arg(words::split(&arguments).map(assignment).collect()),
        "ENV" => Instruction::Env(parse_env(&arguments)?),
        "WORKDIR" => Instruction::Workdir(arguments),
        "USER" => Instruction::User(arguments),
        "SHELL" => Instruction::Shell(
            json_list(&arguments).ok_or(r#"SHELL needs a JSON list, such as ["bash", "-c"]"#)?,
        ),
        "RUN" => Instruction::Run(parse_run(&arguments, heredocs)?),
        "COPY" => Instruction::Copy(parse_copy(&arguments, heredocs)?),
        "ADD" => return Err(unsupported("ADD (for plain files, write COPY)")),
        "ONBUILD" => return Err(unsupported("ONBUILD")),
        unknown => {
            let hint = match text::nearest(unknown, BUILT.into_iter().chain(WITHOUT_EFFECT)) {
                Some(known) => format!("did you mean {known}?"),
                None => "does the line before it lack a `\\` at its end?".to_owned(),
            };
            return Err(format!("`{}` is not an instruction; {hint}", text::one_line(unknown, 40)));
        }
    }))
}

fn assignment(word: &str) -> (String, Option<String>) {
    match word.split_once('=') {
        Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
        None => (word.to_owned(), None),
    }
}

fn json_list(text: &str) -> Option<Vec<String>> {
    serde_json::from_str(text).ok().filter(|list: &Vec<String>| !list.is_empty())
}

/// Takes the leading `--name=value` words. `accept` says whether it knows a flag.
fn take_flags<'a>(
    keyword: &str,
    mut arguments: &'a str,
    mut accept: impl FnMut(&str, Option<String>) -> bool,
) -> Result<&'a str, String> {
    while arguments.starts_with("--") {
        let (word, rest) = words::first(arguments);
        let (name, value) = assignment(word);
        if value.is_none() && ["--from", "--chown", "--chmod", "--platform"].contains(&word) {
            return Err(format!("write {name}=VALUE, with no space"));
        }
        if !accept(&name, value) {
            return Err(unsupported(&format!("{keyword} {}", text::one_line(&name, 40))));
        }
        arguments = rest;
    }
    Ok(arguments)
}

fn parse_from(arguments: &str) -> Result<Base, String> {
    let mut platform = None;
    let rest = take_flags("FROM", arguments, |name, value| {
        platform = value;
        name == "--platform"
    })?;
    let (image, name) = match Vec::from_iter(words::split(rest))[..] {
        [image] => (image, None),
        [image, word, name] if word.eq_ignore_ascii_case("as") => {
            (image, Some(name.to_lowercase()))
        }
        _ => return Err("write FROM IMAGE, or FROM IMAGE AS NAME".to_owned()),
    };
    Ok(Base { image: image.to_owned(), platform, name })
}

fn parse_env(arguments: &str) -> Result<Vec<(String, String)>, String> {
    let (first, rest) = words::first(arguments);
    if !first.contains('=') && !rest.is_empty() {
        return Ok(vec![(first.to_owned(), rest.to_owned())]);
    }
    let pairs = words::split(arguments).map(|word| match assignment(word) {
        (name, Some(value)) => Ok((name, value)),
        _ => Err(format!(
            "`{}` is not NAME=VALUE; put a value with spaces in quotes",
            text::one_line(word, 40)
        )),
    });
    pairs.collect()
}

fn parse_run(arguments: &str, mut heredocs: Vec<Heredoc>) -> Result<Command, String> {
    let command = take_flags("RUN", arguments, |_, _| false)?;
    if let Some(list) = json_list(command) {
        return Ok(Command::Exec(list));
    }
    let is_only_heredoc = command.strip_prefix("<<").is_some_and(|rest| {
        words::split(rest.trim_start_matches('-')).count() == 1 && heredocs.len() == 1
    });
    if let Some(Heredoc { body, .. }) = heredocs.pop_if(|_| is_only_heredoc) {
        return Ok(if body.starts_with("#!") {
            Command::Script(body)
        } else {
            Command::Shell(body)
        });
    }
    let bodies = heredocs.iter().flat_map(|it| ["\n", &it.body, &it.delimiter]);
    Ok(Command::Shell([command].into_iter().chain(bodies).collect()))
}

fn parse_copy(arguments: &str, heredocs: Vec<Heredoc>) -> Result<CopyText, String> {
    let mut copy = CopyText { heredocs, ..CopyText::default() };
    let rest = take_flags("COPY", arguments, |name, value| {
        match name {
            "--from" => copy.from = value,
            "--chown" => copy.chown = value,
            "--chmod" => copy.chmod = value,
            // This only changes how Docker caches the step.
            "--link" => {}
            _ => return false,
        }
        true
    })?;
    copy.paths = json_list(rest).unwrap_or_else(|| without_heredocs(rest));
    copy.destination = copy.paths.pop().unwrap_or_default();
    if copy.destination.is_empty() || copy.paths.is_empty() && copy.heredocs.is_empty() {
        return Err("COPY needs a source and a destination".to_owned());
    }
    Ok(copy)
}

fn without_heredocs(arguments: &str) -> Vec<String> {
    let mut paths = Vec::new();
    let mut words = words::split(arguments);
    while let Some(word) = words.next() {
        match lines::after_heredoc_operator(word) {
            Some("" | "-") => drop(words.next()),
            Some(_) => {}
            None => paths.push(word.to_owned()),
        }
    }
    paths
}
