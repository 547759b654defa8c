//! Full-text search.

use serde_json::{Value, json};

use super::support::{branch, delete, encoded, files_holding, ids, items};
use crate::harness::{Puppet, Server, World, string};

/// Asks until everything is indexed.
pub fn search(server: &Server, words: &str, filters: &str) -> Value {
    let ask = || server.get(&format!("/sessions/search?q={}&{filters}", encoded(words))).ok();
    std::iter::repeat_with(ask).find(|page| page["unindexed"].is_null()).unwrap()
}

pub fn found(server: &Server, words: &str) -> Vec<String> {
    ids(items(&search(server, words, "")["sessions"]))
}

pub fn told(server: &Server, text: &str) -> String {
    let id = server.create(json!({}));
    server.turn(&id, text);
    id
}

#[test]
fn prompts_replies_and_titles_are_found_live_and_stored() {
    let world = World::new();
    let server = world.serve();
    let (id, other) = (told(&server, "Mend the flaky migration"), told(&server, "Something else"));
    assert_eq!(found(&server, "FLAKY migrat"), [&*id]);
    server.turn(&id, "/count 77");
    server.patch(&format!("/session/{id}/metadata"), json!({ "displayName": "Zebra" })).ok();
    assert_eq!(found(&server, "76 zebra flaky"), [&*id]);
    server.patch(&format!("/session/{id}/metadata"), json!({ "displayName": "Okapi" })).ok();
    world.kill_all();

    let server = world.serve();
    assert_eq!(found(&server, "okapi"), [&*id]);
    assert_eq!(found(&server, "demo"), [&*id, &*other]);
    for missing in ["zebra", "flaky else", "\"migration flaky\"", "\"migrat\"", "fl"] {
        assert_eq!(found(&server, missing), [""; 0], "{missing}");
    }
    assert_eq!(found(&server, "\"flaky migration\""), [id]);
}

#[test]
fn any_script_is_found_as_people_type_it() {
    let world = World::new();
    let server = world.serve();
    let cases = [
        ("请修复数据库连接的问题", "数据库"),
        ("セッションを保存してください", "保存"),
        ("ﾃｽﾄが落ちる", "テスト"),
        ("세션을 저장해 주세요", "세션"),
        ("ช่วยแก้ไขฐานข้อมูลด้วย", "ฐานข้อมูล"),
        ("Исправь СОЕДИНЕНИЕ", "соединение"),
        ("डेटाबेस ठीक करें", "डेटाबेस"),
        ("أصلح قاعدة البيانات", "قاعدة"),
        ("un cafe\u{301} cre\u{300}me", "café creme"),
        ("مَرْحَبًا", "مرحبا"),
        ("שָׁלוֹם", "שלום"),
        ("Ёлка", "елка"),
        ("ΟΔΟΣ", "οδός"),
        ("co\u{ad}operate", "cooperate"),
        ("⚠️Warning🥳party", "warning party"),
        ("用parse_header函数", "parse_header"),
    ];
    let sessions = cases.map(|(text, _)| told(&server, text));
    for ((_, words), id) in cases.iter().zip(sessions) {
        assert_eq!(found(&server, words), [id], "{words}");
    }
    assert_eq!(found(&server, "库据数"), [""; 0]);
    let snippet = string(&search(&server, "数据库", "")["sessions"][0]["snippet"]);
    assert!(snippet.starts_with("请修复数据库连接的问题 This is"), "{snippet:?}");
}

#[test]
fn a_word_is_found_wherever_chunks_pieces_and_searches_cut_it() {
    let world = World::new();
    let puppet = Puppet::new(&world);
    let server = world.serve_with(&["--agent-command", &puppet.command]);
    let id = server.create(json!({}));
    let mut agent = puppet.started(json!({}), "own");
    let mut events = server.prompt(&id, "first");
    let prompt = agent.expect("session/prompt");
    agent.say("own", "anti");
    events.until(|event| event.to_string().contains("anti"));
    assert_eq!(found(&server, "anti"), [&*id]);
    agent.say("own", "matter ");
    let words: Vec<String> =
        (0..4000).map(|number| format!("w{number}x{}", "y".repeat(number % 9))).collect();
    words
        .join(" ")
        .as_bytes()
        .chunks(1000)
        .for_each(|chunk| agent.say("own", str::from_utf8(chunk).unwrap()));
    agent.respond(&prompt, json!({ "stopReason": "end_turn" }));
    events.until_turn_end();

    assert_eq!(found(&server, "\"antimatter\""), [&*id]);
    assert_eq!(found(&server, "firstanti"), [""; 0]);
    let phrases: Vec<_> = words.windows(10).step_by(9).map(|ten| format!("\"{}\"", ten.join(" "))).collect();
    for query in phrases.chunks(7).map(|phrases| phrases.join(" ")) {
        assert_eq!(found(&server, &query), [&*id], "{query}");
    }
    let snippet = string(&search(&server, "w2000x", "")["sessions"][0]["snippet"]);
    assert!(
        snippet.starts_with("…w199") && snippet.contains(" w2000xyy ") && snippet.ends_with('…'),
        "{snippet}"
    );
}

