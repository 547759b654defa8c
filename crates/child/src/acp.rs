//! The child as an ACP agent: the methods that it answers itself. The rest go to the wrapped agent.

use acpd_json::{Object, Raw};
use acpd_rpc::acp::{self, CANCEL_REQUEST, PROTOCOL_VERSION};
use acpd_rpc::control::{Attach, Create, Join, SetTitle, Wait};
use acpd_rpc::frame::{self, Call};
use acpd_rpc::{Code, Fault, Reply, Result};
use acpd_transcript::payload::CloseReason;
use serde_json::json;

use crate::clients::ConnectionId;
use crate::connection::Peer;
use crate::control;
use crate::feed::Order;
use crate::relay::Deferred;
use crate::session::Session;
use crate::turns::Sender;

pub fn handle(peer: &Peer, call: &Call) -> Result<()> {
    let params = call.params();
    let client_id = peer.with(|session| session.client_of(peer.id));
    let require_ours = || {
        let id = acp::session_id(&params)?;
        peer.with(|session| session.live().is_ok() && session.id() == id)
            .then_some(())
            .ok_or_else(|| Fault::session_not_found(id))
    };
    let require_attached = || {
        require_ours()?;
        client_id
            .as_deref()
            .ok_or_else(|| Fault::new(Code::SessionNotFound, "load or resume the session first"))
    };
    match (call.id.as_deref(), &*call.method) {
        (Some(id), "initialize") => peer.with(|session| session.initialize(peer, id, &params)),
        (Some(id), "session/new") => {
            let source_persisted = peer.with(|session| session.create_for_client(peer.id, &params))?;
            enter(peer, id, &params, Entrance::New { source_persisted });
        }
        (Some(id), method @ ("session/load" | "session/resume")) => {
            let session_id = acp::session_id(&params)?;
            peer.with(|session| session.open(session_id))?;
            enter(
                peer,
                id,
                &params,
                if method == "session/load" { Entrance::Load } else { Entrance::Resume },
            );
        }
        (Some(id), "session/prompt") => {
            let mut others = params.clone();
            ["sessionId", "prompt"].iter().for_each(|name| _ = others.remove(name));
            let other_params = (!others.is_empty()).then(|| others.to_raw());
            let (client_id, prompt) =
                (require_attached()?, Raw::from_parsed(params.get("prompt").unwrap_or("null")));
            peer.with(|session| {
                let accepted = session.prompt(prompt, Some(client_id), Sender::Acp { id, other_params });
                accepted.map(|_| session.order(peer.id, Order::Await(id.to_owned())))
            })?;
        }
        (None, "session/cancel") => {
            require_ours().and_then(|()| peer.with(|session| session.cancel(client_id.as_deref())))?
        }
        (None, CANCEL_REQUEST) => {
            peer.with(|session| session.withdraw_call(peer.id, params.get("requestId").unwrap_or_default()));
        }
        (Some(id), "session/set_title") => {
            require_ours()?;
            let request =
                SetTitle { title: params.text("title").unwrap_or_default(), client_id: client_id.clone() };
            let title = peer.with(|session| session.set_title(request))?;
            peer.reply(Reply::Now(frame::response(id, Ok(&json!({ "title": title }).to_string()))));
        }
        (Some(id), "session/close") => {
            require_ours()?;
            let (id, closer, client_id) = (id.to_owned(), peer.clone(), client_id.clone());
            peer.reply(Reply::Later(Box::pin(async move {
                frame::answer(
                    &id,
                    control::close(&closer, CloseReason::ClientClose, client_id).await.map(|_| "{}"),
                )
            })));
        }
        // The agent would answer these with its own sessions, behind our back.
        (_, method @ ("session/list" | "session/fork" | "session/delete")) => {
            return Err(Fault::method_not_found(method));
        }
        _ => {
            let needs_session = params.get("sessionId").is_some();
            if needs_session {
                require_ours()?;
            }
            peer.with(|session| session.forward(peer.id, call, needs_session))?;
        }
    }
    Ok(())
}

enum Entrance {
    New { source_persisted: Option<bool> },
    Load,
    Resume,
}

