//! Sorts an agent's requests into conversations: the main loop, and one for each subagent.

use std::time::Duration;

use super::reply::GivenReply;
use super::request::ModelRequest;
use crate::meter::Stop;
use crate::model::ScriptedCall;
use crate::record::{CallRecord, Compaction};
use crate::text;

/// The inputs in which agents give a subagent its task.
const TASK_INPUTS: [&str; 6] = ["prompt", "message", "task", "objective", "request", "question"];
const MAX_TASK_BYTES: usize = 256 << 10;
/// A deeper subagent is stored apart, so that records stay within the limits of parsers.
const MAX_DEPTH: usize = 8;

/// The conversations of one trial. The first is the main loop, and a parent precedes its subagents.
#[derive(Default)]
pub(super) struct Threads {
    pub all: Vec<Thread>,
    /// Counts requests and replies, to keep their order across threads.
    clock: usize,
}

/// One conversation with the model.
#[derive(Default)]
pub(super) struct Thread {
    /// The value of the agent's `thread_header`.
    pub header: Option<String>,
    /// The [`ModelRequest::opening`] of its latest request.
    opening: String,
    /// What the user said in its first request.
    pub task: String,
    /// The call that started it. `None` for the main loop, and while no call is known to have.
    pub parent: Option<CallPlace>,
    pub depth: usize,
    pub turns: Vec<ThreadTurn>,
    /// How many of `turns` are in the journal with their calls.
    pub reported: usize,
    /// What the user said since its last reply. The next turn takes it, as it does `compaction`.
    pub told: Option<String>,
    pub compaction: Option<Compaction>,
    /// How its last request failed, if it did.
    pub failure: Option<Stop>,
    /// When the first attempt at its next turn failed, while `failure` is set.
    pub first_failure: Option<Duration>,
}

/// Where a call is: its thread, its turn there, and its place in that turn.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct CallPlace {
    pub thread: usize,
    pub turn: usize,
    pub call: usize,
}

/// A reply, and what came of it.
pub(super) struct ThreadTurn {
    pub reply: GivenReply,
    /// The times of its request and of its reply, on the clock of [`Threads`].
    pub asked: usize,
    pub answered: usize,
    pub duration_ms: u64,
    pub told: Option<String>,
    pub compaction: Option<Compaction>,
    /// `None` until the results of its calls are known. Emptied once they are in the journal.
    pub records: Option<Vec<CallRecord>>,
}

impl Threads {
    pub fn tick(&mut self) -> usize {
        self.clock += 1;
        self.clock
    }

    /// Finds or starts the thread of a request from an agent that names its threads in a header.
    pub fn by_header(&mut self, header: Option<&str>, request: &ModelRequest) -> usize {
        let known = self.all.iter().position(|thread| thread.header.as_deref() == header);
        known.unwrap_or_else(|| self.start(header, request))
    }

    /// Finds or starts the thread of a request by its history. A new history that no call asked for
    /// continues the main loop, as it does after a summary.
    pub fn by_history(&mut self, request: &ModelRequest) -> usize {
        let opening = request.opening();
        let waits = |thread: &Thread| {
            thread.open_turn().is_some_and(|turn| request.answers(&turn.reply.call_ids))
        };
        let known = self.all.iter().position(|thread| thread.opening == opening && waits(thread));
        let known = known.or_else(|| self.all.iter().position(waits));
        let is_delegated = || {
            let call = self.delegating_call(&task_of(request), self.all.len());
            call.is_some_and(|call| self.all[call.thread].turns[call.turn].records.is_none())
        };
        let index = match known {
            Some(index) => index,
            None if self.all.is_empty() || (!request.has_replies() && is_delegated()) => {
                self.start(None, request)
            }
            None => self.all.iter().rposition(|thread| thread.opening == opening).unwrap_or(0),
        };
        self.all[index].opening = opening;
        index
    }

    fn start(&mut self, header: Option<&str>, request: &ModelRequest) -> usize {
        let header = header.map(str::to_owned);
        self.all.push(Thread { header, task: task_of(request), ..Thread::default() });
        self.link();
        self.all.len() - 1
    }

    /// Finds the call that started each subagent. An agent may start one while the reply with that
    /// call is still streaming, so this is tried again after each reply.
    pub fn link(&mut self) {
        for index in 1..self.all.len() {
            if self.all[index].parent.is_none()
                && let Some(call) = self.delegating_call(&self.all[index].task, index)
            {
                self.adopt(index, call);
            }
        }
    }

    /// Makes a thread the subagent of this call.
    pub fn adopt(&mut self, index: usize, call: CallPlace) {
        self.all[index].depth = self.all[call.thread].depth + 1;
        self.all[index].parent = Some(call);
    }

    /// Of the calls that have no subagent yet, the first with the longest prompt that is in `task`.
    fn delegating_call(&self, task: &str, before: usize) -> Option<CallPlace> {
        let matches = self.calls_before(before).filter_map(|(place, call)| {
            let prompts = TASK_INPUTS.iter().filter_map(|key| call.input.get(*key)?.as_str());
            let found = prompts.map(str::trim).filter(|it| !it.is_empty() && task.contains(it));
            Some((found.map(str::len).max()?, place))
        });
        let free = matches.filter(|(_, place)| self.started_by(*place).is_none());
        free.min_by_key(|(length, _)| std::cmp::Reverse(*length)).map(|(_, place)| place)
    }

    /// The calls of the threads before this one that can be shown with a subagent.
    pub fn calls_before(&self, before: usize) -> impl Iterator<Item = (CallPlace, &ScriptedCall)> {
        let threads = self.all.iter().enumerate().take(before);
        let placed = threads
            .filter(|(index, it)| (*index == 0 || it.parent.is_some()) && it.depth < MAX_DEPTH);
        placed.flat_map(|(thread, it)| {
            it.turns.iter().enumerate().flat_map(move |(turn, it)| {
                let calls = it.reply.turn.calls.iter().enumerate();
                calls.map(move |(call, it)| (CallPlace { thread, turn, call }, it))
            })
        })
    }

    pub fn started_by(&self, call: CallPlace) -> Option<usize> {
        self.all.iter().position(|thread| thread.parent == Some(call))
    }
}

impl Thread {
    /// The last turn, if the results of its calls are still to come.
    pub fn open_turn(&self) -> Option<&ThreadTurn> {
        self.turns.last().filter(|turn| turn.records.is_none())
    }
}

fn task_of(request: &ModelRequest) -> String {
    text::tail(&request.new_texts().join("\n"), MAX_TASK_BYTES).to_owned()
}
