//! Numbers, lines and lists as people read them.

/// `66.7%`. Only a rate of exactly 0 or 1 reads as `0%` or `100%`.
pub fn percent(rate: f64) -> String {
    let shown = if rate > 0.0 && rate < 1.0 { rate.clamp(0.001, 0.999) } else { rate };
    format!("{}%", one_decimal(shown * 100.0))
}

/// The size of a difference between two rates: `12.5 points`.
pub fn points(difference: f64) -> String {
    crate::text::count(one_decimal(difference.abs() * 100.0), "point")
}

/// `$1.25`, `$0.0042`, `unknown`.
pub fn dollars(amount: Option<f64>) -> String {
    match amount {
        None => "unknown".to_owned(),
        Some(amount) if amount > 0.0 && amount < 0.1 => format!("${amount:.4}"),
        Some(amount) => format!("${amount:.2}"),
    }
}

/// `950`, `12.3k`, `4M`.
pub fn tokens(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..999_950 => format!("{}k", one_decimal(count as f64 / 1e3)),
        _ => format!("{}M", one_decimal(count as f64 / 1e6)),
    }
}

/// `31 ms`, `4.2 s`, `3m 05s`, `2h 10m`.
pub fn duration(millis: u64) -> String {
    let seconds = millis.saturating_add(500) / 1000;
    match seconds {
        _ if millis < 1000 => format!("{millis} ms"),
        ..60 => format!("{} s", one_decimal(millis as f64 / 1e3)),
        60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub(super) fn one_decimal(number: f64) -> String {
    format!("{number:.1}").trim_end_matches(".0").to_owned()
}

/// The start of a text, as one harmless line. Its spaces stay: they may be the very fault.
pub(super) fn as_line(text: &str, width: usize) -> String {
    let end = text.char_indices().nth(width).map_or(text.len(), |(at, _)| at);
    let ellipsis = if end < text.len() { "…" } else { "" };
    crate::text::escape_for_log(&text[..end].replace('\n', " ")).into_owned() + ellipsis
}

/// `a, b, c, d, e and 7 more`, in one harmless line.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(|name| crate::text::one_line(name.as_ref(), 120));
    let shown = Vec::from_iter(shown).join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