/// Starts the agent, and makes the connection a client of the session.
fn enter(peer: &Peer, id: &str, params: &Object, entrance: Entrance) {
    let id = id.to_owned();
    peer.with(|session| session.launch.session = Some(acp::agent_params(params)));
    peer.spawn(|peer| async move {
        let joined = async {
            let joined = peer.with(|session| {
                // A new session is kept only once its creator has its answer, or someone else has joined.
                let creator = session.provisional.filter(|creator| *creator == peer.id);
                session
                    .join(Join { launch: None, attaches: true, is_lazy: false, wait: Wait::Agent })
                    .inspect(|_| session.provisional = creator)
            })?;
            Ok((joined.client_id, control::ready(&peer, Wait::Agent).await?))
        };
        let joined: Result<_> = joined.await;
        peer.with(|session| {
            let (source_persisted, after) = match entrance {
                Entrance::New { source_persisted } => (source_persisted, Some(0)),
                Entrance::Load => (None, Some(0)),
                Entrance::Resume => (None, None),
            };
            let line = frame::answer(
                &id,
                joined.as_ref().map(|(_, ready)| acp::opened(ready, source_persisted)).map_err(Fault::clone),
            );
            let Ok((client_id, _)) = joined else {
                session.give_back(matches!(entrance, Entrance::New { .. }));
                return session.send(peer.id, line);
            };
            session.provisional = None;
            // A load replays before its answer. A new session's updates must wait for its id.
            let mut line = Some(line);
            if let Some(line) = line.take_if(|_| !matches!(entrance, Entrance::Load)) {
                session.send(peer.id, line);
            }
            let capabilities =
                session.connections.get(&peer.id).and_then(|connection| connection.capabilities.clone());
            let client_capabilities = capabilities.unwrap_or_default();
            let attach = Attach {
                client_id,
                client_capabilities,
                after,
                is_load: matches!(entrance, Entrance::Load),
                awaiting: Vec::new(),
                wants_records: false,
                own_turns_only: false,
            };
            let _ = session.attach(peer.id, attach, false);
            line.into_iter().for_each(|line| session.send(peer.id, line));
            session.route_requests();
        });
    });
}

impl Session {
    fn initialize(&mut self, peer: &Peer, id: &str, params: &Object) {
        let capabilities = params.object("clientCapabilities").to_raw();
        self.connections.entry(peer.id).and_modify(|connection| connection.capabilities = Some(capabilities));
        self.launch.initialize.get_or_insert_with(|| params.to_raw());
        self.deferred.push_back(Deferred::Initialize { from: peer.id, id: id.to_owned() });
    }

    /// Gives whether the source, if there is one, was persisted.
    fn create_for_client(&mut self, creator: ConnectionId, params: &Object) -> Result<Option<bool>> {
        let source = acp::source(params)?;
        let (session_id, cwd, agent, launch) =
            (self.id(), acp::cwd(params)?, self.agent_name()?, self.launch.clone());
        self.create(
            Create { session_id, cwd, agent, launch, shared: false, forked_from: None, inherited: None },
            Some(creator),
        )?;
        source.map(|source| self.set_source(source)).transpose()
    }
}

/// Our answer to `initialize`: the agent's, with the session methods that are ours.
pub fn initialized(agents: &Raw) -> String {
    let mut result = agents.object();
    result.set("protocolVersion", &PROTOCOL_VERSION).edit("agentCapabilities", |capabilities| {
        let theirs = capabilities.object("sessionCapabilities");
        let mut ours = Object::or_empty(r#"{"resume":{},"close":{},"title":{}}"#);
        for name in ["additionalDirectories", "systemPrompt", "_meta"] {
            theirs.get(name).into_iter().for_each(|value| _ = ours.set_json(name, value));
        }
        let ours = ours.to_json();
        capabilities.set("loadSession", &true).set_json("sessionCapabilities", ours);
        // MCP over ACP names no session, so with an agent per session its messages could not be routed.
        capabilities.edit("mcpCapabilities", |mcp| _ = mcp.remove("acp"));
    });
    result.to_json()
}
