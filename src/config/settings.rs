//! Parses `settings.json`: permissions, hooks, environment variables and feature toggles.

use std::collections::BTreeMap;
use std::path::Path;

use globset::Glob;

use super::diagnostics::{Diagnostics, Origin, unknown};
use super::files::{ConfigFiles, MAX_FILE_BYTES};
use super::hooks::HookSet;
use super::json::{self, Node, NodeValue};
use super::server_pattern::ServerPattern;
use crate::policy::{Effect, Mode, Rules};
use crate::problem::Problem;
use crate::text;

const KEYS: &[&str] = &[
    "permissions",
    "hooks",
    "env",
    "disableAllHooks",
    "disabledMcpjsonServers",
    "deniedMcpServers",
    "disableSkillShellExecution",
    "skillOverrides",
    "claudeMdExcludes",
];

/// Claude Code's keys for features that nano lacks, or configures only on the command line.
/// They are those of claude-agent-sdk 0.3.358.
const IRRELEVANT_KEYS: &str = include_str!("ignored_settings.txt");

const PERMISSION_KEYS: &[&str] = &["allow", "ask", "deny", "defaultMode", "additionalDirectories"];

/// The permissions, hooks and environment variables merged from any number of files.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The permission mode. Only a manifest or a task's `settings.json` can set it.
    pub mode: Option<Mode>,
    /// Whether a manifest or a task's `settings.json` has an allow list.
    pub has_allow_list: bool,
    pub rules: Rules,
    pub hooks: HookSet,
    pub env: BTreeMap<String, String>,
    pub warnings: Vec<String>,
    pub switches: FeatureToggles,
}

/// The settings that turn off hooks, MCP servers, skills or instruction files.
#[derive(Clone, Debug, Default)]
pub struct FeatureToggles {
    pub(super) hooks_off: Option<bool>,
    pub(super) servers_off: Vec<ServerPattern>,
    pub(super) skill_commands_off: Option<bool>,
    pub(super) skills: BTreeMap<String, SkillOverride>,
    pub(super) instructions_off: Vec<Glob>,
}

/// How much of a skill the model is offered, as set by `skillOverrides`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SkillOverride {
    On,
    NameOnly,
    Off,
}

impl Settings {
    /// Reads a task's own `settings.json`. `name` is what denials and warnings call it.
    pub fn of_task(path: &Path, name: &str) -> Result<Self, Problem> {
        let mut diagnostics = Diagnostics::new(name, Origin::Task);
        let mut settings = Self::parse(&text::read_file(path, MAX_FILE_BYTES)?, &mut diagnostics)
            .map_err(|problem| Problem { file: path.to_owned(), ..problem })?;
        settings.warnings = diagnostics.into_warnings();
        Ok(settings)
    }

    /// Reads the workspace's two settings files, and overrides them with `task`.
    pub(super) fn of_workspace(files: &mut ConfigFiles<'_>, task: &Self) -> Result<Self, Problem> {
        let mut settings = Self::default();
        for name in [".claude/settings.json", ".claude/settings.local.json"] {
            let Some(text) = files.read(name)? else { continue };
            let mut diagnostics = Diagnostics::new(name, Origin::Workspace);
            settings.merge(Self::parse(&text, &mut diagnostics)?);
            files.add_diagnostics(diagnostics);
        }
        // A workspace may switch off its own hooks, but not the task's.
        if task.switches.hooks_off.or(settings.switches.hooks_off) == Some(true) {
            settings.hooks = HookSet::default();
        }
        settings.merge(task.clone());
        if task.switches.hooks_off == Some(true) {
            settings.hooks = HookSet::default();
        }
        Ok(settings)
    }

