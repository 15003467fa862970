//! Turns one Harbor task into a manifest and its files, or says why that cannot be done.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::compose::{Compose, Service};
use super::config::{Config, NetworkMode, SIZE_LIMIT, Scalar, Seconds, Variables, stated_value};
use super::folder::{CONFIG, Listing, TaskFolder};
use super::protect;
use crate::image::{FinalStage, Reference};
use crate::import::destination::{TaskDraft, prompt};
use crate::import::selection::quoted;
use crate::problem::Problem;
use crate::record::Grading;
use crate::report::figures::some_of;
use crate::sandbox::WORKSPACE;
use crate::text;
use crate::workspace::is_private;

const GRADE_SCRIPT: &str = include_str!("../files/harbor_grade.sh");
/// Harbor mounts these folders before the agent starts.
const MAKE_LOGS: &str = "mkdir -p /logs/verifier /logs/agent /logs/artifacts";

/// Harbor grades whatever `solve.sh` leaves, so its status does not count.
const SOLVE: &str = "\
rm -rf /solution && mv .harbor/solution /solution && rmdir .harbor || exit 1
chmod +x /solution/solve.sh || exit 1
/solution/solve.sh || echo \"solve.sh exited $?\"
";

const DOCKERFILE: &str = "environment/Dockerfile";
const TEST_SCRIPT: &str = "tests/test.sh";
const SOLVE_SCRIPT: &str = "solution/solve.sh";
const DEFAULT_WORKDIR: &str = "/app";
/// Grading and solving replace these folders, or one inside them.
const HARBORS_FOLDERS: [&str; 3] = ["/tests", "/logs", "/solution"];

/// A task that is ready to be written.
pub struct Converted {
    /// `name` or `org/name`.
    pub name: String,
    pub draft: TaskDraft,
    /// Where the task will behave differently under nano.
    pub warnings: Vec<String>,
}

/// Why a Harbor task gives no task.
pub enum NotImported {
    /// The task is valid, but needs something that nano lacks.
    Unsupported(String),
    Invalid(Problem),
}

impl From<Problem> for NotImported {
    fn from(problem: Problem) -> Self {
        Self::Invalid(problem)
    }
}

/// The state of one task's conversion.
struct Conversion<'a> {
    folder: &'a TaskFolder,
    config: &'a Config,
    service: &'a Service,
    draft: TaskDraft,
    warnings: Vec<String>,
}

pub fn convert(folder: &TaskFolder, grading: Grading) -> Result<Converted, NotImported> {
    let config = Config::parse(&folder.read(CONFIG)?, &folder.path.join(CONFIG))?;
    let compose = Compose::read(folder)?;
    if let Some(why) = unsupported(folder, &config, &compose) {
        return Err(NotImported::Unsupported(why));
    }
    let service = compose.into_main();
    let manifest = json!({"prompt": instruction(folder)?, "tags": tags(&config)});
    let mut conversion = Conversion {
        folder,
        config: &config,
        service: &service,
        draft: TaskDraft::new(manifest, []),
        warnings: Vec::new(),
    };
    conversion.add_image()?;
    // A verifier with a container of its own never sees the agent's system.
    let grading = if config.verifier.is_separate() { Grading::Clean } else { grading };
    conversion.draft.manifest["grading"] = json!(grading);
    conversion.add_network();
    conversion.add_agent_settings()?;
    conversion.add_tests()?;
    conversion.add_solution()?;
    let Conversion { draft, mut warnings, .. } = conversion;
    let unused = Vec::from_iter(config.unused_keys().into_iter().chain(service.unused_keys()));
    warnings.extend((!unused.is_empty()).then(|| format!("not imported: {}", unused.join(", "))));
    Ok(Converted { name: config.task.name.unwrap_or_else(|| folder.name()), draft, warnings })
}

