//! Creating sessions and attaching to them.

use std::sync::Arc;

use acpd_home::Agents;
use acpd_rpc::control::{AwaitReady, Create, Join, Joined, Launch, Leave, Ready, SetParent, SetSource, Wait};
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::Source;
use uuid::Uuid;

use crate::api::{Caller, CreateSession, Entered, Scope};
use crate::children::{Child, is_gone};
use crate::{Supervisor, joined};

/// A client's place in a session, before the client has been told. Dropping it undoes the join.
pub(crate) struct Claim(Option<Joining>);

struct Joining {
    supervisor: Arc<Supervisor>,
    child: Arc<Child>,
    client_id: String,
    wait: Wait,
    ready: Option<Ready>,
    attached: bool,
    source_persisted: Option<bool>,
}

/// A session that a child has made, and will remove again unless it is joined or closed.
pub(crate) struct Made {
    pub child: Arc<Child>,
    pub source_persisted: Option<bool>,
}

impl Supervisor {
    /// If the caller goes away before this returns, nothing is left, unless another client has attached.
    pub async fn create(self: &Arc<Self>, request: CreateSession, caller: Caller) -> Result<Entered> {
        let supervisor = self.clone();
        let left = scopeguard::guard((), |()| tracing::debug!("the creator left before its answer"));
        let claim =
            joined(tokio::spawn(async move { supervisor.create_or_attach(request, caller).await })).await;
        let entered = async { claim?.keep().await }.await;
        scopeguard::ScopeGuard::into_inner(left);
        entered
    }

    async fn create_or_attach(self: &Arc<Self>, request: CreateSession, caller: Caller) -> Result<Claim> {
        let source = acpd_rpc::source(request.source_type, request.source_id)?;
        let cwd = request.cwd.unwrap_or_else(|| self.workspace.clone());
        let workspace = acpd_rpc::workspace(&cwd)?;
        if request.parent_session_id.is_some_and(|parent| !self.store.path(parent).exists()) {
            return Err(Fault::new(Code::InvalidParentSessionId, "parentSessionId names no session"));
        }

        let shared = request.session_scope != Some(Scope::Thread) && request.session_id.is_none();
        let _workspace = if shared { Some(self.workspaces.lock(workspace.clone()).await) } else { None };
        if shared && let Some(child) = self.shared_session(&workspace, request.agent.as_deref()).await {
            match self.join(child, &caller, true, None).await {
                closed if is_gone(&closed) => {}
                attached => return attached,
            }
        }

        let launch = caller.launch.clone().unwrap_or_default();
        let agent = self.agent_or_default(request.agent, &launch)?;
        let mut spare =
            request.session_id.is_none().then(|| self.take_spare(&cwd, &agent, &launch)).flatten();
        let session_id =
            request.session_id.or(spare.as_ref().map(|spare| spare.id)).unwrap_or_else(Uuid::new_v4);
        let _session = self.sessions.lock(session_id).await;
        if caller.attaches && request.session_id.is_some() {
            spare = self.connect(session_id).await?.filter(|prepared| prepared.status().is_none());
        }
        let create = Create { session_id, cwd, agent, launch, shared, forked_from: None, inherited: None };
        let made = self.make(spare, create, request.parent_session_id, source).await?;
        self.join_made(made, &caller).await
    }

    pub(crate) fn agent_or_default(&self, agent: Option<String>, launch: &Launch) -> Result<String> {
        match agent.or_else(|| self.default_agent.clone()) {
            Some(agent) => Ok(agent),
            None => Ok(Agents::load(&self.home, launch.env.clone())?.default_name()?),
        }
    }

    /// A request for another agent is never given this one's session.
    async fn shared_session(self: &Arc<Self>, workspace: &str, agent: Option<&str>) -> Option<Arc<Child>> {
        self.discover().await;
        let statuses = self.live_children().into_iter().filter_map(|child| Some((child.status()?, child)));
        let shared = statuses.filter(|(status, _)| {
            let summary = &status.summary;
            summary.shared
                && summary.workspace == workspace
                && agent.is_none_or(|agent| agent == summary.agent)
        });
        shared.min_by_key(|(status, _)| status.summary.created_at).map(|(_, child)| child)
    }

    /// Has a child write the header and the identity records. The caller holds the session's lock.
    pub(crate) async fn make(
        self: &Arc<Self>,
        spare: Option<Arc<Child>>,
        create: Create,
        parent: Option<Uuid>,
        source: Option<Source>,
    ) -> Result<Made> {
        let id = create.session_id;
        if self.store.path(id).exists() {
            return Err(acpd_transcript::Error::Exists(id).into());
        }
        let child = match spare {
            Some(spare) => spare,
            None => self.spawn(id).await?,
        };
        self.adopt(&child);
        let source_persisted = async {
            child.call(&create).await?;
            if let Some(parent_session_id) = parent
                && !child.call(&SetParent { session_id: Some(id), parent_session_id }).await?.persisted
            {
                return Err(Fault::storage("the session's parent could not be recorded"));
            }
            let Some(Source { source_type, source_id }) = source else { return Ok(None) };
            Ok(Some(child.call(&SetSource { session_id: Some(id), source_type, source_id }).await?.persisted))
        };
        match source_persisted.await {
            Ok(source_persisted) => {
                tracing::info!(session = %id, agent = create.agent, "session created");
                Ok(Made { child, source_persisted })
            }
            Err(fault) => Err(self.unmake(&child, fault).await),
        }
    }

