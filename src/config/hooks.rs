//! Parses the `hooks` of a settings file or a manifest, which say what command runs on each event.

use std::fmt;
use std::time::Duration;

use super::diagnostics::{Diagnostics, Origin, unknown};
use super::json::{Node, NodeValue};
use super::matcher::Matcher;
use crate::policy::{Call, Condition};
use crate::problem::Problem;
use crate::text;

const MAX_HANDLERS: usize = 256;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

/// Claude Code's events for things that do not happen in nano.
const IRRELEVANT_EVENTS: &str = "Notification Setup UserPromptExpansion Interrupt PreModelSwitch \
    PostModelSwitch TeammateIdle TaskCreated TaskCompleted Elicitation ElicitationResult \
    ConfigChange WorktreeCreate WorktreeRemove DirectoryAdded MessageDisplay";

/// Claude Code's events that could have changed a run, and that nano does not fire.
const MISSING_EVENTS: &str = "PermissionRequest PermissionDenied PostToolBatch PostCompact \
    StopFailure InstructionsLoaded CwdChanged FileChanged PreSkillShellCommand";

const HANDLER_KEYS: &[&str] = &["type", "command", "args", "timeout", "if", "onFailure", "async"];

/// A point in an agent's session at which hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    Stop,
    SubagentStart,
    SubagentStop,
    PreCompact,
    SessionEnd,
}

const EVENTS: [(&str, HookEvent); 10] = [
    ("SessionStart", HookEvent::SessionStart),
    ("UserPromptSubmit", HookEvent::UserPromptSubmit),
    ("PreToolUse", HookEvent::PreToolUse),
    ("PostToolUse", HookEvent::PostToolUse),
    ("PostToolUseFailure", HookEvent::PostToolUseFailure),
    ("Stop", HookEvent::Stop),
    ("SubagentStart", HookEvent::SubagentStart),
    ("SubagentStop", HookEvent::SubagentStop),
    ("PreCompact", HookEvent::PreCompact),
    ("SessionEnd", HookEvent::SessionEnd),
];

impl HookEvent {
    fn is_tool_event(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse | Self::PostToolUseFailure)
    }

    fn timeout(self, stated_seconds: Option<f64>) -> Duration {
        let (default, max) = match self {
            Self::UserPromptSubmit => (30.0, MAX_TIMEOUT_SECONDS),
            Self::SessionEnd => (1.5, 60.0),
            _ => (600.0, MAX_TIMEOUT_SECONDS),
        };
        Duration::from_secs_f64(stated_seconds.unwrap_or(default).min(max))
    }
}

impl fmt::Display for HookEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// One hook: a command and the event that it runs on.
#[derive(Clone, Debug)]
pub struct Handler {
    pub event: HookEvent,
    pub command: String,
    /// If set, `command` is a program that is started with these arguments and without a shell.
    pub args: Option<Vec<String>>,
    pub timeout: Duration,
    /// `onFailure: block`: a crash, a time-out or bad JSON counts as exit 2.
    pub blocks_on_failure: bool,
    /// `async`: the hook's result does not affect the run.
    pub advisory: bool,
    /// The file that defines the hook.
    pub source: String,
    matcher: Matcher,
    condition: Option<Condition>,
}

/// The hooks of all events, in the order that they were defined.
#[derive(Clone, Debug, Default)]
pub struct HookSet(Vec<Handler>);

