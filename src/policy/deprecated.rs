//! Earlier names of this module's exports, kept so that programs which use them still compile.

// A trait cannot have a type alias, and the compiler does not warn about a re-export.
#[deprecated = "use `PathResolver`"]
pub use super::PathResolver as Place;
