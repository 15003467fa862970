//! The limits that stand for a model in the `settingsHash` of a run.
//!
//! Stored runs depend on that hash, so it must not change when the catalog is refreshed. Where the
//! user states no limit, it holds the default of the first release.

use super::catalog::undated;
use super::options::{Options, Provider};
use super::price_file::Capabilities;
use super::protocol::max_tokens;

const FIRST_WINDOWS: [(u64, &str); 4] = [
    (200_000, "claude-haiku-4-5"),
    (272_000, "gpt-5.4-mini"),
    (922_000, "gpt-6-luna gpt-6.1-sol gpt-6.1-terra gpt-6.2-astra gpt-6.2-sol gpt-6.3-astra"),
    (
        1_000_000,
        "claude-fable-5-2 claude-haiku-5-5 claude-opus-5-5 claude-opus-5-6 claude-sonnet-4-6 \
         claude-sonnet-5-5 claude-sonnet-5-6",
    ),
];

/// The output cap and the context window that the hash covers.
pub(super) struct HashedLimits {
    pub max_output: Option<u64>,
    pub window: Option<u64>,
}

impl HashedLimits {
    /// `stated` is what the file of `--prices` says about the model.
    pub fn new(options: &Options, stated: Capabilities) -> Self {
        let (provider, id) = options.model();
        let listed =
            FIRST_WINDOWS.iter().find(|(_, ids)| ids.split(' ').any(|it| it == undated(id)));
        let window = options.context_window.or(stated.window);
        let max_output = if provider == Provider::Anthropic {
            let limit = stated.max_output.or(listed.map(|_| 64_000));
            max_tokens(options, limit, window).ok()
        } else {
            options.max_output_tokens
        };
        Self { max_output, window: window.or(listed.map(|(window, _)| *window)) }
    }
}
