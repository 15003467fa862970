//! `settings.json`: permissions, hooks, environment, and the switches for the other files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use globset::Glob;

use super::files::{FILE_LIMIT, Files};
use super::hooks::HookSet;
use super::json::{self, Kind, Node};
use super::notes::{Notes, Origin, unknown};
use crate::policy::{Effect, Mode, Rules};
use crate::problem::Problem;
use crate::text;

const KEYS: &[&str] = &[
    "permissions",
    "hooks",
    "env",
    "disableAllHooks",
    "disabledMcpjsonServers",
    "disableSkillShellExecution",
    "skillOverrides",
    "claudeMdExcludes",
];

/// Claude Code's keys for what nano does not have, or takes from the command line alone.
const IRRELEVANT_KEYS: &str = "$schema agent allowedHttpHookUrls allowedMcpServers \
    alwaysThinkingEnabled apiKeyHelper attribution autoCompactEnabled autoMemoryDirectory \
    autoMemoryEnabled autoMode autoUpdates autoUpdatesChannel availableModels awsAuthRefresh \
    awsCredentialExport cleanupPeriodDays companyAnnouncements defaultShell disableAutoMode \
    editorMode effortLevel enableAllProjectMcpServers enabledMcpjsonServers enabledPlugins \
    extraKnownMarketplaces fallbackModel fastMode feedbackSurveyRate fileSuggestion \
    forceLoginMethod forceLoginOrgUUID httpHookAllowedEnvVars includeCoAuthoredBy \
    includeGitInstructions language model modelOverrides otelHeadersHelper outputStyle \
    plansDirectory pluginConfigs preferredNotifChannel prefersReducedMotion \
    promptSuggestionEnabled respectGitignore sandbox showThinkingSummaries showTurnDuration \
    skipDangerousModePermissionPrompt skipWebFetchPreflight spinnerTipsEnabled \
    spinnerTipsOverride spinnerVerbs statusLine strictKnownMarketplaces subagentStatusLine \
    teammateMode terminalProgressBarEnabled theme verbose voiceEnabled worktree";

const PERMISSION_KEYS: &[&str] = &["allow", "ask", "deny", "defaultMode", "additionalDirectories"];

/// Permissions, hooks and environment from any number of files.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Only a manifest and a task's `settings.json` state one.
    pub mode: Option<Mode>,
    /// Whether a manifest or a task's `settings.json` has an allow list.
    pub has_allow_list: bool,
    pub rules: Rules,
    pub hooks: HookSet,
    pub env: BTreeMap<String, String>,
    pub warnings: Vec<String>,
    pub switches: Switches,
}

/// What a settings file turns off in the rest of the configuration.
#[derive(Clone, Debug, Default)]
pub struct Switches {
    pub(super) hooks_off: Option<bool>,
    pub(super) servers_off: BTreeSet<String>,
    pub(super) skill_commands_off: Option<bool>,
    pub(super) skills: BTreeMap<String, SkillOverride>,
    pub(super) instructions_off: Vec<Glob>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SkillOverride {
    On,
    NameOnly,
    Off,
}

impl Settings {
    /// Reads a task's own `settings.json`. `name` is what denials and warnings call it.
    pub fn of_task(path: &Path, name: &str) -> Result<Self, Problem> {
        let mut notes = Notes::new(name, Origin::Task);
        let mut settings = Self::parse(&text::read_file(path, FILE_LIMIT)?, &mut notes)
            .map_err(|problem| Problem { file: path.to_owned(), ..problem })?;
        settings.warnings = notes.into_warnings();
        Ok(settings)
    }

