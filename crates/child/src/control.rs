//! The child's side of the control methods.

use std::sync::Arc;

use acpd_rpc::control::*;
use acpd_rpc::{Code, Dispatcher, Fault, Result};
use acpd_transcript::payload::CloseReason;
use acpd_transcript::{Entry, Source};
use uuid::Uuid;

use crate::connection::Peer;
use crate::feed::Order;
use crate::session::Session;
use crate::turns::Sender;

pub fn methods(peer: Arc<Peer>) -> Dispatcher<Peer> {
    let mut methods = Dispatcher::new(peer);
    methods
        .now(hello)
        .now(|peer, request| done(peer, |session| session.prepare(request)))
        .now(|peer, request| done(peer, |session| session.create(request, Some(peer.id))))
        .now(|peer, Open { session_id }| done(peer, |session| session.open(session_id)))
        .now(|peer, SetParent { session_id, parent_session_id }| {
            check_session(peer, session_id)?;
            let persisted = peer.with(|session| session.set_parent(parent_session_id))?;
            Ok(ParentPersisted { parent_session_id, persisted })
        })
        .now(|peer, SetSource { session_id, source_type, source_id }| {
            check_session(peer, session_id)?;
            let source = Source { source_type: source_type.clone(), source_id: source_id.clone() };
            Ok(SourcePersisted {
                source_type,
                source_id,
                persisted: peer.with(|session| session.set_source(source))?,
            })
        })
        .now(|peer, request: Join| peer.with(|session| session.join(request)))
        .later(|peer, AwaitReady { wait }| async move { ready(&peer, wait).await })
        .later(leave)
        .now(|peer, request| {
            done(peer, |session| session.attach(peer.id, request, true).map(|()| session.route_requests()))
        })
        .now(|peer, Prompt { prompt, client_id, scheduled }| {
            let (client_id, sender) = match scheduled {
                Some(run) => (Some(format!("task_{}", run.task_id)), Sender::Task(run.prompt_id)),
                None => (client_id, Sender::Supervisor),
            };
            peer.with(|session| session.prompt(prompt, client_id.as_deref(), sender))
        })
        .now(|peer, Withdraw { prompt_id, client_id }| {
            let removed = peer.with(|session| {
                session.withdraw_prompt(client_id.as_deref(), |turn| turn.prompt_id == prompt_id)
            });
            Ok(Withdrawn { removed: removed? })
        })
        .now(|peer, Heartbeat { client_id }| done(peer, |session| session.check_client(client_id.as_deref())))
        .later(|peer, request| async move { crate::state::change(&peer.shared, request).await })
        .now(|peer, Organize { organization }| {
            done(peer, |session| {
                session
                    .live()?
                    .commit(|writer| writer.append(&Entry::new(&organization)))
                    .map_err(Fault::storage)
            })
        })
        .now(|peer, RecordCommit { commit }| {
            done(peer, |session| session.live().map(|writer| writer.append(&Entry::new(&commit))))
        })
        .now(|peer, Cancel { client_id }| done(peer, |session| session.cancel(client_id.as_deref())))
        .now(|peer, request| done(peer, |session| session.vote(request)))
        .now(|peer, request: SetTitle| Ok(Titled { title: peer.with(|session| session.set_title(request))? }))
        .now(|peer, Sleep {}| Ok(Slept { is_asleep: peer.with(Session::sleep) }))
        .later(|peer, Close { reason, client_id }| async move { close(&peer, reason, client_id).await });
    methods
}

fn done(peer: &Peer, change: impl FnOnce(&mut Session) -> Result<()>) -> Result<Done> {
    peer.with(change).map(|()| Done {})
}

fn check_session(peer: &Peer, named: Option<Uuid>) -> Result<()> {
    named
        .filter(|named| *named != peer.with(|session| session.id()))
        .map_or(Ok(()), |other| Err(Fault::session_not_found(other)))
}

fn hello(peer: &Peer, Hello { version }: Hello) -> Result<Greeting> {
    // A newer supervisor learns our version from the greeting, and must speak it.
    if version < VERSION {
        return Err(Fault::new(
            Code::ProtocolMismatch,
            "this session's child is newer than the supervisor; run `acpd restart`",
        ));
    }
    peer.with(|session| {
        session.connections.entry(peer.id).and_modify(|connection| connection.is_supervisor = true);
        session.order(peer.id, Order::ReportStatus);
        Ok(Greeting { version: VERSION, pid: std::process::id() })
    })
}

pub async fn ready(peer: &Peer, wait: Wait) -> Result<Ready> {
    let started = peer.with(|session| {
        let waits = session.must_wait(wait);
        // The start that the join began may have failed already, and must not be run twice.
        session
            .start_failure
            .clone()
            .filter(|_| waits)
            .map_or_else(|| Ok(waits.then(|| session.when_started())), Err)
    })?;
    if let Some(started) = started {
        started.await?;
    }
    peer.with(Session::ready)
}

async fn leave(peer: Arc<Peer>, request: Leave) -> Result<Left> {
    let left = peer.with(|session| session.leave(peer.id, request))?;
    if left.closed {
        released(&peer).await;
    }
    Ok(left)
}

pub async fn close(peer: &Peer, reason: CloseReason, client_id: Option<String>) -> Result<Done> {
    let unsaved = peer.with(|session| {
        session.check_client(client_id.as_deref())?;
        session.provisional = None;
        session.close(reason, client_id.as_deref());
        Ok::<_, Fault>(session.storage_error.clone())
    })?;
    released(peer).await;
    unsaved.map_or(Ok(Done {}), |error| {
        Err(Fault::storage(format!("{error}; the session closed without its last records")))
    })
}

async fn released(peer: &Peer) {
    peer.with(|session| session.life.released.clone()).cancelled().await;
}
