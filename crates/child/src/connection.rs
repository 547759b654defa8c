//! The reading half of a connection. Stdio and the socket speak the same protocol.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use acpd_rpc::{Dispatcher, Frame, FrameReader, Incoming, LARGEST_INTERNAL_FRAME, Reply, frame};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;

use crate::clients::{Connection, ConnectionId};
use crate::feed::{self, Feed, Order};
use crate::session::{Session, Shared};
use crate::{acp, control};

/// One connection's way to the session.
#[derive(Clone)]
pub struct Peer {
    pub shared: Shared,
    pub id: ConnectionId,
}

impl Peer {
    pub fn with<T>(&self, change: impl FnOnce(&mut Session) -> T) -> T {
        self.shared.with(change)
    }

    pub fn reply(&self, reply: Reply) {
        match reply {
            Reply::Now(line) => self.with(|session| session.send(self.id, line)),
            Reply::Later(line) => self.spawn(|peer| async move { peer.reply(Reply::Now(line.await)) }),
        }
    }

    /// Runs a handler that the exit waits for.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(&self, handler: impl FnOnce(Self) -> F) {
        self.with(|session| session.life.replies.clone()).spawn(handler(self.clone()));
    }
}

pub fn serve(
    shared: &Shared,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    let peer = Peer { shared: shared.clone(), id: LAST_ID.fetch_add(1, Ordering::Relaxed) };
    let (sender, orders) = mpsc::channel(feed::CAPACITY);
    let room = sender.downgrade();
    let writing = peer.with(|session| {
        let connection = Connection {
            feed: sender,
            is_supervisor: false,
            capabilities: None,
            client_id: None,
            own_turns_only: false,
        };
        session.connections.insert(peer.id, connection);
        session.life.feeds.spawn(Feed::new(output, session.status.subscribe()).run(orders))
    });
    tokio::spawn(async move {
        tokio::select! {
            () = read(&peer, input, room) => {}
            Ok(Err(error)) = writing => {
                if error.is::<acpd_transcript::Error>() {
                    tracing::error!("cannot relay the transcript: {error}");
                }
            }
        }
        peer.with(|session| session.disconnect(peer.id));
    });
}

async fn read(peer: &Peer, input: impl AsyncRead + Unpin, room: mpsc::WeakSender<Order>) {
    let methods = control::methods(Arc::new(peer.clone()));
    let mut input = FrameReader::new(input, LARGEST_INTERNAL_FRAME);
    while let Some(incoming) = input.read().await {
        let lines = match incoming {
            Incoming::Lines(lines) => lines,
            Incoming::TooLong { id, .. } => {
                peer.reply(Reply::Now(frame::refuse(id.as_deref(), Incoming::refusal())));
                continue;
            }
        };
        for line in frame::lines(&lines) {
            // A client that sends faster than it reads waits here.
            let Some(room) = room.upgrade() else { return };
            drop(room.reserve_many(feed::CAPACITY / 2).await);
            handle(peer, &methods, line);
        }
    }
}

fn handle(peer: &Peer, methods: &Dispatcher<Peer>, line: &str) {
    match Frame::parse(line) {
        Err(fault) => peer.reply(Reply::Now(frame::refuse(None, fault))),
        Ok(Frame::Response { id, outcome }) => {
            peer.with(|session| {
                session.answer_request(peer.id, &id, outcome.as_deref().map_err(AsRef::as_ref))
            });
        }
        Ok(Frame::Call(call)) => {
            match call.id.as_deref().and_then(|id| methods.call(id, &call.method, call.params.as_deref())) {
                Some(reply) => peer.reply(reply),
                None => {
                    if let (Err(fault), Some(id)) = (acp::handle(peer, &call), &call.id) {
                        peer.reply(Reply::Now(frame::refuse(Some(id), fault)));
                    }
                }
            }
        }
    }
}
