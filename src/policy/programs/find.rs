//! Classifies `find`, which only lists files unless its expression has an action.

use super::{CommandClass, CommandUsage};
use crate::policy::shell::{Word, WordValue};
use crate::policy::{Access, in_list};

const ACTIONS: &str =
    "-exec -execdir -ok -okdir -delete -fprint -fprint0 -fprintf -fls -files0-from";
const PLAIN: &str = "( ) ! -a -and -o -or -not -print -print0 -ls -prune -quit -empty -depth \
    -xdev -readable -writable -executable -true -false";
const VALUED: &str = "-name -iname -path -ipath -wholename -regex -iregex -regextype -type \
    -maxdepth -mindepth -size -mtime -mmin -newer -perm -user -group -links -lname -printf";

pub fn usage(arguments: &[Word]) -> CommandUsage {
    if arguments.iter().any(|word| word.value == WordValue::Unknown || in_list(ACTIONS, &word.text))
    {
        return CommandUsage::of(CommandClass::Opaque);
    }
    let start = arguments.iter().position(|word| word.text.starts_with(['-', '(', '!']));
    let (folders, expression) = arguments.split_at(start.unwrap_or(arguments.len()));
    let mut only_looks = arguments.iter().all(Word::is_literal);
    let mut expression = expression.iter();
    while let Some(word) = expression.next() {
        only_looks &= in_list(PLAIN, &word.text)
            || in_list(VALUED, &word.text) && expression.next().is_some();
    }
    let here = folders.is_empty().then(|| Word::literal("."));
    CommandUsage::reading(only_looks).with(Access::Look, folders.iter().chain(&here))
}
