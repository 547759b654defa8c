//! Running git in a repository.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use acpd_rpc::{Code, Fault, Result};

pub struct Repo {
    /// Any folder in the repository.
    pub(crate) folder: PathBuf,
    is_callers: bool,
}

pub(crate) fn failed(error: impl std::fmt::Display) -> Fault {
    Fault::new(Code::Internal, error)
}

pub(crate) fn refused(message: impl ToString) -> Fault {
    Fault::new(Code::InvalidRequest, message)
}

/// For what git refuses because of the words that the user gave.
pub(crate) fn bad_input(fault: Fault) -> Fault {
    refused(fault.message)
}

impl Repo {
    /// The one that git itself would use here, by the working folder and `GIT_DIR`.
    pub fn here() -> Result<Self> {
        Ok(Self { folder: std::env::current_dir().map_err(failed)?, is_callers: true })
    }

    /// As `here`, but refused at once if there is none.
    pub fn discover() -> Result<Self> {
        let repo = Self::here()?;
        repo.text(&["rev-parse", "--git-dir"]).map_err(bad_input)?;
        Ok(repo)
    }

    /// The one that holds `folder`, whatever this process's environment names. It reaches no remote.
    pub(crate) fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), is_callers: false }
    }

    /// Gives git `input`, and lets `read` take its output as it comes.
    pub(crate) fn stream<T>(
        &self,
        args: &[impl AsRef<OsStr>],
        input: &[u8],
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> Result<T> {
        let mut git = Command::new("git");
        // Without this, git makes one write for each commit that it prints into a pipe.
        git.args(args).current_dir(&self.folder).env("GIT_FLUSH", "0");
        if !self.is_callers {
            git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_COMMON_DIR");
            // A partial clone would fetch what it lacks, by whatever command its config names.
            git.env("GIT_ALLOW_PROTOCOL", "");
        }
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut git = git.spawn().map_err(|error| failed(format!("cannot run git: {error}")))?;
        let (Some(mut stdin), Some(stdout), Some(mut stderr)) =
            (git.stdin.take(), git.stdout.take(), git.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let mut said = Vec::new();
        let read = std::thread::scope(|scope| {
            scope.spawn(|| stderr.read_to_end(&mut said));
            match input {
                [] => drop(stdin),
                _ => drop(scope.spawn(move || stdin.write_all(input))),
            }
            read(&mut BufReader::with_capacity(64 << 10, stdout))
        });
        let status = git.wait().map_err(failed)?;
        match String::from_utf8_lossy(&said).trim() {
            _ if status.success() => read.map_err(failed),
            "" => Err(failed(format!("git ended with {status}"))),
            said => Err(failed(format!("git: {}", said.trim_start_matches("fatal: ")))),
        }
    }

    pub(crate) fn bytes(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        self.stream(args, input, |output| {
            let mut bytes = Vec::new();
            output.read_to_end(&mut bytes).map(|_| bytes)
        })
    }

    /// The output, less its last line feed.
    pub(crate) fn text(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args, b"")?).trim_end_matches('\n').to_owned())
    }

    /// The absolute path that `git rev-parse` gives for an option.
    pub(crate) fn path(&self, option: &[&str]) -> Result<PathBuf> {
        let path = self.bytes(&[&["rev-parse", "--path-format=absolute"], option].concat(), b"")?;
        Ok(OsStr::from_bytes(path.strip_suffix(b"\n").unwrap_or(&path)).into())
    }

    /// The full name of a commit, if there is one.
    pub(crate) fn commit(&self, revision: &str) -> Option<String> {
        self.text(&[
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ])
        .ok()
    }

    /// Shows `visit` the content of each named object in turn, or `None` for one that is missing.
    pub(crate) fn objects(
        &self,
        names: &[String],
        mut visit: impl FnMut(usize, Option<Vec<u8>>),
    ) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        let input: String = names.iter().flat_map(|name| [name, "\n"]).collect();
        self.stream(&["cat-file", "--batch=%(objectsize)", "--buffer"], input.as_bytes(), |output| {
            (0..names.len()).try_for_each(|at| {
                let mut header = String::new();
                output.read_line(&mut header)?;
                let mut content = header.trim_end().parse().ok().map(|size: usize| vec![0; size]);
                if let Some(content) = &mut content {
                    output.read_exact(content)?;
                    output.skip_until(b'\n')?;
                }
                visit(at, content);
                Ok(())
            })
        })
    }

    /// Shows `visit` these placeholders of each commit that `git log` gives, whatever the user's `log.*` settings.
    pub(crate) fn log<const N: usize>(
        &self,
        placeholders: [&str; N],
        args: &[&str],
        input: &str,
        mut visit: impl FnMut([&str; N]),
    ) -> Result<()> {
        // A note may hold any byte, and a message any but NUL. Neither can hold a mark that is new.
        let mark = uuid::Uuid::new_v4().simple().to_string();
        let format = format!("--format={}%n{mark}", placeholders.join("%x00"));
        let plain = ["log", "--no-show-signature", "--no-notes", "--no-color", "--encoding=UTF-8", &format];
        let end = format!("\n{mark}\n");
        self.stream(&[&plain[..], args].concat(), input.as_bytes(), |output| {
            let mut entry = Vec::new();
            while output.read_until(b'\n', &mut entry)? > 0 {
                if let Some(whole) = entry.strip_suffix(end.as_bytes()) {
                    let text = String::from_utf8_lossy(whole);
                    let mut fields = text.splitn(N, '\0');
                    visit(std::array::from_fn(|_| fields.next().unwrap_or_default()));
                    entry.clear();
                }
            }
            Ok(())
        })
    }
}

pub(crate) fn is_object_name(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
