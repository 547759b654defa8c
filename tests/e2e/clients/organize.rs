//! Titles, the archive, pins and groups, and the lists that follow from them.

use serde_json::{Value, json};

use super::support::*;
use crate::harness::{Reply, Server, World, reply_of, string};

fn groups_of(folder: &str) -> String {
    format!("/workspace/{}/session-groups", encoded(folder))
}

fn add_group(world: &World, server: &Server, name: &str) -> String {
    let reply = server.post(&groups_of(&world.workspace), json!({ "name": name, "color": "blue" }));
    assert_eq!(reply.status, 201, "{}", reply.text);
    string(&reply.json()["group"]["id"])
}

fn file(server: &Server, id: &str, change: Value) -> Reply {
    server.patch(&format!("/session/{id}/organization"), change)
}

#[test]
fn a_title_is_cut_to_one_short_line_and_outlasts_the_first_prompt() {
    let (_world, server) = with_demo();
    let id = server.create(json!({}));
    let (path, mut events) = (format!("/session/{id}/metadata"), server.events(&id, None));
    for bad in [json!({}), json!({ "displayName": 5 }), json!({ "displayName": " " })] {
        let reply = server.patch(&path, bad);
        reply.assert_refused(400, "invalid_metadata");
        assert_eq!(reply.json()["field"], "displayName");
    }
    let title = format!("a b {}", "😀".repeat(252));
    let renamed =
        server.patch(&path, json!({ "displayName": format!("a\nb {}", "😀".repeat(300)), "unknown": 1 }));
    assert_eq!(renamed.ok(), json!({ "sessionId": id, "displayName": title }));
    let told = events.expect("session_metadata_updated")["data"].clone();
    assert_eq!(told, json!({ "sessionId": id, "displayName": title, "titleSource": "manual" }));
    server.turn(&id, "hello");
    server.close(&id);
    assert_eq!(row(&server, &id)["displayName"], title);

    server.patch(&path, json!({ "displayName": "Stored" })).ok();
    assert_eq!(
        pick(&row(&server, &id), &["displayName", "isLive"]),
        json!({ "displayName": "Stored", "isLive": false })
    );
}

#[test]
fn an_archived_session_is_closed_hidden_and_refused_until_it_is_brought_back() {
    let (world, server) = with_demo();
    let (id, other) = (server.create(window()), server.create(json!({})));
    server.prompt(&id, "/ask").expect("permission_request");
    let change = |server: &Server, verb: &str, ids| {
        server.post(&format!("/sessions/{verb}"), json!({ "sessionIds": ids }))
    };
    let expected = json!({ "archived": [id], "alreadyArchived": [], "resolvedConflicts": [], "notFound": [NOBODY], "errors": [] });
    assert_eq!(change(&server, "archive", json!([id, NOBODY])).ok(), expected);
    assert_eq!(change(&server, "archive", json!([id])).ok()["alreadyArchived"], json!([id]));
    for bad in [json!([]), json!(vec![&other; 101]), json!("all"), Value::Null] {
        change(&server, "archive", bad).assert_refused(400, "invalid_request");
    }

    let server = restarted(&world, server);
    let archived = server.list("archiveState=archived&sourceType=web_shell");
    assert_eq!(pick(&archived[0], &["isArchived", "isLive"]), json!({ "isArchived": true, "isLive": false }));
    assert_eq!(ids(&server.list("")), [&*other]);
    for route in ["transcript", "export"] {
        server.get(&format!("/session/{id}/{route}")).assert_refused(409, "session_archived");
    }
    for action in ["load", "resume"] {
        server.act(&id, action, json!({})).assert_refused(409, "session_archived");
    }

    let back = change(&server, "unarchive", json!([id, other])).ok();
    assert_eq!((&back["unarchived"], &back["alreadyActive"]), (&json!([id]), &json!([other])));
    assert_eq!(source_of(&server.act(&id, "resume", json!({})).ok()), window());
    assert_eq!(reply_of(&server.turn(&id, "/count 1")), "1 ");
}