#[test]
fn a_search_takes_the_filters_and_pages_of_a_list() {
    let world = World::new();
    let server = world.serve();
    let [old, new] = [(); 2].map(|()| told(&server, "/count 1 3 needle"));
    let bot = server.create(json!({ "sourceType": "bot" }));
    server.turn(&bot, "needle");
    let of = |filters: &str| ids(items(&search(&server, "needle", filters)["sessions"]));
    assert_eq!(of("sourceType=bot"), [&*bot]);
    assert_eq!(of("workspace=/elsewhere"), [""; 0]);
    assert_eq!(of("agent=claude"), [""; 0]);
    let first = search(&server, "needle", "excludeSourceType=bot&size=1");
    assert_eq!(ids(items(&first["sessions"])), [new]);
    assert_eq!(of(&format!("excludeSourceType=bot&cursor={}", string(&first["nextCursor"]))), [&*old]);
    server.post("/sessions/archive", json!({ "sessionIds": [old] })).ok();
    assert_eq!((of("archiveState=archived"), of("").len()), (vec![old], 2));
}

#[test]
fn a_query_is_never_syntax() {
    let world = World::new();
    let server = world.serve();
    let id = told(&server, "text: NOT near(a b) and c++ -x");
    for words in ["text:NOT", "NEAR(a b)", "\"and c", "c++ -x *", "^a ' ;", "a\0b", "＂and＂"] {
        assert_eq!(found(&server, words), [&*id], "{words}");
    }
    for words in ["", "\"\" -> *", &"a ".repeat(17), &"a".repeat(1025)] {
        server.get(&format!("/sessions/search?q={}", encoded(words))).assert_refused(400, "invalid_request");
    }
    server.get("/sessions/search").assert_refused(400, "invalid_request");
}

#[test]
fn a_deleted_session_leaves_no_text_in_any_file() {
    let world = World::new();
    let server = world.serve();
    let kept = told(&server, "ordinary");
    // One is erased in place, and the other is so large that the index is made anew.
    for filler in [1, 400_000] {
        let id = told(&server, &format!("qzsecretzq {}", "filler ".repeat(filler)));
        server.close(&id);
        assert_eq!(found(&server, "qzsecretzq"), [&*id]);
        crate::harness::eventually("both files hold it", || {
            (files_holding(&world, "secretzq").len() == 3).then_some(())
        });
        delete(&server, &id);
        assert_eq!(files_holding(&world, "secretzq"), [] as [std::path::PathBuf; 0]);
        assert_eq!((found(&server, "qzsecretzq"), found(&server, "ordinary")), (vec![], vec![kept.clone()]));
    }
}

#[test]
fn a_branch_is_found_by_its_own_text() {
    let world = World::new();
    let server = world.serve();
    let parent = told(&server, "start");
    server.turn(&parent, "shared");
    let child = branch(&server, &parent, json!({}));
    server.turn(&child, "diverged");
    assert_eq!((found(&server, "shared"), found(&server, "diverged")), (vec![parent], vec![child]));
}

#[test]
fn the_command_searches_and_deletes_with_no_daemon() {
    let world = World::new();
    let id = told(&world.serve(), "red \u{1b}[31m qzherringzq");
    world.kill_all();
    let table = world.stdout(&["sessions", "search", "qzherring"]);
    assert!(
        table.contains(&id[..8]) && table.contains("qzherringzq") && !table.contains('\u{1b}'),
        "{table}"
    );
    assert_eq!(world.json(&["sessions", "search", "qzherring", "--source-type", "bot"]), json!([]));
    world.stdout(&["sessions", "delete", "--yes", &id]);
    assert_eq!(files_holding(&world, "herringzq"), [] as [std::path::PathBuf; 0]);
}
