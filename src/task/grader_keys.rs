//! Validates the entries of a manifest's `graders`, and merges those of several manifests.

use std::collections::HashMap;

use super::grader::{
    CallPattern, Check, FileCheck, Grader, JudgeCheck, MatchCheck, MatchedText, RunCheck, ToolCheck,
};
use super::manifest_file::ManifestFile;
use super::values::{Flag, Regex, Shorthand, Text};
use super::{Oracle, lints, manifest};
use crate::problem::Problem;
use crate::record::{GraderKind, wire_name};
use crate::text;

pub(crate) const MAX_GRADERS: usize = 200;
const MAX_NAME_CHARS: usize = 100;
const MAX_VOTES: u32 = 15;

/// A function that validates the keys of a command. Its second argument is their place, for errors.
pub type FinishOracle<'a> = &'a dyn Fn(manifest::Oracle, &str) -> Result<Oracle, Problem>;

/// Adds one manifest's graders to `graders`. One with the name of an inherited grader replaces it.
pub fn merge(
    graders: &mut Vec<Grader>,
    stated: Vec<manifest::Grader>,
    file: &ManifestFile,
    finish_oracle: FinishOracle<'_>,
) -> Result<(), Problem> {
    if graders.len() + stated.len() > MAX_GRADERS {
        let message = format!("there are more than the limit of {MAX_GRADERS}; split the task");
        return Err(file.problem("graders", message));
    }
    let mut positions = HashMap::new();
    for (position, keys) in stated.into_iter().enumerate() {
        let entry = Entry { file, position };
        let grader = entry.grader(keys, graders.len() + 1, finish_oracle)?;
        if let Some(first) = positions.insert(grader.name.clone(), position) {
            let message =
                format!("`{}` is also the name of grader {}; rename one", grader.name, first + 1);
            return Err(entry.problem("name", message));
        }
        match graders.iter_mut().find(|inherited| inherited.name == grader.name) {
            Some(inherited) => *inherited = grader,
            None => graders.push(grader),
        }
    }
    Ok(())
}

/// Fails if there are graders and none of them counts towards the score.
pub fn check_weights(graders: &[Grader], own: &ManifestFile) -> Result<(), Problem> {
    if graders.is_empty() || graders.iter().any(|grader| grader.weight > 0.0) {
        return Ok(());
    }
    Err(own
        .problem("graders", "every weight is 0, so there is no score; give one a weight above 0"))
}

/// The place of one grader in a manifest.
struct Entry<'a> {
    file: &'a ManifestFile,
    position: usize,
}

