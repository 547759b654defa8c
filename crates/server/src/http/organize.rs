//! The routes that name, file and remove sessions.

use acpd_rpc::control::SetTitle;
use acpd_rpc::{Code, Fault, wire};
use acpd_supervisor::api::{Batch, SessionFault};
use acpd_supervisor::groups::{COLORS, Group, GroupFields};
use acpd_supervisor::{Organized, Reorganize};
use axum::Json;
use axum::extract::State;
use axum::http::{Method, StatusCode};
use uuid::Uuid;

use super::extract::{Answer, Body, Named, Refusal};
use super::route::{App, Route};

const GROUPS: &str = "/workspace/{workspace}/session-groups";
const GROUP: &str = "/workspace/{workspace}/session-groups/{groupId}";

pub fn routes() -> Vec<Route> {
    vec![
        Route::new(
            Method::PATCH,
            "/session/{sessionId}/metadata",
            rename_session,
            "Renames a session, live or stored",
        )
        .names_client()
        .takes::<Metadata>()
        .gives::<Renamed>(200),
        Route::new(
            Method::PATCH,
            "/session/{sessionId}/organization",
            organize_session,
            "Pins a session, or puts it in a group",
        )
        .takes::<Reorganize>()
        .gives::<Organized>(200),
        Route::new(
            Method::POST,
            "/sessions/delete",
            delete_sessions,
            "Deletes sessions, and leaves their branches whole",
        )
        .takes::<SessionIds>()
        .gives::<Deleted>(200),
        Route::new(
            Method::POST,
            "/sessions/archive",
            archive_sessions,
            "Closes sessions, and hides them from lists",
        )
        .takes::<SessionIds>()
        .gives::<Archived>(200),
        Route::new(Method::POST, "/sessions/unarchive", unarchive_sessions, "Brings archived sessions back")
            .takes::<SessionIds>()
            .gives::<Unarchived>(200),
        Route::new(Method::GET, GROUPS, list_groups, "Lists a folder's groups").gives::<Groups>(200),
        Route::new(Method::POST, GROUPS, create_group, "Makes a group")
            .takes::<GroupFields>()
            .gives::<OneGroup>(201),
        Route::new(Method::PATCH, GROUP, update_group, "Changes a group")
            .takes::<GroupFields>()
            .gives::<OneGroup>(200),
        Route::new(Method::DELETE, GROUP, delete_group, "Deletes a group, but not its sessions")
            .gives::<GroupDeleted>(200),
    ]
}

wire! {
    pub struct Metadata {
        /// Put on one line, and cut to 256 characters.
        display_name: Option<String>,
    }

    pub struct Renamed {
        session_id: Uuid,
        display_name: String,
    }

    pub struct SessionIds {
        /// 1 to 100 of them.
        session_ids: Vec<String>,
    }

    pub struct Deleted {
        removed: Vec<String>,
        not_found: Vec<String>,
        errors: Vec<SessionFault>,
    }

    pub struct Archived {
        archived: Vec<String>,
        already_archived: Vec<String>,
        /// Always empty: archiving moves no file.
        resolved_conflicts: Vec<String>,
        not_found: Vec<String>,
        errors: Vec<SessionFault>,
    }

    pub struct Unarchived {
        unarchived: Vec<String>,
        already_active: Vec<String>,
        /// Always empty: archiving moves no file.
        resolved_conflicts: Vec<String>,
        not_found: Vec<String>,
        errors: Vec<SessionFault>,
    }

    pub struct Groups {
        groups: Vec<Group>,
        color_options: Vec<String>,
    }

    pub struct OneGroup {
        group: Group,
    }

    pub struct GroupDeleted {
        deleted: bool,
    }
}

async fn rename_session(
    State(app): State<App>,
    named: Named,
    Body(metadata): Body<Metadata>,
) -> Answer<Json<Renamed>> {
    let session_id = named.session()?;
    let missing = || Fault::new(Code::InvalidMetadata, "give a displayName").with("field", "displayName");
    let request = SetTitle { title: metadata.display_name.ok_or_else(missing)?, client_id: named.client_id };
    Ok(Json(Renamed { session_id, display_name: app.rename(session_id, request).await?.title }))
}

async fn organize_session(
    State(app): State<App>,
    named: Named,
    Body(change): Body<Reorganize>,
) -> Answer<Json<Organized>> {
    Ok(Json(app.organize(named.session()?, change).await?))
}

async fn delete_sessions(State(app): State<App>, Body(request): Body<SessionIds>) -> Answer<Json<Deleted>> {
    let Batch { changed, not_found, errors, .. } = app.delete(request.session_ids).await?;
    Ok(Json(Deleted { removed: changed, not_found, errors }))
}

async fn archive_sessions(State(app): State<App>, Body(request): Body<SessionIds>) -> Answer<Json<Archived>> {
    let Batch { changed, unchanged, not_found, errors } = app.archive(request.session_ids, true).await?;
    Ok(Json(Archived {
        archived: changed,
        already_archived: unchanged,
        resolved_conflicts: Vec::new(),
        not_found,
        errors,
    }))
}

async fn unarchive_sessions(
    State(app): State<App>,
    Body(request): Body<SessionIds>,
) -> Answer<Json<Unarchived>> {
    let Batch { changed, unchanged, not_found, errors } = app.archive(request.session_ids, false).await?;
    Ok(Json(Unarchived {
        unarchived: changed,
        already_active: unchanged,
        resolved_conflicts: Vec::new(),
        not_found,
        errors,
    }))
}

async fn list_groups(State(app): State<App>, named: Named) -> Answer<Json<Groups>> {
    Ok(Json(Groups {
        groups: app.groups(&named.get("workspace"))?,
        color_options: COLORS.map(Into::into).into(),
    }))
}

async fn create_group(
    State(app): State<App>,
    named: Named,
    body: Answer<Body<GroupFields>>,
) -> Answer<(StatusCode, Json<OneGroup>)> {
    let group = app.create_group(&named.get("workspace"), group_fields(body)?)?;
    Ok((StatusCode::CREATED, Json(OneGroup { group })))
}

async fn update_group(
    State(app): State<App>,
    named: Named,
    body: Answer<Body<GroupFields>>,
) -> Answer<Json<OneGroup>> {
    let group = app.update_group(&named.get("workspace"), &named.get("groupId"), group_fields(body)?)?;
    Ok(Json(OneGroup { group }))
}

/// Other bodies have a `name` too, so only here is it known to be a group's.
fn group_fields(body: Answer<Body<GroupFields>>) -> Result<GroupFields, Fault> {
    body.map(|Body(fields)| fields).map_err(|Refusal(fault)| match fault.details.get("field") {
        Some(field) if field == "name" => Fault { code: Code::InvalidGroupName, ..fault },
        _ => fault,
    })
}

async fn delete_group(State(app): State<App>, named: Named) -> Answer<Json<GroupDeleted>> {
    Ok(Json(GroupDeleted { deleted: app.delete_group(&named.get("workspace"), &named.get("groupId"))? }))
}
