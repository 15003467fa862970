//! Decides one tool call by checking deny rules, ask rules, the mode and allow rules, in that
//! order.

use super::files::FileAccess;
use super::line::{CommandForm, LinePart, ShellLine};
use super::path;
use super::programs::CommandClass;
use super::rule::Rule;
use super::{Access, Call, Decision, Effect, Mode, Policy, Rules, in_list};
use crate::text::one_line;

/// Tools that need no allow rule. They have no effect of their own, or run only what the task's
/// author wrote.
const NEED_NO_RULE: &str = "RunTests TodoWrite Task Agent Skill";

/// The file or shell line that a tool call acts on.
pub enum CallTarget {
    File(FileAccess),
    Line(ShellLine),
    Other,
}

impl CallTarget {
    pub fn of(call: &Call<'_>, rules: &Rules) -> Self {
        let text = |field: &str| call.input[field].as_str().unwrap_or_default();
        let (access, name) = match call.tool {
            "Bash" => {
                return Self::Line(ShellLine::read(
                    text("command"),
                    call.place,
                    rules.has_path_restrictions(),
                ));
            }
            "Read" => (Access::Read, text("file_path")),
            "Glob" | "Grep" | "LS" => (Access::Read, text("path")),
            "Write" | "Edit" => (Access::Edit, text("file_path")),
            _ => return Self::Other,
        };
        let paths = path::named_and_resolved(&path::absolute(name), call.place);
        Self::File(FileAccess { access, name: name.to_owned(), paths, is_known: true })
    }

    /// The deny or ask rule that matches the call.
    pub fn restricting_rule<'a>(
        &self,
        rules: &'a Rules,
        effect: Effect,
        call: &Call<'_>,
    ) -> Option<&'a Rule> {
        let by_input = rules.with(effect).find(|rule| rule.matches_input(call.tool, call.input));
        by_input.or_else(|| match self {
            Self::File(file) => {
                file.paths.iter().find_map(|path| rules.restricting_path(effect, file.access, path))
            }
            Self::Line(line) => rules.restricting_line(effect, line),
            Self::Other => None,
        })
    }
}

impl Policy {
    pub fn decide(&self, call: &Call<'_>) -> Decision {
        let target = CallTarget::of(call, &self.rules);
        if let Some(rule) = target.restricting_rule(&self.rules, Effect::Deny, call) {
            return Decision::Deny(rule.to_string());
        }
        if let CallTarget::File(file) = &target
            && let Some(refusal) = file.refusal_if_outside()
        {
            return Decision::Deny(refusal);
        }
        let approval = match target.restricting_rule(&self.rules, Effect::Ask, call) {
            Some(rule) => Err(rule.to_string()),
            None => self.approve(&target, call),
        };
        match (approval, self.mode) {
            (Ok(()), _) => Decision::Allow,
            (Err(reason), Mode::Plan | Mode::DontAsk) => Decision::Deny(reason),
            (Err(reason), _) => Decision::Ask(reason),
        }
    }

    /// Checks the mode and the allow rules. `Err` gives the reason why a person must be asked.
    fn approve(&self, target: &CallTarget, call: &Call<'_>) -> Result<(), String> {
        if let CallTarget::Line(line) = target {
            if let Some(removal) = &line.critical_removal {
                return Err(format!("{} is a critical removal; no rule allows it", quote(removal)));
            }
            if let (Some(why), Some(rule)) =
                (line.parse_error, self.rules.first_shell_restriction())
            {
                return Err(format!("the line cannot be checked against the {rule}: {why}"));
            }
        }
        match (self.mode, target) {
            (Mode::BypassPermissions, _) => Ok(()),
            (Mode::Plan, _) => self.approve_in_plan(target, call.tool),
            (_, CallTarget::File(file)) if file.access == Access::Edit => {
                refuse_sensitive(file)?;
                let allowed = call.hook_allows
                    || self.mode == Mode::AcceptEdits
                    || self.rules.allow_all_of(call.tool)
                    || file.paths.iter().all(|path| self.rules.allow_path(Access::Edit, path));
                require(allowed, || format!("no rule allows {}({})", call.tool, file.name))
            }
            (_, CallTarget::File(_)) => Ok(()),
            (_, CallTarget::Line(line)) => {
                line.redirects.iter().try_for_each(refuse_sensitive)?;
                if call.hook_allows { Ok(()) } else { self.approve_line(line) }
            }
            (_, CallTarget::Other) => {
                let allowed = call.hook_allows
                    || in_list(NEED_NO_RULE, call.tool)
                    || self.rules.allow_all_of(call.tool);
                require(allowed, || format!("no rule allows {}", call.tool))
            }
        }
    }

