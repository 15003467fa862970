//! The cost cap that all the trials of a run share.

use tokio::sync::watch;

use crate::record::{Failure, FailureKind};

/// A cap in dollars on what all the trials of a run spend together.
///
/// The cost of a model call is known only afterwards. So each call in flight is assumed to cost as
/// much as the most expensive one so far, and further calls wait if that reaches the cap. However
/// many trials run at once, the cap is exceeded by about one call. Clones share their spending.
#[derive(Clone)]
pub struct Budget {
    cap: f64,
    spending: watch::Sender<Spending>,
}

struct Spending {
    spent: f64,
    in_flight: u32,
    /// The cost of the most expensive call. While it is `None`, calls are made one at a time.
    max_call_cost: Option<f64>,
}

/// A guard that counts one model call as in flight until it is dropped.
pub struct Reservation<'a>(&'a Budget);

impl Budget {
    /// `spent` is what a resumed run has already used.
    pub fn new(cap: f64, spent: f64) -> Self {
        Self {
            cap,
            spending: watch::Sender::new(Spending { spent, in_flight: 0, max_call_cost: None }),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.spending.borrow().spent >= self.cap
    }

    /// Returns the error for a trial that was stopped because the budget is spent.
    pub fn failure(&self) -> Failure {
        let message = format!(
            "the run's budget of ${} is spent; raise --budget, and add --resume to go on",
            self.cap
        );
        Failure::new(FailureKind::Budget, message)
    }

    pub(super) async fn reserve(&self) -> Result<Reservation<'_>, Failure> {
        let mut changes = self.spending.subscribe();
        loop {
            let reserved = self.spending.send_if_modified(|spending| {
                let reserved_cost = match (spending.in_flight, spending.max_call_cost) {
                    (0, _) => 0.0,
                    (calls, Some(max_call_cost)) => f64::from(calls) * max_call_cost,
                    (_, None) => f64::INFINITY,
                };
                let room = spending.spent + reserved_cost < self.cap;
                spending.in_flight += u32::from(room);
                room
            });
            if reserved {
                return Ok(Reservation(self));
            }
            if self.is_spent() || changes.changed().await.is_err() {
                return Err(self.failure());
            }
        }
    }

    pub(super) fn charge(&self, cost: f64) {
        self.spending.send_modify(|spending| {
            spending.spent += cost;
            spending.max_call_cost =
                Some(spending.max_call_cost.map_or(cost, |max_call_cost| max_call_cost.max(cost)));
        });
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.spending.send_modify(|spending| spending.in_flight -= 1);
    }
}
