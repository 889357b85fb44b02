//! The last day's kills, from the agent's history if this user may read it. A cgroup's own count
//! starts again when its unit is restarted.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::row::Row;
use crate::event::{Body, Event};
use crate::history;
use crate::host::{self, Host};
use crate::input::Input;

const RECENT: Duration = Duration::from_hours(24);
const REREAD: Duration = Duration::from_secs(1);
/// With a large history, the reader rests for this many times as long as it worked.
const REST_PER_WORK: u32 = 50;
const MAX_CGROUPS: usize = 16_384;

/// The victims in each cgroup and below it, by its path.
type Counts = HashMap<String, u64>;

pub struct RecentKills(Arc<Mutex<Counts>>);

impl RecentKills {
    /// Reads on a thread of its own, since the history's disk may hang.
    pub fn follow(host: &Host, folder: PathBuf) -> io::Result<Self> {
        let counts = Arc::new(Mutex::default());
        let (shared, here) = (Arc::clone(&counts), host.origin_now());
        host::spawn("history", move || {
            let mut sizes = Vec::new();
            loop {
                let started = Instant::now();
                let files = history::own_files(&folder, &here, Timestamp::now() - RECENT);
                if files != sizes {
                    let read = count(files.iter().map(|(path, _)| &**path));
                    (*shared.lock(), sizes) = (read, files);
                }
                thread::sleep(REREAD.max(started.elapsed() * REST_PER_WORK));
            }
        })?;
        Ok(Self(counts))
    }

    pub fn add_to(&self, rows: &mut [Row]) {
        let counts = self.0.lock();
        for row in rows {
            let on_record = row.identity.path.as_ref().and_then(|path| counts.get(path));
            row.kills = row.kills.max(on_record.copied());
        }
    }
}

fn count<'a>(files: impl Iterator<Item = &'a Path>) -> Counts {
    let (since, mut counts) = (Timestamp::now() - RECENT, Counts::new());
    for input in files.flat_map(Input::open) {
        // What can't be read is left to the cgroups' own counts.
        let _ = history::read_events(input, |event, _| {
            if event.origin.time >= Some(since) {
                add(&mut counts, event);
            }
            Ok(())
        });
    }
    counts
}

fn add(counts: &mut Counts, event: &Event) {
    let Body::Kill(kill) = &event.body else {
        return;
    };
    for cgroup in kill
        .victims
        .iter()
        .filter_map(|victim| victim.cgroup.as_deref())
    {
        for path in Path::new(cgroup).ancestors().filter_map(Path::to_str) {
            if counts.len() < MAX_CGROUPS || counts.contains_key(path) {
                *counts.entry(path.into()).or_default() += 1;
            }
        }
    }
}
