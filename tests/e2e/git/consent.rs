//! Nothing is added or pushed until the user has seen what it is, and agreed.

use std::io::Write;

use serde_json::json;

use super::*;
use crate::harness::Pty;

/// Runs a command with a terminal as its input, on which the answer is typed.
fn answered(tree: &Tree, line: &str, answer: &str) -> Output {
    let mut terminal = Pty::open();
    terminal.keyboard.write_all(answer.as_bytes()).unwrap();
    tree.run(&format!("{line} <{}", terminal.path))
}

#[test]
fn nothing_is_added_before_consent_or_after_disabling_in_a_live_session() {
    let world = World::new();
    let (tree, server) = (Tree::new(&world), world.serve());
    let id = server.create(json!({}));
    let _turn = server.prompt(&id, "/wait");
    let agent = tree.by(&id);
    let set_up = || tree.sh("cat .git/config; ls -R .git/hooks; ls -d .git/acpd* || true");
    let untouched = set_up();
    let status = tree.json("status");
    assert!(["trailers", "notes", "pushNotes", "rewriteNotes"].iter().all(|choice| status[choice] == false));

    agent.commit("before");
    tree.refused("acpd git enable --trailers", 2, "--yes");
    tree.refused("acpd git enable --yes", 2, "name what to enable");
    assert_eq!(set_up(), untouched);
    tree.sh("acpd git enable --trailers --notes --push-notes --rewrite-notes --yes");
    let during = agent.commit("during");
    assert!(tree.sh("acpd git disable").contains("cannot withdraw"));
    agent.commit("after");

    assert_eq!(set_up(), untouched);
    let linked = tree.json("sessions");
    assert_eq!((linked.as_array().unwrap().len(), &linked[0]["sha"]), (1, &json!(during)));
    assert_eq!(world.records(&id).iter().filter(|record| record["subtype"] == "commit").count(), 1);
}

#[test]
fn each_choice_is_separate() {
    let world = World::new();
    let tree = Tree::enabled(&world, "--notes");
    let remote = tree.add_remote("origin", "");
    tree.by(A).commit("one");
    tree.sh("git push -q origin main");
    tree.refused("acpd git push", 2, "--push-notes");
    assert_eq!(
        (tree.message(), tree.sessions("HEAD"), remote.has_notes()),
        ("one\n".into(), vec![A.into()], false)
    );
    tree.sh("git commit -q --amend -m Reworded");
    assert!(tree.sessions("HEAD").is_empty());

    tree.sh("git config notes.rewriteRef refs/notes/commits");
    tree.sh("acpd git enable --trailers --rewrite-notes --yes && acpd git disable --notes --rewrite-notes");
    tree.by(B).commit("two");
    assert_eq!(tree.json("sessions HEAD")[0]["sessions"][0]["via"], json!(["trailer"]));
    assert_eq!(tree.sh("git config --get-all notes.rewriteRef"), "refs/notes/commits\n");
    tree.by(B).sh("git -c acpd.trailers=false commit -q --allow-empty -m Private");
    assert_eq!(tree.message(), "Private\n");
}

#[test]
fn it_shows_what_it_will_add_and_asks_explicitly_when_a_remote_may_be_public() {
    let world = World::new();
    let tree = Tree::new(&world);
    tree.sh("git remote add origin https://me:hunter2@host.invalid/app.git");
    for answer in ["\n", "no\n"] {
        let output = answered(&tree, "acpd git enable --trailers --push-notes", answer);
        let shown = String::from_utf8_lossy(&output.stdout);
        let said = [
            "Agent-Session: local.acpd:",
            "{\"agentSessionNotes\"",
            "cannot withdraw",
            "(https://host.invalid/app.git) may be public",
        ];
        assert!(said.iter().all(|words| shown.contains(words)), "{shown}");
        assert!(stderr(&output).contains("anyone may be able to read") && !output.status.success());
        assert_eq!(tree.json("status")["trailers"], false);
    }
    assert!(answered(&tree, "acpd git enable --trailers", "y\n").status.success());
    tree.by(A).commit("one");
    assert_eq!(tree.trailers("HEAD"), [A]);
    assert!(!tree.sh("acpd git status; git config --get-regexp ^acpd").contains("hunter2"));
}

#[test]
fn a_remote_that_may_be_public_is_asked_about_when_it_comes_later() {
    let world = World::new();
    let tree = Tree::enabled(&world, "--trailers --notes --push-notes");
    let remote = tree.add_remote("origin", "host.invalid:");
    let paused = tree.by(A).run("git commit -q --allow-empty -m one && git push -q origin main");
    assert!(paused.status.success() && stderr(&paused).matches("be public").count() == 2, "{paused:?}");
    tree.refused("acpd git push", 2, "--yes");
    assert_eq!((tree.message(), remote.has_notes()), ("one\n".into(), false));
    assert_eq!(tree.json("status")["problems"].as_array().unwrap().len(), 2);

    assert!(answered(&tree, "acpd git push", "y\n").status.success());
    tree.by(A).commit("two");
    assert_eq!((tree.trailers("HEAD"), remote.has_notes()), (vec![A.into()], true));

    let second = tree.add_remote("second", "");
    tree.sh(&format!("git config url.host.invalid:{0}.pushInsteadOf {0}", second.path.display()));
    assert!(tree.run("git push -q second main").status.success());
    tree.refused("acpd git push second", 2, "--yes");
    assert!(!second.has_notes());
}

#[test]
fn consent_does_not_travel_to_a_clone() {
    let world = World::new();
    let tree = Tree::enabled(&world, "--trailers --notes");
    tree.sh("git clone -q . ../clone");
    let clone = tree.at("clone");
    clone.by(A).commit("one");
    assert!(clone.sessions("").is_empty());
    tree.at("").refused("GIT_CEILING_DIRECTORIES=$PWD/.. acpd git status", 2, "not a git repository");
}