    /// The workspace's two files, with `task` over them.
    pub(super) fn of_workspace(files: &mut Files<'_>, task: &Self) -> Result<Self, Problem> {
        let mut settings = Self::default();
        for name in [".claude/settings.json", ".claude/settings.local.json"] {
            let Some(text) = files.read(name)? else { continue };
            let mut notes = Notes::new(name, Origin::Workspace);
            settings.merge(Self::parse(&text, &mut notes)?);
            files.add_notes(notes);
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

    /// Rules and hooks add up; `stronger` wins on the mode and on each variable.
    pub fn merge(&mut self, stronger: Settings) {
        self.mode = stronger.mode.or(self.mode);
        self.has_allow_list |= stronger.has_allow_list;
        self.rules.extend(&stronger.rules);
        self.hooks.extend(stronger.hooks);
        self.env.extend(stronger.env);
        self.warnings.extend(stronger.warnings);
        let (ours, theirs) = (&mut self.switches, stronger.switches);
        ours.hooks_off = theirs.hooks_off.or(ours.hooks_off);
        ours.servers_off.extend(theirs.servers_off);
        ours.skill_commands_off = theirs.skill_commands_off.or(ours.skill_commands_off);
        ours.skills.extend(theirs.skills);
        ours.instructions_off.extend(theirs.instructions_off);
    }

    fn parse(text: &str, notes: &mut Notes) -> Result<Self, Problem> {
        let mut settings = Self::default();
        for (key, value) in json::parse(text, notes)?.fields("the file", notes)? {
            settings.add(key, value, notes)?;
        }
        Ok(settings)
    }

    fn add(&mut self, key: &str, value: &Node, notes: &mut Notes) -> Result<(), Problem> {
        let name = format!("`{key}`");
        let switches = &mut self.switches;
        match key {
            "permissions" => {
                for (key, value) in value.fields(&name, notes)? {
                    self.add_permission(key, value, notes)?;
                }
            }
            "hooks" => self.hooks.extend(HookSet::parse(value, notes)?),
            "env" => self.add_env(value, notes)?,
            "disableAllHooks" => switches.hooks_off = Some(value.flag(&name, notes)?),
            "disabledMcpjsonServers" => switches.servers_off.extend(value.arguments(&name, notes)?),
            "disableSkillShellExecution" => {
                switches.skill_commands_off = Some(value.flag(&name, notes)?);
            }
            "skillOverrides" => switches.add_skill_overrides(value, notes)?,
            "claudeMdExcludes" => {
                for pattern in value.arguments(&name, notes)? {
                    match super::instructions::glob(&pattern) {
                        Ok(glob) => switches.instructions_off.push(glob),
                        Err(why) => notes.warn(value.line, why),
                    }
                }
            }
            "mcpServers" => {
                notes.warn(value.line, "`mcpServers` is ignored here; move it to .mcp.json");
            }
            "allow" | "ask" | "deny" => {
                notes.lost_guard(value.line, format!("{name} belongs inside `permissions`"))?;
            }
            _ if IRRELEVANT_KEYS.split(' ').any(|known| known == key) => {}
            _ if is_slip_for_guard(key) => {
                notes.lost_guard(value.line, unknown("key", key, KEYS))?;
            }
            _ => notes.unknown_key(value.line, key, KEYS)?,
        }
        Ok(())
    }

    fn add_permission(
        &mut self,
        key: &str,
        value: &Node,
        notes: &mut Notes,
    ) -> Result<(), Problem> {
        match key {
            "allow" => {
                self.has_allow_list |= notes.origin == Origin::Task;
                self.add_rules(Effect::Allow, key, value, notes)?;
            }
            "ask" => self.add_rules(Effect::Ask, key, value, notes)?,
            "deny" => self.add_rules(Effect::Deny, key, value, notes)?,
            "defaultMode" => self.mode = mode(value, notes)?,
            "additionalDirectories" => {
                if !value.items("`additionalDirectories`", notes)?.is_empty() {
                    let message = "`additionalDirectories` is ignored; see --allow-read";
                    notes.warn(value.line, message);
                }
            }
            "disableBypassPermissionsMode" => {
                let message = "`disableBypassPermissionsMode` is ignored; state a mode in the task";
                notes.warn(value.line, message);
            }
            "disableAutoMode"
            | "denyInsteadOfPrompting"
            | "blockReadsOutsideWorkingDirectories"
            | "blockWritesOutsideWorkingDirectories" => {}
            _ => {
                notes.lost_guard(value.line, unknown("permissions key", key, PERMISSION_KEYS))?;
            }
        }
        Ok(())
    }

    fn add_rules(
        &mut self,
        effect: Effect,
        key: &str,
        list: &Node,
        notes: &mut Notes,
    ) -> Result<(), Problem> {
        for item in list.items(&format!("`{key}`"), notes)? {
            let added = match &item.kind {
                // People keep notes in these lists, since Claude Code allows no comments.
                Kind::String(note) if note.trim_start().starts_with("//") => continue,
                Kind::String(rule) => {
                    if let Some(space) = rule.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
                        let space = space.escape_unicode();
                        let message = format!("a rule holds {space}, which matches no plain space");
                        notes.warn(item.line, message);
                    }
                    self.rules.add(effect, rule, &notes.file)
                }
                _ => Err(item.mismatch(&format!("a rule in `{key}`"), "a string", notes).message),
            };
            match added {
                Ok(None) => {}
                Ok(Some(warning)) => notes.warn(item.line, warning),
                Err(why) if effect == Effect::Allow => {
                    notes.warn(item.line, format!("{why}; it is ignored"));
                }
                Err(why) => notes.lost_guard(item.line, why)?,
            }
        }
        Ok(())
    }

    fn add_env(&mut self, env: &Node, notes: &mut Notes) -> Result<(), Problem> {
        for (name, value) in env.pairs("`env`", notes)? {
            if value.contains("${") || value.contains("$PATH") || value.contains("$HOME") {
                let name = text::one_line(&name, 80);
                let message = format!("`{name}` in `env` is taken as written: `$` expands nothing");
                notes.warn(env.line, message);
            }
            self.env.insert(name, value);
        }
        Ok(())
    }
}

impl Switches {
    fn add_skill_overrides(&mut self, overrides: &Node, notes: &mut Notes) -> Result<(), Problem> {
        for (skill, value) in overrides.fields("`skillOverrides`", notes)? {
            let state = match value.text("a value of `skillOverrides`", notes)? {
                "on" => SkillOverride::On,
                "name-only" => SkillOverride::NameOnly,
                "off" | "user-invocable-only" => SkillOverride::Off,
                other => {
                    let known = ["on", "name-only", "user-invocable-only", "off"];
                    notes.lost_guard(value.line, unknown("skill override", other, &known))?;
                    continue;
                }
            };
            self.skills.insert(skill.to_owned(), state);
        }
        Ok(())
    }
}

fn is_slip_for_guard(key: &str) -> bool {
    let close = |word| strsim::damerau_levenshtein(&key.to_lowercase(), word) <= 1;
    key.len() < 20 && ["permissions", "hooks"].into_iter().any(close)
}

fn mode(value: &Node, notes: &mut Notes) -> Result<Option<Mode>, Problem> {
    let name = value.text("`defaultMode`", notes)?;
    let mode = serde_json::from_value(name.into()).ok();
    if notes.origin == Origin::Workspace {
        // Only one who asked for less than the agent may get needs to hear of it.
        if matches!(mode, Some(Mode::Default | Mode::Plan | Mode::DontAsk)) {
            let message = "a workspace does not set the mode; state `permissions.mode` in the task";
            notes.warn(value.line, message);
        }
        return Ok(None);
    }
    let known = ["default", "acceptEdits", "plan", "dontAsk", "bypassPermissions"];
    mode.map(Some).ok_or_else(|| {
        let message = format!("{}; use one of {}", unknown("mode", name, &[]), known.join(", "));
        notes.problem(value.line, message)
    })
}
