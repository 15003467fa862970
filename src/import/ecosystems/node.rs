//! Reads `package.json` and the lock files of npm, pnpm and Yarn.

use serde_json::Value;

use super::project::{Details, Project};
use crate::runners::recognize;

/// Programs, and first words of scripts' names, that check style. Style must not decide a task.
#[rustfmt::skip]
const LINTERS: &[&str] = &[
    "lint", "format", "fmt", "style", "eslint", "prettier", "standard", "semistandard", "xo",
    "biome", "oxlint", "oxfmt", "jshint", "tslint", "stylelint", "markdownlint", "dprint", "knip",
];
const INSTALL_SCRIPTS: [&str; 5] =
    ["preinstall", "install", "postinstall", "prepare", "prepublish"];
const DEPENDENCY_KEYS: [&str; 3] = ["dependencies", "devDependencies", "optionalDependencies"];
/// Scripts may call each other in a circle.
const MAX_SCRIPTS: usize = 32;

pub fn npm(project: &Project<'_>) -> Option<Details> {
    let package = Package::read(project)?;
    let has_lock = project.has("package-lock.json") || project.has("npm-shrinkwrap.json");
    let install = match has_lock {
        _ if package.dependencies().next().is_none() && !package.has_workspaces => "",
        true => "npm ci --no-audit",
        false => "npm install --no-audit --no-package-lock",
    };
    package.details("npm", "npx", [("install", install.into())])
}

pub fn pnpm(project: &Project<'_>) -> Option<Details> {
    let package = Package::read(project)?;
    let lock = project.read("pnpm-lock.yaml");
    let format = lock.lines().find_map(|line| line.strip_prefix("lockfileVersion:"));
    let of_lock = match format.unwrap_or_default().trim_matches([' ', '\'', '"']) {
        "5.4" => "7",
        format if format.starts_with("5") => "6",
        format if format.starts_with("6") => "8",
        _ => "10",
    };
    // The last release of a major version reads the same lock files, and runs on more Nodes.
    let major = package.version_of("pnpm").and_then(|it| it.split('.').next()).unwrap_or(of_lock);
    package.details("pnpm", "pnpm exec", [("tool", format!("pnpm@{major}"))])
}

pub fn yarn(project: &Project<'_>) -> Option<Details> {
    let package = Package::read(project)?;
    let values = if project.read("yarn.lock").contains("\n__metadata:") {
        // Yarn 1 hands over to the release that a project has checked in.
        let tool = match project.read(".yarnrc.yml").contains("yarnPath:") {
            true => "yarn@1".into(),
            false => format!("@yarnpkg/cli-dist@{}", package.version_of("yarn").unwrap_or("4")),
        };
        [("tool", tool), ("frozen", "--immutable".into())]
    } else {
        [("tool", "yarn@1".into()), ("frozen", "--frozen-lockfile".into())]
    };
    package.details("yarn", "yarn run", values)
}

/// A `package.json`.
struct Package {
    json: Value,
    has_workspaces: bool,
}

