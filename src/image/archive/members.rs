//! Reading the files of a tar in any order, without unpacking it.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::image::compression::{Compression, decompress};
use crate::image::error::failure;
use crate::image::manifest::MAX_STORED;
use crate::image::options::ImageOptions;
use crate::image::paths;
use crate::record::Failure;
use crate::text;

pub(super) const HOW_TO_SAVE: &str = "make one with `docker save -o image.tar NAME`";
const MAX_MEMBERS: usize = 10_000;
/// The limit for the headers of one member, which the `tar` crate reads into memory.
const MAX_HEADERS: u64 = 16 << 10;

/// An uncompressed tar, and where each file is in it.
pub(super) struct Archive {
    file: File,
    members: HashMap<String, Range<u64>>,
}

impl Archive {
    pub fn open(file: File, options: &ImageOptions) -> Result<Self, Failure> {
        let mut start = [0; 16];
        file.read_at(&mut start, 0).map_err(failure)?;
        if start.starts_with(b"version https://") {
            return Err(failure("it is a pointer of Git LFS; run `git lfs pull`"));
        }
        let archive = if Compression::of(&start) == Compression::None {
            Self { members: list(&file).map_err(damaged)?, file }
        } else {
            let copy = options.temporary_file()?;
            let source = options.interruptible(decompress(file).map_err(damaged)?);
            let members = list(Copying { source, copy: &copy }).map_err(damaged)?;
            Self { file: copy, members }
        };
        let size = archive.file.metadata().map_err(failure)?.len();
        if archive.members.values().any(|range| range.end > size) {
            return Err(failure("it is cut short; copy it or save it again"));
        }
        Ok(archive)
    }

    pub fn has(&self, name: &str) -> bool {
        self.members.contains_key(name)
    }

    /// Reads the file with this path or digest. The reader works until the next call.
    pub fn reader(&self, name: &str) -> Result<io::Take<&File>, Failure> {
        let by_digest = || self.members.get(&format!("blobs/{}", name.replace(':', "/")));
        let Some(range) = self.members.get(&paths::relative(name)).or_else(by_digest) else {
            return Err(failure(format!("{} is missing from it", text::one_line(name, 100))));
        };
        (&self.file).seek(SeekFrom::Start(range.start)).map_err(failure)?;
        Ok((&self.file).take(range.end - range.start))
    }
}

fn damaged(error: io::Error) -> Failure {
    error.downcast().unwrap_or_else(|error| {
        let error = text::one_line(&error.to_string(), 100);
        failure(format!("it is damaged, or is not a tar ({error}); {HOW_TO_SAVE}"))
    })
}

/// Reads nothing but the headers. A link counts as its target.
fn list(source: impl Read + Seek) -> io::Result<HashMap<String, Range<u64>>> {
    let allowance = Cell::new(MAX_HEADERS);
    let mut tar = tar::Archive::new(Limited { source, allowance: &allowance });
    let mut members = HashMap::new();
    let mut links = Vec::new();
    for (index, member) in tar.entries_with_seek()?.enumerate() {
        let member = member?;
        allowance.set(MAX_HEADERS);
        let start = member.raw_file_position();
        let end = start.saturating_add(member.size());
        if index >= MAX_MEMBERS || end > MAX_STORED {
            let size = text::size(MAX_STORED);
            let message = format!("it is over the limit of {size} or of {MAX_MEMBERS} files");
            return Err(io::Error::other(failure(message)));
        }
        let name = paths::relative(&String::from_utf8_lossy(&member.path_bytes()));
        let kind = member.header().entry_type();
        if kind.is_file() {
            members.insert(name, start..end);
        } else if let Some(target) = member.link_name_bytes() {
            let folder = if kind.is_symlink() { format!("{name}/..") } else { String::new() };
            let target = paths::absolute(&folder, &String::from_utf8_lossy(&target));
            links.push((name, paths::relative(&target)));
        }
    }
    for (name, target) in links {
        members.extend(members.get(&target).cloned().map(|range| (name, range)));
    }
    Ok(members)
}

/// A file of which only so many bytes may be read, and any number skipped.
struct Limited<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(length)
    }
}

impl<R: Seek> Seek for Limited<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.source.seek(to)
    }
}

/// A stream that is written to a file as it is read or skipped.
struct Copying<'a, R> {
    source: R,
    copy: &'a File,
}

impl<R: Read> Read for Copying<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.copy.write_all(&buffer[..length]).map_err(|error| {
            io::Error::other(Failure::io("write", "a copy of it in the cache".as_ref(), &error))
        })?;
        Ok(length)
    }
}

impl<R: Read> Seek for Copying<'_, R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Current(length @ 0..) = to else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        io::copy(&mut self.by_ref().take(length.unsigned_abs()), &mut io::sink())?;
        self.copy.stream_position()
    }
}
