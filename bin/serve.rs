//! `acpd serve`, `status`, `restart` and `stop`.

use std::process::ExitCode;

use acpd_home::{Agents, Home};
use acpd_rpc::{Code, Fault};
use acpd_server::Options;
use acpd_server::local::{Count, Describe};
use acpd_supervisor::Census;
use serde_json::json;

use crate::args::{Format, ServeArgs, Stage, folder};
use crate::{daemon, output, service};

pub async fn run(home: Home, args: ServeArgs) -> anyhow::Result<()> {
    let ServeArgs { host, port, token, workspace, allow_origin, agent, background, service, stage } = args;
    match stage {
        Some(Stage::Launcher) => {
            return Ok(home.command("serve").args(["--stage", "detached"]).spawn().map(drop)?);
        }
        Some(Stage::Detached) => return detached(home).await,
        None => {}
    }
    let agent = agent.name(&home)?;
    let options = Options {
        host,
        port,
        is_automatic: false,
        is_service: service,
        token,
        workspace: folder(workspace)?,
        agent,
        allow_origins: allow_origin,
    };
    // A command that is missing fails each create. It does not keep the stored sessions from being served.
    if let Some(name) = &options.agent {
        match Agents::load(&home, None)?.command(name) {
            Err(missing @ acpd_home::Error::AgentCommand(_)) => {
                output::note(&format!("acpd: warning: {missing}"))
            }
            found => drop(found.map_err(Fault::from)?),
        }
    }
    let token = token_source(&home, &options);
    let announce =
        |url: &str| _ = output::print(&format!("acpd is listening on {url}; its token is {token}\n"));
    // An editor may start another in the moment between the two.
    for is_last_try in [false, false, true] {
        make_way(&home, service).await?;
        let served = match background {
            true => daemon::start(&home, &options).await.map(|url| announce(&url)).map_err(Into::into),
            false => acpd_server::serve(home.clone(), options.clone(), announce).await,
        };
        let is_taken = served.as_ref().is_err_and(|error| {
            error.downcast_ref().is_some_and(|fault: &Fault| fault.code == Code::SupervisorRunning)
        });
        if is_last_try || !is_taken {
            return served;
        }
    }
    Ok(())
}

/// A supervisor that started by itself gives way to one that is asked for, and any to the service. Sessions go on.
async fn make_way(home: &Home, is_service: bool) -> anyhow::Result<()> {
    if !home.supervisor_socket().exists() {
        return Ok(());
    }
    let supervisor = daemon::running_or_embedded(home);
    let serving = supervisor.call(&Describe {}).await?.serving;
    if serving.is_some_and(|serving| is_service || serving.options.is_automatic) {
        daemon::stop(home, supervisor, true).await?;
    }
    Ok(())
}

/// Tells whoever started it how that went, in one line on stdout.
async fn detached(home: Home) -> anyhow::Result<()> {
    let tell =
        |verdict: Result<&str, Fault>| _ = output::print(&format!("{}\n", acpd_json::to_string(&verdict)));
    rustix::process::setsid()?;
    let served =
        acpd_server::serve(home, serde_json::from_reader(std::io::stdin())?, |url| tell(Ok(url))).await;
    if let Err(error) = served {
        tell(Err(error.downcast().unwrap_or_else(|error| Fault::new(Code::Internal, format!("{error:#}")))));
    }
    Ok(())
}

fn token_source(home: &Home, options: &Options) -> String {
    options.token.as_ref().map_or_else(
        || format!("in {}", home.token_file().display()),
        |_| "the one given with --token".into(),
    )
}

pub async fn status(home: Home, format: Format) -> anyhow::Result<ExitCode> {
    let supervisor = daemon::running_or_embedded(&home);
    let (described, sessions) = (supervisor.call(&Describe {}).await?, supervisor.call(&Count {}).await?);
    let Census { total, live, working, waiting, .. } = sessions;
    let counts = format!(
        "{}: {live} live, {working} working, {waiting} waiting for permission.\n",
        output::count(total, "session")
    );
    let Some(serving) = described.serving else {
        match format.json {
            true => output::print_json(&json!({ "running": false, "sessions": sessions }))?,
            false => output::print(&format!(
                "No supervisor is running. `acpd serve --background` starts one.\n{counts}"
            ))?,
        }
        return Ok(output::NOT_FOUND.into());
    };
    let (version, pid, url) = (described.version, described.pid, serving.url);
    if format.json {
        let token_file =
            serving.options.token.is_none().then(|| home.token_file().to_string_lossy().into_owned());
        output::print_json(
            &json!({ "running": true, "version": version, "pid": pid, "url": url, "tokenFile": token_file, "sessions": sessions }),
        )?;
    } else {
        output::print(&format!(
            "acpd {version}, process {pid}, is listening on {url}; its token is {}\n{counts}",
            token_source(&home, &serving.options)
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub async fn stop(home: Home) -> anyhow::Result<()> {
    let closed = daemon::stop(&home, daemon::running_or_embedded(&home), false).await?;
    Ok(output::print(&format!("acpd is stopped; {} closed.\n", output::count(closed, "session")))?)
}

pub async fn restart(home: Home) -> anyhow::Result<()> {
    // Found now, this leaves the old supervisor running.
    acpd_home::Config::load(&home)?;
    let supervisor = daemon::running_or_embedded(&home);
    let described = supervisor.call(&Describe {}).await?;
    let options = match described.serving {
        Some(serving) => serving.options,
        None => Options { is_automatic: true, workspace: folder(None)?, ..Options::default() },
    };
    let url = if options.is_service {
        service::restart(&home, described.pid).await?
    } else {
        daemon::stop(&home, supervisor, true).await?;
        daemon::start(&home, &options).await?
    };
    Ok(output::print(&format!("acpd is listening on {url}\n"))?)
}
