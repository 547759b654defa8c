//! `acpd git enable`, `disable`, `status` and `push`: saying what will be published, and asking.

use acpd_asr::SessionRef;
use acpd_git::{Choices, NOTES_REF, Note, Remote, Repo, Settings, Trailer, UrlBase};
use acpd_home::Home;
use serde_json::json;

use super::Switches;
use crate::args::Format;
use crate::output;

const EXAMPLE: uuid::Uuid = uuid::uuid!("0f8e2c1a-5b7d-4e39-9a64-c2d1b0a79e53");
const WHAT_IT_TELLS: &str = "Whoever can read the repository learns that the session exists, and that acpd ran it. \
    No prompt, path or other content is added.\n";
const NO_WITHDRAWAL: &str = "acpd cannot withdraw references that have been pushed.\n";

impl Switches {
    fn set(&self, choices: &mut Choices, is_on: bool) {
        let Choices { trailers, notes, push_notes, rewrite_notes } = choices;
        let pairs = [
            (self.trailers, trailers),
            (self.notes, notes),
            (self.push_notes, push_notes),
            (self.rewrite_notes, rewrite_notes),
        ];
        pairs.into_iter().filter(|(is_named, _)| *is_named).for_each(|(_, choice)| *choice = is_on);
    }

    fn named(&self) -> Choices {
        let mut named = Choices::default();
        self.set(&mut named, true);
        named
    }
}

pub fn enable(
    home: &Home,
    repo: &Repo,
    switches: Switches,
    url_base: Option<UrlBase>,
    yes: bool,
) -> anyhow::Result<()> {
    let mut settings = repo.settings()?;
    switches.set(&mut settings.choices, true);
    if !settings.choices.any() {
        anyhow::bail!(super::invalid(
            "name what to enable: --trailers, --notes, --push-notes or --rewrite-notes"
        ));
    }
    // A new address goes wherever references already do.
    let shown = if url_base.is_some() { settings.choices } else { switches.named() };
    settings.url_base = url_base.or(settings.url_base);
    let remotes = if shown.publishes() { repo.remotes()? } else { Vec::new() };
    if shown.any() {
        ask(home, &settings, shown, &remotes, yes)?;
    }
    settings.confirm(&remotes);
    repo.save(home, &settings)?;
    output::print("Enabled in this repository and its worktrees. `acpd git disable` stops it.\n")?;
    Ok(())
}

/// Shows what these choices add. Without `yes`, it fails unless the user agrees.
fn ask(
    home: &Home,
    settings: &Settings,
    choices: Choices,
    remotes: &[Remote],
    yes: bool,
) -> anyhow::Result<()> {
    let session = SessionRef::ours(EXAMPLE, acpd_asr::configured_namespace(home)?.as_ref());
    let url = settings.url_of(&session);
    let indented = |text: &str| text.lines().map(|line| format!("    {line}\n")).collect::<String>();
    let note = indented(&String::from_utf8_lossy(&Note::naming(session.clone(), url.clone()).to_bytes()));
    let trailer = indented(&Trailer { session, record: None, url }.to_string());
    let mut text = String::new();
    if choices.trailers {
        text += &format!(
            "A commit that a session makes, or that holds its edits, will end like this:\n\n{trailer}\n"
        );
    }
    if choices.notes {
        text += &format!(
            "A commit that a session makes, or that holds its edits, will get a local note like this:\n\n{note}\n"
        );
    }
    if choices.push_notes {
        text += &format!(
            "A push will send all of {NOTES_REF}, with the notes on commits that you have not pushed"
        );
        text += &if choices.notes { ".\n".into() } else { format!(". Each is like this:\n\n{note}\n") };
        text += "A note from `acpd git link` also has record ids, a count of records and a digest of the whole session.\n";
    }
    if choices.rewrite_notes {
        text +=
            &format!("notes.rewriteRef will name {NOTES_REF}, so that notes follow an amend or a rebase.\n");
    }
    if choices.publishes() {
        text += WHAT_IT_TELLS;
        text += NO_WITHDRAWAL;
    }
    let public: Vec<&Remote> = remotes.iter().filter(|remote| remote.may_be_public).collect();
    text.extend(
        public.iter().map(|remote| format!("The remote {} ({}) may be public.\n", remote.name, remote.url)),
    );
    output::print(&text)?;
    match public[..] {
        _ if yes => Ok(()),
        [] => output::confirm("Go ahead?"),
        _ => output::confirm("Publish session references where anyone may be able to read them?"),
    }
}

