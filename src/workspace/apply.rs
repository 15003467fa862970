//! Applies a patch in memory to the files that it names.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use diffy::binary::BinaryPatch;
use diffy::patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchKind, PatchSet};
use regex::bytes::Regex;

use super::folder::{self, FileKind, FileStat, Folder};
use super::{binary, limits};
use crate::problem::Problem;
use crate::text;

/// The maximum size of a patch, and of all the files that it produces together.
pub const LIMIT: u64 = 256 << 20;

/// One version of a file or symlink: its mode, and its bytes or target.
#[derive(Clone)]
pub struct Version {
    pub is_link: bool,
    pub mode: u32,
    pub content: Vec<u8>,
}

impl Version {
    /// Writes this version in the place of whatever has this name.
    pub fn write(&self, folder: &Folder, name: &OsStr) -> io::Result<()> {
        match self.is_link {
            true => folder.create_link(name, OsStr::from_bytes(&self.content)),
            false => folder.write(name, self.mode, &self.content),
        }
    }

    pub fn new(stat: &FileStat, content: Vec<u8>) -> Self {
        Self { is_link: stat.kind == FileKind::Link, mode: stat.mode, content }
    }
}

/// The new version of each path that a patch touches, or `None` where it deletes the path.
pub type Patched = BTreeMap<PathBuf, Option<Version>>;

/// A function that looks up a path in the tree that a patch was made for. It returns `None` for a
/// folder or a missing path.
pub type Base<'a> = &'a dyn Fn(&Path) -> io::Result<Option<Version>>;

pub fn apply(file: &Path, base: Base<'_>) -> Result<Patched, Problem> {
    read(file).and_then(|patch| apply_bytes(&patch, base)).map_err(|why| Problem::new(file, why))
}

/// As [`apply`], for a patch in memory. `Err` completes a sentence about the patch.
pub fn apply_bytes(patch: &[u8], base: Base<'_>) -> Result<Patched, String> {
    let mut tree = PatchedTree { base, patched: Patched::new(), remaining: LIMIT };
    for_each_change(patch, |change| tree.change(change))?;
    Ok(tree.patched)
}

/// The paths that a patch writes or removes.
pub fn changed_paths(file: &Path) -> Result<Vec<PathBuf>, Problem> {
    let mut paths = Vec::new();
    let add = |change: &FilePatch<'_, [u8]>| {
        match change.operation() {
            FileOperation::Create(path)
            | FileOperation::Delete(path)
            | FileOperation::Modify { modified: path, .. } => {
                paths.push(workspace_path(unprefixed(path))?);
            }
            FileOperation::Copy { to, .. } => paths.push(workspace_path(to)?),
            FileOperation::Rename { from, to } => {
                paths.extend([workspace_path(from)?, workspace_path(to)?]);
            }
        }
        Ok(())
    };
    let listed = read(file).and_then(|patch| for_each_change(&patch, add));
    listed.map(|()| paths).map_err(|why| Problem::new(file, why))
}

fn read(file: &Path) -> Result<Vec<u8>, String> {
    let patch = File::open(file).and_then(|file| folder::read_whole(file, LIMIT));
    patch.map(normalize).map_err(|error| format!("cannot be read: {error}"))
}

fn for_each_change(
    patch: &[u8],
    mut visit: impl FnMut(&FilePatch<'_, [u8]>) -> Result<(), String>,
) -> Result<(), String> {
    if patch.starts_with(b"\xff\xfe") || patch.starts_with(b"\xfe\xff") {
        return Err("is saved as UTF-16; write it with `git diff --output=FILE`".into());
    }
    if patch.trim_ascii().is_empty() {
        return Ok(());
    }
    let (patch, format) = match lines(patch).any(|line| line.starts_with(b"diff --git ")) {
        true => (Cow::Borrowed(patch), ParseOptions::gitdiff()),
        false => (from_plain_diff(patch)?.into(), ParseOptions::unidiff()),
    };
    for change in PatchSet::parse_bytes(&patch, format) {
        let change = change
            .map_err(|error| format!("is not a patch as `git diff --binary` writes it: {error}"))?;
        visit(&change)?;
    }
    Ok(())
}

/// Names `/dev/null` where `diff -N` gives a missing file the time 0, in any time zone. Fails if
/// `diff` has left out a file, other than git's own or a cache.
fn from_plain_diff(patch: &[u8]) -> Result<Vec<u8>, String> {
    let regex = |pattern: &str| Regex::new(&format!("(?m-u){pattern}")).expect("a fixed pattern");
    let left_out = regex("^(Only in .*: .*|Binary files .* differ)$");
    let is_needless = regex(r"[ /](\.git|\.venv|\.\w+_cache|__pycache__|node_modules)\b");
    if let Some(line) = left_out.find_iter(patch).find(|it| !is_needless.is_match(it.as_bytes())) {
        let line = text::one_line(&String::from_utf8_lossy(line.as_bytes()), 200);
        return Err(format!(
            "lacks a file (`{line}`); make it with `diff -ruN` or `git diff --binary`, or delete \
             that line"
        ));
    }
    let at_zero = r".*\t.*\b19(?:69|70)\b.*";
    let created = regex(&format!(r"^--- {at_zero}\n(\+\+\+ .*\n@@ -0,0 )"));
    let deleted = regex(&format!(r"^(--- .*\n)\+\+\+ {at_zero}\n(@@ \S+ \+0,0 )"));
    let patch = created.replace_all(patch, b"--- /dev/null\n$1");
    Ok(deleted.replace_all(&patch, b"$1+++ /dev/null\n$2").into_owned())
}

/// Undoes the changes that editors and checkouts make to a patch. CRLF in the header means that the
/// whole patch was converted. Elsewhere, CRLF is part of the patched files.
fn normalize(mut patch: Vec<u8>) -> Vec<u8> {
    if patch.starts_with("\u{feff}".as_bytes()) {
        patch.drain(..3);
    }
    let is_header = |line: &&[u8]| line.starts_with(b"diff ") || line.starts_with(b"--- ");
    if lines(&patch).find(is_header).is_some_and(|line| line.ends_with(b"\r\n")) {
        patch = with_endings(&patch, b"\n");
    }
    if !patch.ends_with(b"\n") {
        patch.push(b'\n');
    }
    patch
}

/// The base tree with the changes that have been applied so far.
struct PatchedTree<'a> {
    base: Base<'a>,
    patched: Patched,
    remaining: u64,
}

