//! Records the events of a trial, and builds its result from them.

use std::cell::{Ref, RefCell, RefMut};
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::path::Path;

use super::context_log::ContextLog;
use super::event::{Event, EventLine, Observer};
use super::result::{Denial, Failure, FailureKind, TrajectoryStep, TrialResult};
use super::transcript::{CallOutcome, CallRecord, Turn};
use super::{SCHEMA_VERSION, folder, timestamp};
use crate::problem::Problem;
use crate::secrets::Secrets;

/// No nano nests subagents this deep, so a stored event with a greater depth is damaged.
const MAX_DEPTH: usize = 32;

/// The event log of one trial. It masks the secrets in each event, appends the event to
/// `events.jsonl`, passes it to an observer and adds it to the trial's result.
pub struct Journal<'a> {
    observer: &'a dyn Observer,
    secrets: Secrets,
    state: RefCell<JournalState>,
    context: RefCell<ContextLog>,
}

/// The part of a journal that changes with each event.
#[derive(Default)]
struct JournalState {
    file: Option<File>,
    /// The end of the log that is not in the file yet, because a write failed.
    unwritten: Vec<u8>,
    result: TrialResult,
    /// The turns so far of each subagent that is running, outermost first.
    subagents: Vec<Vec<Turn>>,
    /// What happened since the last reply. It is stored with the next turn.
    upcoming: Turn,
}

impl<'a> Journal<'a> {
    /// `result` holds what is known before the trial starts. Events are appended to `file`.
    pub fn new(
        result: TrialResult,
        file: Option<File>,
        observer: &'a dyn Observer,
        secrets: Secrets,
    ) -> Self {
        let state = JournalState { file, result, ..JournalState::default() };
        Self { observer, secrets, state: RefCell::new(state), context: RefCell::default() }
    }

    /// Rebuilds a result from an `events.jsonl`. The result is an ERROR unless the trial finished.
    pub fn read(path: &Path) -> Result<TrialResult, Problem> {
        let unfinished = Failure::new(
            FailureKind::Interrupted,
            "the trial is still running, or nano was killed",
        );
        let result = TrialResult {
            schema_version: SCHEMA_VERSION,
            error: Some(unfinished),
            ..TrialResult::default()
        };
        let mut state = JournalState { result, ..JournalState::default() };
        for line in io::BufReader::new(folder::open(path)?).split(b'\n') {
            let line = line.map_err(|error| Problem::unreadable(path, error))?;
            // The last line may be incomplete after a kill, and a later nano may write kinds of
            // event that this one does not know.
            let Ok(line) = serde_json::from_slice::<EventLine>(&line) else {
                continue;
            };
            if line.depth > MAX_DEPTH {
                continue;
            }
            if let Event::TrialStarted { run_id, .. } = &line.event {
                let result = &mut state.result;
                result.run_id = run_id.clone();
                result.started_at = line.at.clone();
                result.task = line.task.clone();
                result.trial = line.trial;
            }
            state.add(line);
        }
        Ok(state.result)
    }

    /// Records an event. `depth` is 0 in the main loop, 1 in its subagents, and so on.
    pub fn emit(&self, depth: usize, mut event: Event) {
        event.mask(&self.secrets);
        let mut state = self.state.borrow_mut();
        let line = EventLine {
            schema_version: SCHEMA_VERSION,
            at: timestamp(),
            task: state.result.task.clone(),
            trial: state.result.trial,
            depth,
            event,
        };
        if state.file.is_some() && serde_json::to_writer(&mut state.unwritten, &line).is_ok() {
            state.unwritten.push(b'\n');
            // A full disk may have room again at the next event.
            let _ = state.flush();
        }
        self.observer.event(&line);
        state.add(line);
    }

    /// Records a warning, unless the same one was recorded before.
    pub fn warn(&self, message: impl Into<String>) {
        let message = self.secrets.masked(message);
        if !self.state.borrow().result.warnings.contains(&message) {
            self.emit(0, Event::Warning { message });
        }
    }

    /// Passes a piece of a streaming reply to the observer, without recording it.
    pub fn stream(&self, depth: usize, piece: &str) {
        self.observer.text(depth, piece);
    }

    /// Tells the observer that the trial has not hung.
    pub fn heartbeat(&self) {
        self.observer.heartbeat();
    }

    /// The log of what the model was shown. It is too large for events, and gets a file of its own.
    pub(crate) fn context(&self) -> RefMut<'_, ContextLog> {
        self.context.borrow_mut()
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Returns the number of replies so far in the main loop.
    pub fn turns(&self) -> u32 {
        self.state.borrow().result.turns
    }

