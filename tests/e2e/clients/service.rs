//! `acpd service`, under a stand-in for systemctl that ends only the main process, as the unit asks.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;

use super::support::*;
use crate::harness::{World, eventually, string};

const SYSTEMCTL: &str = r#"#!/bin/sh
cd "$HOME"
echo "$*" >>calls
case $2 in restart | disable) [ ! -e pid ] || kill "$(cat pid)" ;; esac
[ "$2" = restart ] || exit 0
[ ! -e pid ] || flock "$ACPD_HOME/run/supervisor.lock" true
eval "exec $(sed -n 's/^ExecStart=//p' .config/systemd/user/acpd.service)" >journal 2>&1 &
echo $! >pid
"#;

fn with_systemctl(script: &str) -> (World, PathBuf) {
    let mut world = World::new();
    world.configure("port = 0");
    std::fs::write(world.path("systemctl"), script).unwrap();
    std::fs::set_permissions(world.path("systemctl"), PermissionsExt::from_mode(0o755)).unwrap();
    world.env.push(("PATH".into(), format!("{}:/usr/bin:/bin", world.path("").display()).into()));
    let unit = world.path(".config/systemd/user/acpd.service");
    (world, unit)
}

fn read(world: &World, name: &str) -> String {
    std::fs::read_to_string(world.path(name)).unwrap()
}

#[test]
fn a_turn_outlives_the_install_a_restart_and_the_removal_of_the_service() {
    let (world, unit) = with_systemctl(SYSTEMCTL);
    let server = world.serve();
    let id = server.create(json!({}));
    server.prompt(&id, "/ask").expect("permission_request");
    let mut supervisors = vec![server.pid];
    for args in [&["service", "install"][..], &["restart"], &["service", "install"]] {
        assert!(world.stdout(args).contains("listening on http://127.0.0.1:"));
        let pid = read(&world, "pid").trim().parse().unwrap();
        assert!(world.json(&["status"])["pid"] == pid && !supervisors.contains(&pid), "{args:?}");
        supervisors.push(pid);
    }
    assert!(server.wait().success());
    assert!(read(&world, "calls").contains("--user enable acpd.service\n"));
    assert_eq!(std::fs::read_to_string(&unit).unwrap(), world.stdout(&["service", "print"]));

    world.stdout(&["service", "uninstall"]);
    eventually("the service has ended", || world.pids("serve").is_empty().then_some(()));
    assert!(!unit.exists() && world.stdout(&["service", "uninstall"]).contains("not installed"));
    let server = world.serve();
    let request = string(&server.status(&id)["pendingInteractions"][0]["requestId"]);
    server.act(&id, &format!("permission/{request}"), selected("allow")).ok();
}

#[test]
fn nothing_is_written_with_no_manager_a_bad_config_or_a_unit_of_the_users_own() {
    let (world, unit) = with_systemctl("#!/bin/sh\necho Failed to connect to bus >&2\nexit 1");
    assert!(failure(&world, &["service", "install"]).1.contains("Failed to connect to bus"));
    world.configure("prot = 1");
    assert!(failure(&world, &["service", "install"]).1.contains("config.toml"));
    assert!(!unit.exists());

    world.configure("");
    std::fs::create_dir_all(unit.parent().unwrap()).unwrap();
    std::fs::write(&unit, "[Service]").unwrap();
    for verb in ["install", "uninstall"] {
        assert!(failure(&world, &["service", verb]).1.contains("acpd did not write"));
    }
    assert_eq!(std::fs::read_to_string(&unit).unwrap(), "[Service]");
}

#[test]
fn a_definition_keeps_sessions_quotes_its_values_and_holds_no_key() {
    let mut world = World::new();
    let path = r#"/a b/100%/"c"\<&>"#;
    world.env.extend([("PATH".into(), path.into()), ("SOME_API_KEY".into(), "made-up-key".into())]);
    let [unit, agent] = ["systemd", "launchd"].map(|manager| world.stdout(&["service", "print", manager]));
    assert!(!unit.contains("made-up-key") && !agent.contains("made-up-key"));
    let home = format!(r#"Environment="ACPD_HOME={}""#, world.home.display());
    for line in ["KillMode=process", r#"Environment="PATH=/a b/100%%/\"c\"\\<&>""#, &home] {
        assert!(unit.lines().any(|found| found == line), "{line} is not in {unit}");
    }
    let job = plist::Value::from_reader_xml(agent.as_bytes()).unwrap().into_dictionary().unwrap();
    assert_eq!(job["AbandonProcessGroup"], true.into());
    assert_eq!(job["EnvironmentVariables"].as_dictionary().unwrap()["PATH"], path.into());

    world.env.push(("PATH".into(), "/a\nExecStart=/b".into()));
    assert!(failure(&world, &["service", "print"]).1.contains("one line"));
}
