//! `acpd acp`.

use std::os::unix::process::CommandExt;

use acpd_home::{Agents, Home};
use acpd_server::front;
use anyhow::Context;

use crate::args::{AcpArgs, folder};
use crate::daemon;

pub async fn run(home: Home, AcpArgs { agent, source, login }: AcpArgs) -> anyhow::Result<()> {
    let agent = agent.name(&home)?;
    if !login.is_empty() {
        let agents = Agents::load(&home, None)?;
        let agent = agents.command(&agent.map_or_else(|| agents.default_name(), Ok)?)?;
        let error =
            std::process::Command::new(&agent.program).args(agent.args).args(login).envs(agent.env).exec();
        return Err(error).with_context(|| format!("cannot run {}", agent.program.display()));
    }
    let cwd = folder(None).unwrap_or_else(|_| "/".into());
    let options = front::Options::local(agent, cwd, source.source());
    front::serve(home.clone(), daemon::started(&home), options, tokio::io::stdin(), tokio::io::stdout())
        .await;
    Ok(())
}
