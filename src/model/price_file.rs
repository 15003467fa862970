//! The format of the file that `--prices` names. The built-in `catalog.json` has it too.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

use super::options::parse_tokens;
use super::price::{Price, Surcharge, parse_amount};
use crate::problem::Problem;
use crate::{text, yaml};

const SIZE_LIMIT: u64 = 4 << 20;
/// No model costs less for a million tokens, so a smaller amount is the price of one token.
const MIN_PRICE: f64 = 0.001;
const HINTS: yaml::Hints<'_> = &[(
    &["input_cost_per_token", "output_cost_per_token"],
    "write `input` and `output`, in dollars for a million tokens",
)];

/// The prices and limits of some models, by id.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a price file: a map with the key `models`")]
pub(super) struct PriceFile {
    #[serde(default, rename = "version", deserialize_with = "version")]
    _version: (),
    /// The date and the source are notes for people.
    #[serde(rename = "date")]
    _date: Option<String>,
    #[serde(rename = "source")]
    _source: Option<String>,
    pub models: BTreeMap<String, Entry>,
}

impl PriceFile {
    pub fn load(path: &Path) -> Result<Self, Problem> {
        let text = text::read_file(path, SIZE_LIMIT)?;
        yaml::parse_with_hints(&text, path, HINTS).map_err(|problem| {
            let comment = text.lines().position(|line| line.trim_start().starts_with("//"));
            comment.map_or(problem, |index| {
                Problem::new(path, "is a `//` comment; start it with `#`").at_line(index + 1)
            })
        })
    }
}

/// What a price file says about one model.
#[derive(Clone, Copy, Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a model's prices: a map with `input` and `output`"
)]
pub(super) struct Entry {
    input: Dollars,
    output: Dollars,
    cache_read: Option<Dollars>,
    cache_write: Option<Dollars>,
    long_prompt: Option<LongPrompt>,
    context_window: Option<Tokens>,
    max_output_tokens: Option<Tokens>,
    reasoning: Option<bool>,
}

/// What a model can take and give, as far as that is known.
#[derive(Clone, Copy, Default)]
pub struct Capabilities {
    /// The most input tokens.
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub reasoning: Option<bool>,
}

impl Entry {
    pub fn price(&self) -> Price {
        Price {
            input: self.input.0,
            output: self.output.0,
            cache_read: self.cache_read.map(|price| price.0),
            cache_write: self.cache_write.map(|price| price.0),
            long: self.long_prompt.map(|long| Surcharge {
                above: long.above.0,
                input_factor: long.input_factor.0,
                output_factor: long.output_factor.0,
            }),
        }
    }

    pub fn capabilities(&self) -> Capabilities {
        Capabilities {
            window: self.context_window.map(|tokens| tokens.0),
            max_output: self.max_output_tokens.map(|tokens| tokens.0),
            reasoning: self.reasoning,
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "camelCase",
    expecting = "a map with `above`, `inputFactor` and `outputFactor`"
)]
struct LongPrompt {
    above: Tokens,
    input_factor: Factor,
    output_factor: Factor,
}

#[derive(Clone, Copy, Deserialize)]
struct Dollars(#[serde(deserialize_with = "dollars")] f64);

#[derive(Clone, Copy, Deserialize)]
struct Factor(#[serde(deserialize_with = "factor")] f64);

#[derive(Clone, Copy, Deserialize)]
struct Tokens(#[serde(deserialize_with = "tokens")] u64);

fn version<'de, D: Deserializer<'de>>(from: D) -> Result<(), D::Error> {
    from.deserialize_any(Number(|text| match text.trim() {
        "1" => Ok(()),
        _ => Err("this nano reads price files of version 1; upgrade nano".into()),
    }))
}

fn dollars<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    from.deserialize_any(Number(|text| match parse_amount(text) {
        Some(amount) if amount == 0.0 || amount >= MIN_PRICE => Ok(amount),
        Some(_) => Err("write the dollars for a million tokens, not for one token".into()),
        None => Err("write the dollars for a million tokens, such as 2.50 or 0".into()),
    }))
}

fn factor<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    from.deserialize_any(Number(|text| {
        let factor = parse_amount(text).filter(|factor| *factor > 0.0);
        factor.ok_or_else(|| "write a factor above zero, such as 1.5".into())
    }))
}

fn tokens<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    from.deserialize_any(Number(parse_tokens))
}

/// Reads a number, quoted or not, with the given parser. An error keeps the value's line.
struct Number<T>(fn(&str) -> Result<T, String>);

impl<T> Visitor<'_> for Number<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        let refuse = |fix| E::custom(format!("`{}` does not fit; {fix}", text::one_line(text, 40)));
        self.0(text).map_err(refuse)
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}
