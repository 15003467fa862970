//! Programs that run another program.

use crate::policy::lists;
use crate::policy::shell::{Unreadable, Word, unquoted};

const MAX_WRAPPED: usize = 16;
const WRAPPERS: &str = "timeout time nice nohup stdbuf command builtin noglob xargs env exec sudo \
    doas watch setsid ionice flock chrt taskset busybox";

/// The name of a command's program, without its folder.
pub fn program(words: &[Word]) -> &str {
    words.first().and_then(|word| word.text.rsplit('/').next()).unwrap_or_default()
}

/// The command that is left past wrappers which change nothing but how it is run.
pub fn core(mut words: &[Word]) -> Vec<Word> {
    let mut gets_more = false;
    while let Some(length) = harmless_length(words).filter(|length| *length < words.len()) {
        if words[length].text.starts_with('-') || !words[..length].iter().all(Word::is_literal) {
            break;
        }
        gets_more |= words[0].text == "xargs";
        words = &words[length..];
    }
    words.iter().cloned().chain(gets_more.then(|| Word::unknown("..."))).collect()
}

/// How many words a harmless wrapper and its own arguments take up.
fn harmless_length(words: &[Word]) -> Option<usize> {
    let (flags, valued, operands) = match words.first()?.text.as_str() {
        "timeout" => ("--foreground --preserve-status -v", "-k -s --kill-after --signal", 1),
        "nice" => ("", "-n --adjustment", 0),
        "stdbuf" => ("", "-i -o -e", 0),
        "time" => ("-p", "", 0),
        "nohup" | "command" | "builtin" | "noglob" | "xargs" => ("", "", 0),
        _ => return None,
    };
    let mut length = 1;
    while let Some(option) = words.get(length).map(|it| &it.text).filter(|it| it.starts_with('-')) {
        let name = option.split_once('=').map_or(option.get(..2), |(name, _)| Some(name));
        length += match () {
            () if lists(valued, option) => 2,
            () if lists(flags, option) || name.is_some_and(|name| lists(valued, name)) => 1,
            () => return None,
        };
    }
    Some(length + operands)
}

/// The command and all that it may run. Where options leave doubt, every reading is given.
pub fn all_commands(words: &[Word]) -> Result<Vec<&[Word]>, Unreadable> {
    let mut starts = vec![0];
    let mut commands = Vec::new();
    while let Some(&start) = starts.get(commands.len()).filter(|start| **start < words.len()) {
        let command = &words[start..];
        let end = command.iter().position(|word| start > 0 && lists("; +", &word.text));
        commands.push(&command[..end.unwrap_or(command.len()).max(1)]);
        for offset in wrapped(command) {
            if !starts.contains(&(start + offset)) {
                starts.push(start + offset);
            }
            if starts.len() > MAX_WRAPPED {
                return Err("it wraps a command in too many others");
            }
        }
    }
    Ok(commands)
}

/// Where in `words` the commands that it runs may start.
fn wrapped(words: &[Word]) -> Vec<usize> {
    let name = program(words);
    let follows = |at: usize| words[at - 1].text.as_str();
    if name == "find" {
        return (1..words.len())
            .filter(|at| lists("-exec -execdir -ok -okdir", follows(*at)))
            .collect();
    }
    if !lists(WRAPPERS, name) || name == "command" && is_lookup(&words[1..]) {
        return Vec::new();
    }
    let mut operands = usize::from(lists("timeout flock chrt taskset", name));
    let mut starts = Vec::new();
    for (at, word) in words.iter().enumerate().skip(1) {
        if word.text.starts_with('-') || word.text.contains('=') {
            continue;
        }
        starts.push(at);
        // A word after an option may be that option's value.
        if !follows(at).starts_with('-') {
            let Some(fewer) = operands.checked_sub(1) else { break };
            operands = fewer;
        }
    }
    starts
}

/// `command -v NAME` runs nothing.
pub fn is_lookup(arguments: &[Word]) -> bool {
    arguments.first().is_some_and(|word| lists("-v -V", &word.text))
}

/// The script that `sh -c` or `eval` is given.
pub fn script(words: &[Word]) -> Option<String> {
    let name = program(words);
    if name == "eval" {
        return Some(unquoted(&words[1..]));
    }
    if !lists("sh bash dash zsh ksh ash", name) {
        return None;
    }
    let is_c = |text: &str| text.starts_with('-') && !text.starts_with("--") && text.contains('c');
    let is_option = |at: usize| {
        let before = &words[at - 1].text;
        words[at].text.starts_with(['-', '+'])
            || before.starts_with(['-', '+']) && before.ends_with(['o', 'O'])
    };
    let operand = (1..words.len()).find(|at| !is_option(*at))?;
    words[..operand].iter().any(|word| is_c(&word.text)).then(|| words[operand].text.clone())
}
