//! Replays a cassette, and identifies its turns by position.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::cassette::{Cassette, ScriptedCall, ScriptedTurn};
use super::{ModelError, Reply};
use crate::message::{AssistantTurn, ToolCall};
use crate::record::{
    CallOutcome, Failure, FailureKind, Finish, ModelInfo, ModelSource, StopReason, Usage, wire_name,
};

/// The position of a turn in a cassette. It is written `3` for the third turn, and `3_1_2` for the
/// second turn of the subagent that the first call of the third turn starts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Position {
    /// The turn and the call that start each subagent on the way down, counted from 0.
    within: Vec<(usize, usize)>,
    turn: usize,
}

impl Position {
    pub fn parse(text: &str) -> Option<Self> {
        let index = |number: &str| number.parse::<usize>().ok()?.checked_sub(1);
        let indices: Vec<_> = text.split('_').map(index).collect::<Option<_>>()?;
        match indices.as_chunks() {
            (pairs, &[turn]) => {
                Some(Self { within: pairs.iter().map(|&pair| pair.into()).collect(), turn })
            }
            _ => None,
        }
    }

    /// The turn and the index of the call that has this id.
    pub fn of_call(id: &str) -> Option<(Self, usize)> {
        let (turn, call) = id.strip_prefix("call_")?.rsplit_once('_')?;
        Some((Self::parse(turn)?, call.parse::<usize>().ok()?.checked_sub(1)?))
    }

    pub fn call_id(&self, call: usize) -> String {
        format!("call_{self}_{}", call + 1)
    }

    #[must_use]
    pub fn after(self, turns: usize) -> Self {
        Self { turn: self.turn.saturating_add(turns), ..self }
    }

    /// The first turn of the subagent that this turn's call starts.
    #[must_use]
    pub fn subagent(mut self, call: usize) -> Self {
        self.within.push((self.turn, call));
        Self { turn: 0, ..self }
    }

    pub fn find<'a>(&self, cassette: &'a Cassette) -> Option<&'a ScriptedTurn> {
        match self.within[..] {
            [] => cassette.turns.get(self.turn),
            _ => self.parent_call(cassette)?.turns.get(self.turn),
        }
    }

    /// The call that started this subagent.
    fn parent_call<'a>(&self, cassette: &'a Cassette) -> Option<&'a ScriptedCall> {
        let mut turns = &cassette.turns;
        let mut parent_call = None;
        for &(turn, call) in &self.within {
            let call = turns.get(turn)?.calls.get(call)?;
            turns = &call.turns;
            parent_call = Some(call);
        }
        parent_call
    }

    /// What to tell a person when the cassette has no such turn.
    pub fn missing(&self, cassette: &Cassette) -> String {
        let number = self.turn.saturating_add(1);
        match (self.within.last(), cassette.stop) {
            (None, Some(stop)) => format!(
                "the cassette has no turn {number}: the trial that it recorded stopped there \
                 (`{}`); record a whole trial, or add the missing turns",
                wire_name(stop)
            ),
            (None, None) => format!(
                "the cassette ran out: the agent needs turn {number}; end it with a turn that has \
                 no calls, or record it again with --record"
            ),
            (Some((turn, call)), _) => format!(
                "the cassette ran out: the subagent of call {} in turn {} needs its turn {number}; \
                 give that call `turns` that end with one that has no calls, or record it again \
                 with --record",
                call + 1,
                turn + 1
            ),
        }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (turn, call) in &self.within {
            write!(f, "{}_{}_", turn + 1, call + 1)?;
        }
        write!(f, "{}", self.turn.saturating_add(1))
    }
}

/// A cursor that plays the turns of a cassette for one agent.
pub struct Replay {
    cassette: Arc<Cassette>,
    start: Position,
    played: Cell<usize>,
    /// The next turn's summary has been given.
    compacted: Cell<bool>,
}

impl Replay {
    pub(super) fn new(cassette: Arc<Cassette>) -> Self {
        let start = Position::default();
        Self { cassette, start, played: Cell::new(0), compacted: Cell::new(false) }
    }

    pub(super) fn info(&self) -> ModelInfo {
        let id = self.cassette.model.clone().unwrap_or_else(|| "scripted".into());
        ModelInfo { id, source: ModelSource::Replay }
    }

