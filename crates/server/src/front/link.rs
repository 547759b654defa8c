//! The front's connection to one child. If the child dies, it carries on from its cursor with the next.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use acpd_json::Raw;
use acpd_rpc::acp::{self, CANCEL_REQUEST};
use acpd_rpc::control::{self, Attach, Cursor, Wait};
use acpd_rpc::{
    Code, Fault, Frame, FrameReader, Incoming, LARGEST_INTERNAL_FRAME, Method, Outbox, Result, frame,
};
use acpd_supervisor::api::Entered;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::mpsc;
use uuid::Uuid;

use super::Front;
use crate::local;

const MOST_UNREAD: usize = 1024;
/// How often a link whose session has closed looks whether someone else has opened it.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// A child that keeps dying, or cannot relay its transcript, is not started without end.
const MOST_RECOVERIES: usize = 5;

pub enum Command {
    /// A client's frame, with its id and purpose if it is a request.
    Pass {
        line: String,
        request: Option<(String, Purpose)>,
    },
    Open {
        id: String,
        cwd: Option<String>,
        session: Raw,
        /// The history to replay starts after this record.
        after: Option<u64>,
    },
    Welcome {
        id: String,
        entered: Box<Entered>,
        after: Option<u64>,
        session: Raw,
    },
}

/// What is to be done with the answer to a request.
pub enum Purpose {
    Prompt,
    Setting,
    Initialize,
    Login(Option<Raw>),
    /// A load or resume, which is answered with this result once the child has replayed.
    Open(String),
    /// Our own attach. These requests were lost with the last child, unless its replay has answered them.
    Recovery(Vec<String>),
    Other,
}

impl Purpose {
    /// Whether the answer goes on the session's own stream, for a transport that has one.
    pub fn is_of_session(&self) -> bool {
        matches!(self, Self::Prompt | Self::Setting)
    }
}

/// Frames for the client, in order, in runs that are of the session or not.
#[derive(Default)]
struct Out(Vec<(bool, String)>);

impl Out {
    fn push(&mut self, is_of_session: bool, line: &str) {
        if self.0.last().is_none_or(|(last, _)| *last != is_of_session) {
            self.0.push((is_of_session, String::new()));
        }
        self.0.last_mut().into_iter().for_each(|(_, run)| run.extend([line.trim_end_matches('\n'), "\n"]));
    }
}

pub struct Link {
    front: Arc<Front>,
    me: mpsc::WeakSender<Command>,
    id: Uuid,
    is_lobby: bool,
    /// The rest of the client's params, for an agent that must be started again.
    session: Raw,
    /// The last record that the client has been told of. Absent until the session has been opened.
    cursor: Option<u64>,
    child: Option<(FrameReader<OwnedReadHalf>, Outbox)>,
    /// Frames whose batch has not ended. They would be sent again after a break, so they wait.
    held: String,
    /// What goes to the client before the next frames.
    out: Out,
    waiting: HashMap<String, Purpose>,
    asked: HashSet<String>,
    recoveries: usize,
}

impl Link {
    pub fn spawn(front: &Arc<Front>, id: Uuid, is_lobby: bool) -> mpsc::Sender<Command> {
        let (sender, commands) = mpsc::channel(64);
        let link = Self {
            front: front.clone(),
            me: sender.downgrade(),
            id,
            is_lobby,
            session: Raw::default(),
            cursor: None,
            child: None,
            held: String::new(),
            out: Out::default(),
            waiting: HashMap::new(),
            asked: HashSet::new(),
            recoveries: 0,
        };
        front.spawn(link.run(commands));
        sender
    }

    async fn run(mut self, mut commands: mpsc::Receiver<Command>) {
        let mut is_wanted = true;
        while is_wanted || (self.child.is_some() && !self.waiting.is_empty()) {
            let is_watching = self.child.is_none() && self.cursor.is_some();
            tokio::select! {
                command = commands.recv(), if is_wanted => match command {
                    Some(command) => self.obey(command).await,
                    None => is_wanted = false,
                },
                Some(incoming) = async { Some(self.child.as_mut()?.0.read().await) } => match incoming {
                    Some(Incoming::Lines(lines)) => self.hear(lines).await,
                    _ => self.recover(is_wanted).await,
                },
                () = tokio::time::sleep(LOOK_AGAIN), if is_watching => drop(self.attach(self.cursor, None, Purpose::Other)),
            }
        }
    }

