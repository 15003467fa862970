//! Decides an external agent's calls with the policy that the built-in agent has.

use std::time::Duration;

use super::tools::Action;
use crate::agent::DenyAll;
use crate::external::config::ExternalConfig;
use crate::hooks::HookResponse;
use crate::policy::{Call, Decision, Mode, PathResolver, Policy, absolute, below};
use crate::sandbox::{Sandbox, WORKSPACE};
use crate::tools::{self, Toolbox};

/// The policy of a trial, and the workspace whose paths it resolves.
pub(super) struct Permissions<'a> {
    policy: Policy,
    files: Toolbox<'a>,
    sandbox: &'a Sandbox,
}

/// The workspace as seen from the agent's working folder.
pub(super) struct CallPathResolver<'a> {
    files: &'a Toolbox<'a>,
    cwd: &'a str,
}

impl PathResolver for CallPathResolver<'_> {
    fn cwd(&self) -> String {
        self.cwd.to_owned()
    }

    fn resolve(&self, path: &str) -> String {
        self.files.resolve(path)
    }

    fn names(&self, folder: &str) -> Vec<String> {
        self.files.names(folder)
    }
}

impl Action {
    pub fn as_call<'a>(&'a self, place: &'a CallPathResolver<'_>) -> Call<'a> {
        Call { tool: &self.tool, input: &self.input, hook_allows: false, place }
    }
}

impl<'a> Permissions<'a> {
    pub fn new(config: &ExternalConfig<'a>) -> Self {
        let ExternalConfig { workspace, sandbox, read_only, project, mode, .. } = *config;
        let files = Toolbox::new(tools::Context {
            workspace,
            sandbox,
            test: None,
            command_timeout: Duration::ZERO,
            read_only,
            env_file: None,
        });
        Self { policy: Policy { mode, rules: project.settings.rules.clone() }, files, sandbox }
    }

    pub fn resolver<'b>(&'b self, cwd: Option<&'b str>) -> CallPathResolver<'b> {
        CallPathResolver {
            files: &self.files,
            cwd: cwd.filter(|it| it.starts_with('/')).unwrap_or(WORKSPACE),
        }
    }

    /// Whether the task limits the agent beyond what the sandbox does.
    pub fn is_restrictive(&self) -> bool {
        self.policy.mode != Mode::BypassPermissions || !self.policy.rules.is_empty()
    }

    /// `Err` is the reason for a denial. `hooks` is what the task's PreToolUse hooks said.
    pub fn permit(
        &self,
        action: &Action,
        place: &CallPathResolver<'_>,
        hooks: &HookResponse,
    ) -> Result<(), String> {
        let call = Call { hook_allows: hooks.allow, ..action.as_call(place) };
        let is_exempt = !action.needs_rule || self.may_reach_outside(action);
        let decision = match is_exempt && self.policy.offers(&action.tool) {
            true => Decision::Allow,
            false => self.policy.decide(&call),
        };
        match hooks.apply_ask(decision) {
            Decision::Allow => Ok(()),
            Decision::Deny(reason) => Err(reason),
            Decision::Ask(reason) => Err(DenyAll::denial(&reason)),
        }
    }

    /// Whether a file tool may use this path outside the workspace. nano's own tools never can, but
    /// an external agent keeps long output and notes in its HOME and TMPDIR.
    fn may_reach_outside(&self, action: &Action) -> bool {
        let (key, only_reads) = match action.tool.as_str() {
            "Read" => ("file_path", true),
            "Glob" | "Grep" | "LS" => ("path", true),
            "Write" | "Edit" => ("file_path", false),
            _ => return false,
        };
        let path = absolute(action.input[key].as_str().unwrap_or_default());
        let is_below = |folder: &str| below(folder, &path).is_some();
        // The workspace's files can also be reached through /proc, /dev and an image's workdir.
        let workdir = self.sandbox.image_workdir();
        let mut of_workspace = [WORKSPACE, "/proc", "/dev"].into_iter().chain(workdir);
        if of_workspace.any(is_below) || self.policy.hides(&path) {
            return false;
        }
        let is_own = is_below(self.sandbox.home()) || is_below(self.sandbox.tmp().1);
        (self.policy.mode == Mode::BypassPermissions && (only_reads || is_own || workdir.is_some()))
            || (only_reads && is_own)
    }
}
