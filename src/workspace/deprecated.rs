//! Earlier names of this module's exports, kept so that programs which use them still compile.

#[deprecated = "use `Changes`"]
pub type Settled = super::Changes;

#[deprecated = "use `Snapshot`"]
pub type Watch = super::Snapshot;
