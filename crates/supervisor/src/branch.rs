//! Branches, which name a point in their parent's history and copy none of it.

use std::sync::Arc;

use acpd_rpc::control::{Create, SetTitle};
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::payload::Kind;
use acpd_transcript::{Record, Summary, Title, update};
use uuid::Uuid;

use crate::api::{BranchSession, Branched, Caller, RecordId, SessionInfo};
use crate::enter::Claim;
use crate::{Supervisor, joined};

const SEQ_BITS: u128 = (1 << 48) - 1;

/// The `checkpointUuid` of a turn's end: its prompt's id, with the record's `seq` in the last group,
/// so that the record is found without a search.
pub fn checkpoint_id(record: &Record) -> Option<Uuid> {
    let prompt_id = Uuid::try_parse(record.prompt_id?).ok()?;
    let is_end = matches!(record.kind, Kind::TurnComplete | Kind::TurnError);
    is_end.then(|| Uuid::from_u128(prompt_id.as_u128() & !SEQ_BITS | u128::from(record.seq)))
}

impl Supervisor {
    /// With no `caller` the branch is only stored. With no `cwd` it works where its parent does.
    pub async fn branch(
        self: &Arc<Self>,
        id: Uuid,
        request: BranchSession,
        cwd: Option<String>,
        caller: Option<Caller>,
    ) -> Result<Branched> {
        let supervisor = self.clone();
        let making = tokio::spawn(async move { supervisor.make_branch(id, request, cwd, caller).await });
        let (mut branched, claim) = joined(making).await?;
        if let Some(claim) = claim {
            branched.entered = Some(claim.keep().await?);
        }
        Ok(branched)
    }

    async fn make_branch(
        self: &Arc<Self>,
        parent_id: Uuid,
        request: BranchSession,
        cwd: Option<String>,
        caller: Option<Caller>,
    ) -> Result<(Branched, Option<Claim>)> {
        let source = acpd_rpc::source(request.source_type, request.source_id)?;
        if request.name.as_ref().is_some_and(|name| name.trim().is_empty()) {
            return Err(Fault::new(Code::InvalidMetadata, "a name cannot be empty").with("field", "name"));
        }
        let mut parent = self.summary(parent_id).await?;
        if request.at_record_id.is_none() && parent.is_busy() {
            // If its child has died, a new one closes the turn.
            self.borrow(parent_id, async |_| Ok(())).await?;
            parent = self.summary(parent_id).await?;
        }
        if request.at_record_id.is_none() && parent.is_busy() {
            let message = "the session is in a turn; wait for it, or branch at a finished turn";
            return Err(Fault::new(Code::BranchWhilePromptActive, message));
        }
        let title = self.branch_title(&parent, request.name).await?;

        let agent = request.agent.unwrap_or_else(|| parent.agent.clone());
        let cwd = cwd.unwrap_or_else(|| parent.cwd.clone());
        let launch = caller.as_ref().and_then(|caller| caller.launch.clone()).unwrap_or_default();
        let spare = caller.as_ref().and_then(|_| self.take_spare(&cwd, &agent, &launch));
        let session_id = spare.as_ref().map_or_else(Uuid::new_v4, |spare| spare.id);
        let _session = self.sessions.lock(session_id).await;
        let lineage = self.lineage.read().await;
        let (at, head) = (request.at_record_id, parent.last_seq);
        let (forked_from, then) =
            self.blocking(move |supervisor| supervisor.locate(parent_id, at, head)).await?;
        let mut context = if agent == then.agent { then.context } else { then.context.for_another_agent() };
        if acpd_rpc::workspace(&cwd)? != then.workspace {
            context.memory = None;
        }
        let create =
            Create { session_id, cwd, agent, launch, shared: false, forked_from, inherited: Some(context) };
        let made = self.make(spare, create, Some(parent_id), source).await?;
        drop(lineage);

        let (child, source_persisted) = (made.child.clone(), made.source_persisted);
        if let Err(fault) = child.call(&SetTitle { title, client_id: None }).await {
            return Err(self.unmake(&child, fault).await);
        }
        let claim = match &caller {
            Some(caller) => Some(self.join_made(made, caller).await?),
            None => {
                child.dismiss().await;
                None
            }
        };
        let (session, parent) = (self.info(session_id).await?, SessionInfo::new(&parent, None));
        Ok((Branched { session, parent, source_persisted, entered: None }, claim))
    }

    fn locate(
        &self,
        id: Uuid,
        at: Option<RecordId>,
        head: u64,
    ) -> Result<(Option<acpd_transcript::Link>, Summary)> {
        let Some(at) = at else { return Ok(self.store.branch_point(id, head)?) };
        let invalid = || {
            Fault::new(Code::BranchPointInvalid, "the branch point is not the end of a turn of this session")
        };
        let (seq, checkpoint) = match at {
            RecordId::EventId(seq) => (seq, None),
            RecordId::Text(text) => match Uuid::try_parse(&text) {
                Ok(checkpoint) => ((checkpoint.as_u128() & SEQ_BITS) as u64, Some(checkpoint)),
                Err(_) => (text.parse().map_err(|_| invalid())?, None),
            },
        };
        let found = self.store.record(id, seq, checkpoint_id)?.filter(|_| seq <= head);
        found.filter(|found| checkpoint.is_none_or(|wanted| wanted == *found)).ok_or_else(invalid)?;
        Some(self.store.branch_point(id, seq)?).filter(|(_, then)| then.turn.is_none()).ok_or_else(invalid)
    }

    /// `name(1)`, or the next number that none of the parent's branches has.
    async fn branch_title(self: &Arc<Self>, parent: &Summary, name: Option<String>) -> Result<String> {
        let name =
            name.or(parent.title.as_ref().map(|title| title.text.clone())).unwrap_or_else(|| "Branch".into());
        let (name, parent_id) = (update::preview(&name, Title::LONGEST - 8), Some(parent.session_id));
        self.survey(move |catalog| {
            let siblings = catalog.listings().filter(|listing| listing.parent == parent_id);
            let numbers = siblings.filter_map(|listing| {
                let rest = listing.title.as_ref()?.strip_prefix(&name)?;
                rest.strip_prefix('(')?.strip_suffix(')')?.parse::<u32>().ok()
            });
            format!("{name}({})", numbers.max().unwrap_or(0).saturating_add(1))
        })
        .await
    }
}
