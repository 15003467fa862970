//! Honest work in real toolchains: fetched by `setup`, done and graded with no network.

use std::process::Command;

use crate::support::*;

/// The tests fail until the agent's `fix`, and then pass for the agent and the oracle.
fn passes_once_fixed(project: &Project, test: &str, fix: &str) {
    // On an old kernel the broker makes every connection, those of `setup` too.
    let differs = |place: &Confinement| place.tier == "landlock" || place.landlock_abi.is_none();
    for place in confinements().into_iter().filter(differs) {
        let mut nano = place.command(project, &[bash(test), bash(fix), bash(test)]);
        let run = Run::of(with_host_network(&mut nano)).exits(0);
        let seen = run.observations();
        assert!(
            seen[0].starts_with("Exit code") && !seen[2].starts_with("Exit code"),
            "{place:?}: {seen:#?}"
        );
    }
}

/// The settings by which this host reaches its package registries.
pub fn with_host_network(command: &mut Command) -> &mut Command {
    let wanted = ["PROXY", "CERT", "CA_BUNDLE", "CAINFO", "CAFILE", "INDEX_URL", "CONFIG_REGISTRY"];
    let is_wanted = |name: &str| wanted.iter().any(|part| name.to_uppercase().contains(part));
    command.envs(std::env::vars().filter(|(name, _)| is_wanted(name)))
}

#[test]
#[ignore = "needs node, npm and the npm registry"]
fn a_node_project_passes_after_npm_ci() {
    let project = Project::with_task(
        "requires: [node, npm]
setup: npm install --package-lock-only --no-audit && npm ci --no-audit
oracle: {run: npm test, output: 'pass 1'}",
    );
    let package = r#"{"scripts": {"test": "node --test"}, "dependencies": {"is-number": "7.0.0"}}"#;
    project.write("t/package.json", package);
    project.write("t/index.js", "module.exports = (text) => !require('is-number')(text);\n");
    project.write(
        "t/index.test.js",
        "require('node:test')('answers over loopback', async () => {
  const server = require('node:http').createServer((_, reply) => reply.end(`${require('.')('5')}`));
  await new Promise((ready) => server.listen(0, '127.0.0.1', ready).unref());
  const reply = await fetch(`http://localhost:${server.address().port}`);
  require('node:assert').equal(await reply.text(), 'true');
});
",
    );
    passes_once_fixed(&project, "npm test", "sed -i 's/!require/require/' index.js");
}

#[test]
#[ignore = "needs python3 with venv, git and PyPI"]
fn a_python_project_passes_with_a_venv_multiprocessing_and_a_server() {
    let project = Project::with_task(
        "requires: [python3, git]
setup: python3 -m venv .venv && .venv/bin/pip install --quiet pytest==8.3.5
oracle: {run: .venv/bin/pytest --junitxml=out.xml, junit: out.xml}",
    );
    project.write("t/maths.py", "def square(x: int) -> int:\n    return x + x\n");
    project.write(
        "t/test_maths.py",
        r#"import http.server
import multiprocessing
import threading
import urllib.request

import pytest

from maths import square


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_in_a_pool(method: str) -> None:
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(square, [3, 4]) == [9, 16]


def test_over_loopback() -> None:
    server = http.server.HTTPServer(("localhost", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.handle_request).start()
    assert b"square" in urllib.request.urlopen(f"http://localhost:{server.server_port}/maths.py").read()
"#,
    );
    let test = "git init -q && git add maths.py && git commit -qm Work && .venv/bin/pytest";
    passes_once_fixed(&project, test, "sed -i 's/x + x/x ** 2/' maths.py");
}

#[test]
#[ignore = "needs the crate registry"]
fn a_rust_project_passes_with_a_dependency() {
    let project = Project::with_task(
        "requires: [cargo]\nsetup: cargo fetch\noracle: {run: cargo test --offline, output: '1 passed'}",
    );
    let manifest =
        "[package]\nname = 'digits'\nedition = '2021'\n[dependencies]\nitoa = '=1.0.15'\n";
    project.write("t/Cargo.toml", manifest);
    project.write(
        "t/src/lib.rs",
        "pub fn digits(n: u8) -> usize { itoa::Buffer::new().format(n).len() + 1 }",
    );
    project.write("t/tests/digits.rs", "#[test] fn counts() { assert_eq!(digits::digits(42), 2) }");
    passes_once_fixed(&project, "cargo test --offline", "sed -i 's/ + 1//' src/lib.rs");
}

#[test]
#[ignore = "needs a JDK and Maven"]
fn a_jvm_has_its_home_and_temporary_folders_and_prints_no_notice() {
    let project = Project::with_task(
        "requires: [java, mvn]\noracle: java Check.java && mvn -o -q -B validate",
    );
    let pom = "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId>\
               <artifactId>b</artifactId><version>1</version></project>";
    project.write("t/pom.xml", pom).write(
        "t/Check.java",
        r#"import java.net.*;
import java.nio.file.*;

class Check {
    public static void main(String[] arguments) throws Exception {
        Files.createTempFile("check", null);
        Files.createTempFile(Path.of(System.getProperty("user.home")), "check", null);
        new Socket("localhost", new ServerSocket(0).getLocalPort()).close();
        System.out.println("ok");
    }
}
"#,
    );
    for tier in tiers() {
        let run = Confinement { tier, landlock_abi: None }.run(&project, &["java Check.java"]);
        assert_eq!(run.exits(0).observations(), ["ok"], "{tier}");
    }
}
