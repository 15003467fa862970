//! The proxy between an external agent and a model API. It keeps the key out of the sandbox,
//! enforces the limits, and learns from the traffic what the agent did.
//!
//! ```text
//! agent -> listener -> gateway -> the API, with the real key
//!                         |    -> a cassette (playback)
//!                         v
//!                      threads -> the journal (transcript), and a new cassette (recording)
//! ```

#[cfg(fuzzing)]
pub(crate) mod fuzzing;
mod gateway;
mod listener;
mod paths;
mod playback;
mod recheck;
mod recording;
mod remote;
mod reply;
mod request;
mod route;
mod sender;
mod shown;
mod threads;
mod transcript;

pub(crate) use gateway::{Gateway, GatewayConfig, ReplySource};
pub(crate) use listener::{Incoming, Listener};
pub(crate) use paths::{PathMap, map_strings};
pub(crate) use request::{is_from_model, parse_json};
pub(crate) use route::Route;
pub(crate) use transcript::CallReview;
