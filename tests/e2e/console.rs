//! Signing in to the console, and the routes that it reads. The browser tests are in `crates/server/console`.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Reply, Server, World, eventually, reply_of, signal, string};

const NO_TOKEN: (&str, &str) = ("authorization", "");

fn code(world: &World) -> String {
    world.stdout(&["open", "--print"]).trim().split_once("#code=").unwrap().1.into()
}

fn redeem(server: &Server, code: &str) -> Reply {
    server.send("POST", "/sign-in", &[NO_TOKEN], &json!({ "code": code }).to_string())
}

/// Gives the cookie and its key.
fn sign_in(world: &World, server: &Server) -> (String, String) {
    let reply = redeem(server, &code(world));
    let set = reply.headers["set-cookie"].to_str().unwrap();
    assert!(set.contains("; HttpOnly") && set.contains("; SameSite=Strict"), "{set}");
    (set.split(';').next().unwrap().into(), string(&reply.ok()["key"]))
}

fn status_with(server: &Server, headers: &[(&str, &str)]) -> u16 {
    server.send("GET", "/sessions", &[&[NO_TOKEN], headers].concat(), "").status
}

fn age_sign_ins(world: &World, age: Duration) {
    for file in std::fs::read_dir(world.home.join("sign-ins")).unwrap() {
        std::fs::File::open(file.unwrap().path()).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }
}

#[test]
fn a_link_works_once_and_not_for_long() {
    let world = World::new();
    let server = world.serve();
    let (first, second) = (code(&world), code(&world));
    redeem(&server, &first).ok();
    for refused in [&first, "", "../token", &server.token] {
        redeem(&server, refused).assert_refused(401, "unauthorized");
    }
    redeem(&server, &"x".repeat(2000)).assert_refused(413, "payload_too_large");
    age_sign_ins(&world, Duration::from_secs(301));
    redeem(&server, &second).assert_refused(401, "unauthorized");
}

#[test]
fn a_cookie_counts_only_with_its_key_and_from_our_own_origin() {
    let (world, allowed) = (World::new(), "https://app.example.test");
    let server = world.serve_with(&["--agent", "demo", "--allow-origin", allowed]);
    let ((cookie, key), (_, other_key)) = (sign_in(&world, &server), sign_in(&world, &server));
    let jar = format!("theme=dark; {cookie}");
    let (cookie, key) = (("cookie", &*jar), ("x-acpd-key", &*key));
    assert_eq!(status_with(&server, &[cookie, key]), 200);
    assert_eq!(status_with(&server, &[cookie, key, ("origin", &server.url)]), 200);
    for headers in
        [&[cookie][..], &[key], &[cookie, ("x-acpd-key", &other_key)], &[cookie, key, ("origin", allowed)]]
    {
        assert_eq!(status_with(&server, headers), 401, "{headers:?}");
    }
    assert_eq!(status_with(&server, &[cookie, key, ("origin", "http://127.0.0.1:1")]), 403);
    let body = json!({ "code": code(&world) }).to_string();
    server.send("POST", "/sign-in", &[("origin", allowed)], &body).assert_refused(403, "origin_not_allowed");
}

#[test]
fn a_sign_in_outlasts_a_restart_but_not_a_new_token_a_sign_out_or_a_month() {
    let world = World::new();
    let serve = |token| world.serve_with(&["--agent", "demo", "--token", token]);
    let server = serve("first");
    let passes = [(); 2].map(|()| sign_in(&world, &server));
    // Each supervisor here has another port, which the cookie's name holds.
    let status = |server: &Server, (cookie, key): &(String, String), method, path| {
        let port = server.url.rsplit(':').next().unwrap();
        let cookie = format!("acpd_{port}={}", cookie.split_once('=').unwrap().1);
        server.send(method, path, &[NO_TOKEN, ("cookie", &cookie), ("x-acpd-key", key)], "").status
    };
    let admitted =
        |server: &Server| passes.each_ref().map(|pass| status(server, pass, "GET", "/sessions") == 200);
    drop(server);
    assert_eq!(admitted(&serve("second")), [false, false]);
    let server = serve("first");
    assert_eq!(admitted(&server), [true, true]);
    assert_eq!(status(&server, &passes[0], "POST", "/sign-out"), 204);
    assert_eq!(admitted(&server), [false, true]);
    age_sign_ins(&world, Duration::from_secs(31 * 24 * 60 * 60));
    assert_eq!(admitted(&server), [false, false]);
}

