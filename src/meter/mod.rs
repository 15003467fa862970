//! Enforcement of the limits on time, turns, tokens and cost.

mod budget;
mod call;

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::budget::Budget;
use self::budget::Reservation;
pub use self::call::ModelCall;
use crate::clock;
use crate::model::Model;
use crate::record::{Failure, FailureKind, Journal, StopReason, Usage, wire_name};
use crate::task::Limits;

/// The reason why the agent loop ended. `failure` is set if it makes the trial an ERROR.
#[derive(Clone, Debug)]
pub struct Stop {
    pub reason: StopReason,
    pub failure: Option<Failure>,
}

impl From<StopReason> for Stop {
    fn from(reason: StopReason) -> Self {
        Self { reason, failure: None }
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self { reason: failure.stop_reason(), failure: Some(failure) }
    }
}

/// Tracks an agent's time, turns, tokens and cost against its limits. Subagents share it.
pub struct Meter<'a> {
    limits: Limits,
    budget: Option<&'a Budget>,
    turns: Cell<u32>,
    usage: Cell<Usage>,
    /// A time of [`clock::now`], or `None` while the meter is paused.
    deadline: watch::Sender<Option<Duration>>,
    /// How many [`DeferredDeadline`]s exist. An external agent makes several calls at once.
    deferrals: Cell<u32>,
    interrupt: CancellationToken,
    /// Cancelled at the deadline or on an interrupt, even while the trial's thread is busy.
    cancel: CancellationToken,
}

/// A guard that keeps a meter's clock stopped until it is dropped.
pub struct PauseGuard<'a> {
    deadline: &'a watch::Sender<Option<Duration>>,
    left: Option<Duration>,
}

/// A guard that keeps the time limit from ending the work, except when it is checked or dropped.
struct DeferredDeadline<'a>(&'a Meter<'a>);

impl<'a> Meter<'a> {
    /// Starts the clock. Must be called inside a Tokio runtime.
    pub fn start(
        limits: Limits,
        budget: Option<&'a Budget>,
        interrupt: &CancellationToken,
    ) -> Self {
        let (deadline, changes) = watch::channel(Some(clock::now().saturating_add(limits.time)));
        let cancel = interrupt.child_token();
        tokio::spawn(cancel_at_deadline(changes, cancel.clone()));
        Self {
            limits,
            budget,
            turns: Cell::default(),
            usage: Cell::default(),
            deadline,
            deferrals: Cell::default(),
            interrupt: interrupt.clone(),
            cancel,
        }
    }

    /// A meter for a call after the agent's time is over, under what is left of its caps.
    pub(crate) fn with_new_clock(&self) -> Self {
        Self { usage: self.usage.clone(), ..Self::start(self.limits, self.budget, &self.interrupt) }
    }

    /// Fails if the user set a cost cap and the model's price is unknown. With no such cap, an
    /// unknown price is only a warning.
    pub fn check_price(
        limits: &Limits,
        budget: Option<&Budget>,
        model: &Model,
        journal: &Journal<'_>,
    ) -> Result<(), Failure> {
        if model.has_price() {
            return Ok(());
        }
        let id = model.info().id;
        let fix = "give --price IN,OUT in dollars a million tokens, or --prices FILE";
        if limits.cost_is_stated || budget.is_some() {
            let message =
                format!("the cost cap cannot be kept, because the price of {id} is unknown; {fix}");
            return Err(Failure::new(FailureKind::Model, message));
        }
        journal.warn(format!(
            "the price of {id} is unknown, so unless the server reports costs, only the token \
             limit bounds the bill; {fix}"
        ));
        Ok(())
    }

    /// The token that is cancelled at the deadline or on an interrupt.
    pub fn cancel(&self) -> &CancellationToken {
        &self.cancel
    }

    /// Fails if time has run out or the run was interrupted.
    pub fn check_clock(&self) -> Result<(), Stop> {
        if self.cancel.is_cancelled() { Err(self.why_cancelled()) } else { Ok(()) }
    }

    /// Waits until time runs out or the run is interrupted.
    pub async fn cancelled(&self) -> Stop {
        self.cancel.cancelled().await;
        self.why_cancelled()
    }

    fn why_cancelled(&self) -> Stop {
        if self.interrupt.is_cancelled() {
            Failure::interrupted().into()
        } else {
            StopReason::Timeout.into()
        }
    }

