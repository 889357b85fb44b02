//! Watches for a few seconds, and prints a table or events, or sends them to `top --cluster`.

use std::io::{self, BufWriter, Write};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::monitor::Monitor;
use super::row::{Order, Row, Snapshot};
use super::screen::headline;
use crate::cluster::Reply;
use crate::commands::top::table::{self, Line, Question};
use crate::event::{Body, Event, Origin, Source};
use crate::history::{DEFAULT_FOLDER, named_folder};
use crate::host::Host;
use crate::render::{Format, json_line};

const WATCH_TIME: Duration = Duration::from_secs(5);
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);

pub fn run(mut monitor: Monitor, output: Format) -> io::Result<()> {
    let snapshot = watch(&mut monitor, || Ok(()))?;
    let mut stdout = BufWriter::new(io::stdout().lock());
    match output {
        Format::Text => write_table(&mut stdout, &snapshot)?,
        Format::Json => {
            let origin = monitor.host.origin_now();
            for event in snapshot.rows.iter().filter_map(|row| event(row, &origin)) {
                stdout.write_all(event.as_bytes())?;
            }
        }
    }
    stdout.flush()
}

/// It reads no heaps, for which the agent's limit has no room.
pub fn answer(mut reply: Reply) -> Result<()> {
    let Question { filter, limit } = reply.about()?;
    if !filter.matches_node(Some(&reply.node)) {
        return reply.finish(0);
    }
    let history = named_folder().unwrap_or(DEFAULT_FOLDER.into());
    let host = Host::new(Some(reply.node.clone()));
    let mut monitor = Monitor::new(host, history, false)?;
    let mut rows = watch(&mut monitor, || reply.give_sign_of_life())?.rows;
    rows.retain(|row| filter.matches_owner(row.identity.workload.as_deref(), None));
    let origin = monitor.host.origin_now();
    for row in rows.iter().take(limit) {
        reply.send(&json_line(&Line {
            rank: row.rank(),
            cells: row.cells(),
            name: row.identity.name.trim_end_matches(" *").into(),
            event: event(row, &origin),
        }))?;
    }
    reply.finish(rows.len())
}

fn watch(
    monitor: &mut Monitor,
    mut meanwhile: impl FnMut() -> io::Result<()>,
) -> io::Result<Snapshot> {
    monitor.sample();
    let started = Instant::now();
    while started.elapsed() < WATCH_TIME {
        thread::sleep(SAMPLE_INTERVAL);
        monitor.sample();
        meanwhile()?;
    }
    let mut snapshot = monitor.snapshot();
    Order::default().sort(&mut snapshot.rows);
    Ok(snapshot)
}

fn event(row: &Row, origin: &Origin) -> Option<String> {
    let body = (!row.has_ended).then(|| Body::Usage(Box::new(row.to_usage())))?;
    Some(json_line(&Event::new(
        origin.clone(),
        Source::Sampler,
        body,
    )))
}

pub fn write_table(out: &mut impl Write, snapshot: &Snapshot) -> io::Result<()> {
    writeln!(out, "{}", headline(snapshot))?;
    let rows = (snapshot.rows.iter()).map(|row| (row.cells(), row.identity.name.clone()));
    table::write(out, "WORKLOAD".into(), rows)
}
