//! Patches, read and written. They are applied in memory, so the paths in them reach no disk.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::save;
use crate::workspace::internals::{Diff, FileStat, Side, Version, apply};

/// The input is a patch.
pub fn patch(file: &Path) {
    let _ = apply(file, &|path| {
        let content: &[u8] = match path.to_str() {
            Some("a") => b"one\ntwo\nthree\n",
            Some("crlf") => b"one\r\ntwo",
            Some("data") => b"\0one two three four five six seven eight nine ten eleven twelve\n",
            _ => return Ok(None),
        };
        Ok(Some(plain(content)))
    });
}

/// The input is `NAME|OLD|NEW`, with `-` for no file. nano's patch must turn OLD into NEW.
pub fn diff(input: &[u8]) {
    let parts = Vec::from_iter(input.splitn(3, |&byte| byte == b'|'));
    let [name, old, new] = parts[..] else { return };
    let is_name = |part: &[u8]| !matches!(part, b"" | b"." | b".." | b".git") && !part.contains(&0);
    if name.len() > 100 || !name.split(|&byte| byte == b'/').all(is_name) || old == new {
        return;
    }
    let path = Path::new(OsStr::from_bytes(name));
    let [old, new] = [old, new].map(|content| (content != b"-").then_some(content));
    let side = |content: &[u8]| {
        let facts = FileStat::of(std::fs::File::open(save("side", content)).unwrap()).unwrap();
        Side::read(&facts, || Ok(content.to_vec())).unwrap()
    };
    let mut diff = Diff::default();
    diff.add(path, || Ok((old.map(side), new.map(side)))).unwrap();
    let (_, patch) = diff.finish("the patch", &mut Vec::new());
    let patched = apply(&save("patch", patch), &|_| Ok(old.map(plain))).unwrap();
    let contents = patched.iter().map(|(path, it)| (&**path, it.as_ref().map(|it| &*it.content)));
    assert_eq!(Vec::from_iter(contents), [(path, new)]);
}

fn plain(content: &[u8]) -> Version {
    Version { is_link: false, mode: 0o644, content: content.to_vec() }
}
