//! The user's end of a conversation: a line editor under the output, or plain lines in and out.

mod line_editor;
mod screen;

use std::io::{self, IsTerminal};

use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::conversation::Piece;
use crate::output;
use line_editor::LineEditor;

/// What a line is read for.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Nothing,
    Prompt,
    /// A prompt, which will wait for the turn that is under way.
    LaterPrompt,
    Answer,
}

pub enum Typed {
    Line(Wanted, String),
    End,
    Interrupt,
}

pub struct Terminal {
    editor: Option<LineEditor>,
    lines: Lines<BufReader<Stdin>>,
    interrupts: Signal,
    unshown: Vec<Piece>,
}

impl Terminal {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            editor: None,
            lines: BufReader::new(tokio::io::stdin()).lines(),
            interrupts: signal(SignalKind::interrupt())?,
            unshown: Vec::new(),
        })
    }

    /// Does nothing unless the output is on a screen that can be drawn on.
    pub fn start_editing(&mut self) -> io::Result<()> {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        if io::stdin().is_terminal() && io::stdout().is_terminal() && !is_dumb {
            self.editor = Some(LineEditor::start()?);
        }
        Ok(())
    }

    /// The editor takes a line off the screen when it is entered.
    pub fn hides_typed_lines(&self) -> bool {
        self.editor.is_some()
    }

    /// It is shown by the next `flush`.
    pub fn add(&mut self, piece: Piece) {
        match (self.unshown.last_mut(), piece) {
            (Some(Piece::Reply(text)), Piece::Reply(more)) => text.push_str(&more),
            (_, piece) => self.unshown.push(piece),
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if let Some(editor) = &mut self.editor {
            return editor.show(std::mem::take(&mut self.unshown));
        }
        self.unshown.drain(..).try_for_each(|piece| match piece {
            Piece::Reply(text) => output::print(&text),
            Piece::Prompt(text) | Piece::Aside(text) => {
                output::note(&text);
                Ok(())
            }
        })
    }

    /// What was typed before a question was shown must not answer it.
    pub fn forget_answer(&mut self) {
        match &mut self.editor {
            Some(editor) => editor.forget_answer(),
            None => _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush),
        }
    }

    /// Nothing is lost if it is dropped before it completes.
    pub async fn read(&mut self, wanted: Wanted) -> io::Result<Typed> {
        let typed = async {
            match &mut self.editor {
                Some(editor) => editor.read(wanted).await,
                None if wanted == Wanted::Nothing => std::future::pending().await,
                None => Ok(self.lines.next_line().await?.map_or(Typed::End, |line| {
                    Typed::Line(wanted, line.trim_start_matches('\u{feff}').into())
                })),
            }
        };
        tokio::select! {
            typed = typed => typed,
            _ = self.interrupts.recv() => Ok(Typed::Interrupt),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.flush();
    }
}
