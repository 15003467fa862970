//! External agents as data: the file that describes one, and where its program is installed.

mod choice;
mod file;
mod installation;
mod template;

pub(crate) use choice::{AgentChoice, ExternalAgent};
pub(crate) use file::{AgentSpec, HookFormat};
pub(crate) use template::{Variable, fill};
