//! The loop, the path of one call, and subagents.

use std::sync::Mutex;

/// A cap on what all the trials of a run spend together.
pub struct Budget {
    cap: f64,
    spent: Mutex<f64>,
}

impl Budget {
    /// `spent` is what a resumed run has already used.
    pub fn new(cap: f64, spent: f64) -> Self {
        Self { cap, spent: Mutex::new(spent) }
    }
    pub fn is_spent(&self) -> bool {
        todo!()
    }
}
