//! Who answers when policy says "ask".

use crate::policy::Call;

pub struct Question<'a> {
    pub call: Call<'a>,
    /// Why policy does not simply allow the call.
    pub reason: &'a str,
    /// What a Write or an Edit would change.
    pub diff: &'a dyn Fn() -> Option<String>,
    /// A rule that would allow such calls, if one can.
    pub rule: &'a dyn Fn() -> Option<String>,
}

pub enum Answer {
    Yes,
    /// Yes, and this rule allows such calls from now on.
    Always(String),
    /// With the reason, which the model reads.
    No(String),
}

pub trait Approver {
    /// May block: the wait counts against no limit.
    fn approve(&self, question: &Question<'_>) -> Answer;
}

/// A headless run's approver.
pub struct DenyAll;

impl Approver for DenyAll {
    fn approve(&self, question: &Question<'_>) -> Answer {
        Answer::No(format!("{}, and there is nobody to ask", question.reason))
    }
}
