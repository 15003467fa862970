//! Parses durations as people write them in flags and manifests.

use std::time::Duration;

/// Parses a number of seconds, or a duration with units such as `250ms` or `1m 30s`.
/// Each caller checks its own range.
pub(crate) fn parse(text: &str) -> Option<Duration> {
    // Without lowercasing, `5M` would mean five months instead of five minutes.
    let text = text.trim().to_lowercase();
    match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_seconds_or_has_units() {
        for (text, millis) in [
            ("0", 0),
            (" 90 ", 90_000),
            ("1.5", 1500),
            ("250ms", 250),
            ("1m 30s", 90_000),
            ("5M", 300_000),
        ] {
            assert_eq!(parse(text), Some(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "nan", "inf", "1e30", "soon"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
