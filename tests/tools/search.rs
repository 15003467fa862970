use serde_json::{Value, json};

use super::{assert_observes, project};
use crate::support::{Project, bash, call};

fn glob(pattern: &str) -> Value {
    call("Glob", json!({"pattern": pattern}))
}

/// A search for content, unless `input` says otherwise.
fn grep(pattern: &str, mut input: Value) -> Value {
    input["pattern"] = json!(pattern);
    input.as_object_mut().unwrap().entry("output_mode").or_insert(json!("content"));
    call("Grep", input)
}

fn sources() -> Project {
    let project = project();
    project
        .write("t/main.js", "one\r\nfind me\r\nthree\r\n")
        .write("t/src/b.py", "Find\nfind find\n")
        .write("t/src/deep/a.js", b"find caf\xe9\n")
        .write("t/.hidden", "find\n")
        .write("t/blob", b"\0find\n");
    project
}

#[test]
fn ls_and_glob_list_in_order_of_name_with_ignored_files_last() {
    let ignored = "mkdir -p a .git; touch a/dep.js .git/x.js; echo /a/ > .gitignore";
    assert_observes(
        &sources(),
        &[
            (call("LS", json!({})), ".hidden\nblob\nmain.js\nsrc/"),
            (call("LS", json!({"path": "/workspace/src/"})), "b.py\ndeep/"),
            (call("LS", json!({"path": "nope"})), "nope does not exist."),
            (glob("*.js"), "main.js"),
            (glob("*.py"), "No files found. A pattern that starts with **/ also…"),
            (glob("./src/**/*.{js,py}"), "src/b.py\nsrc/deep/a.js"),
            (glob("/workspace/*/deep/*"), "src/deep/a.js"),
            (call("Glob", json!({"pattern": "*/*", "path": "src"})), "src/deep/a.js"),
            (glob("[a"), "…`pattern` is not a valid glob…"),
            (bash(ignored), "(no output)"),
            (glob("**/*.js"), "main.js\nsrc/deep/a.js\na/dep.js"),
        ],
    );
}

#[test]
fn grep_takes_ripgreps_options() {
    let files = |mut input: Value| {
        input["output_mode"] = json!("files_with_matches");
        grep("find", input)
    };
    assert_observes(
        &sources(),
        &[
            (call("Grep", json!({"pattern": "find"})), ".hidden\nmain.js\nsrc/b.py\nsrc/deep/a.js"),
            (files(json!({"glob": "*.js"})), "main.js\nsrc/deep/a.js"),
            (files(json!({"glob": "*.js,*.py !deep"})), "main.js\nsrc/b.py"),
            (files(json!({"glob": "main.*, *.py"})), "main.js\nsrc/b.py"),
            (files(json!({"glob": "deep/*", "path": "src"})), "src/deep/a.js"),
            (files(json!({"type": "py"})), "src/b.py"),
            (grep("me$", json!({"-C": 1})), "main.js-1-one\nmain.js:2:find me\nmain.js-3-three"),
            (grep("me$", json!({"-A": 1, "-n": false})), "main.js:find me\nmain.js-three"),
            (grep("caf", json!({})), "src/deep/a.js:1:find caf\u{fffd}"),
            (
                grep("f.n", json!({"-o": true, "path": "src/b.py"})),
                "src/b.py:2:fin\nsrc/b.py:2:fin",
            ),
            (
                grep("find", json!({"-i": true, "output_mode": "count", "glob": "b.*"})),
                "src/b.py:2",
            ),
            (grep("me.*three", json!({"multiline": true})), "main.js:2:find me\nmain.js:3:three"),
            (grep("absent", json!({})), "No matches found."),
            (grep("find", json!({"path": "blob"})), "blob is a binary file."),
            (grep("(", json!({})), "…`pattern` is not a valid regular expression…"),
            (grep("a", json!({"type": "nope"})), "…`type` must be a file type…"),
        ],
    );
}

#[test]
fn grep_skips_what_git_ignores_unless_it_is_named() {
    let make = "mkdir -p out src/out; for f in out/a src/out/a src/a.log src/keep.log; do \
                echo x > $f; done; printf '/out\\r\\n*.log\\r\\n' > .gitignore; \
                echo '!keep.log' > src/.gitignore";
    let search = |path| call("Grep", json!({"pattern": "^x", "path": path}));
    assert_observes(
        &project(),
        &[
            (bash(make), "(no output)"),
            (search("."), "src/keep.log\nsrc/out/a"),
            (search("src"), "src/keep.log\nsrc/out/a"),
            (search("out"), "out/a"),
            (search("src/a.log"), "src/a.log"),
        ],
    );
}

#[test]
fn long_results_are_capped_and_say_so() {
    let project = project();
    project
        .write("t/lines", "hit\n".repeat(10_000))
        .write("t/min.js", format!("{0}needle{0}", "é".repeat(50_000)));
    let make = "mkdir many; cd many; touch $(seq 1000 2099)";
    assert_observes(
        &project,
        &[
            (bash(make), "(no output)"),
            (call("LS", json!({"path": "many"})), "…1999\n[The first 1000 of 1100.…"),
            (glob("many/*"), "…many/1099\n[The first 100 of 1100.…"),
            (grep("hit", json!({})), "…lines:250:hit\n[There are more. Go on with offset=250.]"),
            (grep("hit", json!({"offset": 9998})), "lines:9999:hit\nlines:10000:hit"),
            (grep("hit", json!({"offset": 10_000})), "[The results end at 10000.]"),
            (grep("hit", json!({"head_limit": 0})), "…[There are more.…"),
            (grep("needle", json!({})), "…éneedleé…"),
            (grep("needle", json!({})), "…é… [part of a line of 200006 bytes]"),
        ],
    );
}

#[test]
fn files_that_may_not_be_read_stay_out_of_every_search() {
    let project = Project::with_task(
        "oracle: 'true'\npermissions: {deny: ['Read(.env)', 'Read(keys/**)', 'Read(/via/b)']}",
    );
    for path in [".env", "keys/id", "src/a", "src/b"] {
        project.write(&format!("t/{path}"), "token\n");
    }
    let left_out = |names, count| format!("{names}\n[{count} left out by permission rules.]");
    assert_observes(
        &project,
        &[
            (call("LS", json!({})), &left_out("keys/\nsrc/", "1 path")),
            (glob("**"), &left_out("src/a\nsrc/b", "2 paths")),
            (glob("keys/*"), "No files found.…"),
            (bash("ln -s keys k; ln -s src via; ln -s .env e"), "(no output)"),
            (call("Grep", json!({"pattern": "token"})), &left_out("src/a\nsrc/b", "2 paths")),
            (grep("token", json!({"path": "k"})), &left_out("No matches found.", "1 path")),
            (grep("token", json!({"path": "via"})), &left_out("src/a:1:token", "1 path")),
            (grep("token", json!({"path": "e"})), "Denied: deny rule Read(.env)…"),
        ],
    );
}
