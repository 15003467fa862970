//! The order of one decision: deny, then ask, then the mode, then allow.

use super::files::File;
use super::line::{Line, Part, Spelling};
use super::path;
use super::programs::Nature;
use super::rule::Rule;
use super::{Access, Call, Decision, Effect, Mode, Policy, Rules, lists};
use crate::text::one_line;

/// These do nothing of their own, or only what the task's author wrote.
const NEED_NO_RULE: &str = "RunTests TodoWrite Task Agent Skill";

/// What a call acts on.
pub enum Subject {
    File(File),
    Line(Line),
    Other,
}

impl Subject {
    pub fn of(call: &Call<'_>, rules: &Rules) -> Self {
        let text = |field: &str| call.input[field].as_str().unwrap_or_default();
        let (access, name) = match call.tool {
            "Bash" => {
                return Self::Line(Line::read(text("command"), call.place, rules.guard_paths()));
            }
            "Read" => (Access::Read, text("file_path")),
            "Glob" | "Grep" | "LS" => (Access::Read, text("path")),
            "Write" | "Edit" => (Access::Edit, text("file_path")),
            _ => return Self::Other,
        };
        let paths = path::spellings(&path::absolute(name), call.place);
        Self::File(File { access, name: name.to_owned(), paths, is_known: true })
    }

    /// The deny or ask rule that fires on the call.
    pub fn guard<'a>(&self, rules: &'a Rules, effect: Effect, call: &Call<'_>) -> Option<&'a Rule> {
        let by_input = rules.with(effect).find(|rule| rule.matches_input(call.tool, call.input));
        by_input.or_else(|| match self {
            Self::File(file) => {
                file.paths.iter().find_map(|path| rules.guarding(effect, file.access, path))
            }
            Self::Line(line) => rules.guarding_line(effect, line),
            Self::Other => None,
        })
    }
}

impl Policy {
    pub fn decide(&self, call: &Call<'_>) -> Decision {
        let subject = Subject::of(call, &self.rules);
        if let Some(rule) = subject.guard(&self.rules, Effect::Deny, call) {
            return Decision::Deny(rule.to_string());
        }
        if let Subject::File(file) = &subject
            && let Some(refusal) = file.refusal_if_outside()
        {
            return Decision::Deny(refusal);
        }
        let objection = match subject.guard(&self.rules, Effect::Ask, call) {
            Some(rule) => Err(rule.to_string()),
            None => self.approve(&subject, call),
        };
        match (objection, self.mode) {
            (Ok(()), _) => Decision::Allow,
            (Err(reason), Mode::Plan | Mode::DontAsk) => Decision::Deny(reason),
            (Err(reason), _) => Decision::Ask(reason),
        }
    }

    /// `Err` is why a person would have to be asked.
    fn approve(&self, subject: &Subject, call: &Call<'_>) -> Result<(), String> {
        if let Subject::Line(line) = subject {
            if let Some(removal) = &line.critical_removal {
                return Err(format!("{} is a critical removal; no rule allows it", quote(removal)));
            }
            if let (Some(why), Some(rule)) = (line.unreadable, self.rules.any_guarding_lines()) {
                return Err(format!("the line cannot be checked against the {rule}: {why}"));
            }
        }
        match (self.mode, subject) {
            (Mode::BypassPermissions, _) => Ok(()),
            (Mode::Plan, _) => self.approve_in_plan(subject, call.tool),
            (_, Subject::File(file)) if file.access == Access::Edit => {
                refuse_sensitive(file)?;
                let allowed = call.hook_allows
                    || self.mode == Mode::AcceptEdits
                    || self.rules.allow_all_of(call.tool)
                    || file.paths.iter().all(|path| self.rules.allow_path(Access::Edit, path));
                require(allowed, || format!("no rule allows {}({})", call.tool, file.name))
            }
            (_, Subject::File(_)) => Ok(()),
            (_, Subject::Line(line)) => {
                line.redirects.iter().try_for_each(refuse_sensitive)?;
                if call.hook_allows { Ok(()) } else { self.approve_line(line) }
            }
            (_, Subject::Other) => {
                let allowed = call.hook_allows
                    || lists(NEED_NO_RULE, call.tool)
                    || self.rules.allow_all_of(call.tool);
                require(allowed, || format!("no rule allows {}", call.tool))
            }
        }
    }

