//! The route that gives a session's git commits.

use acpd_git::SessionCommit;
use acpd_rpc::{Code, Fault};
use acpd_transcript::Store;
use axum::Json;
use axum::extract::State;
use axum::http::Method;
use uuid::Uuid;

use super::extract::{Answer, Named};
use super::route::{App, Route};

pub fn routes() -> Vec<Route> {
    let summary = "Lists the git commits that name a session, or that it made";
    vec![Route::new(Method::GET, "/session/{sessionId}/commits", list_commits, summary).gives::<Commits>(200)]
}

#[derive(serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Commits {
    session_id: Uuid,
    /// Newest first.
    commits: Vec<SessionCommit>,
}

async fn list_commits(State(app): State<App>, named: Named) -> Answer<Json<Commits>> {
    let (session_id, store) = (named.session()?, Store::new(app.home.data()));
    let found = tokio::task::spawn_blocking(move || acpd_git::commits_of_session(&store, session_id)).await;
    Ok(Json(Commits { session_id, commits: found.map_err(|error| Fault::new(Code::Internal, error))?? }))
}
