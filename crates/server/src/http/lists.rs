//! The routes that find sessions.

use acpd_supervisor::api::{ListSessions, SearchSessions, SessionList};
use acpd_supervisor::{Facets, Tree};
use axum::Json;
use axum::extract::State;
use axum::http::Method;

use super::extract::{Answer, Named, Query};
use super::route::{App, Route};

pub fn routes() -> Vec<Route> {
    vec![
        Route::new(
            Method::GET,
            "/workspace/{workspace}/sessions",
            list_workspace_sessions,
            "Lists the sessions of a folder",
        )
        .query::<ListSessions>()
        .gives::<SessionList>(200),
        Route::new(Method::GET, "/sessions", list_sessions, "Lists the sessions of all folders")
            .query::<ListSessions>()
            .gives::<SessionList>(200),
        Route::new(
            Method::GET,
            "/sessions/search",
            search_sessions,
            "Lists the sessions that have some words",
        )
        .query::<SearchSessions>()
        .query::<ListSessions>()
        .gives::<SessionList>(200),
        Route::new(
            Method::GET,
            "/sessions/facets",
            session_facets,
            "Names the folders, agents and sources in use",
        )
        .gives::<Facets>(200),
        Route::new(Method::GET, "/session/{sessionId}/tree", session_tree, "Lists a session's family")
            .gives::<Tree>(200),
    ]
}

async fn list_workspace_sessions(
    State(app): State<App>,
    named: Named,
    Query(query): Query<ListSessions>,
) -> Answer<Json<SessionList>> {
    Ok(Json(app.list(Some(named.get("workspace")), query).await?))
}

async fn list_sessions(
    State(app): State<App>,
    Query(query): Query<ListSessions>,
) -> Answer<Json<SessionList>> {
    Ok(Json(app.list(None, query).await?))
}

async fn search_sessions(
    State(app): State<App>,
    Query(search): Query<SearchSessions>,
    Query(filters): Query<ListSessions>,
) -> Answer<Json<SessionList>> {
    Ok(Json(app.search(search, filters).await?))
}

async fn session_facets(State(app): State<App>) -> Answer<Json<Facets>> {
    Ok(Json(app.facets().await?))
}

async fn session_tree(State(app): State<App>, named: Named) -> Answer<Json<Tree>> {
    Ok(Json(app.tree(Some(named.session()?)).await?))
}
