//! Copying a task's files, and finding and undoing changes in a tree that may be hostile.
//!
//! A [`Source`] is listed once into a [`Template`], whose own files serve as the originals. Each
//! copy gives a `Baseline`, which restores protected files, takes the diff and adds hidden files.

mod apply;
mod binary;
mod caches;
mod cmake;
mod copy;
mod delta;
mod deprecated;
mod diff;
mod discarded;
mod entry;
mod expected;
mod file_tree;
mod folder;
mod git;
mod guard;
mod handle;
mod ignore_stack;
mod intact;
mod layer;
mod limits;
mod listing;
mod messages;
mod names;
mod parallel;
mod patterns;
mod protection;
mod replace;
mod restore;
mod rewind;
mod scope;
mod search;
mod snapshot;
mod source;
mod stored_listing;
mod submodules;
mod sync;
mod task_folder;
mod template;
mod test_files;

pub(crate) use apply::Version as FileVersion;
pub(crate) use copy::Baseline;
pub(crate) use delta::{Delta, contains_any};
#[doc(hidden)]
pub use deprecated::*;
pub use expected::ExpectedChanges;
pub(crate) use file_tree::FileTree;
pub(crate) use git::Repository;
pub use guard::Guard;
pub use handle::Workspace;
pub(crate) use ignore_stack::{IGNORE_FILE, IgnoreStack};
pub(crate) use layer::HiddenFiles;
pub use layer::Layer;
pub use patterns::Patterns;
pub use protection::{Protection, ProtectionRules, SteeringFiles};
pub(crate) use replace::Replacement;
pub use restore::Changes;
pub(crate) use restore::MAX_IGNORED_LISTED;
pub(crate) use rewind::Checkpoint;
pub use snapshot::Snapshot;
pub use source::{Origin, Source};
pub(crate) use sync::roll_back;
pub use task_folder::MANIFEST_NAMES;
pub(crate) use task_folder::{is_private, is_task};
pub use template::Template;
pub(crate) use test_files::{has_test_name, is_test_file, test_folder};

/// For the targets of `ci/fuzz`.
#[cfg(fuzzing)]
pub(crate) mod internals {
    pub use super::apply::{Version, apply};
    pub use super::diff::{Diff, Side};
    pub use super::folder::FileStat;
}
