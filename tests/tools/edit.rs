use nano_run::tools::{Mismatch, splice};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::{assert_observes, project};
use crate::support::{Project, bash, call, for_all};

fn edit(path: &str, old: &str, new: &str) -> Value {
    call("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

fn write(path: &str, content: &str) -> Value {
    call("Write", json!({"file_path": path, "content": content}))
}

#[test]
fn an_edit_keeps_line_endings_and_every_other_byte() {
    let cases: [(&[u8], &str, &str, &[u8]); 9] = [
        (b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\r\nc\n", "a\nb\nc", "A\nB\nC", b"A\nB\r\nC\n"),
        (b"a\nb\r\nc\n", "b", "b\nx", b"a\nb\r\nx\r\nc\n"),
        (b"a\r\nb\r\nc", "\nb", "", b"a\r\nc"),
        (b"a\r\nb\n", "a\r\n", "a\n", b"a\nb\n"),
        (b"a\nb\n", "a\r\nb", "a\r\nx", b"a\nx\n"),
        (b"\xef\xbb\xbfa\n", "a", "$0", b"\xef\xbb\xbf$0\n"),
        (b"x=1\n# caf\xe9\n", "x=1", "x=2", b"x=2\n# caf\xe9\n"),
    ];
    let project =
        Project::with_task("oracle: for n in 0 1 2 3 4 5 6 7 8; do cmp $n $n.want || exit; done");
    let mut turns = Vec::new();
    for (name, (before, old, new, after)) in cases.into_iter().enumerate() {
        project.write(&format!("t/{name}"), before).write(&format!("t/{name}.want"), after);
        turns.push(edit(&name.to_string(), old, new));
    }
    project.play(&turns, &[]).exits(0);
}

#[test]
fn a_write_keeps_the_line_endings_and_the_bom_that_read_hides() {
    let cases: [(&[u8], &str, &str, &str); 7] = [
        (b"a\r\nb\r\nc\n", "x\ny", "x\r\ny", "…). It keeps its CRLF line endings."),
        (b"\xef\xbb\xbfa\n", "x\n", "\u{feff}x\n", "…). It keeps its byte order mark."),
        (b"\xef\xbb\xbfa\r\n", "\u{feff}x\r\ny\n", "\u{feff}x\r\ny\n", "…(2 lines)."),
        (b"\xef\xbb\xbfa\r\n", "", "", "…(0 lines)."),
        (b"a\nb\nc\r\n", "x\n", "x\n", "…(1 line)."),
        (b"\0\xff\r\n", "x\n", "x\n", "…(1 line)."),
        (b"caf\xe9\n", "café\n", "café\n", "…). It was not UTF-8 before, and is now."),
    ];
    let project =
        Project::with_task("oracle: for n in 0 1 2 3 4 5 6; do cmp $n $n.want || exit; done");
    let mut calls = Vec::new();
    for (name, (before, content, after, report)) in cases.into_iter().enumerate() {
        project.write(&format!("t/{name}"), before).write(&format!("t/{name}.want"), after);
        calls.push((write(&name.to_string(), content), report));
    }
    assert_observes(&project, &calls);
}

#[test]
fn an_edit_does_not_mix_encodings() {
    let project = project();
    project.write("t/latin", b"caf\xe9 = 1\n").write("t/wide", b"\xff\xfea\0");
    project.write("t/mixed", b"\xff \xc3\xa9\n");
    assert_observes(
        &project,
        &[
            (edit("latin", "1", "é"), "latin is not UTF-8, and new_string is…"),
            (edit("latin", "1", "2"), "Edited latin at line 1."),
            (edit("wide", "a", "bc"), "wide is UTF-16; convert it to edit it."),
            (edit("mixed", "é", "è"), "Edited mixed at line 1."),
        ],
    );
}

#[test]
fn an_edit_refuses_no_match_or_several_and_says_which() {
    let project = project();
    project.write("t/f", "one\n  two\none\naaa\n");
    let all =
        json!({"file_path": "f", "old_string": "one", "new_string": "1", "replace_all": "true"});
    assert_observes(
        &project,
        &[
            (edit("f", "six", "6"), "old_string was not found in f. Read the file…"),
            (edit("f", "\ttwo", "2"), "…at line 2 differs from it only in white space."),
            (edit("f", "2\t  two", "2"), "…Leave out the line numbers that Read adds."),
            (edit("f", "one", "1"), "old_string matches 2 times in f (lines 1, 3).…"),
            (edit("f", "aa", "b"), "old_string matches 2 times in f (lines 4, 4).…"),
            (edit("f", "one", "one"), "…are the same."),
            (edit("f", "", "x"), "old_string is empty, but f is not."),
            (edit("g", "a", "b"), "g does not exist."),
            (bash("cat f"), "one\n  two\none\naaa"),
            (call("Edit", all), "Edited f in 2 places, from line 1 on."),
            (edit("f", "two", "2"), "Edited f at line 2."),
            (edit("g", "", "new\n"), "Created g (1 line)."),
            (bash("cat f g"), "1\n  2\n1\naaa\nnew"),
        ],
    );
}

#[test]
fn a_write_keeps_the_mode_and_the_symlink_and_leaves_nothing_behind() {
    assert_observes(
        &project(),
        &[
            (write("a/b/run", "old"), "Created a/b/run (1 line)."),
            (bash("chmod 751 a/b/run; ln -s a/b/run link; ln a/b/run before"), "(no output)"),
            (write("link", "one\ntwo\n"), "Replaced link (2 lines)."),
            (edit("link", "one", "1"), "Edited link at line 1."),
            (bash("ls -l a/b/run"), "-rwxr-x--x…"),
            // The old file was replaced, never half written.
            (bash("readlink link; ls -A a/b; cat link before"), "a/b/run\nrun\n1\ntwo\nold"),
            (write("a", "x"), "a is a folder, not a file."),
            (write("c/", "x"), "c/ names a folder, not a file."),
            (write("before/x", "x"), "before/x: a file stands where a folder must be."),
        ],
    );
}

#[test]
fn an_edit_does_to_the_text_what_replace_does_and_touches_nothing_else() {
    let piece = || select(&["a", "b", "é", "\n", "\r\n"][..]);
    let new = vec(select(&["a", "x", "\n"][..]), 0..5);
    let cases = (vec(piece(), 1..12), any::<(Index, Index, bool)>(), new);
    for_all(3000, cases, |(pieces, (start, length, all), new)| {
        let fold = |text: &str| text.replace("\r\n", "\n");
        let start = start.index(pieces.len());
        let end = start + 1 + length.index(pieces.len() - start);
        let file = pieces.concat();
        let old = fold(&pieces[start..end].concat());
        let new = new.concat();
        let text = fold(&file);
        let matches = text.as_bytes().windows(old.len()).filter(|it| *it == old.as_bytes()).count();
        let result = splice(file.as_bytes(), &old, &new, all, usize::MAX);
        if matches > 1 && !all {
            return assert!(matches!(result, Err(Mismatch::Several { .. })));
        }
        let edited = String::from_utf8(result.unwrap().bytes).unwrap();
        assert_eq!(fold(&edited), text.replace(&old, &new));
        if matches == 1 {
            assert!(edited.starts_with(&pieces[..start].concat()));
            assert!(edited.ends_with(&pieces[end..].concat()));
        }
        if !pieces.contains(&"\r\n") {
            assert!(!edited.contains('\r'));
        } else if !pieces.contains(&"\n") {
            assert!(!edited.replace("\r\n", "").contains('\n'));
        }
    });
}

#[test]
fn an_edit_that_would_outgrow_the_limit_is_refused() {
    assert_eq!(splice(b"aaaa", "a", "xxx", true, 11), Err(Mismatch::TooLarge));
    assert_eq!(splice(b"aaaa", "a", "xxx", true, 12).unwrap().replacements, 4);
}
