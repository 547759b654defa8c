//! Where acpd keeps its files, and what the user has configured.

mod agents;
mod config;
mod socket;

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use uuid::Uuid;

pub use agents::{AgentCommand, Agents, DEMO, Environment};
pub use config::Config;
pub use socket::{bind, connect};

/// The variable that puts every folder under one root.
pub const HOME_VARIABLE: &str = "ACPD_HOME";
/// The variable that tells an agent, and its tools, which session they serve.
pub const SESSION_VARIABLE: &str = "ACPD_SESSION";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{}: {message}", path.display())]
    Config { path: PathBuf, message: String },
    #[error("{0}")]
    UnknownAgent(String),
    #[error("{0}")]
    AgentCommand(String),
}

/// Names the file in an I/O error.
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Error + '_ {
    move |cause| Error::File { path: path.to_owned(), cause }
}

#[derive(Clone, Debug)]
pub struct Home {
    root: Option<PathBuf>,
    config: PathBuf,
    data: PathBuf,
    state: PathBuf,
    executable: PathBuf,
}

impl Home {
    pub fn from_env() -> io::Result<Self> {
        // Taken once: after an upgrade the kernel's name for the running file is no longer a path.
        let executable = std::env::current_exe()?;
        if let Some(root) = std::env::var_os(HOME_VARIABLE).filter(|root| !root.is_empty()) {
            let root = std::path::absolute(root)?;
            let (config, data, state) = (root.clone(), root.clone(), root.clone());
            return Ok(Self { root: Some(root), config, data, state, executable });
        }
        let xdg = etcetera::base_strategy::Xdg::new().map_err(io::Error::other)?;
        let data = xdg.data_dir().join("acpd");
        let state = xdg.state_dir().map_or_else(|| data.clone(), |state| state.join("acpd"));
        Ok(Self { root: None, config: xdg.config_dir().join("acpd"), data, state, executable })
    }

    /// Another acpd process on this home, whatever its working directory.
    pub fn command(&self, subcommand: &str) -> std::process::Command {
        let mut command = std::process::Command::new(&self.executable);
        command.arg(subcommand).envs(self.variable());
        command
    }

    pub fn variable(&self) -> Option<(&'static str, &Path)> {
        self.root.as_deref().map(|root| (HOME_VARIABLE, root))
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// Not with the data, which may be copied to a machine where the command is another program.
    pub fn source_consent(&self, agent: &str) -> PathBuf {
        self.state.join("sources").join(format!("{agent}.json"))
    }

    pub fn data(&self) -> &Path {
        &self.data
    }

    pub fn index(&self, name: &str) -> PathBuf {
        self.state.join("index").join(format!("{name}.db"))
    }

    pub fn token_file(&self) -> PathBuf {
        self.state.join("token")
    }

    /// The port of the last supervisor.
    pub fn port_file(&self) -> PathBuf {
        self.state.join("port")
    }

    /// The console's sign-in links, and the browsers that have used one.
    pub fn sign_ins(&self) -> PathBuf {
        self.state.join("sign-ins")
    }

    /// Sockets and locks. Not `XDG_RUNTIME_DIR`, which is removed at logout while sessions go on.
    pub fn run(&self) -> PathBuf {
        self.state.join("run")
    }

    pub fn supervisor_socket(&self) -> PathBuf {
        self.run().join("supervisor.sock")
    }

    pub fn supervisor_lock(&self) -> PathBuf {
        self.run().join("supervisor.lock")
    }

    pub fn session_socket(&self, id: Uuid) -> PathBuf {
        self.run().join(format!("{id}.sock"))
    }

    pub fn agent_lock(&self, id: Uuid) -> PathBuf {
        self.run().join(format!("{id}.agent"))
    }

    pub fn log(&self, name: impl std::fmt::Display) -> PathBuf {
        self.state.join("logs").join(format!("{name}.log"))
    }
}

/// Makes the folder of `path`, for its owner alone.
fn create_parent(path: &Path) -> Result<&Path, Error> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(at(folder))?;
    Ok(folder)
}

/// Opens a log or a lock file, making it for its owner alone.
pub fn open_for_append(path: &Path) -> Result<File, Error> {
    create_parent(path)?;
    OpenOptions::new().append(true).create(true).mode(0o600).open(path).map_err(at(path))
}

/// Replaces a file, for its owner alone. After a crash it holds the old content or the new.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<(), Error> {
    let folder = create_parent(path)?;
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    };
    write().map_err(at(path))
}

/// Removes a file so that no crash brings it back.
pub fn remove_durably(path: &Path) -> Result<(), Error> {
    std::fs::remove_file(path)
        .and_then(|()| File::open(path.parent().unwrap_or(path))?.sync_all())
        .map_err(at(path))
}

/// Reads a file that a person may have saved in any editor. A file that does not exist is empty.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(at(path))?,
    };
    decode(&bytes)
        .ok_or_else(|| Error::Config { path: path.to_owned(), message: "not UTF-8; save it as UTF-8".into() })
}

/// Reads UTF-8, or whatever a byte order mark names.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    (!had_errors).then(|| text.into_owned())
}
