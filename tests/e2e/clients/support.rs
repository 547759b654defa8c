//! What several of these test files need.

use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::{Value, json};

use crate::harness::{Puppet, Reply, Server, World, eventually, string};
pub use crate::sessions::support::*;

pub const TASKS: &str = "/scheduled-tasks";
/// A schedule that no test lives to see.
pub const LEAP_DAY: &str = "0 0 29 2 *";

pub fn with_demo() -> (World, Server) {
    let world = World::new();
    let server = world.serve();
    (world, server)
}

/// A daemon whose default agent the test plays.
pub fn with_puppet() -> (World, Server, Puppet) {
    let world = World::new();
    let puppet = Puppet::new(&world);
    let server = world.serve_with(&["--agent-command", &puppet.command]);
    (world, server, puppet)
}

/// SIGKILLs the supervisor, and starts another.
pub fn restarted(world: &World, server: Server) -> Server {
    drop(server);
    world.serve()
}

pub fn remove(server: &Server, path: &str) -> Reply {
    server.send("DELETE", path, &[], "")
}

/// What the demo agent says to `/count`.
pub fn counted(to: usize) -> String {
    (1..=to).map(|number| format!("{number} ")).collect()
}

pub fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

/// A session's row in the list, whether it is live or not.
#[track_caller]
pub fn row(server: &Server, id: &str) -> Value {
    server.list("size=1000").into_iter().find(|row| row["sessionId"] == id).expect("the session is listed")
}

#[track_caller]
pub fn await_stored(server: &Server, id: &str) {
    eventually("the session is closed", || (row(server, id)["isLive"] == false).then_some(()));
}

pub fn run_with_input(world: &World, args: &[&str], input: &[u8]) -> Output {
    let mut command = world.command(args);
    let mut process =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    process.stdin.take().unwrap().write_all(input).unwrap();
    process.wait_with_output().unwrap()
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub struct Task {
    pub id: String,
    /// The session that it was made with.
    pub session: String,
    pub path: String,
}

impl Task {
    /// Unless `fields` has a schedule, the task runs only by hand.
    #[track_caller]
    pub fn add(server: &Server, prompt: &str, fields: Value) -> Self {
        let usual = json!({ "prompt": prompt, "cron": fields.get("at").is_none().then_some(LEAP_DAY) });
        let reply = server.post(TASKS, merged(usual, fields));
        assert_eq!(reply.status, 201, "{}", reply.text);
        let id = string(&reply.json()["id"]);
        Self { path: format!("{TASKS}/{id}"), session: string(&reply.json()["sessionId"]), id }
    }

    pub fn run(&self, server: &Server) -> Reply {
        server.post(&format!("{}/run", self.path), json!({}))
    }

    #[track_caller]
    pub fn read(&self, server: &Server) -> Value {
        items(&server.get(TASKS).ok()["tasks"]).iter().find(|task| task["id"] == self.id).unwrap().clone()
    }

    /// Waits until its runs have these statuses, and gives the runs.
    #[track_caller]
    pub fn await_runs(&self, server: &Server, statuses: &[&str]) -> Vec<Value> {
        eventually(&format!("the runs are {statuses:?}"), || {
            let runs = items(&self.read(server)["runs"]).to_vec();
            let is_open = |run: &Value| run["status"] == "running" || run["status"] == "waiting";
            let is_right = column(&runs, "status") == json!(statuses);
            assert!(is_right || runs.len() < statuses.len() || runs.iter().any(is_open), "{runs:?}");
            is_right.then_some(runs)
        })
    }

    /// The sessions that have its source, latest first.
    pub fn sessions(&self, server: &Server) -> Vec<Value> {
        server.list(&format!("sourceType=scheduled_task&sourceId={}", self.id))
    }

    /// Changes the file of a stopped daemon's task, which is how these tests move time.
    pub fn edit(&self, world: &World, change: Value) {
        let file = world.home.join(format!("tasks/{}.json", self.id));
        let saved = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        std::fs::write(file, merged(saved, change).to_string()).unwrap();
    }
}
