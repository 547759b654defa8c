//! A session as an Agent Session Record stream.

use acpd_asr::{Level, MEDIA_TYPE, Policy, Stream};
use acpd_rpc::{Code, Fault, Result, wire};
use acpd_transcript::Store;
use axum::body::Body;
use axum::extract::State;
use axum::http::Method;
use axum::response::IntoResponse;

use super::extract::{Answer, Named, Query};
use super::route::{App, Route};
use crate::records::fault;

pub fn routes() -> Vec<Route> {
    let (path, summary) =
        ("/session/{sessionId}/agent-session", "Gives a session as an Agent Session Record stream");
    vec![
        Route::new(Method::GET, path, export_records, summary)
            .query::<RecordsQuery>()
            .gives_as::<String>(200, MEDIA_TYPE),
    ]
}

wire! {
    #[serde(deny_unknown_fields)]
    pub struct RecordsQuery {
        /// `redacted` if absent.
        content_level: Option<Level>,
        /// Goes on as records are completed, until the session is deleted.
        follow: Option<bool>,
    }
}

async fn export_records(
    State(app): State<App>,
    named: Named,
    Query(query): Query<RecordsQuery>,
) -> Answer<impl IntoResponse> {
    let (id, follow) = (named.session()?, query.follow == Some(true));
    let stream = blocking(move || {
        let policy = Policy::load(&app.home, query.content_level.unwrap_or_default())?;
        Stream::open(&Store::new(app.home.data()), id, policy.into())
    });
    let stream = stream.await?;
    let reading = stream.reading();
    let headers = [
        ("content-type", MEDIA_TYPE.to_owned()),
        ("content-disposition", format!("attachment; filename=\"{id}.jsonl\"")),
        ("x-content-type-options", "nosniff".to_owned()),
        ("x-acpd-acquisition", acpd_json::name_of(&reading.acquisition)),
        ("x-acpd-transcript-length", reading.length.to_string()),
    ];
    // An error ends the body without its last chunk, so no client can take it for whole.
    let pieces = futures_util::stream::try_unfold(stream, move |stream| next_piece(stream, follow));
    Ok((headers, Body::from_stream(pieces)))
}

async fn next_piece(mut stream: Stream, follow: bool) -> Result<Option<(String, Stream)>> {
    loop {
        let step = blocking(move || {
            let piece = stream.next_piece()?.map(str::to_owned);
            let goes_on = piece.is_none() && follow && stream.refresh()?;
            Ok((piece, goes_on, stream))
        });
        match step.await? {
            (Some(piece), _, rest) => return Ok(Some((piece, rest))),
            (None, false, _) => return Ok(None),
            (None, true, rest) => stream = rest,
        }
        tokio::time::sleep(Stream::POLL).await;
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> acpd_asr::Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Fault::new(Code::Internal, error))?.map_err(fault)
}
