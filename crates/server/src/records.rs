//! Agent Session Records, for every front.

use acpd_asr::Error;
use acpd_rpc::{Code, Fault};

pub fn fault(error: Error) -> Fault {
    match error {
        Error::Transcript(error) => error.into(),
        Error::Home(error) => error.into(),
        Error::Refused(_) => Fault::new(Code::InvalidRequest, error),
        Error::NoSource(_) => Fault::new(Code::FileNotFound, error),
        Error::Source(_) => Fault::new(Code::CommandNotAllowed, error),
    }
}
