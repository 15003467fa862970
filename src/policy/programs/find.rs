//! `find`, which only looks unless its expression has an action.

use super::{Nature, Usage};
use crate::policy::shell::{Value, Word};
use crate::policy::{Access, lists};

const ACTIONS: &str =
    "-exec -execdir -ok -okdir -delete -fprint -fprint0 -fprintf -fls -files0-from";
const PLAIN: &str = "( ) ! -a -and -o -or -not -print -print0 -ls -prune -quit -empty -depth \
    -xdev -readable -writable -executable -true -false";
const VALUED: &str = "-name -iname -path -ipath -wholename -regex -iregex -regextype -type \
    -maxdepth -mindepth -size -mtime -mmin -newer -perm -user -group -links -lname -printf";

pub fn usage(arguments: &[Word]) -> Usage {
    if arguments.iter().any(|word| word.value == Value::Unknown || lists(ACTIONS, &word.text)) {
        return Usage::of(Nature::Hides);
    }
    let start = arguments.iter().position(|word| word.text.starts_with(['-', '(', '!']));
    let (folders, expression) = arguments.split_at(start.unwrap_or(arguments.len()));
    let mut only_looks = arguments.iter().all(Word::is_literal);
    let mut expression = expression.iter();
    while let Some(word) = expression.next() {
        only_looks &=
            lists(PLAIN, &word.text) || lists(VALUED, &word.text) && expression.next().is_some();
    }
    let here = folders.is_empty().then(|| Word::literal("."));
    Usage::reading(only_looks).with(Access::Look, folders.iter().chain(&here))
}
