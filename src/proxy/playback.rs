//! Finds the recorded turn that answers a request, by its thread and its position there.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::sync::watch;

use super::threads::Threads;
use crate::clock;
use crate::meter::Stop;
use crate::model::respond::UNRECORDED_SUMMARY;
use crate::model::{Cassette, ScriptedTurn, SidePurpose};
use crate::record::{Failure, FailureKind, Finish, Journal};
use crate::text;

/// How long a reply waits for the requests that came before it in the recording.
const ORDER_TIMEOUT: Duration = Duration::from_secs(30);

/// The state of one replay of a cassette.
pub(super) struct Playback<'a> {
    cassette: &'a Cassette,
    journal: &'a Journal<'a>,
    /// The recorded turns of each thread that has asked for one.
    scripts: RefCell<Vec<Script<'a>>>,
    is_side_thread_used: RefCell<Vec<bool>>,
    /// How many recorded turns have been asked for.
    asked: watch::Sender<usize>,
    keeps_order: Cell<bool>,
}

#[derive(Clone, Default)]
struct Script<'a> {
    turns: &'a [ScriptedTurn],
    /// The index in `turns` of each turn that was played.
    played: Vec<usize>,
}

impl<'a> Playback<'a> {
    pub fn new(cassette: &'a Cassette, journal: &'a Journal<'a>) -> Self {
        Self {
            cassette,
            journal,
            scripts: RefCell::new(vec![Script { turns: &cassette.turns, played: Vec::new() }]),
            is_side_thread_used: RefCell::new(vec![false; cassette.side_threads.len()]),
            asked: watch::Sender::new(0),
            keeps_order: Cell::new(true),
        }
    }

    /// Fails if the cassette calls tools, and the agent has none of them.
    pub fn check_tools(&self, offered: &[&str], agent: &str) -> Result<(), Failure> {
        let mut calls = self.cassette.turns.iter().flat_map(|turn| &turn.calls).peekable();
        let Some(first) = calls.peek().map(|call| &call.tool) else { return Ok(()) };
        if self.cassette.agent.is_some() || calls.any(|call| offered.contains(&call.tool.as_str()))
        {
            return Ok(());
        }
        let message = format!(
            "the cassette calls `{}` and other tools that {agent} does not have; record one with \
             this agent and --record",
            text::one_line(first, 100)
        );
        Err(Failure::new(FailureKind::Cassette, message))
    }

    /// Gives a new thread its recorded turns. `opening` is the digest of its task.
    pub fn assign(&self, threads: &Threads, index: usize, opening: impl FnOnce() -> String) {
        let mut scripts = self.scripts.borrow_mut();
        if index < scripts.len() {
            return;
        }
        let of_call = threads.all[index].parent.and_then(|place| {
            let parent = scripts.get(place.thread)?;
            let call = parent.turns.get(*parent.played.get(place.turn)?)?.calls.get(place.call)?;
            Some(&call.turns[..]).filter(|turns| !turns.is_empty())
        });
        let turns = of_call.or_else(|| self.side_thread(SidePurpose::Subagent, &opening()));
        scripts.resize(index, Script::default());
        scripts.push(Script { turns: turns.unwrap_or_default(), played: Vec::new() });
    }

    /// Waits until it is the time for the next turn of a thread, and returns it.
    pub async fn next_turn(&self, index: usize) -> Result<ScriptedTurn, Stop> {
        let (turns, next) = {
            let script = &mut self.scripts.borrow_mut()[index];
            let start = script.played.last().map_or(0, |last| last + 1);
            let next = (start..script.turns.len()).find(|at| self.is_playable(&script.turns[*at]));
            script.played.extend(next);
            (script.turns, next)
        };
        let Some(turn) = next.map(|at| &turns[at]) else { return self.run_out(index, turns).await };
        self.asked.send_modify(|asked| *asked += 1);
        self.wait_for_requests(turn.after.unwrap_or(0)).await;
        Ok(turn.clone())
    }

    /// The built-in agent asks again after a discarded reply, and no history shows it.
    fn is_playable(&self, turn: &ScriptedTurn) -> bool {
        turn.finish != Finish::Discarded || self.cassette.agent.is_some()
    }

    /// With subagents in the background, the order of replies decides what the agent asks next.
    async fn wait_for_requests(&self, count: usize) {
        if !self.keeps_order.get() || *self.asked.borrow() >= count {
            return;
        }
        let mut asked = self.asked.subscribe();
        if clock::timeout(ORDER_TIMEOUT, asked.wait_for(|asked| *asked >= count)).await.is_err() {
            self.keeps_order.set(false);
            self.journal
                .warn("drift: the agent's requests came in another order than the recorded one");
        }
    }

    async fn run_out(&self, index: usize, turns: &[ScriptedTurn]) -> Result<ScriptedTurn, Stop> {
        if let Some(limit) = self.cassette.stop.filter(|stop| stop.is_limit()) {
            self.wait_for_requests(self.recorded_turns()).await;
            return Err(limit.into());
        }
        let who = if index == 0 { "the agent" } else { "a subagent" };
        // Whether a background task ends before or after the last reply is a matter of timing.
        if let Some(last) = turns.last().filter(|last| last.calls.is_empty()) {
            self.journal
                .warn(format!("drift: {who} asked again after its last turn, which was repeated"));
            return Ok(last.clone());
        }
        let message = format!(
            "the cassette ran out: {who} needs turn {}; end its turns with one that has no calls, \
             or record it again with --record",
            turns.len() + 1
        );
        Err(Failure::new(FailureKind::Cassette, message).into())
    }

    /// The recorded reply to a request that belongs to no thread.
    pub fn side_turn(&self, purpose: SidePurpose, opening: &str) -> Option<ScriptedTurn> {
        let recorded = self.side_thread(purpose, opening).and_then(<[_]>::first).cloned();
        recorded.or_else(|| {
            (purpose == SidePurpose::Summary).then(|| {
                self.journal.warn("drift: the agent asked for a summary that was not recorded");
                ScriptedTurn { text: UNRECORDED_SUMMARY.to_owned(), ..ScriptedTurn::default() }
            })
        })
    }

    /// Takes the unused side thread with this opening, or else the first with this purpose.
    fn side_thread(&self, purpose: SidePurpose, opening: &str) -> Option<&'a [ScriptedTurn]> {
        let mut is_used = self.is_side_thread_used.borrow_mut();
        let threads = self.cassette.side_threads.iter().enumerate();
        let unused = threads.filter(|(index, it)| it.purpose == purpose && !is_used[*index]);
        let (index, thread) = unused.min_by_key(|(_, it)| it.opening != opening)?;
        is_used[index] = true;
        Some(&thread.turns)
    }

    fn recorded_turns(&self) -> usize {
        let subagents =
            self.cassette.side_threads.iter().filter(|it| it.purpose == SidePurpose::Subagent);
        self.count(&self.cassette.turns) + subagents.map(|it| self.count(&it.turns)).sum::<usize>()
    }

    fn count(&self, turns: &[ScriptedTurn]) -> usize {
        let nested = turns.iter().flat_map(|turn| &turn.calls).map(|call| self.count(&call.turns));
        turns.iter().filter(|turn| self.is_playable(turn)).count() + nested.sum::<usize>()
    }

    pub fn warn_of_unplayed_turns(&self) {
        let unplayed = self.recorded_turns().saturating_sub(*self.asked.borrow());
        if unplayed > 0 {
            let turns = text::count(unplayed, "turn");
            self.journal
                .warn(format!("drift: the agent ended with {turns} of the cassette not played"));
        }
    }
}
