//! For `ci/fuzz`: reads a request in every way that the proxy does.

use axum::http::{Method, Uri};

use super::remote::remote_feature;
use super::request::ModelRequest;
use super::route::Route;
use super::shown::shown;

/// The first line of `input` is the path, and the rest is the body.
pub(crate) fn read_request(input: &str) {
    let (path, body) = input.split_once('\n').unwrap_or((input, ""));
    let Ok(uri) = path.parse::<Uri>() else { return };
    let Route::Model(route) = Route::of(&Method::POST, &uri) else { return };
    assert!(!route.path.split('/').any(|name| name == ".."), "{} leaves the API", route.path);
    let Ok(request) = ModelRequest::parse(&route, body.as_bytes()) else { return };
    remote_feature(&request.body, &request.model);
    let ids = ["a".to_owned(), String::new()];
    assert_eq!(request.results(&ids).len(), ids.len());
    let _ = (request.opening(), request.new_texts(), request.tool_names(), request.answers(&ids));
    shown(&request, &request.new_results());
}
