//! Decides which paths the agent may change in a task that is imported from a real repository.

use std::collections::BTreeSet;
use std::path::Path;

use super::selection::program_extension;
use crate::task::pattern_for_path;
use crate::workspace::{is_test_file, test_folder};

/// Top folders whose code is usually a dependency, or runs the tests.
const TOOL_FOLDERS: [&str; 7] = ["vendor", "third_party", "deps", "scripts", "tools", "ci", "hack"];

/// Where setup installs a language's dependencies, if that is not a cache that nano knows.
const INSTALLED: [(&str, &str); 3] =
    [("py", "!**/site-packages/**"), ("rb", "!**/gems/**"), ("php", "!/vendor/**")];

/// Extensions that one fix often needs together.
const RELATED: [&[&str]; 2] = [&["c", "h"], &["cc", "cpp", "h", "hpp"]];

/// The paths that one fix changes, split into the solution and the hidden files.
pub(super) struct ChangedPaths<'a> {
    pub solution: &'a [String],
    pub hidden: &'a [String],
    /// The files and folders at the top of the workspace.
    pub top_names: &'a [String],
}

impl ChangedPaths<'_> {
    pub fn protect(&self) -> BTreeSet<String> {
        let pattern = |path: &String| match test_folder(Path::new(path)) {
            Some(folder) => pattern_for_path(&format!("{}/", folder.display())),
            None => pattern_for_path(path),
        };
        self.hidden.iter().map(pattern).collect()
    }

    /// Another right fix may use other files, old or new. So all code in the languages of this fix
    /// is writable, but not the project's tools, and so is all in the top folders that it touches.
    /// `scripts` is the text of the oracle and of the scripts that it calls. Later lines win.
    pub fn writable(&self, scripts: &str) -> Vec<String> {
        let touched: BTreeSet<&str> = (self.solution.iter())
            .map(|path| path.find('/').map_or(&**path, |slash| &path[..=slash]))
            .collect();
        let extensions = self.extensions();
        let is_code =
            |path: &str| program_extension(path).is_some_and(|it| extensions.contains(it));
        let mut lines: Vec<_> =
            extensions.iter().map(|extension| format!("*.{extension}")).collect();
        if extensions.contains("h") {
            // Its default protection lets the agent list a new source file there, and nothing else.
            lines.push("**/CMakeLists.txt".to_owned());
        }
        let installed = INSTALLED.iter().filter(|(extension, _)| extensions.contains(extension));
        lines.extend(installed.map(|(_, line)| (*line).to_owned()));
        for name in self.top_names {
            let is_configuration = name.starts_with('.') || name.contains(".config.");
            if TOOL_FOLDERS.contains(&&**name) && !touched.contains(&*format!("{name}/")) {
                lines.extend((!extensions.is_empty()).then(|| format!("!/{name}/**")));
            } else if is_code(name) && is_configuration {
                lines.push(format!("!{}", pattern_for_path(name)));
            }
        }
        let words = scripts.split(|c: char| !c.is_alphanumeric() && !"/._-".contains(c));
        let named: BTreeSet<&str> = words.map(|word| word.trim_start_matches("./")).collect();
        let is_tool = |path: &&str| {
            is_code(path)
                && !is_test_file(Path::new(path))
                && !self.solution.iter().any(|changed| changed == path)
                && self.top_names.iter().any(|name| Path::new(path).starts_with(name))
        };
        lines.extend(
            named.into_iter().filter(is_tool).map(|it| format!("!{}", pattern_for_path(it))),
        );
        lines.extend(touched.into_iter().map(pattern_for_path));
        lines
    }

    fn extensions(&self) -> BTreeSet<&str> {
        let own: BTreeSet<_> =
            self.solution.iter().filter_map(|it| program_extension(it)).collect();
        let related = RELATED.iter().filter(|group| group.iter().any(|it| own.contains(it)));
        related.copied().flatten().chain(&own).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_writable_but_not_the_tools_around_it() {
        let list = |paths: &str| Vec::from_iter(paths.split(' ').map(str::to_owned));
        let change = ChangedPaths {
            solution: &list("src/a.js index.js NEWS"),
            hidden: &[],
            top_names: &list(".eslintrc.js NEWS bin index.js other.js src vendor vite.config.js"),
        };
        let expected =
            "*.js !/.eslintrc.js !/vendor/** !/vite.config.js !/bin/run.js /NEWS /index.js /src/";
        assert_eq!(change.writable("node ./bin/run.js index.js test/a.js"), list(expected));
    }
}