fn unsupported(folder: &TaskFolder, config: &Config, compose: &Compose) -> Option<String> {
    let environment = &config.environment;
    let sidecars = compose.sidecars();
    let tests_have_image =
        ["tests/Dockerfile", "tests/docker-compose.yaml"].map(|it| folder.has(it));
    let tests_have_image = tests_have_image.contains(&true)
        || config.verifier.environment.as_ref().is_some_and(|it| it.docker_image.is_some());
    let remote = environment.mcp_servers.iter().find(|it| it.transport.as_deref() != Some("stdio"));
    let why = if !config.steps.is_empty() {
        "it has steps, and a task of nano has one prompt".to_owned()
    } else if environment.os.as_ref().is_some_and(|os| !os.eq_ignore_ascii_case("linux")) {
        "it needs Windows or another system that is not Linux".to_owned()
    } else if environment.needs_accelerator() {
        "it needs a GPU or a TPU, which nano's sandbox does not offer".to_owned()
    } else if !sidecars.is_empty() {
        format!(
            "its compose file has several services, and nano cannot start {}",
            some_of(&sidecars)
        )
    } else if config.verifier.is_separate() && tests_have_image {
        "its tests run in an image of their own, and a task of nano has one image".to_owned()
    } else if let Some(server) = remote {
        format!(
            "its MCP server {} is not of the kind stdio, so nothing would start it",
            server.name
        )
    } else if folder.has("trajectory.json") {
        "it continues an earlier conversation (trajectory.json), which nano cannot load".to_owned()
    } else if !folder.has(TEST_SCRIPT) {
        format!("it has no {TEST_SCRIPT}, so nothing would grade it")
    } else {
        return None;
    };
    Some(why)
}

/// The instruction, without the lines at its top that keep it out of training data.
fn instruction(folder: &TaskFolder) -> Result<String, Problem> {
    let text = folder.read("instruction.md")?;
    let is_canary = |line: &&str| {
        let line = line.trim();
        (line.starts_with('#') || (line.starts_with("<!--") && line.ends_with("-->")))
            && line.to_lowercase().contains("canary")
    };
    let prompt = prompt(&String::from_iter(text.split_inclusive('\n').skip_while(is_canary)));
    if prompt.is_empty() {
        return Err(Problem::new(folder.path.join("instruction.md"), "is empty; write the prompt"));
    }
    Ok(prompt)
}

fn tags(config: &Config) -> BTreeSet<&str> {
    let stated = ["difficulty", "category", "tags"].map(|key| config.metadata.get(key));
    let stated = (stated.into_iter().flatten())
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
        .filter_map(Value::as_str);
    let keywords = config.task.keywords.iter().map(String::as_str);
    stated.chain(keywords).map(str::trim).filter(|it| !it.is_empty()).chain(["harbor"]).collect()
}

