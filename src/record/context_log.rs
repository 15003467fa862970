//! Builds a trial's `context.json` from its requests, within a limit and with secrets masked.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};

use memchr::memmem;
use serde_json::Value;

use super::context::{
    HookRecord, InstructionRecord, ModelContext, Occurrence, ShownText, ShownTool, SkillRecord,
    TextRole, ThreadContext,
};
use crate::secrets::Secrets;
use crate::text;

/// The limit for the texts and the tools of all threads together.
const MAX_TOTAL_BYTES: usize = 8 << 20;
const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_SCHEMA_BYTES: usize = 64 << 10;
/// Every text and tool counts as at least this large, which limits their number.
const MIN_ENTRY_BYTES: usize = 256;
const MAX_NAME_BYTES: usize = 256;
const MAX_HOOKS: usize = 5000;
const MAX_HOOK_TEXT_BYTES: usize = 2000;

/// The parts of one request that a model has answered.
#[derive(Default)]
pub(crate) struct ShownRequest<'a> {
    pub texts: Vec<(TextRole, &'a str)>,
    pub tools: Vec<OfferedTool<'a>>,
    /// The results of the last turn's calls. They are only searched, since the transcript has them.
    pub results: Vec<&'a str>,
}

/// A tool as a request describes it.
#[derive(Hash)]
pub(crate) struct OfferedTool<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub input_schema: &'a Value,
}

/// The collector of what a trial's model was shown, and of the hooks that ran.
#[derive(Default)]
pub(crate) struct ContextLog {
    record: ModelContext,
    secrets: Secrets,
    has_begun: bool,
    /// The text of each entry of `record.instructions`, and of `record.skills`.
    instruction_texts: Vec<String>,
    skill_texts: Vec<String>,
    /// By the id of each thread, its index in `record.threads` and its turns so far.
    threads: HashMap<String, (usize, u32)>,
    /// A hash of each text and tool that is stored, with its thread.
    stored: HashSet<u64>,
    bytes: usize,
}

impl ContextLog {
    /// The id of the main loop's thread.
    pub const MAIN: &str = "";

    /// The log of an agent that is about to start.
    pub fn begin(secrets: Secrets) -> Self {
        let mut log = Self { secrets, has_begun: true, ..Self::default() };
        log.record.complete = true;
        log.thread(Self::MAIN);
        log
    }

    /// The log of a trial that is graded again.
    pub fn of_stored(record: ModelContext) -> Self {
        Self { record, has_begun: true, ..Self::default() }
    }

    /// `None` if no agent started.
    pub fn record(&self) -> Option<&ModelContext> {
        self.has_begun.then_some(&self.record)
    }

    /// Looks for this file's text in every later request. A path counts once.
    pub fn watch_instructions(&mut self, path: &str, text: &str) {
        let path = self.secrets.masked(path);
        if !self.record.instructions.iter().any(|known| known.path == path) {
            self.record.instructions.push(InstructionRecord { path, shown: Vec::new() });
            self.instruction_texts.push(self.secrets.masked(text));
        }
    }

    /// Looks for this skill in every later request.
    pub fn watch_skill(&mut self, name: &str, text: &str) {
        let name = self.secrets.masked(name);
        self.record.skills.push(SkillRecord { name, listed: Vec::new(), loaded: Vec::new() });
        self.skill_texts.push(self.secrets.masked(text));
    }

    /// Names the call that started a subagent.
    pub fn link(&mut self, thread: &str, call_id: &str) {
        let call_id = self.shortened(call_id, MAX_NAME_BYTES);
        if let Some((index, _)) = self.threads.get(thread) {
            self.record.threads[*index].call_id = Some(call_id);
        }
    }

    /// Adds what is new in the request of a thread's next turn. `map_paths` is applied to each text.
    pub fn add_request(
        &mut self,
        thread: &str,
        request: &ShownRequest<'_>,
        map_paths: &dyn Fn(&str) -> String,
    ) {
        let (thread, turns) = self.thread(thread);
        *turns += 1;
        let at = Occurrence { thread: *thread, turn: *turns, in_result: false };
        for &(role, text) in request.texts.iter().filter(|(_, text)| !text.trim().is_empty()) {
            let Some(hash) = self.hash_if_new((at.thread, role, text)) else { continue };
            let text = self.search_and_clip(map_paths(text), at);
            if self.reserve(hash, text.len()) {
                self.record.threads[at.thread].texts.push(ShownText { turn: at.turn, role, text });
            }
        }
        for tool in &request.tools {
            let Some(hash) = self.hash_if_new((at.thread, tool)) else { continue };
            let tool = ShownTool {
                turn: at.turn,
                name: self.shortened(tool.name, MAX_NAME_BYTES),
                description: self.search_and_clip(map_paths(tool.description), at),
                input_schema: self.schema(tool.input_schema),
            };
            if self.reserve(hash, tool.description.len() + format!("{:#}", tool.input_schema).len())
            {
                self.record.threads[at.thread].tools.push(tool);
            }
        }
        if !self.instruction_texts.is_empty() || !self.skill_texts.is_empty() {
            for result in &request.results {
                let result = self.secrets.masked(map_paths(result));
                self.search(&result, Occurrence { in_result: true, ..at });
            }
        }
    }

