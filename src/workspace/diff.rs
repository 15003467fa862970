//! Writing changes as a patch that `git apply` takes, within limits on time and size.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use super::binary;
use super::entry::TreeEntry;
use super::folder::{FileKind, FileStat};
use super::messages::label;
use crate::text;

pub const FILE_LIMIT: u64 = 4 << 20;
const PATCH_LIMIT: usize = 32 << 20;
const MAX_PATHS: usize = 10_000;
/// Beyond this many lines, or `TIME_TO_COMPARE` for the whole patch, hunks are correct but not
/// minimal.
const MAX_LINES_COMPARED: usize = 100_000;
const TIME_TO_COMPARE: Duration = Duration::from_secs(2);
const CONTEXT: usize = 3;

/// The old or the new version of a changed file.
pub struct Side {
    mode: u32,
    /// `None` for a special file or one that is too large for a patch.
    content: Option<Vec<u8>>,
}

impl Side {
    pub fn of(entry: &TreeEntry) -> io::Result<Self> {
        Self::read(&entry.stat, || entry.content(FILE_LIMIT))
    }

    pub fn read(
        stat: &FileStat,
        content: impl FnOnce() -> io::Result<Vec<u8>>,
    ) -> io::Result<Self> {
        let fits = stat.kind != FileKind::Special && stat.size <= FILE_LIMIT;
        Ok(Self { mode: git_mode(stat), content: fits.then(content).transpose()? })
    }
}

/// A list of changed paths and their patch, built one file at a time.
#[derive(Default)]
pub struct Diff {
    paths: Vec<String>,
    patch: Vec<u8>,
    /// Paths that are listed as changed but are not in the patch.
    left_out: Vec<String>,
    unlisted: usize,
    is_patch_full: bool,
    time_spent: Duration,
}

impl Diff {
    pub fn is_full(&self) -> bool {
        self.paths.len() >= MAX_PATHS
    }

    /// `sides` gives the old and the new version, and is called only if there is room for them.
    pub fn add(
        &mut self,
        path: &Path,
        sides: impl FnOnce() -> io::Result<(Option<Side>, Option<Side>)>,
    ) -> io::Result<()> {
        if self.is_full() {
            self.unlisted += 1;
            return Ok(());
        }
        self.paths.push(label(path));
        let before = self.patch.len();
        let began = Instant::now();
        let mut is_written = !self.is_patch_full && {
            let (old, new) = sides()?;
            let deadline = began + TIME_TO_COMPARE.saturating_sub(self.time_spent);
            write_file(&mut self.patch, path, old.as_ref(), new.as_ref(), deadline)?
        };
        self.time_spent += began.elapsed();
        if self.patch.len() > PATCH_LIMIT {
            self.patch.truncate(before);
            self.is_patch_full = true;
            is_written = false;
        }
        if !is_written {
            self.left_out.push(label(path));
        }
        Ok(())
    }

    /// The sorted paths and the patch. `name` is what the warnings call the patch.
    pub fn finish(mut self, name: &str, warnings: &mut Vec<String>) -> (Vec<String>, Vec<u8>) {
        if let Some(first) = self.left_out.first() {
            warnings.push(format!(
                "{name} leaves out {}, first {first}: it holds no special file, none over {}, and {} in all",
                text::count(self.left_out.len(), "file"),
                text::size(FILE_LIMIT),
                text::size(PATCH_LIMIT as u64),
            ));
        }
        if self.unlisted > 0 {
            let rest = text::count(self.unlisted, "more file");
            warnings.push(format!("{name} and its list stop at {MAX_PATHS} files, before {rest}"));
        }
        self.paths.sort();
        self.paths.dedup();
        (self.paths, self.patch)
    }
}

pub fn git_mode(stat: &FileStat) -> u32 {
    match stat.kind {
        FileKind::Link => 0o120_000,
        _ if stat.mode & 0o100 != 0 => 0o100_755,
        _ => 0o100_644,
    }
}

/// A path as git writes it, in C quotes where need be.
pub fn quote(prefix: &str, path: &Path) -> String {
    let mut quoted = prefix.to_owned();
    for &byte in path.as_os_str().as_bytes() {
        let _ = match byte {
            b'"' | b'\\' => write!(quoted, "\\{}", byte as char),
            b' '..=b'~' => write!(quoted, "{}", byte as char),
            _ => write!(quoted, "\\{byte:03o}"),
        };
    }
    if quoted.contains('\\') || quoted.ends_with(' ') { format!("\"{quoted}\"") } else { quoted }
}

