//! What a layer can do to the layers below it, and what a hostile one cannot do to the host.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::fixture::*;
use crate::support::*;

fn with_image(project: &Project, image: &TestImage, script: &str) {
    write_task(project, "t", json!({"archive": "image.tar"}), script);
    project.write("t/image.tar", image.oci_archive());
}

#[test]
fn whiteouts_and_links_act_on_the_layers_below() {
    if !has_images() {
        return;
    }
    let lower = Tar::new()
        .file("d/gone", "")
        .file("d/kept", "kept")
        .file("d/opaque/old", "")
        .file("d/replaced/old", "");
    let upper = || {
        (Tar::new().file("d/.wh.gone", ""))
            .file("d/opaque/new", "")
            .file("d/opaque/.wh..wh..opq", "")
            .file("d/replaced", "")
            .hard_link("d/link", "d/kept")
            .file("bin/through", "!")
    };
    let project = Project::new();
    let script = "cd /d; echo * */*; cat link /usr/bin/through";
    with_image(&project, &TestImage::base().layer(lower).layer(upper()), script);
    assert_eq!(shown(&project, &[]), "kept link opaque replaced opaque/new\nkept!");
    // The same tar on another parent is another layer.
    with_image(
        &project,
        &TestImage::base().layer(Tar::new().file("d/kept", "other")).layer(upper()),
        script,
    );
    assert_eq!(shown(&project, &[]), "kept link opaque replaced opaque/new\nother!");
}

#[test]
fn no_path_link_or_whiteout_leads_out_of_a_layer() {
    if !has_images() {
        return;
    }
    let project = Project::new();
    project.write("outside/secret", "the host's");
    let before = project.snapshot("outside");
    let outside = project.path("outside").display().to_string();
    let climbing = format!("{}{outside}", "../".repeat(20));
    let through = |target: &str| Tar::new().folder(&outside, 0o755).symlink("out", target);
    let mut hostile = Vec::new();
    for (start, folder) in [
        (&Tar::new as &dyn Fn() -> Tar, outside.as_str()),
        (&Tar::new, &climbing),
        (&|| through(&outside), "out"),
        (&|| through(&climbing), "out"),
    ] {
        let is_refused = folder.contains("..");
        let writes =
            start().file(&format!("{folder}/secret"), "").file(&format!("{folder}/new"), "");
        let hides = start()
            .file(&format!("{folder}/.wh.secret"), "")
            .file(&format!("{folder}/.wh..wh..opq"), "");
        let links = start().hard_link("stolen", &format!("{folder}/secret"));
        hostile.extend([(writes, is_refused), (hides, is_refused), (links, true)]);
    }
    hostile.push((Tar::new().symlink("a", &format!("{outside}/secret")).program("a", "x"), false));
    hostile.push((Tar::new().file(".wh...", ""), true));
    for (number, (layer, is_refused)) in hostile.into_iter().enumerate() {
        with_image(&project, &TestImage::base().layer(layer), "true");
        let result = run(&project, &[]).result();
        let expected = if is_refused { json!("image") } else { json!(null) };
        assert_eq!(result["error"]["kind"], expected, "{number}: {result}");
        assert_eq!(project.snapshot("outside"), before, "{number}");
        assert_eq!(project.path("outside/secret").metadata().unwrap().nlink(), 1, "{number}");
    }
}

#[test]
fn a_decompression_bomb_is_refused_before_it_fills_the_disk() {
    if !has_images() {
        return;
    }
    // Each block of four bytes stands for 128 KiB of zeros, and the frame for 64 GiB.
    let zeros =
        [&b"\x28\xb5\x2f\xfd\x00\x38"[..], &b"\x02\x00\x10\x00".repeat(1 << 19), b"\x01\0\0"]
            .concat();
    let project = Project::new();
    for (start, expected) in [
        (
            Tar::new().entry("a", b"", |header| header.set_size(64 << 30)),
            "over the limit of 32 GiB",
        ),
        (Tar::new().file("a", ""), "follow its end"),
    ] {
        let mut image = TestImage::empty().layer(Tar::new());
        let bomb = [Compression::Zstd.apply(&start.finish()), zeros.clone()].concat();
        image.layers[0] = Blob::new("application/vnd.oci.image.layer.v1.tar+zstd", &bomb);
        with_image(&project, &image, "true");
        fails(&project, &[], expected);
        assert_eq!(cached_layers(&project), 0);
    }
}

#[test]
fn a_write_that_fails_leaves_no_layer() {
    if !has_images() {
        return;
    }
    let project = Project::new();
    with_image(&project, &image_with("one"), "cat /version");
    // Files over 100 KiB cannot be written, as on a disk that is nearly full.
    let limit = ["-c", "trap '' XFSZ; ulimit -f 200; exec \"$@\"", "sh"];
    let full = Run::of(&mut wrapped(&command(&project, "t", &[]), "sh".as_ref(), &limit));
    assert_eq!(full.says("layer 1 of 2").result()["error"]["kind"], "image");
    assert_eq!(cached_layers(&project), 0);
    assert_eq!(shown(&project, &[]), "one");
}
