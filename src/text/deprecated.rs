//! Earlier names of this module's exports, kept so that programs which use them still compile.

use std::borrow::Cow;

#[deprecated = "use `escape_for_log`"]
pub fn harmless(text: &str) -> Cow<'_, str> {
    super::escape_for_log(text)
}
