//! The limits of a trial, and parsers for durations, amounts of money, counts and sizes.

use std::time::Duration;

use crate::{duration, text};

const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

/// The limits that a manifest or the command line sets explicitly.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StatedLimits {
    pub turns: Option<u32>,
    pub time: Option<Duration>,
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
    /// The time limit of one command of the agent.
    pub command: Option<Duration>,
    pub memory: Option<u64>,
}

/// The limits that apply to a trial, after defaults and command-line caps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub turns: u32,
    pub time: Duration,
    pub tokens: u64,
    pub cost: f64,
    /// Whether the cost limit was set explicitly. If so, an unknown price is an ERROR.
    pub cost_is_stated: bool,
    pub command: Duration,
    pub memory: u64,
}

impl StatedLimits {
    /// `caps`, from the command line, replace the defaults and cap what is stated here.
    pub fn resolve(&self, caps: &StatedLimits) -> Limits {
        fn least<T: PartialOrd>(stated: Option<T>, cap: Option<T>, default: T) -> T {
            stated
                .into_iter()
                .chain(cap)
                .reduce(|a, b| if b < a { b } else { a })
                .unwrap_or(default)
        }
        Limits {
            turns: least(self.turns, caps.turns, 50),
            time: least(self.time, caps.time, Duration::from_secs(15 * 60)),
            tokens: least(self.tokens, caps.tokens, 5_000_000),
            cost: least(self.cost, caps.cost, 2.0),
            cost_is_stated: self.cost.or(caps.cost).is_some(),
            command: least(self.command, caps.command, Duration::from_secs(120)),
            memory: least(self.memory, caps.memory, 4 << 30),
        }
    }
}

/// Parses a time limit such as `90`, `90s` or `1m 30s`. It must be above zero and at most a year,
/// so that adding it to a clock cannot overflow.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match duration::parse(text) {
        Some(Duration::ZERO) => Err(invalid_value(text, "leaves no time", "a duration above zero")),
        Some(duration) if duration > MAX_DURATION => {
            Err(invalid_value(text, "is more than a year", "a shorter duration"))
        }
        Some(duration) => Ok(duration),
        None => Err(invalid_value(text, "is not a duration", "`90`, `90s` or `1m 30s`")),
    }
}

/// Parses a positive, finite amount of dollars, with or without `$`.
pub fn parse_dollars(text: &str) -> Result<f64, String> {
    let amount = text.trim().trim_end_matches("USD").trim_matches(['$', ' ']);
    let amount = amount.parse::<f64>().ok().filter(|amount| amount.is_finite() && *amount > 0.0);
    amount.ok_or_else(|| {
        invalid_value(text, "is not an amount above zero", "dollars, such as `2.50`")
    })
}

/// Parses a count above zero, such as `5000000`, `5_000_000`, `5,000,000`, `5e6` or `5M`.
pub(super) fn parse_count(text: &str) -> Result<u64, String> {
    scaled(text, &[("", 1.0), ("k", 1e3), ("m", 1e6)])
        .filter(|count| *count >= 1.0 && (count - count.round()).abs() < 1e-6)
        .map(|count| count.round() as u64)
        .ok_or_else(|| invalid_value(text, "is not a whole number above zero", "one such as `50`"))
}

/// Parses a size such as `4GiB`, `512 MB` or `2g`. A bare number means bytes, so a size below 1 MiB
/// is refused as a likely mistake.
pub fn parse_size(text: &str) -> Result<u64, String> {
    const KIB: f64 = 1024.0;
    const MIB: f64 = KIB * KIB;
    const GIB: f64 = MIB * KIB;
    #[rustfmt::skip]
    const UNITS: &[(&str, f64)] = &[
        ("", 1.0), ("b", 1.0),
        ("k", KIB), ("ki", KIB), ("kib", KIB), ("kb", 1e3),
        ("m", MIB), ("mi", MIB), ("mib", MIB), ("mb", 1e6),
        ("g", GIB), ("gi", GIB), ("gib", GIB), ("gb", 1e9),
        ("t", GIB * KIB), ("ti", GIB * KIB), ("tib", GIB * KIB), ("tb", 1e12),
    ];
    let bytes = scaled(text, UNITS).filter(|bytes| *bytes >= MIB);
    bytes
        .map(|bytes| bytes as u64)
        .ok_or_else(|| invalid_value(text, "is not a size of 1 MiB or more", "`512MiB` or `4GiB`"))
}

/// Parses a number, which may have thousands separators, and multiplies it by its unit.
fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim().to_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let (_, factor) = units.iter().find(|(unit, _)| *unit == &text[number.len()..])?;
    let groups: Vec<&str> = number.trim_end().split([',', '_', ' ']).collect();
    // In some locales `1,5` means one and a half and `5.000` means five thousand. Both are refused.
    let ambiguous = groups[1..].iter().any(|group| group.len() != 3)
        || (*factor == 1.0 && number.split_once('.').is_some_and(|(_, tail)| tail == "000"));
    let amount = groups.concat().parse::<f64>().ok()? * factor;
    (!ambiguous && amount < 1e18).then_some(amount)
}

fn invalid_value(text: &str, fault: &str, fix: &str) -> String {
    format!("`{}` {fault}; write {fix}", text::one_line(text, 40))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_limit_is_above_zero_and_at_most_a_year() {
        assert_eq!(parse_duration("365d"), Ok(Duration::from_hours(365 * 24)));
        for (text, reason) in
            [("0", "leaves no time"), ("366d", "more than a year"), ("soon", "not a duration")]
        {
            assert!(parse_duration(text).unwrap_err().contains(reason), "{text}");
        }
    }

    #[test]
    fn counts_take_separators_unless_they_are_ambiguous() {
        for text in ["5000000", "5_000_000", "5,000,000", "5e6", "5M"] {
            assert_eq!(parse_count(text), Ok(5_000_000), "{text}");
        }
        for text in ["0", "-1", "1.5", "1,5", "5.000", "many"] {
            assert!(parse_count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (text, bytes) in [
            ("4GiB", Some(4 << 30)),
            ("512 MB", Some(512_000_000)),
            ("2g", Some(2 << 30)),
            ("512", None),
        ] {
            assert_eq!(parse_size(text).ok(), bytes, "{text}");
        }
    }
}