    async fn obey(&mut self, command: Command) {
        match command {
            Command::Pass { line, request: None } => {
                self.child.iter().for_each(|(_, child)| _ = child.try_send(line.clone()))
            }
            Command::Pass { line, request: Some((id, purpose)) } => {
                match self.reconnect().await.and_then(|()| self.send(line)) {
                    Ok(()) => _ = self.waiting.insert(id, purpose),
                    Err(fault) => {
                        self.stream(purpose.is_of_session()).send(frame::refuse(Some(&id), fault)).await
                    }
                }
            }
            Command::Open { id, cwd, session, after } => {
                self.session = session;
                let opened = self.open(cwd, Wait::Agent).await.and_then(|entered| {
                    self.attach(after, Some(&id), Purpose::Open(acp::opened(&entered.ready, None)))?;
                    self.cursor.get_or_insert(after.unwrap_or(entered.ready.status.summary.last_seq));
                    Ok(())
                });
                match opened {
                    // An agent that was started only to say what it can do would now just take up memory.
                    Ok(()) => _ = self.front.state.lock().lobby.take(),
                    Err(fault) => {
                        if self.cursor.is_none() {
                            self.front.unlink_session(self.id);
                        }
                        self.front.client.send(frame::refuse(Some(&id), fault)).await;
                    }
                }
            }
            // The answer waits until the child knows of the client, and goes before anything from the session.
            Command::Welcome { id, entered, after, session } => {
                (self.session, self.cursor) =
                    (session, after.or(Some(entered.ready.status.summary.last_seq)));
                self.out.push(
                    false,
                    &frame::response(&id, Ok(&acp::opened(&entered.ready, entered.source_persisted))),
                );
                if self.attach(after, None, Purpose::Other).is_err() {
                    self.recover(true).await;
                }
            }
        }
    }

    fn stream(&self, is_of_session: bool) -> Outbox {
        self.front.stream(Some(self.id).filter(|_| is_of_session && !self.is_lobby))
    }

    async fn deliver(&self, out: Out) {
        for (is_of_session, run) in out.0 {
            self.stream(is_of_session).send(run).await;
        }
    }

    async fn open(&self, cwd: Option<String>, wait: Wait) -> Result<Entered> {
        self.front
            .supervisor
            .call(&local::Open { session_id: self.id, cwd, caller: self.front.caller(&self.session, wait) })
            .await
    }

    async fn reconnect(&mut self) -> Result<()> {
        if self.child.is_some() {
            return Ok(());
        }
        if self.is_lobby {
            let (options, launch) = (&self.front.options, self.front.state.lock().launch.clone());
            let initialize = launch.initialize.clone().unwrap_or_default();
            let prepare = local::Prepare { cwd: options.cwd.clone(), agent: options.agent.clone(), launch };
            let id = self.front.supervisor.call(&prepare).await?;
            if let Some(lobby) = self.front.state.lock().lobby.as_mut().filter(|lobby| lobby.id == self.id) {
                lobby.id = id;
            }
            self.id = id;
            return self.request(None, "initialize", initialize.get(), Purpose::Other);
        }
        self.cursor.ok_or_else(|| Fault::not_live(self.id))?;
        let summary = self.open(None, Wait::No).await?.ready.status.summary;
        let ours = summary
            .turn
            .iter()
            .chain(&summary.queued)
            .filter(|turn| turn.client_id.as_ref() == Some(&self.front.client_id));
        let alive: HashSet<&str> = ours.filter_map(|turn| Some(turn.reply_to.as_ref()?.get())).collect();
        let lost = self.waiting.keys().filter(|id| !alive.contains(id.as_str())).cloned().collect();
        self.attach(self.cursor, None, Purpose::Recovery(lost))
    }

    fn attach(&mut self, after: Option<u64>, id: Option<&str>, purpose: Purpose) -> Result<()> {
        let initialize = self.front.state.lock().launch.initialize.clone().unwrap_or_default();
        let prompts = self.waiting.iter().filter(|(_, purpose)| matches!(purpose, Purpose::Prompt));
        let attach = Attach {
            client_id: self.front.client_id.clone(),
            client_capabilities: initialize.object().object("clientCapabilities").to_raw(),
            after,
            is_load: matches!(purpose, Purpose::Open(_)),
            awaiting: prompts.map(|(id, _)| Raw::from_parsed(id)).collect(),
            own_turns_only: self.front.options.own_turns_only,
            wants_records: self.front.options.wants_events,
        };
        self.request(id, Attach::NAME, &acpd_json::to_string(&attach), purpose)
    }

    /// Sends a request of ours, under a client's id or under one that no client has.
    fn request(&mut self, id: Option<&str>, method: &str, params: &str, purpose: Purpose) -> Result<()> {
        if self.child.is_none() {
            let stream =
                acpd_rpc::connect(&self.front.home.session_socket(self.id)).map_err(|_| self.died())?;
            let (input, output) = stream.into_split();
            self.child =
                Some((FrameReader::new(input, LARGEST_INTERNAL_FRAME), Outbox::spawn(output, MOST_UNREAD).0));
        }
        let id = id.map_or_else(|| self.own_id(), str::to_owned);
        self.send(frame::request(&id, method, params))?;
        self.waiting.insert(id, purpose);
        Ok(())
    }

    fn own_id(&self) -> String {
        format!("\"{}\"", self.front.client_id)
    }

