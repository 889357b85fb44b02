//! The last day's kills, from the agent's history if this user may read it. A cgroup's own count
//! starts again when its unit is restarted.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, io, thread};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::row::Row;
use crate::event::{Body, Event};
use crate::history;
use crate::host::{self, Host};
use crate::input::Input;

const RECENT: Duration = Duration::from_hours(24);
const REREAD: Duration = Duration::from_secs(30);
const MAX_CGROUPS: usize = 16_384;

/// The victims in each cgroup and below it, by its path.
type Counts = HashMap<String, u64>;

pub struct RecentKills(Arc<Mutex<Counts>>);

impl RecentKills {
    /// Reads on a thread of its own, since the history's disk may hang.
    pub fn follow(host: &Host) -> io::Result<Self> {
        let folder = env::var_os("OOMWHY_HISTORY").filter(|folder| !folder.is_empty());
        let folder = PathBuf::from(folder.unwrap_or(history::DEFAULT_FOLDER.into()));
        let counts = Arc::new(Mutex::default());
        let (shared, node) = (Arc::clone(&counts), host.node.clone());
        host::spawn("history", move || {
            loop {
                let read = count(&folder, &node);
                *shared.lock() = read;
                thread::sleep(REREAD);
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

fn count(folder: &Path, node: &str) -> Counts {
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
    let (since, node) = (Timestamp::now() - RECENT, short(node));
    let is_wanted = |path: &PathBuf| {
        let changed = path.metadata().and_then(|metadata| metadata.modified());
        path.to_string_lossy().contains(&format!(".{node}"))
            && changed.is_ok_and(|changed| changed >= since.into())
    };
    let mut counts = Counts::new();
    let files = history::find_files(folder, &mut |_, _| {});
    for input in files
        .into_iter()
        .filter(is_wanted)
        .flat_map(|path| Input::open(&path))
    {
        // What can't be read is left to the cgroups' own counts.
        let _ = history::read_events(input, |event, _| {
            if event.origin.time >= Some(since)
                && event.origin.node.as_deref().map(short).as_ref() == Some(&node)
            {
                add(&mut counts, &event);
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
