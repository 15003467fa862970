//! The failures of this module.

use std::fmt::Display;

use crate::record::{Failure, FailureKind};

pub(super) fn failure(message: impl Display) -> Failure {
    Failure::new(FailureKind::Image, message)
}

/// Says what was being done. An interruption stays as it is.
pub(super) fn within(what: impl Display, failure: Failure) -> Failure {
    match failure.kind {
        FailureKind::Interrupted => failure,
        _ => Failure { message: format!("{what}: {failure}"), ..failure },
    }
}

/// Recovers the failure that a reader has wrapped in an I/O error.
pub(super) fn unreadable(what: impl Display, error: std::io::Error) -> Failure {
    error.downcast().unwrap_or_else(|error| failure(format!("{what} cannot be read: {error}")))
}
