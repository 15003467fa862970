//! Classifies `sed`, whose scripts can write files (`w`), read files (`r`) and run commands (`e`).

use super::options::ParsedArguments;
use super::{CommandClass, CommandUsage};
use crate::policy::Access;

pub fn usage(arguments: &ParsedArguments<'_>) -> CommandUsage {
    let mut files = arguments.operands.iter().copied();
    let mut scripts = arguments.values("e expression");
    if scripts.is_empty() {
        scripts.extend(files.next().map(|word| word.text.as_str()));
    }
    let (class, access) = if arguments.has("i in-place") {
        (CommandClass::EditsFiles, Access::Edit)
    } else {
        (CommandClass::ReadOnly, Access::Read)
    };
    // A backup suffix can name any file, and what follows `-i` in one word is that suffix.
    let has_suffix = arguments.values("i in-place").iter().any(|suffix| !suffix.is_empty());
    let is_plain = !has_suffix && scripts.iter().all(|script| plain(script).is_some());
    CommandUsage::of(if is_plain { class } else { CommandClass::Arbitrary }).with(access, files)
}

/// Returns `Some` if the script has only addresses and the commands `p`, `d`, `q`, `=` and `s`.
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

/// The text after the next delimiter. A delimiter between brackets gives `None`, because versions
/// of sed disagree on what it means.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_that_may_use_files_or_run_commands_is_not_plain() {
        for (script, expected) in [
            ("1,5p", true),
            ("/a/d; s|b|c|g", true),
            (r"s/a\/b/c/", true),
            ("w out", false),
            ("s/a/b/w out", false),
            ("s/a/b/e", false),
            ("s/[/]/x/", false),
            ("s/a/b", false),
        ] {
            assert_eq!(plain(script).is_some(), expected, "{script}");
        }
    }
}
