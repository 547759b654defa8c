//! Firing tasks, and following each run to its end.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use acpd_json::{Object, Raw};
use acpd_rpc::control::{Create, Leave, Prompt, Scheduled, SetTitle, Status, Vote};
use acpd_rpc::{Code, Fault, Result};
use acpd_transcript::payload::{TurnComplete, TurnError};
use acpd_transcript::{Failure, History, Record, now};
use serde_json::json;
use uuid::Uuid;

use super::task::instant;
use super::{MOST_RUNS, PermissionPolicy, Run, RunKind, RunStatus, SessionMode, Task};
use crate::Supervisor;
use crate::children::Child;

const SOURCE_TYPE: &str = "scheduled_task";
/// Timers stand still while the machine sleeps, so the clock is looked at this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(20);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

impl Run {
    fn new(at: i64, kind: RunKind, status: RunStatus) -> Self {
        Self { at, kind, status, session_id: None, prompt_id: None, after_event_id: None, error: None }
    }
}

impl Supervisor {
    /// Fires tasks as they come due. Only the supervisor that holds the home may call it.
    pub async fn run_scheduler(self: Arc<Self>) {
        self.tasks.has_scheduler.store(true, Ordering::Relaxed);
        let unfinished: Vec<_> = self
            .loaded_tasks()
            .tasks
            .values_mut()
            .filter_map(|task| Some((task.id.clone(), task.open_run()?.clone())))
            .collect();
        unfinished.into_iter().for_each(|(id, run)| _ = tokio::spawn(self.clone().follow_run(id, run)));
        let mut firing = tokio_util::task::JoinMap::new();
        while !self.stopping.is_cancelled() {
            let now = now();
            let planned: Vec<_> = self
                .loaded_tasks()
                .tasks
                .values()
                .filter_map(|task| Some((task.id.clone(), task.next_run_at?)))
                .collect();
            let mut sleep = LONGEST_SLEEP;
            for (id, at) in planned {
                if at > now {
                    sleep = sleep.min(Duration::from_millis((at - now) as u64));
                } else if !firing.contains_key(&id) {
                    firing.spawn(id.clone(), self.clone().fire(id));
                }
            }
            tokio::select! {
                () = tokio::time::sleep(sleep) => {}
                () = self.tasks.changed.notified() => {}
                Some(_) = firing.join_next() => {}
            }
        }
    }

    async fn fire(self: Arc<Self>, id: String) {
        let fired = async {
            let _task = self.tasks.locks.lock(id.clone()).await;
            let mut task = self.task(&id)?;
            let due = task.schedule()?.due(
                instant(task.handled_through),
                instant(now()),
                task.recurring,
                MOST_RUNS,
            );
            let Some(last) = due.run.or(due.missed.back().copied()).filter(|_| task.enabled) else {
                return Ok(());
            };
            (task.handled_through, task.enabled) = (last.as_millisecond(), task.recurring);
            task.runs.extend(
                due.missed
                    .iter()
                    .map(|slot| Run::new(slot.as_millisecond(), RunKind::Scheduled, RunStatus::Missed)),
            );
            if due.run.is_some() {
                let run = Run::new(task.handled_through, RunKind::Scheduled, RunStatus::Running);
                match self.is_running(&mut task).await {
                    true => task.runs.push(Run { status: RunStatus::Skipped, ..run }),
                    false => return self.start_run(&mut task, run).await.map(drop),
                }
            }
            self.save_task(&mut task)
        };
        if let Err(fault) = fired.await {
            tracing::error!(task = id, "{fault}");
            tokio::time::sleep(AFTER_FAILURE).await;
        }
    }

    /// Sends a task's prompt now. Its schedule is not changed.
    pub async fn run_task(self: &Arc<Self>, id: String) -> Result<Task> {
        self.with_task_lock(id.clone(), |supervisor| async move {
            let mut task = supervisor.task(&id)?;
            if !task.enabled {
                return Err(Fault::new(
                    Code::TaskDisabled,
                    format!("task {id} is paused or has had its one run; enable it first"),
                ));
            }
            if supervisor.is_running(&mut task).await {
                return Err(Fault::new(Code::TaskRunning, format!("task {id} is still in its last run")));
            }
            supervisor.start_run(&mut task, Run::new(now(), RunKind::Manual, RunStatus::Running)).await??;
            Ok(task)
        })
        .await
    }

