//! Notes are a union by session, across tools, rewrites, writers and clones.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::*;

fn naming(ids: &[&str]) -> Value {
    let sessions: Vec<Value> = ids.iter().map(|id| json!({ "session": reference(id) })).collect();
    json!({ "agentSessionNotes": "0.1", "sessions": sessions })
}

/// Fails unless the note is one JSON document.
#[track_caller]
fn document(tree: &Tree, commit: &str) -> Value {
    let mut note: Value = serde_json::from_str(&tree.note(commit)).unwrap();
    note["sessions"].as_array_mut().unwrap().sort_by_key(|entry| entry["session"].to_string());
    note
}

fn two_clones(world: &World) -> (Tree<'_>, Tree<'_>, Tree<'_>) {
    let here = Tree::enabled(world, "--notes --push-notes");
    let remote = here.add_remote("origin", "");
    here.sh(
        "git clone -q ../origin.git ../there && cd ../there && acpd git enable --notes --push-notes --yes",
    );
    (here.at("there"), here, remote)
}

#[test]
fn link_gives_the_records_and_the_digest_of_the_exported_stream() {
    let world = World::new();
    let (tree, server) = (Tree::enabled(&world, "--notes"), world.serve());
    let id = server.create(json!({}));
    server.turn(&id, "Hello");
    let sha = tree.by(&id).commit("one");
    assert_eq!(document(&tree, "HEAD"), naming(&[&id]));
    server.close(&id);

    assert!(
        tree.sh(&format!("acpd git link {} HEAD HEAD~", &id[..8])).contains("2 commits; 2 notes changed")
    );
    let seq =
        &world.records(&id).into_iter().find(|record| record["systemPayload"]["sha"] == sha).unwrap()["seq"];
    let entry = &document(&tree, "HEAD")["sessions"][0];
    assert_eq!(entry["records"], json!([format!("r{seq}")]));
    let stream = world.stdout(&["sessions", "export", "--format", "agent-session", "--session", &id]);
    assert_eq!(entry["digest"], json!({ "alg": "sha256", "value": hex::encode(Sha256::digest(&stream)) }));
    assert_eq!(entry["recordCount"], stream.lines().count());
    let mut records = stream.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(records.find(|record| record["id"] == entry["records"][0]).unwrap()["commit"], sha);
    assert_eq!(document(&tree, "HEAD~")["sessions"][0].get("records"), None);
    assert!(tree.sh(&format!("acpd git link {id}")).contains("0 notes changed"));

    tree.refused(&format!("acpd git link {A}"), 3, "no session");
    tree.refused("acpd git link 'a b:c'", 2, "not a session reference");
    tree.refused("acpd git link codex:1 nowhere", 2, "nowhere");
    tree.refused("acpd git link codex:1 -- --all", 2, "--all");
}

#[test]
fn what_another_tool_wrote_is_read_and_kept() {
    let world = World::new();
    let tree = Tree::new(&world);
    tree.commit("one");
    let theirs =
        r#"{"schema":"asr-links/1","sessions":[{"session":"codex:1","n":1e3}],"n":900719925474099312345}"#;
    tree.sh(&format!(
        "git notes --ref={NOTES} add -m '{theirs}' && git notes --ref={NOTES} add -m 'By hand' HEAD~"
    ));
    tree.sh("acpd git link codex:2 HEAD HEAD~ && acpd git link codex:%31");
    assert_eq!(
        tree.note("HEAD"),
        concat!(
            r#"{"schema":"asr-links/1","n":900719925474099312345,"agentSessionNotes":"0.1","#,
            r#""sessions":[{"session":"codex:1","n":1e3},{"session":"codex:2"}]}"#,
            "\n"
        )
    );
    assert!(tree.note("HEAD~").ends_with("}\n\nBy hand\n"));
    assert_eq!(tree.sessions(""), ["codex:1", "codex:2", "codex:2"]);
}

#[test]
fn notes_follow_an_amend_a_rebase_and_a_squash_as_one_document() {
    let world = World::new();
    let tree = Tree::enabled(&world, "--notes --rewrite-notes");
    tree.sh("git switch -qc topic");
    for (session, name) in [(A, "one"), (B, "two"), (A, "three")] {
        tree.by(session).commit(name);
    }
    tree.by(B).sh("git commit -q --amend -m Reworded");
    assert_eq!(document(&tree, "HEAD"), naming(&[A, B]));
    tree.sh("git switch -q main && git commit -q --allow-empty -m Other && git rebase -q main topic");
    assert_eq!([document(&tree, "HEAD~2"), document(&tree, "HEAD~")], [naming(&[A]), naming(&[B])]);
    tree.rebase(&["pick", "fixup", "squash"]);
    assert_eq!(document(&tree, "HEAD"), naming(&[A, B]));
    assert!(!tree.message().contains("Agent-Session"));
}

