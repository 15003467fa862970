//! `sed`, whose scripts can write files (`w`), read them (`r`) and run commands (`e`).

use super::options::Arguments;
use super::{Nature, Usage};
use crate::policy::Access;

pub fn usage(arguments: &Arguments<'_>) -> Usage {
    let mut files = arguments.operands.iter().copied();
    let mut scripts = arguments.values("e expression");
    if scripts.is_empty() {
        scripts.extend(files.next().map(|word| word.text.as_str()));
    }
    let (nature, access) = if arguments.has("i in-place") {
        (Nature::Edits, Access::Edit)
    } else {
        (Nature::Reads, Access::Read)
    };
    // A backup suffix can name any file, and what follows `-i` in one word is that suffix.
    let has_suffix = arguments.values("i in-place").iter().any(|suffix| !suffix.is_empty());
    let is_plain = !has_suffix && scripts.iter().all(|script| plain(script).is_some());
    Usage::of(if is_plain { nature } else { Nature::Runs }).with(access, files)
}

/// Succeeds for a script of addresses and the commands `p d q = s`.
fn plain(mut script: &str) -> Option<()> {
    loop {
        script =
            script.trim_start_matches(|c: char| c.is_ascii_digit() || " \n;,$~+!{}".contains(c));
        let mut chars = script.chars();
        script = match chars.next() {
            None => return Some(()),
            Some('/') => past_delimiter(chars.as_str(), '/', true)?,
            Some('p' | 'd' | 'q' | '=') => chars.as_str(),
            Some('s') => {
                let delimiter = chars.next().filter(|c| "/|#,:@!%".contains(*c))?;
                let replacement = past_delimiter(chars.as_str(), delimiter, true)?;
                let flags = past_delimiter(replacement, delimiter, false)?;
                flags.trim_start_matches(|c: char| c.is_ascii_digit() || "gpiI".contains(c))
            }
            Some(_) => return None,
        };
    }
}

/// Versions of sed disagree on a delimiter between brackets, so there must be none.
fn past_delimiter(text: &str, delimiter: char, is_regex: bool) -> Option<&str> {
    let mut brackets = 0_usize;
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '\n' => return None,
            c if c == delimiter => return (brackets == 0).then_some(chars.as_str()),
            '\\' if brackets == 0 => drop(chars.next()),
            '[' if is_regex => {
                let rest = chars.as_str();
                if rest.trim_start_matches('^').starts_with(']')
                    || brackets > 0 && rest.starts_with(['.', '='])
                {
                    return None;
                }
                brackets += 1;
            }
            ']' => brackets = brackets.saturating_sub(1),
            _ => {}
        }
    }
}
