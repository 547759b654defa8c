//! Making, opening, naming and closing the session.

use std::fs::File;
use std::io;

use acpd_home::{AgentCommand, Agents, Config};
use acpd_rpc::control::{Create, Prepare, SetTitle};
use acpd_rpc::{Code, Fault, Listener, Result};
use acpd_transcript::disk::{Disk, Gated};
use acpd_transcript::payload::{CloseReason, CustomTitle, Header, ParentSession};
use acpd_transcript::{Entry, FORMAT_VERSION, Failure, Source, Title, Writer, update};
use uuid::Uuid;

use crate::clients::ConnectionId;
use crate::connection;
use crate::relay::Deferred;
use crate::session::{Session, Target, Task};

/// Names a socket that is asked before each write and sync. For fault tests.
const DISK_GATE_VARIABLE: &str = "ACPD_TEST_DISK_GATE";
/// Keeps a new child from being thought idle before its client has joined.
const SHORTEST_IDLE: std::time::Duration = std::time::Duration::from_secs(1);

impl Session {
    pub fn prepare(&mut self, request: Prepare) -> Result<()> {
        let Prepare { session_id, cwd, agent, launch, starts_agent } = request;
        self.require_no_session()?;
        self.target = Target { session_id, workspace: acpd_rpc::workspace(&cwd)?, agent: Some(agent) };
        self.launch = launch;
        self.command()?;
        self.deferred.extend(starts_agent.then_some(Deferred::WarmUp));
        self.listen()
    }

    pub fn create(&mut self, request: Create, creator: Option<ConnectionId>) -> Result<()> {
        let Create { session_id, cwd, agent, launch, shared, forked_from, inherited } = request;
        self.require_no_session()?;
        let workspace = acpd_rpc::workspace(&cwd)?;
        self.target = Target { session_id, workspace: workspace.clone(), agent: Some(agent.clone()) };
        self.launch = launch;
        self.command()?;
        let (version, epoch, boot_id) = (FORMAT_VERSION, Uuid::new_v4(), acpd_platform::boot_id());
        let header = Header {
            version,
            session_id,
            cwd,
            workspace,
            agent,
            shared,
            epoch,
            boot_id,
            forked_from,
            inherited,
        };
        let writer = Writer::create(&self.store, header, |file| disk(file, session_id))?;
        self.adopt(writer).inspect_err(|_| _ = self.store.delete(session_id, false))?;
        (self.provisional, self.takes_identity) = (creator, true);
        Ok(())
    }

    pub fn open(&mut self, session_id: Uuid) -> Result<()> {
        if self.summary().is_some_and(|summary| summary.session_id == session_id) {
            self.provisional = None;
            return self.live().map(drop);
        }
        self.require_no_session()?;
        let mut writer =
            Writer::open(&self.store, session_id, acpd_platform::boot_id(), |file| disk(file, session_id))?;
        crate::requests::settle_all(&mut writer);
        crate::turns::fail_all(&mut writer, &Fault::new(Code::Interrupted, Failure::INTERRUPTED_MESSAGE));
        writer.sync().map_err(Fault::storage)?;
        let summary = writer.summary();
        self.target =
            Target { session_id, workspace: summary.workspace.clone(), agent: Some(summary.agent.clone()) };
        self.adopt(writer)
    }

    fn adopt(&mut self, writer: Writer) -> Result<()> {
        let config = Config::load(&self.home)?;
        (self.idle_timeout, self.sleep_timeout) =
            (config.idle_timeout().max(SHORTEST_IDLE), config.sleep_timeout());
        if self.listener.is_none() {
            self.listen()?;
        }
        self.writer = Some(writer);
        Ok(())
    }

    fn require_no_session(&self) -> Result<()> {
        match self.writer.is_some() || self.is_closing() {
            true => Err(Fault::new(
                Code::SessionIdConflict,
                "a child serves one session; use `acpd acp` for more",
            )),
            false => Ok(()),
        }
    }

    fn listen(&mut self) -> Result<()> {
        let (listener, shared) = (Listener::bind(&self.home.session_socket(self.id()))?, self.shared());
        self.listener = Some(Task::new(tokio::spawn(async move {
            loop {
                let (input, output) = listener.accept().await.into_split();
                connection::serve(&shared, input, output);
            }
        })));
        Ok(())
    }

    pub fn agent_name(&self) -> Result<String> {
        match &self.target.agent {
            Some(name) => Ok(name.clone()),
            None => Ok(Agents::load(&self.home, self.launch.env.clone())?.default_name()?),
        }
    }

