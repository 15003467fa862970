//! The variables that nano gives an agent, and `${NAME}` in the values of `env` and `files`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A variable that an agent's file can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variable {
    Prompt,
    PromptFile,
    System,
    /// The same text as a JSON string, which is also a string in TOML and YAML.
    SystemJson,
    Model,
    Provider,
    Effort,
    ApiUrl,
    ApiPort,
    ApiKey,
    /// The folder of the agent's file.
    AgentDir,
    Home,
}

impl Variable {
    pub const ALL: [Self; 12] = [
        Self::Prompt,
        Self::PromptFile,
        Self::System,
        Self::SystemJson,
        Self::Model,
        Self::Provider,
        Self::Effort,
        Self::ApiUrl,
        Self::ApiPort,
        Self::ApiKey,
        Self::AgentDir,
        Self::Home,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Prompt => "NANO_PROMPT",
            Self::PromptFile => "NANO_PROMPT_FILE",
            Self::System => "NANO_SYSTEM",
            Self::SystemJson => "NANO_SYSTEM_JSON",
            Self::Model => "NANO_MODEL",
            Self::Provider => "NANO_PROVIDER",
            Self::Effort => "NANO_EFFORT",
            Self::ApiUrl => "NANO_API_URL",
            Self::ApiPort => "NANO_API_PORT",
            Self::ApiKey => "NANO_API_KEY",
            Self::AgentDir => "NANO_AGENT_DIR",
            Self::Home => "HOME",
        }
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|variable| variable.name() == name)
    }

    /// Whether `text` has this variable's name as a whole word.
    pub(super) fn is_in(self, text: &str) -> bool {
        text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == self.name())
    }
}

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([A-Z_]+)\}").expect("the pattern is valid"));

/// Replaces each `${NAME}` that names a [`Variable`]. Others stay, since a file may be a script.
pub(crate) fn fill(template: &str, value_of: impl Fn(Variable) -> String) -> String {
    let replace =
        |found: &Captures<'_>| Variable::named(&found[1]).map_or(found[0].to_owned(), &value_of);
    PLACEHOLDER.replace_all(template, replace).into_owned()
}

/// The first `${NANO_...}` that names no variable.
pub(super) fn unknown_placeholder(template: &str) -> Option<&str> {
    let mut names = PLACEHOLDER.captures_iter(template).map(|found| found.extract::<1>().1[0]);
    names.find(|name| name.starts_with("NANO_") && Variable::named(name).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_replaced_and_only_once() {
        let filled = fill("${NANO_MODEL} ${OTHER} $NANO_MODEL", |_| "${HOME}".to_owned());
        assert_eq!(filled, "${HOME} ${OTHER} $NANO_MODEL");
        assert_eq!(unknown_placeholder("${OTHER} ${NANO_URL}"), Some("NANO_URL"));
        assert!(!Variable::Prompt.is_in("cat $NANO_PROMPT_FILE"));
    }
}
