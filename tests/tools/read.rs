use serde_json::{Value, json};

use super::{assert_observes, project};
use crate::support::{bash, call};

fn read(path: &str) -> Value {
    call("Read", json!({"file_path": path}))
}

#[test]
fn read_numbers_lines_and_says_what_it_leaves_out() {
    let project = project();
    project
        .write("t/dos.txt", "\u{feff}a\r\nb")
        .write("t/empty", "")
        .write("t/long", "x\n".repeat(2500))
        .write("t/heavy", format!("{}\n", "x".repeat(999)).repeat(100))
        .write("t/wide", format!("{}\nend\n", "€".repeat(100_000)))
        .write("t/latin", b"caf\xe9\n")
        .write("t/image", b"\x89PNG\0\0")
        .write("t/wide16", b"\xff\xfea\0");
    let page = |offset| call("Read", json!({"file_path": "long", "offset": offset, "limit": 2}));
    assert_observes(
        &project,
        &[
            (read("/workspace/dos.txt"), "1\ta\n2\tb"),
            (read("empty"), "[The file is empty.]"),
            (read("long"), "…2000\tx\n[Lines 1-2000 of 2500. Go on with offset=2001.]"),
            (page(7), "7\tx\n8\tx\n[Lines 7-8 of 2500. Go on with offset=9.]"),
            (page(2499), "2499\tx\n2500\tx"),
            (page(9000), "[The file has only 2500 lines.]"),
            (read("heavy"), "…[Lines 1-60 of 100. Go on with offset=61.]"),
            (
                read("wide"),
                "…€… [line of 300001 bytes cut; go on with offset=1, limit=1, column=1999]\n2\tend",
            ),
            (read("latin"), "1\tcaf\u{fffd}\n[Bytes that are not UTF-8 are shown as \u{fffd}.]"),
            (read("image"), "image is a binary file (6 bytes)."),
            (read("wide16"), "wide16 is UTF-16…"),
            (read("dos.text"), "dos.text does not exist. Did you mean dos.txt?"),
            (read("."), ". is a folder, not a file. LS lists it."),
        ],
    );
}

#[test]
fn a_long_line_can_be_read_to_its_end() {
    let project = project();
    project.write("t/f", format!("first\r\n{}end\r\nlast", "€".repeat(30_000)));
    let from = |offset, column| {
        call("Read", json!({"file_path": "f", "offset": offset, "limit": 1, "column": column}))
    };
    let page = |euros, end| format!("2\t{}{end}…", "€".repeat(euros));
    assert_observes(
        &project,
        &[
            (
                from(2, 1),
                &page(
                    20_000,
                    "… [line of 90005 bytes cut; go on with offset=2, limit=1, column=60001]",
                ),
            ),
            (from(2, 60_001), &page(10_000, "end\n[Lines 2-2 of 3.")),
            (from(1, 99), "1\t\n[Lines 1-1 of 3. Go on with offset=2.]"),
            (from(3, 3), "3\tst"),
            (from(3, 99), "3\t"),
        ],
    );
}

#[test]
fn file_tools_stay_in_the_workspace_and_never_wait() {
    let project = project();
    project.write("t/a", "inside\n").write("outside/secret", "hush\n");
    let outside = project.path("outside").display().to_string();
    let write = |path| call("Write", json!({"file_path": path, "content": "x"}));
    let links =
        format!("ln -s {outside} out; ln -s .. up; ln -s /workspace/a abs; ln -s loop loop");
    assert_observes(
        &project,
        &[
            (bash(&format!("{links}; mkfifo pipe")), "(no output)"),
            (read("abs"), "1\tinside"),
            (read("../workspace/a"), "1\tinside"),
            (read("missing/../abs"), "1\tinside"),
            (read(&format!("{outside}/secret")), "…secret is outside the workspace…"),
            (read("out/secret"), "…out/secret leads through a symlink outside the workspace…"),
            (write("out/new"), "…outside the workspace…"),
            (write("up/new"), "…outside the workspace…"),
            (call("LS", json!({"path": "out"})), "…outside the workspace…"),
            (call("Glob", json!({"pattern": "out/*"})), "…outside the workspace…"),
            (call("Glob", json!({"pattern": "**/secret"})), "No files found."),
            (call("Grep", json!({"pattern": "hush"})), "No matches found."),
            (read("loop"), "loop is a symlink loop.…"),
            (read("pipe"), "pipe: not a regular file."),
            (write("pipe"), "pipe: not a regular file."),
            (call("Grep", json!({"pattern": "x", "path": "pipe"})), "pipe: not a regular file."),
        ],
    );
    assert!(!project.path("outside/new").exists());
}

#[test]
fn a_huge_file_is_paged_and_not_edited() {
    let edit = json!({"file_path": "big", "old_string": "1", "new_string": "2"});
    let make = "seq 30000 > big; dd if=/dev/null of=big bs=1048576 seek=512 2>/dev/null";
    assert_observes(
        &project(),
        &[
            (bash(make), "(no output)"),
            (read("big"), "…[Lines 1-2000 of 512 MiB. Go on with offset=2001.]"),
            (call("Edit", edit), "big: larger than the 64 MiB that Edit takes."),
            (bash("rm big"), "(no output)"),
        ],
    );
}
