//! Which paths of a project are agent configuration by their names.

use std::ffi::OsStr;
use std::path::Path;

/// The files and folders that agents read, in any folder of a project.
#[rustfmt::skip]
const CONFIG_NAMES: [&str; 9] = [
    "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", "NANO.md", "GEMINI.md",
    ".claude", ".mcp.json", ".codex", ".agents",
];

/// Folders of dependencies, build output and test data. What they hold is not the project's own.
#[rustfmt::skip]
const FOREIGN_FOLDERS: [&str; 10] = [
    ".git", "node_modules", "target", "vendor", "venv", ".venv", "site-packages",
    "fixtures", "__fixtures__", "testdata",
];

/// Whether this path has one of the configuration's names, or lies in a folder that has.
pub fn is_config(path: &Path) -> bool {
    configured_folder(path).is_some()
}

/// The folder that a path of the configuration belongs to: `web` for `web/.claude/settings.json`.
pub(super) fn configured_folder(path: &Path) -> Option<&Path> {
    let is_in = |names: &[&str], name: &OsStr| names.iter().any(|listed| name == *listed);
    let own = path.iter().take_while(|name| !is_in(&FOREIGN_FOLDERS, name));
    let (depth, _) = own.enumerate().find(|(_, name)| is_in(&CONFIG_NAMES, name))?;
    path.ancestors().nth(path.iter().count() - depth)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn configuration_is_found_in_the_projects_own_folders() {
        for (path, folder) in [
            ("CLAUDE.md", Some("")),
            (".claude", Some("")),
            (".claude/skills/x/fixtures/CLAUDE.md", Some("")),
            ("web/ui/.claude/settings.json", Some("web/ui")),
            ("tests/AGENTS.md", Some("tests")),
            ("tests/fixtures/AGENTS.md", None),
            ("node_modules/x/CLAUDE.md", None),
            ("docs/claude.md", None),
        ] {
            assert_eq!(configured_folder(path.as_ref()), folder.map(Path::new), "{path}");
        }
    }
}
