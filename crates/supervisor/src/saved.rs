//! What the supervisor itself keeps: groups and tasks. Each is a small JSON file that is replaced whole.

use std::path::Path;

use acpd_rpc::{Code, Fault, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// Gives `None` if there is no such file. One that cannot be read is an error, so it is never overwritten.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = acpd_home::read_text(path)?;
    let refuse = |why: String| Fault::new(Code::StorageFailed, format!("{}: {why}", path.display()));
    if let Some(version) =
        acpd_json::Object::or_empty(&text).read::<u32>("version").filter(|version| *version > VERSION)
    {
        return Err(refuse(format!(
            "it has format version {version}, and this acpd reads up to {VERSION}; upgrade acpd"
        )));
    }
    let saved = (!text.is_empty()).then(|| serde_json::from_str::<Versioned<T>>(&text)).transpose();
    Ok(saved.map_err(|error| refuse(error.to_string()))?.map(|saved| saved.content))
}

pub fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let json = acpd_json::to_string(&Versioned { version: VERSION, content });
    Ok(acpd_home::write_atomically(path, (json + "\n").as_bytes())?)
}
