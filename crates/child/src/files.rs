//! The client's `fs/*` methods, served from disk while that client is gone.

use std::io::ErrorKind;
use std::path::PathBuf;

use acpd_json::Object;
use acpd_rpc::{Code, Fault, Incoming, LARGEST_FRAME, Result};
use serde_json::json;
use tokio::fs;

pub const READ: &str = "fs/read_text_file";
pub const WRITE: &str = "fs/write_text_file";

pub async fn serve(method: &str, params: &Object<'_>) -> Result<String> {
    let path = params.read::<PathBuf>("path").filter(|path| path.is_absolute());
    let path = path.ok_or_else(|| Fault::new(Code::InvalidRequest, "path must be absolute"))?;
    let failed = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => Fault::new(Code::FileNotFound, format!("there is no file {}", path.display())),
        _ => Fault::new(Code::Internal, format!("{}: {error}", path.display())),
    };
    if method == WRITE {
        let content = params
            .text("content")
            .ok_or_else(|| Fault::new(Code::InvalidRequest, "content must be a string"))?;
        fs::create_dir_all(path.parent().unwrap_or(&path)).await.map_err(failed)?;
        fs::write(&path, content).await.map_err(failed)?;
        return Ok("{}".into());
    }
    match fs::metadata(&path).await.map_err(failed)? {
        file if !file.is_file() => {
            return Err(Fault::new(Code::InvalidRequest, format!("{} is not a file", path.display())));
        }
        file if file.len() > LARGEST_FRAME as u64 => return Err(Incoming::refusal()),
        _ => {}
    }
    let text = fs::read_to_string(&path).await.map_err(failed)?;
    let skipped = params.read::<usize>("line").unwrap_or(1).saturating_sub(1);
    let content: String =
        text.split_inclusive('\n').skip(skipped).take(params.read("limit").unwrap_or(usize::MAX)).collect();
    Ok(json!({ "content": content }).to_string())
}
