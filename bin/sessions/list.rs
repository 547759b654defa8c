//! `acpd sessions list` and `tree`.

use std::collections::HashMap;
use std::path::PathBuf;

use acpd_server::local::{List, Local};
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

pub async fn list(supervisor: &Local, args: ListArgs) -> anyhow::Result<()> {
    let ListArgs {
        workspace,
        source: SourceArgs { source_type, source_id },
        exclude_source_type,
        archived,
        limit,
        all,
        format,
    } = args;
    let archive_state = archived.then_some(ArchiveState::Archived);
    let is_filtered =
        workspace.is_some() || source_type.is_some() || exclude_source_type.is_some() || archived;
    let query = ListSessions {
        source_type,
        source_id,
        exclude_source_type,
        archive_state,
        ..ListSessions::default()
    };
    let request = List { workspace: workspace.map(|path| folder(Some(path))).transpose()?, query };
    let found = gather(supervisor, request, if all { u32::MAX } else { limit } as usize).await?;
    if format.json {
        output::print_json(&found.sessions)?;
    } else if found.sessions.is_empty() {
        output::note(if is_filtered {
            "No sessions match."
        } else {
            "No sessions. To make one: acpd run --agent demo hello"
        });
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
        sessions.extend(page.sessions.drain(..).take(limit));
        if page.next_cursor.is_none() || sessions.len() >= limit {
            return Ok(SessionList { sessions, ..page });
        }
        request.query.cursor = page.next_cursor;
    }
}

pub async fn tree(supervisor: &Local, member: Option<Uuid>, format: Format) -> anyhow::Result<()> {
    let mut sessions = Vec::new();
    for state in [ArchiveState::Active, ArchiveState::Archived] {
        let query = ListSessions { archive_state: Some(state), ..ListSessions::default() };
        sessions
            .extend(gather(supervisor, List { workspace: None, query }, u32::MAX as usize).await?.sessions);
    }
    sessions.sort_by_key(|session| session.created_at.0);
    let by_id: HashMap<Uuid, &SessionInfo> =
        sessions.iter().map(|session| (session.session_id, session)).collect();
    // An id can be chosen again after a delete, so a parent must also be the older of the two.
    let age = |session: &SessionInfo| {
        (session.created_at.0, session.parent_session_id.is_some(), session.last_event_id)
    };
    let parent = |session: &SessionInfo| {
        by_id.get(&session.parent_session_id?).copied().filter(|parent| age(parent) < age(session))
    };
    let mut children: HashMap<Option<Uuid>, Vec<&SessionInfo>> = HashMap::new();
    sessions.iter().for_each(|session| {
        children.entry(parent(session).map(|parent| parent.session_id)).or_default().push(session)
    });
    let roots = match member {
        Some(id) => {
            let member = by_id.get(&id).copied().ok_or_else(|| acpd_rpc::Fault::session_not_found(id))?;
            Vec::from_iter(std::iter::successors(Some(member), |session| parent(session)).last())
        }
        None => children.remove(&None).unwrap_or_default(),
    };

    // Each entry is a session, its depth, and what is drawn before it and before its children.
    let mut unvisited: Vec<_> =
        roots.into_iter().rev().map(|root| (root, 0, String::new(), String::new())).collect();
    let mut rows = Vec::new();
    while let Some((session, depth, own, below)) = unvisited.pop() {
        for (from_last, child) in
            children.remove(&Some(session.session_id)).unwrap_or_default().into_iter().rev().enumerate()
        {
            let (corner, rail) = if from_last == 0 { ("└─", "  ") } else { ("├─", "│ ") };
            unvisited.push((
                child,
                depth + 1,
                format!("{below}{corner}"),
                format!("{below}{}", if depth < DEEPEST { rail } else { "" }),
            ));
        }
        rows.push((session, depth, own));
    }
    if format.json {
        let with_depth = |(session, depth, _): &(&SessionInfo, usize, String)| {
            let mut row = serde_json::json!(session);
            row["depth"] = (*depth).into();
            row
        };
        return Ok(output::print_json(&rows.iter().map(with_depth).collect::<Vec<_>>())?);
    }
    let cells = rows.into_iter().map(|(session, _, drawn)| {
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
        SessionInfo { is_waiting_for_permission: true, .. } => "waiting",
        SessionInfo { has_active_prompt: true, .. } => "working",
        SessionInfo { has_turn_error: true, .. } => "failed",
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
