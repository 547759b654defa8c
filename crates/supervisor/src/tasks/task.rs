//! A task as it is stored and shown, and the checks on its fields.

use acpd_rpc::{Code, Fault, Result, wire};
use acpd_transcript::{Title, update};
use jiff::Timestamp;
use uuid::Uuid;

use super::schedule::{Schedule, time_zone};

const LONGEST_PROMPT: usize = 1 << 20;

wire! {
    /// Its times are milliseconds since the Unix epoch.
    pub struct Task {
        pub id: String,
        #[serialize_always]
        pub name: Option<String>,
        #[serialize_always]
        pub cron: Option<String>,
        /// When a task with no `cron` runs.
        pub at: Option<i64>,
        pub timezone: String,
        pub prompt: String,
        pub recurring: bool,
        pub enabled: bool,
        pub cwd: String,
        pub agent: String,
        pub permission_policy: PermissionPolicy,
        pub session_mode: SessionMode,
        /// Where a persistent task runs, and the parent of the sessions of a per-run one.
        pub session_id: Uuid,
        pub created_at: i64,
        #[serialize_always]
        pub last_fired_at: Option<i64>,
        #[serialize_always]
        pub next_run_at: Option<i64>,
        /// No slot up to this time will run again.
        pub handled_through: i64,
        /// The latest 100, oldest first.
        pub runs: Vec<Run>,
    }

    #[derive(Copy, Default, PartialEq)]
    pub enum SessionMode {
        #[default]
        Persistent,
        #[serde(rename = "per_run")]
        PerRun,
    }

    /// What happens when the agent asks for permission during a run.
    #[derive(Copy, Default, PartialEq)]
    pub enum PermissionPolicy {
        /// The run waits until someone answers.
        #[default]
        Ask,
        Allow,
        Reject,
    }

    pub struct Run {
        /// Its slot, or when it was run by hand.
        pub at: i64,
        pub kind: RunKind,
        pub status: RunStatus,
        pub session_id: Option<Uuid>,
        pub prompt_id: Option<Uuid>,
        /// The session's last event before the prompt.
        pub after_event_id: Option<u64>,
        pub error: Option<String>,
    }

    #[derive(Copy, PartialEq)]
    pub enum RunKind {
        Scheduled,
        Manual,
    }

    #[derive(Copy, PartialEq)]
    pub enum RunStatus {
        Running,
        /// For a permission.
        Waiting,
        Completed,
        Cancelled,
        Failed,
        /// No supervisor was running at the time.
        Missed,
        /// The run before had not ended.
        Skipped,
    }

    /// A new task needs a `prompt`, and `cron` or `at`. A change cannot give `cwd` or `agent`.
    #[derive(Default, PartialEq)]
    pub struct TaskFields {
        pub name: Option<String>,
        /// Five fields: minute, hour, day of the month, month, day of the week.
        pub cron: Option<String>,
        pub at: Option<When>,
        /// An IANA name. Absent: the daemon's.
        pub timezone: Option<String>,
        pub prompt: Option<String>,
        /// False: the task runs at the next slot of its `cron`, and no more.
        pub recurring: Option<bool>,
        pub enabled: Option<bool>,
        pub cwd: Option<String>,
        pub agent: Option<String>,
        pub permission_policy: Option<PermissionPolicy>,
        pub session_mode: Option<SessionMode>,
        /// Refused: a task's sessions are its own, so that each has its source.
        pub session_id: Option<String>,
    }

    #[derive(PartialEq)]
    #[serde(untagged, expecting = "milliseconds since the Unix epoch, or an ISO 8601 time")]
    pub enum When {
        Millis(i64),
        /// With no offset, it is in the task's time zone.
        Text(String),
    }
}

pub fn instant(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX)
}

fn invalid(message: impl ToString) -> Fault {
    Fault::new(Code::InvalidTask, message)
}

impl RunStatus {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Running | Self::Waiting)
    }
}

