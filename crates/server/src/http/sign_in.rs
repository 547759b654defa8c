//! The routes that sign a browser in and out, and its cookie.

use std::sync::Arc;
use std::time::Duration;

use acpd_rpc::{Code, Fault, wire};
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use cookie::{Cookie, SameSite};

use super::access::{Access, OwnOrigin};
use super::extract::Answer;
use super::route::Route;
use crate::sign_in::{PASS_LIFE, Pass};

pub const ROUTE: &str = "/sign-in";
const KEY: &str = "X-Acpd-Key";
/// Anyone may call the route, so it takes no more than it needs.
const LARGEST_BODY: usize = 1024;

pub fn routes() -> Vec<Route> {
    vec![
        Route::new(
            Method::POST,
            ROUTE,
            sign_in,
            "Trades the code of an `acpd open` link for a cookie and its key",
        )
        .takes::<SignIn>()
        .gives::<SignedIn>(200),
        Route::new(Method::POST, "/sign-out", sign_out, "Ends a browser's sign-in").header(KEY),
    ]
}

wire! {
    pub struct SignIn {
        code: String,
    }

    pub struct SignedIn {
        /// The cookie counts only with this in `X-Acpd-Key`.
        key: String,
    }
}

/// The pass that a request shows, valid or not.
pub fn shown(origin: &OwnOrigin, headers: &HeaderMap) -> Option<Pass> {
    let (name, key) = (cookie_name(origin), headers.get(KEY)?.to_str().ok()?);
    // Another local site's cookie need not be ASCII.
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let cookie = lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == name)?;
    Some(Pass { cookie: cookie.value().into(), key: key.into() })
}

/// Daemons on several ports of one host share a cookie jar.
fn cookie_name(OwnOrigin(host): &OwnOrigin) -> String {
    format!("acpd_{}", host.port_u16().unwrap_or_default())
}

fn own_origin(request: &Request) -> Answer<OwnOrigin> {
    let refusal = || Fault::new(Code::OriginNotAllowed, "only the console's own pages can sign in and out");
    Ok(request.extensions().get().cloned().ok_or_else(refusal)?)
}

fn set_cookie(
    origin: &OwnOrigin,
    headers: &HeaderMap,
    value: String,
    life: Duration,
) -> [(HeaderName, String); 1] {
    let cookie = Cookie::build((cookie_name(origin), value))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:")))
        .max_age(life.try_into().unwrap_or_default());
    [(header::SET_COOKIE, cookie.to_string())]
}

async fn sign_in(Extension(access): Extension<Arc<Access>>, request: Request) -> Answer<impl IntoResponse> {
    let (origin, (head, body)) = (own_origin(&request)?, request.into_parts());
    let body = axum::body::to_bytes(body, LARGEST_BODY).await;
    let body = body.map_err(|error| Fault::new(Code::PayloadTooLarge, error).with("limit", LARGEST_BODY))?;
    let SignIn { code } = acpd_rpc::parse_json(&String::from_utf8_lossy(&body))?;
    let Pass { cookie, key } = access.browsers.redeem(&code)?;
    Ok((set_cookie(&origin, &head.headers, cookie, PASS_LIFE), Json(SignedIn { key })))
}

async fn sign_out(Extension(access): Extension<Arc<Access>>, request: Request) -> Answer<impl IntoResponse> {
    let origin = own_origin(&request)?;
    if let Some(pass) = shown(&origin, request.headers()).filter(|pass| access.browsers.admits(pass)) {
        access.browsers.revoke(&pass)?;
    }
    Ok((StatusCode::NO_CONTENT, set_cookie(&origin, request.headers(), String::new(), Duration::ZERO), ()))
}
