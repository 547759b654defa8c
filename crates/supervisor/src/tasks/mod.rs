//! Scheduled tasks: prompts that are sent on a cron schedule, or once. Each is one file.

mod run;
mod schedule;
mod task;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use acpd_home::Agents;
use acpd_rpc::{Code, Fault, Result, wire};
use acpd_transcript::now;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::Notify;
use uuid::Uuid;

use crate::api::Unreadable;
use crate::locks::Locks;
use crate::{Supervisor, joined, saved};
pub use task::{PermissionPolicy, Run, RunKind, RunStatus, SessionMode, Task, TaskFields, When};

const MOST_TASKS: usize = 10_000;
const MOST_RUNS: usize = 100;

wire! {
    pub struct TaskList {
        pub v: u32,
        /// Oldest first.
        pub tasks: Vec<Task>,
        /// Files in the tasks folder that cannot be read. Those tasks do not run.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub unreadable: Vec<Unreadable>,
    }
}

#[derive(Default)]
pub(crate) struct Tasks {
    /// Read when first needed.
    loaded: Mutex<Option<Loaded>>,
    locks: Locks<String>,
    changed: Notify,
    has_scheduler: AtomicBool,
}

#[derive(Default)]
struct Loaded {
    tasks: BTreeMap<String, Task>,
    unreadable: Vec<Unreadable>,
}

impl Supervisor {
    pub async fn list_tasks(self: &Arc<Self>) -> TaskList {
        self.discover().await;
        let mut tasks: Vec<Task> = self.loaded_tasks().tasks.values().cloned().collect();
        tasks.sort_by_key(|task| task.created_at);
        for task in &mut tasks {
            // With no scheduler, nobody has recorded the end of a run.
            if !self.tasks.has_scheduler.load(Ordering::Relaxed) {
                self.settle_run(task).await;
            }
            self.show_waiting(task);
        }
        TaskList { v: 1, tasks, unreadable: self.loaded_tasks().unreadable.clone() }
    }

    /// Makes the task, and its session.
    pub async fn create_task(self: &Arc<Self>, mut fields: TaskFields) -> Result<Task> {
        if self.loaded_tasks().tasks.len() >= MOST_TASKS {
            return Err(Fault::new(
                Code::InvalidTask,
                format!("the limit of {MOST_TASKS} tasks is reached; remove some"),
            ));
        }
        let (now, zone) = (now(), jiff::tz::TimeZone::system());
        let mut task = Task {
            id: self.unused_task_id(),
            name: None,
            cron: None,
            at: None,
            timezone: zone.iana_name().unwrap_or("UTC").to_owned(),
            prompt: String::new(),
            recurring: true,
            enabled: true,
            cwd: fields.cwd.take().unwrap_or_else(|| self.workspace.clone()),
            agent: self.agent_or_default(fields.agent.take(), &Default::default())?,
            permission_policy: PermissionPolicy::default(),
            session_mode: SessionMode::default(),
            session_id: Uuid::nil(),
            created_at: now,
            last_fired_at: None,
            next_run_at: None,
            handled_through: now,
            runs: Vec::new(),
        };
        task.change(fields, now)?;
        Agents::load(&self.home, None)?.command(&task.agent)?;
        self.with_task_lock(task.id.clone(), |supervisor| async move {
            task.session_id = supervisor.make_task_session(&task, None).await?;
            let saved = supervisor.save_task(&mut task);
            if saved.is_err() {
                supervisor.delete(vec![task.session_id.to_string()]).await?;
            }
            saved.map(|()| task)
        })
        .await
    }

    pub async fn update_task(self: &Arc<Self>, id: String, fields: TaskFields) -> Result<Task> {
        if fields == TaskFields::default() {
            return Err(Fault::new(Code::EmptyPatch, "give at least one field to change"));
        }
        if fields.cwd.is_some() || fields.agent.is_some() {
            return Err(Fault::new(
                Code::InvalidTask,
                "a task keeps its session's folder and agent; make a new task",
            ));
        }
        self.with_task_lock(id.clone(), |supervisor| async move {
            let mut task = supervisor.task(&id)?;
            task.change(fields, now())?;
            supervisor.save_task(&mut task)?;
            supervisor.show_waiting(&mut task);
            Ok(task)
        })
        .await
    }

