//! What the git command that runs a hook was asked to do. Git tells its hooks too little of that.

use std::path::Path;

/// How many wrappers may stand between git and its hook.
const MOST_WRAPPERS: usize = 6;
const GIT_OPTIONS_WITH_VALUE: [&str; 6] =
    ["-c", "-C", "--git-dir", "--work-tree", "--namespace", "--config-env"];

/// The subcommand and arguments of the git that runs the hook, and of each git that ran that one.
pub struct Invocation(Vec<Vec<String>>);

impl Invocation {
    pub fn of_hook() -> Self {
        let mut ancestors = acpd_platform::ancestors().map(subcommand_line);
        let nearest = ancestors.by_ref().take(MOST_WRAPPERS).flatten().next();
        Self(
            nearest
                .map(|nearest| [nearest].into_iter().chain(ancestors.map_while(|line| line)).collect())
                .unwrap_or_default(),
        )
    }

    pub fn is(&self, subcommand: &str) -> bool {
        self.0.iter().any(|line| line.first().is_some_and(|word| word == subcommand))
    }

    /// It makes anew commits that someone made before, which gives whoever runs it no part in them.
    pub fn replays(&self) -> bool {
        self.is("rebase") || self.is("cherry-pick")
    }

    /// With `-m`, nothing else tells an amend from a new commit.
    pub fn amends(&self) -> bool {
        self.options().any(|option| option.len() >= "--am".len() && "--amend".starts_with(option))
    }

    /// The value of `--cleanup`.
    pub fn cleanup(&self) -> Option<&str> {
        let option = self.options().filter(|option| option.starts_with("--cl")).last()?;
        let next = || self.0.first()?.iter().skip_while(|word| *word != option).nth(1).map(String::as_str);
        option.split_once('=').map(|(_, mode)| mode).or_else(next)
    }

    pub fn is_dry_run(&self) -> bool {
        self.options().any(|option| match option.strip_prefix("--") {
            Some(name) => name.len() >= "dr".len() && "dry-run".starts_with(name),
            None => option.contains('n'),
        })
    }

    fn options(&self) -> impl Iterator<Item = &str> {
        let words = self.0.first().map_or(&[][..], Vec::as_slice);
        let is_message = |before: &str| {
            before == "--message"
                || (!before.starts_with("--") && before.starts_with('-') && before.ends_with('m'))
        };
        let pairs = words.windows(2).filter(move |pair| !is_message(&pair[0]));
        pairs
            .map(|pair| pair[1].as_str())
            .take_while(|word| *word != "--")
            .filter(|word| word.starts_with('-'))
    }
}

/// A git command line from its subcommand on, or `None` for another program's.
fn subcommand_line(command: Vec<String>) -> Option<Vec<String>> {
    let mut words = command.into_iter();
    Path::new(&words.next()?).file_name().filter(|name| *name == "git")?;
    loop {
        match words.next()? {
            word if GIT_OPTIONS_WITH_VALUE.contains(&&*word) => _ = words.next(),
            word if word.starts_with('-') => {}
            subcommand => return Some([subcommand].into_iter().chain(words).collect()),
        }
    }
}
