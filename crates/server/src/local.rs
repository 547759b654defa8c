//! The supervisor's operations as JSON-RPC on its Unix socket, for the CLI and the ACP front.
//!
//! Only the user can reach that socket, so only here can a caller give an agent an environment.

use std::sync::Arc;

use acpd_json::Raw;
use acpd_rpc::control::{self, Accepted, Done, Launch, SetTitle, Titled};
use acpd_rpc::{
    Client, Code, Dispatcher, Fault, Frame, FrameReader, Incoming, LARGEST_INTERNAL_FRAME, Listener, Method,
    Outbox,
};
use acpd_rpc::{Reply, Result, frame, methods, wire};
use acpd_supervisor::api::*;
use acpd_supervisor::tasks::{Task, TaskFields, TaskList};
use acpd_supervisor::{Census, Supervisor, Tree};
use async_trait::async_trait;
use tokio::net::UnixStream;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::Options;

/// A supervisor that is killed again and again is not waited for without end.
const MOST_ATTEMPTS: usize = 5;

methods! {
    "describe": Describe => Description;
    "prepare": Prepare => Uuid;
    "reserve": Reserve => Option<Uuid>;
    "create": Create => Entered;
    "open": Open => Entered;
    "branch": Branch => Branched;
    "list": List => SessionList;
    "tree": Family => Tree;
    "resolve": Resolve => Uuid;
    "show": Show => SessionInfo;
    "rename": Rename => Titled;
    "close": Close => Done;
    "delete": Delete => Batch;
    "archive": Archive => Batch;
    "prompt": Prompt => Accepted;
    "detach": Detach => Done;
    "census": Count => Census;
    "tasks": ListTasks => TaskList;
    "add_task": AddTask => Task;
    "change_task": ChangeTask => Task;
    "run_task": RunTask => Task;
    "remove_task": RemoveTask => Done;
    "stop": Stop => Stopped;
}

wire! {
    pub struct Describe {}

    pub struct Description {
        pub version: String,
        pub pid: u32,
        /// Absent if no supervisor is running.
        pub serving: Option<Serving>,
    }

    pub struct Serving {
        pub url: String,
        pub options: Options,
    }

    pub struct Reserve {
        pub cwd: Option<String>,
        pub agent: Option<String>,
        pub launch: Launch,
    }

    pub struct Prepare {
        pub cwd: String,
        pub agent: Option<String>,
        pub launch: Launch,
    }

    pub struct Create {
        pub request: CreateSession,
        pub caller: Caller,
    }

    pub struct Open {
        pub session_id: Uuid,
        pub cwd: Option<String>,
        pub caller: Caller,
    }

    pub struct Branch {
        pub session_id: Uuid,
        pub request: BranchSession,
        pub cwd: Option<String>,
        pub caller: Option<Caller>,
    }

    pub struct List {
        pub workspace: Option<String>,
        pub query: ListSessions,
        /// Makes it a search.
        pub words: Option<String>,
    }

    pub struct Family {
        pub member: Option<Uuid>,
    }

    pub struct Resolve {
        pub prefix: String,
    }

    pub struct Show {
        pub session_id: Uuid,
    }

    pub struct Rename {
        pub session_id: Uuid,
        pub title: String,
    }

    pub struct Close {
        pub session_id: Uuid,
    }

    pub struct Delete {
        pub session_ids: Vec<String>,
    }

    pub struct Archive {
        pub session_ids: Vec<String>,
        pub archived: bool,
    }

    pub struct Prompt {
        pub session_id: Uuid,
        pub prompt: Raw,
    }

    pub struct Detach {
        pub session_id: Uuid,
        pub client_id: String,
    }

    pub struct Count {}

    pub struct ListTasks {}

    pub struct AddTask {
        pub fields: TaskFields,
    }

    pub struct ChangeTask {
        pub id: String,
        pub fields: TaskFields,
    }

    pub struct RunTask {
        pub id: String,
    }

    pub struct RemoveTask {
        pub id: String,
    }

    /// The supervisor exits when this connection ends.
    pub struct Stop {
        pub keeps_sessions: bool,
    }

    pub struct Stopped {
        pub sessions_closed: usize,
    }
}

/// The serving side.
pub struct Daemon {
    supervisor: Arc<Supervisor>,
    serving: Option<Serving>,
    stopped: CancellationToken,
}

impl Daemon {
    pub fn new(supervisor: Arc<Supervisor>, serving: Option<Serving>) -> Arc<Self> {
        Arc::new(Self { supervisor, serving, stopped: CancellationToken::new() })
    }

    pub async fn listen(self: &Arc<Self>, socket: Listener) {
        while let Some(stream) = self.stopped.run_until_cancelled(socket.accept()).await {
            tokio::spawn(self.clone().serve(stream));
        }
    }

