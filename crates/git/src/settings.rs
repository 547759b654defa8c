//! What the user has agreed to in a repository. It is kept in that repository's git config.

use std::str::FromStr;

use acpd_asr::SessionRef;
use acpd_rpc::Result;
use serde::Serialize;

use crate::repo::refused;
use crate::{NOTES_REF, Repo};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Choices {
    pub trailers: bool,
    pub notes: bool,
    pub push_notes: bool,
    /// `notes.rewriteRef` names our notes.
    pub rewrite_notes: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    #[serde(flatten)]
    pub choices: Choices,
    pub url_base: Option<UrlBase>,
    /// The remote URLs that the user was told may be public, and went ahead with.
    pub confirmed_remotes: Vec<String>,
    /// Whether any remote may be public.
    #[serde(skip)]
    has_public_remote: bool,
    #[serde(skip)]
    pub(crate) comment: String,
    #[serde(skip)]
    pub(crate) cleanup: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Remote {
    pub name: String,
    /// Where pushes go, less any credentials.
    pub url: String,
    /// Nothing can tell offline, so any that is not a local path may be.
    pub may_be_public: bool,
}

/// Where sessions can be viewed. It is published, so it has no part that usually holds a secret.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UrlBase(String);

impl FromStr for UrlBase {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uri = text.parse::<http::Uri>().ok().filter(|_| text.is_ascii()).unwrap_or_default();
        if !matches!(uri.scheme_str(), Some("http" | "https")) || uri.host().is_none_or(str::is_empty) {
            return Err("give an absolute http or https URL, in printable ASCII");
        }
        if text.contains(['?', '#']) || uri.authority().is_some_and(|host| host.as_str().contains('@')) {
            return Err("the URL is published, so it cannot have a user, a password, a query or a fragment");
        }
        Ok(Self(text.trim_end_matches('/').to_owned()))
    }
}

impl std::fmt::Display for UrlBase {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl Choices {
    pub fn any(self) -> bool {
        self != Self::default()
    }

    /// Whether anything leaves the repository with a push.
    pub fn publishes(self) -> bool {
        self.trailers || self.push_notes
    }
}

impl Remote {
    pub(crate) fn new(name: &str, url: &str) -> Self {
        // As git reads it: a colon before any slash makes a URL, or a host and a path.
        let is_path =
            url.starts_with("file://") || url.split_once(':').is_none_or(|(start, _)| start.contains('/'));
        let url = match url.split_once("://") {
            Some((scheme, rest)) => {
                let authority = rest.split('/').next().unwrap_or_default();
                let rest = &rest[authority.rfind('@').map_or(0, |at| at + 1)..];
                format!("{scheme}://{}", rest.split('?').next().unwrap_or_default())
            }
            None => url.to_owned(),
        };
        Self { name: name.to_owned(), url, may_be_public: !is_path }
    }
}

impl Settings {
    /// Trailers were agreed to while no remote could be public, and now one may be.
    pub fn trailers_await_consent(&self) -> bool {
        self.choices.trailers && self.has_public_remote && self.confirmed_remotes.is_empty()
    }

    pub fn awaits_consent(&self, remote: &Remote) -> bool {
        remote.may_be_public && !self.confirmed_remotes.contains(&remote.url)
    }

    pub fn url_of(&self, session: &SessionRef) -> Option<String> {
        Some(format!("{}/s/{}", self.url_base.as_ref()?, session.acpd_id()?))
    }

    pub fn confirm(&mut self, remotes: &[Remote]) {
        for remote in remotes {
            if self.awaits_consent(remote) {
                self.confirmed_remotes.push(remote.url.clone());
            }
        }
    }
}

/// One line of the config.
pub(crate) struct Entry {
    /// It is set for this repository or this command, and not for the user or the system.
    pub is_own: bool,
    pub key: String,
    pub value: String,
}

impl Repo {
    pub(crate) fn config(&self) -> Result<Vec<Entry>> {
        let listed = self.text(&["config", "--list", "--show-scope", "-z"])?;
        let fields: Vec<&str> = listed.split('\0').collect();
        let entries = fields.as_chunks().0.iter().map(|[scope, entry]| {
            // To git, a key with no value is true.
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            Entry {
                is_own: matches!(*scope, "local" | "worktree" | "command"),
                key: key.into(),
                value: value.into(),
            }
        });
        Ok(entries.collect())
    }

    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings { comment: "#".into(), ..Settings::default() };
        let (mut urls, mut has_aliases) = (Vec::new(), false);
        for Entry { is_own, key, value } in self.config()? {
            let is_on = || matches!(&*value.to_lowercase(), "true" | "yes" | "on" | "1");
            match &*key {
                "core.commentchar" | "core.commentstring" if value != "auto" => settings.comment = value,
                "commit.cleanup" => settings.cleanup = Some(value),
                _ if key.starts_with("remote.") && (key.ends_with(".url") || key.ends_with(".pushurl")) => {
                    urls.push(value)
                }
                _ if key.starts_with("url.") => has_aliases = true,
                _ if !is_own => {}
                "acpd.trailers" => settings.choices.trailers = is_on(),
                "acpd.notes" => settings.choices.notes = is_on(),
                "acpd.pushnotes" => settings.choices.push_notes = is_on(),
                "notes.rewriteref" if value == NOTES_REF => settings.choices.rewrite_notes = true,
                "acpd.confirmedremote" => settings.confirmed_remotes.push(value),
                "acpd.urlbase" => {
                    let base = value.parse().map_err(|error| refused(format!("acpd.urlBase: {error}")));
                    settings.url_base = Some(base?);
                }
                _ => {}
            }
        }
        // Only git can say where a push goes, and a hook seldom needs to ask.
        let is_in_doubt = has_aliases || urls.iter().any(|url| Remote::new("", url).may_be_public);
        settings.has_public_remote = !settings.confirmed_remotes.is_empty()
            || (is_in_doubt && self.remotes()?.iter().any(|remote| remote.may_be_public));
        Ok(settings)
    }

