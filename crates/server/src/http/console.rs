//! The console's files. They hold no data, so anyone may fetch them.

use acpd_rpc::{Code, Fault};
use axum::Router;
use axum::extract::Path;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::extract::Answer;
use super::route::App;

/// Each gets the same page, whose script reads the address.
const VIEWS: [&str; 5] = ["/", "/new", "/tasks", "/s/{sessionId}", "/s/{sessionId}/{tab}"];
const FILE: &str = "/console/{*file}";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
    img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types rendered";

/// A debug build reads them from the checkout, so an edit needs only a reload.
#[derive(rust_embed::Embed)]
#[folder = "console/src"]
struct Files;

pub fn is_page(route: &str) -> bool {
    route == FILE || VIEWS.contains(&route)
}

pub fn pages() -> Router<App> {
    let views =
        VIEWS.iter().fold(Router::new(), |router, view| router.route(view, get(async || file("index.html"))));
    views.route(FILE, get(async |Path(name): Path<String>| file(&name)))
}

fn file(name: &str) -> Answer<Response> {
    let (media_type, content) = match Files::get(name) {
        Some(file) => (file.metadata.mimetype().to_owned(), file.data),
        None if name == "rendered.css" => ("text/css".into(), acpd_render::STYLE.as_bytes().into()),
        None => return Err(Fault::new(Code::FileNotFound, "the console has no such file").into()),
    };
    let headers = [
        (header::CONTENT_TYPE, &*format!("{media_type}; charset=utf-8")),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-cache"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_DNS_PREFETCH_CONTROL, "off"),
    ];
    Ok((headers, content).into_response())
}