    /// Calls that are under way when the caller goes are dropped, which undoes a create.
    async fn serve(self: Arc<Self>, stream: UnixStream) {
        let (input, output) = stream.into_split();
        let (mut input, (outbox, _)) =
            (FrameReader::new(input, LARGEST_INTERNAL_FRAME), Outbox::spawn(output, 16));
        let (methods, mut calls, mut stops) = (self.methods(), JoinSet::new(), None);
        while let Some(Incoming::Lines(lines)) = input.read().await {
            while calls.try_join_next().is_some() {}
            for line in frame::lines(&lines) {
                let Ok(Frame::Call(call)) = Frame::parse(line) else { continue };
                let id = call.id.as_deref().unwrap_or("null");
                if call.method == Stop::NAME {
                    stops = Some(self.stopped.clone().drop_guard());
                }
                let unknown = || {
                    Fault::new(
                        Code::ProtocolMismatch,
                        "the supervisor is older than this command; run `acpd restart`",
                    )
                };
                match methods.call(id, &call.method, call.params.as_deref()) {
                    Some(Reply::Later(line)) => {
                        let outbox = outbox.clone();
                        calls.spawn(async move { outbox.send(line.await).await });
                    }
                    Some(Reply::Now(line)) => outbox.send(line).await,
                    None => outbox.send(frame::refuse(Some(id), unknown())).await,
                }
            }
        }
        drop(stops);
    }

    fn methods(self: &Arc<Self>) -> Dispatcher<Supervisor> {
        let description = Description {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            serving: self.serving.clone(),
        };
        let mut methods = Dispatcher::new(self.supervisor.clone());
        methods
            .now(move |_, Describe {}| Ok(description.clone()))
            .later(|all, Prepare { cwd, agent, launch }| async move { all.prepare(cwd, agent, launch).await })
            .now(|all, Reserve { cwd, agent, launch }| Ok(all.reserve(cwd, agent, &launch)))
            .later(|all, Create { request, caller }| async move { all.create(request, caller).await })
            .later(|all, Open { session_id, cwd, caller }| async move { all.open(session_id, cwd, caller).await })
            .later(|all, Branch { session_id, request, cwd, caller }| async move { all.branch(session_id, request, cwd, caller).await })
            .later(|all, List { workspace, query, words }| async move {
                match words {
                    Some(q) => all.search(SearchSessions { q, workspace }, query).await,
                    None => all.list(workspace, query).await,
                }
            })
            .later(|all, Family { member }| async move { all.tree(member).await })
            .later(|all, Resolve { prefix }| async move { all.resolve(prefix).await })
            .later(|all, Show { session_id }| async move { all.info(session_id).await })
            .later(|all, Rename { session_id, title }| async move { all.rename(session_id, SetTitle { title, client_id: None }).await })
            .later(|all, Close { session_id }| async move { all.close(session_id, None).await.map(|()| Done {}) })
            .later(|all, Delete { session_ids }| async move { all.delete(session_ids).await })
            .later(|all, Archive { session_ids, archived }| async move { all.archive(session_ids, archived).await })
            .later(|all, Prompt { session_id, prompt }| async move {
                all.call(session_id, &control::Prompt { prompt, client_id: None, scheduled: None }).await
            })
            .later(|all, Detach { session_id, client_id }| async move { all.detach(session_id, client_id).await.map(|()| Done {}) })
            .later(|all, Count {}| async move { all.census().await })
            .later(|all, ListTasks {}| async move { Ok(all.list_tasks().await) })
            .later(|all, AddTask { fields }| async move { all.create_task(fields).await })
            .later(|all, ChangeTask { id, fields }| async move { all.update_task(id, fields).await })
            .later(|all, RunTask { id }| async move { all.run_task(id).await })
            .later(|all, RemoveTask { id }| async move { all.delete_task(id).await.map(|()| Done {}) })
            .later(|all, Stop { keeps_sessions }| async move {
                Ok(Stopped { sessions_closed: if keeps_sessions { 0 } else { all.stop().await? } })
            });
        methods
    }
}

/// A way to reach a supervisor: over its socket, by starting one, or within this process.
#[async_trait]
pub trait Connect: Send + Sync {
    async fn connect(&self) -> Result<UnixStream>;
}

#[async_trait]
impl Connect for Arc<Daemon> {
    async fn connect(&self) -> Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair().map_err(|error| Fault::new(Code::Internal, error))?;
        tokio::spawn(self.clone().serve(theirs));
        Ok(ours)
    }
}

/// The calling side. It connects when first used, and again whenever the supervisor has gone.
pub struct Local {
    connector: Box<dyn Connect>,
    client: tokio::sync::Mutex<Option<Arc<Client>>>,
}

impl Local {
    pub fn new(connector: impl Connect + 'static) -> Self {
        Self { connector: Box::new(connector), client: Default::default() }
    }

    /// Repeats the call if the supervisor goes away during it.
    pub async fn call<M: Method>(&self, params: &M) -> Result<M::Output> {
        for _ in 1..MOST_ATTEMPTS {
            let client = self.client().await?;
            match client.call(params).await {
                Err(_) if client.is_closed() => {}
                outcome => return outcome,
            }
        }
        self.call_once(params).await
    }

    /// For what must not happen twice.
    pub async fn call_once<M: Method>(&self, params: &M) -> Result<M::Output> {
        self.client().await?.call(params).await
    }

    async fn client(&self) -> Result<Arc<Client>> {
        let mut client = self.client.lock().await;
        if let Some(client) = client.as_ref().filter(|client| !client.is_closed()) {
            return Ok(client.clone());
        }
        let lost = Fault::new(Code::SupervisorUnavailable, "the supervisor ended during the request");
        Ok(client.insert(Arc::new(Client::new(self.connector.connect().await?, lost, |_| {}))).clone())
    }
}
