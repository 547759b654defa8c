//! The index is disposable: lists and searches go by the transcripts, whatever is done to it.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::search::{found, told};
use super::support::{branch, files_holding, ids, items, pick};
use crate::harness::{Server, World, eventually};

const FILES: [&str; 2] = ["index/listings.db", "index/text.db"];

/// Makes a stored session, and waits until both files of the index hold it.
fn indexed(world: &World, server: &Server, word: &str) -> String {
    let id = told(server, word);
    server.close(&id);
    eventually("it is indexed", || {
        let holding = files_holding(world, word);
        let is_at_rest = |name| {
            holding.contains(&world.home.join(name)) && !world.home.join(format!("{name}-journal")).exists()
        };
        FILES.into_iter().all(is_at_rest).then_some(())
    });
    id
}

/// Harms each file of the index, under a running supervisor and then a stopped one.
fn check(harm: fn(&Path, &[u8])) {
    let world = World::new();
    let server = world.serve();
    let (deleted, first) = (indexed(&world, &server, "gamma"), indexed(&world, &server, "alpha"));
    let earlier = FILES.map(|name| fs::read(world.home.join(name)).unwrap());
    super::support::delete(&server, &deleted);
    let second = indexed(&world, &server, "beta");
    let listed = server.list("");
    assert_eq!(ids(&listed), [&*second, &*first]);

    let harm_all = || FILES.iter().zip(&earlier).for_each(|(name, old)| harm(&world.home.join(name), old));
    let assert_right = |server: &Server| {
        assert_eq!(server.list(""), listed);
        let expected = [vec![first.clone()], vec![second.clone()], vec![]];
        assert_eq!(["alpha", "beta", "gamma"].map(|word| found(server, word)), expected);
    };
    harm_all();
    assert_right(&server);
    world.kill_all();
    harm_all();
    assert_right(&world.serve());
}

#[test]
fn it_can_be_deleted() {
    check(|file, _| _ = fs::remove_file(file));
}

#[test]
fn it_can_be_rolled_back() {
    check(|file, earlier| fs::write(file, earlier).unwrap());
}

#[test]
fn it_can_be_overwritten() {
    check(|file, _| fs::write(file, [b'x'; 20_000]).unwrap());
}

#[test]
fn it_can_be_cut_short() {
    check(|file, earlier| fs::write(file, &earlier[..5000]).unwrap());
}

#[test]
fn a_listing_that_was_changed_on_disk_is_not_believed() {
    let world = World::new();
    indexed(&world, &world.serve(), "alpha");
    world.kill_all();
    let mut bytes = fs::read(world.home.join(FILES[0])).unwrap();
    let at = bytes.windows(5).position(|bytes| bytes == b"alpha").unwrap();
    bytes[at] = b'A';
    fs::write(world.home.join(FILES[0]), bytes).unwrap();
    assert_eq!(world.serve().list("")[0]["displayName"], "alpha");
}

#[test]
fn a_transcript_that_is_edited_or_removed_by_hand_is_followed() {
    let world = World::new();
    let server = world.serve();
    let [edited, removed] = ["hunter2", "obsolete"].map(|word| indexed(&world, &server, word));
    world.kill_all();
    let file = world.transcript(&edited);
    let (text, time) = (fs::read_to_string(&file).unwrap(), file.metadata().unwrap().modified().unwrap());
    fs::write(&file, text.replace("hunter2", "xxxxxxx")).unwrap();
    fs::File::open(&file).unwrap().set_modified(time).unwrap();
    fs::remove_file(world.transcript(&removed)).unwrap();

    let server = world.serve();
    assert_eq!(Vec::from_iter(server.list("").iter().map(|row| &row["displayName"])), ["xxxxxxx"]);
    assert_eq!(found(&server, "xxxxxxx"), [edited]);
    eventually("the old text is gone", || {
        ["hunter2", "obsolete"].iter().all(|word| files_holding(&world, word).is_empty()).then_some(())
    });
}

#[test]
fn pins_do_not_disturb_the_pages_of_either_view() {
    let world = World::new();
    let server = world.serve();
    let made = [(); 5].map(|()| told(&server, "/count 1 3"));
    for id in [&made[0], &made[3]] {
        server.patch(&format!("/session/{id}/organization"), json!({ "isPinned": true })).ok();
    }
    for (view, order) in [("", [4, 3, 2, 1, 0]), ("view=organized", [3, 0, 4, 2, 1])] {
        let page = |cursor: &str| server.get(&format!("/sessions?size=1&{view}{cursor}")).ok();
        let pages = std::iter::successors(Some(page("")), |last| {
            Some(page(&format!("&cursor={}", last["nextCursor"].as_str()?)))
        });
        let listed: Vec<_> = pages.flat_map(|page| ids(items(&page["sessions"]))).collect();
        assert_eq!(listed, order.map(|at| &*made[at]));
    }
}

#[test]
fn sessions_are_found_by_state_kind_and_family() {
    let world = World::new();
    let server = world.serve();
    let (root, stranger) = (told(&server, "one"), server.create(json!({ "sourceType": "bot" })));
    let shared = server.status(&root)["lastEventId"].clone();
    let [left, right] = [(); 2].map(|()| branch(&server, &root, json!({})));
    let leaf = branch(&server, &left, json!({}));
    server.close(&stranger);

    let tree = server.get(&format!("/session/{right}/tree")).ok();
    let rows = Vec::from_iter(items(&tree["sessions"]).iter().map(|row| pick(row, &["sessionId", "depth"])));
    let expected = [(root, 0), (left, 1), (leaf, 2), (right, 1)];
    assert_eq!(rows, expected.map(|(id, depth)| json!({ "sessionId": id, "depth": depth })));
    assert_eq!(tree["sessions"][1]["branchedAtEventId"], shared);
    assert_eq!(
        (ids(&server.list("live=false")), server.list("live=true&agent=demo").len()),
        (vec![stranger], 4)
    );
    assert_eq!(
        server.get("/sessions/facets").ok(),
        json!({ "workspaces": [world.workspace], "agents": ["demo"], "sourceTypes": ["bot"] })
    );
}
