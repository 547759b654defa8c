//! `acpd tasks`.

use std::path::PathBuf;

use acpd_home::Home;
use acpd_rpc::{Code, Fault};
use acpd_server::local::{AddTask, ChangeTask, Describe, ListTasks, Local, RemoveTask, RunTask};
use acpd_supervisor::tasks::{PermissionPolicy, SessionMode, Task, TaskFields, When};
use clap::{ArgGroup, Args, Subcommand};

use crate::args::{AgentChoice, Format, folder};
use crate::{daemon, output};

/// Wherever a task's ID is asked for, its start is enough.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum TasksCommand {
    /// Add a task, and print its id
    Add(AddArgs),
    /// List the tasks, with their last and next runs
    #[command(alias = "ls")]
    List(Format),
    /// Print a task's details, its prompt and its runs
    Show {
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Send a task's prompt now
    Run { id: String },
    /// Stop a task from running
    Pause { id: String },
    /// Let a paused task run again
    Resume { id: String },
    /// Remove a task; its sessions are kept
    #[command(alias = "rm")]
    Remove {
        id: String,
        /// Do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

#[derive(Args)]
#[command(group = ArgGroup::new("when").required(true).args(["cron", "at"]))]
pub struct AddArgs {
    /// The prompt. With none, or with `-`, it is read from stdin
    prompt: Vec<String>,
    /// Minute, hour, day of the month, month and day of the week, as in '0 9 * * 1-5'
    #[arg(long)]
    cron: Option<String>,
    /// Run once, at a time such as '2030-01-31 09:00', or at the next '09:00'
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// A zone such as Europe/Paris [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    #[arg(long)]
    name: Option<String>,
    /// Give each run a fresh session, instead of one for them all
    #[arg(long)]
    per_run: bool,
    /// What to do when the agent asks for permission; `ask` waits for you
    #[arg(long, default_value = "ask", value_parser = ["ask", "allow", "reject"])]
    permissions: String,
    /// The folder to work in [default: this one]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    #[command(flatten)]
    agent: AgentChoice,
    #[command(flatten)]
    format: Format,
}

pub async fn run(home: Home, command: TasksCommand) -> anyhow::Result<()> {
    // Only the supervisor that holds the home may change a task, since it is the one that runs them.
    let (reader, supervisor) = (daemon::running_or_embedded(&home), daemon::started(&home));
    let enable = async |prefix, enabled| {
        let fields = TaskFields { enabled: Some(enabled), ..TaskFields::default() };
        supervisor.call(&ChangeTask { id: find(&reader, prefix).await?.id, fields }).await
    };
    match command {
        TasksCommand::Add(args) => add(&home, &supervisor, args).await?,
        TasksCommand::List(format) => list(&reader, format).await?,
        TasksCommand::Show { id, format } => show(&find(&reader, id).await?, format)?,
        TasksCommand::Run { id } => {
            let mut task = supervisor.call_once(&RunTask { id: find(&reader, id).await?.id }).await?;
            let session = task.runs.pop().and_then(|run| run.session_id).unwrap_or(task.session_id);
            output::print(&format!(
                "Task {} is running. To follow it: acpd sessions attach {}\n",
                task.id,
                output::short(session)
            ))?;
        }
        TasksCommand::Pause { id } => {
            output::print(&format!("Task {} is paused.\n", enable(id, false).await?.id))?
        }
        TasksCommand::Resume { id } => {
            let task = enable(id, true).await?;
            output::print(&format!("Task {} runs next at {}.\n", task.id, next_run(&task)))?;
        }
        TasksCommand::Remove { id, yes } => {
            let task = find(&reader, id).await?;
            if !yes {
                output::confirm(&format!("Remove task {}, {:?}?", task.id, task.title()))?;
            }
            supervisor.call_once(&RemoveTask { id: task.id.clone() }).await?;
            output::print(&format!("Task {} is removed; its sessions are kept.\n", task.id))?;
        }
    }
    Ok(())
}

async fn add(home: &Home, supervisor: &Local, args: AddArgs) -> anyhow::Result<()> {
    // A time of day alone is the first slot of a daily schedule.
    let time_of_day = args
        .at
        .as_ref()
        .filter(|at| at.len() <= "00:00".len())
        .and_then(|at| jiff::civil::Time::strptime("%H:%M", at).ok());
    let fields = TaskFields {
        prompt: Some(crate::run::read_prompt(&args.prompt).await?),
        name: args.name,
        cron: args.cron.or(time_of_day.map(|time| format!("{} {} * * *", time.minute(), time.hour()))),
        recurring: time_of_day.map(|_| false),
        at: args.at.filter(|_| time_of_day.is_none()).map(When::Text),
        timezone: args.timezone.or(jiff::tz::TimeZone::system().iana_name().map(Into::into)),
        cwd: Some(folder(args.workspace)?),
        agent: args.agent.name(home)?,
        permission_policy: Some(serde_json::from_value::<PermissionPolicy>(args.permissions.into())?),
        session_mode: args.per_run.then_some(SessionMode::PerRun),
        ..TaskFields::default()
    };
    let task = supervisor.call_once(&AddTask { fields }).await?;
    if args.format.json {
        return Ok(output::print_json(&task)?);
    }
    output::print(&format!("{}\n", task.id))?;
    output::note(&format!("It runs next at {}.", next_run(&task)));
    if supervisor.call(&Describe {}).await?.serving.is_some_and(|serving| !serving.options.is_service) {
        output::note("Tasks run while a supervisor does. `acpd service install` starts one at each login.");
    }
    Ok(())
}

async fn list(supervisor: &Local, format: Format) -> anyhow::Result<()> {
    let found = supervisor.call(&ListTasks {}).await?;
    if format.json {
        output::print_json(&found.tasks)?;
    } else if found.tasks.is_empty() {
        output::note("No tasks. To add one: acpd tasks add --cron '0 9 * * *' --agent demo hello");
    } else {
        let rows = found.tasks.iter().map(|task| {
            // One that is still under way says more than the slots that were skipped for it.
            let last = task.runs.iter().find(|run| run.status.is_open()).or(task.runs.last());
            let last = last.map_or_else(|| "-".into(), |run| acpd_json::name_of(&run.status));
            [
                task.id.clone(),
                schedule(task),
                next_run(task),
                last,
                output::short(task.session_id),
                task.title(),
            ]
        });
        output::table(["ID", "SCHEDULE", "NEXT", "LAST", "SESSION", "NAME"], rows)?;
    }
    found
        .unreadable
        .iter()
        .for_each(|file| output::note(&format!("acpd: {} is not listed: {}", file.file, file.error)));
    if found.tasks.iter().any(|task| task.enabled) && supervisor.call(&Describe {}).await?.serving.is_none() {
        output::note("No supervisor is running, so no task will run. `acpd serve --background` starts one.");
    }
    Ok(())
}

fn show(task: &Task, format: Format) -> std::io::Result<()> {
    if format.json {
        return output::print_json(task);
    }
    output::print(&output::facts([
        ("Task", Some(task.id.clone())),
        ("Name", task.name.clone()),
        ("Schedule", Some(schedule(task))),
        ("Next", Some(next_run(task))),
        ("Agent", Some(task.agent.clone())),
        ("Folder", Some(task.cwd.clone())),
        (
            "Session",
            Some(format!("{} ({})", output::short(task.session_id), acpd_json::name_of(&task.session_mode))),
        ),
        ("Policy", Some(acpd_json::name_of(&task.permission_policy))),
    ]))?;
    output::print(&format!("\n{}\n\n", task.prompt.trim_end()))?;
    let rows = task.runs.iter().map(|run| {
        let session = run.session_id.map_or_else(|| "-".into(), output::short);
        let (kind, status) = (acpd_json::name_of(&run.kind), acpd_json::name_of(&run.status));
        [local_time(run.at), kind, status, session, run.error.clone().unwrap_or_default()]
    });
    match task.runs.is_empty() {
        true => output::print("It has not run.\n"),
        false => output::table(["TIME", "KIND", "STATUS", "SESSION", "ERROR"], rows),
    }
}

async fn find(supervisor: &Local, prefix: String) -> acpd_rpc::Result<Task> {
    let mut tasks = supervisor.call(&ListTasks {}).await?.tasks;
    tasks.retain(|task| !prefix.is_empty() && task.id.starts_with(&prefix));
    match tasks.len() {
        0 => Err(Fault::new(Code::TaskNotFound, format!("there is no task {prefix}"))),
        1 => Ok(tasks.remove(0)),
        many => Err(Fault::new(
            Code::InvalidTask,
            format!("{many} tasks start with {prefix}; give more of the id"),
        )),
    }
}

fn schedule(task: &Task) -> String {
    let cron = task.cron.as_ref().filter(|_| task.recurring);
    cron.map_or_else(|| "once".into(), |cron| format!("{cron} {}", task.timezone))
}

fn next_run(task: &Task) -> String {
    task.next_run_at.map_or_else(|| if task.is_done() { "done" } else { "paused" }.into(), local_time)
}

fn local_time(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis).map(output::local_time).unwrap_or_default()
}
