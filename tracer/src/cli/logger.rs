//! Logs go to standard error, a line each.

use std::io::{self, Write};

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::format::Harmless;

struct Logger;

pub fn init(verbose: bool) {
    log::set_max_level(if verbose {
        LevelFilter::Debug
    } else {
        LevelFilter::Info
    });
    // It fails only if called twice.
    let _ = log::set_logger(&Logger);
}

impl Log for Logger {
    /// Libraries log in their own terms, which only `-v` shows.
    fn enabled(&self, metadata: &Metadata) -> bool {
        log::max_level() >= Level::Debug || metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let prefix = match record.level() {
            Level::Error | Level::Warn | Level::Info => "oomwhy",
            Level::Debug | Level::Trace => record.target(),
        };
        let message = record.args().to_string();
        let lines: Vec<_> = message
            .lines()
            .map(|line| Harmless(line).to_string())
            .collect();
        let _ = io::stderr().write_all(format!("{prefix}: {}\n", lines.join("\n  ")).as_bytes());
    }

    fn flush(&self) {}
}
