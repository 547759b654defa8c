//! The child's state, and the step that follows every change to it.
//!
//! Handlers only change the state and append records. `settle` then saves them, tells the clients,
//! and gives the agent whatever is next, in that order: so nobody sees what is not written.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use acpd_home::Home;
use acpd_rpc::control::{Launch, Status};
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::edits::EditWatch;
use acpd_transcript::payload::CloseReason;
use acpd_transcript::{Entry, Source, Store, Summary, Writer};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use uuid::Uuid;

use crate::agent::Agent;
use crate::clients::{Connection, ConnectionId};
use crate::relay::Deferred;
use crate::requests::Requests;
use crate::turns::Progress;

/// How long streamed updates stay unsynced, and how often a failed write is tried again.
const SYNC_DELAY: Duration = Duration::from_millis(500);

pub type Task = AbortOnDropHandle<()>;

#[derive(Clone)]
pub struct Shared(Arc<Mutex<Session>>);

/// What the exit waits for.
#[derive(Clone, Default)]
pub struct Life {
    pub closing: CancellationToken,
    pub released: CancellationToken,
    pub agents: TaskTracker,
    pub replies: TaskTracker,
    pub feeds: TaskTracker,
}

/// What an agent process is started for. If this changes, so must the process.
#[derive(Clone, PartialEq)]
pub struct Target {
    pub session_id: Uuid,
    pub workspace: String,
    /// Absent until the default agent has been looked up.
    pub agent: Option<String>,
}

pub struct Session {
    me: Weak<Mutex<Session>>,
    pub life: Life,
    pub home: Home,
    pub store: Store,
    pub target: Target,
    /// What the child was started for.
    pub first_target: Target,
    pub launch: Launch,
    pub idle_timeout: Duration,
    pub sleep_timeout: Option<Duration>,

    /// Absent until a client makes or opens a session.
    pub writer: Option<Writer>,
    pub listener: Option<Task>,
    /// The connection whose create is not complete.
    pub provisional: Option<ConnectionId>,
    /// This child made the session, and it has had no prompt.
    pub takes_identity: bool,
    pub unsaved_source: Option<Source>,
    pub storage_error: Option<String>,
    pub status: watch::Sender<Option<Arc<Status>>>,

    pub connections: BTreeMap<ConnectionId, Connection>,
    pub outgoing: Vec<(ConnectionId, String)>,
    /// Clients that hold an id rather than a connection.
    pub registered: HashSet<String>,
    pub joins: usize,

    pub agent: Option<Agent>,
    pub starting: bool,
    /// Why the last start failed, until the next begins.
    pub start_failure: Option<Fault>,
    pub deferred: VecDeque<Deferred>,
    pub progress: Progress,
    pub requests: Requests,
    edits: EditWatch,

    sync_timer: Option<Task>,
    idle_timer: Option<Task>,
    sleep_timer: Option<Task>,
}

impl Shared {
    pub fn new(home: Home, agent: Option<String>) -> Self {
        let workspace = std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned();
        let target = Target { session_id: Uuid::new_v4(), workspace, agent };
        Self(Arc::new_cyclic(|me| {
            Mutex::new(Session {
                me: me.clone(),
                life: Life::default(),
                store: Store::new(home.data()),
                home,
                first_target: target.clone(),
                target,
                launch: Launch::default(),
                idle_timeout: Duration::ZERO,
                sleep_timeout: None,
                writer: None,
                listener: None,
                provisional: None,
                takes_identity: false,
                unsaved_source: None,
                storage_error: None,
                status: watch::Sender::new(None),
                connections: BTreeMap::new(),
                outgoing: Vec::new(),
                registered: HashSet::new(),
                joins: 0,
                agent: None,
                starting: false,
                start_failure: None,
                deferred: VecDeque::new(),
                progress: Progress::default(),
                requests: Requests::default(),
                edits: EditWatch::default(),
                sync_timer: None,
                idle_timer: None,
                sleep_timer: None,
            })
        }))
    }

    pub fn with<T>(&self, change: impl FnOnce(&mut Session) -> T) -> T {
        let mut session = self.0.lock();
        let result = change(&mut session);
        session.settle();
        result
    }
}

impl Session {
    pub fn shared(&self) -> Shared {
        Shared(self.me.upgrade().expect("a session is reached only through its handle"))
    }

    pub fn id(&self) -> Uuid {
        self.target.session_id
    }