    pub(super) fn for_subagent(&self, call_id: &str) -> Self {
        // An unknown id maps to a call index that no cassette has, so its subagent has no turns.
        let (turn, call) = Position::of_call(call_id).unwrap_or((self.position(), usize::MAX - 1));
        Self { start: turn.subagent(call), ..Self::new(Arc::clone(&self.cassette)) }
    }

    pub(super) fn next_turn(&self) -> Result<Reply, ModelError> {
        let position = self.position();
        let turn = position.find(&self.cassette).ok_or_else(|| self.ran_out())?;
        self.played.update(|played| played + 1);
        self.compacted.set(false);
        let calls = turn.calls.iter().enumerate().map(|(index, call)| ToolCall {
            id: position.call_id(index),
            name: call.tool.clone(),
            input: Value::Object(call.input.clone()),
            malformed: call.malformed.clone(),
        });
        Ok(reply(&turn.text, calls.collect(), turn.finish))
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.position().find(&self.cassette).is_none()
    }

    pub(super) fn wants_compaction(&self) -> bool {
        !self.compacted.get() && self.next_summary().is_some()
    }

    pub(super) fn summary(&self) -> Result<Reply, ModelError> {
        self.compacted.set(true);
        let summary = self.next_summary().ok_or(ModelError::Overflow)?;
        Ok(reply(summary, Vec::new(), Finish::Complete))
    }

    pub(super) fn drift(&self, call_id: &str, replayed: CallOutcome) -> Option<CallOutcome> {
        // People write `error` for any call that the model reads as one.
        let same = |recorded| {
            recorded == replayed
                || (recorded, replayed) == (CallOutcome::Error, CallOutcome::Invalid)
        };
        self.recorded_outcome(call_id).filter(|recorded| !same(*recorded))
    }

    pub(super) fn stop_before(&self, call_id: &str) -> Option<StopReason> {
        let (position, _) = Position::of_call(call_id)?;
        let skipped = self.recorded_outcome(call_id)? == CallOutcome::Skipped
            && position.find(&self.cassette)?.finish == Finish::Complete;
        self.limit_at(&position).filter(|_| skipped)
    }

    fn position(&self) -> Position {
        self.start.clone().after(self.played.get())
    }

    fn next_summary(&self) -> Option<&str> {
        self.position().find(&self.cassette)?.summary.as_deref()
    }

    fn recorded_outcome(&self, call_id: &str) -> Option<CallOutcome> {
        let (turn, call) = Position::of_call(call_id)?;
        turn.find(&self.cassette)?.calls.get(call)?.outcome
    }

    /// The limit that ended the recording, if that happened in or after this turn of the main loop.
    fn limit_at(&self, position: &Position) -> Option<StopReason> {
        let main_turn = position.within.first().map_or(position.turn, |(turn, _)| *turn);
        self.cassette
            .stop
            .filter(|stop| stop.is_limit() && main_turn + 1 >= self.cassette.turns.len())
    }

    fn ran_out(&self) -> ModelError {
        let position = self.position();
        if let Some(limit) = self.limit_at(&position) {
            return ModelError::Stopped(limit);
        }
        // If a subagent failed partway and its trial continued, its own context was full.
        let parent_call = position.parent_call(&self.cassette);
        if parent_call
            .is_some_and(|call| call.outcome == Some(CallOutcome::Error) && !call.turns.is_empty())
        {
            return ModelError::Stopped(StopReason::ContextFull);
        }
        ModelError::Failed(Failure::new(FailureKind::Cassette, position.missing(&self.cassette)))
    }
}

fn reply(text: &str, calls: Vec<ToolCall>, finish: Finish) -> Reply {
    let turn = AssistantTurn { text: text.to_owned(), calls, native: None };
    Reply { turn, finish, usage: Usage::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_id_gives_back_its_position() {
        let position = Position::default().after(2).subagent(0).after(1);
        assert_eq!(position.call_id(3), "call_3_1_2_4");
        assert_eq!(Position::of_call("call_3_1_2_4"), Some((position, 3)));
        for id in ["call_1", "call_0_1", "call_1_0", "call_1_1_1", "toolu_1_1"] {
            assert_eq!(Position::of_call(id), None, "{id}");
        }
    }
}
