//! How paths and I/O errors of a workspace appear in messages and records.

use std::io;
use std::path::Path;

use crate::record::{Failure, FailureKind};

/// Turns an I/O error into a failure of the host, for use with `map_err`.
pub fn cannot<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Failure + 'a {
    move |error| {
        let path = if path.as_os_str().is_empty() { Path::new("the workspace") } else { path };
        Failure::new(FailureKind::Io, format!("cannot {verb} {}: {error}", path.display()))
    }
}

/// A path as text, the way records store it.
pub fn label(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