    pub fn is_closing(&self) -> bool {
        self.life.closing.is_cancelled()
    }

    pub fn summary(&self) -> Option<&Summary> {
        self.writer.as_ref().map(Writer::summary)
    }

    /// The writer of a session that is open and not closing.
    pub fn live(&mut self) -> Result<&mut Writer> {
        let (id, closing) = (self.id(), self.is_closing());
        match &mut self.writer {
            _ if closing => Err(Fault::not_live(id)),
            Some(writer) => Ok(writer),
            None => Err(Fault::new(
                Code::SessionNotFound,
                "this child has no session yet; call session/new or session/load",
            )),
        }
    }

    /// Appends a record that is kept, and tried again, if the disk fails.
    pub fn record(&mut self, entry: &Entry) {
        let is_closing = self.is_closing();
        let Some(writer) = self.writer.as_mut().filter(|_| !is_closing) else { return };
        writer.append(entry);
        if let Err(error) = self.edits.see(&self.store, writer.summary(), entry) {
            tracing::warn!("cannot index an edit for git: {error}");
        }
    }

    /// Runs `action` after a while, unless the task is dropped first.
    pub fn after(&self, delay: Duration, action: impl FnOnce(&mut Session) + Send + 'static) -> Task {
        let shared = self.shared();
        Task::new(tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            shared.with(action);
        }))
    }

    fn settle(&mut self) {
        // While the disk fails, only the timer tries it again.
        while self.storage_error.is_none() && self.save(Writer::flush) && self.advance_turn() {}
        self.advance_agent();
        self.publish();
        self.send_outgoing();
        self.set_timers();
    }

    pub fn save(&mut self, save: impl FnOnce(&mut Writer) -> std::io::Result<()>) -> bool {
        let error = self.writer.as_mut().and_then(|writer| save(writer).err()).map(|error| error.to_string());
        if let (Some(error), None) = (&error, &self.storage_error) {
            tracing::error!("cannot save the transcript: {error}");
        }
        self.storage_error = error;
        self.storage_error.is_none()
    }

    fn publish(&mut self) {
        let Some(writer) = &self.writer else { return };
        let (end, client_count, storage_error) =
            (writer.published(), self.client_count(), self.storage_error.clone());
        let last = self.status.borrow().clone();
        let source = self.unsaved_source.as_ref().or(writer.summary().source.as_ref());
        let is_unchanged = last.as_ref().is_some_and(|last| {
            (last.end, last.client_count, &last.storage_error, last.summary.source.as_ref())
                == (end, client_count, &storage_error, source)
        });
        let is_asleep = self.is_asleep();
        if is_unchanged && last.as_ref().is_some_and(|last| last.is_asleep == is_asleep) {
            return;
        }
        let mut summary = match &last {
            Some(last) if end < writer.length() => last.summary.clone(),
            _ => writer.summary().clone(),
        };
        summary.source = source.cloned();
        self.status.send_replace(Some(Arc::new(Status {
            summary,
            end,
            client_count,
            storage_error,
            is_asleep,
        })));
        if !is_unchanged {
            (self.idle_timer, self.sleep_timer) = (None, None);
        }
    }

    pub fn current_status(&mut self) -> Option<Status> {
        self.settle();
        self.status.borrow().as_deref().cloned()
    }

    fn set_timers(&mut self) {
        let Some(writer) = &self.writer else { return };
        let is_quiet = !writer.summary().is_busy() && !self.starting;
        let is_idle = is_quiet && !self.is_attended();
        if (!writer.is_synced() || self.storage_error.is_some()) && self.sync_timer.is_none() {
            self.sync_timer = Some(self.after(SYNC_DELAY, |session| {
                session.sync_timer = None;
                session.save(Writer::sync);
            }));
        }
        if let Some(timeout) =
            self.sleep_timeout.filter(|_| is_quiet && self.agent.is_some() && self.sleep_timer.is_none())
        {
            self.sleep_timer = Some(self.after(timeout, |session| {
                session.sleep_timer = None;
                session.sleep();
            }));
        }
        // Closing while the disk fails would drop what is still unsaved.
        if !is_idle || self.storage_error.is_some() {
            self.idle_timer = None;
        } else if self.idle_timer.is_none() {
            self.idle_timer =
                Some(self.after(self.idle_timeout, |session| session.close(CloseReason::Idle, None)));
        }
    }
}
