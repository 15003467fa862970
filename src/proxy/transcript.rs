//! Turns the threads into the events of the journal, which builds the same result for every agent.

use serde_json::Value;

use super::paths::{HandleMap, PathMap, map_strings};
use super::reply::GivenReply;
use super::request::{ModelRequest, SentResult};
use super::shown::shown;
use super::threads::{ThreadTurn, Threads};
use crate::agent_spec::AgentSpec;
use crate::meter::Stop;
use crate::model::ScriptedCall;
use crate::record::{CallOutcome, CallRecord, ContextLog, Drift, Event, Finish, Journal};
use crate::text;

const MAX_OBSERVATION_BYTES: usize = 100_000;
const MAX_HANDLES: usize = 64;
const NO_RESULT: &str = "The agent sent the model no result for this call.";

/// A second source of facts about an agent's calls, such as its hooks.
pub(crate) trait CallReview {
    /// Corrects the records of one turn, and appends the calls that ran inside those calls.
    /// `subagent` is a subagent's `thread_header`. `Err` stops the agent.
    fn review(&self, subagent: Option<&str>, calls: &mut Vec<CallRecord>) -> Result<(), Stop>;

    /// The calls that no review has taken.
    fn remaining(&self) -> Vec<CallRecord>;
}

/// The threads of a trial, which are written to its journal as their turns end.
pub(super) struct Transcript<'a> {
    pub threads: Threads,
    pub handles: HandleMap,
    pub spec: &'a AgentSpec,
    pub paths: &'a PathMap<'a>,
    pub journal: &'a Journal<'a>,
    pub review: Option<&'a dyn CallReview>,
}

