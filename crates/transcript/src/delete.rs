//! Deleting transcripts, and keeping of them only what their branches inherit.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;

use uuid::Uuid;

use crate::payload::Kind;
use crate::store::{create_folder, files_in, sync_folder};
use crate::{Error, Link, Record, Result, Store, Summary};

impl Store {
    /// Deletes a session that no child holds. What it leaves is for `prune` to remove or cut down.
    pub fn delete(&self, id: Uuid, has_branches: bool) -> Result<()> {
        let file = self.lock(id)?;
        if let Err(newer @ Error::NewerFormat(_)) = self.reader(id)?.header() {
            return Err(newer);
        }
        if has_branches {
            // A byte past the last record, which `prune` cuts last, marks its work as not done.
            file.set_len(file.metadata()?.len() + 1)?;
            create_folder(&self.retained_folder())?;
            fs::rename(self.path(id), self.retained_path(id))?;
            sync_folder(&self.retained_folder())?;
        } else {
            fs::remove_file(self.path(id))?;
        }
        sync_folder(&self.folder())?;
        Ok(self.torn_files(id)?.iter().try_for_each(fs::remove_file)?)
    }

    /// Whether anything is left of deleted sessions. Those may be branches too.
    pub fn has_retained(&self) -> io::Result<bool> {
        Ok(!files_in(&self.retained_folder())?.is_empty())
    }

    /// Leaves of deleted sessions only the records that branches inherit. `links` are those of all
    /// sessions that exist. It needs no free space, and a crash midway is mended by the next call.
    pub fn prune(&self, links: impl IntoIterator<Item = Link>) -> Result<()> {
        let mut unvisited: HashMap<Uuid, Option<Link>> = HashMap::new();
        for id in files_in(&self.retained_folder())?.iter().filter_map(|path| Self::id_of(path)) {
            match self.kept_reader(id)?.header() {
                // It is left as it is for someone to mend, and its branches say that they cannot be read.
                Err(Error::Unreadable(_)) => {}
                header => _ = unvisited.insert(id, header?.forked_from),
            }
        }
        let mut needed: HashMap<Uuid, u64> = unvisited.keys().map(|id| (*id, 0)).collect();
        for link in links {
            let mut next = Some(link);
            while let Some(link) = next {
                needed.entry(link.session_id).and_modify(|seq| *seq = link.seq.max(*seq));
                next = unvisited.remove(&link.session_id).flatten();
            }
        }
        needed.into_iter().try_for_each(|(session_id, seq)| match seq {
            0 => Ok(fs::remove_file(self.retained_path(session_id))?),
            _ => self.cut_down(Link { session_id, seq }),
        })
    }

    fn cut_down(&self, link: Link) -> Result<()> {
        let file = OpenOptions::new().write(true).open(self.retained_path(link.session_id))?;
        let mut reader = self.ancestor_reader(link)?;
        if file.metadata()?.len() == reader.end {
            return Ok(());
        }
        let mut unneeded = Vec::new();
        reader.seek(0);
        let _ = reader.visit(|record, span| {
            if record.kind != Kind::Header && !record.kind.is_inherited() {
                unneeded.push((span, remains(record)));
            }
            ControlFlow::Continue(())
        })?;
        for (span, remains) in unneeded {
            let length = (span.end - span.start) as usize - 1;
            let mut line = remains.filter(|line| line.len() <= length).unwrap_or_default();
            line.resize(length, b' ');
            file.write_all_at(&line, span.start)?;
        }
        file.sync_data()?;
        file.set_len(self.ancestor_reader(link)?.end)?;
        Ok(file.sync_data()?)
    }
}

/// A checkpoint stays, less what branches do not inherit, or a branch from here would fold the whole file.
fn remains(record: &Record) -> Option<Vec<u8>> {
    let (queued, organization) = Default::default();
    let summary = Summary { source: None, title: None, queued, organization, ..record.read()? };
    let mut line = Vec::new();
    Record { data: &acpd_json::to_string(&summary), ..*record }.write(&mut line);
    line.pop();
    Some(line)
}
