//! Reading requests and writing errors, so that every failure has a code.

use std::collections::HashMap;

use acpd_rpc::{Code, Fault, Incoming, LARGEST_FRAME};
use axum::Json;
use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use uuid::Uuid;

const LONGEST_DRAIN: std::time::Duration = std::time::Duration::from_secs(60);

pub type Answer<T> = Result<T, Refusal>;

pub struct Refusal(pub Fault);

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self(fault)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.code.class()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, Json(self.0)).into_response();
        let advice = match status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "5"))
            }
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

/// A JSON body. An empty one counts as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Answer<Self> {
        let text = read_text(request).await?;
        Ok(Self(acpd_rpc::parse_json(if text.trim().is_empty() {
            "{}"
        } else {
            text.trim_start_matches('\u{feff}')
        })?))
    }
}

pub async fn read_text(request: Request) -> Answer<String> {
    let declared =
        request.headers().get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    let mut chunks = request.into_body().into_data_stream();
    let mut bytes = Vec::new();
    while declared.unwrap_or(0_u64) <= LARGEST_FRAME as u64 && bytes.len() <= LARGEST_FRAME {
        match chunks.next().await {
            Some(chunk) => {
                bytes.extend_from_slice(&chunk.map_err(|error| Fault::new(Code::InvalidRequest, error))?)
            }
            None => {
                return Ok(String::from_utf8(bytes)
                    .map_err(|_| Fault::new(Code::InvalidJson, "the body is not UTF-8"))?);
            }
        }
    }
    Err(Incoming::refusal().into())
}

/// Discards whatever of a body its route does not read. Otherwise the connection would be closed
/// under a client that is still sending, or is about to use it again.
pub async fn drain_unread(request: Request) -> Request {
    if request.body().is_end_stream() {
        return request;
    }
    request.map(|body| {
        let mut chunks = scopeguard::guard(body.into_data_stream().fuse(), |chunks| {
            if !chunks.is_done() {
                tokio::spawn(tokio::time::timeout(LONGEST_DRAIN, chunks.all(async |chunk| chunk.is_ok())));
            }
        });
        axum::body::Body::from_stream(futures_util::stream::poll_fn(move |context| {
            chunks.poll_next_unpin(context)
        }))
    })
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self(acpd_rpc::parse(serde_urlencoded::Deserializer::new(pairs))?))
    }
}

/// What the path and the headers name.
pub struct Named {
    path: HashMap<String, String>,
    pub client_id: Option<String>,
}

impl Named {
    pub fn get(&self, name: &str) -> String {
        self.path.get(name).cloned().unwrap_or_default()
    }

    pub fn session(&self) -> Answer<Uuid> {
        Ok(acpd_rpc::session_id(&self.get("sessionId"))?)
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let Path(path) = Path::from_request_parts(parts, state)
            .await
            .map_err(|error| Fault::new(Code::InvalidRequest, error))?;
        let client_id = parts
            .headers
            .get("x-qwen-client-id")
            .map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
        Ok(Self { path, client_id: client_id.filter(|id| !id.is_empty()) })
    }
}
