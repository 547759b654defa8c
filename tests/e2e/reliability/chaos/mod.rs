//! Clients work while supervisors, children, keepers and agents are SIGKILLed at random.
//!
//! The seed fixes every choice, but not how the system schedules the processes.

mod check;
mod editor;
mod rest;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, RwLock};
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::Value;

use super::support::{lines_of, setting};
use crate::harness::{PATIENCE, Server, World, eventually, signal, string};
use check::Evidence;

const VICTIMS: [&str; 7] = ["serve", "serve", "child", "child", "demo-agent", "demo-agent", "keeper"];
/// So that even a run with no kills leaves every kind of evidence.
const FEWEST_ROUNDS: usize = 6;

struct Chaos {
    world: World,
    server: RwLock<Server>,
    evidence: Mutex<Evidence>,
    prompts: AtomicUsize,
    is_over: AtomicBool,
}

#[test]
fn random_kills_break_no_promise() {
    let (seed, kills) = (setting("ACPD_CHAOS_SEED", 1), setting("ACPD_CHAOS_KILLS", 40));
    let evidence = run(seed, kills);
    println!("seed {seed}: {}", evidence.tally());
    assert_eq!(evidence.violations(), Vec::<String>::new(), "with ACPD_CHAOS_SEED={seed}");
}

fn run(seed: u64, kills: u64) -> Evidence {
    let (chaos, mut rng) = (Chaos::new(), Rng::with_seed(seed));
    std::thread::scope(|scope| {
        let clients = [rest::work, rest::work, editor::work, editor::work].map(|work| {
            let (chaos, rng) = (&chaos, rng.fork());
            scope.spawn(move || work(chaos, rng))
        });
        let _over = OnDrop(|| chaos.is_over.store(true, SeqCst));
        // A client ends early only if it has failed.
        for _ in (0..kills).take_while(|_| !clients.iter().any(|client| client.is_finished())) {
            chaos.kill_one(&mut rng);
        }
    });
    chaos.finish(&mut rng)
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl Chaos {
    fn new() -> Self {
        let world = World::new();
        let heard = world.path("heard");
        std::fs::create_dir(&heard).unwrap();
        // What each agent process was sent is evidence that does not come from acpd.
        let script = r#"exec 3<&0; exec "$0" demo-agent < <(exec tee "$(mktemp "$1/XXXXXXXX")" <&3)"#;
        let command = serde_json::json!(["bash", "-c", script, world.binary, heard]);
        world.configure(format!("default_agent = 'tapped'\n[agents.tapped]\ncommand = {command}\n"));
        let server = world.serve_with(&[]).into();
        Self { world, server, evidence: Mutex::default(), prompts: 0.into(), is_over: false.into() }
    }

    fn goes_on(&self, round: usize) -> bool {
        round < FEWEST_ROUNDS || !self.is_over.load(SeqCst)
    }

    fn note(&self, change: impl FnOnce(&mut Evidence)) {
        change(&mut self.evidence.lock().unwrap());
    }

    /// No two prompts have the same text.
    fn next_prompt(&self, rng: &mut Rng) -> String {
        let number = self.prompts.fetch_add(1, SeqCst);
        match rng.u8(..4) {
            0 => format!("/ask #{number}"),
            1 => format!("/count {} fast #{number}", rng.u32(1..400)),
            _ => format!("/count {} 1 #{number}", rng.u32(1..30)),
        }
    }

    fn kill_one(&self, rng: &mut Rng) {
        // Kills keep pace with the work, so a slow machine still gets turns done between them.
        let due = self.prompts.load(SeqCst) + rng.usize(..5);
        eventually("the clients have gone on", || (self.prompts.load(SeqCst) >= due).then_some(()));
        std::thread::sleep(Duration::from_micros(rng.u64(..20_000)));
        let (kind, pid) = eventually("there is a process to kill", || {
            let kind = rng.choice(VICTIMS)?;
            Some((kind, rng.choice(self.world.pids(kind))?))
        });
        signal(pid, Signal::KILL);
        self.note(|evidence| *evidence.kills.entry(kind).or_default() += 1);
        if kind == "serve" {
            eventually("it is gone", || (!self.world.pids(kind).contains(&pid)).then_some(()));
            // An editor may start the next supervisor before we do.
            self.server.write().unwrap().url = eventually("a supervisor is up", || {
                self.world.run(&["serve", "--background", "--port", "0"]);
                let status: Value =
                    serde_json::from_slice(&self.world.run(&["status", "--json"]).stdout).ok()?;
                status["url"].as_str().map(str::to_owned)
            });
        }
    }

    fn finish(self, rng: &mut Rng) -> Evidence {
        let by_id = |rows: Value| -> BTreeMap<String, Value> {
            rows.as_array().unwrap().iter().map(|row| (string(&row["sessionId"]), row.clone())).collect()
        };
        let stored = || by_id(self.world.json(&["sessions", "list", "--all"]));
        stored().into_keys().for_each(|id| rest::inspect(&self, id, rng));
        self.world.stdout(&["stop"]);
        let deadline = Instant::now() + PATIENCE / 4;
        let left = eventually("the processes have had time to end", || {
            Some(self.world.processes()).filter(|left| left.is_empty() || Instant::now() > deadline)
        });

        let mut evidence = std::mem::take(&mut *self.evidence.lock().unwrap());
        (evidence.rebuilt, evidence.left) = (stored(), left);
        evidence.transcripts =
            evidence.rebuilt.keys().map(|id| (id.clone(), self.world.records(id))).collect();
        for file in std::fs::read_dir(self.world.path("heard")).unwrap() {
            let frames = lines_of(&file.unwrap().path());
            let prompts = frames.iter().filter_map(|frame| frame["params"]["prompt"].as_array()?.last());
            evidence.heard.extend(prompts.map(|block| string(&block["text"])));
        }
        evidence
    }
}
