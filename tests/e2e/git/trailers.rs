//! Trailers, through the ways that people make and remake commits.

use serde_json::json;

use super::*;

#[test]
fn a_sessions_commit_names_it_and_reaches_its_transcript() {
    let world = World::new();
    let (tree, server) = (Tree::enabled(&world, "--trailers"), world.serve());
    let id = server.create(json!({}));
    let mut events = server.prompt(&id, "/wait");
    let sha = tree.by(&id).commit("one");
    assert_eq!(tree.message(), format!("one\n\n{}", trailer(&id)));
    assert_eq!(events.expect("commit")["data"]["sha"], sha);
    let record = world.records(&id).into_iter().find(|record| record["subtype"] == "commit").unwrap();
    assert_eq!(
        record["systemPayload"],
        json!({ "sha": sha, "branch": "main", "repository": world.workspace, "subject": "one" })
    );

    tree.commit("two");
    assert_eq!(tree.message(), "two\n");
    assert!(!tree.has_notes());
}

#[test]
fn three_commits_of_two_sessions_name_each_once_after_an_amend_a_rebase_and_any_squash() {
    let squashes: [&dyn Fn(&Tree); 7] = [
        &|tree| tree.rebase(&["pick", "squash", "squash"]),
        &|tree| tree.rebase(&["pick", "fixup", "fixup"]),
        &|tree| tree.rebase(&["reword", "fixup", "squash"]),
        &|tree| tree.rebase(&["pick", "fixup", "fixup -C"]),
        &|tree| drop(tree.sh("git reset -q --soft main && git commit -qm All")),
        &|tree| drop(tree.sh("git switch -q main && git merge -q --squash topic && git commit -qm All")),
        &|tree| {
            drop(
                tree.sh("git switch -q main && git merge -q --squash topic && GIT_EDITOR=true git commit -q"),
            )
        },
    ];
    for (number, squash) in squashes.iter().enumerate() {
        let world = World::new();
        let tree = Tree::enabled(&world, "--trailers");
        tree.sh("git switch -qc topic");
        for (session, name) in [(A, "one"), (B, "two"), (A, "three")] {
            tree.by(session).commit(name);
        }
        tree.by(A).sh("git commit -q --amend --no-edit");
        tree.sh("git switch -q main");
        let base = tree.commit("other");
        tree.sh("git rebase -q main topic");
        assert_eq!(tree.sessions("main..topic"), [A, B, A]);

        squash(&tree);
        assert_eq!(tree.sh("git rev-parse HEAD^").trim(), base);
        let mut named = tree.trailers("HEAD");
        named.sort();
        assert_eq!(named, [A, B], "squash {number}: {}", tree.message());
        assert_eq!(tree.message().matches("Agent-Session").count(), 2, "squash {number}");
        assert_eq!(tree.sessions("HEAD").len(), 2);
    }
}

#[test]
fn an_amend_keeps_the_sessions_whatever_its_message_and_adds_its_own() {
    let world = World::new();
    let tree = Tree::enabled(&world, "--trailers");
    tree.by(A).commit("one");
    tree.sh("git -c alias.redo='commit -q --amend' redo -m Reworded");
    assert_eq!(tree.message(), format!("Reworded\n\n{}", trailer(A)));
    tree.by(B).sh("git -C . commit -q --amen --reset-author -m Again");
    assert_eq!(tree.trailers("HEAD"), [A, B]);

    assert!(
        tree.with_editor(&format!("grep -v {A} \"$1\" >kept; mv kept \"$1\""), "git commit -q --amend")
            .status
            .success()
    );
    assert_eq!(tree.trailers("HEAD"), [B]);
    tree.sh("git commit -q --allow-empty -m --amend");
    assert_eq!(tree.message(), "--amend\n");
}

#[test]
fn a_session_that_replays_commits_does_not_claim_them_but_does_its_merge() {
    let world = World::new();
    let (tree, server) = (Tree::enabled(&world, "--trailers --notes"), world.serve());
    let id = server.create(json!({}));
    tree.sh("git switch -qc topic");
    tree.commit("by-hand");
    tree.by(A).commit("by-a");
    tree.sh("git switch -q main");
    tree.commit("other");
    let agent = tree.by(&id);
    agent.sh("git switch -qc picked && git cherry-pick topic~ topic && git rebase -q main topic");
    agent.rebase(&["reword", "pick"]);
    assert_eq!([tree.sessions("main..topic"), tree.sessions("main..picked")], [[A], [A]]);

    agent.sh("git switch -q main && git merge -q --no-ff --no-edit topic");
    assert_eq!(tree.json("sessions HEAD")[0]["sessions"][0]["via"], json!(["trailer", "note"]));
    agent.sh("git switch -qc behind main~ && git merge -q main");
    let recorded: Vec<Value> =
        world.records(&id).into_iter().filter(|record| record["subtype"] == "commit").collect();
    assert_eq!(
        recorded.iter().map(|record| &record["systemPayload"]["subject"]).collect::<Vec<_>>(),
        ["Merge branch 'topic'"]
    );
}