impl Task {
    pub fn schedule(&self) -> Result<Schedule> {
        match (&self.cron, self.at) {
            (Some(pattern), _) => Schedule::cron(pattern, time_zone(&self.timezone)?),
            (None, Some(at)) => Ok(Schedule::Once(instant(at))),
            (None, None) => Err(Fault::new(Code::InvalidCron, "a task needs cron, or at for a single run")),
        }
    }

    pub fn plan_next_run(&mut self) {
        let next = self
            .schedule()
            .ok()
            .filter(|_| self.enabled)
            .and_then(|schedule| schedule.next(instant(self.handled_through)));
        self.next_run_at = next.map(Timestamp::as_millisecond);
    }

    pub fn open_run(&mut self) -> Option<&mut Run> {
        self.runs.iter_mut().find(|run| run.status == RunStatus::Running)
    }

    /// Whether it has had its one run, as opposed to being paused. A run by hand is not that run.
    pub fn is_done(&self) -> bool {
        !self.recurring
            && self.runs.iter().any(|run| run.kind == RunKind::Scheduled && run.at == self.handled_through)
    }

    pub fn title(&self) -> String {
        self.name.clone().unwrap_or_else(|| update::preview(&self.prompt, 80))
    }

    /// Applies the fields that can change, and checks the result.
    pub fn change(&mut self, fields: TaskFields, now: i64) -> Result<()> {
        if fields.session_id.is_some() {
            return Err(invalid("a task makes its own session; sessionId cannot be given"));
        }
        if fields.cron.is_some() && fields.at.is_some() {
            return Err(invalid("give cron or at, not both"));
        }
        let is_resumed = fields.enabled == Some(true) && !self.enabled;
        let is_rescheduled =
            fields.cron.is_some() || fields.at.is_some() || fields.timezone.is_some() || is_resumed;
        self.timezone = fields.timezone.unwrap_or(self.timezone.clone());
        let zone = time_zone(&self.timezone)?;
        // A new time for a task that has had its one run means that it should run again.
        self.enabled |= self.is_done() && (fields.cron.is_some() || fields.at.is_some());
        if let Some(cron) = fields.cron {
            self.recurring |= self.cron.is_none();
            (self.cron, self.at) = (Some(cron.trim().to_owned()), None);
        }
        if let Some(when) = fields.at {
            (self.cron, self.at) = (None, Some(when.in_zone(zone)?));
        }
        self.recurring = fields.recurring.unwrap_or(self.recurring) && self.cron.is_some();
        self.name = fields.name.map_or(self.name.take(), |name| {
            Some(update::preview(&name, Title::LONGEST)).filter(|name| !name.is_empty())
        });
        self.prompt = fields.prompt.unwrap_or(std::mem::take(&mut self.prompt));
        self.enabled = fields.enabled.unwrap_or(self.enabled);
        self.permission_policy = fields.permission_policy.unwrap_or(self.permission_policy);
        self.session_mode = fields.session_mode.unwrap_or(self.session_mode);

        let schedule = self.schedule()?;
        if self.prompt.trim().is_empty() || self.prompt.len() > LONGEST_PROMPT {
            return Err(Fault::new(
                Code::InvalidPrompt,
                format!("a task needs a prompt of up to {} MiB", LONGEST_PROMPT >> 20),
            ));
        }
        // Slots that passed under another schedule, or during a pause, were not missed.
        if is_rescheduled {
            self.handled_through = if self.cron.is_some() { self.handled_through.max(now) } else { now };
            schedule.next(instant(now)).ok_or_else(|| match self.cron {
                Some(_) => Fault::new(Code::InvalidCron, "that cron names no time that will come"),
                None => invalid("the task's time has passed; give a later one as at"),
            })?;
        }
        Ok(())
    }
}

impl When {
    fn in_zone(self, zone: jiff::tz::TimeZone) -> Result<i64> {
        let time = match &self {
            Self::Millis(millis) => Timestamp::from_millisecond(*millis),
            Self::Text(text) => text.parse().or_else(|_| zone.to_timestamp(text.parse()?)),
        };
        time.map(Timestamp::as_millisecond)
            .map_err(|_| invalid("at must be a time such as 2030-01-31T09:00, with or without an offset"))
    }
}
