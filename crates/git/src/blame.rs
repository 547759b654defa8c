//! The sessions behind each line of a file: those of the commit that last changed it.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::Path;

use acpd_rpc::Result;
use serde::Serialize;

use crate::repo::{bad_input, is_object_name};
use crate::{Link, Repo};

#[derive(Debug, Serialize)]
pub struct Line {
    pub line: usize,
    /// Absent if the line is not committed.
    pub sha: Option<String>,
    pub sessions: Vec<Link>,
    pub text: String,
}

impl Repo {
    /// `ranges` are as `git blame -L` takes them.
    pub fn blame(&self, file: &Path, ranges: &[String]) -> Result<Vec<Line>> {
        let ranges = ranges.iter().flat_map(|range| ["-L", range]);
        let args = ["blame", "--porcelain"].into_iter().chain(ranges).chain(["--"]).map(OsStr::new);
        let blamed =
            self.bytes(&args.chain([file.as_os_str()]).collect::<Vec<_>>(), b"").map_err(bad_input)?;
        let mut lines: Vec<Line> = Vec::new();
        // Each line has a header of `COMMIT OLD-NUMBER NUMBER`, perhaps more of the commit, and its text after a tab.
        for row in String::from_utf8_lossy(&blamed).lines() {
            let mut words = row.split(' ');
            if let (Some(text), Some(line)) = (row.strip_prefix('\t'), lines.last_mut()) {
                line.text = text.into();
            } else if let Some(sha) = words.next().filter(|word| is_object_name(word)) {
                let line = words.nth(1).and_then(|number| number.parse().ok()).unwrap_or_default();
                let sha = sha.contains(|digit| digit != '0').then(|| sha.to_owned());
                lines.push(Line { line, sha, sessions: Vec::new(), text: String::new() });
            }
        }
        let commits: BTreeSet<&str> = lines.iter().filter_map(|line| line.sha.as_deref()).collect();
        if commits.is_empty() {
            return Ok(lines);
        }
        let input: String = commits.into_iter().flat_map(|sha| [sha, "\n"]).collect();
        let linked = self.read_links(&["--no-walk", "--stdin"], &input, |_| true)?;
        let sessions: HashMap<String, Vec<Link>> =
            linked.into_iter().map(|commit| (commit.sha, commit.sessions)).collect();
        for line in &mut lines {
            line.sessions = line.sha.as_ref().and_then(|sha| sessions.get(sha)).cloned().unwrap_or_default();
        }
        Ok(lines)
    }
}
