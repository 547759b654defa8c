//! acpd on a pseudo-terminal, and the screen that its user would see.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::sync::mpsc::{Receiver, channel};

use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::harness::{PATIENCE, Pty, World, eventually};

pub const WIDTH: u16 = 40;
const HEIGHT: u16 = 200;

pub struct Terminal {
    pub process: Child,
    keyboard: File,
    device: File,
    output: Receiver<Vec<u8>>,
    screen: vt100::Parser,
    /// All that the screen has been sent, erased or not.
    pub shown: Vec<u8>,
}

impl Terminal {
    pub fn run(world: &World, args: &[&str]) -> Self {
        let Pty { keyboard, device, .. } = Pty::open();
        tcsetwinsize(&device, Winsize { ws_row: HEIGHT, ws_col: WIDTH, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let end = || device.try_clone().unwrap();
        let process = world.command(args).stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();

        let ((sender, output), mut reader) = (channel(), keyboard.try_clone().unwrap());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                let _ = sender.send(buffer[..length].to_vec());
            }
        });
        Self {
            process,
            keyboard,
            device,
            output,
            shown: Vec::new(),
            screen: vt100::Parser::new(HEIGHT.try_into().unwrap(), WIDTH.try_into().unwrap(), 0),
        }
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits until the screen's text, with wrapped rows joined, passes a check. Gives that text.
    #[track_caller]
    pub fn until(&mut self, is_it: impl Fn(&str) -> bool) -> String {
        loop {
            let text = self.screen.screen().contents();
            if is_it(text.trim_end()) {
                return text;
            }
            let Ok(bytes) = self.output.recv_timeout(PATIENCE) else {
                panic!("the screen stays at:\n{text}")
            };
            self.screen.process(&bytes);
            self.shown.extend(bytes);
        }
    }

    #[track_caller]
    pub fn ends_with(&mut self, end: &str) -> String {
        self.until(|text| text.ends_with(end))
    }

    /// Waits for the end, checks that a shell could use the terminal, and gives the exit code.
    #[track_caller]
    pub fn wait(&mut self) -> i32 {
        let status = eventually("the command has ended", || self.process.try_wait().unwrap());
        assert!(tcgetattr(&self.device).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO));
        status.code().unwrap()
    }
}
