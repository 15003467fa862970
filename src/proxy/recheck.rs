//! Learns whether the API is at fault, after it failed a request that a command may have forged.

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode};
use tokio::sync::mpsc;

use super::route::ModelRoute;
use crate::meter::{Meter, ModelCall, Stop};
use crate::model::{Client, Progress, RelayError};
use crate::record::Journal;

/// A request that the API has accepted once, and that no command can have influenced.
pub(super) struct FirstRequest {
    pub route: ModelRoute,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub model: String,
}

impl FirstRequest {
    /// Returns the ERROR, if the API now fails this request too. A cap can forbid the attempt.
    pub async fn resend(
        &self,
        client: &Client,
        meter: &Meter<'_>,
        journal: &Journal<'_>,
    ) -> Option<Stop> {
        let meter = meter.with_new_clock();
        let call = ModelCall::start(&meter, journal, 0).await.ok()?;
        let request = self.route.request(&self.headers, self.body.clone(), &self.model);
        let discard = |_: StatusCode, _: &HeaderMap| mpsc::unbounded_channel().0;
        let progress = |progress: Progress<'_>| call.note(progress);
        match call.within_limits(client.relay(&request, &discard, &progress)).await {
            Ok(Err(RelayError::Passed(failure) | RelayError::Final(failure))) => {
                Some(failure.into())
            }
            Ok(_) => None,
            Err(stop) => stop.failure.is_some().then_some(stop),
        }
    }
}
