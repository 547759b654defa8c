//! `acpd open`.

use acpd_home::Home;
use acpd_server::local::{Describe, Resolve};
use acpd_server::sign_in::{LINK_LIFE, issue_code};
use anyhow::Context;

use crate::{daemon, output};

#[derive(clap::Args)]
pub struct OpenArgs {
    /// The session to show; the start of its id is enough
    id: Option<String>,
    /// Only print the sign-in link
    #[arg(long)]
    print: bool,
}

pub async fn run(home: Home, OpenArgs { id, print }: OpenArgs) -> anyhow::Result<()> {
    let supervisor = daemon::started(&home);
    let path = match id {
        Some(prefix) => format!("s/{}", supervisor.call(&Resolve { prefix }).await?),
        None => String::new(),
    };
    let url = supervisor.call(&Describe {}).await?.serving.context("the supervisor is not serving")?.url;
    // Browsers refuse the address that stands for all of them.
    let url = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:");
    // A fragment is in no request, so no log holds the code, and a link preview does not use it up.
    let link = format!("{url}/{path}#code={}", issue_code(&home)?);
    output::print(&format!("{link}\n"))?;
    if !print {
        // Other users can read a program's arguments, so the browser gets a private page that leads there.
        let page = home.sign_ins().join("open.html");
        let redirect = format!("<!doctype html><meta http-equiv=\"refresh\" content=\"0; url={link}\">\n");
        acpd_home::write_atomically(&page, redirect.as_bytes())?;
        let opened = if page.to_str().is_some_and(|page| webbrowser::open(page).is_ok()) {
            "Your browser is opening it; if that fails, paste it there."
        } else {
            "Open it in a browser."
        };
        output::note(&format!(
            "This link signs in once, within {} minutes. {opened}",
            LINK_LIFE.as_secs() / 60
        ));
    }
    Ok(())
}
