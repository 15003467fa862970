//! Sharing the work on many files with a second thread.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// With fewer items than this, starting a thread costs more than it saves.
const MIN_ITEMS: usize = 100;

/// Held while the second thread runs. The process has only one, however many trials or levels ask.
static SECOND_THREAD: Mutex<()> = Mutex::new(());

/// Does `work` for each item, in any order, and adds up what it gives. It stops at an error.
pub fn try_sum<T: Sync, E: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<usize, E> + Sync,
) -> Result<usize, E> {
    let Some(Ok(_held)) = (items.len() >= MIN_ITEMS).then(|| SECOND_THREAD.try_lock()) else {
        return items.iter().map(work).sum();
    };
    // The threads start at opposite ends, so that they rarely wait for the same folder.
    let taken = AtomicUsize::new(0);
    let work_on = |order: &mut dyn Iterator<Item = &T>| {
        let own = order.take_while(|_| taken.fetch_add(1, Ordering::Relaxed) < items.len());
        let sum: Result<usize, E> = own.map(&work).sum();
        sum.inspect_err(|_| taken.store(items.len(), Ordering::Relaxed))
    };
    std::thread::scope(|scope| {
        let second =
            std::thread::Builder::new().spawn_scoped(scope, || work_on(&mut items.iter().rev()));
        let own = work_on(&mut items.iter());
        let of_second = second.map_or(Ok(0), |thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        Ok(own? + of_second?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_counts_once_and_an_error_is_not_lost() {
        for count in [0, 1, MIN_ITEMS * 10] {
            let items = Vec::from_iter(1..=count);
            assert_eq!(try_sum(&items, |item| Ok::<_, ()>(*item)), Ok(count * (count + 1) / 2));
            for bad in items.iter().step_by(97) {
                assert_eq!(
                    try_sum(&items, |item| if item == bad { Err(*bad) } else { Ok(1) }),
                    Err(*bad)
                );
            }
        }
    }
}
