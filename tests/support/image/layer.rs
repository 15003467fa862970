//! Layers, among them one of this host's own programs.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use tar::{EntryType, Header};

const PROGRAMS: &str =
    "sh bash cat chmod chown cp env id ln ls mkdir mv od readlink rm sleep stat touch";

/// A tar that is being written. Its names are not checked, so that they can be hostile.
#[derive(Default)]
pub struct Tar(Vec<u8>);

impl Tar {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds any entry. `change` can alter the header of a file with the mode 644.
    pub fn entry(mut self, path: &str, content: &[u8], change: impl FnOnce(&mut Header)) -> Self {
        let mut header = Header::new_gnu();
        if path.len() > 100 {
            self = self.entry("././@LongLink", path.as_bytes(), kind(EntryType::GNULongName));
        }
        let name = &path.as_bytes()[..path.len().min(100)];
        header.as_old_mut().name[..name.len()].copy_from_slice(name);
        header.set_entry_type(EntryType::Regular);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(1_700_000_000);
        header.set_size(content.len() as u64);
        change(&mut header);
        header.set_cksum();
        self.0.extend(header.as_bytes());
        self.0.extend(content);
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(path, content.as_ref(), |_| {})
    }

    pub fn program(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(path, content.as_ref(), |header| header.set_mode(0o755))
    }

    pub fn folder(self, path: &str, mode: u32) -> Self {
        self.entry(path, b"", |header| {
            header.set_entry_type(EntryType::Directory);
            header.set_mode(mode);
        })
    }

    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.link(EntryType::Symlink, path, target)
    }

    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.link(EntryType::Link, path, target)
    }

    fn link(mut self, link: EntryType, path: &str, target: &str) -> Self {
        if target.len() > 100 {
            self = self.entry("././@LongLink", target.as_bytes(), kind(EntryType::GNULongLink));
        }
        self.entry(path, b"", |header| {
            header.set_entry_type(link);
            header.set_link_name_literal(&target[..target.len().min(100)]).unwrap();
        })
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.0.extend([0; 1024]);
        self.0
    }
}

fn kind(kind: EntryType) -> impl FnOnce(&mut Header) {
    move |header| header.set_entry_type(kind)
}

/// How a layer is stored.
#[derive(Clone, Copy, Debug)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    pub fn apply(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::None => bytes.to_vec(),
            Self::Gzip => {
                let mut gzip = flate2::write::GzEncoder::new(vec![], flate2::Compression::fast());
                gzip.write_all(bytes).unwrap();
                gzip.finish().unwrap()
            }
            // Several frames and one to skip, as in a `zstd:chunked` layer.
            Self::Zstd => {
                let level = ruzstd::encoding::CompressionLevel::Fastest;
                let (first, second) = bytes.split_at(bytes.len() / 2);
                let frame = |part| ruzstd::encoding::compress_to_vec(part, level);
                let skipped = b"\x50\x2a\x4d\x18\x03\0\0\0abc".to_vec();
                [frame(first), skipped.clone(), frame(second), skipped].concat()
            }
        }
    }
}

/// A plain tar of the host's [`PROGRAMS`] in `/usr/bin`, with their libraries. `/bin` is a symlink.
/// Its users are `root`, and `app` (1000) in the group `staff` (50).
pub fn base_layer() -> &'static [u8] {
    static LAYER: OnceLock<Vec<u8>> = OnceLock::new();
    LAYER.get_or_init(|| {
        let folders = ["etc", "home", "home/app", "root", "usr", "usr/bin"];
        let mut tar = (folders.iter().fold(Tar::new(), |tar, path| tar.folder(path, 0o755)))
            .folder("tmp", 0o1777)
            .symlink("bin", "usr/bin")
            .file("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:50::/home/app:/bin/sh\n")
            .file("etc/group", "root:x:0:\nstaff:x:50:\n");
        let mut libraries = BTreeSet::new();
        for name in PROGRAMS.split(' ') {
            let places = ["/usr/bin", "/bin"].map(|folder| Path::new(folder).join(name));
            let Some(program) = places.iter().find(|path| path.exists()) else { continue };
            tar = tar.program(&format!("usr/bin/{name}"), std::fs::read(program).unwrap());
            let listed = Command::new("ldd").arg(program).output().unwrap().stdout;
            let listed = String::from_utf8(listed).unwrap();
            let paths = listed.split_whitespace().filter(|word| word.starts_with('/'));
            libraries.extend(paths.map(str::to_owned));
        }
        let add = |tar: Tar, path: &String| tar.program(&path[1..], std::fs::read(path).unwrap());
        libraries.iter().fold(tar, add).finish()
    })
}
