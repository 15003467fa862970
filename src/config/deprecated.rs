//! Earlier names of this module's exports, kept so that programs which use them still compile.

#[deprecated = "use `ScopedInstructions`"]
pub type Scoped = super::ScopedInstructions;
