//! The numbers of an image's users and groups, for `--chown` and `USER`.

use std::io::{self, Read};
use std::path::PathBuf;

use crate::image::error::failure;
use crate::record::Failure;
use crate::{sandbox, text};

const MAX_FILE: u64 = 4 << 20;

/// The user and the group of a file.
#[derive(Clone, Copy, Default)]
pub(super) struct Owner {
    pub uid: u32,
    pub gid: u32,
}

impl Owner {
    /// Reads `user` or `user:group`, each a name or a number. Without a group, a name has its
    /// own, and a number stands for both.
    pub fn resolve(written: &str, layers: &[PathBuf]) -> Result<Self, Failure> {
        let (user, group) = written.split_once(':').unwrap_or((written, ""));
        let Self { uid, gid } = match (user, user.parse()) {
            ("root" | "", _) => Self::default(),
            (_, Ok(id)) => Self { uid: id, gid: id },
            _ => numbers(user, "/etc/passwd", layers).map(|[uid, gid]| Self { uid, gid })?,
        };
        let gid = match (group, group.parse()) {
            ("", _) => gid,
            ("root", _) => 0,
            (_, Ok(id)) => id,
            _ => numbers::<1>(group, "/etc/group", layers)?[0],
        };
        Ok(Self { uid, gid })
    }
}

/// The numbers after the password in the line for `name`.
fn numbers<const N: usize>(
    name: &str,
    file: &str,
    layers: &[PathBuf],
) -> Result<[u32; N], Failure> {
    let content = sandbox::pack(layers, file, |tar| {
        let mut tar = tar::Archive::new(tar);
        let mut bytes = Vec::new();
        let first = tar.entries()?.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        first.take(MAX_FILE).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    })?;
    let found = content.unwrap_or_default().lines().find_map(|line| {
        let fields = line.strip_prefix(name)?.strip_prefix(':')?.split(':').skip(1).take(N);
        fields.map(|field| field.parse().ok()).collect::<Option<Vec<u32>>>()?.try_into().ok()
    });
    found.ok_or_else(|| {
        let name = text::one_line(name, 40);
        failure(format!(
            "the image's {file} has no `{name}`; add it in an earlier step, or give a number"
        ))
    })
}
