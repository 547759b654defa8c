//! The ACP front: one agent to an editor, with any number of sessions behind it.
//!
//! The supervisor makes, lists and opens sessions. A session's own frames go straight to its child,
//! so a turn does not notice the supervisor being killed.

mod link;
mod sessions;

use std::collections::HashMap;
use std::sync::Arc;

use acpd_home::{Environment, Home};
use acpd_json::Object;
use acpd_rpc::acp::{self, CANCEL_REQUEST};
use acpd_rpc::control::Launch;
use acpd_rpc::frame::{self, Call};
use acpd_rpc::{Code, Fault, Frame, FrameReader, Incoming, LARGEST_FRAME, Outbox, Result};
use acpd_transcript::{Source, SourceType};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::local::{self, Local};
use link::{Command, Link, Purpose};

/// The control methods that a client may call. The others could give an agent an environment.
const PUBLIC_CONTROL: [&str; 3] = ["_acpd/leave", "_acpd/session_source", "_acpd/parent_session"];

/// The notification that carries an event. Its name is the one that the Qwen SDK listens for.
pub const EVENT: &str = "_qwen/notify";

pub struct Options {
    /// Absent: the supervisor's default.
    pub agent: Option<String>,
    /// Absent: the supervisor's.
    pub env: Option<Environment>,
    /// Where the agent runs until there is a session.
    pub cwd: String,
    /// For new sessions whose request gives none. Absent: from a local client's name.
    pub source: Option<Source>,
    /// The client came over HTTP. It can name no command, and its idle sessions close when it goes.
    pub is_remote: bool,
    /// Events that ACP has no message for are sent as `_qwen/notify`.
    pub wants_events: bool,
    /// The client is shown, and asked about, only the turns that it prompted.
    pub own_turns_only: bool,
    /// For a transport that gives each session a stream of its own.
    pub session_stream: Option<Box<dyn Fn(Uuid) -> Outbox + Send + Sync>>,
}

impl Options {
    /// For a client that this process serves on behalf of its user.
    pub fn local(agent: Option<String>, cwd: String, source: Option<Source>) -> Self {
        Self {
            agent,
            env: Some(std::env::vars_os().collect()),
            cwd,
            source,
            is_remote: false,
            wants_events: false,
            own_turns_only: false,
            session_stream: None,
        }
    }
}

struct Front {
    home: Home,
    supervisor: Local,
    options: Options,
    client_id: String,
    client: Outbox,
    state: Mutex<State>,
    gone: CancellationToken,
}

#[derive(Default)]
struct State {
    launch: Launch,
    /// The newest last.
    sessions: Vec<(Uuid, mpsc::Sender<Command>)>,
    lobby: Option<Lobby>,
    /// Where the answer to each of the agents' open requests must go.
    asked: HashMap<String, mpsc::WeakSender<Command>>,
}

/// A child with no session yet, which answers `initialize` and `authenticate`.
struct Lobby {
    id: Uuid,
    link: mpsc::Sender<Command>,
    is_ready: bool,
}

/// Serves one client until its input ends. Its sessions go on.
pub async fn serve(
    home: Home,
    supervisor: Local,
    options: Options,
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Send + Unpin + 'static,
) {
    let (client, mut writer) = Outbox::spawn(output, 4);
    let state = Mutex::new(State {
        launch: Launch { env: options.env.clone(), ..Launch::default() },
        ..State::default()
    });
    let client_id = format!("client_{}", Uuid::new_v4());
    let front = Arc::new(Front {
        home,
        supervisor,
        options,
        client_id,
        client,
        state,
        gone: CancellationToken::new(),
    });
    let _gone = front.gone.clone().drop_guard();
    tokio::select! {
        () = front.read(FrameReader::new(input, LARGEST_FRAME)) => {}
        _ = &mut writer => {}
    }
    if front.options.is_remote {
        let sessions: Vec<Uuid> = front.state.lock().sessions.iter().map(|(id, _)| *id).collect();
        let leaving = sessions
            .into_iter()
            .map(|session_id| local::Detach { session_id, client_id: front.client_id.clone() });
        futures_util::future::join_all(leaving.map(async |detach| front.supervisor.call(&detach).await))
            .await;
    }
}

impl Front {
    async fn read(self: &Arc<Self>, mut input: FrameReader<impl AsyncRead + Unpin>) {
        while let Some(incoming) = input.read().await {
            match incoming {
                Incoming::Lines(lines) => {
                    for line in frame::lines(&lines) {
                        self.route(line).await;
                    }
                }
                // The agent must not wait for an answer that was too large to pass.
                Incoming::TooLong { id: Some(id), is_call: false }
                    if self.state.lock().asked.contains_key(&id) =>
                {
                    self.route(frame::refuse(Some(&id), Incoming::refusal()).trim_end()).await;
                }
                Incoming::TooLong { id, .. } => {
                    self.client.send(frame::refuse(id.as_deref(), Incoming::refusal())).await
                }
            }
        }
    }

    async fn route(self: &Arc<Self>, line: &str) {
        let pass = || Command::Pass { line: format!("{line}\n"), request: None };
        match Frame::parse(line) {
            Err(fault) => self.client.send(frame::refuse(None, fault)).await,
            Ok(Frame::Response { id, .. }) => {
                let link = self.state.lock().asked.remove(&*id).and_then(|link| link.upgrade());
                if let Some(link) = link {
                    let _ = link.send(pass()).await;
                }
            }
            // Only the child that has the request knows its id.
            Ok(Frame::Call(call)) if call.method == CANCEL_REQUEST => {
                let links = self.state.lock().links();
                for link in links {
                    let _ = link.send(pass()).await;
                }
            }
            Ok(Frame::Call(call)) => {
                if let (Err(fault), Some(id)) = (self.call(&call, line).await, &call.id) {
                    self.client.send(frame::refuse(Some(id), fault)).await;
                }
            }
        }
    }

