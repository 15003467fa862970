//! Looks up the price and the limits of any model, in the user's flags and in `catalog.json`.

use super::options::Options;
use super::price::Price;
use super::price_file::{Capabilities, Entry, PriceFile};
use super::protocol::Protocol;
use crate::problem::Problem;
use crate::record::Usage;

const BUILT_IN: &str = include_str!("catalog.json");

/// The prices and limits of models: those of `--price`, then of `--prices`, then the built-in ones.
pub(crate) struct Catalog {
    /// The model of `--model`, with the price of `--price`.
    flag: Option<(String, Price)>,
    file: PriceFile,
}

impl Catalog {
    /// Reads the file of `--prices`, if there is one.
    pub fn new(options: &Options) -> Result<Self, Problem> {
        Ok(Self {
            flag: options.price.map(|price| (options.model().1.to_owned(), price)),
            file: options.prices.as_deref().map(PriceFile::load).transpose()?.unwrap_or_default(),
        })
    }

    /// `id` is the model's name as a request spells it.
    pub fn price(&self, id: &str) -> Option<Price> {
        let flag = self.flag.as_ref().filter(|(model, _)| model == id);
        flag.map(|(_, price)| *price).or_else(|| {
            let (entry, factor) = self.in_file(id).or_else(|| find(id, built_in))?;
            Some(entry.price().times(factor))
        })
    }

    /// The dollars that one request cost. `usage.cost_usd` is what the server reported, which
    /// counts before any price. Gateways report zero for a model that they cannot price, so zero
    /// counts only if no price is known.
    pub fn cost(&self, id: &str, usage: &Usage) -> Option<f64> {
        let reported = usage.cost_usd.filter(|cost| *cost > 0.0);
        reported.or_else(|| Some(self.price(id)?.of(usage))).or(usage.cost_usd)
    }

    /// What the file of `--prices` says about a model's limits.
    pub(super) fn stated(&self, id: &str) -> Capabilities {
        self.in_file(id).map(|(entry, _)| entry.capabilities()).unwrap_or_default()
    }

    /// The model's limits. The built-in catalog fills in what the user's file leaves out.
    pub(super) fn capabilities(&self, id: &str) -> Capabilities {
        let stated = self.stated(id);
        let listed = find(id, built_in).map(|(entry, _)| entry.capabilities()).unwrap_or_default();
        Capabilities {
            window: stated.window.or(listed.window),
            max_output: stated.max_output.or(listed.max_output),
            reasoning: stated.reasoning.or(listed.reasoning),
        }
    }

    fn in_file(&self, id: &str) -> Option<(Entry, f64)> {
        // People also copy the whole value of `--model`, with its provider.
        let with_provider = |name: &str| {
            let mut keys = Protocol::ALL.into_iter().map(|it| format!("{it}/{name}"));
            keys.find_map(|key| self.file.models.get(&key))
        };
        find(id, |name| self.file.models.get(name).or_else(|| with_provider(name)).copied())
    }
}

/// Parses only the model's own line, because every start of nano pays for this.
fn built_in(name: &str) -> Option<Entry> {
    let mut lines = BUILT_IN.lines().filter_map(|line| line.strip_prefix("    \""));
    let entry = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix("\": "))?;
    serde_json::from_str(entry.trim_end_matches(',')).ok()
}

/// Finds a model under its id, or else under its vendor's own name for it. Also returns the factor
/// that applies to the entry's price.
fn find(id: &str, lookup: impl Fn(&str) -> Option<Entry>) -> Option<(Entry, f64)> {
    let exact = lookup(id).map(|entry| (entry, 1.0));
    exact.or_else(|| {
        let (name, factor) = vendor_name(id);
        lookup(&name).or_else(|| lookup(undated(&name))).map(|entry| (entry, factor))
    })
}

/// Removes what gateways and clouds add to a model's name, and returns their price factor.
fn vendor_name(id: &str) -> (String, f64) {
    // A gateway's route or a Bedrock ARN ends in a slash. Vertex adds `@VERSION`, and Claude Code
    // adds `[1m]`.
    let name = id.rsplit('/').next().unwrap_or(id);
    let name = name.split(['@', '[']).next().unwrap_or(name);
    let (name, factor) = match name.split_once("anthropic.") {
        Some((region, name)) => {
            let name = name.rsplit_once("-v").map_or(name, |(name, _version)| name);
            match region {
                "" | "global." => (name, 1.0),
                "us-gov." => (name, 1.2),
                _ => (name, 1.1),
            }
        }
        None => (name, 1.0),
    };
    // OpenRouter writes `claude-haiku-5.5`.
    (if name.starts_with("claude-") { name.replace('.', "-") } else { name.to_owned() }, factor)
}

/// Removes the date from the name of a snapshot, such as `claude-haiku-4-5-20251001`.
pub(super) fn undated(name: &str) -> &str {
    let is_date = |suffix: &str| {
        suffix.len() >= "-20251001".len()
            && suffix.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
    };
    let date = name.match_indices("-20").find(|(at, _)| is_date(&name[*at..]));
    date.map_or(name, |(at, _)| &name[..at])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_catalog_is_a_valid_price_file_and_each_model_is_found_on_its_line() {
        let file: PriceFile = crate::yaml::parse(BUILT_IN, "catalog.json".as_ref()).unwrap();
        assert!(!file.models.is_empty());
        for (id, entry) in file.models {
            let found = built_in(&id).unwrap();
            assert_eq!(found.price().to_string(), entry.price().to_string(), "{id}");
            let Capabilities { window, max_output, .. } = found.capabilities();
            assert!(window.is_some() && max_output.is_some(), "{id}");
        }
    }

    #[test]
    fn a_price_file_may_name_a_model_with_its_provider() {
        for provider in ["anthropic", "openai", "openai-chat", "gemini"] {
            let text = format!("models:\n  {provider}/m: {{input: 1, output: 2}}");
            let file = crate::yaml::parse(&text, "prices.yaml".as_ref()).unwrap();
            let price = Catalog { flag: None, file }.price("m");
            assert_eq!(price.map(|it| it.to_string()).as_deref(), Some("1,2"), "{provider}");
        }
    }

    #[test]
    fn a_model_is_found_under_the_names_of_clouds_and_gateways() {
        let haiku = "claude-haiku-4-5";
        for (id, expected, expected_factor) in [
            ("claude-haiku-4-5-20251001", haiku, 1.0),
            ("claude-haiku-4-5@20251001", haiku, 1.0),
            ("claude-haiku-4-5[1m]", haiku, 1.0),
            ("anthropic/claude-haiku-4.5", haiku, 1.0),
            ("anthropic.claude-haiku-4-5-20251001-v1:0", haiku, 1.0),
            ("global.anthropic.claude-haiku-4-5-v1", haiku, 1.0),
            ("arn:aws:bedrock:::inference-profile/eu.anthropic.claude-haiku-4-5", haiku, 1.1),
            ("us-gov.anthropic.claude-haiku-4-5", haiku, 1.2),
            ("openai/gpt-5.5-2026-04-23", "gpt-5.5", 1.0),
            ("models/gemini-3.5-flash", "gemini-3.5-flash", 1.0),
            ("gpt-5.5-turbo", "gpt-5.5-turbo", 1.0),
            ("openai/gpt-5.5:free", "gpt-5.5:free", 1.0),
        ] {
            let (name, factor) = vendor_name(id);
            assert_eq!((undated(&name), factor), (expected, expected_factor), "{id}");
        }
    }
}