    fn approve_in_plan(&self, subject: &Subject, tool: &str) -> Result<(), String> {
        let refuse = |what: &str| format!("plan mode only reads, and {what} may do more");
        match subject {
            Subject::File(file) => require(file.access != Access::Edit, || refuse(tool)),
            Subject::Other => {
                require(lists(NEED_NO_RULE, tool) && tool != "RunTests", || refuse(tool))
            }
            Subject::Line(line) => {
                line.refuse_unreadable()?;
                let doer = line.parts.iter().find(|part| part.nature != Nature::Reads);
                let write = line.redirects.iter().find(|file| file.access == Access::Edit);
                match (doer, write) {
                    (Some(part), _) => Err(refuse(&quote(&part.text))),
                    (_, Some(file)) => Err(refuse(&redirect(file))),
                    _ => self.approve_redirects(line).and_then(|()| self.approve_line(line)),
                }
            }
        }
    }

    fn approve_line(&self, line: &Line) -> Result<(), String> {
        line.refuse_unreadable()?;
        if self.rules.allow_all_of("Bash") || self.rules.allow_command(&Spelling::exact(&line.text))
        {
            return Ok(());
        }
        line.parts.iter().try_for_each(|part| self.approve_part(part))?;
        self.approve_redirects(line)
    }

    fn approve_redirects(&self, line: &Line) -> Result<(), String> {
        line.redirects.iter().try_for_each(|file| {
            require(self.may_touch(file), || {
                let rule = if file.access == Access::Edit { "Edit" } else { "Read" };
                format!("no {rule} rule allows {}{}", redirect(file), file.doubt())
            })
        })
    }

    pub(super) fn approve_part(&self, part: &Part) -> Result<(), String> {
        if part.spellings.iter().any(|spelling| self.rules.allow_command(spelling)) {
            return Ok(());
        }
        let refusal = format!("no rule allows {}", quote(&part.text));
        match part.nature {
            Nature::Reads => {}
            Nature::Edits if self.mode == Mode::AcceptEdits => {}
            Nature::Hides => {
                return Err(format!("{refusal}, which can run more than it shows"));
            }
            Nature::Edits | Nature::Runs => return Err(refusal),
        }
        part.files.iter().try_for_each(|file| {
            refuse_sensitive(file)?;
            require(self.may_touch(file), || {
                format!("{refusal} on {}{}", quote(&file.name), file.doubt())
            })
        })
    }

    fn may_touch(&self, file: &File) -> bool {
        let is_free = file.access != Access::Edit || self.mode == Mode::AcceptEdits;
        let allowed = |path: &String| {
            is_free && path::is_inside(path) || self.rules.allow_shell_path(file.access, path)
        };
        file.is_known && file.paths.iter().all(allowed)
    }
}

fn refuse_sensitive(file: &File) -> Result<(), String> {
    let sensitive = file.access == Access::Edit && file.paths.iter().any(|p| path::is_sensitive(p));
    require(!sensitive, || {
        format!("{} configures other programs, so no rule allows writing it", quote(&file.name))
    })
}

fn require(condition: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if condition { Ok(()) } else { Err(otherwise()) }
}

fn redirect(file: &File) -> String {
    let direction = if file.access == Access::Edit { "to" } else { "from" };
    format!("the redirect {direction} {}", quote(&file.name))
}

fn quote(text: &str) -> String {
    format!("`{}`", one_line(text, 200))
}
