//! The tree of processes below this one.

use std::io;
use std::time::Duration;

use rustix::process::Pid;

struct Process {
    id: i32,
    parent: i32,
    /// Rounded down, so that a process is never taken for older than it is.
    age: Duration,
}

/// Makes descendants that lose their parent ours, so that none can leave the tree.
#[cfg(target_os = "linux")]
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

#[cfg(not(target_os = "linux"))]
pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

pub fn descendants() -> Vec<Pid> {
    tree().into_iter().filter_map(|process| Pid::from_raw(process.id)).collect()
}

pub fn has_descendant_younger_than(age: Duration) -> bool {
    tree().iter().any(|process| process.age <= age)
}

fn tree() -> Vec<Process> {
    let (mut others, mut tree) = (processes(), Vec::<Process>::new());
    let mut parent = Some(rustix::process::getpid().as_raw_nonzero().get());
    for next in 0.. {
        let Some(id) = parent else { break };
        tree.extend(others.extract_if(.., |process| process.parent == id));
        parent = tree.get(next).map(|process| process.id);
    }
    tree
}

#[cfg(target_os = "linux")]
fn processes() -> Vec<Process> {
    let since_boot = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    let since_boot = Duration::try_from(since_boot).unwrap_or_default();
    let ticks_per_second = rustix::param::clock_ticks_per_second() as u32;
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let read = |entry: std::fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        // The name, in brackets, may hold any byte. Fields 3 and on of proc_pid_stat(5) follow it.
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let fields = std::str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        let field = |number: usize| fields.split_whitespace().nth(number - 3);
        let started_by = Duration::from_secs(field(22)?.parse::<u64>().ok()? + 1) / ticks_per_second;
        Some(Process { id, parent: field(4)?.parse().ok()?, age: since_boot.saturating_sub(started_by) })
    };
    entries.filter_map(read).collect()
}

#[cfg(not(target_os = "linux"))]
fn processes() -> Vec<Process> {
    let read = |line: &str| {
        let [id, parent, elapsed, name, ..] = Vec::from_iter(line.split_whitespace())[..] else {
            return None;
        };
        // `[[days-]hours:]minutes:seconds`
        let parts = elapsed.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
        let seconds: Option<u64> = parts.map(|(part, unit)| Some(part.parse::<u64>().ok()? * unit)).sum();
        let age = Duration::from_secs(seconds?.saturating_sub(1));
        Some(Process { id: id.parse().ok()?, parent: parent.parse().ok()?, age }).filter(|_| name != "ps")
    };
    crate::output_of("/bin/ps", &["-Aco", "pid=,ppid=,etime=,comm="]).lines().filter_map(read).collect()
}
