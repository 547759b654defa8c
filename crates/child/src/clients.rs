//! Who is using the session, and how frames reach them.

use acpd_json::Raw;
use acpd_rpc::control::{Attach, Join, Joined, Leave, Left, Ready, Wait};
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::Writer;
use acpd_transcript::payload::CloseReason;
use tokio::sync::mpsc;
use uuid::Uuid;

use crate::feed::{Follow, Order};
use crate::session::Session;

/// Registered clients that never leave would otherwise grow without end.
const MOST_CLIENTS: usize = 10_000;

/// Later connections have higher numbers.
pub type ConnectionId = u64;

pub struct Connection {
    pub feed: mpsc::Sender<Order>,
    pub is_supervisor: bool,
    /// What an ACP client said in `initialize`.
    pub capabilities: Option<Raw>,
    /// Set once it follows the session.
    pub client_id: Option<String>,
    pub own_turns_only: bool,
}

impl Session {
    pub fn client_count(&self) -> usize {
        self.registered.len()
            + self.connections.values().filter(|connection| connection.client_id.is_some()).count()
    }

    /// Whether any client can reach the session now. Registered ones need a supervisor.
    pub fn is_attended(&self) -> bool {
        let is_way_in = |connection: &Connection| connection.is_supervisor && !self.registered.is_empty();
        self.connections.values().any(|connection| connection.client_id.is_some() || is_way_in(connection))
    }

    /// The connections that hear the agent: the session's clients or, before there is one, any ACP client.
    pub fn audience(&self) -> impl DoubleEndedIterator<Item = (ConnectionId, &Connection)> {
        let hears = |connection: &Connection| match self.writer {
            Some(_) => connection.client_id.is_some(),
            None => connection.capabilities.is_some(),
        };
        self.connections
            .iter()
            .filter(move |(_, connection)| hears(connection))
            .map(|(id, connection)| (*id, connection))
    }

    pub fn client_of(&self, connection: ConnectionId) -> Option<String> {
        self.connections.get(&connection)?.client_id.clone()
    }

    pub fn check_client(&self, client_id: Option<&str>) -> Result<()> {
        let is_connected =
            |id| self.connections.values().any(|connection| connection.client_id.as_deref() == Some(id));
        match client_id {
            Some(id) if !self.registered.contains(id) && !is_connected(id) => Err(Fault::new(
                Code::InvalidClientId,
                "this session did not issue that client id; load or resume it for one",
            )),
            _ => Ok(()),
        }
    }

    /// Registers a client, and starts the agent.
    pub fn join(&mut self, Join { launch, attaches, is_lazy, wait }: Join) -> Result<Joined> {
        self.live()?;
        if self.registered.len() >= MOST_CLIENTS {
            let message = format!("the session has its limit of {MOST_CLIENTS} clients; detach some");
            return Err(Fault::new(Code::TooManyRequests, message).with("limit", MOST_CLIENTS));
        }
        // Someone who comes to watch must not take an editor's MCP servers and environment from its agent.
        if let Some(launch) = launch.filter(|_| self.audience().next().is_none()) {
            self.launch = launch;
        }
        if self.agent.is_none() {
            self.command()?;
        }
        let client_id = format!("client_{}", Uuid::new_v4());
        if !attaches {
            self.registered.insert(client_id.clone());
        }
        (self.provisional, self.joins) = (None, self.joins + 1);
        let must_wait = self.must_wait(wait);
        if !is_lazy || must_wait || self.agent.is_some() {
            drop(self.when_started());
        }
        Ok(Joined { client_id, ready: (!must_wait).then(|| self.ready()).transpose()? })
    }

    pub fn must_wait(&self, wait: Wait) -> bool {
        wait == Wait::Agent || (wait == Wait::Context && self.context_restored().is_none())
    }

    pub fn ready(&mut self) -> Result<Ready> {
        self.live()?;
        let status = self.current_status().ok_or_else(|| Fault::not_live(self.id()))?;
        let state = self.store.agent_state(&status.summary);
        Ok(Ready { context_restored: self.context_restored(), state, status })
    }

    pub fn leave(&mut self, from: ConnectionId, Leave { client_id, abandoned }: Leave) -> Result<Left> {
        let client_id = client_id.or(self.client_of(from)).unwrap_or_default();
        let is_busy = self.live()?.summary().is_busy();
        if !abandoned {
            self.check_client(Some(&client_id))?;
        }
        self.registered.remove(&client_id);
        self.connections
            .values_mut()
            .for_each(|connection| _ = connection.client_id.take_if(|id| *id == client_id));
        // Another client that has joined may be about to attach.
        let closed = self.client_count() == 0 && !is_busy && !(abandoned && self.joins > 1);
        if closed {
            self.close(CloseReason::LastClientDetached, None);
        }
        let unused = self.joins == 1 && self.takes_identity;
        self.joins = self.joins.saturating_sub(usize::from(abandoned));
        Ok(Left { closed, unused })
    }

    pub fn attach(&mut self, id: ConnectionId, attach: Attach, marks_batches: bool) -> Result<()> {
        let Attach {
            client_id,
            client_capabilities,
            after,
            is_load,
            awaiting,
            wants_records,
            own_turns_only,
        } = attach;
        self.live()?;
        let status = self.current_status().ok_or_else(|| Fault::not_live(self.id()))?;
        let Some(connection) = self.connections.get_mut(&id) else { return Ok(()) };
        (connection.client_id, connection.capabilities) =
            (Some(client_id.clone()), Some(client_capabilities.clone()));
        connection.own_turns_only = own_turns_only;
        let follow = Follow {
            store: self.store.clone(),
            session_id: self.id(),
            client_id,
            wants_cursors: client_capabilities.object().object("session").offers("cursors"),
            after: after.unwrap_or(status.summary.last_seq),
            first: status.summary.context.commands_seq.filter(|_| after.is_none()),
            end: status.end,
            replays_through: if is_load { status.summary.last_seq } else { 0 },
            marks_batches,
            wants_records,
            own_turns_only,
        };
        for id_of_prompt in awaiting {
            self.order(id, Order::Await(id_of_prompt.get().to_owned()));
        }
        self.order(id, Order::Follow(Box::new(follow)));
        self.requests.forget(id);
        Ok(())
    }

    pub fn disconnect(&mut self, id: ConnectionId) {
        self.send_outgoing();
        let was_client =
            self.connections.remove(&id).is_some_and(|connection| connection.capabilities.is_some());
        self.requests.forget(id);
        self.route_requests();
        let is_unwanted = self.connections.values().all(|connection| was_client && connection.is_supervisor);
        if self.provisional == Some(id) || (self.writer.is_none() && is_unwanted) {
            self.close(CloseReason::Shutdown, None);
        }
    }

    /// Sends a frame after every record that has been appended so far.
    pub fn send(&mut self, to: ConnectionId, line: String) {
        self.outgoing.push((to, line));
    }

    pub fn send_outgoing(&mut self) {
        let after = self.writer.as_ref().map_or(0, Writer::published);
        for (to, line) in std::mem::take(&mut self.outgoing) {
            self.order(to, Order::Send { after, line });
        }
    }

    /// A connection that leaves this much unread is dropped. It can attach again from its cursor.
    pub fn order(&mut self, to: ConnectionId, order: Order) {
        if self.connections.get(&to).is_some_and(|connection| connection.feed.try_send(order).is_err()) {
            self.disconnect(to);
        }
    }
}