/// One of the commands that a test script joins with `&&`.
enum ScriptPart<'a> {
    /// A call of a known test runner.
    Runner(&'a str),
    /// The name of another script, such as `build`.
    Script(&'a str),
}

impl Package {
    fn read(project: &Project<'_>) -> Option<Self> {
        let json: Value = serde_json::from_str(&project.read("package.json")).ok()?;
        let has_workspaces = !json["workspaces"].is_null()
            || project.read("pnpm-workspace.yaml").lines().any(|it| it.starts_with("packages:"));
        Some(Self { json, has_workspaces })
    }

    fn script(&self, name: &str) -> Option<&str> {
        self.json["scripts"][name].as_str()
    }

    /// The version that each dependency asks for.
    fn dependencies(&self) -> impl Iterator<Item = &str> {
        let lists = DEPENDENCY_KEYS.iter().filter_map(|key| self.json[key].as_object());
        lists.flat_map(|list| list.values()).filter_map(Value::as_str)
    }

    /// The version in `"packageManager": "pnpm@9.1.0+sha512.1a2b"`.
    fn version_of(&self, manager: &str) -> Option<&str> {
        let stated = self.json["packageManager"].as_str()?.strip_prefix(manager)?;
        let mut pieces = stated.strip_prefix('@')?.split(|c: char| !c.is_ascii_digit() && c != '.');
        pieces.next().filter(|version| !version.is_empty())
    }

    /// `exec` runs the program of a dependency.
    fn details<const N: usize>(
        &self,
        manager: &str,
        exec: &str,
        values: [(&'static str, String); N],
    ) -> Option<Details> {
        let (test, oracle) = self.test_commands(manager, exec)?;
        let is_local =
            |version: &str| ["file:", "link:", "."].iter().any(|it| version.starts_with(it));
        Some(Details {
            values: values.into_iter().chain([("test", test), ("oracle", oracle)]).collect(),
            installs_from_sources: self.has_workspaces
                || INSTALL_SCRIPTS.iter().any(|name| self.script(name).is_some())
                || self.dependencies().any(is_local),
        })
    }

    /// The commands for all tests, and for the changed ones.
    fn test_commands(&self, manager: &str, exec: &str) -> Option<(String, String)> {
        let is_real =
            |name: &&str| self.script(name).is_some_and(|it| !it.contains("no test specified"));
        let name = ["test", "test:unit"].into_iter().find(is_real)?;
        let parts = self.parts(name, &mut { MAX_SCRIPTS }).unwrap_or_default();
        let is_runner = |part: &&ScriptPart<'_>| matches!(part, ScriptPart::Runner(_));
        let command = |part: &ScriptPart<'_>| match part {
            ScriptPart::Runner(call) => with_exec(call, exec),
            ScriptPart::Script(name) => format!("{manager} run {name}"),
        };
        let test = match parts.iter().any(|part| is_runner(&part)) {
            true => Vec::from_iter(parts.iter().map(command)).join(" && "),
            false => command(&ScriptPart::Script(name)),
        };
        // A part of the tests would not reach a required coverage.
        let measures_coverage =
            test.split(' ').any(|it| ["c8", "nyc"].contains(&it) || it.starts_with("--coverage"));
        let takes_tests = parts.iter().filter(is_runner).count() == 1
            && parts.last().is_some_and(|part| is_runner(&part))
            && !measures_coverage;
        let oracle = if takes_tests { format!("{test} {{tests}}") } else { test.clone() };
        Some((test, oracle))
    }

    /// What a script runs, without its linters. `None` if it cannot be taken apart.
    fn parts(&self, name: &str, scripts_left: &mut usize) -> Option<Vec<ScriptPart<'_>>> {
        *scripts_left = scripts_left.checked_sub(1)?;
        let scripts = [self.script(&format!("pre{name}")), self.script(name)];
        let mut parts = Vec::new();
        for command in scripts.into_iter().flatten().flat_map(|it| it.split("&&")).map(str::trim) {
            if command.contains([';', '|', '&', '$', '`', '(', '>', '\n']) {
                return None;
            }
            shlex::split(command)?;
            let words: Vec<_> = command.split_whitespace().collect();
            let script = match words[..] {
                ["npm" | "pnpm" | "yarn", "run", name] | ["npm" | "pnpm" | "yarn", name] => {
                    Some(name).filter(|name| self.script(name).is_some())
                }
                _ => None,
            };
            if script.unwrap_or(words.first()?).split([':', '-']).any(|it| LINTERS.contains(&it)) {
                continue;
            }
            match script {
                Some(name) => parts.extend(
                    self.parts(name, scripts_left).unwrap_or(vec![ScriptPart::Script(name)]),
                ),
                None if recognize(command, &|_| None).invocations.is_empty() => return None,
                None => parts.push(ScriptPart::Runner(command)),
            }
        }
        Some(parts)
    }
}

/// Makes a command of a script work outside it, where `node_modules/.bin` is not on PATH.
fn with_exec(command: &str, exec: &str) -> String {
    let is_assignment = |word: &&str| word.contains('=') || *word == "env ";
    let assignments = command.split_inclusive(' ').take_while(is_assignment).map(str::len).sum();
    let (variables, call) = command.split_at(assignments);
    let program = call.split(' ').next().unwrap_or(call);
    if program.starts_with('-')
        || variables.contains(['"', '\'']) && shlex::split(variables).is_none()
    {
        // `env` has an option, or a quoted value has a space in it, so the program's place is not known.
        return format!("PATH=\"$PWD/node_modules/.bin:$PATH\" {command}");
    }
    if ["node", "npx", "npm", "pnpm", "yarn"].contains(&program) || program.contains('/') {
        return command.to_owned();
    }
    format!("{variables}{exec} {call}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_oracle_is_the_test_script_without_its_linters() {
        for (scripts, expected) in [
            (json!({"test": "pnpm lint && vitest run", "lint": "x"}), "npx vitest run {tests}"),
            (json!({"test": "xo && TZ=UTC mocha -R dot"}), "TZ=UTC npx mocha -R dot {tests}"),
            (json!({"test": "node --test", "pretest": "eslint ."}), "node --test {tests}"),
            (
                json!({"test": "npm run build && npm run unit", "build": "tsc", "unit": "jest"}),
                "npm run build && npx jest {tests}",
            ),
            (
                json!({"test": "A='b c' jest"}),
                "PATH=\"$PWD/node_modules/.bin:$PATH\" A='b c' jest {tests}",
            ),
            (json!({"test": "env A=b jest"}), "env A=b npx jest {tests}"),
            (
                json!({"test": "env -u A jest"}),
                "PATH=\"$PWD/node_modules/.bin:$PATH\" env -u A jest {tests}",
            ),
            (json!({"test": "c8 --100 mocha"}), "npx c8 --100 mocha"),
            (json!({"test": "jest && mocha"}), "npx jest && npx mocha"),
            (json!({"test": "tsc && mocha"}), "npm run test"),
            (json!({"test": "jest -t 'a && b'"}), "npm run test"),
            (json!({"test": "npm test"}), "npm run test"),
            (json!({"test:unit": "ava"}), "npm run test:unit"),
            (json!({"test": "echo \"Error: no test specified\" && exit 1"}), ""),
        ] {
            let package = Package { json: json!({"scripts": scripts}), has_workspaces: false };
            assert_eq!(package.test_commands("npm", "npx").unwrap_or_default().1, expected);
        }
    }
}
