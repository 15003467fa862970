//! Finds an agent's program on PATH, and the folders that it needs in order to run.

use std::env;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::policy;
use crate::sandbox::DEFAULT_PATH;

/// Shell builtins that may come before the agent's program, or be the whole command.
const BUILTINS: &str = ": [ . cd echo eval exit export false kill printf read set source test \
    trap true ulimit umask unset wait";

/// The first program that a shell line runs. `None` if only the shell can tell, as for a path in
/// the workspace or a name in a variable.
pub(super) fn program_of(line: &str) -> Option<String> {
    let commands = policy::simple_commands(line)?;
    let mut names = commands.iter().filter_map(|words| words.iter().find(|word| *word != "exec"));
    let name = names.find(|name| !BUILTINS.split(' ').any(|builtin| builtin == *name))?;
    let is_plain = !name.contains(['$', '`', '~', '*']);
    let is_findable = name.starts_with('/') || !(name.contains('/') || line.contains("PATH="));
    (is_plain && is_findable).then(|| name.clone())
}

/// Looks a program up as a shell would. It runs nothing.
pub(super) fn find(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").filter(|path| !path.is_empty());
    let path = path.unwrap_or_else(|| DEFAULT_PATH.into());
    let mut candidates = env::split_paths(&path).map(|folder| folder.join(program));
    candidates.find(|file| {
        file.is_absolute() && file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok()
    })
}

/// The program, with the npm packages or the Python environment that it belongs to.
pub(super) fn readable_paths(program: &Path) -> Vec<PathBuf> {
    let mut paths = vec![program.to_owned()];
    let Ok(real) = program.canonicalize() else { return paths };
    // npm puts a package's dependencies beside it.
    let packages = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    paths.extend(packages.map(Path::to_owned));
    // An image need not have the interpreter.
    paths.extend(packages.and_then(|_| find("node")));
    if let Some(environment) = real.ancestors().nth(2).filter(|it| it.join("pyvenv.cfg").is_file())
    {
        let python = environment.join("bin/python3");
        let base = python.canonicalize().ok();
        paths.extend(base.and_then(|python| Some(python.ancestors().nth(2)?.join("lib"))));
        paths.extend([environment.to_owned(), python]);
    }
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_program_is_the_first_that_is_not_a_builtin() {
        for (line, expected) in [
            ("my-agent --yes \"$NANO_PROMPT\"", Some("my-agent")),
            ("cd src && DEBUG=1 exec my-agent", Some("my-agent")),
            ("/opt/agent/run", Some("/opt/agent/run")),
            ("./agent.sh", None),
            ("\"$NANO_AGENT_DIR/run\"", None),
            ("PATH=/opt/bin my-agent", None),
            ("exit 3", None),
        ] {
            assert_eq!(program_of(line).as_deref(), expected, "{line}");
        }
    }
}
