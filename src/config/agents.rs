//! Parses `.claude/agents/**/*.md`, the types of subagent that the Task tool can start.

use std::collections::{BTreeMap, BTreeSet};

use super::diagnostics::{Diagnostics, Origin};
use super::files::{ConfigFiles, MAX_FILE_BYTES};
use super::front_matter::{self, Field};
use super::skills::Skill;
use crate::problem::Problem;
use crate::sandbox::WORKSPACE;
use crate::text;

const KEYS: &[&str] = &[
    "name",
    "description",
    "tools",
    "disallowedTools",
    "maxTurns",
    "skills",
    "model",
    "memory",
    "background",
    "effort",
    "color",
    "initialPrompt",
];

/// A type of subagent, defined by a file in `.claude/agents/`.
#[derive(Clone, Debug, Default)]
pub struct AgentType {
    pub name: String,
    pub description: String,
    /// Its system prompt, with the skills that it preloads.
    pub prompt: String,
    pub max_turns: Option<u32>,
    /// The tools that it may use. `None` means every tool.
    tools: Option<Vec<String>>,
    disallowed: Vec<String>,
}

pub(super) fn read(
    files: &mut ConfigFiles<'_>,
    skills: &[Skill],
) -> Result<Vec<AgentType>, Problem> {
    let mut agents = BTreeMap::new();
    for path in files.markdown_below(".claude/agents")? {
        let Some(text) = files.read_markdown(&path)? else { continue };
        let mut diagnostics = Diagnostics::new(&path, Origin::Workspace);
        match AgentType::parse(&text, skills, &mut diagnostics)? {
            Some(agent) if agents.contains_key(&agent.name) => {
                let name = text::one_line(&agent.name, 80);
                diagnostics
                    .warn(None, format!("is ignored: an earlier file has the name `{name}`"));
            }
            Some(agent) => {
                files.count(&path, agent.prompt.len().saturating_sub(text.len()))?;
                agents.insert(agent.name.clone(), agent);
            }
            None if path.ends_with("/README.md") => {}
            None => diagnostics
                .warn(None, "is ignored: its front matter needs `name` and `description`"),
        }
        files.add_diagnostics(diagnostics);
    }
    Ok(agents.into_values().collect())
}

impl AgentType {
    pub fn may_use(&self, tool: &str) -> bool {
        let among = |names: &[String]| names.iter().any(|name| covers(name, tool));
        self.tools.as_deref().is_none_or(among) && !among(&self.disallowed)
    }

    fn parse(
        text: &str,
        skills: &[Skill],
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Self>, Problem> {
        let (fields, body) = front_matter::split(text, diagnostics)?;
        let mut agent = Self { prompt: body.to_owned(), ..Self::default() };
        for field in fields {
            match field.key {
                "name" => agent.name = field.text(),
                "description" => agent.description = field.text(),
                "tools" if field.text().is_empty() => {}
                "tools" => agent.tools = Some(tool_names(&field, diagnostics)),
                "disallowedTools" => agent.disallowed.extend(tool_names(&field, diagnostics)),
                "maxTurns" => {
                    let turns = field.text().parse().ok().filter(|turns| *turns > 0);
                    let bad =
                        || diagnostics.problem(field.line, "`maxTurns` must be a number above 0");
                    agent.max_turns = Some(turns.ok_or_else(bad)?);
                }
                "skills" => agent.preload(&field, skills, diagnostics)?,
                key @ ("permissionMode" | "hooks" | "mcpServers" | "isolation") => {
                    diagnostics.warn(
                        field.line,
                        format!("`{key}` is ignored: subagents share the task's"),
                    );
                }
                key if KEYS.contains(&key) => {}
                key => diagnostics.unknown_key(field.line, key, KEYS)?,
            }
        }
        Ok((!agent.name.is_empty() && !agent.description.is_empty()).then_some(agent))
    }

    fn preload(
        &mut self,
        field: &Field<'_>,
        skills: &[Skill],
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Problem> {
        for name in BTreeSet::from_iter(field.words()) {
            let Some(Skill { folder, body, .. }) = skills.iter().find(|it| it.name == name) else {
                diagnostics
                    .warn(field.line, format!("there is no skill `{}`", text::one_line(&name, 80)));
                continue;
            };
            let folder = format!("{WORKSPACE}/{folder}");
            let body = body.replace("${CLAUDE_SKILL_DIR}", &folder);
            self.prompt +=
                &format!("\n\nThe skill `{name}`, with its files in {folder}:\n\n{body}");
            if self.prompt.len() as u64 > MAX_FILE_BYTES {
                let message = format!("with its skills it is over {}", text::size(MAX_FILE_BYTES));
                return Err(diagnostics.problem(field.line, message));
            }
        }
        Ok(())
    }
}

fn tool_names(field: &Field<'_>, diagnostics: &mut Diagnostics) -> Vec<String> {
    let name = |word: String| match word.split_once('(') {
        Some((tool, _)) => {
            let word = text::one_line(&word, 80);
            diagnostics
                .warn(field.line, format!("`{word}` in `{}` means the whole tool", field.key));
            tool.to_owned()
        }
        None => word,
    };
    field.words().into_iter().map(name).collect()
}

/// Whether `name` is the Task tool, whose newer name is `Agent`.
pub(crate) fn is_task_tool(name: &str) -> bool {
    matches!(name, "Task" | "Agent")
}

/// Whether an entry of `tools` or `disallowedTools` matches a tool.
fn covers(name: &str, tool: &str) -> bool {
    match name.strip_suffix('*') {
        Some(prefix) => tool.starts_with(prefix),
        None if name.starts_with("mcp__") => {
            tool.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with("__"))
        }
        None => name == tool || is_task_tool(name) && is_task_tool(tool),
    }
}
