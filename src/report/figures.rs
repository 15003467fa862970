//! Formats numbers, lines and lists for people to read.

/// Formats a rate, as in `66.7%`. Only a rate of exactly 0 or 1 is shown as `0%` or `100%`.
pub fn percent(rate: f64) -> String {
    let shown = if rate > 0.0 && rate < 1.0 { rate.clamp(0.001, 0.999) } else { rate };
    format!("{}%", one_decimal(shown * 100.0))
}

/// Formats a score, as in `0.75`. Only a score of exactly 0 or 1 is shown as `0` or `1`.
pub(crate) fn score(score: f64) -> String {
    let shown = if score > 0.0 && score < 1.0 { score.clamp(0.01, 0.99) } else { score };
    ((shown * 100.0).round() / 100.0).to_string()
}

/// Formats a score and a threshold that it missed, with all digits if they would look the same.
pub(crate) fn distinct_scores(reached: f64, needed: f64) -> [String; 2] {
    let short = [reached, needed].map(score);
    if short[0] == short[1] { [reached, needed].map(|score| score.to_string()) } else { short }
}

/// Formats the size of a difference between two rates, as in `12.5 points`.
pub fn points(difference: f64) -> String {
    crate::text::count(one_decimal(difference.abs() * 100.0), "point")
}

/// Formats a change of a rate in points, as in `+12.5`.
pub(super) fn signed_points(change: f64) -> String {
    with_sign(change, one_decimal(change.abs() * 100.0))
}

/// Formats a change of a score, as in `-0.25`.
pub(super) fn signed_score(change: f64) -> String {
    with_sign(change, score(change.abs()))
}

fn with_sign(change: f64, size: String) -> String {
    match change {
        _ if size == "0" => size,
        ..0.0 => format!("-{size}"),
        _ => format!("+{size}"),
    }
}

/// Formats a cost, as in `$1.25`, `$0.0042` or `unknown`.
pub fn dollars(amount: Option<f64>) -> String {
    amount.map_or_else(|| "unknown".to_owned(), known_dollars)
}

pub(super) fn known_dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.1 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

/// Formats a token count, as in `950`, `12.3k` or `4M`.
pub fn tokens(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..999_950 => format!("{}k", one_decimal(count as f64 / 1e3)),
        _ => format!("{}M", one_decimal(count as f64 / 1e6)),
    }
}

/// Formats a duration, as in `31 ms`, `4.2 s`, `3m 05s` or `2h 10m`.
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

/// Returns the first `width` characters as one line that is escaped for logs. Spaces are kept,
/// because they may be why a test failed.
pub(super) fn truncated_line(text: &str, width: usize) -> String {
    let end = text.char_indices().nth(width).map_or(text.len(), |(at, _)| at);
    let ellipsis = if end < text.len() { "…" } else { "" };
    crate::text::escape_for_log(&text[..end].replace('\n', " ")).into_owned() + ellipsis
}

/// Lists the first few names on one line that is escaped for logs: `a, b, c, d, e and 7 more`.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown = names.iter().take(SHOWN).map(|name| crate::text::one_line(name.as_ref(), 120));
    let shown = Vec::from_iter(shown).join(", ");
    match names.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_rates_round_to_the_extremes() {
        for (rate, text) in [
            (0.0, "0%"),
            (0.000_01, "0.1%"),
            (2.0 / 3.0, "66.7%"),
            (0.999_99, "99.9%"),
            (1.0, "100%"),
        ] {
            assert_eq!(percent(rate), text);
        }
    }

    #[test]
    fn token_counts_change_unit_where_they_round_up() {
        for (count, text) in [(999, "999"), (1000, "1k"), (999_949, "999.9k"), (999_950, "1M")] {
            assert_eq!(tokens(count), text);
        }
    }

    #[test]
    fn durations_change_unit_where_they_round_up() {
        for (millis, text) in [
            (999, "999 ms"),
            (4200, "4.2 s"),
            (59_500, "1m 00s"),
            (185_000, "3m 05s"),
            (3_599_500, "1h 00m"),
        ] {
            assert_eq!(duration(millis), text);
        }
    }

    #[test]
    fn lines_are_cut_by_characters_and_keep_their_spaces() {
        assert_eq!(truncated_line("é  b\nc", 6), "é  b c");
        assert_eq!(truncated_line("ééé", 2), "éé…");
    }

    #[test]
    fn a_long_list_says_how_many_are_not_shown() {
        assert_eq!(some_of(&["a", "b", "c", "d", "e"]), "a, b, c, d, e");
        assert_eq!(some_of(&["a", "b", "c", "d", "e", "f", "g"]), "a, b, c, d, e and 2 more");
    }
}