    /// Adds the rules and hooks of `stronger`. Its mode and variables replace the current ones.
    pub fn merge(&mut self, stronger: Settings) {
        self.mode = stronger.mode.or(self.mode);
        self.has_allow_list |= stronger.has_allow_list;
        self.rules.extend(&stronger.rules);
        self.hooks.extend(stronger.hooks);
        self.env.extend(stronger.env);
        self.warnings.extend(stronger.warnings);
        let ours = &mut self.switches;
        let theirs = stronger.switches;
        ours.hooks_off = theirs.hooks_off.or(ours.hooks_off);
        ours.servers_off.extend(theirs.servers_off);
        ours.skill_commands_off = theirs.skill_commands_off.or(ours.skill_commands_off);
        ours.skills.extend(theirs.skills);
        ours.instructions_off.extend(theirs.instructions_off);
    }

    fn parse(text: &str, diagnostics: &mut Diagnostics) -> Result<Self, Problem> {
        let mut settings = Self::default();
        for (key, value) in json::parse(text, diagnostics)?.fields("the file", diagnostics)? {
            settings.add(key, value, diagnostics)?;
        }
        Ok(settings)
    }

    fn add(
        &mut self,
        key: &str,
        value: &Node,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Problem> {
        let name = format!("`{key}`");
        let switches = &mut self.switches;
        match key {
            "permissions" => {
                for (key, value) in value.fields(&name, diagnostics)? {
                    self.add_permission(key, value, diagnostics)?;
                }
            }
            "hooks" => self.hooks.extend(HookSet::parse(value, diagnostics)?),
            "env" => self.add_env(value, diagnostics)?,
            "disableAllHooks" => switches.hooks_off = Some(value.flag(&name, diagnostics)?),
            "disabledMcpjsonServers" => {
                let names = value.arguments(&name, diagnostics)?;
                switches.servers_off.extend(names.into_iter().map(ServerPattern::Name));
            }
            "deniedMcpServers" => {
                for entry in value.items(&name, diagnostics)? {
                    switches.servers_off.extend(ServerPattern::parse(entry, diagnostics)?);
                }
            }
            "disableSkillShellExecution" => {
                switches.skill_commands_off = Some(value.flag(&name, diagnostics)?);
            }
            "skillOverrides" => switches.add_skill_overrides(value, diagnostics)?,
            "claudeMdExcludes" => {
                for pattern in value.arguments(&name, diagnostics)? {
                    match super::instructions::glob(&pattern) {
                        Ok(glob) => switches.instructions_off.push(glob),
                        Err(why) => diagnostics.warn(value.line, why),
                    }
                }
            }
            "mcpServers" => {
                diagnostics.warn(value.line, "`mcpServers` is ignored here; move it to .mcp.json");
            }
            "model" => {
                diagnostics.warn(value.line, "`model` is ignored; choose the model with --model");
            }
            "allow" | "ask" | "deny" => {
                diagnostics.invalid_restriction(
                    value.line,
                    format!("{name} belongs inside `permissions`"),
                )?;
            }
            _ if IRRELEVANT_KEYS.split_whitespace().any(|known| known == key) => {}
            _ if is_misspelled_restriction_key(key) => {
                diagnostics.invalid_restriction(value.line, unknown("key", key, KEYS))?;
            }
            _ => diagnostics.unknown_key(value.line, key, KEYS)?,
        }
        Ok(())
    }

    fn add_permission(
        &mut self,
        key: &str,
        value: &Node,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Problem> {
        match key {
            "allow" => {
                self.has_allow_list |= diagnostics.origin == Origin::Task;
                self.add_rules(Effect::Allow, key, value, diagnostics)?;
            }
            "ask" => self.add_rules(Effect::Ask, key, value, diagnostics)?,
            "deny" => self.add_rules(Effect::Deny, key, value, diagnostics)?,
            "defaultMode" => self.mode = mode(value, diagnostics)?,
            "additionalDirectories" => {
                if !value.items("`additionalDirectories`", diagnostics)?.is_empty() {
                    let message = "`additionalDirectories` is ignored; see --allow-read";
                    diagnostics.warn(value.line, message);
                }
            }
            "disableBypassPermissionsMode" => {
                let message = "`disableBypassPermissionsMode` is ignored; state a mode in the task";
                diagnostics.warn(value.line, message);
            }
            "disableAutoMode"
            | "denyInsteadOfPrompting"
            | "blockReadsExemptPaths"
            | "workingDirectoriesAsGiven"
            | "workingDirectoriesExclude"
            | "webFetchAllowRulesSkipAsk"
            | "blockReadsOutsideWorkingDirectories"
            | "blockWritesOutsideWorkingDirectories" => {}
            _ => {
                diagnostics.invalid_restriction(
                    value.line,
                    unknown("permissions key", key, PERMISSION_KEYS),
                )?;
            }
        }
        Ok(())
    }

    fn add_rules(
        &mut self,
        effect: Effect,
        key: &str,
        list: &Node,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Problem> {
        for item in list.items(&format!("`{key}`"), diagnostics)? {
            let added = match &item.kind {
                // People keep notes in these lists, since Claude Code allows no comments.
                NodeValue::String(note) if note.trim_start().starts_with("//") => continue,
                NodeValue::String(rule) => {
                    if let Some(space) = rule.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
                        let space = space.escape_unicode();
                        let message = format!("a rule holds {space}, which matches no plain space");
                        diagnostics.warn(item.line, message);
                    }
                    self.rules.add(effect, rule, &diagnostics.file)
                }
                _ => Err(item
                    .mismatch(&format!("a rule in `{key}`"), "a string", diagnostics)
                    .message),
            };
            match added {
                Ok(None) => {}
                Ok(Some(warning)) => diagnostics.warn(item.line, warning),
                Err(why) if effect == Effect::Allow => {
                    diagnostics.warn(item.line, format!("{why}; it is ignored"));
                }
                Err(why) => diagnostics.invalid_restriction(item.line, why)?,
            }
        }
        Ok(())
    }

    fn add_env(&mut self, env: &Node, diagnostics: &mut Diagnostics) -> Result<(), Problem> {
        for (name, value) in env.pairs("`env`", diagnostics)? {
            if value.contains("${") || value.contains("$PATH") || value.contains("$HOME") {
                let name = text::one_line(&name, 80);
                let message = format!("`{name}` in `env` is taken as written: `$` expands nothing");
                diagnostics.warn(env.line, message);
            }
            self.env.insert(name, value);
        }
        Ok(())
    }
}

impl FeatureToggles {
    fn add_skill_overrides(
        &mut self,
        overrides: &Node,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Problem> {
        for (skill, value) in overrides.fields("`skillOverrides`", diagnostics)? {
            let state = match value.text("a value of `skillOverrides`", diagnostics)? {
                "on" => SkillOverride::On,
                "name-only" => SkillOverride::NameOnly,
                "off" | "user-invocable-only" => SkillOverride::Off,
                other => {
                    let known = ["on", "name-only", "user-invocable-only", "off"];
                    diagnostics.invalid_restriction(
                        value.line,
                        unknown("skill override", other, &known),
                    )?;
                    continue;
                }
            };
            self.skills.insert(skill.to_owned(), state);
        }
        Ok(())
    }
}

/// Whether a key is `permissions` or `hooks` with at most one typing mistake.
fn is_misspelled_restriction_key(key: &str) -> bool {
    let close = |word| strsim::damerau_levenshtein(&key.to_lowercase(), word) <= 1;
    key.len() < 20 && ["permissions", "hooks"].into_iter().any(close)
}

fn mode(value: &Node, diagnostics: &mut Diagnostics) -> Result<Option<Mode>, Problem> {
    let name = value.text("`defaultMode`", diagnostics)?;
    let mode = serde_json::from_value(name.into()).ok();
    if diagnostics.origin == Origin::Workspace {
        // Warn only if the ignored mode is stricter than the one that the agent may get.
        if matches!(mode, Some(Mode::Default | Mode::Plan | Mode::DontAsk)) {
            let message = "a workspace does not set the mode; state `permissions.mode` in the task";
            diagnostics.warn(value.line, message);
        }
        return Ok(None);
    }
    let known = ["default", "acceptEdits", "plan", "dontAsk", "bypassPermissions"];
    mode.map(Some).ok_or_else(|| {
        let message = format!("{}; use one of {}", unknown("mode", name, &[]), known.join(", "));
        diagnostics.problem(value.line, message)
    })
}
