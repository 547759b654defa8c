//! A person commits what sessions edited.

use serde_json::json;

use super::*;
use crate::harness::{Peer, Puppet, Server};

struct Session<'a> {
    id: String,
    agent: Peer,
    server: &'a Server,
}

impl<'a> Session<'a> {
    fn new(server: &'a Server, puppet: &Puppet, cwd: &Path) -> Self {
        let id = server.create(json!({ "cwd": cwd }));
        Self { id, agent: puppet.started(json!({}), "theirs"), server }
    }

    /// Plays a turn with one tool call, sent in these parts.
    fn call(&mut self, prompt: &str, parts: &[Value]) {
        let mut events = self.server.prompt(&self.id, prompt);
        let request = self.agent.expect("session/prompt");
        for (at, mut update) in parts.iter().cloned().enumerate() {
            update["sessionUpdate"] = if at == 0 { "tool_call" } else { "tool_call_update" }.into();
            update["toolCallId"] = "call".into();
            self.agent.notify("session/update", json!({ "sessionId": "theirs", "update": update }));
        }
        self.agent.respond(&request, json!({ "stopReason": "end_turn" }));
        events.until_turn_end();
    }

    /// Replaces text in a file, and reports it as Claude does.
    fn edit(&mut self, path: &Path, old: &str, new: &str) {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        std::fs::write(path, text.replacen(old, new, 1)).unwrap();
        self.call("Edit", &[diff(path, old, new), json!({ "status": "completed", "content": [] })]);
    }
}

fn diff(path: &Path, old: &str, new: &str) -> Value {
    json!({ "kind": "edit", "content": [{ "type": "diff", "path": path, "oldText": old, "newText": new }] })
}

fn with_sessions(test: impl FnOnce(&Tree, &mut Session, &mut Session)) {
    let world = World::new();
    let (tree, puppet) = (Tree::new(&world), Puppet::new(&world));
    world.configure(format!("[agents.puppet]\ncommand = {:?}\n", puppet.command));
    let server = world.serve_with(&["--agent", "puppet"]);
    tree.sh("ln -s work ../link");
    let mut first = Session::new(&server, &puppet, &tree.path);
    let mut second = Session::new(&server, &puppet, &world.path("link"));
    test(&tree, &mut first, &mut second);
}

/// Commits all that has changed, and gives the sessions that the commit names.
#[track_caller]
fn commit_all(tree: &Tree) -> Vec<String> {
    tree.sh("acpd git enable --trailers --yes && git add -A && GIT_COMMITTER_DATE=2020-01-01T00:00:00Z git commit -qm Mine");
    tree.trailers("HEAD")
}

#[test]
fn a_commit_names_exactly_the_sessions_whose_edits_it_holds() {
    with_sessions(|tree, first, second| {
        first.edit(&tree.path.join("é \"1\".py"), "", "def one():\n    return 1\n");
        second.edit(&tree.world.path("link/two.py"), "", "def two():\n    return 2\n");
        second.edit(&tree.world.path("link/README"), "start", "Begin here");
        // Neither consent nor a live session need come before the edit.
        first.server.close(&first.id);
        tree.world.kill_all();
        tree.sh("acpd git enable --trailers --yes && git add -A && git commit -qm Only two.py");
        assert_eq!(tree.trailers("HEAD"), [&*second.id]);
        assert_eq!(commit_all(tree), [&*first.id, &*second.id]);
        assert!(tree.world.records(&first.id).iter().all(|record| record["subtype"] != "commit"));

        tree.sh("echo 'print(two())' >>two.py && git commit -qam Later");
        assert_eq!(tree.message(), "Later\n");
    });
}