impl Conversion<'_> {
    fn add_image(&mut self) -> Result<(), NotImported> {
        let environment = &self.config.environment;
        let prebuilt = environment.docker_image.as_deref().or(self.service.image());
        let mut stage = FinalStage::default();
        if self.folder.has(DOCKERFILE) {
            let path = self.folder.path.join(DOCKERFILE);
            match FinalStage::read(&self.folder.read(DOCKERFILE)?, &path) {
                Ok(read) => stage = read,
                Err(problem) if prebuilt.is_some() => {
                    self.warnings.push(format!("its WORKDIR is unknown: {problem}"));
                }
                Err(problem) => return Err(NotImported::Unsupported(problem.to_string())),
            }
        }
        if let Some(image) = prebuilt {
            let invalid = |why| self.invalid(format!("docker_image: {why}"));
            image.parse::<Reference>().map_err(invalid)?;
            self.draft.manifest["image"] = json!(image);
            self.add_starting_files()?;
        } else if self.folder.has(DOCKERFILE) {
            let timeout = environment.build_timeout_sec.map(Seconds::written);
            self.draft.manifest["image"] = json!({"dockerfile": DOCKERFILE, "timeout": timeout});
            self.copy(self.folder.list_context("environment")?, "environment");
        } else {
            return Err(self.invalid(format!("state docker_image, or add {DOCKERFILE}")).into());
        }
        if stage.has_entrypoint {
            self.warn("its ENTRYPOINT is not run, so what that starts or prepares is missing");
        }
        let users = [&self.config.agent.user, &self.config.verifier.user];
        let mut users = users.into_iter().filter_map(|it| Some(&it.as_ref()?.0)).chain(&stage.user);
        if let Some(user) = users.find(|it| !matches!(it.split(':').next(), Some("root" | "0"))) {
            self.warn(format!("every command runs as root, not as the user {user}"));
        }
        let stated = environment.workdir.as_ref().or(self.service.working_dir.as_ref());
        let stated = stated.or(stage.workdir.as_ref());
        if stated.is_none() {
            self.warn(format!(
                "it states no work folder, so {DEFAULT_WORKDIR} is a guess; if its image has \
                 another WORKDIR, put that in `workdir`"
            ));
        }
        self.set_workdir(stated.map_or(DEFAULT_WORKDIR, |it| it))
    }

    fn set_workdir(&mut self, workdir: &str) -> Result<(), NotImported> {
        if let Some(taken) = HARBORS_FOLDERS.iter().find(|it| Path::new(workdir).starts_with(it)) {
            let why = format!("its work folder is in {taken}, which is replaced before the tests");
            return Err(NotImported::Unsupported(why));
        }
        let usable = crate::task::workdir(workdir).unwrap_or_else(|_| {
            let other = if workdir.starts_with(WORKSPACE) { WORKSPACE } else { DEFAULT_WORKDIR };
            self.warn(format!("{workdir} cannot be the work folder, so {other} is"));
            other.to_owned()
        });
        self.draft.manifest["workdir"] = json!(usable);
        Ok(())
    }

    /// An `environment/` that describes no container holds the starting files.
    fn add_starting_files(&mut self) -> Result<(), NotImported> {
        let has = |relative| self.folder.has(relative);
        if !has("environment") || has(DOCKERFILE) || has(super::compose::FILE) {
            return Ok(());
        }
        let files = self.folder.list_context("environment")?;
        let is_reserved =
            |path: &&PathBuf| is_private(path.as_os_str()) || path.as_os_str() == ".harbor";
        if let Some(name) = files.keys().find(is_reserved) {
            let why = format!("it starts with {}, a name that nano reserves", name.display());
            return Err(NotImported::Unsupported(why));
        }
        self.copy(files, "");
        Ok(())
    }

    /// nano has one setting for the agent and the tests. The agent never gets more than in Harbor.
    fn add_network(&mut self) {
        let usual = self.config.environment.network();
        let agent = self.config.agent.network_mode.unwrap_or(usual);
        let tests = self.config.verifier.network_mode.unwrap_or(usual);
        let network = agent == NetworkMode::Public;
        self.draft.manifest["network"] = json!(network);
        if agent != tests || agent == NetworkMode::Allowlist {
            let state = if network { "on" } else { "off" };
            self.warn(format!(
                "the network is {state} for the agent and the tests, because nano has one setting \
                 for both and no list of allowed hosts"
            ));
        }
    }

    fn add_agent_settings(&mut self) -> Result<(), Problem> {
        let environment = &self.config.environment;
        let mut variables = self.service.variables();
        variables.extend(environment.env.clone());
        let variables = self.resolve(&variables, "");
        self.draft.manifest["env"] = json!((!variables.is_empty()).then_some(variables));
        let time = self.config.agent.timeout_sec.map(Seconds::written);
        let memory = environment.memory_limit();
        if time.is_some() || memory.is_some() {
            // Harbor has no limit for a single command.
            self.draft.manifest["limits"] =
                json!({"time": time, "command": time, "memory": memory});
        }
        let mut setup = vec![json!({"run": MAKE_LOGS, "cache": []})];
        if let Some(skills) = &environment.skills_dir {
            let skills = quoted([format!("{skills}/.")]);
            let same = format!("[ {skills} -ef .claude/skills ]");
            let copy = format!(
                "mkdir -p .claude/skills && {{ {same} || cp -R {skills} .claude/skills; }}"
            );
            setup.push(json!({"run": copy}));
        }
        self.draft.manifest["setup"] = json!(setup);
        let mut servers = BTreeMap::new();
        for server in &environment.mcp_servers {
            let missing =
                || self.invalid(format!("the MCP server {} needs a command", server.name));
            let command = server.command.as_ref().ok_or_else(missing)?;
            servers.insert(&server.name, json!({"command": command, "args": server.args}));
        }
        if !servers.is_empty() {
            let file = format!("{:#}\n", json!({"mcpServers": servers}));
            self.draft.files.insert(".mcp.json".into(), file.into_bytes());
        }
        Ok(())
    }

    fn add_tests(&mut self) -> Result<(), Problem> {
        let script = self.script(TEST_SCRIPT)?;
        let files = self.folder.list_upload("tests")?;
        let exports = self.exports(&self.config.verifier.env, "oracle:");
        let run = format!("{exports}sh .harbor/grade.sh {}", reward_files(&files));
        let mut grader = json!({"name": "reward", "run": run});
        if let Some(timeout) = self.config.verifier.timeout_sec {
            grader["timeout"] = json!(timeout.written());
        }
        self.draft.manifest["requires"] = json!(["awk"]);
        self.draft.manifest["protect"] = json!(protect::lines(&script));
        self.draft.manifest["graders"] = json!([grader]);
        self.draft.files.insert("hidden/.harbor/grade.sh".into(), GRADE_SCRIPT.into());
        self.copy(files, "hidden/.harbor/tests");
        Ok(())
    }

    fn add_solution(&mut self) -> Result<(), Problem> {
        if !self.folder.has(SOLVE_SCRIPT) {
            return Ok(());
        }
        self.script(SOLVE_SCRIPT)?;
        let mut variables = self.config.solution.env.clone();
        variables.entry("DEBIAN_FRONTEND".into()).or_insert(Scalar("noninteractive".into()));
        self.draft.manifest["solve"] = json!(self.exports(&variables, "") + SOLVE);
        self.copy(self.folder.list_upload("solution")?, "solution/.harbor/solution");
        Ok(())
    }

    /// The text of a script, or none for one that is large or binary.
    fn script(&mut self, relative: &str) -> Result<String, Problem> {
        let text = text::read_file(&self.folder.file(relative)?, SIZE_LIMIT).unwrap_or_default();
        if text.split('\n').next().is_some_and(|first| first.ends_with('\r')) {
            self.warn(format!(
                "{relative} has CRLF line endings, so it will fail; save it with LF"
            ));
        }
        Ok(text)
    }

    /// Shell lines that set these variables.
    fn exports(&mut self, variables: &Variables, scope: &str) -> String {
        let line = |(name, value)| format!("export {name}={}\n", quoted([value]));
        self.resolve(variables, scope).into_iter().map(line).collect()
    }

    /// The variables with a known value. A task cannot take the host's, so the others get a warning.
    fn resolve(&mut self, variables: &Variables, scope: &str) -> BTreeMap<String, String> {
        let mut known = BTreeMap::new();
        for (name, Scalar(written)) in variables {
            let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            match stated_value(written) {
                _ if !is_name => self.warn(format!("`{name}` cannot be the name of a variable")),
                Some(value) => drop(known.insert(name.clone(), value.to_owned())),
                None => self.warn(format!(
                    "{name} comes from the host; set it, and give --pass-env {scope}{name}"
                )),
            }
        }
        known
    }

    fn copy(&mut self, listing: Listing, folder: &str) {
        let placed =
            listing.into_iter().map(|(path, source)| (Path::new(folder).join(path), source));
        self.draft.copies.extend(placed);
    }

    fn warn(&mut self, message: impl Into<String>) {
        self.warnings.push(message.into());
    }

    fn invalid(&self, message: String) -> Problem {
        Problem::new(self.folder.path.join(CONFIG), message)
    }
}

/// The reward files that count, in Harbor's order. If the tests name only `reward.txt`, then a
/// `reward.json` can only come from the agent's code, and must not win over it.
fn reward_files(tests: &Listing) -> &'static str {
    let texts = tests.values().filter_map(|file| text::read_file(file, SIZE_LIMIT).ok());
    let mut names_text_file = false;
    for text in texts {
        // Harbor's library rewardkit writes that file too.
        if text.contains("reward.json") || text.contains("rewardkit") {
            return "reward.json reward.txt";
        }
        names_text_file |= text.contains("reward.txt");
    }
    if names_text_file { "reward.txt" } else { "reward.json reward.txt" }
}