    /// Removes what there is of a session that could not be made whole.
    pub(crate) async fn unmake(self: &Arc<Self>, child: &Arc<Child>, fault: Fault) -> Fault {
        child.dismiss().await;
        self.forget(child);
        self.remove_empty_log(child.id);
        if fault.code != Code::SessionIdConflict {
            let (id, store) = (child.id, self.store.clone());
            let _ = self.blocking(move |_| store.delete(id, false)).await;
        }
        fault
    }

    pub(crate) async fn join_made(self: &Arc<Self>, made: Made, caller: &Caller) -> Result<Claim> {
        match self.join(made.child.clone(), caller, false, made.source_persisted).await {
            Ok(claim) => {
                self.keep_warm(&made.child, caller.launch.clone().unwrap_or_default());
                Ok(claim)
            }
            Err(fault) => Err(self.unmake(&made.child, fault).await),
        }
    }

    /// Loads or resumes a session, stored or live. It never changes the source.
    pub async fn open(self: &Arc<Self>, id: Uuid, cwd: Option<String>, caller: Caller) -> Result<Entered> {
        let supervisor = self.clone();
        joined(tokio::spawn(async move { supervisor.wake_and_join(id, cwd, caller).await }))
            .await?
            .keep()
            .await
    }

    async fn wake_and_join(self: &Arc<Self>, id: Uuid, cwd: Option<String>, caller: Caller) -> Result<Claim> {
        let _session = self.sessions.lock(id).await;
        let summary = self.active(id).await?.summary;
        if let Some(cwd) = cwd
            && summary.cwd != cwd
            && summary.workspace != acpd_rpc::workspace(&cwd)?
        {
            let message = format!("session {id} belongs to {:?}, not to {cwd:?}", summary.cwd);
            return Err(Fault::new(Code::WorkspaceMismatch, message).with("workspaceCwd", summary.workspace));
        }
        loop {
            let (child, was_live) = self.wake(id).await?;
            match self.join(child.clone(), &caller, was_live, None).await {
                // It closed, idle, just as we came.
                closed if was_live && is_gone(&closed) => child.client.closed().await,
                Err(fault) if !was_live => {
                    child.dismiss().await;
                    return Err(fault);
                }
                joined => return joined,
            }
        }
    }

    async fn join(
        self: &Arc<Self>,
        child: Arc<Child>,
        caller: &Caller,
        attached: bool,
        source_persisted: Option<bool>,
    ) -> Result<Claim> {
        let (is_lazy, wait) = (self.is_crowded(child.id), caller.wait);
        let join = Join { launch: caller.launch.clone(), attaches: caller.attaches, is_lazy, wait };
        let (Joined { client_id, ready }, supervisor) = (child.call(&join).await?, self.clone());
        Ok(Claim(Some(Joining { supervisor, child, client_id, wait, ready, attached, source_persisted })))
    }
}

impl Claim {
    /// Waits for the agent as far as the caller wants. If that fails, the join is undone first.
    pub(crate) async fn keep(mut self) -> Result<Entered> {
        let joining = self.0.as_mut().expect("a claim is kept once");
        let ready = match joining.ready.take() {
            Some(ready) => Ok(ready),
            None => joining.child.call(&AwaitReady { wait: joining.wait }).await,
        };
        let joining = self.0.take().expect("a claim is kept once");
        match ready {
            Ok(ready) => {
                let Joining { client_id, attached, source_persisted, .. } = joining;
                Ok(Entered { client_id, attached, source_persisted, ready })
            }
            Err(fault) => {
                joined(tokio::spawn(joining.undo())).await;
                Err(fault)
            }
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let (Some(joining), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(joining.undo());
        }
    }
}

impl Joining {
    async fn undo(self) {
        let Self { supervisor, child, client_id, .. } = self;
        // The locks are fair, so every attach that was already waiting comes first.
        let workspace = child
            .status()
            .filter(|status| status.summary.shared)
            .map(|status| status.summary.workspace.clone());
        let _workspace =
            futures_util::future::OptionFuture::from(workspace.map(|name| supervisor.workspaces.lock(name)))
                .await;
        let _session = supervisor.sessions.lock(child.id).await;
        let left = child.call(&Leave { client_id: Some(client_id), abandoned: true }).await;
        let is_removed = left.is_ok_and(|left| left.closed && left.unused);
        if is_removed && let Err(fault) = supervisor.remove(child.id).await {
            tracing::warn!(session = %child.id, "{fault}");
        }
        tracing::debug!(session = %child.id, is_removed, "unanswered join undone");
    }
}
