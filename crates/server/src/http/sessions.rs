//! The routes of a session's life.

use acpd_json::Raw;
use acpd_rpc::control::{Heartbeat, Wait};
use acpd_rpc::{Code, Fault, wire};
use acpd_supervisor::PAGE_BYTES;
use acpd_supervisor::api::*;
use acpd_supervisor::export::Format;
use acpd_transcript::payload::{ContextRestored, Kind};
use acpd_transcript::{SourceId, SourceType};
use axum::Json;
use axum::extract::State;
use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use uuid::Uuid;

use super::extract::{Answer, Body, Named, Query};
use super::route::{App, Route};
use crate::events::{self, Event};

/// Whoever branches at the head has just seen that history, and need not wait for much of it again.
const BRANCH_HISTORY: u64 = 128 << 10;
const USUAL_TRANSCRIPT_LIMIT: usize = 100;
const LARGEST_TRANSCRIPT_LIMIT: usize = 500;

pub fn routes() -> Vec<Route> {
    vec![
        Route::new(
            Method::POST,
            "/session",
            create_session,
            "Makes a session, or attaches to the workspace's shared one",
        )
        .takes::<CreateSession>()
        .gives::<Attachment>(200),
        Route::new(Method::GET, "/session/{sessionId}/status", session_status, "Describes a live session")
            .gives::<SessionInfo>(200),
        Route::new(
            Method::POST,
            "/session/{sessionId}/load",
            load_session,
            "Makes a session live, and gives its newest history",
        )
        .takes::<OpenSession>()
        .gives::<Attachment>(200),
        Route::new(Method::POST, "/session/{sessionId}/resume", resume_session, "Makes a session live")
            .takes::<OpenSession>()
            .gives::<Attachment>(200),
        Route::new(
            Method::POST,
            "/session/{sessionId}/branch",
            branch_session,
            "Branches a session at its head or at a finished turn",
        )
        .takes::<BranchSession>()
        .gives::<Branch>(201),
        Route::new(
            Method::GET,
            "/session/{sessionId}/transcript",
            transcript_page,
            "Pages through a session's updates",
        )
        .query::<PageQuery>()
        .gives::<TranscriptPage>(200),
        Route::new(
            Method::DELETE,
            "/session/{sessionId}",
            close_session,
            "Closes a session, and keeps its transcript",
        )
        .names_client(),
        Route::new(
            Method::GET,
            "/session/{sessionId}/export",
            export_session,
            "Gives a session as a document",
        )
        .query::<ExportQuery>()
        .gives_as::<String>(200, "*/*"),
        Route::new(
            Method::POST,
            "/session/{sessionId}/heartbeat",
            heartbeat,
            "Checks that a session is live and knows the client",
        )
        .names_client()
        .gives::<Beat>(200),
        Route::new(
            Method::POST,
            "/session/{sessionId}/detach",
            detach_session,
            "Leaves a session; the last client to leave an idle one closes it",
        )
        .names_client(),
    ]
}

