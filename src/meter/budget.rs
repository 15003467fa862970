//! A cap on what all the trials of a run spend together.

use tokio::sync::watch;

use crate::record::{Failure, FailureKind};

/// What a call costs is known only afterwards. So each call in flight counts as the dearest yet,
/// and the rest wait: however many trials run at once, the cap is passed by about one call.
pub struct Budget {
    cap: f64,
    ledger: watch::Sender<Ledger>,
}

struct Ledger {
    spent: f64,
    in_flight: u32,
    /// `None` until the first call is billed; until then calls go one at a time.
    dearest: Option<f64>,
}

/// Counts one call as in flight until it is dropped.
pub struct Reservation<'a>(&'a Budget);

impl Budget {
    /// `spent` is what a resumed run has already used.
    pub fn new(cap: f64, spent: f64) -> Self {
        Self { cap, ledger: watch::Sender::new(Ledger { spent, in_flight: 0, dearest: None }) }
    }

    pub fn is_spent(&self) -> bool {
        self.ledger.borrow().spent >= self.cap
    }

    /// The ERROR of a trial that the cap cut.
    pub fn failure(&self) -> Failure {
        let message = format!(
            "the run's budget of ${} is spent; raise --budget, and add --resume to go on",
            self.cap
        );
        Failure::new(FailureKind::Budget, message)
    }

    pub(super) async fn reserve(&self) -> Result<Reservation<'_>, Failure> {
        let mut changes = self.ledger.subscribe();
        loop {
            let reserved = self.ledger.send_if_modified(|ledger| {
                let promised = match (ledger.in_flight, ledger.dearest) {
                    (0, _) => 0.0,
                    (calls, Some(dearest)) => f64::from(calls) * dearest,
                    (_, None) => f64::INFINITY,
                };
                let room = ledger.spent + promised < self.cap;
                ledger.in_flight += u32::from(room);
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
        self.ledger.send_modify(|ledger| {
            ledger.spent += cost;
            ledger.dearest = Some(ledger.dearest.map_or(cost, |dearest| dearest.max(cost)));
        });
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.ledger.send_modify(|ledger| ledger.in_flight -= 1);
    }
}
