//! Who may call: the token or a sign-in, and the Host and Origin checks that keep web pages out.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use acpd_home::{Config, Home};
use acpd_rpc::{Code, Fault};
use anyhow::{Context, ensure};
use axum::extract::{MatchedPath, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowMethods, CorsLayer};
use uuid::Uuid;

use super::extract::Refusal;
use super::{acp, console, sign_in, sse};
use crate::Options;
use crate::sign_in::Browsers;

pub struct Access {
    pub(super) browsers: Browsers,
    token: String,
    host: String,
    address: SocketAddr,
    hosts: Vec<String>,
    origins: Vec<HeaderValue>,
}

/// Marks a request that no page of another origin sent, not even of an allowed one.
#[derive(Clone)]
pub struct OwnOrigin(pub Authority);

impl Access {
    pub fn new(
        home: &Home,
        config: &Config,
        options: &Options,
        host: String,
        address: SocketAddr,
    ) -> anyhow::Result<Self> {
        let token = options.token.clone().map_or_else(|| stored_token(home), Ok)?;
        ensure!(
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "a token must be printable ASCII with no spaces"
        );
        let origin = |origin: &String| {
            ensure!(
                origin.contains("://") && !origin.contains('*'),
                "an allowed origin looks like https://example.com, not {origin:?}"
            );
            origin
                .trim_end_matches('/')
                .to_ascii_lowercase()
                .parse()
                .with_context(|| format!("{origin:?} is not an origin"))
        };
        let origins = options
            .allow_origins
            .iter()
            .chain(&config.allow_origins)
            .map(origin)
            .collect::<anyhow::Result<_>>()?;
        let browsers = Browsers::new(home, &token);
        Ok(Self { browsers, token, host, address, hosts: config.allow_hosts.clone(), origins })
    }

    pub fn cors(&self) -> CorsLayer {
        CorsLayer::new()
            .allow_origin(self.origins.clone())
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers(
                [sse::EPOCH, sse::STREAM_ID, acp::CONNECTION_ID, "retry-after", "content-disposition"]
                    .map(HeaderName::from_static),
            )
    }

    fn knows_host(&self, authority: &Authority) -> bool {
        let name = authority.host().trim_matches(['[', ']']);
        // An address cannot be rebound by a page's DNS, so off loopback any may be ours.
        let is_our_address =
            name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || !self.address.ip().is_loopback());
        let is_ours =
            is_our_address || [&*self.host, "localhost"].iter().any(|ours| ours.eq_ignore_ascii_case(name));
        (is_ours && authority.port_u16().unwrap_or(80) == self.address.port())
            || self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name) || *authority == **allowed)
    }
}

fn stored_token(home: &Home) -> anyhow::Result<String> {
    let stored = acpd_home::read_text(&home.token_file())?;
    if !stored.trim().is_empty() {
        return Ok(stored.trim().to_owned());
    }
    let token = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    acpd_home::write_atomically(&home.token_file(), format!("{token}\n").as_bytes())?;
    Ok(token)
}

pub async fn check_host_and_origin(
    State(access): State<Arc<Access>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    // HTTP/2 has it in the URI.
    let host = host.or(request.uri().authority().cloned());
    let Some(host) = host.filter(|host| access.knows_host(host)) else {
        return Err(Fault::new(
            Code::HostNotAllowed,
            "this Host is not the daemon's; list it in allow_hosts",
        )
        .into());
    };
    let is_own =
        |origin: &HeaderValue| ["http", "https"].iter().any(|scheme| *origin == format!("{scheme}://{host}"));
    if request
        .headers()
        .get_all(header::ORIGIN)
        .iter()
        .any(|origin| !is_own(origin) && !access.origins.contains(origin))
    {
        return Err(Fault::new(
            Code::OriginNotAllowed,
            "this Origin is not allowed; list it in allow_origins",
        )
        .into());
    }
    if request.headers().get_all(header::ORIGIN).iter().all(is_own) {
        request.extensions_mut().insert(OwnOrigin(host));
    }
    let is_preflight = request.method() == "OPTIONS";
    let mut response = next.run(request).await;
    if is_preflight {
        *response.status_mut() = axum::http::StatusCode::NO_CONTENT;
    }
    Ok(response)
}

pub async fn check_token(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let credentials =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let is_valid = credentials.is_some_and(|(scheme, token)| {
        scheme.eq_ignore_ascii_case("bearer") && token.trim().as_bytes().ct_eq(access.token.as_bytes()).into()
    });
    let is_open = match request.extensions().get::<MatchedPath>().map(MatchedPath::as_str) {
        Some("/health") => access.address.ip().is_loopback(),
        route => route.is_some_and(|route| route == sign_in::ROUTE || console::is_page(route)),
    };
    let pass = request.extensions().get().and_then(|origin| sign_in::shown(origin, request.headers()));
    match is_valid || is_open || pass.is_some_and(|pass| access.browsers.admits(&pass)) {
        true => Ok(next.run(request).await),
        false => Err(Fault::new(Code::Unauthorized, "Unauthorized").into()),
    }
}