wire! {
    /// A source in this body is ignored: only a create or a branch assigns one.
    pub struct OpenSession {
        /// If given, it must be the session's folder.
        cwd: Option<String>,
    }

    /// A client's place in a session.
    pub struct Attachment {
        session_id: Uuid,
        workspace_cwd: String,
        agent: String,
        /// The session was live already.
        attached: bool,
        client_id: String,
        created_at: Time,
        display_name: Option<String>,
        source_type: Option<SourceType>,
        source_id: Option<SourceId>,
        /// Given when the request assigned a source. False: it is not on disk, and lasts only while the session is live.
        source_persisted: Option<bool>,
        parent_session_id: Option<Uuid>,
        context_restored: Option<ContextRestored>,
        /// The agent's `modes`, `models` and `configOptions`, once it has started.
        state: Raw,
        has_active_prompt: bool,
        last_event_id: u64,
        event_epoch: Uuid,
        /// From a load: the newest events, up to `lastEventId`.
        #[schemars(with = "Option<Vec<Event>>")]
        compacted_replay: Option<Raw>,
        /// From a load: always empty.
        #[schemars(with = "Option<Vec<Event>>")]
        live_journal: Option<Raw>,
        history_has_more: Option<bool>,
        /// For the transcript route, which then pages backward through what the load left out.
        history_cursor: Option<String>,
    }

    #[serde(untagged)]
    pub enum Branch {
        #[serde(rename_all = "camelCase")]
        Live {
            #[serde(flatten)]
            attachment: Box<Attachment>,
            forked_from: ForkedFrom,
        },
        /// A branch at an earlier turn is only stored. Load or resume it to use it.
        #[serde(rename_all = "camelCase")]
        Stored {
            session_id: Uuid,
            display_name: Option<String>,
            forked_from: ForkedFrom,
            source_type: Option<SourceType>,
            source_id: Option<SourceId>,
            source_persisted: Option<bool>,
        },
    }

    pub struct ForkedFrom {
        session_id: Uuid,
        display_name: Option<String>,
    }

    pub struct PageQuery {
        /// 1 to 500; 100 if absent.
        limit: Option<usize>,
        cursor: Option<String>,
    }

    pub struct TranscriptPage {
        v: u32,
        session_id: Uuid,
        /// They have no id, and their `data` is the bare ACP update.
        #[schemars(with = "Vec<Event>")]
        events: Raw,
        has_more: bool,
        next_cursor: Option<String>,
        start_time: Time,
        last_updated: Time,
    }

    pub struct ExportQuery {
        /// `html` if absent.
        format: Option<Format>,
    }

    pub struct Beat {
        session_id: Uuid,
        client_id: Option<String>,
        /// Milliseconds since the Unix epoch.
        last_seen_at: i64,
    }
}

impl Attachment {
    fn new(entered: Entered) -> Self {
        let info = SessionInfo::live(&entered.ready.status);
        Self {
            session_id: info.session_id,
            workspace_cwd: info.workspace_cwd,
            agent: info.agent,
            attached: entered.attached,
            client_id: entered.client_id,
            created_at: info.created_at,
            display_name: info.display_name,
            source_type: info.source_type,
            source_id: info.source_id,
            source_persisted: entered.source_persisted,
            parent_session_id: info.parent_session_id,
            context_restored: entered.ready.context_restored,
            state: entered.ready.state,
            has_active_prompt: info.has_active_prompt,
            last_event_id: info.last_event_id,
            event_epoch: entered.ready.status.summary.epoch,
            compacted_replay: None,
            live_journal: None,
            history_has_more: None,
            history_cursor: None,
        }
    }

    async fn with_history(app: &App, entered: Entered, bytes: u64) -> Answer<Self> {
        let writer = events::Writer::new(entered.ready.status.summary.session_id);
        // A client would take an earlier close for the end of this attachment.
        let is_news = |kind| !matches!(kind, Kind::Checkpoint | Kind::SessionClosed);
        let page = app
            .newest(entered.ready.status.clone(), bytes, move |record| {
                is_news(record.kind).then(|| writer.event(record))
            })
            .await?;
        Ok(Self {
            compacted_replay: Some(Raw::from_parsed(acpd_json::array(page.items))),
            live_journal: Some(Raw::from_parsed("[]")),
            history_has_more: Some(page.next_cursor.is_some()),
            history_cursor: page.next_cursor,
            ..Self::new(entered)
        })
    }
}

async fn create_session(
    State(app): State<App>,
    Body(request): Body<CreateSession>,
) -> Answer<Json<Attachment>> {
    Ok(Json(Attachment::new(app.create(request, Caller::remote(Wait::No)).await?)))
}

async fn session_status(State(app): State<App>, named: Named) -> Answer<Json<SessionInfo>> {
    Ok(Json(app.status(named.session()?).await?))
}

async fn load_session(
    State(app): State<App>,
    named: Named,
    Body(request): Body<OpenSession>,
) -> Answer<Json<Attachment>> {
    let entered = app.open(named.session()?, request.cwd, Caller::remote(Wait::Context)).await?;
    Ok(Json(Attachment::with_history(&app, entered, PAGE_BYTES).await?))
}

