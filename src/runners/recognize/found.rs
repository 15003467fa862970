//! The calls of test runners that a command was found to make.

use std::path::{Path, PathBuf};

use crate::runners::adapter::{Runner, RunsTests};

/// Gives the text of a file in the workspace, or `None` if it is missing or cannot be trusted.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// One call of a known test runner.
pub struct Invocation {
    pub runner: &'static Runner,
    pub arguments: Vec<String>,
    /// Where in the workspace it runs, if that is known.
    pub folder: Option<PathBuf>,
    pub runs_tests: RunsTests,
    /// The whole command exits 0 only if this call ran and exited 0.
    pub decides: bool,
    /// Its output goes to a pipe or a file.
    pub is_redirected: bool,
    /// No other command runs after it.
    pub is_last: bool,
}

/// What a command was found to run.
#[derive(Default)]
pub struct Recognition {
    pub invocations: Vec<Invocation>,
    /// The shell scripts in the workspace that lead to a runner.
    pub scripts: Vec<PathBuf>,
    /// The names of the files that lead to a runner, such as `package.json`.
    pub(super) launcher_files: Vec<&'static str>,
    /// The command, and every script that was read.
    pub text: String,
}

impl Recognition {
    /// Each runner that is called, once.
    pub fn runners(&self) -> Vec<&'static Runner> {
        let mut runners: Vec<&Runner> = Vec::new();
        for Invocation { runner, .. } in &self.invocations {
            if !runners.iter().any(|known| known.name == runner.name) {
                runners.push(runner);
            }
        }
        runners
    }

    /// The names of all the files, in any folder, that steer the runners or lead to them. A name
    /// may start or end with `*`.
    pub fn steering_files(&self) -> Vec<&'static str> {
        let of_runners = self.runners().into_iter();
        let of_runners = of_runners.flat_map(|it| it.project_files.iter().chain(it.config_files));
        let mut names: Vec<_> = of_runners.chain(&self.launcher_files).copied().collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The paths that the agent must not create, because a runner would load them.
    pub fn decoys(&self) -> Vec<PathBuf> {
        let of_call = |call: &Invocation| {
            let folder = call.folder.clone().unwrap_or_default();
            call.runner.decoys.iter().map(move |name| folder.join(name))
        };
        self.invocations.iter().flat_map(of_call).collect()
    }
}
