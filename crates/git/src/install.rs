//! Putting the hooks in place. No file of the user's is changed or moved.
//!
//! They go in `.git/hooks` if their names are free there. Otherwise git is pointed at a folder of ours, where
//! every hook first runs the user's own from its own place, since hook managers go by `$0`.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use acpd_home::{Home, at};
use acpd_rpc::Result;
use serde::Serialize;
use uuid::Uuid;

use crate::hook::Hook;
use crate::repo::refused;
use crate::{Choices, Repo};

const MARK: &str = "#!/bin/sh\n# Written by `acpd git enable`, and removed by `acpd git disable`.\n";
const SEAL: &str = "true # ";
/// In the git folder. The config is included last, so it holds when a hook manager sets `core.hooksPath` again.
const OVERLAY: &str = "acpd/hooks";
const OVERLAY_CONFIG: &str = "acpd/hooks.config";
const PASSED_ON: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit \
    prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update \
    post-receive post-update pre-auto-gc post-rewrite sendemail-validate";
/// These run many times in a command, or change what git does by existing.
const PASSED_ON_IF_PRESENT: &str = "reference-transaction post-index-change push-to-checkout proc-receive \
    p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit";

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    /// Where git looks for hooks.
    pub folder: PathBuf,
    /// The hooks that the settings need, and that git would not run.
    pub missing: Vec<String>,
}

impl Repo {
    pub fn installed(&self, choices: Choices) -> Result<Installed> {
        let folder = self.path(&["--git-path", "hooks"])?;
        let runs = |name: &String| {
            let script = fs::read(folder.join(name)).unwrap_or_default();
            String::from_utf8_lossy(&script).contains(&format!(" git hook {name} "))
        };
        let missing = Hook::needed(choices).map(Hook::name).filter(|name| !runs(name)).collect();
        Ok(Installed { folder, missing })
    }

    pub(crate) fn install_hooks(&self, home: &Home, choices: Choices) -> Result<()> {
        let git_folder = self.path(&["--git-common-dir"])?;
        let usual = git_folder.join("hooks");
        self.remove_hooks(&git_folder)?;
        let hooks: Vec<Hook> = Hook::needed(choices).collect();
        if hooks.is_empty() {
            return Ok(());
        }
        // A link or another path leads to a folder that is tracked, or shared with other repositories.
        let is_free = !usual.is_symlink()
            && !self.config()?.iter().any(|entry| entry.key == "core.hookspath")
            && hooks.iter().all(|hook| usual.join(hook.name()).symlink_metadata().is_err());
        if is_free {
            for hook in hooks {
                write_script(&usual.join(hook.name()), &call(home, hook, choices, "")?)?;
            }
        } else {
            self.install_overlay(home, choices, &git_folder)?;
        }
        match self.installed(choices)? {
            Installed { missing, .. } if missing.is_empty() => Ok(()),
            Installed { folder, .. } => {
                self.remove_hooks(&git_folder)?;
                Err(refused(format!(
                    "core.hooksPath is set to {} where this repository's config cannot override it; \
                     `git config --show-origin core.hooksPath` says where",
                    folder.display()
                )))
            }
        }
    }

