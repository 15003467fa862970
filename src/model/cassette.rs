//! The `cassette.yaml` format, which stores a model's replies so that a person can review, edit or
//! write them.

use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::recording::{ReportedTokens, SidePurpose};
use crate::digest::Sha256;
use crate::message::ToolSpec;
use crate::problem::Problem;
use crate::record::{
    AgentInfo, CallOutcome, CallRecord, Finish, ModelSource, StopReason, TrialResult, Turn,
};
use crate::{text, yaml};

const SIZE_LIMIT: u64 = 64 << 20;

/// The turns of a model, to be replayed with no key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a cassette: a map with the key `turns`")]
pub struct Cassette {
    /// The version of this format.
    #[serde(default)]
    #[schemars(with = "u32", range(min = 1, max = 1))]
    version: Version,
    #[serde(default)]
    source: Source,
    /// The model that was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<String>,
    /// The external agent that was recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) agent: Option<AgentInfo>,
    /// The day of the recording.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    date: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fingerprint: Option<Fingerprint>,
    pub turns: Vec<ScriptedTurn>,
    /// What an external agent asked the model apart from `turns`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) side_threads: Vec<SideThread>,
    /// What stopped the trial after the last turn, if the model did not end it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stop: Option<StopReason>,
    /// What the judge decided, for each `judge` grader.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub verdicts: Vec<JudgeVerdict>,
}

/// A judge's decision on one criterion. It is replayed only for the same criterion and reference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a verdict: a map with `criterion`, `pass` and `reason`")]
pub struct JudgeVerdict {
    pub criterion: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    pub pass: bool,
    pub reason: String,
    /// How many votes it is the majority of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub votes: Option<u32>,
    /// The model that judged. A scripted verdict has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// A digest of the prompt, the final message and the diff that were judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "u32")]
struct Version;

impl TryFrom<Value> for Version {
    type Error = String;

    fn try_from(stated: Value) -> Result<Self, String> {
        if stated == 1 || stated == "1" {
            return Ok(Self);
        }
        Err(format!("this nano reads cassettes of version 1, not {stated}; upgrade nano"))
    }
}

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

/// Who wrote the turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Source {
    /// The task's author.
    #[default]
    Scripted,
    /// A live model.
    Recorded,
}

/// One reply of the model. A reply with no calls ends the agent's work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a turn: a map with `text`, `calls` or both")]
pub struct ScriptedTurn {
    /// The history was compacted to this summary just before the turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ScriptedCall>,
    #[serde(skip_serializing_if = "is_complete")]
    pub finish: Finish,
    /// For an external agent: parts of the reply that are neither text nor calls, as they were sent.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Value>,
    /// For an external agent: the token counts to report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<ReportedTokens>,
    /// For an external agent with subagents: the reply waits until so many turns were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<usize>,
}

/// A conversation of an external agent that is neither its main loop nor started by a call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a side thread: a map with `purpose` and `turns`")]
pub(crate) struct SideThread {
    pub purpose: SidePurpose,
    /// A digest of its first message, which tells it from others with the same purpose.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub opening: String,
    pub turns: Vec<ScriptedTurn>,
}

/// The replies that an external agent was given.
#[derive(Clone)]
pub(crate) struct Recording {
    pub turns: Vec<ScriptedTurn>,
    pub side_threads: Vec<SideThread>,
}

fn is_complete(finish: &Finish) -> bool {
    *finish == Finish::Complete
}

/// One tool call in a reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a call: a map with `tool` and `input`")]
pub struct ScriptedCall {
    pub tool: String,
    /// In the Responses API: the namespace of the tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// In the Responses API: the tool takes plain text, which is `input.input`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub freeform: bool,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub input: Map<String, Value>,
    /// In place of `input`: arguments that were not a JSON object, as sent. Such a call never runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
    /// How the call ended. A replay that differs lists it in `drift`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<CallOutcome>,
    /// Random names in the call's result, such as a process id. A replay maps them to the new ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub handles: Vec<String>,
    /// The turns of the subagent that this call starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<ScriptedTurn>,
}