impl PatchedTree<'_> {
    fn change(&mut self, change: &FilePatch<'_, [u8]>) -> Result<(), String> {
        if [change.old_mode(), change.new_mode()].contains(&Some(&FileMode::Gitlink)) {
            return Ok(());
        }
        // Renames and copies name their paths with no `a/` and `b/`, and always start from the base.
        let (path, old) = match change.operation() {
            FileOperation::Create(path) => (workspace_path(unprefixed(path))?, None),
            FileOperation::Delete(path) | FileOperation::Modify { modified: path, .. } => {
                let path = workspace_path(unprefixed(path))?;
                let old = self.patched.get(&path).cloned().flatten();
                let old = old.map_or_else(|| self.original(&path), Ok)?;
                (path, Some(old))
            }
            FileOperation::Copy { from, to } => {
                (workspace_path(to)?, Some(self.original(&workspace_path(from)?)?))
            }
            FileOperation::Rename { from, to } => {
                let from = workspace_path(from)?;
                let old = self.original(&from)?;
                self.patched.entry(from).or_insert(None);
                (workspace_path(to)?, Some(old))
            }
        };
        let mut version =
            old.unwrap_or(Version { is_link: false, mode: 0o644, content: Vec::new() });
        if change.operation().is_delete() && change.patch().is_binary() {
            version.content.clear();
        } else {
            version.content = patched(&version.content, change.patch(), self.remaining)
                .map_err(|why| format!("does not fit {}: {why}", path.display()))?;
        }
        self.remaining = (self.remaining.checked_sub(version.content.len() as u64))
            .ok_or_else(|| format!("gives more than {} of files", text::size(LIMIT)))?;
        if let Some(mode) = change.new_mode() {
            version.is_link = *mode == FileMode::Symlink;
            version.mode = if *mode == FileMode::Executable { 0o755 } else { 0o644 };
        }
        self.patched.insert(path, (!change.operation().is_delete()).then_some(version));
        Ok(())
    }

    fn original(&self, path: &Path) -> Result<Version, String> {
        let name = path.display();
        (self.base)(path).map_err(|error| format!("needs {name}: {error}"))?.ok_or_else(|| {
            format!(
                "changes {name}, which the workspace lacks; make the patch from the starting state"
            )
        })
    }
}

fn patched(old: &[u8], change: &PatchKind<'_, [u8]>, limit: u64) -> Result<Vec<u8>, String> {
    match change {
        PatchKind::Text(hunks) => diffy::apply_bytes(old, hunks)
            .or_else(|error| {
                // A checkout with CRLF endings, and a patch without them.
                let new =
                    diffy::apply_bytes(&with_endings(old, b"\n"), hunks).map_err(|_| error)?;
                Ok(with_endings(&new, b"\r\n"))
            })
            .map_err(|error: diffy::ApplyError| {
                format!("{error}; make the patch from the starting state")
            }),
        PatchKind::Binary(BinaryPatch::Full { forward, .. }) => binary::apply(forward, old, limit)
            .ok_or_else(|| "the binary data is damaged, too large or for another version".into()),
        PatchKind::Binary(BinaryPatch::Marker) => {
            Err("it only says that the file differs; make it with `git diff --binary`".into())
        }
    }
}

fn unprefixed(path: &[u8]) -> &[u8] {
    memchr::memchr(b'/', path).map_or(path, |slash| &path[slash + 1..])
}

/// Checks that a path named by a patch stays in the workspace and out of `.git`.
fn workspace_path(path: &[u8]) -> Result<PathBuf, String> {
    let stated = Path::new(OsStr::from_bytes(path));
    let plain: PathBuf = stated.components().filter(|part| *part != Component::CurDir).collect();
    let is_plain = |part| matches!(part, Component::Normal(name) if name != ".git");
    if plain.file_name().is_none()
        || !plain.components().all(is_plain)
        || limits::is_too_deep(&plain)
    {
        return Err(format!("names {}, which is not a path in the workspace", stated.display()));
    }
    Ok(plain)
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn with_endings(text: &[u8], ending: &[u8]) -> Vec<u8> {
    let mut converted = Vec::with_capacity(text.len());
    for line in lines(text) {
        let bare = line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n"));
        converted.extend_from_slice(bare.unwrap_or(line));
        converted.extend_from_slice(bare.map_or(&[], |_| ending));
    }
    converted
}