async fn resume_session(
    State(app): State<App>,
    named: Named,
    Body(request): Body<OpenSession>,
) -> Answer<Json<Attachment>> {
    Ok(Json(Attachment::new(app.open(named.session()?, request.cwd, Caller::remote(Wait::Context)).await?)))
}

async fn branch_session(
    State(app): State<App>,
    named: Named,
    Body(request): Body<BranchSession>,
) -> Answer<(StatusCode, Json<Branch>)> {
    let caller = request.at_record_id.is_none().then(|| Caller::remote(Wait::Context));
    let Branched { session, parent, source_persisted, entered } =
        app.branch(named.session()?, request, None, caller).await?;
    let forked_from = ForkedFrom { session_id: parent.session_id, display_name: parent.display_name };
    let SessionInfo { session_id, display_name, source_type, source_id, .. } = session;
    let branch = match entered {
        Some(entered) => Branch::Live {
            attachment: Box::new(Attachment::with_history(&app, entered, BRANCH_HISTORY).await?),
            forked_from,
        },
        None => {
            Branch::Stored { session_id, display_name, forked_from, source_type, source_id, source_persisted }
        }
    };
    Ok((StatusCode::CREATED, Json(branch)))
}

async fn transcript_page(
    State(app): State<App>,
    named: Named,
    Query(query): Query<PageQuery>,
) -> Answer<Json<TranscriptPage>> {
    let limit = query.limit.unwrap_or(USUAL_TRANSCRIPT_LIMIT);
    if !(1..=LARGEST_TRANSCRIPT_LIMIT).contains(&limit) {
        return Err(Fault::new(
            Code::InvalidTranscriptLimit,
            format!("limit must be 1 to {LARGEST_TRANSCRIPT_LIMIT}"),
        )
        .into());
    }
    let page = app.page(named.session()?, query.cursor, limit, events::bare_update).await?;
    Ok(Json(TranscriptPage {
        v: 1,
        session_id: page.summary.session_id,
        events: Raw::from_parsed(acpd_json::array(page.items)),
        has_more: page.next_cursor.is_some(),
        next_cursor: page.next_cursor,
        start_time: Time::from_millis(page.summary.created_at),
        last_updated: Time::from_millis(page.summary.updated_at),
    }))
}

async fn close_session(State(app): State<App>, named: Named) -> Answer<StatusCode> {
    app.close(named.session()?, named.client_id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn export_session(
    State(app): State<App>,
    named: Named,
    Query(query): Query<ExportQuery>,
) -> Answer<impl IntoResponse> {
    let (id, format) = (named.session()?, query.format.unwrap_or_default());
    let pieces = futures_util::stream::unfold(app.export(id, format).await?, async |mut export| {
        tokio::task::spawn_blocking(move || export.next().map(|piece| (piece, export))).await.ok()?
    });
    let headers = [
        ("content-type", format.media_type().to_owned()),
        (
            "content-disposition",
            format!("attachment; filename=\"acpd-{id}.{}\"", acpd_json::name_of(&format)),
        ),
        ("x-content-type-options", "nosniff".to_owned()),
    ];
    Ok((headers, axum::body::Body::from_stream(pieces)))
}

async fn heartbeat(State(app): State<App>, named: Named) -> Answer<Json<Beat>> {
    let session_id = named.session()?;
    app.call(session_id, &Heartbeat { client_id: named.client_id.clone() }).await?;
    Ok(Json(Beat { session_id, client_id: named.client_id, last_seen_at: acpd_transcript::now() }))
}

async fn detach_session(State(app): State<App>, named: Named) -> Answer<StatusCode> {
    let missing = || Fault::new(Code::InvalidClientId, "name the client that leaves in X-Qwen-Client-Id");
    app.detach(named.session()?, named.client_id.ok_or_else(missing)?).await?;
    Ok(StatusCode::NO_CONTENT)
}
