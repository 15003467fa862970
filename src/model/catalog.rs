//! Looks up the prices and context windows of known models in `catalog.json`.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::record::Usage;

#[derive(Deserialize)]
struct Catalog {
    models: Vec<CatalogEntry>,
}

/// The price and the context window of one known model.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CatalogEntry {
    id: String,
    pub window: u64,
    pub price: Price,
}

/// Finds a model by its id, or by that of a dated snapshot such as `claude-haiku-4-5-20251001`.
pub fn find(id: &str) -> Option<CatalogEntry> {
    let is_date = |suffix: &str| {
        suffix.starts_with("-20")
            && suffix.len() >= "-20251001".len()
            && suffix.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
    };
    let catalog: Catalog = serde_json::from_str(include_str!("catalog.json")).ok()?;
    catalog.models.into_iter().find(|entry| {
        id.strip_prefix(&entry.id).is_some_and(|suffix| suffix.is_empty() || is_date(suffix))
    })
}

/// The price of a model, in dollars per million tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    long: Option<Surcharge>,
}

/// The factors by which the price rises when a prompt has more than `above` tokens.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Surcharge {
    above: u64,
    input_factor: f64,
    output_factor: f64,
}

impl Price {
    /// The dollars that one request costs.
    pub fn of(&self, usage: &Usage) -> f64 {
        let mut input = usage.input_tokens as f64 * self.input
            + usage.cache_read_tokens as f64 * self.cache_read.unwrap_or(self.input * 0.1)
            + usage.cache_write_tokens as f64 * self.cache_write.unwrap_or(self.input * 1.25);
        let mut output = usage.output_tokens as f64 * self.output;
        if let Some(long) = self.long.filter(|long| usage.prompt_tokens() > long.above) {
            input *= long.input_factor;
            output *= long.output_factor;
        }
        (input + output) / 1e6
    }
}

/// As `--price` spells it.
impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{}", self.input, self.output)?;
        self.cache_read.iter().chain(&self.cache_write).try_for_each(|price| write!(f, ",{price}"))
    }
}

impl FromStr for Price {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let dollars = |part: &str| {
            let amount: f64 = part.trim().trim_start_matches('$').parse().ok()?;
            (0.0..=1e9).contains(&amount).then_some(amount.abs())
        };
        match text.split(',').map(dollars).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[input, output, ref cached @ ..]) if cached.len() <= 2 => {
                let cache_read = cached.first().copied();
                let cache_write = cached.get(1).copied();
                Ok(Self { input, output, cache_read, cache_write, long: None })
            }
            _ => Err("write the dollars for a million tokens in and out, such as 3,15 or 0,0"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cache_prices_default_to_multiples_of_the_input_price() {
        let usage = Usage {
            input_tokens: 1_000_000,
            output_tokens: 2_000_000,
            cache_read_tokens: 3_000_000,
            cache_write_tokens: 4_000_000,
            cost_usd: None,
        };
        for (price, dollars) in
            [("10,20", 103.0), ("$10, $20, 2", 106.0), ("10,20,2,5", 76.0), ("0,0", 0.0)]
        {
            assert_eq!(price.parse::<Price>().unwrap().of(&usage), dollars, "{price}");
        }
        for price in ["", "3", "-1,2", "nan,1", "1,2,3,4,5"] {
            assert!(price.parse::<Price>().is_err(), "{price}");
        }
    }
}
