//! From text to steps, through all of this module.

use serde_json::{Value, json};

use super::*;
use crate::image::manifest::{ARCHITECTURE, Config};

fn plan(text: &str) -> Result<Vec<Stage>, LineError> {
    let env = [("PATH".to_owned(), "/bin".to_owned())].into();
    let config = Config { env, ..Config::default() };
    Outline::new(&Dockerfile::parse(text)?)?.plan(&|_| config.clone())
}

/// The steps of the last stage, each without its kind.
fn steps(text: &str) -> Vec<Value> {
    let steps = plan(text).unwrap().pop().unwrap().steps;
    steps
        .iter()
        .flat_map(|step| json!(step.value).as_object().unwrap().values().next().cloned())
        .collect()
}

fn shell_line(instruction: &str) -> Value {
    steps(&format!("FROM a\n{instruction}"))[0]["program"]["Exec"][2].clone()
}

#[test]
fn lines_are_joined_as_in_docker() {
    for (instruction, expected) in [
        ("run a \\\n  # comment\n\n  b \\ \t\n c # d", "a   b  c # d"),
        ("RUN a \\\r\n b\r\n", "a  b"),
        ("RUN a \\\\\nRUN b", "a \\\\"),
        ("RUN a \\", "a"),
        ("RUN [ -f a ] && b", "[ -f a ] && b"),
        ("RUN echo '<<A' \"<<B\" <<<c $((1 << 20))", "echo '<<A' \"<<B\" <<<c $((1 << 20))"),
        ("RUN <<A\n# kept\n\n$x \\\nA\nRUN b", "# kept\n\n$x \\\n"),
        ("RUN <<-'A'\n\ta\n\tA", "a\n"),
        ("RUN python3 - <<'PY'\nFROM x\nPY", "python3 - <<'PY'\nFROM x\nPY"),
        ("RUN cat > a << A && \\\ncat 3<<B\n1\nA\n2\nB", "cat > a << A && cat 3<<B\n1\nA\n2\nB"),
    ] {
        assert_eq!(shell_line(instruction), expected, "{instruction}");
    }
}

#[test]
fn run_takes_the_shell_user_and_folder_that_are_in_force() {
    let text = r#"FROM a
        SHELL ["bash", "-ec"]
        USER app:staff
        WORKDIR /a
        WORKDIR ../b/./c/
        RUN x $y
        RUN ["x", "$y"]
        ENTRYPOINT []
        HEALTHCHECK --interval=5s CMD x
        RUN <<A
#!/usr/bin/env python3
A"#;
    let steps = steps(text);
    assert_eq!(steps[1], json!({"path": "/b/c", "owner": "app:staff"}));
    let program = json!({"Exec": ["bash", "-ec", "x $y"]});
    let env = json!({"PATH": "/bin"});
    assert_eq!(
        steps[2],
        json!({"program": program, "env": env, "workdir": "/b/c", "user": "app:staff"})
    );
    assert_eq!(steps[3]["program"], json!({"Exec": ["x", "$y"]}));
    assert_eq!(steps[4]["program"], json!({"Script": "#!/usr/bin/env python3\n"}));
}

#[test]
fn variables_have_dockers_scopes() {
    let text = r#"ARG BASE=a SHARED=1 HIDDEN=2
        FROM --platform=$BUILDPLATFORM ${BASE}:${TAG:-x} AS One
        ARG SHARED TARGETARCH UNSET
        ENV A=old
        ENV A=new B=$A C="x y" PATH=/opt:$PATH D=$HIDDEN
        ENV OLD  form with "$SHARED"
        FROM one
        RUN x"#;
    let stages = plan(text).unwrap();
    assert_eq!(stages[0].base, Origin::Image("a:x".parse().unwrap()));
    let mut env = json!({"A": "new", "B": "old", "C": "x y", "D": "", "OLD": "form with 1", "PATH": "/opt:/bin"});
    assert_eq!(json!(stages[1].config.env), env);
    env["SHARED"] = "1".into();
    env["TARGETARCH"] = ARCHITECTURE.into();
    assert_eq!(steps(text)[0]["env"], env);
}

#[test]
fn copy_is_expanded() {
    let text = "FROM a\nARG D=d M=750\nWORKDIR /w\n\
        COPY --link --chown=$D:1 --chmod=$M ./a/ ../../b* $D/\n\
        COPY [\"a b\", \"/c d\"]\n\
        COPY <<A <<'B' .\n\"$D\"\nA\n$D\nB\n";
    let steps = steps(text);
    let expected = json!({"paths": ["a", "b*"], "texts": [], "destination": "/w/d", "into_folder": true, "owner": "d:1", "mode": 0o750});
    assert_eq!(steps[1], expected);
    assert_eq!(
        json!([steps[2]["paths"], steps[2]["destination"], steps[2]["into_folder"]]),
        json!([["a b"], "/c d", false])
    );
    assert_eq!(steps[3]["texts"], json!([["A", "\"d\"\n"], ["B", "$D\n"]]));
}

