//! Decompressing and unpacking an image's layer.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::chroot;

use super::FOLDER;

const MAX_UNPACKED: u64 = 1 << 20;

/// The input is a stored layer, and then lines of `KIND PATH TARGET`, since a fuzzer rarely finds a
/// header with the right checksum.
pub fn run(input: &[u8]) {
    let mut tar = Vec::new();
    if let Ok(stream) = crate::image::decompress_for_fuzzing(input) {
        let _ = stream.take(MAX_UNPACKED).read_to_end(&mut tar);
    }
    unpack(&tar);
    unpack(&Vec::from_iter(input.split(|byte| *byte == b'\n').take(200).flat_map(entry)));
}

fn entry(line: &[u8]) -> Vec<u8> {
    let mut words = line.splitn(3, |byte| *byte == b' ');
    let [kind, path, target] = [(); 3].map(|()| words.next().unwrap_or_default());
    let mut header = tar::Header::new_gnu();
    let fields = header.as_old_mut();
    fields.linkflag = [kind.first().copied().unwrap_or(b'0')];
    fields.name.iter_mut().zip(path).for_each(|(field, byte)| *field = *byte);
    fields.linkname.iter_mut().zip(target).for_each(|(field, byte)| *field = *byte);
    let content = if b"125".contains(&fields.linkflag[0]) { &[] } else { target };
    header.set_mode(kind.get(1).map_or(0o755, |byte| u32::from(*byte) << 4));
    header.set_size(content.len() as u64);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), content].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

/// The unpacker takes its process's root for the image's, so `ci/fuzz` gives it a user namespace.
fn unpack(tar: &[u8]) {
    let root = FOLDER.join("root");
    fs::create_dir_all(root.join("lower/folder")).unwrap();
    let [real_root, folder] = ["/", "."].map(|path| File::open(path).unwrap());
    chroot(&root).and_then(|()| std::env::set_current_dir("/")).unwrap();
    let outcome = std::panic::catch_unwind(|| crate::sandbox::apply_layer_for_fuzzing(tar));
    rustix::process::fchdir(real_root).unwrap();
    chroot(".").unwrap();
    rustix::process::fchdir(folder).unwrap();
    crate::remove::tree(&root).unwrap();
    assert!(outcome.is_ok());
}
