//! One request to the model, made within the limits of the meter.

use std::cell::Cell;

use tokio::sync::SetOnce;

use super::state::Agent;
use crate::meter::{Meter, Stop};
use crate::model::{ModelError, Progress, Reply, Request};
use crate::record::{Event, millis};

impl Agent<'_> {
    pub(super) fn request(&self) -> Request<'_> {
        Request {
            system: &self.system,
            tools: &self.tools,
            messages: self.history.messages(),
            summary: false,
        }
    }

    /// Calls the model; no other function does. Returns `None` if the request does not fit the
    /// context window.
    pub(super) async fn ask(
        &self,
        request: Request<'_>,
        meter: &Meter<'_>,
    ) -> Result<Option<Reply>, Stop> {
        let _reservation = meter.reserve_call().await?;
        let capped = SetOnce::new();
        // A slow model counts against the time limit, but a request that hangs does not. Only the
        // end of the request shows which it was. So the deadline is extended while an attempt is
        // silent, and the extension is removed again unless the attempt fails.
        let extension = Cell::new(None);
        let progress = |progress: Progress<'_>| match progress {
            Progress::Text(_) if request.summary => {}
            Progress::Text(piece) => self.env.journal().stream(self.depth(), piece),
            Progress::Billed(usage) => {
                meter.charge(usage);
                self.emit(Event::Billed { usage });
            }
            Progress::Retry { attempt, wait, cause } => {
                self.emit(Event::Retry { attempt, wait_ms: millis(wait), cause: cause.to_owned() });
                if let Err(failure) = meter.check_retry(cause) {
                    let _ = capped.set(Stop::from(failure));
                }
            }
            Progress::Waiting(wait) => {
                meter.extend_deadline(wait);
                extension.take().into_iter().for_each(|time| meter.shorten_deadline(time));
            }
            Progress::Silent(time) => {
                if extension.replace(Some(time)).is_none() {
                    meter.extend_deadline(time);
                }
            }
            Progress::Warning(message) => self.env.journal().warn(message),
        };
        let reply = tokio::select! {
            biased;
            stop = meter.cancelled() => return Err(stop),
            stop = capped.wait() => return Err(stop.clone()),
            reply = self.model.reply(request, &progress) => reply,
        };
        if let Some(time) =
            extension.take().filter(|_| !matches!(reply, Err(ModelError::Failed(_))))
        {
            meter.shorten_deadline(time);
            meter.check_clock()?;
        }
        match reply {
            Ok(reply) => Ok(Some(reply)),
            Err(ModelError::Overflow) => Ok(None),
            Err(ModelError::Stopped(reason)) => Err(reason.into()),
            Err(ModelError::Failed(failure)) => Err(failure.into()),
        }
    }
}
