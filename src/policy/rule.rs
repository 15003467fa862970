//! Parses permission rules in Claude Code's syntax: `Tool` or `Tool(specifier)`.

use std::fmt;

use serde_json::Value;

use super::path::PathPattern;
use super::wildcard::Wildcard;
use super::{Access, Effect, in_list};
use crate::text;

const TOOLS: &str = "Bash Read Write Edit Glob Grep LS RunTests TodoWrite Task Agent Skill";
/// Claude Code's tools that nano does not have. Shared settings name them, so they cause no
/// warning.
const ABSENT_TOOLS: &str = "WebFetch WebSearch MultiEdit NotebookEdit NotebookRead SlashCommand \
    TodoRead BashOutput KillShell KillBash PowerShell AskUserQuestion EnterPlanMode ExitPlanMode \
    EnterWorktree ExitWorktree LSP Monitor ToolSearch TaskCreate TaskGet TaskList TaskUpdate \
    TaskOutput TaskStop CronCreate CronDelete CronList SendMessage ListMcpResourcesTool \
    ReadMcpResourceTool";

/// One parsed allow, ask or deny rule.
#[derive(Clone, Debug)]
pub struct Rule {
    pub effect: Effect,
    /// The file or flag that the rule came from, for messages.
    pub source: String,
    pub scope: RuleScope,
    text: String,
    tool: Wildcard,
}

/// The calls of a tool that a rule applies to.
#[derive(Clone, Debug)]
pub enum RuleScope {
    All,
    Command(Wildcard),
    Path(Access, PathPattern),
    /// `!pattern`, which exempts paths from earlier rules of the same list.
    Exemption(Access, PathPattern),
    /// A subagent type, or a skill with its arguments.
    Name(Wildcard),
    /// `field:pattern`, which tests one field of the tool's input.
    Field(String, Wildcard),
}

/// A parsed value with an optional warning, or an error message.
type WithWarning<T> = Result<(T, Option<String>), String>;

impl Rule {
    pub fn parse(effect: Effect, text: &str, source: &str) -> WithWarning<Self> {
        let text = text.trim();
        let about = |message: String| format!("the rule `{}` {message}", text::one_line(text, 120));
        let (name, specifier, syntax_warning) = split(text, effect).map_err(about)?;
        let name = if name == "Agent" { "Task" } else { name };
        let unknown = check_name(name, effect).map_err(about)?;
        let (scope, scope_warning) = scope(name, specifier, effect)
            .map_err(|fault| about(unknown.clone().unwrap_or(fault)))?;
        let tool = match name.strip_prefix("mcp__") {
            Some(server) if !server.contains("__") && !server.ends_with('*') => {
                Wildcard::new(&format!("{}__*", mcp_name(name)))
            }
            Some(_) => Wildcard::new(&mcp_name(name)),
            None => Wildcard::new(name),
        };
        let rule = Self { effect, source: source.to_owned(), scope, text: text.to_owned(), tool };
        Ok((rule, unknown.or(syntax_warning).or(scope_warning).map(about)))
    }

    /// Whether the rule names this tool, whatever the input. An `Edit` rule also applies to Write.
    pub fn applies_to(&self, tool: &str) -> bool {
        let also = match tool {
            "Write" => "Edit",
            "Agent" => "Task",
            _ => tool,
        };
        self.tool.matches(tool) || self.tool.matches(also)
    }

    pub fn covers_all_of(&self, tool: &str) -> bool {
        matches!(self.scope, RuleScope::All) && self.applies_to(tool)
    }

    /// Whether the rule matches the call's input fields. Paths and commands are tested elsewhere.
    pub fn matches_input(&self, tool: &str, input: &Value) -> bool {
        let field = |name: &str| input[name].as_str().map(str::trim).filter(|v| !v.is_empty());
        self.applies_to(tool)
            && match &self.scope {
                RuleScope::All => true,
                RuleScope::Name(pattern) if tool == "Skill" => {
                    let skill = field("skill").unwrap_or_default().trim_start_matches('/');
                    pattern.matches(skill)
                        || field("args").is_some_and(|it| pattern.matches(&format!("{skill} {it}")))
                }
                RuleScope::Name(pattern) => {
                    pattern.matches(field("subagent_type").unwrap_or("general-purpose"))
                }
                RuleScope::Field(name, pattern) => match &input[name] {
                    Value::String(value) => pattern.matches(value),
                    value @ (Value::Bool(_) | Value::Number(_)) => {
                        pattern.matches(&value.to_string())
                    }
                    _ => false,
                },
                RuleScope::Command(_) | RuleScope::Path(..) | RuleScope::Exemption(..) => false,
            }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let effect = match self.effect {
            Effect::Allow => "allow",
            Effect::Ask => "ask",
            Effect::Deny => "deny",
        };
        write!(f, "{effect} rule {} in {}", self.text, self.source)
    }
}

