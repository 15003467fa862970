//! `--pass-env`: variables of the host that a task's processes get.

use std::env::VarError;
use std::fmt;
use std::str::FromStr;

/// The part of a trial that a sandbox runs. Each part has a sandbox of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    // The settings hash holds these numbers.
    Setup = 0,
    Agent = 1,
    Oracle = 2,
}

/// One `--pass-env [setup:|oracle:]NAME`, with the host's value. It displays without the value.
#[derive(Clone, Debug)]
pub struct PassedVariable {
    pub name: String,
    pub value: String,
    /// `None` if every sandbox gets it.
    pub scope: Option<Scope>,
}

impl FromStr for PassedVariable {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('=') {
            return Err("give the name alone: the value comes from nano's environment".to_owned());
        }
        let (scope, name) = match text.split_once(':') {
            None => (None, text),
            Some(("setup", name)) => (Some(Scope::Setup), name),
            Some(("oracle", name)) => (Some(Scope::Oracle), name),
            Some((scope, _)) => {
                return Err(format!(
                    "{scope:?} is no scope; write NAME, setup:NAME or oracle:NAME"
                ));
            }
        };
        match std::env::var(name) {
            Ok(value) => Ok(Self { name: name.to_owned(), value, scope }),
            Err(VarError::NotPresent) => {
                Err(format!("the variable {name:?} is not set; export it, or drop the flag"))
            }
            Err(VarError::NotUnicode(_)) => Err(format!("the value of {name} is not UTF-8")),
        }
    }
}

impl fmt::Display for PassedVariable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scope {
            Some(Scope::Setup) => write!(f, "setup:{}", self.name),
            Some(Scope::Oracle) => write!(f, "oracle:{}", self.name),
            Some(Scope::Agent) | None => f.write_str(&self.name),
        }
    }
}

impl serde::Serialize for PassedVariable {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
