//! Finds the commands that wrapper programs such as `timeout`, `env` and `sh -c` run.

use crate::policy::in_list;
use crate::policy::shell::{ParseError, Word, unquoted};

const MAX_WRAPPED: usize = 16;
const WRAPPERS: &str = "timeout time nice nohup stdbuf command builtin noglob xargs env exec sudo \
    doas watch setsid ionice flock chrt taskset busybox";

/// The name of a command's program, without its folder.
pub fn program(words: &[Word]) -> &str {
    words.first().and_then(|word| word.text.rsplit('/').next()).unwrap_or_default()
}

/// Removes leading wrappers that only change how the command is run, such as `timeout`.
pub fn strip_safe(mut words: &[Word]) -> Vec<Word> {
    let mut appends_arguments = false;
    while let Some(length) = safe_wrapper_length(words).filter(|length| *length < words.len()) {
        if words[length].text.starts_with('-') || !words[..length].iter().all(Word::is_literal) {
            break;
        }
        appends_arguments |= words[0].text == "xargs";
        words = &words[length..];
    }
    words.iter().cloned().chain(appends_arguments.then(|| Word::unknown("..."))).collect()
}

/// The number of words in a safe wrapper and its own arguments.
fn safe_wrapper_length(words: &[Word]) -> Option<usize> {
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
            () if in_list(valued, option) => 2,
            () if in_list(flags, option) || name.is_some_and(|name| in_list(valued, name)) => 1,
            () => return None,
        };
    }
    Some(length + operands)
}

/// The command and every command that it may run. If options are ambiguous, every possible
/// interpretation is included.
pub fn all_commands(words: &[Word]) -> Result<Vec<&[Word]>, ParseError> {
    let mut starts = vec![0];
    let mut commands = Vec::new();
    while let Some(&start) = starts.get(commands.len()).filter(|start| **start < words.len()) {
        let command = &words[start..];
        let end = command.iter().position(|word| start > 0 && in_list("; +", &word.text));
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
            .filter(|at| in_list("-exec -execdir -ok -okdir", follows(*at)))
            .collect();
    }
    if !in_list(WRAPPERS, name) || name == "command" && is_lookup(&words[1..]) {
        return Vec::new();
    }
    let mut operands = usize::from(in_list("timeout flock chrt taskset", name));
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

/// Whether these are the arguments of `command -v NAME`, which runs nothing.
pub fn is_lookup(arguments: &[Word]) -> bool {
    arguments.first().is_some_and(|word| in_list("-v -V", &word.text))
}

/// The script that `sh -c` or `eval` is given.
pub fn script(words: &[Word]) -> Option<String> {
    let name = program(words);
    if name == "eval" {
        return Some(unquoted(&words[1..]));
    }
    if !in_list("sh bash dash zsh ksh ash", name) {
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
