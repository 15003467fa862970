//! Earlier names of this module's exports, kept so that programs which use them still compile.

#[deprecated = "use `Heartbeat`"]
pub type Pulse = super::Heartbeat;
