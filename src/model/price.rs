//! The price of a model, and what a request costs at that price.

use std::fmt;
use std::str::FromStr;

use crate::record::Usage;

/// The price of a model, in dollars per million tokens.
#[derive(Clone, Copy, Debug)]
pub struct Price {
    pub(super) input: f64,
    pub(super) output: f64,
    pub(super) cache_read: Option<f64>,
    pub(super) cache_write: Option<f64>,
    pub(super) long: Option<Surcharge>,
}

/// The factors by which the price rises when a prompt has more than `above` tokens.
#[derive(Clone, Copy, Debug)]
pub(super) struct Surcharge {
    pub above: u64,
    pub input_factor: f64,
    pub output_factor: f64,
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

    pub(super) fn times(self, factor: f64) -> Self {
        Self {
            input: self.input * factor,
            output: self.output * factor,
            cache_read: self.cache_read.map(|price| price * factor),
            cache_write: self.cache_write.map(|price| price * factor),
            long: self.long,
        }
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
        match text.split(',').map(parse_amount).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[input, output, ref cached @ ..]) if cached.len() <= 2 => {
                let cache_read = cached.first().copied();
                let cache_write = cached.get(1).copied();
                Ok(Self { input, output, cache_read, cache_write, long: None })
            }
            _ => Err("write the dollars for a million tokens in and out, such as 3,15 or 0,0"),
        }
    }
}

/// Parses an amount of zero or more, such as `2.50` or `$2.50`.
pub(super) fn parse_amount(text: &str) -> Option<f64> {
    let amount: f64 = text.trim().trim_start_matches('$').parse().ok()?;
    (0.0..=1e9).contains(&amount).then_some(amount.abs())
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