    pub fn add_hook(&mut self, hook: HookRecord) {
        if self.record.hooks.len() >= MAX_HOOKS {
            return self.mark_incomplete();
        }
        let name = |text: &str| self.shortened(text, MAX_NAME_BYTES);
        let hook = HookRecord {
            event: name(&hook.event),
            subject: name(&hook.subject),
            call_id: hook.call_id.as_deref().map(name),
            command: hook.command.as_deref().map(|it| self.shortened(it, MAX_HOOK_TEXT_BYTES)),
            source: name(&hook.source),
            output: self.shortened(hook.output.trim(), MAX_HOOK_TEXT_BYTES),
            outcome: hook.outcome,
            exit: hook.exit,
        };
        self.record.hooks.push(hook);
    }

    pub fn mark_incomplete(&mut self) {
        self.record.complete = false;
    }

    fn thread(&mut self, id: &str) -> &mut (usize, u32) {
        let threads = &mut self.record.threads;
        self.threads.entry(id.to_owned()).or_insert_with(|| {
            threads.push(ThreadContext::default());
            (threads.len() - 1, 0)
        })
    }

    fn hash_if_new(&self, entry: impl Hash) -> Option<u64> {
        Some(self.stored.hasher().hash_one(entry)).filter(|hash| !self.stored.contains(hash))
    }

    /// Counts an entry against the limit. Returns false if it does not fit.
    fn reserve(&mut self, hash: u64, bytes: usize) -> bool {
        let total = self.bytes + bytes.max(MIN_ENTRY_BYTES);
        if total > MAX_TOTAL_BYTES {
            self.mark_incomplete();
            return false;
        }
        self.bytes = total;
        self.stored.insert(hash)
    }

    /// Masks before it cuts, or part of a secret could be left.
    fn shortened(&self, text: &str, limit: usize) -> String {
        text::clip(&self.secrets.masked(text), limit).into_owned()
    }

    fn search_and_clip(&mut self, text: String, at: Occurrence) -> String {
        let text = self.secrets.masked(text);
        self.search(&text, at);
        self.record.complete &= text.len() <= MAX_TEXT_BYTES;
        text::clip(&text, MAX_TEXT_BYTES).into_owned()
    }

    fn schema(&mut self, schema: &Value) -> Value {
        if schema.to_string().len() > MAX_SCHEMA_BYTES {
            self.mark_incomplete();
            return Value::Null;
        }
        let mut schema = schema.clone();
        self.secrets.mask_json(&mut schema);
        schema
    }

    /// Notes the instructions and the skills that are in `text`.
    fn search(&mut self, text: &str, at: Occurrence) {
        let note = |found: &mut Vec<Occurrence>, is_there: &dyn Fn() -> bool| {
            if !found.iter().any(|earlier| earlier.thread == at.thread) && is_there() {
                found.push(at);
            }
        };
        for (file, wanted) in self.record.instructions.iter_mut().zip(&self.instruction_texts) {
            note(&mut file.shown, &|| has_lines(text, wanted));
        }
        for (skill, wanted) in self.record.skills.iter_mut().zip(&self.skill_texts) {
            note(&mut skill.listed, &|| !at.in_result && lists(text, &skill.name));
            note(&mut skill.loaded, &|| has_lines(text, wanted));
        }
    }
}

/// Whether `text` has every line of `wanted`, in order. Agents indent, number and wrap a file's lines.
fn has_lines(text: &str, wanted: &str) -> bool {
    let mut lines = wanted.lines().map(str::trim).filter(|line| !line.is_empty()).peekable();
    let has_any = lines.peek().is_some();
    let rest = lines.try_fold(text.as_bytes(), |rest, line| {
        rest.get(memmem::find(rest, line.as_bytes())? + line.len()..)
    });
    has_any && rest.is_some()
}

/// Whether `text` has a list with this name in it, in Markdown or in XML.
fn lists(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(start, _)| {
        let before = &text[..start];
        let after = &text[start + name.len()..];
        let ends_item =
            after.is_empty() || after.starts_with([':', '\n']) || after.starts_with(" (");
        (before.ends_with("\n- ") && ends_item)
            || (before.ends_with("<name>") && after.starts_with("</name>"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_counts_only_if_all_its_lines_are_there_in_order() {
        let file = "# Rules\r\n\r\n  Use tabs.\r\n";
        assert!(has_lines("1\t# Rules\n2\t\n3\t  Use tabs.", file));
        assert!(!has_lines("# Rules\nUse ta", file));
        assert!(!has_lines("Use tabs.\n# Rules", file));
        assert!(!has_lines("anything", " \n"));
    }

    #[test]
    fn a_skill_is_listed_only_under_its_whole_name() {
        for text in ["Skills:\n- ship", "Skills:\n- ship: x", "\n- ship (args", "<name>ship</name>"]
        {
            assert!(lists(text, "ship"), "{text}");
        }
        for text in ["Please ship: now", "\n- shipping: x", "\n- ship it", "<name>ships</name>"] {
            assert!(!lists(text, "ship"), "{text}");
        }
    }
}