#[test]
fn only_the_stages_that_the_last_needs_are_planned() {
    let text = "FROM a AS a\nFROM unused\nFROM scratch\nCOPY --from=A x y\nFROM b\nCOPY --from=2 x y\nCOPY --from=c:1 x y";
    let file = Dockerfile::parse(text).unwrap();
    let outline = Outline::new(&file).unwrap();
    let images = Vec::from_iter(outline.images().map(|(line, name)| format!("{line} {name}")));
    assert_eq!(images, ["1 a", "5 b", "7 c:1"]);
    assert_eq!(Vec::from_iter(plan(text).unwrap().iter().map(|stage| stage.index)), [0, 2, 3]);
}

#[test]
fn a_refusal_names_the_line_and_the_cause() {
    for (text, line, expected) in [
        ("", 1, "there is no FROM"),
        ("RUN a", 1, "only ARG may come before"),
        ("# escape=`\nFROM a", 1, "does not build a file with `# escape=``"),
        ("# check=skip=all\n# syntax=my/frontend\nFROM a", 2, "syntax=my/frontend"),
        ("FROM a\n\nADD a b", 3, "does not build ADD"),
        ("FROM a\nONBUILD RUN a", 2, "does not build ONBUILD"),
        ("FROM a\nRUN a \\\n b\nRUN --mount=type=cache,target=/a b", 4, "RUN --mount."),
        ("FROM a\nCOPY --parents a b", 2, "COPY --parents."),
        ("FROM a\nCOPY --from b a b", 2, "write --from=VALUE"),
        ("FROM a\nCOPY --chmod=u+x a b", 2, "octal"),
        ("FROM a\nCOPY a", 2, "a source and a destination"),
        ("FROM a\nCOPY [a b", 2, "pattern `[a`"),
        ("FROM a\nCOPY <<.. /a/\n..", 2, "must be a file's name"),
        ("FROM a AS b\nCOPY --from=b a b", 2, "comes before this one"),
        ("FROM a AS b\nFROM a AS B", 2, "the same name"),
        ("FROM --platform=linux/s390x a", 1, "is for `linux/s390x`"),
        ("FROM $UNSET", 1, "not an image's name"),
        ("FROM a b", 1, "FROM IMAGE AS NAME"),
        ("FROM a\nWORKDR /a", 2, "did you mean WORKDIR?"),
        ("FROM a\nRUN a\n && b", 3, "lack a `\\`"),
        ("FROM a\nRUN <<A\nb\n A", 2, "heredoc does not end"),
        ("FROM a\nENV A=b c", 2, "`c` is not NAME=VALUE"),
        ("FROM a\nENV =b", 2, "not a variable's name"),
        ("FROM a\nUSER", 2, "needs an argument"),
        ("FROM a\nSHELL bash -c", 2, "JSON list"),
        (&format!("FROM a\nENV A=a\n{}", "ENV A=$A$A\n".repeat(99)), 25, "limit of 16 MiB"),
        (&"FROM a\n".repeat(1001), 1001, "1000 instructions"),
    ] {
        let error = plan(text).unwrap_err();
        assert!(error.line == line && error.message.contains(expected), "{expected}: {error:?}");
    }
}

#[test]
fn comments_blank_lines_and_line_endings_never_change_the_plan() {
    let lines = [
        "ARG A=1",
        "ENV B=$A \\\n C=2",
        "RUN a \\\n b",
        "COPY a* $B/",
        "WORKDIR w",
        "USER $C",
        "FROM b",
    ];
    let mut random = fastrand::Rng::with_seed(17);
    for _ in 0..200 {
        let chosen = Vec::from_iter((0..8).map(|_| random.choice(lines).unwrap()));
        let clean = format!("FROM a\n{}\nRUN last", chosen.join("\n"));
        let endings = ["\n", "\r\n", " \n", "\n\n", "\n # RUN \\\n", "\t\r\n\t\r\n"];
        let saved = String::from_iter(
            clean.lines().flat_map(|line| [line, random.choice(endings).unwrap()]),
        );
        assert_eq!(steps(&saved), steps(&clean), "{saved}");
    }
}
