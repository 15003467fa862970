//! Approval of tool calls for which the policy says "ask".

use crate::policy::Call;

/// A request to approve one tool call.
pub struct Question<'a> {
    pub call: Call<'a>,
    /// Why policy does not simply allow the call.
    pub reason: &'a str,
    /// What a Write or an Edit would change.
    pub diff: &'a dyn Fn() -> Option<String>,
    /// A rule that would allow such calls, if one can.
    pub rule: &'a dyn Fn() -> Option<String>,
}

/// An approver's decision on one tool call.
pub enum Answer {
    Yes,
    /// Yes, and this rule allows such calls from now on.
    Always(String),
    /// No, with a reason that the model reads.
    No(String),
}

/// Decides the tool calls that need approval.
pub trait Approver {
    /// May block. The time spent waiting does not count against any limit.
    fn approve(&self, question: &Question<'_>) -> Answer;
}

/// The approver of a headless run, which denies every call that it is asked about.
pub struct DenyAll;

impl DenyAll {
    /// The denial of a call that needs approval for this reason.
    pub fn denial(reason: &str) -> String {
        format!("{reason}, and there is nobody to ask")
    }
}

impl Approver for DenyAll {
    fn approve(&self, question: &Question<'_>) -> Answer {
        Answer::No(Self::denial(question.reason))
    }
}
