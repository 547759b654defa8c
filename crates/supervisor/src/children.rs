//! Spawning children, and finding the ones that an earlier supervisor or an editor left.

use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use acpd_rpc::control::{self, Close, Heartbeat, Hello, Open, Status};
use acpd_rpc::{Client, Code, Fault, Method, Result};
use acpd_transcript::payload::CloseReason;
use tokio::net::UnixStream;
use tokio::sync::{Notify, watch};
use uuid::Uuid;

use crate::Supervisor;

/// A child that does not greet in this time is stopped or stuck on its disk.
const GREETING_DEADLINE: Duration = Duration::from_secs(10);
/// How long a reader waits for a child before it makes do with what it knows.
pub const STUCK_CHILD_WAIT: Duration = Duration::from_secs(2);

/// A connection to a child.
pub struct Child {
    pub id: Uuid,
    pub client: Client,
    /// `None` until the child has its session.
    pub status: watch::Receiver<Option<Arc<Status>>>,
}

impl Child {
    async fn greet(id: Uuid, stream: UnixStream, has_idle_agent: Arc<Notify>) -> Result<Arc<Self>> {
        let (sender, status) = watch::channel(None);
        let lost =
            Fault::new(Code::SessionDied, format!("the process of session {id} ended; resume it to go on"));
        let client = Client::new(stream, lost, move |call| {
            if call.method == control::STATUS
                && let Ok(status) =
                    serde_json::from_str::<Option<Arc<Status>>>(call.params.as_deref().unwrap_or_default())
            {
                let is_idle =
                    status.as_ref().is_some_and(|status| !status.is_asleep && !status.summary.is_busy());
                sender.send_replace(status);
                if is_idle {
                    has_idle_agent.notify_one();
                }
            }
        });
        let silent =
            |_| Fault::new(Code::SessionLocked, format!("the process of session {id} does not answer"));
        tokio::time::timeout(GREETING_DEADLINE, client.call(&Hello { version: control::VERSION }))
            .await
            .map_err(silent)??;
        Ok(Arc::new(Self { id, client, status }))
    }

    pub fn status(&self) -> Option<Arc<Status>> {
        self.status.borrow().clone()
    }

    /// Its status, unless it is yet to open its session, or has closed it or died.
    pub fn live_status(&self) -> Option<Arc<Status>> {
        self.status().filter(|status| !status.summary.closed && !self.client.is_closed())
    }

    pub async fn call<M: Method>(&self, params: &M) -> Result<M::Output> {
        self.client.call(params).await
    }

    pub async fn close(&self, request: Close) -> Result<()> {
        let outcome = self.call(&request).await;
        if !outcome.as_ref().is_err_and(|fault| fault.code == Code::InvalidClientId) {
            self.client.closed().await;
        }
        outcome.map(drop)
    }

    /// Closes a child whose work is done or has failed.
    pub async fn dismiss(&self) {
        let _ = self.close(Close { reason: CloseReason::LastClientDetached, client_id: None }).await;
    }
}

/// Whether a call failed only because the child was ending anyway.
pub fn is_gone<T>(outcome: &Result<T>) -> bool {
    outcome.as_ref().is_err_and(|fault| matches!(fault.code, Code::SessionDied | Code::SessionNotFound))
}

impl Supervisor {
    pub(crate) async fn spawn(&self, id: Uuid) -> Result<Arc<Child>> {
        if self.stopping.is_cancelled() {
            return Err(Fault::new(Code::SupervisorUnavailable, "acpd is stopping"));
        }
        let limit = self.config.max_sessions;
        if self.children.lock().len() >= limit {
            let message =
                format!("the limit of {limit} live sessions is reached; close some, or raise max_sessions");
            return Err(Fault::new(Code::SessionLimitExceeded, message).with("limit", limit));
        }
        let log = acpd_home::open_for_append(&self.home.log(id))?;
        let start = || -> std::io::Result<UnixStream> {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            let mut command = self.home.command("child");
            command.arg("--supervised").current_dir("/");
            command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(log);
            let mut process = tokio::process::Command::from(command).spawn()?;
            tokio::spawn(async move { process.wait().await });
            ours.set_nonblocking(true)?;
            UnixStream::from_std(ours)
        };
        let stream = start().map_err(|error| {
            Fault::new(Code::Internal, format!("cannot start a session's process: {error}"))
        });
        let child = async { Child::greet(id, stream?, self.has_idle_agent.clone()).await }.await;
        child.inspect_err(|_| self.remove_empty_log(id))
    }

    pub(crate) fn remove_empty_log(&self, id: Uuid) {
        let log = self.home.log(id);
        if log.metadata().is_ok_and(|log| log.len() == 0) {
            let _ = std::fs::remove_file(log);
        }
    }

    /// Keeps a child until its connection ends.
    pub(crate) fn adopt(self: &Arc<Self>, child: &Arc<Child>) {
        self.children.lock().insert(child.id, child.clone());
        let (supervisor, child) = (self.clone(), child.clone());
        tokio::spawn(async move {
            child.client.closed().await;
            let was_closed = child.status().is_none_or(|status| status.summary.closed);
            match was_closed {
                true => tracing::info!(session = %child.id, "session closed"),
                false => tracing::warn!(session = %child.id, "session died"),
            }
            supervisor.forget(&child);
        });
    }

