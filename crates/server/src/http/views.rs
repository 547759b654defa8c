//! The routes that a viewer needs. None of them starts a session.

use acpd_home::Agents;
use acpd_json::Raw;
use acpd_rpc::{Code, Fault, wire};
use acpd_supervisor::SessionDetail;
use axum::Json;
use axum::extract::State;
use axum::http::Method;
use uuid::Uuid;

use super::extract::{Answer, Body, Named, Query};
use super::route::{App, Route};
use crate::events::{self, Event};

const USUAL_HISTORY_BYTES: u64 = 128 << 10;
const MOST_RENDERED_BYTES: usize = 4 << 20;

pub fn routes() -> Vec<Route> {
    vec![
        Route::new(
            Method::GET,
            "/session/{sessionId}",
            describe_session,
            "Describes a session, live or stored",
        )
        .gives::<SessionDetail>(200),
        Route::new(
            Method::GET,
            "/session/{sessionId}/history",
            session_history,
            "Pages backward through a session's events",
        )
        .query::<HistoryQuery>()
        .gives::<HistoryPage>(200),
        Route::new(
            Method::GET,
            "/session/{sessionId}/commands",
            session_commands,
            "Lists the agent's slash commands",
        )
        .gives::<Commands>(200),
        Route::new(Method::GET, "/agents", list_agents, "Lists the agents that can be named")
            .gives::<AgentList>(200),
        Route::new(Method::POST, "/render", render, "Turns Markdown and edits into safe HTML")
            .takes::<Render>()
            .gives::<Rendered>(200),
    ]
}

wire! {
    pub struct HistoryQuery {
        /// An event's id. Absent: the page ends with the newest event.
        before: Option<u64>,
        /// About how much transcript to give: 128 KiB if absent, and at most 4 MiB. A larger event comes alone.
        bytes: Option<u64>,
    }

    pub struct HistoryPage {
        /// Oldest first, as the events route gives them.
        #[schemars(with = "Vec<Event>")]
        events: Raw,
        has_more: bool,
        event_epoch: Uuid,
    }

    pub struct Commands {
        /// As ACP has them.
        #[schemars(with = "Vec<Raw>")]
        available_commands: Raw,
    }

    pub struct AgentList {
        agents: Vec<AgentEntry>,
    }

    pub struct AgentEntry {
        name: String,
        /// Its command is on the daemon's PATH.
        is_installed: bool,
        is_default: bool,
    }

    pub struct Render {
        /// At most 4 MiB of text in all.
        items: Vec<Renderable>,
    }

    #[serde(untagged, expecting = "an item has markdown, or a path and newText")]
    pub enum Renderable {
        Markdown { markdown: String },
        #[serde(rename_all = "camelCase")]
        Edit { path: String, old_text: Option<String>, new_text: String },
    }

    pub struct Rendered {
        /// One for each item. `/console/rendered.css` styles it, within an element of the class `rendered`.
        html: Vec<String>,
    }
}

async fn describe_session(State(app): State<App>, named: Named) -> Answer<Json<SessionDetail>> {
    Ok(Json(app.detail(named.session()?).await?))
}

async fn session_history(
    State(app): State<App>,
    named: Named,
    Query(HistoryQuery { before, bytes }): Query<HistoryQuery>,
) -> Answer<Json<HistoryPage>> {
    let (id, bytes) = (named.session()?, bytes.unwrap_or(USUAL_HISTORY_BYTES));
    let writer = events::Writer::new(id);
    let page = app.earlier(id, before, bytes, move |record| Some(writer.event(record))).await?;
    Ok(Json(HistoryPage {
        has_more: page.next_cursor.is_some() && !page.items.is_empty(),
        events: Raw::from_parsed(acpd_json::array(page.items)),
        event_epoch: page.summary.epoch,
    }))
}

async fn session_commands(State(app): State<App>, named: Named) -> Answer<Json<Commands>> {
    Ok(Json(Commands { available_commands: app.commands(named.session()?).await? }))
}

async fn list_agents(State(app): State<App>) -> Answer<Json<AgentList>> {
    let agents = Agents::load(&app.home, None).map_err(Fault::from)?;
    let default = app.default_agent.clone().or_else(|| agents.default_name().ok());
    let mut names = agents.names();
    // One that was given as a command is not among them.
    names.extend(default.as_deref().filter(|default| !names.contains(default)));
    let entry = |name: &str| AgentEntry {
        name: name.into(),
        is_installed: agents.command(name).is_ok(),
        is_default: Some(name) == default.as_deref(),
    };
    Ok(Json(AgentList { agents: names.into_iter().map(entry).collect() }))
}

async fn render(Body(Render { items }): Body<Render>) -> Answer<Json<Rendered>> {
    if items.iter().map(Renderable::len).sum::<usize>() > MOST_RENDERED_BYTES {
        let message = format!("the limit is {} MiB of text at once", MOST_RENDERED_BYTES >> 20);
        return Err(Fault::new(Code::PayloadTooLarge, message).with("limit", MOST_RENDERED_BYTES).into());
    }
    let html = tokio::task::spawn_blocking(move || items.iter().map(Renderable::html).collect()).await;
    Ok(Json(Rendered { html: html.map_err(|error| Fault::new(Code::Internal, error))? }))
}

impl Renderable {
    fn len(&self) -> usize {
        match self {
            Self::Markdown { markdown } => markdown.len(),
            Self::Edit { path, old_text, new_text } => {
                path.len() + old_text.as_ref().map_or(0, String::len) + new_text.len()
            }
        }
    }

    fn html(&self) -> String {
        match self {
            Self::Markdown { markdown } => acpd_render::markdown(markdown),
            Self::Edit { path, old_text, new_text } => {
                acpd_render::diff(path, old_text.as_deref().unwrap_or_default(), new_text)
            }
        }
    }
}
