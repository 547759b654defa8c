//! The line that is being typed. Readline libraries cannot stream half a line of output above theirs.

use std::io;

use crossterm::event::{Event, EventStream, KeyCode, KeyEvent, KeyModifiers};
use futures_util::StreamExt;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tui_input::Input;
use tui_input::backend::crossterm::EventHandler;

use super::screen::Screen;
use super::{Typed, Wanted};
use crate::conversation::Piece;

pub struct LineEditor {
    screen: Screen,
    events: EventStream,
    /// The default action would leave the terminal raw.
    terminations: Signal,
    input: Input,
    /// What was wanted when the line was begun, so that a prompt never turns into an answer.
    purpose: Wanted,
    history: Vec<String>,
    /// How far back in the history the line is from, and the line that was there before.
    recalled: usize,
    draft: String,
}

impl LineEditor {
    pub fn start() -> io::Result<Self> {
        Ok(Self {
            terminations: signal(SignalKind::terminate())?,
            screen: Screen::take()?,
            events: EventStream::new(),
            input: Input::default(),
            purpose: Wanted::Nothing,
            history: Vec::new(),
            recalled: 0,
            draft: String::new(),
        })
    }

    pub fn show(&mut self, pieces: Vec<Piece>) -> io::Result<()> {
        if pieces.is_empty() { Ok(()) } else { self.draw(&pieces) }
    }

    pub fn forget_answer(&mut self) {
        if self.purpose == Wanted::Answer {
            self.input.reset();
        }
    }

    pub async fn read(&mut self, wanted: Wanted) -> io::Result<Typed> {
        loop {
            if self.input.value().is_empty() || (self.purpose != Wanted::Answer && wanted != Wanted::Answer) {
                self.purpose = wanted;
            }
            self.draw(&[])?;
            let event = tokio::select! {
                event = self.events.next() => event,
                _ = self.terminations.recv() => return Ok(Typed::Interrupt),
            };
            match event.transpose()? {
                None => return Ok(Typed::End),
                Some(Event::Paste(text)) => self.insert(&text.replace("\r\n", "\n").replace('\r', "\n")),
                Some(Event::Resize(..)) => self.screen.note_resize(),
                Some(Event::Key(key)) => match self.press(key) {
                    Some(typed) => return Ok(typed),
                    None => continue,
                },
                Some(_) => {}
            }
        }
    }

    fn press(&mut self, key: KeyEvent) -> Option<Typed> {
        let is_empty = self.input.value().is_empty();
        match (key.modifiers, key.code) {
            (KeyModifiers::CONTROL, KeyCode::Char('c')) if is_empty => return Some(Typed::Interrupt),
            (KeyModifiers::CONTROL, KeyCode::Char('c')) => _ = self.take_line(),
            (KeyModifiers::CONTROL, KeyCode::Char('d')) if is_empty => return Some(Typed::End),
            (KeyModifiers::CONTROL, KeyCode::Char('j')) | (KeyModifiers::ALT, KeyCode::Enter) => {
                self.insert("\n")
            }
            (_, KeyCode::Enter) if !is_empty && self.purpose != Wanted::Nothing => {
                return Some(Typed::Line(self.purpose, self.take_line()));
            }
            (_, KeyCode::Up) => self.recall((self.recalled + 1).min(self.history.len())),
            (_, KeyCode::Down) => self.recall(self.recalled.saturating_sub(1)),
            _ => _ = self.input.handle_event(&Event::Key(key)),
        }
        None
    }

    fn take_line(&mut self) -> String {
        let line = self.input.value_and_reset();
        // A prompt that was typed at a question is kept too, so that Up brings it back.
        if self.purpose != Wanted::Answer || line.len() > "yes".len() {
            self.history.push(line.clone());
        }
        self.recalled = 0;
        line
    }

    fn recall(&mut self, back: usize) {
        if back == self.recalled {
            return;
        }
        if self.recalled == 0 {
            self.draft = self.input.value().to_owned();
        }
        self.recalled = back;
        self.input = Input::new(self.history.get(self.history.len() - back).unwrap_or(&self.draft).clone());
    }

    fn insert(&mut self, text: &str) {
        let (before, after) = around_cursor(&self.input);
        let cursor = self.input.cursor() + text.chars().count();
        self.input = Input::new([before, text, after].concat()).with_cursor(cursor);
    }

    fn draw(&mut self, pieces: &[Piece]) -> io::Result<()> {
        let label = match self.purpose {
            Wanted::Nothing => "opening > ",
            Wanted::Prompt => "> ",
            Wanted::LaterPrompt => "working > ",
            Wanted::Answer => "answer > ",
        };
        let (before, after) = around_cursor(&self.input);
        self.screen.draw(pieces, &format!("{label}{before}"), after)
    }
}

fn around_cursor(input: &Input) -> (&str, &str) {
    let line = input.value();
    line.split_at(line.char_indices().nth(input.cursor()).map_or(line.len(), |(at, _)| at))
}