#[test]
fn open_starts_a_supervisor_that_comes_back_on_its_port_and_hands_the_link_to_the_browser() {
    let mut world = World::new();
    let (browser, opened) = (world.path("browser"), world.path("opened"));
    std::fs::write(&browser, format!("#!/bin/sh\necho \"$1\" >{}\n", opened.display())).unwrap();
    std::fs::set_permissions(&browser, std::fs::Permissions::from_mode(0o700)).unwrap();
    world.env.push(("BROWSER".into(), browser.into()));
    // On macOS the system chooses the browser.
    let open: &[&str] = if cfg!(target_os = "linux") { &["open"] } else { &["open", "--print"] };
    let link = world.stdout(open);
    if open.len() == 1 {
        let given = eventually("the browser starts", || {
            std::fs::read_to_string(&opened).ok().filter(|line| line.ends_with('\n'))
        });
        assert!(!given.contains("code="), "{given}");
        let page = std::fs::read_to_string(given.trim().trim_start_matches("file://")).unwrap();
        assert!(page.contains(&format!("url={}\"", link.trim())), "{page}");
    }
    let before = world.json(&["status"]);
    let url = string(&before["url"]);
    assert!(link.starts_with(&format!("{url}/#code=")), "{link}");

    let kill = |status: &Value| {
        signal(status["pid"].as_u64().unwrap() as u32, Signal::KILL);
        eventually("it is gone", || world.pids("serve").is_empty().then_some(()));
    };
    kill(&before);
    let id = world.stdout(&["run", "--agent", "demo", "--detach", "hello"]);
    let link = world.stdout(&["open", "--print", &id[..8]]);
    assert!(link.starts_with(&format!("{url}/s/{}#code=", id.trim())), "{link}");

    kill(&world.json(&["status"]));
    let _taken = eventually("its port is free", || std::net::TcpListener::bind(&url["http://".len()..]).ok());
    assert!(!world.stdout(&["open", "--print"]).starts_with(&format!("{url}/")));
}

#[test]
fn the_pages_need_no_token_and_nothing_else_is_served_with_them() {
    let world = World::new();
    let server = world.serve();
    let get = |path| server.send("GET", path, &[NO_TOKEN], "");
    for path in ["/", "/s/anything", "/tasks", "/console/main.js", "/console/rendered.css"] {
        let reply = get(path);
        let policy = reply.headers["content-security-policy"].to_str().unwrap();
        assert!(
            reply.status == 200 && policy.starts_with("default-src 'none'") && !policy.contains("unsafe"),
            "{path}"
        );
    }
    for path in ["/console/missing.js", "/console/..%2Fpackage.json", "/console/..%2F..%2FCargo.toml"] {
        get(path).assert_refused(404, "file_not_found");
    }
    for path in ["/agents", "/s/a/b/c", "/render"] {
        get(path).assert_refused(401, "unauthorized");
    }
}

#[test]
fn history_pages_back_through_a_branch_and_an_archived_parent_without_waking_them() {
    let world = World::new();
    let server = world.serve();
    let parent = server.create(json!({}));
    server.act(&parent, "mode", json!({ "modeId": "plan" })).ok();
    let end = server.turn(&parent, "/count 300").pop().unwrap()["id"].clone();
    server.turn(&parent, "later");
    let branch = string(&server.act(&parent, "branch", json!({ "atRecordId": end })).ok()["sessionId"]);
    server.post("/sessions/archive", json!({ "sessionIds": [parent] })).ok();

    let read = |id: &str, bytes: u64| {
        let (mut events, mut before) = (Vec::new(), String::new());
        loop {
            let page = server.get(&format!("/session/{id}/history?bytes={bytes}{before}")).ok();
            events.splice(..0, page["events"].as_array().unwrap().clone());
            if page["hasMore"] == false {
                return events;
            }
            before = format!("&before={}", events[0]["id"]);
        }
    };
    for id in [&parent, &branch] {
        let whole = read(id, u64::MAX);
        assert!([0, 5000].iter().all(|bytes| read(id, *bytes) == whole));
        let detail = server.get(&format!("/session/{id}")).ok();
        assert_eq!(detail["session"]["isLive"], false);
        assert_eq!(detail["session"]["lastEventId"], whole.last().unwrap()["id"]);
        assert_eq!(detail["state"]["modes"]["currentModeId"], "plan");
    }
    assert_eq!(
        reply_of(&read(&branch, 5000)),
        (1..=300).map(|count| format!("{count} ")).collect::<String>()
    );
    assert_eq!(server.get(&format!("/session/{branch}/history?before=0")).ok()["events"], json!([]));
}

#[test]
fn render_gives_html_in_order_and_refuses_too_much() {
    let world = World::new();
    let server = world.serve();
    let items = json!([{ "markdown": "*a* <b>" }, { "path": "a.txt", "oldText": null, "newText": "x\n" }]);
    let html = server.post("/render", json!({ "items": items })).ok()["html"].clone();
    assert_eq!(html[0], "<p><em>a</em> &lt;b&gt;</p>\n");
    assert!(string(&html[1]).contains("<ins>x</ins>"));
    server.post("/render", json!({ "items": [{}] })).assert_refused(400, "invalid_request");
    let large = json!({ "items": [{ "markdown": "a".repeat((4 << 20) + 1) }] });
    server.post("/render", large).assert_refused(413, "payload_too_large");
}
