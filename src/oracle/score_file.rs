//! The file `$NANO_SCORE`, to which a grader's command may write its own score.

use std::io::ErrorKind;

use crate::sandbox::Sandbox;
use crate::workspace::Workspace;

const NAME: &str = "nano-score";
const MAX_BYTES: u64 = 4096;

pub fn variable(sandbox: &Sandbox) -> (String, String) {
    ("NANO_SCORE".to_owned(), format!("{}/{NAME}", sandbox.tmp().1))
}

/// `None` if the command wrote no such file. No symlink is followed.
pub fn read(sandbox: &Sandbox) -> Option<String> {
    let folder = Workspace::open(sandbox.tmp().0).ok()?;
    match folder.read(NAME.as_ref(), MAX_BYTES) {
        Ok(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(_) => Some("(not a short, readable file)".to_owned()),
    }
}
