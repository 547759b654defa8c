//! Each test gets its own home, a cleared environment, and no process left behind.

mod gate;
mod peer;
mod pty;
mod server;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

pub use gate::{Gate, Operation};
pub use peer::{Peer, Puppet};
pub use pty::Pty;
pub use server::{Events, Reply, Server};

/// Only a failing test ever waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct World {
    root: tempfile::TempDir,
    /// `ACPD_HOME`.
    pub home: PathBuf,
    pub workspace: String,
    pub binary: PathBuf,
    pub env: Vec<(OsString, OsString)>,
    forgoes_spares: AtomicBool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub parent: Option<u32>,
    pub args: Vec<String>,
}

impl World {
    pub fn new() -> Self {
        let root = tempfile::Builder::new().prefix("acpd-").tempdir().unwrap();
        let real = root.path().canonicalize().unwrap();
        let workspace = real.join("work").to_str().unwrap().to_owned();
        std::fs::create_dir(&workspace).unwrap();
        Self {
            root,
            home: real.join("acpd"),
            workspace,
            binary: env!("CARGO_BIN_EXE_acpd").into(),
            env: Vec::new(),
            forgoes_spares: AtomicBool::new(false),
        }
    }

    /// A path of the test's own.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(name)
    }

    pub fn configure(&self, config: impl AsRef<[u8]>) {
        std::fs::create_dir_all(&self.home).unwrap();
        let is_open = !String::from_utf8_lossy(config.as_ref()).contains("spare_seconds");
        let first =
            if is_open && self.forgoes_spares.load(Ordering::SeqCst) { "spare_seconds = 0\n" } else { "" };
        std::fs::write(self.home.join("config.toml"), [first.as_bytes(), config.as_ref()].concat()).unwrap();
    }

    /// For tests that go by the order in which agents start. A config that names `spare_seconds` still has them.
    pub fn forgo_spares(&self) {
        self.forgoes_spares.store(true, Ordering::SeqCst);
        self.configure(std::fs::read(self.home.join("config.toml")).unwrap_or_default());
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(&self.workspace).env_clear().stdin(Stdio::null());
        command.env("HOME", self.root.path()).env("ACPD_HOME", &self.home).env("PATH", "/usr/bin:/bin");
        command.envs(self.env.clone());
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    /// Runs a command that must succeed, and gives its stdout.
    pub fn stdout(&self, args: &[&str]) -> String {
        let output = self.run(args);
        assert!(output.status.success(), "acpd {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.stdout(&[args, &["--json"]].concat())).unwrap()
    }

    pub fn transcript(&self, id: &str) -> PathBuf {
        self.home.join("sessions").join(format!("{id}.jsonl"))
    }

    pub fn records(&self, id: &str) -> Vec<Value> {
        std::fs::read_to_string(self.transcript(id))
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Every running process that came from this world, known by its HOME.
    pub fn processes(&self) -> Vec<Process> {
        let mut marker = OsString::from("HOME=");
        marker.push(self.root.path());
        let mut system = System::new().unwrap();
        let details = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_cmd(UpdateKind::Always)
            .with_environ(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let ours = system.processes().values().filter(|process| {
            process.status() != ProcessStatus::Zombie && process.environ().contains(&marker)
        });
        ours.map(|process| Process {
            pid: process.pid().as_u32(),
            parent: process.parent().map(|parent| parent.as_u32()),
            args: process.cmd().iter().map(|arg| arg.to_string_lossy().into_owned()).collect(),
        })
        .collect()
    }

    /// The ids of the processes that run an acpd subcommand: `serve`, `child`, `keeper` or `demo-agent`.
    pub fn pids(&self, subcommand: &str) -> Vec<u32> {
        let running = self
            .processes()
            .into_iter()
            .filter(|process| process.args.get(1).is_some_and(|arg| arg == subcommand));
        running.map(|process| process.pid).collect()
    }

    /// SIGKILLs everything at one stroke: all are stopped first, so that none sees another go.
    pub fn kill_all(&self) {
        let mut killed = Vec::new();
        eventually("every process is gone", || {
            let processes = self.processes();
            for with in [Signal::STOP, Signal::KILL] {
                processes.iter().for_each(|process| signal(process.pid, with));
            }
            killed.extend(processes.iter().map(|process| sysinfo::Pid::from_u32(process.pid)));
            (processes.is_empty() && have_ended(&killed)).then_some(())
        });
    }
}

/// A dying process loses its environment first, and its locks only with its last thread.
fn have_ended(pids: &[sysinfo::Pid]) -> bool {
    let mut system = System::new().unwrap();
    let details = ProcessRefreshKind::nothing().with_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(pids), true, details);
    pids.iter().filter_map(|pid| system.process(*pid)).all(|process| {
        process.status() == ProcessStatus::Zombie
            && process.tasks().is_none_or(|tasks| tasks.iter().all(|task| *task == process.pid()))
    })
}

impl Drop for World {
    fn drop(&mut self) {
        self.kill_all();
    }
}

pub fn signal(pid: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

/// For what gives no event, such as the end of a process that is not our child.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn blocks(text: &str) -> Value {
    json!([{ "type": "text", "text": text }])
}

/// The joined text of one kind of chunk, from SSE events, transcript pages, records or ACP notifications.
pub fn text_of(messages: &[Value], kind: &str) -> String {
    let updates = messages
        .iter()
        .flat_map(|message| [&message["data"]["update"], &message["data"], &message["params"]["update"]]);
    updates
        .filter(|update| update["sessionUpdate"] == kind)
        .filter_map(|update| update["content"]["text"].as_str())
        .collect()
}

pub fn reply_of(messages: &[Value]) -> String {
    text_of(messages, "agent_message_chunk")
}

#[track_caller]
pub fn string(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}
