//! git's binary patches: zlib data in base 85, whole or as a delta.
//!
//! diffy finds the blocks, but its decoder has no size limit and spins on a cut stream.

use std::io::{self, Read, Write};

use diffy::binary::{BinaryBlock, BinaryBlockKind};
use flate2::Compression;
use flate2::read::{ZlibDecoder, ZlibEncoder};
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};

use crate::text::hex;

const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line starts with the letter for its number of bytes, 1 to 52.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// Writes the binary patch of one file. `None` means that the file does not exist on that side.
pub fn write(patch: &mut Vec<u8>, old: Option<&[u8]>, new: Option<&[u8]>) -> io::Result<()> {
    writeln!(patch, "index {}..{}\nGIT binary patch", blob_id(old), blob_id(new))?;
    for content in [new, old].map(Option::unwrap_or_default) {
        writeln!(patch, "literal {}", content.len())?;
        let mut packed = Vec::new();
        ZlibEncoder::new(content, Compression::fast()).read_to_end(&mut packed)?;
        for line in packed.chunks(LENGTHS.len()) {
            patch.push(LENGTHS[line.len() - 1]);
            for group in line.chunks(4) {
                let mut padded = [0; 4];
                padded[..group.len()].copy_from_slice(group);
                let value = u32::from_be_bytes(padded);
                patch.extend((0..5).rev().map(|at| DIGITS[(value / 85u32.pow(at) % 85) as usize]));
            }
            patch.push(b'\n');
        }
        patch.push(b'\n');
    }
    Ok(())
}

/// `git apply` checks both sides of a binary patch against these.
fn blob_id(content: Option<&[u8]>) -> String {
    let Some(content) = content else { return "0".repeat(40) };
    let mut hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    hash.update(format!("blob {}\0", content.len()).as_bytes());
    hash.update(content);
    hex(hash.finish().as_ref())
}

/// `None` if the block is damaged, was made for another `base`, or gives over `limit` bytes.
pub fn apply(block: &BinaryBlock<'_>, base: &[u8], limit: u64) -> Option<Vec<u8>> {
    let size = Some(block.data.size).filter(|&size| size <= limit)?;
    let mut data = Vec::new();
    ZlibDecoder::new(&decode(block.data.data)?[..]).take(size + 1).read_to_end(&mut data).ok()?;
    match block.kind {
        _ if data.len() as u64 != size => None,
        BinaryBlockKind::Literal => Some(data),
        BinaryBlockKind::Delta => apply_delta(&data, base, limit),
    }
}

fn decode(text: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for (letter, digits) in text.split(|&byte| byte == b'\n').filter_map(<[u8]>::split_first) {
        let end = bytes.len() + memchr::memchr(*letter, LENGTHS)? + 1;
        for group in digits.chunks_exact(5) {
            let value = group.iter().try_fold(0u32, |value, &digit| {
                value.checked_mul(85)?.checked_add(memchr::memchr(digit, DIGITS)? as u32)
            })?;
            bytes.extend(value.to_be_bytes());
        }
        bytes.truncate(end);
    }
    Some(bytes)
}

fn apply_delta(mut delta: &[u8], base: &[u8], limit: u64) -> Option<Vec<u8>> {
    let base_size = varint(&mut delta)?;
    let size = varint(&mut delta)?;
    if base_size != base.len() as u64 || size > limit {
        return None;
    }
    let mut result = Vec::new();
    while let Some(&command) = delta.split_off_first() {
        let piece = if command & 0x80 == 0 {
            delta.split_off(..usize::from(command))?
        } else {
            // The command's low bits say which bytes of the offset and the length follow.
            let mut field = |bits: std::ops::Range<u8>| {
                let mut present = bits.enumerate().filter(|(_, bit)| command >> bit & 1 == 1);
                present.try_fold(0, |value, (place, _)| {
                    Some(value | usize::from(*delta.split_off_first()?) << (8 * place))
                })
            };
            let offset = field(0..4)?;
            let length = field(4..7)?;
            base.get(offset..)?.get(..if length == 0 { 0x10000 } else { length })?
        };
        result.extend_from_slice(piece);
        if result.len() as u64 > size {
            return None;
        }
    }
    (result.len() as u64 == size).then_some(result)
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..63).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delta_copies_and_inserts_within_its_limits() {
        // Sizes 5 and 4, copy three bytes from offset 1, then insert one byte.
        let delta = [5, 4, 0x91, 1, 3, 1, b'!'];
        assert_eq!(apply_delta(&delta, b"hello", 4), Some(b"ell!".to_vec()));
        assert_eq!(apply_delta(&delta, b"hello", 3), None);
        assert_eq!(apply_delta(&delta, b"hell", 4), None);
        assert_eq!(apply_delta(&delta[..6], b"hello", 4), None);
    }
}