#[test]
fn groups_belong_to_a_folder_and_are_checked_ordered_and_kept() {
    let (world, server) = with_demo();
    let path = groups_of(&world.workspace);
    let (first, second) = (add_group(&world, &server, "Été"), add_group(&world, &server, "Later"));
    for (fields, status, code) in [
        (json!({ "name": "" }), 400, "invalid_group_name"),
        (json!({ "name": "x".repeat(65) }), 400, "invalid_group_name"),
        (json!({ "name": "a\nb" }), 400, "invalid_group_name"),
        (json!({ "name": 7 }), 400, "invalid_group_name"),
        (json!({ "color": "mauve" }), 400, "invalid_group_color"),
        (json!({ "color": "#12345;" }), 400, "invalid_group_color"),
        (json!({ "name": " ÉTÉ" }), 409, "group_name_conflict"),
    ] {
        server
            .post(&path, merged(json!({ "name": "New", "color": "red" }), fields.clone()))
            .assert_refused(status, code);
        server.patch(&format!("{path}/{second}"), fields).assert_refused(status, code);
    }
    server.patch(&format!("{path}/{NOBODY}"), json!({ "name": "x" })).assert_refused(404, "group_not_found");
    let changed = server.patch(&format!("{path}/{second}"), json!({ "color": "#AABB00", "order": -1 })).ok();
    assert_eq!(pick(&changed["group"], &["name", "color"]), json!({ "name": "Later", "color": "#aabb00" }));

    let server = restarted(&world, server);
    let listed = server.get(&path).ok();
    assert_eq!(
        (column(items(&listed["groups"]), "id"), items(&listed["colorOptions"]).len()),
        (json!([second, first]), 6)
    );
    let elsewhere = server.create(json!({ "cwd": world.path("") }));
    assert_eq!(server.get(&groups_of(world.path("").to_str().unwrap())).ok()["groups"], json!([]));
    file(&server, &elsewhere, json!({ "groupId": first })).assert_refused(404, "group_not_found");
    for deleted in [true, false] {
        assert_eq!(remove(&server, &format!("{path}/{first}")).ok(), json!({ "deleted": deleted }));
    }
}

#[test]
fn a_damaged_groups_file_is_reported_and_not_replaced() {
    let (world, server) = with_demo();
    std::fs::write(world.home.join("groups.json"), "{").unwrap();
    let reply = server.post(&groups_of(&world.workspace), json!({ "name": "New", "color": "red" }));
    assert!(reply.status >= 500 && reply.text.contains("groups.json"), "{reply:?}");
    assert_eq!(std::fs::read_to_string(world.home.join("groups.json")).unwrap(), "{");
}

#[test]
fn the_organized_view_puts_pins_first_and_filters_by_group() {
    let (world, server) = with_demo();
    let group = add_group(&world, &server, "Work");
    let [pinned, grouped, plain] = [(); 3].map(|()| server.create(json!({})));
    [&pinned, &grouped, &plain].into_iter().for_each(|id| _ = server.turn(id, "hello"));
    server.close(&pinned);
    for bad in [json!({}), json!({ "isPinned": "yes" }), json!({ "groupId": 5 })] {
        file(&server, &plain, bad).assert_refused(400, "invalid_session_organization");
    }
    let pin = file(&server, &pinned, json!({ "isPinned": true })).ok();
    assert!(pin["isPinned"] == true && pin["pinnedAt"].is_string(), "{pin}");
    let placed = json!({ "isPinned": false, "groupId": group, "color": "blue" });
    let names = ["isPinned", "pinnedAt", "groupId", "color"];
    assert_eq!(pick(&file(&server, &grouped, json!({ "groupId": group })).ok(), &names), placed);

    drop(server);
    world.kill_all();
    let server = world.serve();
    let view = |query: &str| server.list(&format!("view=organized&{query}"));
    // Filing a session is not activity.
    assert_eq!(ids(&server.list("")), [&*plain, &grouped, &pinned]);
    assert_eq!(ids(&view("")), [&*pinned, &plain, &grouped]);
    let cursor = string(&server.get("/sessions?view=organized&size=1").ok()["nextCursor"]);
    assert_eq!(ids(&view(&format!("cursor={}", encoded(&cursor)))), [&*plain, &grouped]);
    assert_eq!(ids(&view("group=pinned")), [&*pinned]);
    assert_eq!(ids(&view("group=ungrouped")), [&*pinned, &plain]);
    assert_eq!(Vec::from_iter(view(&format!("group={group}")).iter().map(|row| pick(row, &names))), [placed]);

    file(&server, &pinned, json!({ "isPinned": false })).ok();
    remove(&server, &format!("{}/{group}", groups_of(&world.workspace))).ok();
    assert_eq!(ids(&view("group=ungrouped")), [&*plain, &grouped, &pinned]);
    server.get(&format!("/sessions?view=organized&group={group}")).assert_refused(404, "group_not_found");
}

#[test]
fn the_parent_filter_gives_children_and_branches_but_not_theirs() {
    let (_world, server) = with_demo();
    let parent = server.create(json!({}));
    let child = server.create(json!({ "parentSessionId": parent, "sourceType": "bot" }));
    server.create(json!({ "parentSessionId": child }));
    server.turn(&parent, "hello");
    let fork = branch(&server, &parent, json!({}));
    let children = |more: &str| ids(&server.list(&format!("parentSessionId={parent}&{more}")));
    assert_eq!(children(""), [&*fork, &child]);
    assert_eq!((children("sourceType=bot"), children("excludeSourceType=bot")), (vec![child], vec![fork]));
}
