//! The names of a node's files, and which of them to keep.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

#[derive(Debug, Clone, Copy)]
pub struct Retention {
    /// For all of one node's files.
    pub max_bytes: u64,
    pub max_age: Duration,
    /// For the files of other nodes in the same folder. Without it they are left alone.
    pub others_max_age: Option<Duration>,
}

impl Retention {
    /// A busy day takes several files, so that making room never costs most of the history.
    pub fn file_bytes(self) -> u64 {
        self.max_bytes / 8
    }
}

/// Orders one node's files, oldest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub day: Date,
    pub number: u32,
}

pub fn day_of(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

/// A node's name, as a part of a file's.
pub fn file_name(node: &str) -> String {
    const MAX_NAME: usize = 200;
    let mut safe = String::new();
    for byte in node.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
            safe.push(byte.into());
        } else {
            let _ = write!(safe, "%{byte:02X}");
        }
    }
    if safe.len() > MAX_NAME {
        safe = crate::event::derive_id(&node);
    }
    safe
}

fn parse_name(name: &str) -> Option<(Slot, &str)> {
    let (day, rest) = name.strip_suffix(".jsonl")?.split_once('.')?;
    let (node, number) = rest.split_once('~').unwrap_or((rest, "1"));
    let (day, number) = (day.parse().ok()?, number.parse().ok()?);
    Some((Slot { day, number }, node))
}

/// Whose file it is, if an agent named it.
pub fn node_of(path: &Path) -> Option<&str> {
    Some(parse_name(path.file_name()?.to_str()?)?.1)
}

/// Removes the files of the days before `since`. Those of a node's last day stay, since they show that
/// the node was there and has been silent. Any file that an agent did not name stays too.
pub fn leave_out_before(paths: &mut Vec<PathBuf>, since: Option<Timestamp>) {
    /// A file's last events can have been stamped a moment after its day ended.
    const MARGIN: Duration = Duration::from_mins(15);
    let Some(first_day) = since.and_then(|it| it.checked_sub(MARGIN).ok()).map(day_of) else {
        return;
    };
    let day_and_node = |path: &Path| {
        let name = path.file_name()?.to_str()?;
        let (slot, node) = parse_name(name.strip_suffix(".gz").unwrap_or(name))?;
        Some((slot.day, node.to_owned()))
    };
    let mut last_days = HashMap::new();
    for (day, node) in paths.iter().filter_map(|path| day_and_node(path)) {
        let last = last_days.entry(node).or_insert(day);
        *last = day.max(*last);
    }
    paths.retain(|path| {
        day_and_node(path).is_none_or(|(day, node)| day >= first_day || day == last_days[&node])
    });
}

/// One node's files, in a folder that others may share: `2026-03-14.node1.jsonl`, and then
/// `2026-03-14.node1~2.jsonl`.
#[derive(Debug)]
pub struct Files {
    pub folder: PathBuf,
    node: String,
}

impl Files {
    pub fn new(folder: &Path, node: &str) -> Self {
        Self {
            folder: folder.into(),
            node: file_name(node),
        }
    }

    pub fn path(&self, Slot { day, number }: Slot) -> PathBuf {
        self.folder.join(match number {
            1 => format!("{day}.{}.jsonl", self.node),
            _ => format!("{day}.{}~{number}.jsonl", self.node),
        })
    }

    fn slot(&self, name: &str) -> Option<Slot> {
        let (slot, node) = parse_name(name)?;
        (node == self.node).then_some(slot)
    }

    /// The other nodes that have files here, as their files name them.
    pub fn other_nodes(&self) -> io::Result<BTreeSet<String>> {
        let names = fs::read_dir(&self.folder)?
            .flatten()
            .map(|it| it.file_name());
        let nodes = names.filter_map(|name| node_of(name.as_ref()).map(String::from));
        Ok(nodes.filter(|node| *node != self.node).collect())
    }

    /// With their sizes, newest first.
    pub fn list(&self) -> io::Result<Vec<(Slot, u64)>> {
        let entries = fs::read_dir(&self.folder)?.flatten();
        let mut files: Vec<_> = entries
            .filter_map(|entry| {
                Some((
                    self.slot(entry.file_name().to_str()?)?,
                    entry.metadata().ok()?.len(),
                ))
            })
            .collect();
        files.sort_unstable_by(|one, other| other.cmp(one));
        Ok(files)
    }

    /// Leaves room for the `current` file to fill up.
    pub fn prune(&self, retention: Retention, current: Slot, now: Timestamp) -> io::Result<()> {
        let oldest_day = now.checked_sub(retention.max_age).map_or(Date::MIN, day_of);
        let mut others = self.list()?;
        others.retain(|(slot, _)| *slot != current);
        // When all would go at once, it may be the clock that is wrong. They go with the next file.
        let trusts_clock = others
            .first()
            .is_some_and(|(newest, _)| newest.day >= oldest_day);
        let mut total = retention.file_bytes();
        for (slot, bytes) in others {
            total = total.saturating_add(bytes);
            let path = self.path(slot);
            if (total > retention.max_bytes || trusts_clock && slot.day < oldest_day)
                && !super::is_being_written(&path)
            {
                fs::remove_file(path)?;
            }
        }
        match retention.others_max_age.filter(|_| trusts_clock) {
            Some(max_age) => self.prune_others(max_age, now),
            None => Ok(()),
        }
    }

    /// A node that is gone can't remove its own files. Both a file's name and the time of its last
    /// change must be too old, so a file that someone has just restored stays.
    fn prune_others(&self, max_age: Duration, now: Timestamp) -> io::Result<()> {
        let Ok(oldest) = now.checked_sub(max_age) else {
            return Ok(());
        };
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let name = entry.file_name();
            let is_old = (name.to_str().and_then(parse_name))
                .is_some_and(|(slot, node)| node != self.node && slot.day < day_of(oldest));
            let changed = || entry.metadata()?.modified();
            if is_old && changed().is_ok_and(|changed| changed < oldest.into()) {
                // Every agent on the volume tries, and one of them is first.
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}