    /// One for each URL that a push can go to.
    pub fn remotes(&self) -> Result<Vec<Remote>> {
        let listed = self.text(&["remote", "--verbose"])?;
        let pushed = listed.lines().filter_map(|line| line.strip_suffix(" (push)")?.split_once('\t'));
        Ok(pushed.map(|(name, url)| Remote::new(name, url)).collect())
    }

    /// Saves the settings, and leaves exactly the hooks that they need.
    pub fn save(&self, home: &acpd_home::Home, settings: &Settings) -> Result<()> {
        let Choices { trailers, notes, push_notes, rewrite_notes } = settings.choices;
        let mut wanted: Vec<(&str, String)> = Vec::new();
        let switches = [("acpd.trailers", trailers), ("acpd.notes", notes), ("acpd.pushNotes", push_notes)];
        wanted.extend(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(key, _)| (key, "true".into())));
        wanted.extend(rewrite_notes.then(|| ("notes.rewriteRef", NOTES_REF.into())));
        wanted.extend(
            settings
                .url_base
                .iter()
                .filter(|_| trailers || notes)
                .map(|base| ("acpd.urlBase", base.0.clone())),
        );
        let confirmed = settings.confirmed_remotes.iter().filter(|_| settings.choices.publishes());
        wanted.extend(confirmed.map(|url| ("acpd.confirmedRemote", url.clone())));

        for Entry { key, value, .. } in self.config()?.into_iter().filter(|entry| entry.is_own) {
            let kept =
                wanted.iter().position(|wanted| wanted.0.eq_ignore_ascii_case(&key) && wanted.1 == value);
            match kept {
                Some(at) => _ = wanted.remove(at),
                None if key.starts_with("acpd.") || (key == "notes.rewriteref" && value == NOTES_REF) => {
                    self.unset(&key, &value)?
                }
                None => {}
            }
        }
        self.install_hooks(home, settings.choices)?;
        wanted
            .iter()
            .try_for_each(|(key, value)| self.text(&["config", "--local", "--add", key, value]).map(drop))
    }

    pub(crate) fn unset(&self, key: &str, value: &str) -> Result<()> {
        self.text(&["config", "--local", "--fixed-value", "--unset-all", key, value]).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_path_is_known_to_be_private() {
        for path in ["/srv/a.git", "../a", "a", "./odd:name", "file:///srv/a.git"] {
            assert!(!Remote::new("origin", path).may_be_public, "{path}");
        }
        for (url, shown) in [
            ("git@host.invalid:a/b.git", "git@host.invalid:a/b.git"),
            ("host:a", "host:a"),
            ("helper::/srv/a", "helper::/srv/a"),
            ("https://me:p@ss@host.invalid/a@b?token=1", "https://host.invalid/a@b"),
        ] {
            let remote = Remote::new("origin", url);
            assert_eq!((remote.may_be_public, &*remote.url), (true, shown));
        }
    }

    #[test]
    fn a_url_base_is_absolute_and_has_no_place_for_a_secret() {
        assert_eq!("https://h.invalid:8/acpd/".parse::<UrlBase>().unwrap().0, "https://h.invalid:8/acpd");
        let bad =
            ["", "h.invalid", "/a", "ftp://h", "https://", "https://u:p@h", "https://h?t=1", "https://h#t"];
        for text in bad.into_iter().chain(["https://h/a b", "https://h/é", "https://h/\nX: y"]) {
            assert!(text.parse::<UrlBase>().is_err(), "{text:?}");
        }
    }
}