    async fn call(self: &Arc<Self>, call: &Call<'_>, line: &str) -> Result<()> {
        let (method, params) = (&*call.method, call.params());
        if method.starts_with("_acpd/") && !PUBLIC_CONTROL.contains(&method) {
            return Err(Fault::method_not_found(method));
        }
        let names_command = |server: &&str| Object::or_empty(server).offers("command");
        if self.options.is_remote && params.elements("mcpServers").iter().any(names_command) {
            let message = "a client over HTTP cannot name a command; give its MCP servers as http or sse";
            return Err(Fault::new(Code::CommandNotAllowed, message));
        }
        if let Some(id) = &call.id
            && self.manage(id, method, &params).await?
        {
            return Ok(());
        }
        let purpose = match method {
            "initialize" => {
                self.state.lock().launch.initialize = Some(params.to_raw());
                Purpose::Initialize
            }
            "authenticate" => Purpose::Login(Some(params.to_raw())),
            "logout" => Purpose::Login(None),
            "session/prompt" => Purpose::Prompt,
            "session/set_mode" | "session/set_model" | "session/set_config_option" => Purpose::Setting,
            _ => Purpose::Other,
        };
        let is_of_session = params.get("sessionId").is_some()
            || (method.starts_with("session/") && method != "session/options");
        let session_id = is_of_session.then(|| acp::session_id(&params)).transpose()?;
        let stream = session_id.filter(|_| purpose.is_of_session());
        let command = Command::Pass {
            line: format!("{line}\n"),
            request: call.id.as_deref().map(|id| (id.to_owned(), purpose)),
        };
        let link = session_id.map_or_else(|| Ok(self.any_link()), |id| self.session_link(id));
        let passed =
            async { link?.send(command).await.map_err(|_| Fault::not_live(session_id.unwrap_or_default())) };
        if let (Err(fault), Some(id)) = (passed.await, &call.id) {
            self.stream(stream).send(frame::refuse(Some(id), fault)).await;
        }
        Ok(())
    }

    fn stream(&self, session: Option<Uuid>) -> Outbox {
        self.options
            .session_stream
            .as_ref()
            .zip(session)
            .map_or_else(|| self.client.clone(), |(stream, id)| stream(id))
    }

    fn session_link(&self, id: Uuid) -> Result<mpsc::Sender<Command>> {
        let state = self.state.lock();
        state
            .sessions
            .iter()
            .find(|(linked, _)| *linked == id)
            .map(|(_, link)| link.clone())
            .ok_or_else(|| Fault::not_live(id))
    }

    fn link_session(self: &Arc<Self>, id: Uuid) -> mpsc::Sender<Command> {
        self.session_link(id).unwrap_or_else(|_| {
            let link = Link::spawn(self, id, false);
            self.state.lock().sessions.push((id, link.clone()));
            link
        })
    }

    /// The link ends once it has passed on the answers that it still owes.
    fn unlink_session(&self, id: Uuid) {
        self.state.lock().sessions.retain(|(linked, _)| *linked != id);
    }

    /// For a call that names no session, which any of our agents can answer.
    fn any_link(self: &Arc<Self>) -> mpsc::Sender<Command> {
        let mut state = self.state.lock();
        state.links().pop().unwrap_or_else(|| {
            let id = Uuid::new_v4();
            state.lobby.insert(Lobby { id, link: Link::spawn(self, id, true), is_ready: false }).link.clone()
        })
    }

    /// Runs a task for as long as the client is here.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.gone.clone().run_until_cancelled_owned(task));
    }

    fn default_source(&self) -> Option<Source> {
        if self.options.is_remote {
            return None;
        }
        self.options.source.clone().or_else(|| {
            let name =
                self.state.lock().launch.initialize.as_ref()?.object().object("clientInfo").text("name")?;
            Some(Source { source_type: SourceType::from_name(&name)?, source_id: None })
        })
    }
}

impl State {
    fn links(&self) -> Vec<mpsc::Sender<Command>> {
        self.sessions
            .iter()
            .map(|(_, link)| link)
            .chain(self.lobby.iter().map(|lobby| &lobby.link))
            .cloned()
            .collect()
    }
}

/// Adds what the front can do to a child's answer to `initialize`.
fn initialized(result: &str) -> String {
    let mut result = Object::or_empty(result);
    result.edit("agentCapabilities", |capabilities| {
        capabilities.edit("sessionCapabilities", |session| {
            ["list", "fork", "delete", "archive"].iter().for_each(|name| _ = session.set_json(name, "{}"))
        });
    });
    // A client adds these arguments to our command line. After `--`, `acpd acp` hands them to the agent.
    let methods = acpd_json::array(result.elements("authMethods").into_iter().map(Object::or_empty).map(
        |mut method| {
            if method.get("type") == Some(r#""terminal""#) {
                let args = acpd_json::array([&[r#""--""#], &*method.elements("args")].concat());
                method.set_json("args", args);
            }
            method.to_json()
        },
    ));
    result.set_json("authMethods", methods).to_json()
}