    /// The turns so far of the innermost subagent that is running.
    pub fn subagent_turns(&self) -> Vec<Turn> {
        self.state.borrow().subagents.last().cloned().unwrap_or_default()
    }

    /// Returns a copy of the result so far.
    pub fn result(&self) -> TrialResult {
        self.state.borrow().result.clone()
    }

    /// Borrows the result so far. The borrow must be dropped before the next event.
    pub fn peek(&self) -> Ref<'_, TrialResult> {
        Ref::map(self.state.borrow(), |state| &state.result)
    }

    /// Writes the events that could not be written so far. After an error, `events.jsonl` is still
    /// incomplete.
    pub fn flush(&self) -> io::Result<()> {
        self.state.borrow_mut().flush()
    }
}

/// The latest call with this id, `depth` levels of subagents down.
fn find_call<'a>(turns: &'a mut [Turn], id: &str, depth: usize) -> Option<&'a mut CallRecord> {
    let mut calls = turns.iter_mut().rev().flat_map(|turn| &mut turn.calls);
    match depth.checked_sub(1) {
        None => calls.find(|call| call.id == id),
        Some(rest) => calls.find_map(|call| find_call(&mut call.subagent, id, rest)),
    }
}

impl JournalState {
    /// Continues at the byte where the last write stopped, so only the file's last line can be
    /// incomplete.
    fn flush(&mut self) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        while !self.unwritten.is_empty() {
            match file.write(&self.unwritten) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => drop(self.unwritten.drain(..written)),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn add(&mut self, EventLine { at, depth, event, .. }: EventLine) {
        match event {
            Event::TrialStarted { prompt, model, sandbox, .. } => {
                self.result.prompt = prompt;
                self.result.model = model;
                self.result.sandbox = sandbox;
            }
            Event::AgentStarted { agent } => self.result.agent = agent,
            Event::Delegated { call_id } => {
                let turns = std::mem::take(&mut self.subagents).pop().unwrap_or_default();
                if let Some(call) = find_call(&mut self.result.transcript, &call_id, depth) {
                    call.subagent.extend(turns);
                }
            }
            Event::Billed { usage } => self.result.usage += usage,
            Event::JudgeBilled { usage } => self.result.judge_usage += usage,
            Event::Graded(grade) => self.result.grades.push(grade),
            Event::Compacted(compaction) => self.upcoming.compaction = Some(compaction),
            Event::Told { text } => self.upcoming.told = Some(text),
            Event::Replied { text, finish, usage, duration_ms } => {
                if depth == 0 {
                    self.result.turns += 1;
                    self.result.final_message.clone_from(&text);
                }
                let turn = Turn {
                    at,
                    text,
                    finish,
                    usage,
                    duration_ms,
                    ..std::mem::take(&mut self.upcoming)
                };
                self.turns(depth).push(turn);
            }
            Event::CallFinished(call) => self.add_call(depth, call),
            Event::Drifted(drift) => self.result.drift.push(drift),
            Event::Warning { message } => self.result.warnings.push(message),
            Event::AgentStopped { stop_reason } if depth == 0 => {
                self.result.stop_reason = stop_reason
            }
            Event::TrialFinished { verdict, error } => {
                self.result.verdict = verdict;
                self.result.error = error;
            }
            Event::AgentStopped { .. } => self.upcoming = Turn::default(),
            Event::SetupStarted { .. } | Event::Retry { .. } | Event::CallStarted { .. } => {}
        }
    }

    fn add_call(&mut self, depth: usize, mut call: CallRecord) {
        let tool = call.tool.clone();
        let input = call.final_input().clone();
        if call.outcome == CallOutcome::Denied {
            let reason = call.reason.clone().unwrap_or_default();
            self.result.denied.push(Denial { tool, input, reason });
        } else if call.outcome.ran() && depth == 0 {
            self.result.trajectory.push(TrajectoryStep { tool, input });
        }
        if self.subagents.len() > depth {
            call.subagent = self.subagents.pop().unwrap_or_default();
        }
        if let Some(turn) = self.turns(depth).last_mut() {
            turn.calls.push(call);
        }
    }

    fn turns(&mut self, depth: usize) -> &mut Vec<Turn> {
        let Some(level) = depth.checked_sub(1) else {
            return &mut self.result.transcript;
        };
        self.subagents.resize_with(depth, Vec::new);
        &mut self.subagents[level]
    }
}
