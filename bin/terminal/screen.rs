//! A raw terminal: output scrolls as usual, and the line that is being typed is redrawn under it.

use std::io::{self, Write};

use acpd_transcript::update::printable;
use crossterm::cursor::{MoveToColumn, MoveUp};
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::{Print, Stylize};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{execute, queue};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::conversation::Piece;

/// Of a longer line, only the rows at the cursor are shown.
const MOST_ROWS: usize = 10;
const TAB: usize = 8;

pub struct Screen {
    /// Where the output stopped in its last row.
    column: usize,
    /// How many rows of the typed line are above the cursor.
    rows_above: usize,
}

impl Screen {
    pub fn take() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self { column: 0, rows_above: 0 };
        execute!(io::stdout(), EnableBracketedPaste).map(|()| screen)
    }

    /// The terminal may have moved the end of the output, so what follows starts a row.
    pub fn note_resize(&mut self) {
        self.column = 0;
    }

    /// Adds to the output, and then draws the typed line with the cursor between its two parts.
    pub fn draw(&mut self, pieces: &[Piece], before: &str, after: &str) -> io::Result<()> {
        let size = rustix::termios::tcgetwinsize(io::stdout())?;
        // A serial line or a container's terminal may have no size.
        let (width, height) = if size.ws_col < 4 { (80, 24) } else { (size.ws_col.into(), size.ws_row) };
        let mut out = Vec::new();
        self.erase_line(&mut out)?;
        self.add_output(pieces, width, &mut out)?;

        let (to_cursor, rows) = (wrap(before, width), wrap(&[before, after].concat(), width));
        let most = MOST_ROWS.min(usize::from(height) / 2).max(1);
        let shown = &rows[to_cursor.len().saturating_sub(most)..];
        let shown = &shown[..shown.len().min(most)];
        self.rows_above = to_cursor.len().min(most) - 1;
        queue!(out, Print(shown.join("\r\n")))?;
        move_up(shown.len() - 1 - self.rows_above, to_cursor[to_cursor.len() - 1].width(), &mut out)?;
        write(&out)
    }

    fn erase_line(&self, out: &mut Vec<u8>) -> io::Result<()> {
        move_up(self.rows_above, 0, out)?;
        queue!(out, Clear(ClearType::FromCursorDown))
    }

    /// It starts and ends on the row under the output.
    fn add_output(&mut self, pieces: &[Piece], width: usize, out: &mut Vec<u8>) -> io::Result<()> {
        // A full row cannot be gone back into. The row under it stands for the line feed that may come next.
        let mut is_under_full_row = self.column >= width;
        if pieces.is_empty() {
            return Ok(());
        } else if is_under_full_row {
            self.column = 0;
        } else if self.column > 0 {
            move_up(1, self.column, out)?;
        }
        for piece in pieces {
            let mut text = match piece {
                Piece::Reply(text) => printable(text),
                Piece::Prompt(text) | Piece::Aside(text) => printable(text) + "\n",
            };
            if std::mem::take(&mut is_under_full_row) && text.starts_with('\n') {
                text.remove(0);
            }
            self.column = text.chars().fold(self.column, |column, c| advance(column, c, width));
            let text = text.replace('\n', "\r\n");
            queue!(out, Print(if matches!(piece, Piece::Prompt(_)) { text.bold() } else { text.stylize() }))?;
        }
        queue!(out, Print(if self.column > 0 { "\r\n" } else { "" }))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let mut out = Vec::new();
        let _ = self.erase_line(&mut out).and_then(|()| queue!(out, DisableBracketedPaste));
        let _ = write(&out);
        let _ = terminal::disable_raw_mode();
    }
}

/// All at once, so that nothing flickers.
fn write(out: &[u8]) -> io::Result<()> {
    io::stdout().write_all(out).and_then(|()| io::stdout().flush())
}

fn move_up(rows: usize, column: usize, out: &mut Vec<u8>) -> io::Result<()> {
    // A terminal takes 0 rows for 1.
    if rows > 0 {
        queue!(out, MoveUp(rows as u16))?;
    }
    queue!(out, MoveToColumn(column as u16))
}

/// The column that a terminal is in after a character.
fn advance(column: usize, c: char, width: usize) -> usize {
    match (c, c.width().unwrap_or(0)) {
        ('\n', _) => 0,
        ('\t', _) => ((column / TAB + 1) * TAB).min(width - 1),
        (_, cells) if column + cells > width => cells,
        (_, cells) => column + cells,
    }
}

/// Rows that each leave room for the cursor.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let (mut rows, mut row, mut column) = (Vec::new(), String::new(), 0);
    for c in printable(text).replace('\t', " ").chars() {
        let next = advance(column, c, width - 1);
        if c == '\n' || next < column {
            rows.push(std::mem::take(&mut row));
        }
        row.extend((c != '\n').then_some(c));
        column = next;
    }
    rows.push(row);
    rows
}
