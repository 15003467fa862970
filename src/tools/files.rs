//! All file access of the tools. Names are resolved here, but only the workspace's handle opens
//! them, so a symlink swapped in meanwhile cannot lead out.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, FileType, OpenOptions, OpenOptionsExt};
use tokio_util::sync::CancellationToken;

use crate::policy::{absolute, below};
use crate::sandbox::WORKSPACE;
use crate::workspace::Workspace;

const MAX_LINKS: usize = 40;

/// The tools' access to files, confined to the workspace.
pub struct Files<'a> {
    pub workspace: &'a Workspace,
    pub read_only: &'a [PathBuf],
    /// The workspace's path in an image.
    pub workdir: Option<&'a str>,
}

/// A path in the workspace, which need not exist.
pub struct ResolvedPath {
    /// The path as the call spelled it.
    pub name: String,
    /// Under `/workspace`, with no symlink in it.
    pub absolute: String,
}

impl ResolvedPath {
    /// The path relative to the workspace, which is empty for the workspace itself.
    pub fn relative(&self) -> &Path {
        Path::new(below(WORKSPACE, &self.absolute).unwrap_or_default())
    }

    /// Describes an I/O error on this path for the model.
    pub fn describe_error(&self, error: &io::Error) -> String {
        let name = &self.name;
        match error.kind() {
            ErrorKind::NotFound => format!("{name} does not exist."),
            ErrorKind::IsADirectory => format!("{name} is a folder, not a file."),
            ErrorKind::NotADirectory => format!("{name}: a file stands where a folder must be."),
            _ if error.raw_os_error() == Some(libc::ELOOP) => format!("{name} is a symlink loop."),
            _ => format!("{name}: {error}."),
        }
    }
}

impl Files<'_> {
    fn dir(&self) -> &Dir {
        self.workspace.dir()
    }

    /// Follows the symlinks of the workspace in an absolute path, as far as it exists.
    pub fn resolve(&self, path: &str) -> String {
        let names = |path: &str| path.rsplit('/').map(str::to_owned).collect::<Vec<_>>();
        let mut ahead = names(&self.as_workspace(path));
        let mut resolved = String::new();
        let mut links = 0;
        // How much of `resolved` names something that is not there.
        let mut missing = None;
        while let Some(name) = ahead.pop() {
            let parent = resolved.len();
            match name.as_str() {
                "" | "." => continue,
                ".." => resolved.truncate(resolved.rfind('/').unwrap_or(0)),
                name => resolved.extend(["/", name]),
            }
            missing = missing.filter(|length| *length <= resolved.len());
            let may_be_link = name != ".." && missing.is_none() && links < MAX_LINKS;
            let inside = below(WORKSPACE, &resolved).filter(|it| may_be_link && !it.is_empty());
            match inside.map(|inside| self.dir().read_link_contents(inside)) {
                Some(Ok(link)) => {
                    // A name that is not UTF-8 cannot be followed, so it counts as leading out.
                    let link = link.to_str().unwrap_or("/?");
                    links += 1;
                    resolved.truncate(if link.starts_with('/') { 0 } else { parent });
                    ahead.extend(names(&self.as_workspace(link)));
                }
                Some(Err(error)) if error.kind() != ErrorKind::InvalidInput => {
                    missing = Some(resolved.len());
                }
                _ => {}
            }
        }
        if resolved.is_empty() { "/".to_owned() } else { resolved }
    }

    /// Rewrites the workspace's path on the host or in an image to `/workspace`.
    fn as_workspace(&self, path: &str) -> String {
        let host = self
            .workdir
            .or(self.workspace.path().to_str())
            .filter(|_| below(WORKSPACE, path).is_none());
        match host.and_then(|host| below(host, path)) {
            Some(rest) if path.starts_with('/') => format!("{WORKSPACE}/{rest}"),
            _ => path.to_owned(),
        }
    }

    /// A relative `name` starts at the workspace, wherever the shell is.
    pub fn locate(&self, name: &str) -> Result<ResolvedPath, String> {
        let absolute = self.resolve(&absolute(name));
        match below(WORKSPACE, &absolute) {
            Some(_) => Ok(ResolvedPath { name: name.to_owned(), absolute }),
            None => Err(format!("{name} leads outside the workspace.")),
        }
    }

    pub fn locate_writable(&self, name: &str) -> Result<ResolvedPath, String> {
        let target = self.locate(name)?;
        let holds_target = |path: &&PathBuf| {
            let resolved = self.resolve(&absolute(&path.to_string_lossy()));
            below(&resolved, &target.absolute).is_some()
        };
        match self.read_only.iter().find(holds_target) {
            Some(path) => {
                Err(format!("{name} cannot be changed: {} is read-only.", path.display()))
            }
            None if name.ends_with('/') => Err(format!("{name} names a folder, not a file.")),
            None => Ok(target),
        }
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        self.dir().is_dir(or_root(path))
    }

    /// Opens a regular file, and never waits for a FIFO or a device.
    pub fn open(&self, path: &Path) -> io::Result<(File, Metadata)> {
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
        let file = self.dir().open_with(or_root(path), &options)?.into_std();
        match file.metadata()? {
            metadata if metadata.is_file() => Ok((file, metadata)),
            metadata if metadata.is_dir() => Err(ErrorKind::IsADirectory.into()),
            _ => Err(io::Error::other("not a regular file")),
        }
    }

    /// The entries of a folder, sorted by name.
    pub fn entries(&self, folder: &Path) -> io::Result<Vec<(OsString, FileType)>> {
        let mut entries = Vec::new();
        for entry in self.dir().read_dir(or_root(folder))? {
            let entry = entry?;
            let kind = match entry.file_type()? {
                kind if kind == FileType::unknown() => entry.metadata()?.file_type(),
                kind => kind,
            };
            entries.push((entry.file_name(), kind));
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    /// Writes a file atomically. `old` is the metadata of the file that it replaces.
    pub fn write(&self, path: &Path, content: &[u8], old: Option<&Metadata>) -> io::Result<()> {
        let name = path.file_name().ok_or(ErrorKind::IsADirectory)?;
        let parent = or_root(path.parent().unwrap_or(path));
        if old.is_none() {
            self.dir().create_dir_all(parent)?;
        }
        let folder = self.dir().open_dir(parent)?;
        let temporary = format!(".nano-{:016x}.tmp", fastrand::u64(..));
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(if old.is_some() { 0o600 } else { 0o666 });
        let mut file = folder.open_with(&temporary, &options)?.into_std();
        let mut finish = || {
            file.write_all(content)?;
            if let Some(old) = old {
                // Only root may give a file away; anyone else becomes its owner, as in an editor.
                let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
                file.set_permissions(old.permissions())?;
            }
            folder.rename(&temporary, &folder, name)
        };
        finish().inspect_err(|_| drop(folder.remove_file(&temporary)))
    }
}

fn or_root(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

/// A file that stops being readable once the trial is told to end.
pub struct Cancellable<'a>(pub File, pub &'a CancellationToken);

impl Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Err(io::Error::other("stopped")) } else { self.0.read(buffer) }
    }
}
