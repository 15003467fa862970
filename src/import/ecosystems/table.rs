//! How the projects of each package manager are set up and tested.

use super::project::{Details, Project};
use super::{node, python};

/// A package manager, with the commands that its projects usually need. In a command, `{name}`
/// stands for a value of [`Details`], and `{tests}` for the changed tests.
pub struct Ecosystem {
    pub name: &'static str,
    /// A folder with one of these files is such a project.
    pub markers: &'static [&'static str],
    /// Whether a project inside another one is a project of its own, and no part of the outer one.
    pub nests: bool,
    /// The extensions of its tests.
    pub extensions: &'static [&'static str],
    /// What the host must have.
    pub requires: &'static [&'static str],
    /// An oracle with one of these words uses what `setup` installs.
    pub programs: &'static [&'static str],
    pub env: &'static [(&'static str, &'static str)],
    /// A step whose command comes out empty is left out.
    pub setup: &'static [Step],
    /// Runs all the tests.
    pub test: &'static str,
    /// Runs the changed tests.
    pub oracle: &'static str,
    /// Gives `None` if the project has no tests to run.
    pub details: fn(&Project<'_>) -> Option<Details>,
}

/// A setup command, with the files that it reads.
pub struct Step(pub &'static str, pub Inputs);

/// The files that a step reads. Tasks in which they are the same share the step's output.
#[derive(Clone, Copy)]
pub enum Inputs {
    Nothing,
    Files(&'static [&'static str]),
    Workspace,
}

/// Bash reads this file before each command. Setup uses it to put its programs on PATH, so that
/// the commands in a project's instructions work for any agent.
const BASH_ENV: (&str, &str) = ("BASH_ENV", "~/.bash_env");
const USE_TOOLS: Step = Step("echo 'PATH=~/.tools/bin:$PATH' >> ~/.bash_env", Inputs::Nothing);
/// A lock file needs the version of the package manager that wrote it.
const NODE_TOOL: Step = Step("npm install --global --prefix ~/.tools {tool}", Inputs::Nothing);

const NPM: Ecosystem = Ecosystem {
    name: "npm",
    markers: &["package.json"],
    nests: false,
    extensions: &["js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx"],
    requires: &["node", "npm"],
    programs: &["npm", "npx", "pnpm", "yarn", "node_modules"],
    env: &[],
    setup: &[Step(
        "{install}",
        Inputs::Files(&["package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc"]),
    )],
    test: "{test}",
    oracle: "{oracle}",
    details: node::npm,
};

const PNPM: Ecosystem = Ecosystem {
    name: "pnpm",
    markers: &["pnpm-lock.yaml"],
    env: &[BASH_ENV, ("npm_config_manage_package_manager_versions", "false")],
    setup: &[
        USE_TOOLS,
        NODE_TOOL,
        Step(
            "pnpm install --frozen-lockfile",
            Inputs::Files(&["package.json", "pnpm-*.yaml", ".npmrc", ".pnpmfile.*", "patches/"]),
        ),
    ],
    details: node::pnpm,
    ..NPM
};

const YARN: Ecosystem = Ecosystem {
    name: "yarn",
    markers: &["yarn.lock"],
    env: &[BASH_ENV],
    setup: &[
        USE_TOOLS,
        NODE_TOOL,
        Step(
            "yarn install {frozen}",
            Inputs::Files(&["package.json", "yarn.lock", ".yarnrc*", ".yarn/", ".npmrc"]),
        ),
    ],
    details: node::yarn,
    ..NPM
};