#[test]
fn a_message_that_git_would_refuse_is_still_refused() {
    let world = World::new();
    let tree = Tree::enabled(&world, "--trailers").by(A);
    let head = tree.commit("one");
    tree.sh("echo more >>one && git add one && echo 'Why:' >../template");
    let commands = [
        "commit",
        "commit -v",
        "commit -s",
        "commit -n",
        "commit -t ../template",
        "commit -m ''",
        "-c core.commentChar=% commit",
        "-c commit.cleanup=scissors commit",
        "commit --cleanup scissors",
        "commit --cleanup=whitespace --no-status",
    ];
    for command in commands {
        for editor in ["true", ":"] {
            tree.refused(&format!("GIT_EDITOR={editor} git {command}"), 1, "Aborting");
        }
    }
    let emptied = tree.with_editor("grep -v ^one \"$1\" >../kept; mv ../kept \"$1\"", "git commit --amend");
    assert!(stderr(&emptied).contains("Aborting"), "{emptied:?}");
    assert_eq!(tree.sh("git rev-parse HEAD").trim(), head);
    Tree { session: None, ..tree.clone() }.sh("git commit -qm 'By hand'");
    assert_eq!(tree.message(), "By hand\n");
}

#[test]
fn a_message_of_any_shape_keeps_its_bytes() {
    let world = World::new();
    let tree = Tree::enabled(&world, "--trailers").by(A);
    let typed = "grep -q 'acpd will add' \"$1\" && { printf 'Typed\\n'; cat \"$1\"; } >../typed && mv ../typed \"$1\"";
    for command in ["git commit -v", "git -c core.commentChar=% commit", "git commit --cleanup=strip"] {
        tree.sh("date >>file && echo 'Agent-Session: x:1' >>file && git add file");
        assert!(tree.with_editor(typed, command).status.success());
        assert_eq!(tree.message(), format!("Typed\n\n{}", trailer(A)), "{command}");
    }
    let hash = "{ echo '#13 is fixed'; cat \"$1\"; } >../typed && mv ../typed \"$1\"";
    for (editor, amend) in [(hash, ""), ("true", "--amend")] {
        let command = format!("git -c commit.cleanup=scissors commit --allow-empty {amend}");
        assert!(tree.with_editor(editor, &command).status.success());
        assert_eq!(tree.message(), format!("#13 is fixed\n\n{}", trailer(A)), "{command}");
    }
    for (options, kept) in [
        ("-n -m '#12 is fixed'", "#12 is fixed\n\n"),
        ("-m Fix -m '#12'", "Fix\n\n#12\n\n"),
        ("-s -m Fix", "Fix\n\nSigned-off-by: Test <test@example.invalid>\n"),
        (
            "-m Fix --trailer 'Co-authored-by: B <b@example.invalid>'",
            "Fix\n\nCo-authored-by: B <b@example.invalid>\n",
        ),
        ("-F ../windows", "\u{feff}Fix\n\nWhy.\n\n"),
    ] {
        std::fs::write(world.path("windows"), "\u{feff}Fix\r\n\r\nWhy.\r\n\r\n").unwrap();
        tree.sh(&format!("git commit -q --allow-empty {options}"));
        assert_eq!(tree.message(), format!("{kept}{}", trailer(A)));
        assert_eq!(tree.trailers("HEAD"), [A]);
    }
    tree.sh("printf 'Caf\\351\\n' | git -c i18n.commitEncoding=latin1 commit -q --allow-empty -F -");
    assert!(
        tree.run("git cat-file commit HEAD")
            .stdout
            .ends_with(&[b"Caf\xe9\n\n", trailer(A).as_bytes()].concat())
    );
    assert_eq!(tree.json("sessions HEAD")[0]["subject"], "Café");
}

#[test]
fn a_reference_is_printable_ascii_and_its_url_follows_it() {
    let world = World::new();
    world.configure("namespace = 'café 1'");
    let tree = Tree::enabled(&world, "--trailers --url-base https://sessions.invalid/acpd/");
    tree.by(A).commit("one");
    tree.by(B).sh("git commit -q --amend --no-edit");
    let pair = |id| {
        format!(
            "Agent-Session: local.acpd:caf%C3%A9%201:{id}\nAgent-Session-Url: https://sessions.invalid/acpd/s/{id}\n"
        )
    };
    assert_eq!(tree.message(), format!("one\n\n{}{}", pair(A), pair(B)));
    assert_eq!(
        tree.json("sessions HEAD")[0]["sessions"][1]["url"],
        format!("https://sessions.invalid/acpd/s/{B}")
    );

    world.configure("");
    tree.by(A).sh("git commit -q --amend --no-edit");
    assert_eq!(tree.trailers("HEAD").len(), 2);
    tree.by("not an id\nSigned-off-by: X").commit("two");
    assert_eq!(tree.message(), "two\n");
    tree.refused("acpd git enable --url-base 'https://sessions.invalid/?token=1' --yes", 2, "is published");
}
