//! The routes that describe the daemon.

use acpd_rpc::{LARGEST_FRAME, wire};
use axum::Json;
use axum::extract::State;
use axum::http::Method;

use super::route::{App, Route};

const FEATURES: &str = "session_create session_scope_override session_id_override session_source_metadata session_list \
    session_status session_prompt session_cancel session_events session_load session_resume session_close session_branch \
    session_transcript session_permission_vote session_metadata session_archive session_organization \
    session_export session_set_model non_blocking_prompt client_heartbeat scheduled_tasks session_search";

pub fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "/health", health, "Says that the daemon is up").gives::<Health>(200),
        Route::new(Method::GET, "/capabilities", capabilities, "Names what the daemon can do")
            .gives::<Capabilities>(200),
    ]
}

wire! {
    pub struct Health {
        status: String,
    }

    pub struct Capabilities {
        v: u32,
        protocol_versions: ProtocolVersions,
        mode: String,
        features: Vec<String>,
        model_services: Vec<String>,
        workspace_cwd: String,
        transports: Vec<String>,
        limits: Limits,
    }

    pub struct ProtocolVersions {
        current: String,
        supported: Vec<String>,
    }

    pub struct Limits {
        max_body_bytes: usize,
        max_sessions: usize,
    }
}

async fn health() -> Json<Health> {
    Json(Health { status: "ok".into() })
}

async fn capabilities(State(app): State<App>) -> Json<Capabilities> {
    Json(Capabilities {
        v: 1,
        protocol_versions: ProtocolVersions { current: "v1".into(), supported: vec!["v1".into()] },
        mode: "http-bridge".into(),
        features: FEATURES.split_whitespace().map(Into::into).collect(),
        model_services: Vec::new(),
        workspace_cwd: app.workspace.clone(),
        transports: ["rest", "acp-http", "acp-ws"].map(Into::into).into(),
        limits: Limits { max_body_bytes: LARGEST_FRAME, max_sessions: app.config.max_sessions },
    })
}