const PIP: Ecosystem = Ecosystem {
    name: "pip",
    markers: &["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "pytest.ini"],
    nests: false,
    extensions: &["py"],
    requires: &["python3"],
    programs: &[".venv", "uv"],
    env: &[BASH_ENV],
    setup: &[
        Step(
            r#"python3 -m venv .venv && echo ". $PWD/.venv/bin/activate" >> ~/.bash_env {requirements}"#,
            Inputs::Files(&["*requirements*.txt", "*constraints*.txt", "requirements/"]),
        ),
        Step(".venv/bin/pip install pytest {project}", Inputs::Workspace),
    ],
    test: ".venv/bin/python -m pytest",
    oracle: ".venv/bin/python -m pytest {tests}",
    details: python::pip,
};

const UV: Ecosystem = Ecosystem {
    name: "uv",
    markers: &["uv.lock"],
    requires: &[],
    // `uv run` would otherwise want the network, to build the project again.
    env: &[BASH_ENV, ("UV_NO_SYNC", "1")],
    setup: &[
        USE_TOOLS,
        Step("command -v uv || python3 -m pip install --target ~/.tools uv", Inputs::Nothing),
        Step(
            "uv sync --frozen --compile-bytecode --no-install-workspace {options}",
            Inputs::Files(&["pyproject.toml", "uv.lock", "uv.toml", ".python-version"]),
        ),
        Step(
            r#"uv sync --frozen {options} && echo ". $PWD/.venv/bin/activate" >> ~/.bash_env"#,
            Inputs::Workspace,
        ),
    ],
    test: ".venv/bin/python -m {runner}",
    oracle: ".venv/bin/python -m {runner} {tests}",
    details: python::uv,
    ..PIP
};

// In the rest, a step with `|| true` only saves each trial the time to build or download.

const GO: Ecosystem = Ecosystem {
    name: "Go",
    markers: &["go.mod"],
    nests: true,
    extensions: &["go"],
    requires: &["go"],
    programs: &["go"],
    env: &[],
    setup: &[
        // This package imports most of the standard library that tests use.
        Step("go test -run NONE net/http/httptest || true", Inputs::Nothing),
        Step("{download}", Inputs::Files(&["go.mod", "go.sum", "go.work", "go.work.sum"])),
        Step("go test -run NONE ./... || true", Inputs::Workspace),
    ],
    test: "go test ./...",
    oracle: "go test {tests}",
    details: |project| {
        let download = if project.has("vendor/modules.txt") { "" } else { "go mod download" };
        Some(Details::of([("download", download.into())]))
    },
};

const CARGO: Ecosystem = Ecosystem {
    name: "Cargo",
    markers: &["Cargo.toml"],
    nests: false,
    extensions: &["rs"],
    requires: &["cargo"],
    programs: &["cargo"],
    env: &[],
    // Cargo reads no manifest without the sources that it names.
    setup: &[
        Step("cargo fetch", Inputs::Workspace),
        Step("cargo test --workspace --no-run || true", Inputs::Workspace),
    ],
    test: "cargo test --workspace --offline",
    oracle: "cargo test --workspace --offline {tests}",
    details: |_| Some(Details::default()),
};

const MAVEN: Ecosystem = Ecosystem {
    name: "Maven",
    markers: &["pom.xml"],
    nests: false,
    extensions: &["java", "kt", "groovy", "scala"],
    requires: &["java"],
    programs: &["mvn", "mvnw"],
    env: &[],
    setup: &[
        Step("{mvn} -B -q test || true", Inputs::Files(&["pom.xml", "mvnw", ".mvn/"])),
        // Surefire fetches its plugin for JUnit or TestNG only once it has found a test class.
        Step(
            "{mvn} -B -q test '-Dtest=*Test*#noSuchTest' -Dsurefire.failIfNoSpecifiedTests=false \
             -DfailIfNoTests=false",
            Inputs::Workspace,
        ),
    ],
    test: "{mvn} -B -o test",
    oracle: "{mvn} -B -o test -Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false \
             -Dtest={tests}",
    details: |project| {
        let program = if project.has("mvnw") { "./mvnw" } else { "mvn" };
        Some(Details::of([("mvn", program.into())]))
    },
};

/// In one folder, the first that fits is chosen.
pub static ECOSYSTEMS: [Ecosystem; 8] = [GO, CARGO, MAVEN, UV, PIP, PNPM, YARN, NPM];
