//! Children that have no session yet: an editor's first, and spares whose agent has already started.

use std::sync::Arc;
use std::time::Duration;

use acpd_home::{AgentCommand, Agents, DEMO};
use acpd_json::Raw;
use acpd_rpc::Result;
use acpd_rpc::control::{Launch, Prepare, Status};
use uuid::Uuid;

use crate::children::Child;
use crate::{Supervisor, joined};

const MOST_SPARES: usize = 2;
/// A spare starts when the session before it has had its first reply, or after this long.
const HEAD_START: Duration = Duration::from_secs(5);
/// How long a child is kept for its editor to connect.
const GRACE: Duration = Duration::from_secs(10);

/// Dropping it ends the child's only connection, and so the child.
pub struct Spare {
    recipe: Recipe,
    pub child: Arc<Child>,
}

/// All that an agent has been given before it has a session.
#[derive(PartialEq)]
struct Recipe {
    workspace: String,
    agent: String,
    command: AgentCommand,
    initialize: Option<Raw>,
}

impl Supervisor {
    fn recipe(&self, cwd: &str, agent: &str, launch: &Launch) -> Option<Recipe> {
        Some(Recipe {
            workspace: acpd_rpc::workspace(cwd).ok()?,
            agent: agent.to_owned(),
            command: Agents::load(&self.home, launch.env.clone()).ok()?.command(agent).ok()?,
            initialize: launch.initialize.clone(),
        })
    }

    /// A child whose agent was started exactly as this one would be. Its id is the new session's.
    pub(crate) fn take_spare(&self, cwd: &str, agent: &str, launch: &Launch) -> Option<Arc<Child>> {
        let is_likely = self.spares.lock().iter().any(|spare| spare.recipe.agent == agent);
        let recipe = is_likely.then(|| self.recipe(cwd, agent, launch))??;
        let spare = self.spares.lock().extract_if(.., |spare| spare.recipe == recipe).next()?;
        Some(spare.child).filter(|child| !child.client.is_closed())
    }

    /// Once `used` has shown that its agent works, starts another like it for the next session.
    pub(crate) fn keep_warm(self: &Arc<Self>, used: &Child, launch: Launch) {
        let is_wanted =
            |made: &Arc<Status>| !self.config.spare_lifetime().is_zero() && made.summary.agent != DEMO;
        let Some(made) = used.status().filter(is_wanted) else { return };
        let (supervisor, mut status) = (self.clone(), used.status.clone());
        let (cwd, agent) = (made.summary.cwd.clone(), made.summary.agent.clone());
        let inherited = made.summary.context.turns;
        let has_begun = move |status: &Status| status.summary.context.turns > inherited;
        let has_replied = move |status: &Status| has_begun(status) && !status.summary.is_busy();
        tokio::spawn(async move {
            status.wait_for(|status| status.as_deref().is_some_and(has_begun)).await.ok()?;
            let replied = status.wait_for(|status| status.as_deref().is_some_and(has_replied));
            drop(tokio::time::timeout(HEAD_START, replied).await);
            status.borrow().as_ref().filter(|status| status.summary.turn_error.is_none())?;
            drop(status);
            let launch = Launch { env: launch.env, initialize: launch.initialize, ..Launch::default() };
            let id = supervisor.add_spare(cwd, agent, launch).await?;
            tokio::time::sleep(supervisor.config.spare_lifetime()).await;
            supervisor.spares.lock().retain(|spare| spare.child.id != id);
            Some(())
        });
    }

    async fn add_spare(&self, cwd: String, agent: String, launch: Launch) -> Option<Uuid> {
        let _alone = self.warming.lock().await;
        let recipe = self.recipe(&cwd, &agent, &launch)?;
        if self.spares.lock().iter().any(|spare| spare.recipe == recipe) {
            return None;
        }
        let request = Prepare { session_id: Uuid::new_v4(), cwd, agent, launch, starts_agent: true };
        let child = self.start_prepared(&request).await.ok()?;
        let mut spares = self.spares.lock();
        if spares.len() == MOST_SPARES {
            spares.remove(0);
        }
        spares.push(Spare { recipe, child });
        tracing::debug!(session = %request.session_id, "spare started");
        Some(request.session_id)
    }

    pub(crate) async fn dismiss_spares(&self) {
        let _alone = self.warming.lock().await;
        let spares = std::mem::take(&mut *self.spares.lock());
        futures_util::future::join_all(spares.iter().map(|spare| spare.child.dismiss())).await;
    }

    async fn start_prepared(&self, request: &Prepare) -> Result<Arc<Child>> {
        let child = self.spawn(request.session_id).await?;
        child.call(request).await.inspect_err(|_| self.remove_empty_log(request.session_id))?;
        Ok(child)
    }

    /// Sets a matching spare aside, if there is one, for a create that will name its id.
    pub fn reserve(&self, cwd: Option<String>, agent: Option<String>, launch: &Launch) -> Option<Uuid> {
        let agent = self.agent_or_default(agent, launch).ok()?;
        self.take_spare(cwd.as_ref().unwrap_or(&self.workspace), &agent, launch).map(hold)
    }

    /// Gives the id of a child with no session, whose agent an editor can initialize and log in to.
    /// It lives while the editor is connected to it, and becomes the editor's next new session.
    pub async fn prepare(
        self: &Arc<Self>,
        cwd: String,
        agent: Option<String>,
        launch: Launch,
    ) -> Result<Uuid> {
        let agent = self.agent_or_default(agent, &launch)?;
        if let Some(spare) = self.take_spare(&cwd, &agent, &launch) {
            return Ok(hold(spare));
        }
        let request = Prepare { session_id: Uuid::new_v4(), cwd, agent, launch, starts_agent: false };
        let supervisor = self.clone();
        joined(tokio::spawn(async move { supervisor.start_prepared(&request).await.map(hold) })).await
    }
}

fn hold(child: Arc<Child>) -> Uuid {
    let id = child.id;
    tokio::spawn(async move { tokio::time::timeout(GRACE, child.client.closed()).await });
    id
}