/// Splits a rule into the tool's name, the specifier (empty if there is none) and a warning.
fn split(text: &str, effect: Effect) -> Result<(&str, &str, Option<String>), String> {
    let end = text.find(['(', ':']).unwrap_or(text.len());
    let (name, rest) = (text[..end].trim_end(), &text[end..]);
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-.*".contains(c)) {
        return Err("does not start with a tool's name; write Tool or Tool(specifier)".to_owned());
    }
    match rest.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).map(str::trim) {
        Some("") => Err(format!("has empty parentheses; write {name} for the whole tool")),
        Some(specifier) => Ok((name, specifier, None)),
        None if rest.is_empty() => Ok((name, "", None)),
        None if rest == ":*" && effect != Effect::Allow => {
            Ok((name, "", Some(format!("is taken to mean {name}; write that"))))
        }
        None if rest == ":*" => Err(format!("allows nothing; write {name} for the whole tool")),
        None => Err(format!("is malformed; write {name} or {name}(specifier)")),
    }
}

fn check_name(name: &str, effect: Effect) -> Result<Option<String>, String> {
    if let Some((fixed, _)) = name.split_once('*') {
        let names_server = fixed.strip_prefix("mcp__").is_some_and(|rest| rest.contains("__"));
        return if effect != Effect::Allow || names_server {
            Ok(None)
        } else {
            Err("allows nothing: in an allow rule, * may only follow mcp__SERVER__".to_owned())
        };
    }
    if name.starts_with("mcp__") || in_list(TOOLS, name) || in_list(ABSENT_TOOLS, name) {
        return Ok(None);
    }
    let hint = text::nearest(name, TOOLS.split(' ')).map(|tool| format!("; did you mean {tool}?"));
    Ok(Some(format!("names no tool, so it never matches{}", hint.unwrap_or_default())))
}

/// Replaces special characters as is done in the MCP tool names that the model sees.
fn mcp_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-*".contains(c), "_")
}

fn scope(tool: &str, specifier: &str, effect: Effect) -> WithWarning<RuleScope> {
    let access = match tool {
        "Read" | "Glob" | "Grep" | "LS" => Some(Access::Read),
        "Edit" | "Write" | "MultiEdit" | "NotebookEdit" => Some(Access::Edit),
        _ => None,
    };
    if specifier.is_empty() || specifier == "*" && access.is_none() {
        return Ok((RuleScope::All, None));
    }
    if let Some((field, value)) = specifier.split_once(':') {
        let value = value.trim_start();
        let is_main = match tool {
            "Bash" => field == "command" && value != "*",
            _ => access.is_some() && in_list("file_path path", field),
        };
        if effect == Effect::Allow && (is_main || is_field(tool, field, value)) {
            return Err("allows nothing: only deny and ask rules can test a field".to_owned());
        } else if is_main {
            let warning = format!("is taken to mean {tool}({value}); write that");
            return Ok((plain_scope(tool, access, value, effect)?.0, Some(warning)));
        } else if is_field(tool, field, value) {
            return Ok((RuleScope::Field(field.to_owned(), Wildcard::new(value)), None));
        }
    }
    plain_scope(tool, access, specifier, effect)
}

fn is_field(tool: &str, field: &str, value: &str) -> bool {
    let fields = match tool {
        // `Bash(timeout:*)` is about the program of that name.
        "Bash" if field == "timeout" => return value != "*",
        "Bash" => "description run_in_background dangerouslyDisableSandbox",
        "Read" => "offset limit pages",
        "Write" => "content",
        "Edit" => "old_string new_string replace_all",
        "Glob" | "Grep" => "pattern glob type output_mode multiline head_limit",
        "Task" => "subagent_type description prompt model name isolation run_in_background",
        "Skill" => "skill args",
        _ if in_list(ABSENT_TOOLS, tool) => "",
        _ => return !field.is_empty() && !field.contains(' '),
    };
    in_list(fields, field)
}

fn plain_scope(
    tool: &str,
    access: Option<Access>,
    text: &str,
    effect: Effect,
) -> WithWarning<RuleScope> {
    match (access, text.strip_prefix('!')) {
        (Some(_), Some(_)) if effect == Effect::Allow => {
            Err("allows nothing: ! works only in deny and ask rules".to_owned())
        }
        (Some(access), Some(text)) => PathPattern::parse(text, Effect::Allow)
            .map(|(pattern, warning)| (RuleScope::Exemption(access, pattern), warning)),
        (Some(access), None) => PathPattern::parse(text, effect)
            .map(|(pattern, warning)| (RuleScope::Path(access, pattern), warning)),
        _ if tool == "Bash" => Ok((RuleScope::Command(Wildcard::of_command(text)), None)),
        _ if tool == "Task" || tool == "Skill" => {
            Ok((RuleScope::Name(Wildcard::of_command(text)), None))
        }
        _ if in_list(ABSENT_TOOLS, tool) => Ok((RuleScope::All, None)),
        _ if effect == Effect::Allow => {
            Err(format!("allows nothing: {tool} takes no specifier; write {tool}"))
        }
        _ => Ok((RuleScope::All, Some(format!("covers all of {tool}, which takes no specifier")))),
    }
}