    fn install_overlay(&self, home: &Home, choices: Choices, git_folder: &Path) -> Result<()> {
        let (overlay, theirs) = (git_folder.join(OVERLAY), self.path(&["--git-path", "hooks"])?);
        let present = PASSED_ON_IF_PRESENT.split(' ').filter(|name| theirs.join(name).exists());
        // The user's folder is looked up each time, for they may set another.
        let find_theirs = format!(
            "theirs={}\nwhile IFS= read -r path; do\n\t\
             case $path in '' | */{OVERLAY}) ;; *) theirs=$path ;; esac\n\
             done <<END\n$(git config --type=path --get-all core.hooksPath)\nEND\n",
            quoted(&git_folder.join("hooks"))?
        );
        for name in PASSED_ON.split(' ').chain(present) {
            let exists = format!("[ ! -x \"$theirs/{name}\" ] ||");
            let run = format!("\"$theirs/{name}\" \"$@\"");
            let rest = match Hook::needed(choices).find(|hook| hook.name() == name) {
                Some(hook) => {
                    let (keep, feed) = match hook {
                        Hook::PostRewrite | Hook::PrePush => {
                            ("input=$(cat; echo .)\n", "printf %s \"${input%.}\" | ")
                        }
                        _ => ("", ""),
                    };
                    // Git goes on whatever a hook answers after the fact.
                    let stop = if name.starts_with("post-") { "" } else { " || exit" };
                    format!("{keep}{exists} {feed}{run}{stop}\n{}", call(home, hook, choices, feed)?)
                }
                None => format!("{exists} exec {run}\n"),
            };
            write_script(&overlay.join(name), &format!("{find_theirs}{rest}"))?;
        }
        let config = git_folder.join(OVERLAY_CONFIG);
        self.text(&["config", "--file", text_of(&config)?, "core.hooksPath", text_of(&overlay)?])?;
        // The path is absolute, so a repository that is moved or copied must go back to its own hooks.
        let escape = |c: char| matches!(c, '*' | '?' | '[' | '\\').then_some('\\').into_iter().chain([c]);
        let pattern: String = text_of(git_folder)?.chars().flat_map(escape).collect();
        for rest in ["", "/worktrees/"] {
            let key = format!("includeIf.gitdir:{pattern}{rest}.path");
            self.text(&["config", "--local", "--add", &key, OVERLAY_CONFIG])?;
        }
        Ok(())
    }

    fn remove_hooks(&self, git_folder: &Path) -> Result<()> {
        for entry in self.config()?.iter().filter(|entry| entry.is_own && entry.value == OVERLAY_CONFIG) {
            self.unset(&entry.key, &entry.value)?;
        }
        let folders = [git_folder.join("hooks"), git_folder.join(OVERLAY)];
        for script in folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path()) {
            if fs::read_to_string(&script).is_ok_and(|script| is_ours(&script)) {
                fs::remove_file(&script).map_err(at(&script))?;
            }
        }
        let _ = fs::remove_file(git_folder.join(OVERLAY_CONFIG));
        // These stay if another tool has put a file of its own there.
        Path::new(OVERLAY).ancestors().take(2).for_each(|folder| _ = fs::remove_dir(git_folder.join(folder)));
        Ok(())
    }
}

/// The last line succeeds, so that no failure of ours can stop git. Its hash shows any later change.
fn sealed(script: &str) -> String {
    format!("{script}{SEAL}{}\n", Uuid::new_v5(&Uuid::nil(), script.as_bytes()).simple())
}

/// A script that someone has changed is theirs. What is left of ours in it does nothing once it is disabled.
fn is_ours(script: &str) -> bool {
    script.rsplit_once(SEAL).is_some_and(|(lines, _)| sealed(lines) == script)
}

/// The lines that run acpd. If this binary is gone, as after an upgrade, the one on PATH will do.
fn call(home: &Home, hook: Hook, choices: Choices, feed: &str) -> Result<String> {
    let command = home.command("git");
    let default_home = match home.variable() {
        Some((name, root)) => format!("{name}=${{{name}:-{}}} ", quoted(root)?),
        None => String::new(),
    };
    let only_if =
        hook.shell_condition(choices).map(|condition| format!("{condition} && ")).unwrap_or_default();
    Ok(format!(
        "acpd={}\n[ -x \"$acpd\" ] || acpd=$(command -v acpd)\n\
         {only_if}[ -n \"$acpd\" ] && {feed}{default_home}\"$acpd\" git hook {} -- \"$@\"\n",
        quoted(command.get_program().as_ref())?,
        hook.name()
    ))
}

fn write_script(path: &Path, lines: &str) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o777)).tempfile_in(folder)?;
        let file = file.into_temp_path();
        fs::write(&file, sealed(&[MARK, lines].concat()))?;
        Ok(file.persist_noclobber(path)?)
    };
    Ok(write().map_err(at(path))?)
}

fn text_of(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| refused(format!("a hook cannot name {path:?}, which is not UTF-8")))
}

fn quoted(path: &Path) -> Result<String> {
    Ok(format!("'{}'", text_of(path)?.replace('\'', r"'\''")))
}
