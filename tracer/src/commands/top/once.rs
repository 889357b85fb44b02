//! Watches for a few seconds, and prints a table or events.

use std::io::{self, BufWriter, Write};
use std::thread;
use std::time::{Duration, Instant};

use super::monitor::Monitor;
use super::row::{COLUMNS, Order, Snapshot};
use super::screen::headline;
use crate::event::{Body, Event, Source};
use crate::render::{Format, json_line};

const WATCH_TIME: Duration = Duration::from_secs(5);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);

pub fn run(mut monitor: Monitor, output: Format) -> io::Result<()> {
    monitor.sample();
    let started = Instant::now();
    while started.elapsed() < WATCH_TIME {
        thread::sleep(SAMPLE_INTERVAL);
        monitor.sample();
    }
    let mut snapshot = monitor.snapshot();
    Order::default().sort(&mut snapshot.rows);

    let mut stdout = BufWriter::new(io::stdout().lock());
    match output {
        Format::Text => write_table(&mut stdout, &snapshot)?,
        Format::Json => {
            let origin = monitor.host.origin_now();
            for row in &snapshot.rows {
                let body = Body::Usage(Box::new(row.to_usage()));
                let event = Event::new(origin.clone(), Source::Sampler, body);
                stdout.write_all(json_line(&event).as_bytes())?;
            }
        }
    }
    stdout.flush()
}

/// The name is last, so that it is never cut.
pub fn write_table(out: &mut impl Write, snapshot: &Snapshot) -> io::Result<()> {
    writeln!(out, "{}", headline(snapshot))?;
    let header = (COLUMNS.map(|(title, _)| title.into()), "WORKLOAD");
    let rows = (snapshot.rows.iter()).map(|row| (row.cells(), row.identity.name.as_str()));
    for (cells, name) in [header].into_iter().chain(rows) {
        for (cell, (_, width)) in cells.iter().zip(COLUMNS) {
            write!(out, "{cell:>0$} ", usize::from(width))?;
        }
        writeln!(out, " {name}")?;
    }
    Ok(())
}
