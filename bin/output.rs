//! Writing to the user's terminal. All text passes through here, so none can carry an escape sequence.

use std::io::{self, Write};

use acpd_transcript::update::printable;

pub const FAILED: u8 = 1;
pub const BAD_USAGE: u8 = 2;
pub const NOT_FOUND: u8 = 3;
/// The turn ended, but not because the agent had finished.
pub const UNFINISHED: u8 = 4;
pub const INTERRUPTED: u8 = 130;

pub fn print(text: &str) -> io::Result<()> {
    write(&printable(text))
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    print_json_text(&acpd_json::to_string(value))
}

/// JSON leaves DEL and the C1 controls unescaped. They can only stand in strings, where an escape means the same.
pub fn print_json_text(json: &str) -> io::Result<()> {
    let mut line = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => line.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => line.push(c),
        }
    }
    write(&(line + "\n"))
}

fn write(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

/// A line on stderr.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn short(id: uuid::Uuid) -> String {
    id.to_string()[..8].to_owned()
}
