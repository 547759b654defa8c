//! `acpd git`, with real git. Every remote is a bare repository of the test's own.

mod consent;
mod edits;
mod hooks;
mod notes;
mod reading;
mod trailers;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

use crate::harness::{World, string};

const A: &str = "aaaaaaaa-0000-4000-8000-000000000001";
const B: &str = "bbbbbbbb-0000-4000-8000-000000000002";
const NOTES: &str = "refs/notes/agent-sessions";

fn reference(id: &str) -> String {
    format!("local.acpd:{id}")
}

fn trailer(id: &str) -> String {
    format!("Agent-Session: local.acpd:{id}\n")
}

fn script(path: &Path, lines: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, format!("#!/bin/sh\n{lines}\n")).unwrap();
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// A work tree, and who is working in it.
#[derive(Clone)]
struct Tree<'a> {
    world: &'a World,
    path: PathBuf,
    session: Option<String>,
}

impl<'a> Tree<'a> {
    /// The world's workspace, as a repository with one old commit.
    fn new(world: &'a World) -> Self {
        // A `host:path` remote looks public, but this stands in for ssh, and runs the command here.
        script(&world.path("ssh"), "exec sh -c \"$2\"");
        let config = format!(
            "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n\
             [core]\nsshCommand = {}\n[ssh]\nvariant = simple\n[maintenance]\nauto = false\n",
            world.path("ssh").display()
        );
        std::fs::write(world.path(".gitconfig"), config).unwrap();
        let tree = Self { world, path: world.workspace.clone().into(), session: None };
        tree.sh("git init -q && echo start >README && git add . && GIT_COMMITTER_DATE=2020-01-01T00:00:00Z git commit -qm Start");
        tree
    }

    fn enabled(world: &'a World, switches: &str) -> Self {
        let tree = Self::new(world);
        tree.sh(&format!("acpd git enable {switches} --yes"));
        tree
    }

    fn at(&self, name: &str) -> Self {
        Self { path: self.world.path(name), ..self.clone() }
    }

    /// As a tool of a session's agent.
    fn by(&self, session: &str) -> Self {
        Self { session: Some(session.into()), ..self.clone() }
    }

    fn command(&self, line: &str) -> Command {
        let acpd = self.world.command(&[]);
        let mut shell = Command::new("/bin/sh");
        shell.arg("-ec").arg(format!("acpd() {{ \"$0\" \"$@\"; }}\n{line}")).arg(acpd.get_program());
        shell
            .current_dir(&self.path)
            .env_clear()
            .envs(acpd.get_envs().map(|(name, value)| (name, value.unwrap())));
        shell.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_ALLOW_PROTOCOL", "file:ssh");
        shell.envs(self.session.iter().map(|id| ("ACPD_SESSION", id))).stdin(std::process::Stdio::null());
        shell
    }

    fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    /// Runs shell commands that must succeed, with no complaint from a hook.
    #[track_caller]
    fn sh(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success() && !stderr(&output).contains("acpd:"), "{line}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into()
    }

    #[track_caller]
    fn refused(&self, line: &str, code: i32, saying: &str) {
        let output = self.run(line);
        assert!(output.status.code() == Some(code) && stderr(&output).contains(saying), "{line}: {output:?}");
    }

    #[track_caller]
    fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.sh(&format!("acpd git {args} --json"))).unwrap()
    }

    /// Commits a file of this name, with that name as the subject, and gives the commit.
    #[track_caller]
    fn commit(&self, name: &str) -> String {
        self.sh(&format!(
            "echo {name} >>{name} && git add {name} && git commit -qm {name} && git rev-parse HEAD"
        ))
        .trim()
        .into()
    }

    /// An editor for git that runs these lines, with the message in `$1`.
    fn with_editor(&self, lines: &str, command: &str) -> Output {
        script(&self.world.path("editor"), lines);
        self.run(&format!("GIT_EDITOR={} {command}", self.world.path("editor").display()))
    }

    /// Rebases with this plan, in which `1`, `2`... are the last commits, oldest first.
    #[track_caller]
    fn rebase(&self, plan: &[&str]) {
        let line = |(at, action): (usize, &&str)| {
            format!("echo {action} $(git rev-parse HEAD~{})\n", plan.len() - 1 - at)
        };
        let lines: String = plan.iter().enumerate().map(line).collect();
        script(&self.world.path("plan"), &format!("{{\n{lines}}} >\"$1\""));
        let plan_editor = self.world.path("plan");
        self.sh(&format!(
            "GIT_EDITOR=true GIT_SEQUENCE_EDITOR={} git rebase -qi HEAD~{}",
            plan_editor.display(),
            plan.len()
        ));
    }

    #[track_caller]
    fn message(&self) -> String {
        self.sh("git cat-file commit HEAD").split_once("\n\n").unwrap().1.into()
    }

    /// The `Agent-Session` values of a commit, as git itself reads them.
    #[track_caller]
    fn trailers(&self, commit: &str) -> Vec<String> {
        let values =
            self.sh(&format!("git log -1 --format='%(trailers:key=Agent-Session,valueonly)' {commit}"));
        values.split_whitespace().map(|value| value.trim_start_matches("local.acpd:").into()).collect()
    }

    /// What `acpd git sessions` finds, newest commit first.
    #[track_caller]
    fn sessions(&self, revisions: &str) -> Vec<String> {
        let commits = self.json(&format!("sessions {revisions}"));
        let links =
            commits.as_array().unwrap().iter().flat_map(|commit| commit["sessions"].as_array().unwrap());
        links.map(|link| string(&link["id"]).trim_start_matches("local.acpd:").into()).collect()
    }

    #[track_caller]
    fn note(&self, commit: &str) -> String {
        self.sh(&format!("git notes --ref={NOTES} show {commit}"))
    }

    /// Makes a bare repository, adds it as a remote, and pushes `main`. `host` is empty, or `NAME:`.
    fn add_remote(&self, name: &str, host: &str) -> Self {
        let remote = self.at(&format!("{name}.git"));
        let path = remote.path.display();
        self.sh(&format!("git init -q --bare {path} && git remote add {name} {host}{path} && git push -q --no-verify {name} main"));
        remote
    }

    fn has_notes(&self) -> bool {
        !self.sh("git for-each-ref refs/notes").is_empty()
    }
}
