//! Takes over the terminal, and gives it back however `top` ends.

use std::io::{self, Write};
use std::{panic, process};

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use termion::{clear, cursor, screen, style};

/// The terminal is restored when this is dropped, and before a panic's message is printed.
pub struct FullScreen {
    saved: Termios,
    log_level: log::LevelFilter,
}

impl FullScreen {
    pub fn enter() -> io::Result<Self> {
        let full_screen = Self {
            saved: tcgetattr(io::stdin())?,
            log_level: log::max_level(),
        };
        let (saved, print) = (full_screen.saved.clone(), panic::take_hook());
        panic::set_hook(Box::new(move |info| {
            restore(&saved);
            print(info);
            process::exit(1);
        }));
        // A line of the log would land in the middle of the table.
        log::set_max_level(log::LevelFilter::Off);
        full_screen.resume()?;
        Ok(full_screen)
    }

    /// As Ctrl-Z would, if the terminal were not raw. It returns once the job is continued.
    pub fn suspend(&self) -> io::Result<()> {
        restore(&self.saved);
        signal_hook::low_level::raise(libc::SIGSTOP)?;
        self.resume()
    }

    fn resume(&self) -> io::Result<()> {
        let mut raw = self.saved.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        write!(io::stdout(), "{}{}", screen::ToAlternateScreen, clear::All)?;
        io::stdout().flush()
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        restore(&self.saved);
        log::set_max_level(self.log_level);
    }
}

/// These fail only when the terminal is gone.
fn restore(saved: &Termios) {
    let _ = tcsetattr(io::stdin(), OptionalActions::Now, saved);
    let _ = write!(
        io::stdout(),
        "{}{}{}",
        style::Reset,
        screen::ToMainScreen,
        cursor::Show
    );
    let _ = io::stdout().flush();
}
