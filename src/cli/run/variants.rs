//! Turns `--against` or the file of `--variants` into one set of `run`'s flags for each variant.

use std::ffi::OsString;
use std::path::Path;

use clap::{ArgAction, Args as _, Command, FromArgMatches};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::args::Args;
use crate::cli::exit::CommandResult;
use crate::cli::flags::{AgentFlag, LimitFlags, SandboxFlags};
use crate::problem::Problem;
use crate::record::ExperimentPlan;
use crate::{model, text, yaml};

const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 1 << 20;
/// The flags that can differ between variants, beside the groups in [`variable_flags`].
const SINGLE_FLAGS: [&str; 4] = ["config", "permission-mode", "replay", "cassette"];

/// One variant: the command line, with the variant's own flags after it.
pub struct VariantArgs {
    pub name: String,
    pub args: Args,
}

/// The file that `--variants` names.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct VariantsFile {
    version: Option<u32>,
    variants: Map<String, Value>,
}

/// The variants `base` and `head`.
pub fn against(source: &str) -> CommandResult<Vec<VariantArgs>> {
    let mut variants = Vec::new();
    for (name, config) in [("base", source), ("head", ".")] {
        let args = Args { config: Some(config.to_owned()), ..parse_with(&[], &[])? };
        variants.push(VariantArgs { name: name.to_owned(), args });
    }
    Ok(variants)
}

pub fn read(path: &Path) -> Result<Vec<VariantArgs>, Problem> {
    let content = text::read_file(path, MAX_FILE_BYTES)?;
    let problem = |key: &str, message: String| {
        Problem::new(path, message).at_line(yaml::line_of(&content, key))
    };
    let file: VariantsFile = yaml::parse(&content, path)?;
    if let Some(version) = file.version.filter(|version| *version != VERSION) {
        return Err(problem(
            "version",
            format!("has version {version}; this nano reads {VERSION}"),
        ));
    }
    ExperimentPlan::check_names(&Vec::from_iter(file.variants.keys().cloned()))
        .map_err(|why| problem("variants", why))?;
    let mut variants = Vec::new();
    for (name, flags) in file.variants {
        let mistake = |key: &str, why: String| {
            let place = format!("variants.{name}.{key}");
            problem(place.trim_end_matches('.'), format!("variant {name}: {why}"))
        };
        let flags = match flags {
            Value::Object(flags) => flags,
            Value::Null => Map::new(),
            _ => return Err(mistake("", "write its flags as keys, as in {config: none}".into())),
        };
        let mut words = Vec::new();
        let mut switched_off = Vec::new();
        for (key, value) in &flags {
            let own = flag_words(key, value).map_err(|why| mistake(key, why))?;
            switched_off.extend((own.is_empty() && value.is_boolean()).then_some(key.as_str()));
            words.extend(own);
        }
        let args = parse_with(&words, &switched_off).map_err(|why| mistake("", why))?;
        variants.push(VariantArgs { name, args });
    }
    Ok(variants)
}

fn run_command() -> Command {
    Args::augment_args(Command::new("run")).no_binary_name(true).args_override_self(true)
}

/// The groups of flags that make up `RunSettings`.
fn variable_flags() -> Command {
    let groups: [fn(Command) -> Command; 5] = [
        AgentFlag::augment_args,
        model::Options::augment_args,
        model::JudgeOptions::augment_args,
        SandboxFlags::augment_args,
        LimitFlags::augment_args,
    ];
    groups.into_iter().fold(Command::new("variant"), |command, add| add(command))
}

/// The words of a command line for one key of a variant.
fn flag_words(key: &str, value: &Value) -> Result<Vec<String>, String> {
    let variable = variable_flags();
    let known = Vec::from_iter(
        variable.get_arguments().filter_map(clap::Arg::get_long).chain(SINGLE_FLAGS),
    );
    let command = run_command();
    let Some(flag) = command.get_arguments().find(|flag| flag.get_long() == Some(key)) else {
        let key = text::one_line(key, 80);
        return Err(match text::nearest(&key, known) {
            near @ Some(_) => format!("unknown key `{key}`{}", text::did_you_mean(near)),
            None => format!("unknown key `{key}`; the keys are the long flags of `nano run`"),
        });
    };
    if !known.contains(&key) {
        return Err(format!("--{key} is the same for all variants; give it on the command line"));
    }
    let word = |value: &Value| match value {
        Value::String(text) => Ok(format!("--{key}={text}")),
        Value::Number(number) => Ok(format!("--{key}={number}")),
        _ => Err(format!("`{key}` takes one value, written as on the command line")),
    };
    match (flag.get_action(), value) {
        (ArgAction::SetTrue, Value::Bool(true)) => Ok(vec![format!("--{key}")]),
        (ArgAction::SetTrue, Value::Bool(false)) => Ok(Vec::new()),
        (ArgAction::SetTrue, _) => Err(format!("`{key}` takes true or false")),
        (ArgAction::Append, Value::Array(values)) => values.iter().map(word).collect(),
        _ => Ok(vec![word(value)?]),
    }
}

/// Parses nano's own command line again, with `words` after its flags, so that they win.
fn parse_with(words: &[String], switched_off: &[&str]) -> Result<Args, String> {
    let mut line = Vec::from_iter(std::env::args_os().skip(2));
    let is_given = |key: &&&str| line.iter().any(|word| *word == *format!("--{key}"));
    if let Some(key) = switched_off.iter().find(is_given) {
        return Err(format!(
            "`{key}: false` cannot undo --{key}; give it to the other variants instead"
        ));
    }
    let end = line.iter().position(|word| word == "--").unwrap_or(line.len());
    line.splice(end..end, words.iter().map(OsString::from));
    let matches = run_command().try_get_matches_from(line);
    matches.and_then(|matches| Args::from_arg_matches(&matches)).map_err(|error| {
        let whole = error.render().to_string();
        let cause = whole.split("\n\n").next().unwrap_or_default();
        text::one_line(cause.trim_start_matches("error: "), 400)
    })
}
