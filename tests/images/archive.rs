//! Loading images from archives.

use std::fs::File;

use serde_json::json;

use super::fixture::*;
use crate::support::*;

fn archive_task() -> Project {
    task(json!({"archive": "image.tar"}), "cat /version")
}

#[test]
fn each_format_gives_the_same_layers_and_its_own_digest() {
    if !has_images() {
        return;
    }
    let repeated = || Tar::new().file("version", "one");
    let image = TestImage::base()
        .layer(repeated())
        .layer(Tar::new().file("version", "two"))
        .layer(repeated());
    let index = image_index(&[("s390x", &TestImage::empty()), (ARCHITECTURE, &image)]);
    let nested =
        oci_archive(&[index.clone(), index.clone()], &[image.blobs(), vec![index]].concat());
    let project = archive_task();
    for (archive, digest) in [
        (image.docker_archive(), image.config_blob().digest),
        (image.oci_archive(), image.manifest().digest),
        (nested, image.manifest().digest),
    ] {
        let run = run(project.write("t/image.tar", archive), &[]).exits(0);
        assert_eq!(run.result()["image"]["digest"], digest);
        assert_eq!(run.trial_file(&project, "oracle.log").trim_end(), "one");
        assert_eq!(cached_layers(&project), 4);
    }
}

#[test]
fn a_compressed_archive_is_read_once_and_again_when_it_changes() {
    if !has_images() {
        return;
    }
    let project = archive_task();
    project.write("t/image.tar", Compression::Gzip.apply(&image_with("one").docker_archive()));
    let loads =
        || run(&project, &[]).exits(0).trial_file(&project, "setup.log").contains("loading");
    assert!(loads());
    assert!(!loads());
    assert_eq!(shown(&project, &["--offline"]), "one");
    for version in ["two", "six"] {
        project.write("t/image.tar", image_with(version).oci_archive());
        let file = File::options().write(true).open(project.path("t/image.tar")).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        assert_eq!(shown(&project, &[]), version);
    }
}

#[test]
fn a_bad_archive_says_what_is_wrong_with_it() {
    if !has_images() {
        return;
    }
    let layer = Tar::new().file("a", "the content".repeat(500)).finish();
    let image = TestImage::empty().stored_layer(&layer, Compression::None).env("THE=variable");
    let other = TestImage::empty();
    let flipped = |mut archive: Vec<u8>, text: &str| {
        let at = archive.windows(text.len()).position(|it| it == text.as_bytes()).unwrap();
        archive[at] ^= 1;
        archive
    };
    let huge = |kind| {
        let change = |header: &mut tar::Header| {
            header.set_entry_type(kind);
            header.set_size(1 << 40);
        };
        Compression::Gzip.apply(&Tar::new().entry("a", &[b'a'; 1 << 16], change).finish())
    };
    let project = archive_task();
    for (archive, expected) in [
        (b"Just text.".repeat(100), "is not a tar"),
        (b"version https://git-lfs".to_vec(), "git lfs pull"),
        (layer.clone(), "no index.json and no manifest.json"),
        (image.oci_archive()[..3000].to_vec(), "it is cut short"),
        (Compression::Gzip.apply(&image.oci_archive())[..200].to_vec(), "it is damaged"),
        (oci_archive(&[image.manifest(), other.manifest()], &[]), "it holds 2 images"),
        (oci_archive(&[image.manifest()], &image.blobs()[1..]), "is missing from it"),
        (flipped(image.oci_archive(), "the content"), "layer 1 of 1 is damaged"),
        (flipped(image.docker_archive(), "the content"), "the content of layer 1 of 1 is damaged"),
        (flipped(image.oci_archive(), "THE="), "the configuration is damaged"),
        (flipped(image.docker_archive(), "THE="), "the configuration is damaged"),
        (huge(tar::EntryType::Regular), "over the limit of 64 GiB"),
        (huge(tar::EntryType::GNULongName), "a header is too long"),
        (Tar::new().symlink("index.json", "/etc/passwd").finish(), "no index.json"),
    ] {
        fails(project.write("t/image.tar", archive), &[], expected);
        assert_eq!(cached_layers(&project), 0);
    }
}
