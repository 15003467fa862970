//! Work on an image's files that needs its ids. Each job is a child of the images' fork server.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::{self, Resource, Rlimit};
use serde::{Deserialize, Serialize};

use super::overlay::RootFs;
use super::tar_stream;
use crate::record::{Failure, FailureKind};
use crate::sandbox::Scratch;
use crate::sandbox::channel::Channel;
use crate::sandbox::fork_server::{self, ForkServerRequest};

/// A tar can declare a name of any length, which the reader keeps in memory.
const MAX_MEMORY: u64 = 1 << 30;
const BUFFER_BYTES: usize = 64 << 10;

/// One job. Those with a tar stream get a pipe for it.
#[derive(Serialize, Deserialize)]
pub(in crate::sandbox) enum FileJob {
    Unpack(RootFs),
    Pack(RootFs, String),
    Remove(PathBuf),
}

/// The bytes that a job unpacked, or `None` if there was nothing to pack.
type Reply = Result<Option<u64>, String>;

/// Applies a plain tar stream at `/`, with its whiteouts. Gives the bytes of its files.
pub fn unpack(root: &RootFs, tar: &mut dyn Read) -> Result<u64, Failure> {
    let run = || {
        let (reader, mut writer) = io::pipe()?;
        let job = start(FileJob::Unpack(root.clone()), Some(reader.as_fd()))?;
        drop(reader);
        let sent = io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, tar), &mut writer);
        drop(writer);
        let outcome = finish(&job);
        match sent {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe || outcome.is_ok() => {
                Err(error)
            }
            _ => outcome.map(Option::unwrap_or_default),
        }
    };
    run().map_err(|error| Failure::new(FailureKind::Image, format!("cannot unpack it: {error}")))
}

/// Gives `read` a tar stream of what is at `path`, or returns `None` if nothing is there.
///
/// The first entry is `.`, the path itself, and the others are relative to it.
pub fn pack<T>(
    layers: &[PathBuf],
    path: &str,
    read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
) -> Result<Option<T>, Failure> {
    let scratch = Scratch::new()?;
    let root = RootFs { layers: layers.to_vec(), top: scratch.path().to_owned() };
    let run = || {
        let (reader, writer) = io::pipe()?;
        let job = start(FileJob::Pack(root, path.to_owned()), Some(writer.as_fd()))?;
        drop(writer);
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, reader);
        let is_empty = io::BufRead::fill_buf(&mut reader)?.is_empty();
        let value = (!is_empty).then(|| read(&mut reader));
        drop(reader);
        finish(&job).and(value.transpose())
    };
    run().map_err(|error| {
        Failure::new(FailureKind::Image, format!("cannot read {path} in the image: {error}"))
    })
}

/// The bytes of the files in a layer, apart from those in folders that this user cannot read.
pub fn layer_size(layer: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(layer).into_iter().flatten();
    entries.filter_map(|entry| Some(entry.metadata().ok()?.len().next_multiple_of(4096))).sum()
}

/// Removes whatever is at `path`, even files that belong to an image's other accounts.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match crate::remove::tree(path) {
        Err(errno @ (Errno::ACCESS | Errno::PERM)) => {
            let job = start(FileJob::Remove(std::path::absolute(path)?), None);
            job.and_then(|job| finish(&job)).map(drop).or(Err(errno.into()))
        }
        outcome => Ok(outcome?),
    }
}

fn start(job: FileJob, stream: Option<BorrowedFd>) -> io::Result<Channel> {
    let (reply, far) = Channel::pair()?;
    let descriptors = Vec::from_iter(stream.into_iter().chain([far.as_fd()]));
    let (fork_server, _) = fork_server::for_images()?;
    fork_server.send_with(&ForkServerRequest::Files(job), &[], &descriptors)?;
    Ok(reply)
}

fn finish(job: &Channel) -> io::Result<Option<u64>> {
    let died = || format!("it needs more than {} of memory", crate::text::size(MAX_MEMORY));
    let reply = job.receive::<Reply>().map_or_else(|_| Err(died()), |packet| packet.message);
    reply.map_err(io::Error::other)
}

impl FileJob {
    /// Does the job in a child of the fork server, and replies.
    pub(in crate::sandbox) fn run(self, stream: Option<OwnedFd>, reply: &Channel) {
        process::umask(Mode::WGRP | Mode::WOTH);
        for (resource, limit) in [(Resource::Data, MAX_MEMORY), (Resource::Core, 0)] {
            let _ =
                process::setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) });
        }
        let outcome: Reply = self.work(stream.map(File::from)).map_err(|error| error.to_string());
        let _ = reply.send(&outcome);
    }

    fn work(self, stream: Option<File>) -> io::Result<Option<u64>> {
        let enter = |root: &RootFs| root.enter_staging().and_then(|()| root.enter(&[]));
        match (self, stream) {
            (Self::Remove(path), _) => Ok(crate::remove::tree(&path).map(|()| None)?),
            (_, None) => Err(Errno::MFILE.into()),
            (Self::Unpack(root), Some(tar)) => {
                enter(&root)?;
                tar_stream::apply(BufReader::with_capacity(BUFFER_BYTES, tar)).map(Some)
            }
            (Self::Pack(root, path), Some(out)) => {
                enter(&root)?;
                let Ok(path) = Path::new("/").join(path).canonicalize() else { return Ok(None) };
                match tar_stream::write(&path, BufWriter::with_capacity(BUFFER_BYTES, out)) {
                    // The reader has seen enough.
                    Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
                    _ => Ok(Some(0)),
                }
            }
        }
    }
}
