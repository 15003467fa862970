//! `nano cache`, which lists and deletes cached setup steps.

use std::path::Path;

use super::console::{Stream, escaped_path};
use super::exit::{CommandResult, Exit};
use super::flags::CachePlace;
use crate::cache::Cache;
use crate::record::wire_name;
use crate::text::{self, one_line};

/// List, prune or clear the cache of setup steps
///
/// An entry that a run is using is never deleted.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nano cache list
  nano cache prune --cache-size 2GiB
  nano cache clear")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    place: CachePlace,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print each entry, the most recently used first
    List,
    /// Delete the least recently used entries until the rest fit in --cache-size
    Prune,
    /// Delete every entry
    Clear,
}

pub fn main(args: &Args) -> CommandResult {
    let folder =
        args.place.folder().ok_or("neither XDG_CACHE_HOME nor HOME is set; give --cache-dir")?;
    let entries = Cache::private_folder(&folder);
    let done = match args.action {
        Action::List => list(&entries),
        Action::Prune => prune(&entries, args.place.max_size()),
        Action::Clear => prune(&entries, 0),
    };
    done.and_then(|()| print_total(&entries, &folder))
        .map_err(|error| format!("cannot use the cache in {}: {error}", folder.display()))?;
    Ok(Exit::Success)
}

fn list(entries: &Path) -> std::io::Result<()> {
    for (_, info, used) in Cache::list(entries)? {
        Stream::Out.line(format_args!(
            "{:7}  {:>10}  {}  {}",
            wire_name(info.kind),
            text::size(info.bytes),
            humantime::format_rfc3339_seconds(used.max(std::time::UNIX_EPOCH)),
            one_line(&info.description, 80)
        ));
    }
    Ok(())
}

fn prune(entries: &Path, max_size: u64) -> std::io::Result<()> {
    Stream::Out.line(format_args!("Freed {}.", text::size(Cache::prune(entries, max_size)?)));
    Ok(())
}

fn print_total(entries: &Path, folder: &Path) -> std::io::Result<()> {
    let left = Cache::list(entries)?;
    let bytes = left.iter().fold(0, |sum: u64, (_, info, _)| sum.saturating_add(info.bytes));
    let noun = if left.len() == 1 { "entry" } else { "entries" };
    let folder = escaped_path(folder);
    Stream::Out.line(format_args!("{} {noun}, {}, in {folder}", left.len(), text::size(bytes)));
    Ok(())
}
