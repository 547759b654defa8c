//! `acpd sessions list`, `search` and `tree`.

use std::path::PathBuf;

use acpd_server::local::{Family, List, Local};
use acpd_supervisor::api::{ArchiveState, ListSessions, SessionInfo, SessionList, Time};
use acpd_transcript::SourceType;
use acpd_transcript::update::preview;
use uuid::Uuid;

use crate::args::{Format, SourceArgs, checked, folder};
use crate::output;

/// A deeper branch is drawn at this depth, or a long chain would fill the screen with indentation.
const DEEPEST: usize = 16;

#[derive(clap::Args)]
pub struct ListArgs {
    /// Only the sessions of this folder
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
    /// Leave out the sessions with this source type
    #[arg(long, value_name = "TYPE", value_parser = checked::<SourceType>)]
    exclude_source_type: Option<SourceType>,
    /// Only the sessions of this agent
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only the live sessions
    #[arg(long)]
    live: bool,
    /// List the archived sessions instead
    #[arg(long)]
    archived: bool,
    /// The most sessions to list
    #[arg(long, short = 'n', default_value_t = 20, conflicts_with = "all")]
    limit: u32,
    /// List them all
    #[arg(long, short)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

/// With `words`, lists only the sessions that have them.
pub async fn list(supervisor: &Local, args: ListArgs, words: Option<String>) -> anyhow::Result<()> {
    let ListArgs { workspace, source, exclude_source_type, agent, live, archived, limit, all, format } = args;
    let query = ListSessions {
        source_type: source.source_type,
        source_id: source.source_id,
        exclude_source_type,
        agent,
        live: live.then_some(true),
        archive_state: archived.then_some(ArchiveState::Archived),
        ..ListSessions::default()
    };
    let is_search = words.is_some();
    let is_filtered = is_search || workspace.is_some() || acpd_json::to_string(&query) != "{}";
    let request = List { workspace: workspace.map(|path| folder(Some(path))).transpose()?, query, words };
    let found = gather(supervisor, request, if all { u32::MAX } else { limit } as usize).await?;
    if format.json {
        output::print_json(&found.sessions)?;
    } else if found.sessions.is_empty() {
        output::note(if is_filtered {
            "No sessions match."
        } else {
            "No sessions. To make one: acpd run --agent demo hello"
        });
    } else if is_search {
        let rows = found.sessions.iter().map(|session| {
            let title = preview(session.display_name.as_deref().unwrap_or_default(), 32);
            [
                output::short(session.session_id),
                ago(session.updated_at),
                title,
                session.snippet.clone().unwrap_or_default(),
            ]
        });
        output::table(["ID", "ACTIVE", "TITLE", "MATCH"], rows)?;
    } else {
        let rows = found.sessions.iter().map(|session| {
            let folder = session.workspace_cwd.rsplit('/').next().unwrap_or_default();
            let source = session.source().unwrap_or_else(|| "-".into());
            let [agent, source, folder] = [&session.agent, &source, folder].map(|cell| preview(cell, 24));
            [
                output::short(session.session_id),
                state(session).into(),
                agent,
                source,
                ago(session.updated_at),
                folder,
                title(session),
            ]
        });
        output::table(["ID", "STATE", "AGENT", "SOURCE", "ACTIVE", "FOLDER", "TITLE"], rows)?;
    }
    if found.next_cursor.is_some() {
        output::note(&format!("These are the latest {}; --all lists the rest.", found.sessions.len()));
    }
    found
        .unreadable
        .iter()
        .for_each(|file| output::note(&format!("acpd: {} is not listed: {}", file.file, file.error)));
    Ok(())
}

async fn gather(supervisor: &Local, mut request: List, limit: usize) -> anyhow::Result<SessionList> {
    let mut sessions = Vec::new();
    loop {
        request.query.size = i64::try_from(limit - sessions.len()).ok();
        let mut page = supervisor.call(&request).await?;
        if let Some(unindexed) = page.unindexed {
            output::note(&format!("Indexing; {} to go.", output::count(unindexed, "session")));
            continue;
        }
        sessions.extend(page.sessions.drain(..).take(limit));
        if page.next_cursor.is_none() || sessions.len() >= limit {
            return Ok(SessionList { sessions, ..page });
        }
        request.query.cursor = page.next_cursor;
    }
}

pub async fn tree(supervisor: &Local, member: Option<Uuid>, format: Format) -> anyhow::Result<()> {
    let sessions = supervisor.call(&Family { member }).await?.sessions;
    if format.json {
        return Ok(output::print_json(&sessions)?);
    }
    // From the bottom up, it is known at each depth whether a sibling comes later.
    let mut goes_on: Vec<bool> = Vec::new();
    let draw = |session: &SessionInfo| {
        let depth = session.depth.unwrap_or(0);
        goes_on.resize(depth + 1, false);
        let rails = goes_on[..depth].iter().skip(1).take(DEEPEST).map(|rail| if *rail { "│ " } else { "  " });
        let corner = if goes_on[depth] { "├─" } else { "└─" };
        let drawn: String = rails.chain((depth > 0).then_some(corner)).collect();
        goes_on[depth] = true;
        drawn
    };
    let drawn: Vec<String> = sessions.iter().rev().map(draw).collect();
    let cells = sessions.iter().zip(drawn.into_iter().rev()).map(|(session, drawn)| {
        [
            drawn + &output::short(session.session_id),
            state(session).into(),
            preview(&session.agent, 24),
            session.turn_count.to_string(),
            title(session),
        ]
    });
    Ok(output::table(["ID", "STATE", "AGENT", "TURNS", "TITLE"], cells)?)
}

fn title(session: &SessionInfo) -> String {
    preview(session.display_name.as_deref().unwrap_or_default(), 80)
}

pub fn state(session: &SessionInfo) -> &'static str {
    match session {
        SessionInfo { is_archived: true, .. } => "archived",
        SessionInfo { storage_error: Some(_), .. } => "stalled",
        _ if session.waits_for_user() => "waiting",
        SessionInfo { has_active_prompt: true, .. } => "working",
        SessionInfo { has_turn_error: true, .. } => "failed",
        SessionInfo { is_asleep: true, .. } => "asleep",
        SessionInfo { is_live: true, .. } => "idle",
        _ => "stored",
    }
}

fn ago(Time(then): Time) -> String {
    match jiff::Timestamp::now().as_second() - then.as_second() {
        ..60 => "just now".into(),
        seconds @ ..3600 => format!("{} min ago", seconds / 60),
        seconds @ ..86_400 => format!("{} h ago", seconds / 3600),
        _ => then.to_zoned_datetime(jiff::tz::TimeZone::system()).date().to_string(),
    }
}
