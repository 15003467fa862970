//! Detects common mistakes in a task that are valid, or nearly valid, but do not do what the author
//! meant.

use std::path::Path;

use crate::text;

/// Keys that other tools have, or that belong elsewhere, each with what to write instead.
pub const MISPLACED_KEYS: &[(&[&str], &str)] = &[
    (&["turns", "max_turns", "maxTurns"], "write `limits: {turns: 30}`"),
    (&["time", "timeout"], "write `limits: {time: 5m}`, or put `timeout` below `oracle`"),
    (&["cost", "max_cost", "budget"], "write `limits: {cost: 0.50}`"),
    (&["limits: max_turns", "limits: maxTurns"], "did you mean `turns`?"),
    (&["limits: timeout"], "did you mean `time`?"),
    (&["limits: max_cost", "limits: budget"], "did you mean `cost`?"),
    (&["limits: max_tokens"], "did you mean `tokens`?"),
    (&["mode", "allow", "deny", "ask"], "indent it below `permissions:`"),
    (&["permissions: defaultMode"], "did you mean `mode`?"),
    (
        &["run", "output", "junit", "must_pass", "error_exit", "control"],
        "indent it below `oracle:`",
    ),
    (&["oracle: command", "oracle: cmd", "setup: command", "setup: cmd"], "did you mean `run`?"),
    (&["check", "verify"], "did you mean `oracle`?"),
    (&["grader"], "did you mean `oracle`, or the list `graders`?"),
    (&["task", "instruction", "instructions"], "did you mean `prompt`?"),
    (&["id", "name", "title", "description"], "a task is named by its folder; make this a comment"),
    (&["model"], "a task does not choose its model; pass --model"),
    (&["hidden", "solution"], "this is not a key; make a folder of that name beside the manifest"),
];

/// Explains why a command that was pasted from a formatted document cannot start. Without this
/// check, the agent would be blamed for the FAIL.
pub fn pasted_command_error(command: &str) -> Option<&'static str> {
    let first = command.split_ascii_whitespace().next()?;
    let program = first.split(['=', '"', '\'']).next()?;
    if program.starts_with(['“', '”', '„', '‘', '’']) {
        Some(
            "starts with a curly quote, which YAML and the shell do not read as a quote; use \" or none",
        )
    } else if program.contains('\u{a0}') {
        Some("has a no-break space, at which the shell does not split; use a plain space")
    } else {
        None
    }
}

/// Explains the mistake if a single string was meant as a list. A comma inside brackets is part of
/// the item.
pub fn malformed_list_error(lone: &str) -> Option<String> {
    if lone.starts_with('-') {
        Some("an item of a list needs a plain space after its dash; add one".to_owned())
    } else if lone.split(['(', '[', '{']).next()?.contains(", ") {
        Some(format!("without brackets this is one item; write `[{}]`", text::one_line(lone, 100)))
    } else {
        None
    }
}

/// Explains the mistake if a file is given where an image's name belongs.
pub fn image_file_error(name: &str) -> Option<String> {
    let file = name.rsplit('/').next().filter(|file| !file.contains(':'))?;
    let is_archive = [".tar", ".tar.gz", ".tgz", ".tar.zst"].iter().any(|it| file.ends_with(it));
    let is_dockerfile = ["Dockerfile", "Containerfile"].iter().any(|it| file.contains(it))
        || file.ends_with(".dockerfile");
    let key = if is_archive { "archive" } else { is_dockerfile.then_some("dockerfile")? };
    Some(format!(
        "is a file, not an image's name; write `{{{key}: {}}}`",
        text::one_line(name, 100)
    ))
}

/// Whether the value of `variable` only makes sense if a shell expands it.
pub fn needs_shell_expansion(variable: &str, value: &str) -> bool {
    [variable, "HOME", "PWD"]
        .iter()
        .any(|name| value.contains(&format!("${name}")) || value.contains(&format!("${{{name}}}")))
}

/// Finds a file that the oracle calls `hidden/NAME`, although it is copied to `NAME`.
pub fn file_with_hidden_prefix<'a>(command: &'a str, hidden: &Path) -> Option<&'a str> {
    let words = command.split(|c: char| c.is_whitespace() || "\"';&|()<>".contains(c));
    words
        .filter_map(|word| word.trim_start_matches("./").strip_prefix("hidden/"))
        .filter(|name| super::relative(name).is_some())
        .find(|name| hidden.join(name).symlink_metadata().is_ok())
        .filter(|_| hidden.join("hidden").symlink_metadata().is_err())
}

/// Each reserved name that is absent from `folder`, with the entry that was probably meant as it.
pub fn misnamed(folder: &Path) -> Vec<(&'static str, &'static str)> {
    const MEANT: [(&str, &[&str]); 5] = [
        ("cassette.yaml", &["cassette.yml"]),
        ("solution", &["solutions", "Solution"]),
        ("solution.patch", &["solution.diff"]),
        ("hidden", &["Hidden", ".hidden", "hidden_tests", "hidden-tests"]),
        ("hidden.patch", &["hidden.diff"]),
    ];
    let exists = |name: &str| folder.join(name).symlink_metadata().is_ok();
    (MEANT.into_iter())
        .filter(|(reserved, _)| !exists(reserved))
        .filter_map(|(reserved, near)| Some((reserved, *near.iter().find(|name| exists(name))?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_program_name_is_checked_for_pasted_characters() {
        for (command, refused) in
            [("“sh test.sh”", true), ("sh\u{a0}test.sh", true), ("echo “hi”", false), ("", false)]
        {
            assert_eq!(pasted_command_error(command).is_some(), refused, "{command}");
        }
    }

    #[test]
    fn a_comma_inside_brackets_does_not_make_a_list() {
        for (text, refused) in [("a, b", true), ("-a", true), ("Bash(a, b)", false), ("a", false)] {
            assert_eq!(malformed_list_error(text).is_some(), refused, "{text}");
        }
    }
}