/// Writes one file's patch. If a side has no content, it writes nothing and returns false.
fn write_file(
    patch: &mut Vec<u8>,
    path: &Path,
    old: Option<&Side>,
    new: Option<&Side>,
    deadline: Instant,
) -> io::Result<bool> {
    fn content(side: Option<&Side>) -> Option<&[u8]> {
        side.map_or(Some(&[]), |side| side.content.as_deref())
    }
    let Some(before) = content(old) else { return Ok(false) };
    let Some(after) = content(new) else { return Ok(false) };
    let modes = match (old.map(|side| side.mode), new.map(|side| side.mode)) {
        (None, Some(mode)) => format!("new file mode {mode:o}\n"),
        (Some(mode), None) => format!("deleted file mode {mode:o}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old:o}\nnew mode {new:o}\n"),
        // Only mode bits that git does not know have changed.
        _ if before == after => return Ok(true),
        _ => String::new(),
    };
    let a = quote("a/", path);
    let b = quote("b/", path);
    write!(patch, "diff --git {a} {b}\n{modes}")?;
    if before == after {
        return Ok(true);
    }
    if before.contains(&0) || after.contains(&0) {
        binary::write(patch, old.and(Some(before)), new.and(Some(after)))?;
        return Ok(true);
    }
    for (marker, name, side) in [("---", a, old), ("+++", b, new)] {
        let name = side.map_or("/dev/null", |_| &name);
        // The tab tells GNU patch where a name with spaces ends.
        let end = if name.contains(' ') && !name.starts_with('"') { "\t" } else { "" };
        writeln!(patch, "{marker} {name}{end}")?;
    }
    write_hunks(patch, before, after, deadline)?;
    Ok(true)
}

fn write_hunks(patch: &mut Vec<u8>, old: &[u8], new: &[u8], deadline: Instant) -> io::Result<()> {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive(|&b| b == b'\n')));
    for hunk in similar::group_diff_ops(compare(&old, &new, deadline), CONTEXT) {
        let Some((first, last)) = hunk.first().zip(hunk.last()) else { continue };
        let span = |start: usize, end: usize| match end - start {
            0 => format!("{start},0"),
            1 => format!("{}", start + 1),
            length => format!("{},{length}", start + 1),
        };
        let removed = span(first.old_range().start, last.old_range().end);
        let added = span(first.new_range().start, last.new_range().end);
        writeln!(patch, "@@ -{removed} +{added} @@")?;
        for (tag, in_old, in_new) in hunk.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                write_lines(patch, b' ', &old[in_old]);
            } else {
                write_lines(patch, b'-', &old[in_old]);
                write_lines(patch, b'+', &new[in_new]);
            }
        }
    }
    Ok(())
}

fn compare(old: &[&[u8]], new: &[&[u8]], deadline: Instant) -> Vec<DiffOp> {
    let same = |(old, new): &(&&[u8], &&[u8])| old == new;
    let head = old.iter().zip(new).take_while(same).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(same).count();
    let old_len = old.len() - head - tail;
    let new_len = new.len() - head - tail;
    let middle = if old_len + new_len <= MAX_LINES_COMPARED && Instant::now() < deadline {
        let in_old = head..head + old_len;
        let in_new = head..head + new_len;
        similar::capture_diff_deadline(Algorithm::Myers, old, in_old, new, in_new, Some(deadline))
    } else {
        vec![DiffOp::Replace { old_index: head, old_len, new_index: head, new_len }]
    };
    // Each step is placed anew, since the positions that come with an insertion or a deletion
    // are reliable only on the side that it changes.
    let lengths =
        middle.iter().map(|step| (step.tag(), step.old_range().len(), step.new_range().len()));
    let equal = |len| [(DiffTag::Equal, len, len)];
    let mut steps = Vec::new();
    let mut old_index = 0;
    let mut new_index = 0;
    for (tag, old_len, new_len) in equal(head).into_iter().chain(lengths).chain(equal(tail)) {
        match (tag, steps.last_mut()) {
            _ if old_len + new_len == 0 => {}
            (DiffTag::Equal, Some(DiffOp::Equal { len, .. })) => *len += old_len,
            (DiffTag::Equal, _) => steps.push(DiffOp::Equal { old_index, new_index, len: old_len }),
            _ => steps.push(DiffOp::Replace { old_index, old_len, new_index, new_len }),
        }
        old_index += old_len;
        new_index += new_len;
    }
    steps
}

fn write_lines(patch: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) {
    for line in lines {
        patch.push(sign);
        patch.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            patch.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_quoted_as_git_reads_them() {
        for (path, expected) in
            [("x y", "a/x y"), ("x ", r#""a/x ""#), ("x\"", r#""a/x\"""#), ("é", r#""a/\303\251""#)]
        {
            assert_eq!(quote("a/", Path::new(path)), expected);
        }
    }
}
