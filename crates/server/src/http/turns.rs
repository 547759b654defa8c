//! The routes of a turn.

use acpd_json::Raw;
use acpd_rpc::control::{Accepted, Cancel, Done, Prompt, Vote};
use acpd_rpc::wire;
use axum::Json;
use axum::extract::State;
use axum::http::{Method, StatusCode};

use super::events::Event;
use super::extract::{Answer, Body, Named};
use super::route::{App, Route};
use super::sse;

pub fn routes() -> Vec<Route> {
    vec![
        Route::new(
            Method::POST,
            "/session/{sessionId}/prompt",
            send_prompt,
            "Queues a prompt, and answers once it is on disk",
        )
        .names_client()
        .takes::<PromptRequest>()
        .gives::<Accepted>(202),
        Route::new(Method::POST, "/session/{sessionId}/cancel", cancel_turn, "Cancels the current turn")
            .names_client(),
        Route::new(
            Method::POST,
            "/session/{sessionId}/permission/{requestId}",
            answer_permission,
            "Answers a permission request",
        )
        .names_client()
        .takes::<PermissionAnswer>()
        .gives::<Done>(200),
        Route::new(
            Method::GET,
            "/session/{sessionId}/events",
            sse::session_events,
            "Streams a live session's events",
        )
        .header("Last-Event-ID")
        .header("X-Qwen-Event-Epoch")
        .query::<sse::StreamQuery>()
        .gives_as::<Event>(200, "text/event-stream"),
    ]
}

wire! {
    pub struct PromptRequest {
        /// ACP content blocks.
        #[serde(default)]
        #[schemars(with = "Vec<Raw>", !default)]
        prompt: Raw,
    }

    pub struct PermissionAnswer {
        /// `{"outcome":"selected","optionId":…}` or `{"outcome":"cancelled"}`.
        outcome: Raw,
    }
}

async fn send_prompt(
    State(app): State<App>,
    named: Named,
    Body(request): Body<PromptRequest>,
) -> Answer<(StatusCode, Json<Accepted>)> {
    let accepted =
        app.call(named.session()?, &Prompt { prompt: request.prompt, client_id: named.client_id }).await?;
    Ok((StatusCode::ACCEPTED, Json(accepted)))
}

async fn cancel_turn(State(app): State<App>, named: Named) -> Answer<StatusCode> {
    app.call(named.session()?, &Cancel { client_id: named.client_id }).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn answer_permission(
    State(app): State<App>,
    named: Named,
    Body(answer): Body<PermissionAnswer>,
) -> Answer<Json<Done>> {
    let (session_id, request_id) = (named.session()?, named.get("requestId"));
    Ok(Json(
        app.call(session_id, &Vote { request_id, outcome: answer.outcome, client_id: named.client_id })
            .await?,
    ))
}
