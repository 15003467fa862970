//! The sources of a `COPY --from`, which are read inside the other image.

use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use super::copy::{CopyLayer, Item, new_header};
use crate::image::error::failure;
use crate::image::paths::{self, Wildcard};
use crate::record::Failure;
use crate::sandbox;

/// Copies `sources` of the image with these layers. They keep their owners and times.
pub(super) fn copy(
    layers: &[PathBuf],
    sources: &[String],
    layer: &mut CopyLayer,
) -> Result<(), Failure> {
    for source in sources {
        let found = if paths::has_wildcard(source) {
            matches(layers, source)?
        } else {
            vec![source.clone()]
        };
        for path in found {
            sandbox::pack(layers, &format!("/{path}"), |tar| copy_tar(tar, path.as_ref(), layer))?
                .ok_or_else(|| failure(format!("what --from names has no /{path}")))?;
        }
    }
    Ok(())
}

fn copy_tar(tar: &mut dyn Read, source: &Path, layer: &mut CopyLayer) -> io::Result<()> {
    for entry in tar::Archive::new(tar).entries()? {
        let entry = entry?;
        let packed = entry.header();
        let mut header = new_header(packed.entry_type(), packed.mode()?, entry.size());
        header.set_uid(packed.uid()?);
        header.set_gid(packed.gid()?);
        header.set_mtime(packed.mtime()?);
        let path = names(&entry.path()?);
        let link = entry.link_name()?.map(|link| link.into_owned());
        layer.add(Item { source, path: &path, header, link: link.as_deref() }, entry)?;
    }
    Ok(())
}

fn matches(layers: &[PathBuf], pattern: &str) -> Result<Vec<String>, Failure> {
    let wildcard = Wildcard::new(pattern).map_err(failure)?;
    let found = sandbox::pack(layers, &format!("/{}", wildcard.folder), |tar| {
        let mut found = Vec::new();
        for entry in tar::Archive::new(tar).entries()? {
            let path = names(&entry?.path()?);
            if path.iter().count() == wildcard.names.len()
                && path.iter().zip(&wildcard.names).all(|(name, pattern)| pattern.is_match(name))
            {
                found.push(Path::new(&wildcard.folder).join(path).display().to_string());
            }
        }
        Ok(found)
    })?;
    Ok(found.unwrap_or_default())
}

fn names(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}