#[test]
fn an_edit_that_failed_or_was_undone_or_whose_session_is_deleted_names_nobody() {
    with_sessions(|tree, first, second| {
        let readme = tree.path.join("README");
        first.call("Edit", &[diff(&readme, "start", "refused"), json!({ "status": "failed" })]);
        first.call(
            "Read",
            &[json!({ "kind": "read", "locations": [{ "path": readme }], "status": "completed" })],
        );
        first.edit(&readme, "start", "one\ntwo\nthree\nfour\nreturn result");
        second.edit(&tree.path.join("gone"), "", "text\n");
        tree.sh(&format!(
            "acpd sessions delete --yes {} && printf 'refused\\nreturn result\\n' >README",
            second.id
        ));
        assert!(commit_all(tree).is_empty());
    });
}

#[test]
fn an_edit_is_found_reformatted_in_part_and_when_it_only_removes() {
    with_sessions(|tree, first, second| {
        let (file, lines) = (tree.path.join("file"), |from, to| {
            (from..to).map(|n| format!("let a{n} = {n};\n")).collect::<String>()
        });
        first.edit(&file, "", &lines(0, 500));
        let reformatted =
            |text: String| format!("\u{feff}{}", text.replace(" = ", "=").replace('\n', "\r\n\t"));
        for part in [lines(0, 250), lines(0, 500)] {
            std::fs::write(&file, reformatted(part)).unwrap();
            assert_eq!(commit_all(tree), [&*first.id]);
        }
        second.edit(&file, "let a7=7;", "");
        assert_eq!(commit_all(tree), [&*second.id]);
    });
}

#[test]
fn a_call_with_no_diff_counts_by_its_input_or_its_locations() {
    with_sessions(|tree, first, second| {
        let call = |kind, path, input| json!({ "kind": kind, "locations": [{ "path": path }], "rawInput": input, "status": "completed" });
        first.call("Write", &[call("edit", "new", json!({ "content": "written\n" }))]);
        tree.sh("echo other >new");
        assert!(commit_all(tree).is_empty());
        tree.sh("echo written >new && rm README");
        second.call("Delete", &[call("delete", "README", json!({}))]);
        assert_eq!(commit_all(tree), [&*first.id, &*second.id]);

        tree.sh("git commit -q --allow-empty -m Now && echo mine >README");
        assert!(commit_all(tree).is_empty());
    });
}

#[test]
fn a_damaged_or_deleted_index_costs_only_the_edits_in_it() {
    with_sessions(|tree, first, second| {
        let readme = tree.path.join("README");
        first.edit(&readme, "start", "start\nfirst");
        tree.sh("for shard in \"$ACPD_HOME\"/edits/*; do printf '\\n0\\377{\"ses' >>\"$shard\"; done");
        second.edit(&readme, "first", "first\nsecond");
        assert_eq!(commit_all(tree), [&*first.id, &*second.id]);
        first.edit(&readme, "second", "second\nthird");
        tree.sh("rm -r \"$ACPD_HOME/edits\"");
        second.edit(&readme, "third", "third\nfourth");
        assert_eq!(commit_all(tree), [&*second.id]);
    });
}

#[test]
fn no_secret_prompt_or_path_is_in_a_trailer_a_note_or_the_index() {
    with_sessions(|tree, first, _| {
        let remote = tree.add_remote("origin", "");
        tree.sh("acpd git enable --trailers --notes --push-notes --url-base https://sessions.invalid --yes");
        let mut call = diff(&tree.path.join("README"), "start", "start\nkey = PLANTED-4");
        (call["title"], call["rawOutput"]) =
            (json!("curl https://me:PLANTED-2@host.invalid"), json!("PLANTED-3"));
        first.call("My key is PLANTED-1", &[call, json!({ "status": "completed" })]);
        tree.by(&first.id).sh("echo 'key = PLANTED-4' >>README && git commit -qam One");
        tree.sh(&format!("acpd git link {} && git push -q origin main", first.id));

        let published =
            remote.sh(&format!("git log --all --format=%B; git log -p {NOTES}; cat \"$ACPD_HOME\"/edits/*"));
        assert!(published.contains("agentSessionNotes") && published.contains(&trailer(&first.id)));
        for private in ["PLANTED", "README", "My key", &tree.world.workspace, "puppet"] {
            assert!(!published.contains(private), "{private} is in {published}");
        }
    });
}