pub fn disable(home: &Home, repo: &Repo, switches: Switches, url_base: bool) -> anyhow::Result<()> {
    let mut settings = Settings::default();
    if switches.named().any() || url_base {
        settings = repo.settings()?;
        switches.set(&mut settings.choices, false);
        settings.url_base.take_if(|_| url_base);
    }
    repo.save(home, &settings)?;
    Ok(output::print(&format!("Disabled. Trailers and notes that are written stay, and {NO_WITHDRAWAL}"))?)
}

pub fn push(home: &Home, repo: &Repo, remote: &str, yes: bool) -> anyhow::Result<()> {
    let (mut settings, remotes) = (repo.settings()?, repo.destinations(remote)?);
    if settings.choices.push_notes && remotes.iter().any(|remote| settings.awaits_consent(remote)) {
        let shown =
            Choices { push_notes: true, trailers: settings.trailers_await_consent(), ..Choices::default() };
        ask(home, &settings, shown, &remotes, yes)?;
        settings.confirm(&remotes);
        repo.save(home, &settings)?;
    }
    let pushed = repo.push(remote)?;
    Ok(output::print(&if pushed {
        format!("The notes are pushed to {remote}.\n")
    } else {
        "There are no new notes.\n".into()
    })?)
}

pub fn status(repo: &Repo, format: Format) -> anyhow::Result<()> {
    let (settings, remotes) = (repo.settings()?, repo.remotes()?);
    let (choices, hooks) = (settings.choices, repo.installed(settings.choices)?);
    let mut problems = Vec::new();
    if !hooks.missing.is_empty() {
        let missing = hooks.missing.join(", ");
        problems.push(format!("git does not run acpd's hooks ({missing}); `acpd git enable` puts them back"));
    }
    if settings.trailers_await_consent() {
        problems.push(
            "trailers are paused, as a remote may now be public; `acpd git enable --trailers` asks you"
                .into(),
        );
    }
    let unconfirmed = remotes.iter().filter(|remote| choices.push_notes && settings.awaits_consent(remote));
    problems.extend(unconfirmed.map(|Remote { name, .. }| {
        format!("notes are not pushed to {name}; `acpd git push {name}` asks you")
    }));
    if format.json {
        let mut status = json!(settings);
        status["hooksPath"] = json!(hooks.folder.to_string_lossy());
        (status["remotes"], status["problems"]) = (json!(remotes), json!(problems));
        return Ok(output::print_json(&status)?);
    }
    let state = |is_on| if is_on { "on" } else { "off" }.to_owned();
    let mut rows = vec![
        ("trailers", state(choices.trailers)),
        ("notes", state(choices.notes)),
        ("push-notes", state(choices.push_notes)),
        ("rewrite-notes", state(choices.rewrite_notes)),
        ("url-base", settings.url_base.as_ref().map_or("none".into(), UrlBase::to_string)),
        ("hooks", hooks.folder.display().to_string()),
    ];
    rows.extend(remotes.iter().map(|Remote { name, url, may_be_public }| {
        (
            "remote",
            format!("{name} {url} ({})", if *may_be_public { "may be public" } else { "a local path" }),
        )
    }));
    rows.extend(problems.into_iter().map(|problem| ("problem", problem)));
    Ok(output::print(&rows.iter().map(|(name, value)| format!("{name:<15}{value}\n")).collect::<String>())?)
}
