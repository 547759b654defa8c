//! The console's one-time links, and the browsers that have used one.
//!
//! Each is an empty file whose name is a digest of its secrets, so it outlasts the supervisor.

use std::path::{Path, PathBuf};
use std::time::Duration;

use acpd_home::Home;
use acpd_rpc::{Code, Fault, Result};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use uuid::Uuid;

pub const LINK_LIFE: Duration = Duration::from_secs(5 * 60);
pub(crate) const PASS_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A browser sends a host's cookies to every port of it, and so to any other local server that is
/// visited. Only our own origin can read the key, without which the cookie is worth nothing.
pub(crate) struct Pass {
    pub cookie: String,
    pub key: String,
}

pub(crate) struct Browsers {
    folder: PathBuf,
    /// Part of each digest, so that a new token signs every browser out.
    token: String,
}

/// Gives the code of a new link.
pub fn issue_code(home: &Home) -> Result<String> {
    let (folder, code) = (home.sign_ins(), secret());
    let files = std::fs::read_dir(&folder).into_iter().flatten().flatten().map(|file| file.path());
    files.filter(|file| !is_within(file, PASS_LIFE)).for_each(|old| _ = std::fs::remove_file(old));
    acpd_home::open_for_append(&file_of(&folder, &[&code]))?;
    Ok(code)
}

impl Browsers {
    pub fn new(home: &Home, token: &str) -> Self {
        Self { folder: home.sign_ins(), token: token.into() }
    }

    pub fn redeem(&self, code: &str) -> Result<Pass> {
        let link = file_of(&self.folder, &[code]);
        // Of two that come at once, only one can remove it.
        if !is_within(&link, LINK_LIFE) || acpd_home::remove_durably(&link).is_err() {
            return Err(Fault::new(Code::Unauthorized, "this link has been used, or has expired"));
        }
        let pass = Pass { cookie: secret(), key: secret() };
        acpd_home::write_atomically(&self.file(&pass), b"")?;
        Ok(pass)
    }

    pub fn admits(&self, pass: &Pass) -> bool {
        is_within(&self.file(pass), PASS_LIFE)
    }

    pub fn revoke(&self, pass: &Pass) -> Result<()> {
        Ok(acpd_home::remove_durably(&self.file(pass))?)
    }

    fn file(&self, pass: &Pass) -> PathBuf {
        file_of(&self.folder, &[&self.token, &pass.cookie, &pass.key])
    }
}

fn secret() -> String {
    Uuid::new_v4().simple().to_string()
}

fn file_of(folder: &Path, secrets: &[&str]) -> PathBuf {
    folder.join(BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(acpd_json::to_string(&secrets))))
}

fn is_within(file: &Path, life: Duration) -> bool {
    let made = file.metadata().and_then(|file| file.modified());
    made.is_ok_and(|made| made.elapsed().unwrap_or_default() < life)
}
