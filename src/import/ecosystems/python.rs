//! Finds what the tests of a Python project need, for uv and for pip.

use serde_json::Value;

use super::project::{Details, Project};
use crate::import::selection::quoted;

/// The usual names of what the tests need. The first that a project has is used.
const TEST_NAMES: [&str; 4] = ["test", "tests", "testing", "dev"];
/// Where such a list of requirements may be. `*` is its name.
#[rustfmt::skip]
const REQUIREMENT_FILES: [&str; 6] = [
    "requirements-*.txt", "requirements_*.txt", "*-requirements.txt", "*_requirements.txt",
    "requirements/*.txt", "*/requirements.txt",
];

pub fn uv(project: &Project<'_>) -> Option<Details> {
    let manifest = pyproject(project);
    let lock = project.read("uv.lock");
    let mut options = Vec::new();
    if !manifest["tool"]["uv"]["workspace"].is_null() {
        options.push("--all-packages");
    }
    // The default groups often add linters and type checkers, and are ten times as large.
    let group = for_tests(&manifest["dependency-groups"]);
    options.extend(group.into_iter().flat_map(|name| ["--no-default-groups", "--group", name]));
    options.extend(for_tests(extras(&manifest)).into_iter().flat_map(|name| ["--extra", name]));
    let runner = if lock.contains("name = \"pytest\"") { "pytest" } else { "unittest" };
    let is_local = |line: &str| {
        ["path", "directory", "editable"].iter().any(|kind| {
            line.starts_with(&format!("source = {{ {kind} = ")) && !line.contains("\".\"")
        })
    };
    Some(Details {
        installs_from_sources: lock.lines().any(is_local),
        ..Details::of([("options", quoted(options)), ("runner", runner.into())])
    })
}

pub fn pip(project: &Project<'_>) -> Option<Details> {
    let named =
        TEST_NAMES.iter().flat_map(|name| REQUIREMENT_FILES.map(|it| it.replace('*', name)));
    let of_tests = named.into_iter().find(|file| project.has(file));
    let main = project.has("requirements.txt").then(|| "requirements.txt".to_owned());
    let files: Vec<_> = main.into_iter().chain(of_tests).collect();
    let requirements = match files.is_empty() {
        true => String::new(),
        false => format!("&& .venv/bin/pip install -r {}", files.join(" -r ")),
    };
    let is_local = |line: &str| line.starts_with('.') || line.starts_with("-e");
    Some(Details {
        installs_from_sources: files.iter().any(|file| project.read(file).lines().any(is_local)),
        ..Details::of([("requirements", requirements), ("project", pip_arguments(project))])
    })
}

/// The arguments of `pip install` for the project itself, and for what `pyproject.toml` lists.
fn pip_arguments(project: &Project<'_>) -> String {
    let manifest = pyproject(project);
    let extra = for_tests(extras(&manifest));
    let is_package = project.has("setup.py")
        || !manifest["build-system"].is_null()
        || (!manifest["project"].is_null() && project.has_folder("src"));
    let mut arguments = Vec::new();
    let poetry = &manifest["tool"]["poetry"];
    if is_package && poetry["package-mode"] != false {
        let extra = extra.or_else(|| setuptools_extra(project));
        arguments.extend(["-e".into(), extra.map_or(".".into(), |name| format!(".[{name}]"))]);
    } else {
        arguments.extend(strings(&manifest["project"]["dependencies"]));
        arguments.extend(extra.into_iter().flat_map(|name| strings(&extras(&manifest)[name])));
        arguments.extend(poetry_names(&poetry["dependencies"]));
    }
    arguments.extend(poetry_names(&poetry["dev-dependencies"]));
    // Poetry installs every group, so projects spread what the tests need over several.
    for name in TEST_NAMES {
        arguments.extend(poetry_names(&poetry["group"][name]["dependencies"]));
    }
    // Only the newest versions of pip can read a group themselves.
    let groups = &manifest["dependency-groups"];
    let mut names = Vec::from_iter(for_tests(groups));
    let mut next = 0;
    while let Some(name) = names.get(next) {
        let group = &groups[*name];
        arguments.extend(strings(group));
        let included = group.as_array().into_iter().flatten();
        for name in included.filter_map(|item| item["include-group"].as_str()) {
            names.extend((!names.contains(&name)).then_some(name));
        }
        next += 1;
    }
    quoted(arguments.iter().filter(|argument| *argument != "pytest"))
}

/// The packages of a Poetry table that come from an index, with their extras. pip cannot read
/// Poetry's version constraints.
fn poetry_names(table: &Value) -> impl Iterator<Item = String> + '_ {
    let is_in_index =
        |source: &Value| ["path", "git", "url"].iter().all(|key| source[key].is_null());
    let entries = table.as_object().into_iter().flatten();
    entries.filter(move |(name, source)| *name != "python" && is_in_index(source)).map(
        |(name, source)| match Vec::from_iter(strings(&source["extras"])).join(",") {
            extras if extras.is_empty() => name.clone(),
            extras => format!("{name}[{extras}]"),
        },
    )
}

/// pip only warns of an extra that does not exist, so a loose search is enough.
fn setuptools_extra(project: &Project<'_>) -> Option<&'static str> {
    let text = project.read("setup.cfg") + &project.read("setup.py");
    let (_, extras) = text.split_once("extras_require")?;
    let words: Vec<_> = extras.split(|c: char| !c.is_alphanumeric()).collect();
    TEST_NAMES.into_iter().find(|name| words.contains(name))
}

fn pyproject(project: &Project<'_>) -> Value {
    toml::from_str(&project.read("pyproject.toml")).unwrap_or_default()
}

fn extras(manifest: &Value) -> &Value {
    &manifest["project"]["optional-dependencies"]
}

/// Among named lists of requirements, the one that the tests need.
fn for_tests(lists: &Value) -> Option<&str> {
    let lists = lists.as_object()?;
    let with_pytest = || {
        let has_pytest = |list| strings(list).any(|it| it.starts_with("pytest"));
        lists.iter().find(|(_, list)| has_pytest(list)).map(|(name, _)| name.as_str())
    };
    TEST_NAMES.into_iter().find(|name| lists.contains_key(*name)).or_else(with_pytest)
}

fn strings(list: &Value) -> impl Iterator<Item = String> + '_ {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned)
}
