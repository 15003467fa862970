//! Builds the turns of a new cassette from the threads of a trial.

use super::paths::{PathMap, map_turn};
use super::threads::{CallPlace, Threads};
use crate::digest::digest;
use crate::model::{Recording, ScriptedTurn, SidePurpose, SideThread};
use crate::secrets::Secrets;

/// What a side thread is known by. `text` is what the user said in its first request.
pub(super) fn opening_digest(paths: &PathMap<'_>, text: &str) -> String {
    digest([paths.for_cassette(text)])
}

/// `side_threads` are the requests that belong to no thread, with the paths of this run.
pub(super) fn recording(
    threads: &Threads,
    mut side_threads: Vec<SideThread>,
    paths: &PathMap<'_>,
    secrets: &Secrets,
) -> Recording {
    let mut asked: Vec<_> =
        threads.all.iter().flat_map(|thread| &thread.turns).map(|turn| turn.asked).collect();
    asked.sort_unstable();
    let store = |text: &str| secrets.masked(paths.for_cassette(text));
    for turn in side_threads.iter_mut().flat_map(|thread| &mut thread.turns) {
        map_turn(turn, &store);
    }
    let writer = TurnWriter { threads, asked, store: &store };
    let unlinked = threads.all.iter().enumerate().skip(1).filter(|(_, it)| it.parent.is_none());
    side_threads.extend(unlinked.map(|(index, thread)| SideThread {
        purpose: SidePurpose::Subagent,
        opening: opening_digest(paths, &thread.task),
        turns: writer.turns_of(index),
    }));
    Recording { turns: writer.turns_of(0), side_threads }
}

struct TurnWriter<'a> {
    threads: &'a Threads,
    /// When each turn of any thread was asked for, in order.
    asked: Vec<usize>,
    store: &'a dyn Fn(&str) -> String,
}

impl TurnWriter<'_> {
    fn turns_of(&self, thread: usize) -> Vec<ScriptedTurn> {
        let mut stored = Vec::new();
        for (turn, given) in
            self.threads.all.get(thread).iter().flat_map(|it| &it.turns).enumerate()
        {
            let scripted = stored.push_mut(given.reply.turn.clone());
            map_turn(scripted, self.store);
            let asked_before = self.asked.partition_point(|asked| *asked < given.answered);
            scripted.after = (self.threads.all.len() > 1).then_some(asked_before);
            for (call, scripted) in scripted.calls.iter_mut().enumerate() {
                let subagent = self.threads.started_by(CallPlace { thread, turn, call });
                scripted.turns = subagent.map(|index| self.turns_of(index)).unwrap_or_default();
            }
        }
        stored
    }
}
