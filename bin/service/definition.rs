//! The file that tells systemd or launchd how to run the supervisor.

use std::ffi::OsStr;

use acpd_home::Home;
use anyhow::Context;
use plist::{Dictionary, Value};

use super::Manager;

pub const UNIT: &str = "acpd.service";
pub const LABEL: &str = "local.acpd";
/// Only a file that holds it is replaced.
pub const MARK: &str = "Written by `acpd service install`, which replaces it.";

const ARGUMENTS: [&str; 2] = ["serve", "--service"];
/// What finds the agents, and acpd's folders. No other variable is copied, since it may hold a key.
const VARIABLES: [&str; 4] = ["PATH", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];

pub fn text(manager: Manager, home: &Home) -> anyhow::Result<String> {
    let program = plain(home.command("serve").get_program())?;
    let found = VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let variables = found
        .chain(home.variable().map(|(name, root)| (name, root.into())))
        .map(|(name, value)| Ok((name, plain(&value)?)))
        .collect::<anyhow::Result<Vec<_>>>()?;
    match manager {
        Manager::Systemd => systemd_unit(&program, &variables),
        Manager::Launchd => launchd_agent(program, variables, home),
    }
}

fn plain(text: &OsStr) -> anyhow::Result<String> {
    let plain = text.to_str().filter(|text| !text.contains(char::is_control));
    Ok(plain
        .with_context(|| format!("a service cannot name {text:?}, which is not one line of UTF-8"))?
        .into())
}

fn systemd_unit(program: &str, variables: &[(&str, String)]) -> anyhow::Result<String> {
    anyhow::ensure!(
        !program.contains(['"', '\'', '\\']),
        "systemd runs no program whose path has a quote or a backslash; move {program}"
    );
    let quoted =
        |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"));
    let environment: String = variables
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
        .collect();
    let (program, arguments) = (quoted(program), ARGUMENTS.join(" "));
    Ok(format!(
        "\
# {MARK} Make changes with `systemctl --user edit acpd`.
[Unit]
Description=acpd, which keeps coding-agent sessions

[Service]
Type=exec
ExecStart={program} {arguments}
{environment}Restart=on-failure
RestartSec=2
# Sessions outlive the supervisor, and it outlives an agent that runs out of memory.
KillMode=process
OOMPolicy=continue
TasksMax=infinity

[Install]
WantedBy=default.target
"
    ))
}

fn launchd_agent(program: String, variables: Vec<(&str, String)>, home: &Home) -> anyhow::Result<String> {
    let arguments = [program.into()].into_iter().chain(ARGUMENTS.map(Value::from));
    let job = Dictionary::from_iter::<[(_, Value); 9]>([
        ("Comment", MARK.into()),
        ("Label", LABEL.into()),
        ("ProgramArguments", Value::Array(arguments.collect())),
        ("EnvironmentVariables", Dictionary::from_iter(variables).into()),
        ("WorkingDirectory", plain(etcetera::home_dir()?.as_os_str())?.into()),
        ("StandardErrorPath", plain(home.log("supervisor").as_os_str())?.into()),
        // This also starts it at login. After `acpd stop` it stays down.
        ("KeepAlive", Dictionary::from_iter([("SuccessfulExit", false)]).into()),
        ("AbandonProcessGroup", true.into()),
        // Otherwise the agents' CPU and disk are throttled.
        ("ProcessType", "Interactive".into()),
    ]);
    let mut xml = Vec::new();
    Value::from(job).to_writer_xml(&mut xml)?;
    Ok(String::from_utf8(xml)? + "\n")
}
