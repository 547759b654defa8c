//! The ACP session methods that the supervisor answers.

use std::sync::Arc;

use acpd_json::{Object, Raw};
use acpd_rpc::control::{Launch, Wait};
use acpd_rpc::{Code, Fault, Result, acp, frame};
use acpd_supervisor::api::{
    ArchiveState, Batch, BranchSession, Caller, CreateSession, Entered, ListSessions, Scope, SessionInfo,
};
use serde_json::json;
use uuid::Uuid;

use super::Front;
use super::link::Command;
use crate::local;

const USUAL_LIST_SIZE: i64 = 100;

impl Front {
    /// Starts on a request if it is one of ours, and says whether it was.
    pub(super) async fn manage(
        self: &Arc<Self>,
        id: &str,
        method: &str,
        params: &Object<'_>,
    ) -> Result<bool> {
        let (front, id) = (self.clone(), id.to_owned());
        match method {
            "session/new" => {
                let (request, session) = (self.creation(params)?, acp::agent_params(params));
                self.spawn(async move {
                    front.welcome(id, front.create(request, &session).await, Some(0), session).await
                });
            }
            "session/fork" => {
                let (session_id, session) = (acp::session_id(params)?, acp::agent_params(params));
                if params.offers("cursorId") {
                    return Err(Fault::new(
                        Code::BranchPointInvalid,
                        "acpd has no cursors; give _meta.atRecordId to fork at an earlier turn",
                    ));
                }
                let request: BranchSession = acp::fields(params)?;
                let branch = local::Branch {
                    session_id,
                    request,
                    cwd: params.read("cwd"),
                    caller: Some(self.caller(&session, Wait::Agent)),
                };
                self.spawn(async move {
                    let branched = front.supervisor.call_once(&branch).await;
                    let entered = branched.and_then(|branched| {
                        branched.entered.ok_or_else(|| Fault::not_live(branched.session.session_id))
                    });
                    front.welcome(id, entered, None, session).await;
                });
            }
            "session/load" | "session/resume" => {
                let (cwd, session) = (params.read("cwd"), acp::agent_params(params));
                let after =
                    params.object("_meta").read("afterEventId").or((method == "session/load").then_some(0));
                let _ = self
                    .link_session(acp::session_id(params)?)
                    .send(Command::Open { id, cwd, session, after })
                    .await;
            }
            "session/archive" | "session/unarchive" => {
                let (session_id, archived) = (acp::session_id(params)?, method == "session/archive");
                let archive = local::Archive { session_ids: vec![session_id.to_string()], archived };
                self.answer(id, async move {
                    front.supervisor.call(&archive).await?.into_result().map(|()| "{}".into())
                });
            }
            "session/list" => {
                let mut query: ListSessions = acp::fields(params)?;
                query.size.get_or_insert(USUAL_LIST_SIZE);
                if params.text("archived").as_deref() == Some("archived") {
                    query.archive_state = Some(ArchiveState::Archived);
                }
                let list = local::List {
                    workspace: params.read("cwd").or(params.read("workspaceCwd")),
                    query,
                    words: None,
                };
                self.answer(id, async move {
                    let list = front.supervisor.call(&list).await?;
                    let mut result = Object::default();
                    list.next_cursor.iter().for_each(|cursor| _ = result.set("nextCursor", cursor));
                    Ok(result.set_json("sessions", acpd_json::array(list.sessions.iter().map(row))).to_json())
                });
            }
            "session/set_title" => {
                let rename = local::Rename {
                    session_id: acp::session_id(params)?,
                    title: params.text("title").unwrap_or_default(),
                };
                self.answer(
                    id,
                    async move { Ok(acpd_json::to_string(&front.supervisor.call(&rename).await?)) },
                );
            }
            "session/close" => {
                let session_id = acp::session_id(params)?;
                let was_linked = self.session_link(session_id).is_ok();
                self.unlink_session(session_id);
                self.answer(id, async move {
                    match front.supervisor.call(&local::Close { session_id }).await {
                        Err(fault) if !(was_linked && fault.code == Code::SessionNotFound) => Err(fault),
                        _ => Ok("{}".into()),
                    }
                });
            }
            "session/delete" => {
                let session_ids = vec![
                    params
                        .text("sessionId")
                        .ok_or_else(|| Fault::new(Code::InvalidSessionId, "sessionId is required"))?,
                ];
                acp::session_id(params).into_iter().for_each(|id| self.unlink_session(id));
                self.answer(id, async move {
                    let deleted = front.supervisor.call(&local::Delete { session_ids }).await?;
                    // ACP asks that deleting an unknown session succeed.
                    Batch { not_found: Vec::new(), ..deleted }.into_result().map(|()| "{}".into())
                });
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn answer(&self, id: String, result: impl Future<Output = Result<String>> + Send + 'static) {
        let client = self.client.clone();
        self.spawn(async move { client.send(frame::answer(&id, result.await)).await });
    }

    pub(super) fn caller(&self, session: &Raw, wait: Wait) -> Caller {
        let launch = Launch { session: Some(session.clone()), ..self.state.lock().launch.clone() };
        Caller { launch: Some(launch), wait, attaches: true }
    }

    fn creation(&self, params: &Object) -> Result<CreateSession> {
        let asked: CreateSession = acp::fields(params)?;
        let source = acp::source(params)?.or_else(|| self.default_source());
        // Where the Qwen SDK puts an id that its caller chose.
        let chosen_id = params.object("_meta").text("qwen-code/sessionId");
        let bad_id = || Fault::new(Code::InvalidSessionId, "a session id must be a UUID");
        Ok(CreateSession {
            cwd: if self.options.is_remote { asked.cwd } else { Some(acp::cwd(params)?) },
            session_scope: Some(Scope::Thread),
            session_id: chosen_id.map(|id| acpd_rpc::session_id(&id).map_err(|_| bad_id())).transpose()?,
            source_type: source.as_ref().map(|source| source.source_type.clone()),
            source_id: source.and_then(|source| source.source_id),
            agent: asked.agent.or(self.options.agent.clone()),
            parent_session_id: asked.parent_session_id,
        })
    }

    async fn create(&self, mut request: CreateSession, session: &Raw) -> Result<Entered> {
        if request.session_id.is_some() {
            return self
                .supervisor
                .call_once(&local::Create { request, caller: self.caller(session, Wait::Agent) })
                .await;
        }
        // The lobby's agent has started already, and may have been logged in.
        let lobby = self.state.lock().lobby.take_if(|lobby| lobby.is_ready);
        let caller = self.caller(session, Wait::Agent);
        let prepared = match &lobby {
            Some(lobby) => Some(lobby.id),
            None => {
                let launch = caller.launch.clone().unwrap_or_default();
                let reserve =
                    local::Reserve { cwd: request.cwd.clone(), agent: request.agent.clone(), launch };
                self.supervisor.call(&reserve).await?
            }
        };
        let session_id = *request.session_id.insert(prepared.unwrap_or_else(Uuid::new_v4));
        match self.supervisor.call(&local::Create { request, caller: caller.clone() }).await {
            // The id is fresh, so a supervisor made the session and was killed before it could say so.
            Err(fault) if fault.code == Code::SessionIdConflict => {
                self.supervisor.call(&local::Open { session_id, cwd: None, caller }).await
            }
            outcome => outcome,
        }
    }

    /// Answers the request that made a session, and follows the session from `after`.
    async fn welcome(
        self: &Arc<Self>,
        id: String,
        entered: Result<Entered>,
        after: Option<u64>,
        session: Raw,
    ) {
        match entered {
            Err(fault) => self.client.send(frame::refuse(Some(&id), fault)).await,
            Ok(entered) => {
                let link = self.link_session(entered.ready.status.summary.session_id);
                let _ = link.send(Command::Welcome { id, entered: Box::new(entered), after, session }).await;
            }
        }
    }
}

/// A session as `session/list` gives it: ACP's fields, and ours both beside them and in `_meta`.
fn row(info: &SessionInfo) -> String {
    let mut row = json!(info);
    row["_meta"] = row.clone();
    row["archived"] = info.is_archived.into();
    row["title"] = json!(info.display_name);
    row.to_string()
}
