//! `acpd git sessions`, `commits` and `blame`, and the route for the console.

use serde_json::json;

use super::*;

fn commit_with(tree: &Tree, message: &str) {
    std::fs::write(tree.world.path("message"), message).unwrap();
    tree.sh("git commit -q --allow-empty --cleanup=verbatim -F ../message");
}

/// Each commit's subject and how it is known, with `!` if no branch has it.
fn described(commits: &Value) -> Vec<String> {
    let describe = |commit: &Value| {
        format!(
            "{}{} {}",
            if commit["reachable"] == true { "" } else { "!" },
            string(&commit["subject"]),
            commit["via"]
        )
        .replace('"', "")
    };
    let mut described: Vec<String> = commits.as_array().unwrap().iter().map(describe).collect();
    described.sort();
    described
}

#[test]
fn each_alias_is_read_in_its_own_scope() {
    let world = World::new();
    let tree = Tree::new(&world);
    let logs = format!("https://github.com/o/r/sessions/{A}");
    commit_with(
        &tree,
        &format!("Hosted\n\nAgent-Logs-Url: {logs}\n\nCo-authored-by: A <a@example.invalid>\n"),
    );
    commit_with(
        &tree,
        &format!(
            "All\r\n\r\nCopilot-Session: {A}\r\nagent-session: copilot-cli:{A}#r1\r\n\
             Claude-Session: https://claude.ai/code/session_01Ab\r\nEntire-Checkpoint: a3b2c4d5e6f7\r\n"
        ),
    );
    let commits = tree.json("sessions");
    assert_eq!(
        commits[1]["sessions"],
        json!([{ "scope": "copilot-coding-agent", "id": A, "url": logs, "via": ["alias"] }])
    );
    let scoped = commits[0]["sessions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|link| format!("{} {}", string(&link["scope"]), string(&link["id"])));
    assert_eq!(
        scoped.collect::<Vec<_>>(),
        [
            &format!("session copilot-cli:{A}"),
            &format!("copilot-cloud {A}"),
            "claude-cloud session_01Ab",
            "entire-checkpoint a3b2c4d5e6f7"
        ]
    );
    assert!(tree.sh("acpd git sessions HEAD~").contains(&format!("copilot-coding-agent/{A}")));
    assert_eq!(described(&tree.json(&format!("commits copilot-coding-agent/{A}"))), ["Hosted [alias]"]);
    assert_eq!(described(&tree.json(&format!("commits copilot-cloud/{A}"))), ["All [alias]"]);
    assert_eq!(tree.json(&format!("commits {A}")), json!([]));
}

#[test]
fn an_entire_checkpoint_is_resolved_to_its_sessions() {
    let world = World::new();
    let tree = Tree::new(&world);
    let ulid = "01K9TQ8ZP7X3F5M2WVJ4CNRB6D";
    let store = |name: &str, files: &[(&str, &str, &str)]| {
        let file = |(folder, agent, id): &(&str, &str, &str)| {
            format!(
                "M 100644 inline {folder}/metadata.json\ndata <<.\n{}\n.\n",
                json!({ "agent": agent, "session_id": id })
            )
        };
        let files: String = files.iter().map(file).collect();
        tree.sh(&format!(
            "git fast-import --quiet <<END\ncommit {name}\ncommitter T <t> 1 +0000\ndata 0\n{files}END"
        ));
    };
    store(
        "refs/remotes/origin/entire/checkpoints/v1",
        &[("a3/b2c4d5e6f7/0", "Claude Code", "c1"), ("a3/b2c4d5e6f7/1", "Agent", "x")],
    );
    store(&format!("refs/entire/checkpoints/6D/{ulid}"), &[("0", "Gemini CLI", "g1")]);
    commit_with(
        &tree,
        &format!(
            "Both\n\nAgent-Session: claude-code:c1\nEntire-Checkpoint: a3b2c4d5e6f7\nEntire-Checkpoint: {ulid}\n"
        ),
    );
    assert_eq!(tree.sessions("HEAD"), ["claude-code:c1", "x", "gemini-cli:g1"]);
    assert_eq!(described(&tree.json("commits gemini-cli:g1")), ["Both [alias]"]);
}

#[test]
fn actors_mentions_and_malformed_values_are_not_sessions() {
    let world = World::new();
    let tree = Tree::new(&world);
    commit_with(
        &tree,
        "Agent-Session: codex:subject\n\nWrite it so:\n\n    Agent-Session: codex:quoted\n\n\
         Co-authored-by: codex:1\nAssisted-by: claude:opus-5\nMade-with: cursor:1\n\
         Agent-Session: codex:2 https://host.invalid\nAgent-Session: nothing\nCopilot-Session: 7\n\
         Claude-Session: https://host.invalid/code/session_1\nAgent-Session-Url: https://host.invalid/1\n",
    );
    assert_eq!(tree.json("sessions"), json!([]));
    commit_with(
        &tree,
        "Apart\n\nAgent-Session: codex:1\nAcked-by: A\nAgent-Session-Url: https://host.invalid/1\n",
    );
    assert_eq!(
        tree.json("sessions")[0]["sessions"],
        json!([{ "scope": "session", "id": "codex:1", "via": ["trailer"] }])
    );
}

#[test]
fn a_revision_is_one_commit_and_no_setting_or_text_upsets_the_output() {
    let world = World::new();
    let tree = Tree::new(&world);
    commit_with(&tree, "One \x1b[2J\n\nAgent-Session: codex:1\n");
    commit_with(
        &tree,
        "Squashed (#1)\n\n* Two\n\nAgent-Session: codex:2\n\n* Three\n\nAgent-Session: codex:2\n",
    );
    tree.sh(&format!(
        "git notes add -m '{{\"agentSessionNotes\":\"0.1\",\"sessions\":[{{\"session\":\"codex:other-ref\"}}]}}'
         git notes --ref={NOTES} add -C $(printf 'a\\0\\377\\n' | git hash-object -w --stdin)
         git config color.ui always; git config log.showSignature true; git config i18n.logOutputEncoding utf-16; touch main"
    ));
    assert_eq!(
        [tree.sessions("main"), tree.sessions("HEAD~"), tree.sessions("HEAD~..")],
        [["codex:2"], ["codex:1"], ["codex:2"]]
    );
    assert_eq!([tree.sessions(""), tree.sessions("HEAD~2..HEAD")], [["codex:2", "codex:1"]; 2]);
    assert!(!tree.sh("acpd git sessions; acpd git commits codex:1").contains('\x1b'));
    tree.refused("acpd git sessions nowhere", 2, "nowhere");
    tree.refused("acpd git sessions -- --output=written", 2, "--output");
    assert!(!tree.path.join("written").exists());
}

#[test]
fn a_sessions_commits_are_on_any_branch_and_a_rewritten_one_is_marked() {
    let world = World::new();
    let (tree, server) = (Tree::enabled(&world, "--trailers"), world.serve());
    let id = server.create(json!({}));
    server.turn(&id, "Mend the parser");
    let route = || server.get(&format!("/session/{id}/commits")).ok()["commits"].clone();
    assert_eq!(route(), json!([]));
    tree.by(&id).commit("one");
    tree.sh("git commit -q --amend -m amended && git switch -qc topic");
    tree.by(&id).commit("two");
    tree.by(A).commit("theirs");
    tree.commit("linked");
    tree.sh(&format!("acpd git link {id} && git switch -q main"));
    let expected = ["!one [transcript]", "amended [trailer]", "linked [note]", "two [trailer,transcript]"];
    assert_eq!(described(&tree.json(&format!("commits {}", &id[..8]))), expected);
    assert_eq!(described(&route()), expected);
    assert!(tree.sh("acpd git sessions HEAD").contains("amended (Mend the parser)"));

    tree.sh("git init -q ../other && cd ../other && acpd git enable --trailers --yes");
    tree.at("other").by(&id).commit("elsewhere");
    server.close(&id);
    assert_eq!(described(&tree.json(&format!("commits {id}"))), expected);
    tree.sh("rm -rf .git");
    assert_eq!(
        described(&route()),
        ["!one [transcript]", "!two [transcript]", "elsewhere [trailer,transcript]"]
    );
    server.get(&format!("/session/{A}/commits")).assert_refused(404, "session_not_found");
}

#[test]
fn the_route_runs_no_command_that_a_repository_names() {
    let world = World::new();
    let (tree, server) = (Tree::new(&world), world.serve());
    let id = server.create(json!({}));
    tree.commit("one");
    script(&world.path("planted"), "touch ~/ran");
    tree.sh(&format!(
        "acpd git link {id}; note=$(git notes --ref={NOTES} list HEAD); rm -f .git/objects/*/${{note#??}}
         git remote add origin host.invalid:app; git config remote.origin.promisor true
         for key in core.sshCommand core.fsmonitor core.pager gpg.program; do git config $key ~/planted; done
         git config log.showSignature true"
    ));
    server.get(&format!("/session/{id}/commits")).ok();
    assert!(!world.path("ran").exists());
    tree.run(&format!("git log --notes={NOTES}"));
    assert!(world.path("ran").exists());
}

#[test]
fn blame_gives_each_line_the_sessions_of_its_commit() {
    let world = World::new();
    let tree = Tree::enabled(&world, "--trailers");
    let first = tree.by(A).commit("file");
    tree.sh("printf 'Caf\\351\\r\\n' >>file && git commit -qam Mine && acpd git link codex:1");
    tree.sh("mkdir deep && git mv file 'deep/-my file' && git commit -qm Moved && printf unsaved >>'deep/-my file'");
    let deep = tree.at("work/deep");
    let lines = deep.json("blame './-my file'");
    let read = |line: &Value| {
        json!([line["line"], line["sha"].is_string(), line["sessions"][0]["id"], line["text"]])
    };
    assert_eq!(
        lines.as_array().unwrap().iter().map(read).collect::<Vec<_>>(),
        [
            json!([1, true, reference(A), "file"]),
            json!([2, true, "codex:1", "Caf\u{fffd}"]),
            json!([3, false, null, "unsaved"])
        ]
    );
    assert_eq!(
        deep.sh("acpd git blame -L 1,1 -- '-my file'"),
        format!("{} aaaaaaaa 1) file\n", &first[..10])
    );
    tree.refused("acpd git blame nothing", 2, "nothing");
}