#[test]
fn writers_at_the_same_moment_lose_nothing() {
    let world = World::new();
    let tree = Tree::new(&world);
    tree.sh("for n in 1 2 3 4 5 6 7 8; do acpd git link codex:$n & done; wait");
    assert_eq!(tree.sessions("HEAD").len(), 8);
}

#[test]
fn clones_that_note_the_same_commits_end_with_the_same_union() {
    let world = World::new();
    let (there, here, remote) = two_clones(&world);
    assert!(here.sh("acpd git fetch; acpd git push").matches("no new notes").count() == 2);
    here.sh(&format!("acpd git link {} && acpd git link codex:both && acpd git push", reference(A)));
    there.sh(&format!("git notes --ref={NOTES} add -m 'By hand' && acpd git link codex:both"));
    there.sh(&format!("acpd git link {} && acpd git push", reference(B)));
    here.by(A).commit("one");
    here.sh("git push -q --dry-run origin main");
    assert_eq!(remote.sh(&format!("git notes --ref={NOTES} list")).lines().count(), 1);
    here.sh("git push -q origin main");
    there.sh("git pull -q && acpd git fetch");

    for tree in [&here, &there, &remote] {
        assert_eq!(tree.sessions("main"), [A]);
        let mut sessions = tree.sessions("main~");
        sessions.sort();
        assert_eq!(sessions, [A, B, "codex:both"]);
        assert_eq!(tree.note("main~").matches("By hand").count(), 1);
        assert_eq!(
            tree.sh(&format!("git fsck --strict --no-dangling; git rev-parse {NOTES}")),
            here.sh(&format!("git rev-parse {NOTES}"))
        );
    }
    here.sh(&format!("acpd git link codex:last && git push -q origin {NOTES}"));
    assert_eq!(remote.sessions("main"), [A, "codex:last"]);
}

#[test]
fn a_note_that_one_side_removed_stays_removed() {
    let world = World::new();
    let (there, here, _) = two_clones(&world);
    here.commit("one");
    here.commit("two");
    here.sh("acpd git link codex:1 HEAD~2..HEAD && git push -q origin main");
    there.sh(&format!(
        "git pull -q && acpd git fetch && git notes --ref={NOTES} remove HEAD && acpd git push"
    ));
    here.sh(&format!(
        "git notes --ref={NOTES} remove HEAD~ && acpd git link codex:2 HEAD~2 && acpd git fetch"
    ));
    assert_eq!(here.sessions(""), ["codex:2"]);
}

#[test]
fn a_push_that_loses_a_race_merges_again_and_one_that_is_refused_stops_no_other() {
    let world = World::new();
    let (there, here, remote) = two_clones(&world);
    there.sh(&format!("acpd git link codex:rival && git push -q --no-verify origin {NOTES}:refs/held/rival"));
    let hook = remote.path.join("hooks/pre-receive");
    script(&hook, &format!("rm \"$0\"; mkdir -p refs/notes; git rev-parse refs/held/rival >{NOTES}"));
    here.sh("acpd git link codex:mine && acpd git push");
    assert_eq!(remote.sessions("main"), ["codex:mine", "codex:rival"]);

    script(&hook, "! grep -q refs/notes/");
    let sha = here.by(A).commit("one");
    here.refused("acpd git push", 1, "declined");
    assert!(here.run("git push -q origin main").status.success());
    assert_eq!(remote.sh("git rev-parse main").trim(), sha);
}

#[test]
fn git_and_acpd_share_a_tree_of_many_notes() {
    let world = World::new();
    let tree = Tree::new(&world);
    let commit = "commit refs/heads/many\\ncommitter T <t@example.invalid> 1 +0000\\ndata 0\\n";
    tree.sh(&format!("for n in $(seq 300); do printf '{commit}'; done | git fast-import --quiet"));
    tree.sh(&format!("git notes --ref={NOTES} add -m 'By hand' many && acpd git link codex:1 main..many"));
    tree.sh(&format!(
        "git notes --ref={NOTES} add -m 'By hand' main && acpd git link codex:2 main..many main"
    ));
    assert_eq!(tree.sessions("main..many").len(), 600);
    assert_eq!(tree.sh(&format!("git ls-tree -r {NOTES}")).lines().count(), 301);
}
