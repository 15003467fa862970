//! Claude Code's rule grammar: `Tool` or `Tool(specifier)`.

use std::fmt;

use serde_json::Value;

use super::path::PathPattern;
use super::wildcard::Wildcard;
use super::{Access, Effect, lists};
use crate::text;

const TOOLS: &str = "Bash Read Write Edit Glob Grep LS RunTests TodoWrite Task Agent Skill";
/// Claude Code's other tools. Shared settings name them, and there is nothing to warn of.
const ABSENT_TOOLS: &str = "WebFetch WebSearch MultiEdit NotebookEdit NotebookRead SlashCommand \
    TodoRead BashOutput KillShell KillBash PowerShell AskUserQuestion EnterPlanMode ExitPlanMode \
    EnterWorktree ExitWorktree LSP Monitor ToolSearch TaskCreate TaskGet TaskList TaskUpdate \
    TaskOutput TaskStop CronCreate CronDelete CronList SendMessage ListMcpResourcesTool \
    ReadMcpResourceTool";

#[derive(Clone, Debug)]
pub struct Rule {
    pub effect: Effect,
    pub source: String,
    pub scope: Scope,
    text: String,
    tool: Wildcard,
}

/// Which calls of its tool a rule is about.
#[derive(Clone, Debug)]
pub enum Scope {
    All,
    Command(Wildcard),
    Path(Access, PathPattern),
    /// `!pattern`: lifts earlier rules of the same list.
    Exemption(Access, PathPattern),
    /// A subagent type, or a skill with its arguments.
    Name(Wildcard),
    Field(String, Wildcard),
}

type Warned<T> = Result<(T, Option<String>), String>;

impl Rule {
    pub fn parse(effect: Effect, text: &str, source: &str) -> Warned<Self> {
        let text = text.trim();
        let about = |message: String| format!("the rule `{}` {message}", text::one_line(text, 120));
        let (name, specifier, misspelt) = split(text, effect).map_err(about)?;
        let name = if name == "Agent" { "Task" } else { name };
        let unknown = check_name(name, effect).map_err(about)?;
        let (scope, doubt) = scope(name, specifier, effect)
            .map_err(|fault| about(unknown.clone().unwrap_or(fault)))?;
        let tool = match name.strip_prefix("mcp__") {
            Some(server) if !server.contains("__") && !server.ends_with('*') => {
                Wildcard::new(&format!("{}__*", mcp_name(name)))
            }
            Some(_) => Wildcard::new(&mcp_name(name)),
            None => Wildcard::new(name),
        };
        let rule = Self { effect, source: source.to_owned(), scope, text: text.to_owned(), tool };
        Ok((rule, unknown.or(misspelt).or(doubt).map(about)))
    }

    /// Whether the rule is about this tool, whatever the input. `Edit` is about Write too.
    pub fn is_about(&self, tool: &str) -> bool {
        let also = match tool {
            "Write" => "Edit",
            "Agent" => "Task",
            _ => tool,
        };
        self.tool.matches(tool) || self.tool.matches(also)
    }

    pub fn covers_all_of(&self, tool: &str) -> bool {
        matches!(self.scope, Scope::All) && self.is_about(tool)
    }

    /// Whether it matches by what the input states. Paths and commands are tested elsewhere.
    pub fn matches_input(&self, tool: &str, input: &Value) -> bool {
        let field = |name: &str| input[name].as_str().map(str::trim).filter(|v| !v.is_empty());
        self.is_about(tool)
            && match &self.scope {
                Scope::All => true,
                Scope::Name(pattern) if tool == "Skill" => {
                    let skill = field("skill").unwrap_or_default().trim_start_matches('/');
                    pattern.matches(skill)
                        || field("args").is_some_and(|it| pattern.matches(&format!("{skill} {it}")))
                }
                Scope::Name(pattern) => {
                    pattern.matches(field("subagent_type").unwrap_or("general-purpose"))
                }
                Scope::Field(name, pattern) => match &input[name] {
                    Value::String(value) => pattern.matches(value),
                    value @ (Value::Bool(_) | Value::Number(_)) => {
                        pattern.matches(&value.to_string())
                    }
                    _ => false,
                },
                Scope::Command(_) | Scope::Path(..) | Scope::Exemption(..) => false,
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

/// The tool's name, the specifier (empty if there is none), and a warning.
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
    if name.starts_with("mcp__") || lists(TOOLS, name) || lists(ABSENT_TOOLS, name) {
        return Ok(None);
    }
    let hint = text::nearest(name, TOOLS.split(' ')).map(|tool| format!("; did you mean {tool}?"));
    Ok(Some(format!("names no tool, so it never matches{}", hint.unwrap_or_default())))
}

/// As MCP tools are offered to the model.
fn mcp_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_-*".contains(c), "_")
}

fn scope(tool: &str, specifier: &str, effect: Effect) -> Warned<Scope> {
    let access = match tool {
        "Read" | "Glob" | "Grep" | "LS" => Some(Access::Read),
        "Edit" | "Write" | "MultiEdit" | "NotebookEdit" => Some(Access::Edit),
        _ => None,
    };
    if specifier.is_empty() || specifier == "*" && access.is_none() {
        return Ok((Scope::All, None));
    }
    if let Some((field, value)) = specifier.split_once(':') {
        let value = value.trim_start();
        let is_main = match tool {
            "Bash" => field == "command" && value != "*",
            _ => access.is_some() && lists("file_path path", field),
        };
        if effect == Effect::Allow && (is_main || is_field(tool, field, value)) {
            return Err("allows nothing: only deny and ask rules can test a field".to_owned());
        } else if is_main {
            let warning = format!("is taken to mean {tool}({value}); write that");
            return Ok((plain_scope(tool, access, value, effect)?.0, Some(warning)));
        } else if is_field(tool, field, value) {
            return Ok((Scope::Field(field.to_owned(), Wildcard::new(value)), None));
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
        _ if lists(ABSENT_TOOLS, tool) => "",
        _ => return !field.is_empty() && !field.contains(' '),
    };
    lists(fields, field)
}

fn plain_scope(tool: &str, access: Option<Access>, text: &str, effect: Effect) -> Warned<Scope> {
    match (access, text.strip_prefix('!')) {
        (Some(_), Some(_)) if effect == Effect::Allow => {
            Err("allows nothing: ! works only in deny and ask rules".to_owned())
        }
        (Some(access), Some(text)) => PathPattern::parse(text, Effect::Allow)
            .map(|(pattern, warning)| (Scope::Exemption(access, pattern), warning)),
        (Some(access), None) => PathPattern::parse(text, effect)
            .map(|(pattern, warning)| (Scope::Path(access, pattern), warning)),
        _ if tool == "Bash" => Ok((Scope::Command(Wildcard::of_command(text)), None)),
        _ if tool == "Task" || tool == "Skill" => {
            Ok((Scope::Name(Wildcard::of_command(text)), None))
        }
        _ if lists(ABSENT_TOOLS, tool) => Ok((Scope::All, None)),
        _ if effect == Effect::Allow => {
            Err(format!("allows nothing: {tool} takes no specifier; write {tool}"))
        }
        _ => Ok((Scope::All, Some(format!("covers all of {tool}, which takes no specifier")))),
    }
}