    /// Asks the session, since a run may have ended a moment ago, or while no supervisor was there.
    pub(super) async fn settle_run(self: &Arc<Self>, task: &mut Task) {
        if let Some(run) = task.open_run()
            && self.child_in_run(run).await.is_none()
        {
            (run.status, run.error) = self.outcome(run.clone()).await;
        }
    }

    async fn is_running(self: &Arc<Self>, task: &mut Task) -> bool {
        self.settle_run(task).await;
        task.open_run().is_some()
    }

    /// The outer error is a failure to save. The inner one is a run that is recorded as failed.
    async fn start_run(self: &Arc<Self>, task: &mut Task, mut run: Run) -> Result<Result<()>> {
        let old_session = task.session_id;
        let session = self.session_for_run(task).await;
        let prompt_id = Uuid::new_v4();
        if let Ok((session_id, last_event_id)) = session {
            (run.session_id, run.after_event_id, run.prompt_id) =
                (Some(session_id), Some(last_event_id), Some(prompt_id));
        }
        task.last_fired_at = Some(now());
        task.runs.push(run.clone());
        if let Err(fault) = self.save_task(task) {
            // The slot is tried again and again, and each try would leave its sessions behind.
            let made = run.session_id.into_iter().chain([task.session_id]).filter(|id| *id != old_session);
            let _ = self.delete(made.map(|id| id.to_string()).collect()).await;
            return Err(fault);
        }

        let sent = async {
            let (session_id, _) = session?;
            let _session = self.sessions.lock(session_id).await;
            let prompt = Raw::of(&json!([{ "type": "text", "text": task.prompt }]));
            let scheduled = Some(Scheduled { task_id: task.id.clone(), prompt_id });
            self.wake(session_id)
                .await?
                .0
                .call(&Prompt { prompt, client_id: None, scheduled })
                .await
                .map(drop)
        };
        let sent = sent.await;
        match (&sent, task.open_run()) {
            (Err(fault), Some(run)) => {
                (run.status, run.error) = (RunStatus::Failed, Some(fault.message.clone()));
                tracing::warn!(task = task.id, "the run could not start: {fault}");
                self.save_task(task)?;
            }
            _ => {
                tracing::info!(
                    task = task.id,
                    session = run.session_id.map(tracing::field::display),
                    "task fired"
                );
                tokio::spawn(self.clone().follow_run(task.id.clone(), run));
            }
        }
        Ok(sent)
    }

    /// Gives the session to prompt, and its last event. One that was deleted or archived is replaced.
    async fn session_for_run(self: &Arc<Self>, task: &mut Task) -> Result<(Uuid, u64)> {
        if let Err(fault) = self.active(task.session_id).await {
            if !matches!(fault.code, Code::SessionNotFound | Code::SessionArchived) {
                return Err(fault);
            }
            task.session_id = self.make_task_session(task, None).await?;
        }
        let session_id = match task.session_mode {
            SessionMode::Persistent => task.session_id,
            SessionMode::PerRun => self.make_task_session(task, Some(task.session_id)).await?,
        };
        Ok((session_id, self.summary(session_id).await?.last_seq))
    }

    /// The session is live, and its agent starts with the first prompt.
    pub(super) async fn make_task_session(
        self: &Arc<Self>,
        task: &Task,
        parent: Option<Uuid>,
    ) -> Result<Uuid> {
        let session_id = Uuid::new_v4();
        let _session = self.sessions.lock(session_id).await;
        let source =
            acpd_rpc::source(SOURCE_TYPE.to_owned().try_into().ok(), task.id.clone().try_into().ok())?;
        let (cwd, agent) = (task.cwd.clone(), task.agent.clone());
        let create = Create {
            session_id,
            cwd,
            agent,
            launch: Default::default(),
            shared: false,
            forked_from: None,
            inherited: None,
        };
        let made = self.make(None, create, parent, source).await?;
        let finished = async {
            if made.source_persisted != Some(true) {
                return Err(Fault::storage("the task's source could not be recorded"));
            }
            made.child.call(&SetTitle { title: task.title(), client_id: None }).await?;
            made.child.call(&acpd_rpc::control::Open { session_id }).await
        };
        match finished.await {
            Ok(_) => Ok(session_id),
            Err(fault) => Err(self.unmake(&made.child, fault).await),
        }
    }

