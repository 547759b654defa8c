//! Writing to the user's terminal. All text passes through here, so none can carry an escape sequence.

use std::io::{self, IsTerminal, Write};

use acpd_rpc::{Code, Fault};
use acpd_transcript::update::printable;
use comfy_table::{ColumnConstraint, ContentArrangement, Row, Table, Width, presets};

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

pub fn local_time(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %R %Z").to_string()
}

/// A line for each that has a value.
pub fn facts<const N: usize>(facts: [(&str, Option<String>); N]) -> String {
    facts.into_iter().filter_map(|(name, value)| Some(format!("{name:<8} {}\n", value?))).collect()
}

/// Columns that line up in any script. The last is cut to fit a terminal.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_header(header);
    for cells in rows {
        let mut row = Row::from(cells.map(|cell| printable(&cell).replace(['\n', '\t'], " ")));
        row.max_height(1);
        table.add_row(row);
    }
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2)).set_delimiter('\n');
        column.set_constraint(if at + 1 < N {
            ColumnConstraint::ContentWidth
        } else {
            ColumnConstraint::LowerBoundary(Width::Fixed(16))
        });
    }
    print(&format!("{}\n", table.trim_fmt()))
}

/// Asks before something that cannot be undone. With no terminal, only `--yes` allows it.
pub fn confirm(question: &str) -> anyhow::Result<()> {
    if !io::stdin().is_terminal() {
        anyhow::bail!(Fault::new(
            Code::InvalidRequest,
            "there is no terminal to ask on; give --yes to go ahead"
        ));
    }
    write!(io::stderr(), "{} [y/N] ", printable(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    anyhow::ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was changed");
    Ok(())
}