    fn send(&self, line: String) -> Result<()> {
        self.child.as_ref().ok_or_else(|| self.died())?.1.try_send(line)
    }

    fn died(&self) -> Fault {
        Fault::new(Code::SessionDied, "the session's process ended before it answered")
    }

    async fn hear(&mut self, lines: String) {
        if self.held.is_empty() {
            self.held = lines;
        } else {
            self.held.push_str(&lines);
        }
        let held = std::mem::take(&mut self.held);
        let (mut out, mut start) = (std::mem::take(&mut self.out), 0);
        let marker = format!(r#"{{"jsonrpc":"2.0","method":"{}","params":"#, control::CURSOR);
        for line in frame::lines(&held) {
            let cursor = line
                .strip_prefix(&marker)
                .and_then(|rest| serde_json::from_str::<Cursor>(rest.strip_suffix('}')?).ok());
            // A child that has no session marks no batches.
            let ends_batch = cursor.is_some() || self.is_lobby;
            if ends_batch {
                let line_start = line.as_ptr().addr() - held.as_ptr().addr();
                let end = line_start + line.len() + 1;
                frame::lines(&held[start..if cursor.is_some() { line_start } else { end }])
                    .for_each(|line| self.pass_on(line, &mut out));
                (self.cursor, start) = (cursor.map(|cursor| cursor.seq), end);
            }
        }
        self.held = held[start..].to_owned();
        self.deliver(out).await;
    }

    fn pass_on(&mut self, line: &str, out: &mut Out) {
        match (!line.starts_with(frame::UPDATE_PREFIX)).then(|| Frame::parse(line)) {
            Some(Ok(Frame::Response { id, outcome })) => {
                self.recoveries = 0;
                match (self.waiting.remove(&*id), outcome) {
                    (Some(Purpose::Recovery(lost)), _) => self.fail(lost, &self.died(), out),
                    (None, _) => {}
                    _ if *id == self.own_id() => {}
                    (Some(Purpose::Open(result)), Ok(_)) => {
                        out.push(false, &frame::response(&id, Ok(&result)))
                    }
                    (Some(Purpose::Initialize), Ok(result)) => {
                        self.front.state.lock().lobby.iter_mut().for_each(|lobby| lobby.is_ready = true);
                        out.push(false, &frame::response(&id, Ok(&super::initialized(&result))));
                    }
                    (Some(Purpose::Login(params)), Ok(_)) => {
                        let mut state = self.front.state.lock();
                        state.lobby.iter_mut().for_each(|lobby| lobby.is_ready |= self.is_lobby);
                        state.launch.authenticate = params;
                        out.push(false, line);
                    }
                    (Some(purpose), _) => out.push(purpose.is_of_session(), line),
                }
            }
            Some(Ok(Frame::Call(call))) if call.method == control::RECORD => {
                if let Ok(record) = serde_json::from_str(call.params.as_deref().unwrap_or_default()) {
                    out.push(true, &crate::events::Writer::new(self.id).notification(&record));
                }
            }
            Some(Ok(Frame::Call(call))) => {
                let mut state = self.front.state.lock();
                self.asked.retain(|id| state.asked.contains_key(id));
                if let Some(id) = &call.id {
                    state.asked.insert(id.to_string(), self.me.clone());
                    // After a second load the child asks again, and the client still has the first.
                    if !self.asked.insert(id.to_string()) {
                        return;
                    }
                } else if call.method == CANCEL_REQUEST {
                    state.asked.remove(call.params().get("requestId").unwrap_or_default());
                }
                out.push(true, line);
            }
            _ => out.push(true, line),
        }
    }

    fn fail(&mut self, ids: Vec<String>, fault: &Fault, out: &mut Out) {
        for id in ids {
            if let Some(purpose) = self.waiting.remove(&id).filter(|_| id != self.own_id()) {
                out.push(purpose.is_of_session(), &frame::refuse(Some(&id), fault.clone()));
            }
        }
    }

    /// The connection ended. A new child can say how the client's prompts ended, so one is started if any is open.
    async fn recover(&mut self, is_wanted: bool) {
        (self.child, self.held, self.recoveries) = (None, String::new(), self.recoveries + 1);
        self.waiting.remove(&self.own_id());
        let mut out = std::mem::take(&mut self.out);
        for id in self.asked.drain().filter(|id| self.front.state.lock().asked.remove(id).is_some()) {
            out.push(true, &frame::notification(CANCEL_REQUEST, &format!(r#"{{"requestId":{id}}}"#)));
        }
        let has_prompts = self.waiting.values().any(|purpose| matches!(purpose, Purpose::Prompt));
        let recovered = match is_wanted && has_prompts && self.recoveries <= MOST_RECOVERIES {
            true => self.reconnect().await,
            false => Err(self.died()),
        };
        if let Err(fault) = recovered {
            self.fail(self.waiting.keys().cloned().collect(), &fault, &mut out);
        }
        self.deliver(out).await;
    }
}