impl From<&Turn> for ScriptedTurn {
    fn from(turn: &Turn) -> Self {
        Self {
            summary: turn.compaction.as_ref().map(|compaction| compaction.summary.clone()),
            text: turn.text.clone(),
            calls: turn.calls.iter().map(ScriptedCall::from).collect(),
            finish: turn.finish,
            ..Self::default()
        }
    }
}

impl From<&CallRecord> for ScriptedCall {
    fn from(call: &CallRecord) -> Self {
        Self {
            tool: call.tool.clone(),
            input: call.input.as_object().cloned().unwrap_or_default(),
            malformed: call.malformed.clone(),
            outcome: Some(call.outcome),
            turns: call.subagent.iter().map(ScriptedTurn::from).collect(),
            ..Self::default()
        }
    }
}

impl Cassette {
    pub fn load(path: &Path) -> Result<Self, Problem> {
        yaml::parse(&text::read_file(path, SIZE_LIMIT)?, path)
    }

    /// The digest of a cassette's file, unless it is unreadable or too large to load.
    pub(crate) fn digest(path: &Path) -> Option<String> {
        path.metadata().ok().filter(|file| file.len() <= SIZE_LIMIT)?;
        crate::digest::file_digest(path).ok()
    }

    /// Builds a cassette from a trial's transcript. Its source is `recorded` if the model was live,
    /// or if `replayed` was itself recorded.
    pub fn of_trial(
        result: &TrialResult,
        shown: Option<Fingerprint>,
        replayed: Option<&Cassette>,
    ) -> Self {
        let (source, model, date, fingerprint) = match replayed {
            Some(old) => (old.source, old.model.clone(), old.date.clone(), old.fingerprint.clone()),
            None if result.model.source == ModelSource::Live => {
                let day = result.started_at.split_once('T').map(|(day, _)| day.to_owned());
                (Source::Recorded, Some(result.model.id.clone()), day, shown)
            }
            None => (Source::Scripted, None, None, None),
        };
        let turns = result.transcript.iter().map(ScriptedTurn::from).collect();
        let stop = Some(result.stop_reason).filter(|stop| *stop != StopReason::EndTurn);
        let agent = match replayed {
            Some(old) => old.agent.clone(),
            None => Some(result.agent.clone()).filter(AgentInfo::is_external),
        };
        Self {
            version: Version,
            source,
            model,
            agent,
            date,
            fingerprint,
            turns,
            side_threads: Vec::new(),
            stop,
            verdicts: Vec::new(),
        }
    }

    /// Replaces the turns, since an external agent's transcript also has calls that no reply made.
    #[must_use]
    pub(crate) fn with_recording(self, Recording { turns, side_threads }: Recording) -> Self {
        Self { turns, side_threads, ..self }
    }

    pub fn render(&self) -> std::io::Result<String> {
        yaml::render(self)
    }

    /// A warning if the prompt, instructions or tools have changed since the recording.
    pub fn staleness(&self, shown: &Fingerprint) -> Option<String> {
        let recorded = self.fingerprint.as_ref()?;
        let changed: Vec<_> = [
            ("prompt", recorded.prompt != shown.prompt),
            ("instructions", recorded.instructions != shown.instructions),
            ("tools", recorded.tools != shown.tools),
        ]
        .into_iter()
        .filter_map(|(part, differs)| differs.then_some(part))
        .collect();
        (!changed.is_empty()).then(|| {
            format!(
                "the {} changed since the cassette was recorded, and a replay cannot show how a \
                 model responds to that; record it again with --record",
                changed.join(" and the ")
            )
        })
    }
}

/// Digests of what a model was shown at the start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fingerprint {
    prompt: String,
    instructions: String,
    tools: String,
}

impl Fingerprint {
    pub fn new(prompt: &str, instructions: &str, tools: &[ToolSpec]) -> Self {
        // A checkout with other line endings holds the same task.
        let digest = |text: &str| {
            let hash = Sha256::digest(text.replace("\r\n", "\n"));
            text::hex(&hash[..6])
        };
        Self {
            prompt: digest(prompt),
            instructions: digest(instructions),
            tools: digest(&serde_json::to_string(tools).unwrap_or_default()),
        }
    }
}
