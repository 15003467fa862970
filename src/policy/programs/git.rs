//! Recognizes the `git` commands that only read.

use super::CommandUsage;
use crate::policy::shell::Word;
use crate::policy::{Access, in_list};

const SHOW_CONTENT: &str = "diff show log blame grep cat-file";
const SHOW_NAMES: &str =
    "status ls-files ls-tree rev-parse rev-list shortlog describe merge-base show-ref";
/// Options that write, start a program or read another file. git also accepts their abbreviations.
const UNSAFE_OPTIONS: &str = "output ext-diff textconv filters open-files-in-pager no-index help \
    show-signature contents ignore-revs-file exclude-from pathspec-from-file alternate-refs";
const LISTING: &str = "-a -r -v -vv -l --all --list --remotes --verbose --show-current";

pub fn usage(arguments: &[Word]) -> CommandUsage {
    let global = arguments.iter().take_while(|word| word.text == "--no-pager").count();
    let Some((subcommand, rest)) = arguments[global..].split_first() else {
        return CommandUsage::default();
    };
    let subcommand = subcommand.text.as_str();
    let only_reads = match subcommand {
        "--version" | "version" => rest.is_empty(),
        "branch" | "tag" | "remote" => rest.iter().all(|word| in_list(LISTING, &word.text)),
        "stash" | "worktree" => matches!(rest, [word] if word.text == "list"),
        _ if in_list(SHOW_CONTENT, subcommand) || in_list(SHOW_NAMES, subcommand) => {
            !rest.iter().any(|word| is_unsafe_option(subcommand, &word.text))
        }
        _ => return CommandUsage::default(),
    };
    // `HEAD:secret` shows that file.
    let operands = rest.iter().filter(|word| !word.text.starts_with('-'));
    let paths: Vec<_> =
        operands.filter_map(|word| word.text.rsplit(':').next()).map(Word::literal).collect();
    let access = if in_list(SHOW_CONTENT, subcommand) { Access::Read } else { Access::Look };
    CommandUsage::reading(only_reads && arguments.iter().all(Word::is_literal)).with(access, &paths)
}

fn is_unsafe_option(subcommand: &str, argument: &str) -> bool {
    if let Some(option) = argument.strip_prefix("--") {
        let name = option.split('=').next().unwrap_or(option);
        return !name.is_empty()
            && UNSAFE_OPTIONS.split_whitespace().any(|it| it.starts_with(name));
    }
    let letters: &[char] = match subcommand {
        "grep" => &['O', 'f'],
        "blame" => &['S'],
        "ls-files" => &['X'],
        _ => &[],
    };
    argument.starts_with("-O") || argument.starts_with('-') && argument.contains(letters)
}
