//! Flags that choose tasks.

use std::path::PathBuf;

use crate::batch::{Filter, Selection, Suite};

/// The flags that choose tasks.
#[derive(clap::Args)]
#[command(next_help_heading = "Choosing tasks")]
pub struct SelectionFlags {
    /// Only tasks with one of these tags
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    tag: Vec<String>,
    /// No task with one of these tags
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    skip_tag: Vec<String>,
    /// Only tasks whose id holds this text, or ends in a match of this glob
    #[arg(long, value_name = "PATTERN")]
    filter: Vec<Filter>,
    /// The project root, where ids start [default: the task's git repository, else this folder]
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
}

impl SelectionFlags {
    /// The chosen tasks at or below `paths`. `allow_read` is `--allow-read`.
    pub fn suite(&self, paths: &[PathBuf], allow_read: &[PathBuf]) -> Result<Suite, String> {
        let selection = Selection {
            paths: paths.to_vec(),
            root: self.root.clone(),
            filters: self.filter.clone(),
            tags: self.tag.clone(),
            skipped_tags: self.skip_tag.clone(),
        };
        Suite::select(&selection, allow_read)
    }
}
