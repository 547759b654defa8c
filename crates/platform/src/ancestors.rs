//! The processes above this one.

/// The command lines of this process's parent, its grandparent and so on.
pub fn ancestors() -> impl Iterator<Item = Vec<String>> {
    let mut pid = std::os::unix::process::parent_id();
    std::iter::from_fn(move || {
        let (parent, command) = describe(pid)?;
        pid = parent;
        Some(command)
    })
}

/// A process's parent, and its own command line.
#[cfg(target_os = "linux")]
fn describe(pid: u32) -> Option<(u32, Vec<String>)> {
    let read = |name| {
        Some(String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/{name}")).ok()?).into_owned())
    };
    let parent = read("status")?.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()?;
    Some((parent, read("cmdline")?.split_terminator('\0').map(Into::into).collect()))
}

/// `ps` joins the arguments, so here one that holds a space reads as several.
#[cfg(not(target_os = "linux"))]
fn describe(pid: u32) -> Option<(u32, Vec<String>)> {
    let line = crate::output_of("/bin/ps", &["-ww", "-o", "ppid=", "-o", "args=", "-p", &pid.to_string()]);
    let mut words = line.split_whitespace();
    Some((words.next()?.parse().ok()?, words.map(Into::into).collect()))
}