impl Transcript<'_> {
    /// Takes from a request the results of its thread's last turn, or what the user said after it.
    pub fn add_request(&mut self, index: usize, request: &ModelRequest) -> Result<(), Stop> {
        let thread = &mut self.threads.all[index];
        if thread.turns.last().is_some_and(|turn| turn.reply.call_ids.is_empty()) {
            let told = request.new_texts().join("\n");
            thread.told = (!told.is_empty()).then(|| shorten(self.paths, self.journal, &told));
        }
        self.close_turn(index, Some(request))
    }

    /// Records what the model was shown in a request that it has answered.
    pub fn record_shown(&self, index: usize, request: &ModelRequest) {
        let results = request.new_results();
        let map_paths = |text: &str| self.paths.for_records(text);
        self.journal.context().add_request(
            &thread_id(index),
            &shown(request, &results),
            &map_paths,
        );
    }

    pub fn add_reply(
        &mut self,
        index: usize,
        reply: GivenReply,
        asked: usize,
        duration_ms: u64,
    ) -> Result<(), Stop> {
        // A turn is still open only if the agent sent two requests of one thread at once.
        let mut status = self.close_turn(index, None);
        let answered = self.threads.tick();
        let thread = &mut self.threads.all[index];
        let has_calls = !reply.call_ids.is_empty();
        thread.failure = None;
        thread.turns.push(ThreadTurn {
            reply,
            asked,
            answered,
            duration_ms,
            told: thread.told.take(),
            compaction: thread.compaction.take(),
            records: None,
        });
        if index == 0 {
            self.emit_reply(0, self.threads.all[0].turns.len() - 1);
        }
        self.threads.link();
        if !has_calls {
            status = status.and(self.close_turn(index, None));
        }
        status
    }

    /// Ends every open turn, and writes what is not yet in the journal.
    pub fn finish(&mut self) -> Result<(), Stop> {
        let closed: Vec<_> =
            (0..self.threads.all.len()).map(|index| self.close_turn(index, None)).collect();
        for call in self.review.iter().flat_map(|review| review.remaining()) {
            self.emit_call(0, call);
        }
        closed.into_iter().collect()
    }

    /// Shows each subagent whose prompt is in no call under the last call before it. A cassette
    /// must not store it there, so this comes after the recording.
    pub fn show_unlinked_subagents(&mut self) {
        for index in 1..self.threads.all.len() {
            let thread = &self.threads.all[index];
            let (None, Some(first)) = (thread.parent, thread.turns.first()) else { continue };
            let calls = self.threads.calls_before(index).map(|(place, _)| place);
            let timed = calls.map(|it| (self.threads.all[it.thread].turns[it.turn].asked, it));
            let latest = timed.filter(|(asked, _)| *asked < first.asked).max_by_key(|it| it.0);
            if let Some((_, call)) = latest {
                self.threads.adopt(index, call);
            }
        }
        self.emit_closed_turns();
    }

    /// Ends the open turn of a thread, with the results that `request` has for its calls.
    pub fn close_turn(&mut self, index: usize, request: Option<&ModelRequest>) -> Result<(), Stop> {
        let Some(open) = self.threads.all[index].open_turn() else { return Ok(()) };
        let GivenReply { turn, call_ids, .. } = &open.reply;
        let mut results = request.map(|it| it.results(call_ids)).unwrap_or_default();
        results.resize_with(call_ids.len(), || None);
        let handles: Vec<_> =
            results.iter().map(|result| self.handles_in(result.as_ref())).collect();
        let calls = turn.calls.iter().zip(call_ids).zip(results);
        let mut records: Vec<_> =
            calls.map(|((call, id), sent)| self.record(id, call, sent)).collect();

        let thread = &mut self.threads.all[index];
        let subagent = thread.header.as_deref().filter(|_| index > 0);
        let status = self.review.map_or(Ok(()), |review| review.review(subagent, &mut records));
        let Some(open) = thread.turns.last_mut() else { return status };
        for ((call, record), handles) in open.reply.turn.calls.iter_mut().zip(&records).zip(handles)
        {
            // In a replay, the call still has the outcome and the handles of the recording.
            self.handles.learn(&call.handles, &handles);
            call.handles = handles;
            let replayed = record.outcome;
            if let Some(recorded) =
                call.outcome.replace(replayed).filter(|it| differ(*it, replayed))
            {
                let turn = self.journal.turns();
                let drift = Drift { turn, tool: call.tool.clone(), recorded, replayed };
                self.journal.emit(0, Event::Drifted(drift));
            }
        }
        open.records = Some(records);
        self.emit_closed_turns();
        status
    }

    fn handles_in(&self, result: Option<&SentResult>) -> Vec<String> {
        let text = result.map_or("", |result| &result.text);
        let found = self.spec.handles.iter().flat_map(|pattern| pattern.0.captures_iter(text));
        found.filter_map(|it| Some(it.get(1)?.as_str().to_owned())).take(MAX_HANDLES).collect()
    }

    fn record(&self, id: &str, call: &ScriptedCall, result: Option<SentResult>) -> CallRecord {
        let has_failed = |result: &SentResult| {
            result.is_error || self.spec.failed_result.iter().any(|it| it.0.is_match(&result.text))
        };
        let outcome = match &result {
            None => CallOutcome::Skipped,
            Some(_) if call.malformed.is_some() => CallOutcome::Invalid,
            Some(result) if has_failed(result) => CallOutcome::Error,
            Some(_) => CallOutcome::Ok,
        };
        let mut input = Value::Object(call.input.clone());
        map_strings(&mut input, &|text| self.paths.for_records(text));
        let observation = result.as_ref().map_or(NO_RESULT, |result| &result.text);
        CallRecord {
            id: id.to_owned(),
            tool: call.tool.clone(),
            input,
            rewritten_input: None,
            malformed: call.malformed.clone(),
            outcome,
            reason: None,
            observation: shorten(self.paths, self.journal, observation),
            duration_ms: 0,
            subagent: Vec::new(),
        }
    }

    /// Writes the turns that have ended. Those of a subagent are held back until the call that
    /// started it is in the journal.
    fn emit_closed_turns(&mut self) {
        for index in 0..self.threads.all.len() {
            let parent = self.threads.all[index].parent;
            if index > 0 && parent.is_none_or(|it| self.threads.all[it.thread].reported <= it.turn)
            {
                continue;
            }
            loop {
                let thread = &mut self.threads.all[index];
                let depth = thread.depth;
                let number = thread.reported;
                let next = thread.turns.get_mut(number).and_then(|turn| turn.records.as_mut());
                let Some(records) = next.map(std::mem::take) else { break };
                thread.reported += 1;
                if index > 0 {
                    self.emit_reply(index, number);
                }
                records.into_iter().for_each(|call| self.emit_call(depth, call));
                if let Some(place) = parent {
                    let reply = &self.threads.all[place.thread].turns[place.turn].reply;
                    let call_id = reply.call_ids[place.call].clone();
                    self.journal.context().link(&thread_id(index), &call_id);
                    self.journal.emit(depth - 1, Event::Delegated { call_id });
                }
            }
        }
    }

    fn emit_reply(&mut self, index: usize, number: usize) {
        let depth = self.threads.all[index].depth;
        let turn = &mut self.threads.all[index].turns[number];
        let compacted = turn.compaction.take().map(Event::Compacted);
        let told = turn.told.take().map(|text| Event::Told { text });
        let replied = Event::Replied {
            text: self.paths.for_records(&turn.reply.turn.text),
            finish: turn.reply.turn.finish,
            usage: turn.reply.usage,
            duration_ms: turn.duration_ms,
        };
        for event in compacted.into_iter().chain(told).chain([replied]) {
            self.journal.emit(depth, event);
        }
    }

    fn emit_call(&self, depth: usize, call: CallRecord) {
        if call.outcome.ran() {
            let input = call.final_input().clone();
            let started =
                Event::CallStarted { id: call.id.clone(), tool: call.tool.clone(), input };
            self.journal.emit(depth, started);
        }
        self.journal.emit(depth, Event::CallFinished(call));
    }

    /// Why the last reply of the main loop ended.
    pub fn last_finish(&self) -> Option<Finish> {
        Some(self.threads.all.first()?.turns.last()?.reply.turn.finish)
    }
}

fn thread_id(index: usize) -> String {
    if index == 0 { ContextLog::MAIN.to_owned() } else { index.to_string() }
}

/// Masks before it cuts, or part of a secret could be left.
fn shorten(paths: &PathMap<'_>, journal: &Journal<'_>, text: &str) -> String {
    let text = journal.secrets().masked(paths.for_records(text));
    text::clip(&text, MAX_OBSERVATION_BYTES).into_owned()
}

/// Agents disagree on whether a call that they reject has run and failed.
fn differ(recorded: CallOutcome, replayed: CallOutcome) -> bool {
    let is_failure = |outcome| matches!(outcome, CallOutcome::Error | CallOutcome::Invalid);
    recorded != replayed && !(is_failure(recorded) && is_failure(replayed))
}
