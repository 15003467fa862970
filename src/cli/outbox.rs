//! A queue of output that a thread of its own writes, so that a slow reader delays no trial.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

/// Text that would take the queue past this size waits in a temporary file.
const MAX_BYTES_IN_MEMORY: usize = 1 << 20;
/// How often a thread that waits for the reader looks for a signal.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The size of the pieces in which text returns from the temporary file.
const CHUNK_BYTES: u64 = 64 << 10;

/// The output that one reader has not taken yet, in order. Each piece has a label `L`, which names
/// its stream.
pub struct Outbox<L> {
    queue: Mutex<Queue<L>>,
    changed: Condvar,
    interrupt: CancellationToken,
}

struct Queue<L> {
    pieces: VecDeque<(L, Piece)>,
    bytes_in_memory: usize,
    /// An unnamed temporary file, and its length. It is closed whenever the queue is empty.
    spill: Option<(File, u64)>,
    /// Whether the thread is writing a piece that has left the queue.
    is_writing: bool,
}

enum Piece {
    Memory(Vec<u8>),
    /// A range of the temporary file.
    Spilled {
        start: u64,
        end: u64,
    },
}

impl<L: Copy + PartialEq + Send + 'static> Outbox<L> {
    /// Starts the thread, which passes each piece to `write`.
    pub fn start(
        interrupt: CancellationToken,
        write: impl Fn(L, io::Result<Vec<u8>>) + Send + 'static,
    ) -> io::Result<Arc<Self>> {
        let queue =
            Queue { pieces: VecDeque::new(), bytes_in_memory: 0, spill: None, is_writing: false };
        let outbox =
            Arc::new(Self { queue: Mutex::new(queue), changed: Condvar::new(), interrupt });
        let shared = Arc::clone(&outbox);
        thread::Builder::new().name("output".into()).spawn(move || {
            loop {
                let (label, bytes) = shared.next();
                write(label, bytes);
            }
        })?;
        Ok(outbox)
    }

    /// Adds `bytes` to the queue. Waits for the reader only if memory and the disk are both full,
    /// and then only until an interrupt.
    pub fn push(&self, label: L, bytes: &[u8]) {
        let mut queue = self.lock();
        loop {
            let fits = queue.bytes_in_memory + bytes.len() <= MAX_BYTES_IN_MEMORY;
            if !fits && queue.spill(label, bytes).is_ok() {
                break;
            }
            if fits || queue.pieces.is_empty() || self.interrupt.is_cancelled() {
                queue.bytes_in_memory += bytes.len();
                queue.pieces.push_back((label, Piece::Memory(bytes.to_vec())));
                break;
            }
            queue = self.wait(queue);
        }
        self.changed.notify_all();
    }

    /// Waits until everything is written, but for no longer than `grace` after an interrupt.
    /// Returns whether everything is written.
    pub fn flush(&self, grace: Duration) -> bool {
        let mut queue = self.lock();
        let mut interrupted_at = None;
        while queue.is_writing || !queue.pieces.is_empty() {
            if self.interrupt.is_cancelled()
                && interrupted_at.get_or_insert_with(Instant::now).elapsed() >= grace
            {
                return false;
            }
            queue = self.wait(queue);
        }
        true
    }

    fn next(&self) -> (L, io::Result<Vec<u8>>) {
        let mut queue = self.lock();
        queue.is_writing = false;
        self.changed.notify_all();
        loop {
            if let Some(next) = queue.pop() {
                queue.is_writing = true;
                return next;
            }
            queue.spill = None;
            queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Queue<L>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait<'a>(&self, queue: MutexGuard<'a, Queue<L>>) -> MutexGuard<'a, Queue<L>> {
        self.changed.wait_timeout(queue, POLL_INTERVAL).unwrap_or_else(PoisonError::into_inner).0
    }
}

impl<L: Copy + PartialEq> Queue<L> {
    fn spill(&mut self, label: L, bytes: &[u8]) -> io::Result<()> {
        let (file, length) = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert((tempfile::tempfile()?, 0)),
        };
        let start = *length;
        file.write_all_at(bytes, start)?;
        *length += bytes.len() as u64;
        match self.pieces.back_mut() {
            Some((last, Piece::Spilled { end, .. })) if *last == label => *end = *length,
            _ => self.pieces.push_back((label, Piece::Spilled { start, end: *length })),
        }
        Ok(())
    }

    fn pop(&mut self) -> Option<(L, io::Result<Vec<u8>>)> {
        let (label, piece) = self.pieces.pop_front()?;
        match piece {
            Piece::Memory(bytes) => {
                self.bytes_in_memory -= bytes.len();
                Some((label, Ok(bytes)))
            }
            Piece::Spilled { start, end } => {
                let rest = end.min(start + CHUNK_BYTES);
                if rest < end {
                    self.pieces.push_front((label, Piece::Spilled { start: rest, end }));
                }
                let mut bytes = vec![0; (rest - start) as usize];
                let (file, _) = self.spill.as_ref()?;
                Some((label, file.read_exact_at(&mut bytes, start).map(|()| bytes)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn what_waits_for_the_reader_keeps_its_order_and_uses_bounded_memory() {
        let (sender, reader) = mpsc::sync_channel(0);
        let write = move |label: bool, bytes: io::Result<Vec<u8>>| {
            sender.send((label, bytes.unwrap())).unwrap();
        };
        let outbox = Outbox::start(CancellationToken::new(), write).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut sent = Vec::new();
        for fill in 0..200 {
            let label = random.u8(..4) == 0;
            let bytes = vec![fill; 1 << random.u8(..19)];
            outbox.push(label, &bytes);
            sent.extend(bytes.into_iter().map(|byte| (label, byte)));
            assert!(outbox.lock().bytes_in_memory <= MAX_BYTES_IN_MEMORY);
        }
        assert!(outbox.lock().spill.is_some());
        let read =
            reader.iter().flat_map(|(label, bytes)| bytes.into_iter().map(move |b| (label, b)));
        assert!(read.take(sent.len()).eq(sent));
        assert!(outbox.flush(Duration::ZERO));
    }
}
