//! Session lists: filters, order and pages.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Server, World, string};

fn sorted(mut ids: Vec<String>) -> Vec<String> {
    ids.sort();
    ids
}

/// The ids on each page.
fn pages(server: &Server, query: &str) -> Vec<Vec<String>> {
    let (mut pages, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = server.get(&format!("/sessions?{query}{cursor}")).ok();
        pages.push(ids(items(&page["sessions"])));
        match page.get("nextCursor") {
            Some(next) => cursor = format!("&cursor={}", string(next)),
            None => return pages,
        }
    }
}

#[test]
fn source_filters_match_type_and_id_together_live_and_stored() {
    let world = World::new();
    let server = world.serve();
    let [none, web, web_1, web_2, bot_1] = [
        json!({}),
        json!({ "sourceType": "web" }),
        json!({ "sourceType": "web", "sourceId": "1" }),
        json!({ "sourceType": "web", "sourceId": "2" }),
        json!({ "sourceType": "bot", "sourceId": "1" }),
    ]
    .map(|source| server.create(source));
    let check = |server: &Server| {
        for (query, expected) in [
            ("", vec![&none, &web, &web_1, &web_2, &bot_1]),
            ("sourceType=web", vec![&web, &web_1, &web_2]),
            ("sourceType=web&sourceId=1", vec![&web_1]),
            ("sourceType=bot&sourceId=2", vec![]),
            ("sourceType=we", vec![]),
            ("sourceType=default", vec![]),
            ("excludeSourceType=web", vec![&none, &bot_1]),
        ] {
            let list = server.get(&format!("/workspace/{}/sessions?{query}", encoded(&world.workspace))).ok();
            let expected = expected.into_iter().cloned().collect();
            assert_eq!(sorted(ids(items(&list["sessions"]))), sorted(expected), "{query}");
        }
    };
    check(&server);
    world.kill_all();
    check(&world.serve());
}

#[test]
fn bad_list_queries_are_refused() {
    let world = World::new();
    let server = world.serve();
    for (query, code) in [
        ("sourceId=1", "invalid_session_source"),
        ("sourceType=Web", "invalid_session_source"),
        ("sourceType=", "invalid_session_source"),
        ("sourceType=web&sourceId=", "invalid_session_source"),
        ("sourceType=web&sourceId=a%0Ab", "invalid_session_source"),
        ("excludeSourceType=Web", "invalid_session_source"),
        ("view=organized&sourceType=web", "invalid_session_source"),
        ("view=organized&sourceType=web&sourceId=1", "invalid_session_source"),
        (&format!("view=organized&parentSessionId={NOBODY}"), "invalid_parent_session_filter"),
        ("view=tidy", "invalid_session_view"),
        ("cursor=nonsense", "invalid_cursor"),
        ("parentSessionId=nonsense", "invalid_parent_session_id"),
    ] {
        let reply = server.get(&format!("/workspace/{}/sessions?{query}", encoded(&world.workspace)));
        assert_eq!((reply.status, &reply.json()["code"]), (400, &json!(code)), "{query}");
    }
    assert!(server.list("view=organized").is_empty());
}

#[test]
fn filters_apply_before_paging_and_cursors_are_stable_under_equal_times() {
    let world = World::new();
    let server = world.serve();
    let originals = ["web", "bot"].map(|source| server.create(json!({ "sourceType": source })));
    originals.iter().for_each(|id| server.close(id));
    // Copies have exactly the times of their original.
    let [web, _] = [0, 1].map(|kind| {
        let (original, mut ids) = (&originals[kind], vec![originals[kind].clone()]);
        let text = std::fs::read_to_string(world.transcript(original)).unwrap();
        for copy in 0..24 {
            let id = format!("{kind}{copy:07}{}", &NOBODY[8..]);
            std::fs::write(world.transcript(&id), text.replace(original, &id)).unwrap();
            ids.push(id);
        }
        ids
    });
    drop(server);

    let server = world.serve();
    let sizes = |query| pages(&server, query).iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(sorted(pages(&server, "sourceType=web&size=7").concat()), sorted(web));
    assert_eq!(sizes("sourceType=web&size=7"), [7, 7, 7, 4]);
    assert_eq!(sizes("size=25"), [25, 25]);
    assert_eq!(sizes(""), [20, 20, 10]);
    assert_eq!(server.list("size=0").len(), 1);

    let cursor = string(&server.get("/sessions?sourceType=web").ok()["nextCursor"]);
    server.get(&format!("/sessions?sourceType=bot&cursor={cursor}")).assert_refused(400, "invalid_cursor");
}

#[test]
fn the_latest_activity_comes_first_and_looking_is_not_activity() {
    let world = World::new();
    let server = world.serve();
    let [first, second] = [(); 2].map(|()| server.create(json!({})));
    server.turn(&second, "/count 1");
    server.turn(&first, "/count 1 5");
    server.close(&second);
    server.act(&second, "load", json!({})).ok();
    assert_eq!(ids(&server.list("")), [first, second]);
}

#[test]
fn a_workspace_lists_its_own_sessions_under_any_spelling() {
    let world = World::new();
    let (other, link) = (world.path("other folder é"), world.path("link"));
    std::fs::create_dir(&other).unwrap();
    std::os::unix::fs::symlink(&other, &link).unwrap();
    let server = world.serve();
    let (here, there) = (server.create(json!({})), server.create(json!({ "cwd": link })));
    let listed = |path: &str| -> Value { server.get(&format!("/workspace/{}/sessions", encoded(path))).ok() };
    for path in [other.display().to_string(), format!("{}/", other.display()), link.display().to_string()] {
        assert_eq!(ids(items(&listed(&path)["sessions"])), [&*there]);
    }
    assert_eq!(ids(items(&listed(&world.workspace)["sessions"])), [here]);
}

#[test]
fn a_summary_rebuilt_from_the_transcript_equals_the_live_one() {
    let world = World::new();
    let server = world.serve();
    let parent = server.create(json!({}));
    let id = server.create(merged(window(), json!({ "parentSessionId": parent })));
    server.turn(&id, "Name the session");
    server.turn(&id, "/fail");
    let live = server.status(&id);
    assert_eq!(
        pick(&live, &["displayName", "turnCount", "hasTurnError"]),
        json!({ "displayName": "Name the session", "turnCount": 2, "hasTurnError": true })
    );
    world.kill_all();
    let stored = merged(live, json!({ "isLive": false, "clientCount": 0 }));
    assert_eq!(world.serve().list(&format!("parentSessionId={parent}")), [stored]);
}