    /// The child that has the run's prompt, waiting or under way.
    async fn child_in_run(self: &Arc<Self>, run: &Run) -> Option<(Arc<Child>, Arc<Status>)> {
        let (child, prompt_id) = (self.live(run.session_id?).await.ok()?, run.prompt_id?.to_string());
        let status = child.live_status()?;
        let has_it =
            status.summary.turn.iter().chain(&status.summary.queued).any(|turn| turn.prompt_id == prompt_id);
        has_it.then_some((child, status))
    }

    async fn follow_run(self: Arc<Self>, id: String, run: Run) {
        while let Some((child, status)) = self.child_in_run(&run).await {
            let policy = self.task(&id).map_or(PermissionPolicy::Ask, |task| task.permission_policy);
            if status.summary.turn.as_ref().map(|turn| &turn.prompt_id)
                == run.prompt_id.map(|id| id.to_string()).as_ref()
            {
                self.apply_policy(&child, &status, policy).await;
            }
            let mut changes = child.status.clone();
            let changed = changes.wait_for(|now| now.as_ref().is_none_or(|now| !Arc::ptr_eq(now, &status)));
            // The policy may be changed while the run waits.
            if let Ok(Err(_)) =
                tokio::time::timeout(Duration::from_secs(1), async { changed.await.map(drop) }).await
            {
                child.client.closed().await;
            }
        }
        let outcome = self.outcome(run.clone()).await;
        let _task = self.tasks.locks.lock(id.clone()).await;
        let Ok(mut task) = self.task(&id) else { return };
        if let Some(open) = task.open_run().filter(|open| open.prompt_id == run.prompt_id) {
            (open.status, open.error) = outcome;
            self.save_task(&mut task).unwrap_or_else(|fault| tracing::error!(task = id, "{fault}"));
        }
        // A session of one run closes with it, unless someone is using it.
        if let Some(session_id) = run.session_id.filter(|session_id| *session_id != task.session_id) {
            drop(_task);
            let _ = self.call(session_id, &Leave { client_id: None, abandoned: true }).await;
        }
    }

    async fn apply_policy(&self, child: &Child, status: &Status, policy: PermissionPolicy) {
        let kind = match policy {
            PermissionPolicy::Ask => return,
            PermissionPolicy::Allow => "allow_once",
            PermissionPolicy::Reject => "reject_once",
        };
        for request in status.summary.open_requests.iter().filter(|request| request.is_permission) {
            let outcome = |record: &Record| Some(acpd_rpc::acp::choose(&Object::or_empty(record.data), kind));
            if let Ok(Some(outcome)) = self.store.record(child.id, request.seq, outcome) {
                let _ = child
                    .call(&Vote { request_id: request.request_id.clone(), outcome, client_id: None })
                    .await;
            }
        }
    }

    /// How a run that is no longer in its session ended, by the transcript.
    async fn outcome(self: &Arc<Self>, run: Run) -> (RunStatus, Option<String>) {
        self.blocking(move |supervisor| {
            let mut outcome = (RunStatus::Failed, Some(Failure::INTERRUPTED_MESSAGE.to_owned()));
            let prompt_id = run.prompt_id.map(|id| id.to_string());
            let history = History::open(
                &supervisor.store,
                run.session_id.unwrap_or_default(),
                run.after_event_id.unwrap_or(0),
                None,
            );
            let read = history.and_then(|mut history| {
                history.visit(|record| {
                    outcome = match (record.read::<TurnComplete>(), record.read::<TurnError>()) {
                        _ if record.prompt_id != prompt_id.as_deref() => return ControlFlow::Continue(()),
                        (Some(turn), _) if turn.stop_reason == "cancelled" => (RunStatus::Cancelled, None),
                        (Some(_), _) => (RunStatus::Completed, None),
                        (_, Some(turn)) => (RunStatus::Failed, Some(turn.message)),
                        _ => return ControlFlow::Continue(()),
                    };
                    ControlFlow::Break(())
                })
            });
            read.map_or_else(|error| (RunStatus::Failed, Some(error.to_string())), |_| outcome)
        })
        .await
    }
}