impl Entry<'_> {
    fn place(&self) -> String {
        format!("graders.{}", self.position)
    }

    fn key(&self, key: &str) -> String {
        format!("{}.{key}", self.place())
    }

    fn problem(&self, key: &str, message: impl std::fmt::Display) -> Problem {
        self.file.problem(&self.key(key), message)
    }

    /// `number` is its place among all the task's graders, for a default name.
    fn grader(
        &self,
        mut keys: manifest::Grader,
        number: usize,
        finish_oracle: FinishOracle<'_>,
    ) -> Result<Grader, Problem> {
        let kind = self.kind(&keys)?;
        let name = match keys.name.take() {
            Some(name) => self.name(name)?,
            None => format!("{}-{number}", wire_name(kind)),
        };
        let weight = keys.weight.take().map_or(1.0, |weight| weight.0);
        let check = match kind {
            GraderKind::Run => Check::Run(self.run(keys, finish_oracle)?),
            GraderKind::Match => Check::Match(self.matching(keys)?),
            GraderKind::File => Check::File(FileCheck {
                pattern: self.path("file", keys.file)?,
                absent: is_set(keys.absent),
            }),
            GraderKind::Tool => Check::Tool(self.tool(keys)?),
            GraderKind::Judge => Check::Judge(self.judge(keys)?),
        };
        Ok(Grader { name, weight, check })
    }

    /// Finds the one key that gives the kind, and refuses the keys of other kinds.
    fn kind(&self, keys: &manifest::Grader) -> Result<GraderKind, Problem> {
        use GraderKind::{File, Judge, Match, Run, Tool};
        let kinds = [
            (Run, keys.run.is_some()),
            (Match, keys.pattern.is_some()),
            (File, keys.file.is_some()),
            (Tool, keys.tool.is_some()),
            (Judge, keys.judge.is_some()),
        ];
        let mut stated =
            kinds.into_iter().filter_map(|(kind, is_stated)| is_stated.then_some(kind));
        let kind = match (stated.next(), stated.next()) {
            (Some(kind), None) => kind,
            (None, _) => {
                let message = format!(
                    "grader {} has no kind; give it one of `run`, `match`, `file`, `tool` and `judge`",
                    self.position + 1
                );
                return Err(self.file.problem(&self.place(), message));
            }
            (Some(Match), Some(File)) => {
                let message = "a grader has one kind; to search a file, write `in: {file: PATH}`";
                return Err(self.problem("file", message));
            }
            (Some(first), Some(second)) => {
                let [first, second] = [first, second].map(wire_name);
                let message = format!(
                    "a grader has one kind, and this one has `{first}` and `{second}`; make two graders"
                );
                return Err(self.problem(&second, message));
            }
        };
        let options: &[(&str, bool, &[GraderKind])] = &[
            ("timeout", keys.timeout.is_some(), &[Run]),
            ("output", keys.output.is_some(), &[Run]),
            ("junit", keys.junit.is_some(), &[Run]),
            ("must_pass", keys.must_pass.is_some(), &[Run]),
            ("error_exit", keys.error_exit.is_some(), &[Run]),
            ("control", keys.control.is_some(), &[Run]),
            ("partial", keys.partial.is_some(), &[Run]),
            ("in", keys.text.is_some(), &[Match]),
            ("absent", keys.absent.is_some(), &[Match, File, Tool]),
            ("input", keys.input.is_some(), &[Tool]),
            ("min", keys.min.is_some(), &[Tool]),
            ("max", keys.max.is_some(), &[Tool]),
            ("before", keys.before.is_some(), &[Tool]),
            ("after", keys.after.is_some(), &[Tool]),
            ("reference", keys.reference.is_some(), &[Judge]),
            ("votes", keys.votes.is_some(), &[Judge]),
        ];
        match options.iter().find(|(_, is_stated, kinds)| *is_stated && !kinds.contains(&kind)) {
            Some((key, ..)) => Err(self.problem(
                key,
                format!("is not a key of a `{}` grader; remove it", wire_name(kind)),
            )),
            None => Ok(kind),
        }
    }

    fn name(&self, name: Text) -> Result<String, Problem> {
        let name = self.text("name", Some(name))?;
        if name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
            let message = format!("write one line of at most {MAX_NAME_CHARS} characters");
            return Err(self.problem("name", message));
        }
        Ok(name)
    }

    fn text(&self, key: &str, stated: Option<Text>) -> Result<String, Problem> {
        let text = stated.map(|text| text.0.trim().to_owned()).filter(|text| !text.is_empty());
        text.ok_or_else(|| self.problem(key, "is empty; give it a value"))
    }

    fn regex(&self, key: &str, stated: Option<Regex>) -> Result<regex::Regex, Problem> {
        let regex = stated.map(|regex| regex.0).filter(|regex| !regex.as_str().is_empty());
        regex
            .ok_or_else(|| self.problem(key, "is empty, so it matches every text; give it a value"))
    }

    fn path(&self, key: &str, stated: Option<Text>) -> Result<String, Problem> {
        let path = self.file.workspace_path(&self.key(key), &self.text(key, stated)?)?;
        match globset::Glob::new(&path) {
            Ok(_) => Ok(path),
            Err(error) => {
                Err(self.problem(key, format!("is not a path or a glob: {}", error.kind())))
            }
        }
    }

    fn run(&self, keys: manifest::Grader, finish: FinishOracle<'_>) -> Result<RunCheck, Problem> {
        let manifest::Grader {
            run, timeout, output, junit, must_pass, error_exit, control, ..
        } = keys;
        let command = self.text("run", run.clone().map(|run| Text(run.0)))?;
        if let Some(fault) = lints::pasted_command_error(&command) {
            return Err(self.problem("run", fault));
        }
        let junit = junit.map(|path| self.path("junit", Some(path)).map(Text)).transpose()?;
        let oracle =
            manifest::Oracle { run, timeout, output, junit, must_pass, error_exit, control };
        Ok(RunCheck { oracle: finish(oracle, &self.place())?, partial: is_set(keys.partial) })
    }

    fn matching(&self, keys: manifest::Grader) -> Result<MatchCheck, Problem> {
        let text = match keys.text {
            None => MatchedText::Reply,
            Some(Shorthand::Full(named)) => MatchedText::File(self.path("in", Some(named.file))?),
            Some(Shorthand::Text(word)) => match word.trim() {
                "reply" => MatchedText::Reply,
                "diff" => MatchedText::Diff,
                word => {
                    let word = text::one_line(word, 60);
                    let message =
                        format!("write `reply`, `diff` or `{{file: PATH}}`, not `{word}`");
                    return Err(self.problem("in", message));
                }
            },
        };
        let pattern = self.regex("match", keys.pattern)?;
        Ok(MatchCheck { pattern, text, absent: is_set(keys.absent) })
    }

    fn tool(&self, keys: manifest::Grader) -> Result<ToolCheck, Problem> {
        let mut max = keys.max.map(|max| max.0);
        if is_set(keys.absent) {
            if max.is_some() || keys.min.is_some() {
                return Err(self.problem("absent", "means `max: 0`; remove it, or `min` and `max`"));
            }
            max = Some(0);
        }
        let min = keys.min.map_or(u32::from(max.is_none()), |min| min.0);
        match max {
            Some(max) if max < min => {
                return Err(
                    self.problem("max", format!("is below `min: {min}`; change one of them"))
                );
            }
            None if min == 0 => {
                let message = "0 with no `max` is always met; to forbid the call, write `max: 0`";
                return Err(self.problem("min", message));
            }
            _ => {}
        }
        let boundary = |key, stated: Option<Shorthand<manifest::Calls>>| {
            stated.map(|stated| match stated {
                Shorthand::Text(tool) => self.calls(key, Some(Text(tool)), None),
                Shorthand::Full(calls) => self.calls(key, Some(calls.tool), calls.input),
            })
        };
        Ok(ToolCheck {
            calls: self.calls("tool", keys.tool, keys.input)?,
            min,
            max,
            before: boundary("before", keys.before).transpose()?,
            after: boundary("after", keys.after).transpose()?,
        })
    }

    fn calls(
        &self,
        key: &str,
        tool: Option<Text>,
        input: Option<Regex>,
    ) -> Result<CallPattern, Problem> {
        let tool = self.text(key, tool)?;
        // A permission rule is a valid regular expression, which no name would ever match.
        if tool.split_once('(').is_some_and(|(name, _)| {
            name.starts_with(char::is_uppercase) && name.chars().all(char::is_alphanumeric)
        }) {
            let message = "takes a tool's name, not a permission rule; put the rest in `input`";
            return Err(self.problem(key, message));
        }
        let names = super::output_regex(&tool)
            .and_then(|_| super::output_regex(&format!(r"(?i)\A(?:{tool})\z")))
            .map_err(|fault| self.problem(key, fault))?;
        Ok(CallPattern { tool, names, input: input.map(|regex| regex.0) })
    }

    fn judge(&self, keys: manifest::Grader) -> Result<JudgeCheck, Problem> {
        let votes = keys.votes.map_or(1, |votes| votes.0);
        if votes.is_multiple_of(2) || votes > MAX_VOTES {
            let message =
                format!("write an odd number up to {MAX_VOTES}, so that a majority exists");
            return Err(self.problem("votes", message));
        }
        let reference = keys.reference.map(|text| text.0.trim().to_owned());
        Ok(JudgeCheck {
            criterion: self.text("judge", keys.judge)?,
            reference: reference.filter(|text| !text.is_empty()),
            votes,
        })
    }
}

fn is_set(flag: Option<Flag>) -> bool {
    flag.is_some_and(|flag| flag.0)
}