impl HookSet {
    /// Parses a manifest's `hooks`, where an unknown event or key is an error. Also gives warnings.
    pub fn of_manifest(
        hooks: &serde_json::Value,
        name: &str,
    ) -> Result<(Self, Vec<String>), String> {
        if hooks.is_null() {
            return Ok(Default::default());
        }
        let mut diagnostics = Diagnostics::new(name, Origin::Manifest);
        let set = Self::parse(&Node::of_value(hooks), &mut diagnostics).map_err(|it| it.message)?;
        Ok((set, diagnostics.into_warnings()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Handler> {
        self.0.iter()
    }

    /// The handlers of an event, each with an index that is unique in this set.
    pub fn on(&self, event: HookEvent) -> impl Iterator<Item = (usize, &Handler)> {
        self.0.iter().enumerate().filter(move |(_, handler)| handler.event == event)
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(super) fn parse(hooks: &Node, diagnostics: &mut Diagnostics) -> Result<Self, Problem> {
        let mut set = Self::default();
        for (name, groups) in hooks.fields("`hooks`", diagnostics)? {
            let among = |events: &str| events.split(' ').any(|event| event == name);
            if let Some((_, event)) = EVENTS.iter().find(|(known, _)| *known == name) {
                for group in groups.items(&format!("`{name}`"), diagnostics)? {
                    set.add_group(*event, group, diagnostics)?;
                }
            } else if among(MISSING_EVENTS)
                || among(IRRELEVANT_EVENTS) && diagnostics.origin == Origin::Manifest
            {
                diagnostics
                    .warn(groups.line, format!("nano does not fire {name}; its hooks never run"));
            } else if !among(IRRELEVANT_EVENTS) {
                let known = EVENTS.map(|(name, _)| name);
                diagnostics
                    .invalid_restriction(groups.line, unknown("hook event", name, &known))?;
            }
        }
        Ok(set)
    }

    fn add_group(
        &mut self,
        event: HookEvent,
        group: &Node,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Problem> {
        let shape = r#"{"matcher": "...", "hooks": [{"type": "command", "command": "..."}]}"#;
        let malformed =
            diagnostics.problem(group.line, format!("write each {event} entry as {shape}"));
        let fields = group.fields("", diagnostics).map_err(|_| malformed.clone())?;
        if !fields.iter().any(|(key, _)| *key == "hooks") {
            return Err(malformed);
        }
        let mut matcher = Matcher::All;
        let mut handlers = Vec::new();
        for (key, value) in fields {
            match key {
                "hooks" => handlers.extend(value.items("`hooks`", diagnostics)?),
                "matcher" if matches!(event, HookEvent::UserPromptSubmit | HookEvent::Stop) => {}
                "matcher" => {
                    let pattern = value.text("`matcher`", diagnostics)?;
                    matcher = match Matcher::parse(pattern) {
                        Ok(matcher) => matcher,
                        Err(why) => {
                            let pattern = text::one_line(pattern, 80);
                            let why = format!("the {event} matcher `{pattern}` is invalid: {why}");
                            return diagnostics.invalid_restriction(value.line, why);
                        }
                    };
                    if let Some(warning) = matcher.typo_warning().filter(|_| event.is_tool_event())
                    {
                        diagnostics.warn(value.line, warning);
                    }
                }
                "description" => {}
                _ => diagnostics.unknown_key(value.line, key, &["matcher", "hooks"])?,
            }
        }
        for handler in handlers {
            self.0.extend(Handler::parse(event, &matcher, handler, diagnostics)?);
            if self.0.len() > MAX_HANDLERS {
                let message = format!("has more than {MAX_HANDLERS} hooks; join some in a script");
                return Err(diagnostics.problem(handler.line, message));
            }
        }
        Ok(())
    }
}

impl Handler {
    /// Whether the hook should run. `subject` is the name that the matcher tests, and `call` is the
    /// tool call, if there is one.
    pub fn applies(&self, subject: &str, call: Option<&Call<'_>>) -> bool {
        let meets = |condition: &Condition| call.is_some_and(|call| condition.matches(call));
        self.matcher.matches(subject) && self.condition.as_ref().is_none_or(meets)
    }

    /// Whether the two handlers do the same thing, so that only one needs to run.
    pub fn repeats(&self, other: &Self) -> bool {
        (&self.command, &self.args, self.blocks_on_failure, self.advisory)
            == (&other.command, &other.args, other.blocks_on_failure, other.advisory)
    }

    /// Returns `None`, and adds a warning, for a handler that cannot run.
    fn parse(
        event: HookEvent,
        matcher: &Matcher,
        node: &Node,
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Self>, Problem> {
        let fields = node.fields(&format!("a {event} hook"), diagnostics)?;
        if let Some((_, kind)) = fields.iter().rfind(|(key, _)| *key == "type")
            && !is_command_type(event, kind, diagnostics)?
        {
            return Ok(None);
        }
        let mut handler = Self {
            event,
            command: String::new(),
            args: None,
            timeout: event.timeout(None),
            blocks_on_failure: false,
            advisory: false,
            source: diagnostics.file.clone(),
            matcher: matcher.clone(),
            condition: None,
        };
        for (key, value) in fields {
            let name = format!("a hook's `{key}`");
            match key {
                "command" => handler.command = value.argument(&name, diagnostics)?,
                "args" => handler.args = Some(value.arguments(&name, diagnostics)?),
                "timeout" => {
                    handler.timeout = event.timeout(Some(value.positive(&name, diagnostics)?))
                }
                "async" | "asyncRewake" => handler.advisory |= value.flag(&name, diagnostics)?,
                "onFailure" => match value.text(&name, diagnostics)? {
                    choice @ ("block" | "continue") => {
                        handler.blocks_on_failure = choice == "block"
                    }
                    _ => {
                        let message = format!("{name} must be `block` or `continue`");
                        return Err(diagnostics.problem(value.line, message));
                    }
                },
                "if" if !event.is_tool_event() => {
                    diagnostics.warn(value.line, format!("a {event} hook with `if` never runs"));
                    return Ok(None);
                }
                "if" => match Condition::parse(value.text(&name, diagnostics)?) {
                    Ok(condition) => handler.condition = Some(condition),
                    Err(why) => {
                        let why = format!("a {event} hook's `if` is not understood: {why}");
                        return diagnostics.invalid_restriction(value.line, why).map(|()| None);
                    }
                },
                "shell" if matches!(&value.kind, NodeValue::String(it) if it == "powershell") => {
                    diagnostics
                        .warn(value.line, format!("a {event} hook for PowerShell never runs"));
                    return Ok(None);
                }
                "type" | "shell" | "statusMessage" | "once" | "description" => {}
                _ => diagnostics.unknown_key(value.line, key, HANDLER_KEYS)?,
            }
        }
        if handler.command.trim().is_empty() {
            return Err(diagnostics.problem(node.line, format!("a {event} hook needs a `command`")));
        }
        if handler.command.contains("CLAUDE_TOOL_") {
            let message = "no $CLAUDE_TOOL_* variable is set; a hook reads the call from stdin";
            diagnostics.warn(node.line, message);
        }
        let in_home = |home| handler.command.contains(&format!("{home}/.claude/"));
        if ["~", "$HOME", "${HOME}"].into_iter().any(in_home) {
            let message =
                "this hook uses ~/.claude, and a task has a HOME of its own; move the script";
            diagnostics.warn(node.line, message);
        }
        Ok(Some(handler))
    }
}

fn is_command_type(
    event: HookEvent,
    kind: &Node,
    diagnostics: &mut Diagnostics,
) -> Result<bool, Problem> {
    match kind.text("a hook's `type`", diagnostics)? {
        "command" => return Ok(true),
        name @ ("http" | "mcp_tool" | "prompt" | "agent") => {
            let message = format!("a {event} hook of type `{name}` is skipped: only commands run");
            diagnostics.warn(kind.line, message);
        }
        other => {
            diagnostics.invalid_restriction(kind.line, unknown("hook type", other, &["command"]))?
        }
    }
    Ok(false)
}
