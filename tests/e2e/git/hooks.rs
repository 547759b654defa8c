//! The user's own hooks keep working, and ours never stop a commit.

use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::harness::signal;

const ALL: &str = "acpd git enable --trailers --notes --push-notes --rewrite-notes --yes";

/// Hooks that, like a hook manager's, go by their own name and need a file beside them.
fn own_hooks(tree: &Tree, folder: &Path) {
    let log = tree.world.path("log");
    script(&folder.join("shared"), &format!("echo \"$1\" >>{}\n[ ! -e \"$HOME/refuse-$1\" ]", log.display()));
    for name in ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-rewrite", "pre-push"]
    {
        script(&folder.join(name), "cat >\"$HOME/input-${0##*/}\"\nexec \"${0%/*}/shared\" \"${0##*/}\"");
    }
}

#[track_caller]
fn assert_both_run(tree: &Tree) {
    tree.sh("rm -f ~/log");
    let sha = tree.by(A).commit("file");
    assert_eq!(tree.trailers("HEAD"), [A]);
    assert_eq!(tree.sh("cat ~/log"), "pre-commit\nprepare-commit-msg\ncommit-msg\npost-commit\n");
    assert!(tree.note(&sha).contains(A));
}

#[test]
fn existing_hooks_run_unchanged_with_their_input_and_their_veto() {
    let world = World::new();
    let tree = Tree::new(&world);
    let remote = tree.add_remote("origin", "");
    own_hooks(&tree, &tree.path.join(".git/hooks"));
    let set_up = || tree.sh("cat .git/config .git/hooks/*; ls -d .git/acpd* || true");
    let before = set_up();
    tree.sh(&format!("{ALL} && {ALL}"));
    assert_both_run(&tree);
    let rewritten =
        tree.sh("old=$(git rev-parse HEAD); git commit -q --amend -m New; echo $old $(git rev-parse HEAD)");
    assert_eq!(tree.sh("cat ~/input-post-rewrite"), rewritten);

    for hook in ["pre-commit", "prepare-commit-msg", "commit-msg"] {
        tree.refused(&format!("touch ~/refuse-{hook}; git commit --allow-empty -m no"), 1, "");
        tree.sh(&format!("rm ~/refuse-{hook}"));
    }
    tree.refused("touch ~/refuse-pre-push; git push origin main", 1, "failed to push");
    assert!(!remote.has_notes());
    tree.sh("rm ~/refuse-pre-push; git push -q origin main");
    assert!(remote.has_notes() && tree.sh("cat ~/input-pre-push").starts_with("refs/heads/main "));

    script(&tree.path.join(".git/hooks/post-checkout"), "touch ~/added-later");
    tree.sh("git switch -qc other && rm ~/added-later .git/hooks/post-checkout && acpd git disable");
    assert_eq!(set_up(), before);
}

#[test]
fn a_hook_of_ours_that_someone_has_changed_is_kept_and_adds_nothing_once_disabled() {
    let world = World::new();
    let tree = Tree::enabled(&world, "--trailers");
    tree.sh("echo 'touch ~/ran || true' >>.git/hooks/prepare-commit-msg && acpd git disable");
    tree.by(A).commit("one");
    assert_eq!((tree.message(), world.path("ran").exists()), ("one\n".into(), true));
}

#[test]
fn a_tracked_hooks_path_is_left_alone_and_can_be_set_again() {
    let world = World::new();
    let tree = Tree::new(&world);
    own_hooks(&tree, &tree.path.join("my hooks"));
    tree.sh("git add . && git commit -qm Hooks && git config core.hooksPath 'my hooks'");
    tree.sh(ALL);
    assert_both_run(&tree);
    tree.sh("git worktree add -q ../linked");
    assert_both_run(&tree.at("linked"));

    tree.sh("git mv 'my hooks' moved && git config core.hooksPath moved");
    assert_both_run(&tree);
    assert_eq!(
        tree.sh("git status --porcelain --ignored; acpd git disable >/dev/null; git config core.hooksPath"),
        "moved\n"
    );
}

#[test]
fn a_hooks_folder_that_repositories_share_gets_nothing_of_ours() {
    for set_up in
        ["git config --global core.hooksPath '~/shared'", "rm -r .git/hooks && ln -s ../../shared .git/hooks"]
    {
        let world = World::new();
        let tree = Tree::new(&world);
        own_hooks(&tree, &world.path("shared"));
        let shared = || tree.sh("cat ~/.gitconfig ~/shared/*");
        tree.sh(set_up);
        let before = shared();
        tree.sh(ALL);
        assert_both_run(&tree);
        assert_eq!(shared(), before);
    }
}

#[test]
fn a_moved_repository_keeps_its_own_hooks_and_says_that_ours_are_missing() {
    let world = World::new();
    let tree = Tree::new(&world);
    own_hooks(&tree, &tree.path.join(".git/hooks"));
    tree.sh(&format!("{ALL} && mv ../work \"../it's [a] *\""));
    let moved = tree.at("it's [a] *");
    moved.commit("one");
    assert!(moved.sh("cat ~/log").contains("pre-commit"));
    assert!(moved.sh("acpd git status").contains("git does not run acpd's hooks"));
    moved.sh("acpd git enable");
    assert_both_run(&moved);
    assert_eq!(moved.json("status")["problems"], json!([]));
}

#[test]
fn worktrees_share_one_consent_and_the_first_commit_of_any_format_has_a_trailer() {
    let world = World::new();
    let tree = Tree::new(&world);
    tree.sh(
        "git worktree add -q ../linked && mkdir ../linked/deep && git init -q --object-format=sha256 ../new",
    );
    for tree in [tree.at("linked/deep"), tree.at("new")] {
        assert!(tree.sessions("").is_empty());
        tree.sh("acpd git enable --trailers --notes --yes");
        tree.by(A).commit("one");
        assert_eq!(tree.json("sessions")[0]["sessions"][0]["via"], json!(["trailer", "note"]));
    }
    tree.by(B).sh("git checkout -q --detach && echo more >>README && git commit -qam Detached");
    assert_eq!(tree.trailers("HEAD"), [B]);
}

#[test]
fn a_commit_goes_through_whatever_is_wrong_with_acpd() {
    let mut world = World::new();
    let binary = world.path("acpd-link");
    std::fs::hard_link(&world.binary, &binary)
        .or_else(|_| std::fs::copy(&world.binary, &binary).map(drop))
        .unwrap();
    world.binary = binary.clone();
    let (tree, server) = (Tree::enabled(&world, "--trailers --notes"), world.serve());
    let id = server.create(json!({}));
    let commit = |saying: &str| {
        let output = tree.by(&id).run("git commit -q --allow-empty -m Kept");
        assert!(output.status.success() && stderr(&output).contains(saying), "{output:?}");
        assert!(tree.message().starts_with("Kept\n"));
    };
    signal(world.pids("child")[0], Signal::STOP);
    commit("did not say");
    assert_eq!(tree.trailers("HEAD"), [&*id]);
    world.kill_all();
    commit("");
    tree.sh(&format!("touch .git/{NOTES}.lock"));
    commit(".lock");
    world.configure("not toml");
    commit("config.toml");
    tree.sh("rm \"$ACPD_HOME/config.toml\" && mkfifo \"$ACPD_HOME/config.toml\"");
    commit("took too long");
    std::fs::remove_file(&binary).unwrap();
    commit("");
    script(&binary, "kill -9 $$");
    commit("");
}