    /// Counts a turn, unless the time or the turns have run out.
    pub fn start_turn(&self) -> Result<(), Stop> {
        self.check_clock()?;
        if self.turns.get() >= self.limits.turns {
            return Err(StopReason::MaxTurns.into());
        }
        self.turns.set(self.turns.get() + 1);
        Ok(())
    }

    fn check_caps(&self) -> Result<(), Stop> {
        let usage = self.usage.get();
        if usage.cost_usd.is_some_and(|cost| cost >= self.limits.cost) {
            return Err(StopReason::MaxCost.into());
        }
        if usage.total_tokens() >= self.limits.tokens {
            return Err(StopReason::TokenLimit.into());
        }
        Ok(())
    }

    /// Fails if a cap forbids retrying a request. Failed attempts can be billed too. That is not
    /// the agent's fault, so reaching a cap this way is an ERROR.
    pub fn check_retry(&self, cause: &str) -> Result<(), Failure> {
        if let Some(budget) = self.budget.filter(|budget| budget.is_spent()) {
            return Err(budget.failure());
        }
        self.check_caps().map_err(|Stop { reason, .. }| {
            let cap = wire_name(reason);
            let message =
                format!("a failed request was billed, and {cap} forbids another: {cause}");
            Failure::new(FailureKind::Model, message)
        })
    }

    /// Checks the caps and waits for room in the budget. Call it before every model call, including
    /// those for summaries.
    async fn reserve_call(&self) -> Result<Option<Reservation<'a>>, Stop> {
        self.check_caps()?;
        let Some(budget) = self.budget else { return Ok(None) };
        let _queueing = self.defer_deadline();
        let queued = clock::now();
        let reservation = tokio::select! {
            stop = self.cancelled() => return Err(stop),
            reservation = budget.reserve() => reservation,
        };
        self.extend_deadline(clock::since(queued));
        Ok(Some(reservation?))
    }

    /// Adds to the trial's usage, and to what the run has spent of its budget.
    pub fn charge(&self, usage: Usage) {
        let mut total = self.usage.get();
        total += usage;
        self.usage.set(total);
        if let Some((budget, cost)) = self.budget.zip(usage.cost_usd) {
            budget.charge(cost);
        }
    }

    /// Moves the deadline later, for a wait that is not the agent's fault.
    fn extend_deadline(&self, wait: Duration) {
        self.deadline
            .send_modify(|deadline| *deadline = deadline.map(|at| at.saturating_add(wait)));
    }

    /// Undoes an extension of the deadline, and cancels the work if no time is left.
    fn shorten_deadline(&self, time: Duration) {
        self.deadline
            .send_modify(|deadline| *deadline = deadline.map(|at| at.saturating_sub(time)));
        if self.deadline.borrow().is_some_and(|at| at <= clock::now()) {
            self.cancel.cancel();
        }
    }

    fn defer_deadline(&self) -> DeferredDeadline<'_> {
        if self.deferrals.replace(self.deferrals.get() + 1) == 0 {
            self.extend_deadline(DeferredDeadline::DELAY);
        }
        DeferredDeadline(self)
    }

    /// Stops the clock until the guard is dropped.
    pub fn pause(&self) -> PauseGuard<'_> {
        let left = self.deadline.send_replace(None).map(|at| at.saturating_sub(clock::now()));
        PauseGuard { deadline: &self.deadline, left }
    }
}

impl DeferredDeadline<'_> {
    /// Longer than the timeouts and retries of any request.
    const DELAY: Duration = Duration::from_hours(24 * 30);

    fn check(&self) {
        self.0.shorten_deadline(Self::DELAY);
        self.0.extend_deadline(Self::DELAY);
    }
}

impl Drop for DeferredDeadline<'_> {
    fn drop(&mut self) {
        if self.0.deferrals.replace(self.0.deferrals.get() - 1) == 1 {
            self.0.shorten_deadline(Self::DELAY);
        }
    }
}

impl Drop for PauseGuard<'_> {
    fn drop(&mut self) {
        self.deadline.send_replace(self.left.map(|left| clock::now().saturating_add(left)));
    }
}

/// Cancels the token when the deadline passes. Returns early if the meter is dropped.
async fn cancel_at_deadline(
    mut changes: watch::Receiver<Option<Duration>>,
    cancel: CancellationToken,
) {
    loop {
        let deadline = *changes.borrow_and_update();
        tokio::select! {
            biased;
            changed = changes.changed() => if changed.is_err() { return },
            () = clock::sleep_until(deadline.unwrap_or_default()), if deadline.is_some() => return cancel.cancel(),
        }
    }
}
