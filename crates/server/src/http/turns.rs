//! The routes of a turn.

use acpd_json::Raw;
use acpd_rpc::control::{Accepted, Cancel, ChangeSetting, Done, Prompt, Vote, Withdraw, Withdrawn};
use acpd_rpc::wire;
use acpd_transcript::Setting;
use axum::Json;
use axum::extract::State;
use axum::http::{Method, StatusCode};

use super::extract::{Answer, Body, Named};
use super::route::{App, Route};
use super::sse;
use crate::events::Event;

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
        Route::new(
            Method::GET,
            "/session/{sessionId}/pending-prompts",
            pending_prompts,
            "Lists the current prompt and those that wait",
        )
        .gives::<PendingPrompts>(200),
        Route::new(
            Method::DELETE,
            "/session/{sessionId}/pending-prompts/{promptId}",
            withdraw_prompt,
            "Removes a waiting prompt, or cancels the current one",
        )
        .names_client()
        .gives::<Withdrawn>(200),
        Route::new(
            Method::POST,
            "/session/{sessionId}/model",
            set_model,
            "Changes the model, and gives the agent's answer",
        )
        .names_client()
        .takes::<ModelChoice>()
        .gives::<Raw>(200),
        Route::new(
            Method::POST,
            "/session/{sessionId}/mode",
            set_mode,
            "Changes the mode, and gives the agent's answer",
        )
        .names_client()
        .takes::<ModeChoice>()
        .gives::<Raw>(200),
        Route::new(
            Method::POST,
            "/session/{sessionId}/config-option",
            set_config_option,
            "Changes a config option, and gives the agent's answer",
        )
        .names_client()
        .takes::<OptionChoice>()
        .gives::<Raw>(200),
    ]
}

wire! {
    pub struct PromptRequest {
        /// ACP content blocks.
        #[serde(default)]
        #[schemars(with = "Vec<Raw>", !default)]
        prompt: Raw,
    }

    pub struct PendingPrompts {
        pending_prompts: Vec<PendingPrompt>,
    }

    pub struct PendingPrompt {
        prompt_id: String,
        /// Its first 256 characters.
        text: String,
        /// Milliseconds since the Unix epoch.
        queued_at: i64,
        /// `running` or `queued`.
        state: String,
    }

    pub struct ModelChoice {
        model_id: String,
    }

    pub struct ModeChoice {
        mode_id: String,
    }

    pub struct OptionChoice {
        config_id: String,
        value: serde_json::Value,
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
    let accepted = app
        .call(
            named.session()?,
            &Prompt { prompt: request.prompt, client_id: named.client_id, scheduled: None },
        )
        .await?;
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

async fn pending_prompts(State(app): State<App>, named: Named) -> Answer<Json<PendingPrompts>> {
    let summary = &app.live_status(named.session()?).await?.summary;
    let turns = summary
        .turn
        .iter()
        .map(|turn| (turn, "running"))
        .chain(summary.queued.iter().map(|turn| (turn, "queued")));
    let prompts = turns.map(|(turn, state)| PendingPrompt {
        prompt_id: turn.prompt_id.clone(),
        text: turn.text.clone(),
        queued_at: turn.accepted_at,
        state: state.into(),
    });
    Ok(Json(PendingPrompts { pending_prompts: prompts.collect() }))
}

async fn withdraw_prompt(State(app): State<App>, named: Named) -> Answer<Json<Withdrawn>> {
    Ok(Json(
        app.call(
            named.session()?,
            &Withdraw { prompt_id: named.get("promptId"), client_id: named.client_id },
        )
        .await?,
    ))
}

async fn set_model(
    State(app): State<App>,
    named: Named,
    Body(ModelChoice { model_id }): Body<ModelChoice>,
) -> Answer<Json<Raw>> {
    change(app, named, Setting::Model { model_id }).await
}

async fn set_mode(
    State(app): State<App>,
    named: Named,
    Body(ModeChoice { mode_id }): Body<ModeChoice>,
) -> Answer<Json<Raw>> {
    change(app, named, Setting::Mode { mode_id }).await
}

async fn set_config_option(
    State(app): State<App>,
    named: Named,
    Body(OptionChoice { config_id, value }): Body<OptionChoice>,
) -> Answer<Json<Raw>> {
    change(app, named, Setting::Config { config_id, value }).await
}

async fn change(app: App, named: Named, setting: Setting) -> Answer<Json<Raw>> {
    Ok(Json(app.call(named.session()?, &ChangeSetting { setting, client_id: named.client_id }).await?))
}