    fn approve_in_plan(&self, target: &CallTarget, tool: &str) -> Result<(), String> {
        let refuse = |what: &str| format!("plan mode only reads, and {what} may do more");
        match target {
            CallTarget::File(file) => require(file.access != Access::Edit, || refuse(tool)),
            CallTarget::Other => {
                require(in_list(NEED_NO_RULE, tool) && tool != "RunTests", || refuse(tool))
            }
            CallTarget::Line(line) => {
                line.require_parsed()?;
                let not_read_only =
                    line.parts.iter().find(|part| part.class != CommandClass::ReadOnly);
                let write = line.redirects.iter().find(|file| file.access == Access::Edit);
                match (not_read_only, write) {
                    (Some(part), _) => Err(refuse(&quote(&part.text))),
                    (_, Some(file)) => Err(refuse(&redirect(file))),
                    _ => self.approve_redirects(line).and_then(|()| self.approve_line(line)),
                }
            }
        }
    }

    fn approve_line(&self, line: &ShellLine) -> Result<(), String> {
        line.require_parsed()?;
        if self.rules.allow_all_of("Bash")
            || self.rules.allow_command(&CommandForm::exact(&line.text))
        {
            return Ok(());
        }
        line.parts.iter().try_for_each(|part| self.approve_part(part))?;
        self.approve_redirects(line)
    }

    fn approve_redirects(&self, line: &ShellLine) -> Result<(), String> {
        line.redirects.iter().try_for_each(|file| {
            require(self.may_touch(file), || {
                let rule = if file.access == Access::Edit { "Edit" } else { "Read" };
                format!("no {rule} rule allows {}{}", redirect(file), file.outside_reason())
            })
        })
    }

    pub(super) fn approve_part(&self, part: &LinePart) -> Result<(), String> {
        if part.forms.iter().any(|form| self.rules.allow_command(form)) {
            return Ok(());
        }
        let refusal = format!("no rule allows {}", quote(&part.text));
        match part.class {
            CommandClass::ReadOnly => {}
            CommandClass::EditsFiles if self.mode == Mode::AcceptEdits => {}
            CommandClass::Opaque => {
                return Err(format!("{refusal}, which can run more than it shows"));
            }
            CommandClass::EditsFiles | CommandClass::Arbitrary => return Err(refusal),
        }
        part.files.iter().try_for_each(|file| {
            refuse_sensitive(file)?;
            require(self.may_touch(file), || {
                format!("{refusal} on {}{}", quote(&file.name), file.outside_reason())
            })
        })
    }

    fn may_touch(&self, file: &FileAccess) -> bool {
        let is_free = file.access != Access::Edit || self.mode == Mode::AcceptEdits;
        let allowed = |path: &String| {
            is_free && path::is_inside(path) || self.rules.allow_shell_path(file.access, path)
        };
        file.is_known && file.paths.iter().all(allowed)
    }
}

/// Refuses a write to a file that configures other programs.
fn refuse_sensitive(file: &FileAccess) -> Result<(), String> {
    let sensitive = file.access == Access::Edit && file.paths.iter().any(|p| path::is_sensitive(p));
    require(!sensitive, || {
        format!("{} configures other programs, so no rule allows writing it", quote(&file.name))
    })
}

fn require(condition: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if condition { Ok(()) } else { Err(otherwise()) }
}

fn redirect(file: &FileAccess) -> String {
    let direction = if file.access == Access::Edit { "to" } else { "from" };
    format!("the redirect {direction} {}", quote(&file.name))
}

fn quote(text: &str) -> String {
    format!("`{}`", one_line(text, 200))
}
