//! Choosing a model: flags, keys, URLs and proxies.

use crate::support::*;

fn project() -> Project {
    Project::with_task("oracle: 'true'")
}

#[test]
fn with_no_key_and_no_url_nano_names_both_ways_on() {
    project().nano(&["run", "t"]).exits(2).says("ANTHROPIC_API_KEY is not set").says("--replay");
    project()
        .nano(&["run", "t", "--model", "gpt-6-luna"])
        .exits(2)
        .says("OPENAI_API_KEY is not set");
}

#[test]
fn an_empty_key_is_a_missing_secret_and_no_reason_to_replay() {
    let project = Project::with_task("oracle: 'true'\nreplay_without_key: true");
    project.script("t", &[say("Done.")]);
    Run::of(project.command(&["run", "t"]).env("NANO_MODEL", "")).exits(0).says("replayed");
    Run::of(project.command(&["run", "t"]).env("ANTHROPIC_API_KEY", ""))
        .exits(2)
        .says("ANTHROPIC_API_KEY is empty");
}

#[test]
fn wrong_flags_are_refused_before_any_request() {
    let server = Server::start(&[]);
    for (flags, message) in [
        ("--model openai/", "write openai/ID"),
        ("--api-base 127.0.0.1", "--api-base is not an http or https URL"),
        ("--effort none", "lowest --effort is low"),
        ("--thinking 100", "at least 1024"),
        ("--thinking 2048 --max-output-tokens 2048", "larger than --thinking"),
        ("--model gpt-6-luna --thinking adaptive", "by --effort alone"),
        ("--price 3", "such as 3,15"),
        ("--price 3,NaN", "such as 3,15"),
        ("--context-window 0", "above zero"),
        ("--idle-timeout 0", "above zero"),
        ("--retry-time 9999999999999", "at most a day"),
    ] {
        server.run(&project(), &flags.split(' ').collect::<Vec<_>>()).exits(2).says(message);
    }
    assert_eq!(server.connections(), 0);
    project()
        .nano(&["run", "t", "--model", "opneai/gpt-6-luna"])
        .exits(2)
        .says("did you mean `openai`?");
}

#[test]
fn each_vendors_variables_go_into_its_own_headers_alone() {
    Protocol::each(|protocol| {
        let server = Server::start(&[say("Done.")]);
        let project = project();
        let mut command = project.command(&["run", "t"]);
        server.point(server.point(&mut command, Protocol::Anthropic), protocol).envs([
            ("ANTHROPIC_API_KEY", "dummy-anthropic\n"),
            ("ANTHROPIC_AUTH_TOKEN", "dummy-token"),
            ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: ci\nX-Other: a: b"),
            ("OPENAI_CUSTOM_HEADERS", "X-Other: c\r\nX-Team: ci"),
            ("OPENAI_ORG_ID", "org"),
        ]);
        Run::of(&mut command).exits(0);
        let headers = &server.requests()[0].headers;
        let sent = ["x-api-key", "authorization", "x-other", "openai-organization"]
            .map(|name| headers.get(name).map_or("", String::as_str));
        match protocol {
            Protocol::Anthropic => {
                assert_eq!(sent, ["dummy-anthropic", "Bearer dummy-token", "a: b", ""])
            }
            _ => assert_eq!(sent, ["", &format!("Bearer {KEY}"), "c", "org"]),
        }
    });
}

#[test]
fn a_key_that_fits_no_header_is_refused_without_being_shown() {
    let server = Server::start(&[]);
    let project = project();
    let run =
        Run::of(server.command(&project, &["run", "t"]).env("ANTHROPIC_API_KEY", "dummy“quoted”"));
    assert!(!run.exits(2).says("ANTHROPIC_API_KEY holds a character").stderr.contains("quoted"));
}

#[test]
fn a_url_of_ones_own_needs_no_key_and_may_be_spelled_as_people_paste_it() {
    let server = Server::start(&[say("Done.")]);
    for (model, suffix, path) in [
        ("local", "/", "/v1/messages"),
        ("local", "/v1", "/v1/messages"),
        ("local", "/gateway/v1/messages", "/gateway/v1/messages"),
        ("openai/local", "/v1/", "/v1/responses"),
        ("openai-chat/org/local", "/v1/chat/completions", "/v1/chat/completions"),
    ] {
        let url = server.url() + suffix;
        let run = project().nano(&["run", "t", "--json", "--model", model, "--api-base", &url]);
        assert_eq!(run.exits(0).result()["model"]["id"], model);
        let request = server.requests().pop().unwrap();
        assert_eq!(request.path, path);
        assert!(!request.headers.contains_key("authorization"));
    }
}

#[test]
fn requests_go_through_the_proxy_unless_no_proxy_says_otherwise() {
    for (no_proxy, expected) in [("", (0, 1)), ("127.0.0.1", (1, 0))] {
        let [server, proxy] = [(); 2].map(|()| Server::start(&[say("Done.")]));
        let project = project();
        let mut command = server.command(&project, &["run", "t"]);
        Run::of(command.env("HTTP_PROXY", proxy.url()).env("NO_PROXY", no_proxy)).exits(0);
        assert_eq!((server.requests().len(), proxy.requests().len()), expected);
    }
}

#[test]
fn plain_http_loads_no_certificates() {
    let server = Server::start(&[say("Done.")]);
    let project = project();
    let run = |url: &str| {
        let mut command = server.command(&project, &["run", "t", "--api-base", url]);
        Run::of(command.env("SSL_CERT_FILE", project.path("missing.pem")))
    };
    run(&server.url()).exits(0);
    run(&server.url().replace("http:", "https:")).exits(2).says("SSL_CERT_FILE");
}