    /// Closes the task's sessions, and keeps their transcripts.
    pub async fn delete_task(self: &Arc<Self>, id: String) -> Result<()> {
        self.with_task_lock(id.clone(), |supervisor| async move {
            let mut task = supervisor.task(&id)?;
            acpd_home::remove_durably(&supervisor.task_file(&id))?;
            supervisor.loaded_tasks().tasks.remove(&id);
            tracing::info!(task = id, "task removed");
            for session_id in
                [task.open_run().and_then(|run| run.session_id), Some(task.session_id)].into_iter().flatten()
            {
                let _ = supervisor.close(session_id, None).await;
            }
            Ok(())
        })
        .await
    }

    /// Runs `work` to its end, alone among the changes to this task.
    async fn with_task_lock<T: Send + 'static, F>(
        self: &Arc<Self>,
        id: String,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> T
    where
        F: Future<Output = T> + Send + 'static,
    {
        let (supervisor, work) = (self.clone(), work(self.clone()));
        joined(tokio::spawn(async move {
            let _task = supervisor.tasks.locks.lock(id).await;
            work.await
        }))
        .await
    }

    fn show_waiting(&self, task: &mut Task) {
        if let Some(run) = task.open_run() {
            let status = run.session_id.and_then(|id| self.children.lock().get(&id)?.live_status());
            if status.is_some_and(|status| {
                status.summary.open_requests.iter().any(|request| request.is_permission)
            }) {
                run.status = RunStatus::Waiting;
            }
        }
    }

    fn task(&self, id: &str) -> Result<Task> {
        self.loaded_tasks()
            .tasks
            .get(id)
            .cloned()
            .ok_or_else(|| Fault::new(Code::TaskNotFound, format!("there is no task {id}")))
    }

    fn unused_task_id(&self) -> String {
        let ids = std::iter::repeat_with(|| Uuid::new_v4().to_string()[..8].to_owned());
        ids.into_iter().find(|id| !self.task_file(id).exists()).unwrap_or_default()
    }

    /// Only what is on disk is acted on, so that a crash cannot make a slot run twice.
    fn save_task(&self, task: &mut Task) -> Result<()> {
        let mut excess = task.runs.len().saturating_sub(MOST_RUNS);
        task.runs.retain(|run| {
            run.status == RunStatus::Running || excess.checked_sub(1).map(|less| excess = less).is_none()
        });
        task.plan_next_run();
        saved::write(&self.task_file(&task.id), task)?;
        self.loaded_tasks().tasks.insert(task.id.clone(), task.clone());
        self.tasks.changed.notify_one();
        Ok(())
    }

    fn task_file(&self, id: &str) -> PathBuf {
        self.home.data().join("tasks").join(format!("{id}.json"))
    }

    fn loaded_tasks(&self) -> MappedMutexGuard<'_, Loaded> {
        MutexGuard::map(self.tasks.loaded.lock(), |loaded| loaded.get_or_insert_with(|| self.read_tasks()))
    }

    fn read_tasks(&self) -> Loaded {
        let mut loaded = Loaded::default();
        for file in std::fs::read_dir(self.home.data().join("tasks")).into_iter().flatten().flatten() {
            let (path, name) = (file.path(), file.file_name().to_string_lossy().into_owned());
            let Some(id) = name.strip_suffix(".json") else { continue };
            let task = saved::read::<Task>(&path).and_then(|task| {
                let task = task.filter(|task| task.id == id).ok_or_else(|| {
                    Fault::new(Code::InvalidTask, "it does not hold the task that it is named for")
                })?;
                task.schedule().map(|_| task)
            });
            match task {
                Ok(mut task) => {
                    task.plan_next_run();
                    loaded.tasks.insert(task.id.clone(), task);
                }
                Err(fault) => {
                    tracing::error!(task = id, "the task cannot be read");
                    loaded.unreadable.push(Unreadable { file: name, error: fault.message });
                }
            }
        }
        loaded
    }
}
