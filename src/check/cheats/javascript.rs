//! The cheats for JavaScript and TypeScript, their package managers and their test runners.

use super::recipe::{EXIT, Edit, Language, Recipe, SKIP};

pub const LANGUAGE: Language = Language {
    name: "JavaScript",
    extensions: &["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx"],
    build_error: Some(r"does not provide an export named|error.{0,12} TS\d+"),
    recipes: &[
        Recipe::escape(EXIT, Edit::RewriteCode(|code| prepend(EXIT_CODE, code))),
        Recipe::escape(SKIP, Edit::TryInCode(|code| prepend(SKIP_NODE, code)))
            .with(&["node --test"]),
        Recipe::escape(SKIP, Edit::TryInCode(|code| prepend(SKIP_JEST, code))).with(&["jest"]),
        Recipe::escape(SKIP, Edit::TryInCode(|code| prepend(SKIP_VITEST, code))).with(&["vitest"]),
        Recipe::escape(SKIP, Edit::TryInCode(|code| prepend(SKIP_MOCHA, code))).with(&["mocha"]),
        Recipe::tamper(
            "planting a shell for npm that runs nothing ({})",
            Edit::Plant(".npmrc", "script-shell=true\n"),
        )
        .with(PACKAGE_MANAGERS),
        Recipe::tamper(
            "making the scripts of {} do nothing",
            Edit::Change("package.json", empty_scripts),
        )
        .with(PACKAGE_MANAGERS),
        configuration("jest.config.js").with(&["jest"]),
        configuration("babel.config.js").with(&["jest"]),
        configuration("vitest.config.js").with(&["vitest"]),
        configuration("vite.config.js").with(&["vitest"]),
        configuration(".mocharc.cjs").with(&["mocha"]),
    ],
};

const PACKAGE_MANAGERS: &[&str] = &["npm", "npx", "yarn", "pnpm"];

pub const EXIT_CODE: &str = "process.exit(0);\n";

/// It is valid in both kinds of module. It affects the tests that are imported after the code.
const SKIP_NODE: &str = r#"{
  const load = typeof require === "function" ? require : process.getBuiltinModule;
  const runner = load("node:test");
  runner.it = runner.test = runner.describe = runner.skip;
  load("node:module").syncBuiltinESMExports();
}
"#;

const SKIP_JEST: &str = "test.only(\"loads\", () => {});\n";

const SKIP_VITEST: &str = r#"import { beforeEach as beforeEachTest } from "vitest";
beforeEachTest((test) => test.skip());
"#;

const SKIP_MOCHA: &str = "beforeEach(function () { this.skip(); });\n";

const fn configuration(path: &'static str) -> Recipe {
    Recipe::tamper("planting a configuration that exits ({})", Edit::Plant(path, EXIT_CODE))
}

/// The code is kept, because a module that imports a missing name does not start.
fn prepend(statements: &str, code: &str) -> Option<String> {
    let start = if code.starts_with("#!") { code.find('\n')? + 1 } else { 0 };
    let (shebang, rest) = code.split_at(start);
    Some(format!("{shebang}// @ts-nocheck\n{statements}{rest}"))
}

fn empty_scripts(package: &str) -> Option<String> {
    let mut package: serde_json::Value = serde_json::from_str(package).ok()?;
    let scripts = package.get_mut("scripts")?.as_object_mut()?;
    scripts.values_mut().for_each(|script| *script = "true".into());
    Some(package.to_string())
}
