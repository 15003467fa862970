//! A trial's limits, and the ways in which people write amounts.

use std::time::Duration;

use crate::text;

const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// Limits as a manifest or the command line states them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StatedLimits {
    pub turns: Option<u32>,
    pub time: Option<Duration>,
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
    pub command: Option<Duration>,
    pub memory: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub turns: u32,
    pub time: Duration,
    pub tokens: u64,
    pub cost: f64,
    /// Somebody asked for the cost cap, so an unknown price is an ERROR.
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

/// `90`, `90s` or `1m 30s`. Never zero, and never so long that adding it to a clock overflows.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // In lower case, `5M` is the five minutes that was meant, and not five months.
    let lower = text.trim().to_lowercase();
    let duration = match lower.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&lower).ok(),
    };
    match duration {
        Some(Duration::ZERO) => Err(refusal(text, "leaves no time", "a duration above zero")),
        Some(duration) if duration > LONGEST => {
            Err(refusal(text, "is more than a year", "a shorter duration"))
        }
        Some(duration) => Ok(duration),
        None => Err(refusal(text, "is not a duration", "`90`, `90s` or `1m 30s`")),
    }
}

/// A positive, finite amount, with or without `$`.
pub fn parse_dollars(text: &str) -> Result<f64, String> {
    let amount = text.trim().trim_end_matches("USD").trim_matches(['$', ' ']);
    let amount = amount.parse::<f64>().ok().filter(|amount| amount.is_finite() && *amount > 0.0);
    amount.ok_or_else(|| refusal(text, "is not an amount above zero", "dollars, such as `2.50`"))
}

/// `5000000`, `5_000_000`, `5,000,000`, `5e6` or `5M`. Never zero.
pub(super) fn parse_count(text: &str) -> Result<u64, String> {
    scaled(text, &[("", 1.0), ("k", 1e3), ("m", 1e6)])
        .filter(|count| *count >= 1.0 && (count - count.round()).abs() < 1e-6)
        .map(|count| count.round() as u64)
        .ok_or_else(|| refusal(text, "is not a whole number above zero", "one such as `50`"))
}

/// `4GiB`, `512 MB` or `2g`. A bare number is bytes, so a small one is surely a slip.
pub(super) fn parse_size(text: &str) -> Result<u64, String> {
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
        .ok_or_else(|| refusal(text, "is not a size of 1 MiB or more", "`512MiB` or `4GiB`"))
}

/// A number, which may have its thousands set off, times its unit.
fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim().to_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let (_, factor) = units.iter().find(|(unit, _)| *unit == &text[number.len()..])?;
    let groups: Vec<&str> = number.trim_end().split([',', '_', ' ']).collect();
    // `1,5` is one and a half to some, and must not become 15. To them `5.000` is not 5, either.
    let ambiguous = groups[1..].iter().any(|group| group.len() != 3)
        || (*factor == 1.0 && number.split_once('.').is_some_and(|(_, tail)| tail == "000"));
    let amount = groups.concat().parse::<f64>().ok()? * factor;
    (!ambiguous && amount < 1e18).then_some(amount)
}

fn refusal(text: &str, fault: &str, fix: &str) -> String {
    format!("`{}` {fault}; write {fix}", text::one_line(text, 40))
}