    pub(crate) fn forget(&self, child: &Arc<Child>) {
        self.ended.lock().insert(child.id);
        self.index.has_work.notify_one();
        let mut children = self.children.lock();
        if children.get(&child.id).is_some_and(|kept| Arc::ptr_eq(kept, child)) {
            children.remove(&child.id);
        }
    }

    pub(crate) async fn connect(&self, id: Uuid) -> Result<Option<Arc<Child>>> {
        match acpd_rpc::connect(&self.home.session_socket(id)) {
            Ok(stream) => match Child::greet(id, stream, self.has_idle_agent.clone()).await {
                gone if is_gone(&gone) => Ok(None),
                child => child.map(Some),
            },
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                Ok(None)
            }
            Err(error) => Err(Fault::new(Code::Internal, format!("cannot reach session {id}: {error}"))),
        }
    }

    /// The session's child, if it has one, even one that is closing.
    pub(crate) async fn find(self: &Arc<Self>, id: Uuid) -> Result<Option<Arc<Child>>> {
        let known = || self.children.lock().get(&id).filter(|child| !child.client.is_closed()).cloned();
        if let Some(child) = known() {
            return Ok(Some(child));
        }
        let found = self.connect(id).await?.filter(|child| child.status().is_some());
        Ok(known().or(found).inspect(|child| {
            if known().is_none() {
                tracing::info!(session = %id, "session reattached");
                self.adopt(child);
            }
        }))
    }

    pub(crate) async fn live(self: &Arc<Self>, id: Uuid) -> Result<Arc<Child>> {
        self.find(id).await?.filter(|child| child.live_status().is_some()).ok_or_else(|| {
            match self.store.path(id).exists() {
                true => Fault::not_live(id),
                false => Fault::session_not_found(id),
            }
        })
    }

    /// Brings our copy of a child's status up to date. An editor hears from the child directly, so it
    /// may know of a turn's end, and ask us about it, before we do.
    pub(crate) async fn catch_up(&self, child: &Child) {
        let length = self.store.path(child.id).metadata().map(|file| file.len());
        if child.live_status().is_some_and(|status| length.is_ok_and(|length| length != status.end)) {
            let _ = tokio::time::timeout(STUCK_CHILD_WAIT, child.call(&Heartbeat { client_id: None })).await;
        }
    }

    pub(crate) fn live_children(&self) -> Vec<Arc<Child>> {
        self.children.lock().values().filter(|child| child.live_status().is_some()).cloned().collect()
    }

    /// Connects to every child that has a socket and is not yet known.
    pub async fn discover(self: &Arc<Self>) {
        let sockets = std::fs::read_dir(self.home.run()).into_iter().flatten().flatten();
        let ids = sockets
            .filter_map(|socket| Uuid::try_parse(socket.file_name().to_str()?.strip_suffix(".sock")?).ok());
        let is_spare = |id: &Uuid| self.spares.lock().iter().any(|spare| spare.child.id == *id);
        let unknown: Vec<Uuid> =
            ids.filter(|id| !self.children.lock().contains_key(id) && !is_spare(id)).collect();
        let finding = unknown.into_iter().map(|id| {
            let supervisor = self.clone();
            tokio::spawn(async move {
                let socket = supervisor.home.session_socket(id);
                let is_stale = || {
                    acpd_rpc::connect(&socket)
                        .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
                };
                match supervisor.find(id).await {
                    Ok(None) => {
                        _ = supervisor
                            .store
                            .if_unlocked(id, || is_stale().then(|| std::fs::remove_file(&socket)))
                    }
                    Ok(Some(_)) => {}
                    Err(fault) => tracing::warn!(session = %id, "{fault}"),
                }
            })
        });
        let _ = tokio::time::timeout(STUCK_CHILD_WAIT, futures_util::future::join_all(finding)).await;
    }

    /// The session's live child, starting one if need be, and whether it was live already.
    /// The caller holds the session's lock.
    pub(crate) async fn wake(self: &Arc<Self>, id: Uuid) -> Result<(Arc<Child>, bool)> {
        match self.find(id).await? {
            Some(child) if child.live_status().is_some() => return Ok((child, true)),
            Some(closing) => closing.client.closed().await,
            None => {}
        }
        if !self.store.path(id).exists() {
            return Err(Fault::session_not_found(id));
        }
        let child = self.spawn(id).await?;
        self.adopt(&child);
        if let Err(fault) = child.call(&Open { session_id: id }).await {
            child.dismiss().await;
            self.remove_empty_log(id);
            return Err(fault);
        }
        tracing::info!(session = %id, "session opened");
        Ok((child, false))
    }

    /// Uses a session's child, and leaves the session live or stored as it was.
    pub(crate) async fn borrow<T>(
        self: &Arc<Self>,
        id: Uuid,
        work: impl AsyncFnOnce(&Child) -> Result<T>,
    ) -> Result<T> {
        let _session = self.sessions.lock(id).await;
        let (child, was_live) = self.wake(id).await?;
        let outcome = work(&child).await;
        if !was_live {
            child.dismiss().await;
        }
        outcome
    }
}