    pub fn command(&self) -> Result<AgentCommand> {
        Ok(Agents::load(&self.home, self.launch.env.clone())?.command(&self.agent_name()?)?)
    }

    /// Says whether the source is synced. If it is not, it still shows while this child lives.
    pub fn set_source(&mut self, source: Source) -> Result<bool> {
        let saved = self.live()?.summary().source.clone();
        if self.unsaved_source.as_ref().is_some_and(|unsaved| *unsaved != source) {
            return Err(identity_is_fixed("source"));
        }
        let persisted = self.set_identity("source", saved.as_ref(), &source, &Entry::new(&source))?;
        self.unsaved_source = Some(source).filter(|_| !persisted);
        Ok(persisted)
    }

    pub fn set_parent(&mut self, parent_session_id: Uuid) -> Result<bool> {
        let saved = self.live()?.summary().parent_session_id;
        self.set_identity(
            "parent",
            saved.as_ref(),
            &parent_session_id,
            &Entry::new(&ParentSession { parent_session_id }),
        )
    }

    fn set_identity<T: PartialEq>(
        &mut self,
        name: &str,
        saved: Option<&T>,
        wanted: &T,
        entry: &Entry,
    ) -> Result<bool> {
        match saved {
            Some(saved) if saved == wanted => Ok(true),
            None if self.takes_identity => {
                let saved = self.live()?.commit(|writer| writer.append(entry));
                Ok(saved
                    .inspect_err(|error| tracing::error!("cannot save the session's {name}: {error}"))
                    .is_ok())
            }
            _ => Err(identity_is_fixed(name)),
        }
    }

    pub fn set_title(&mut self, SetTitle { title, client_id }: SetTitle) -> Result<String> {
        self.check_client(client_id.as_deref())?;
        let custom_title = update::preview(&title, Title::LONGEST);
        if custom_title.is_empty() {
            return Err(
                Fault::new(Code::InvalidMetadata, "a title cannot be empty").with("field", "displayName")
            );
        }
        let entry =
            Entry::new(&CustomTitle { custom_title: custom_title.clone() }).client(client_id.as_deref());
        self.live()?.commit(|writer| writer.append(&entry)).map_err(Fault::storage)?;
        Ok(custom_title)
    }

    /// Ends the turn, the queue and the agent. The process exits once the agent is gone.
    pub fn close(&mut self, reason: CloseReason, client_id: Option<&str>) {
        if self.is_closing() {
            return;
        }
        self.cancel_everything(client_id);
        self.stop_agent(&Fault::not_live(self.id()));
        self.fail_deferred(&Fault::not_live(self.id()));
        self.save(|writer| writer.close(reason));
        self.life.closing.cancel();
    }

    /// Undoes a `session/new` or `session/load` whose agent refused, so that the client can log in and try again.
    pub fn give_back(&mut self, was_new: bool) {
        if self.client_count() > 0 || self.is_closing() {
            return;
        }
        self.save(|writer| writer.close(CloseReason::LastClientDetached));
        self.release();
        if was_new {
            let _ = self.store.delete(self.id(), false);
        } else {
            self.target = self.first_target.clone();
        }
        (self.joins, self.unsaved_source, self.provisional) = (0, None, None);
        self.status.send_replace(None);
        self.connections.retain(|_, connection| !connection.is_supervisor);
    }

    /// Lets go of the socket, and then of the lock that owns it.
    pub fn release(&mut self) {
        if self.listener.take().is_some() {
            let _ = std::fs::remove_file(self.home.session_socket(self.id()));
        }
        let had_session = self.writer.take().is_some();
        if had_session && self.provisional.is_some() {
            let _ = self.store.delete(self.id(), false);
        }
        let log = self.home.log(self.id());
        if !self.store.path(self.id()).exists() || log.metadata().is_ok_and(|log| log.len() == 0) {
            let _ = std::fs::remove_file(log);
        }
    }
}

fn identity_is_fixed(name: &str) -> Fault {
    Fault::new(
        Code::SessionIdentityFixed,
        format!("a session's {name} is set when it is made, and never changes"),
    )
}

fn disk(file: File, session_id: Uuid) -> io::Result<Box<dyn Disk>> {
    Ok(match std::env::var_os(DISK_GATE_VARIABLE) {
        Some(gate) => Box::new(Gated::new(file, session_id, gate.as_ref())?),
        None => Box::new(file),
    })
}
