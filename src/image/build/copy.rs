//! Where `COPY` puts each file, and with which owner and mode.
//!
//! The files go into a tar, which the sandbox applies. So nothing here writes into an image.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Dir;
use tar::{EntryType, Header};

use super::accounts::Owner;
use crate::image::dockerfile::CopyStep;
use crate::image::error::failure;
use crate::image::options::ImageOptions;
use crate::record::Failure;
use crate::sandbox::{self, RootFs};

/// One file, folder or symlink that is copied.
pub(super) struct Item<'a> {
    /// The source that the step names, after its wildcards are resolved.
    pub source: &'a Path,
    /// Relative to `source`, and empty for that itself.
    pub path: &'a Path,
    /// Has the type, size, mode, owner and time.
    pub header: Header,
    pub link: Option<&'a Path>,
}

/// The layer of a `COPY` that is under way.
pub(super) struct CopyLayer<'a> {
    root: &'a RootFs,
    step: &'a CopyStep,
    options: &'a ImageOptions<'a>,
    tar: tar::Builder<BufWriter<File>>,
    owner: Option<Owner>,
    /// Relative to the root.
    destination: &'a Path,
    found: Found,
    /// The folders above the destination that must be made, innermost first.
    missing_parents: Vec<&'a Path>,
}

/// What is at the destination.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    Nothing,
    Folder,
    File,
    /// A file that this step has copied.
    CopiedFile,
}

/// A header for something that is made now, and belongs to root.
pub(super) fn new_header(kind: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs());
    header
}

/// Makes a folder and those above it, as far as they are missing.
pub(super) fn make_folder(
    root: &RootFs,
    path: &str,
    owner: Option<&str>,
    options: &ImageOptions,
) -> Result<(), Failure> {
    let step = CopyStep {
        destination: path.to_owned(),
        owner: owner.map(str::to_owned),
        ..CopyStep::default()
    };
    let mut layer = CopyLayer::start(root, &step, options)?;
    layer.make_destination().map_err(failure)?;
    layer.finish()
}

impl<'a> CopyLayer<'a> {
    pub fn start(
        root: &'a RootFs,
        step: &'a CopyStep,
        options: &'a ImageOptions<'a>,
    ) -> Result<Self, Failure> {
        let destination = Path::new(step.destination.trim_start_matches('/'));
        let found = look_at(&root.layers, destination)?;
        let mut missing_parents = Vec::new();
        for parent in destination.ancestors().skip(1).filter(|_| found == Found::Nothing) {
            if look_at(&root.layers, parent)? != Found::Nothing {
                break;
            }
            missing_parents.push(parent);
        }
        let owner = step.owner.as_ref().map(|it| Owner::resolve(it, &root.layers)).transpose()?;
        let tar = tar::Builder::new(BufWriter::new(options.temporary_file()?));
        Ok(Self { root, step, options, tar, owner, destination, found, missing_parents })
    }

    /// A source that is a folder gives its content. One that is a file keeps its name, unless the
    /// destination is a file's name.
    pub fn add(&mut self, item: Item, content: impl Read) -> io::Result<()> {
        let Item { source, path, mut header, link } = item;
        let is_folder = header.entry_type().is_dir();
        let target = if !path.as_os_str().is_empty() {
            self.destination.join(path)
        } else if is_folder {
            return self.make_destination();
        } else {
            self.place_file(source)?
        };
        // A folder's entry would replace a symlink, such as `/bin`. Its files go through it.
        if is_folder && is_symlink(&self.root.layers, &target) {
            return Ok(());
        }
        if let Some(mode) = self.step.mode {
            header.set_mode(mode);
        }
        self.append(header, &target, link, content)
    }

    /// Adds the heredocs, and applies all to the image.
    pub fn finish(mut self) -> Result<(), Failure> {
        for (name, text) in &self.step.texts {
            let header = new_header(EntryType::Regular, 0o644, text.len() as u64);
            let item = Item { source: name.as_ref(), path: "".as_ref(), header, link: None };
            self.add(item, text.as_bytes()).map_err(failure)?;
        }
        let file = self.tar.into_inner().and_then(|writer| {
            let mut file = writer.into_inner()?;
            file.rewind().map(|()| file)
        });
        let file = file.map_err(|error| Failure::io("write", &self.root.top, &error))?;
        sandbox::unpack(self.root, &mut self.options.interruptible(file)).map(drop)
    }

    fn place_file(&mut self, source: &Path) -> io::Result<PathBuf> {
        if self.step.into_folder || self.found == Found::Folder {
            self.make_destination()?;
            return Ok(self.destination.join(source.file_name().unwrap_or_default()));
        }
        if self.found == Found::CopiedFile {
            return Err(io::Error::other("with several sources, the destination must end with /"));
        }
        self.found = Found::CopiedFile;
        self.make_missing_folders().map(|()| self.destination.to_owned())
    }

    fn make_destination(&mut self) -> io::Result<()> {
        match std::mem::replace(&mut self.found, Found::Folder) {
            Found::Folder => Ok(()),
            Found::Nothing => {
                self.missing_parents.insert(0, self.destination);
                self.make_missing_folders()
            }
            Found::File | Found::CopiedFile => {
                Err(io::Error::other(format!("{} is a file, not a folder", self.step.destination)))
            }
        }
    }

    fn make_missing_folders(&mut self) -> io::Result<()> {
        while let Some(folder) = self.missing_parents.pop() {
            self.append(new_header(EntryType::Directory, 0o755, 0), folder, None, io::empty())?;
        }
        Ok(())
    }

    fn append(
        &mut self,
        mut header: Header,
        path: &Path,
        link: Option<&Path>,
        content: impl Read,
    ) -> io::Result<()> {
        if let Some(Owner { uid, gid }) = self.owner {
            header.set_uid(uid.into());
            header.set_gid(gid.into());
        }
        match link {
            Some(target) => self.tar.append_link(&mut header, path, target),
            None => self.tar.append_data(&mut header, path, self.options.interruptible(content)),
        }
    }
}

/// Follows symlinks, within the image.
fn look_at(layers: &[PathBuf], path: &Path) -> Result<Found, Failure> {
    if path.as_os_str().is_empty() {
        return Ok(Found::Folder);
    }
    let found = sandbox::pack(layers, &format!("/{}", path.display()), |tar| {
        let mut tar = tar::Archive::new(tar);
        let first = tar.entries()?.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        Ok(if first.header().entry_type().is_dir() { Found::Folder } else { Found::File })
    })?;
    Ok(found.unwrap_or(Found::Nothing))
}

/// Whether the highest layer that has `path` has a symlink there.
fn is_symlink(layers: &[PathBuf], path: &Path) -> bool {
    let found = layers.iter().rev().find_map(|layer| {
        let files = Dir::open_ambient_dir(RootFs::files_of(layer), cap_std::ambient_authority());
        files.ok()?.symlink_metadata(path).ok()
    });
    found.is_some_and(|metadata| metadata.is_symlink())
}
