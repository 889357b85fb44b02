//! Holds a reading back while the process is about to be killed.
//!
//! During a read, the kernel keeps the process's memory from being freed. A victim that dies just then
//! leaves its memory for the reader to free, and the OOM killer no longer waits for that. Its shell, or
//! a fellow worker, finds the limit still reached and is killed too.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::Duration;

use crate::format::MIB;
use crate::host::{self, Cgroup, Hierarchy, Procfs};

/// Nothing is read while the room would be gone within this time. It allows for a reader that loses
/// its CPU in the middle of a read.
const HORIZON: Duration = Duration::from_millis(100);
/// Nor is anything read with less room than this. At the limit growth stops, and the kill follows.
const LEAST_BYTES: u64 = 2 * MIB;
const BETWEEN_LOOKS: Duration = Duration::from_millis(2);

static HIERARCHY: LazyLock<Option<Hierarchy>> = LazyLock::new(|| Hierarchy::find(&Procfs::own()));

/// What is left below the nearest limit.
#[derive(Default)]
pub struct Headroom {
    /// `None` for a reading that is too short to need watching.
    limit: Option<Limit>,
    trend: Cell<Trend>,
    next_look: Cell<Duration>,
    /// How much longer it may be held back.
    patience: Cell<Duration>,
}

enum Limit {
    Node,
    Cgroup(Cgroup, u64),
}

/// Two earlier looks, as uptimes and bytes of room. The older one gives the rate.
#[derive(Clone, Copy, Default)]
struct Trend([(Duration, u64); 2]);

impl Headroom {
    /// A reading of this process is given up once it has been held back for `patience` in all.
    pub fn of(pid: u32, patience: Duration) -> Self {
        let cgroup = (HIERARCHY.as_ref()).and_then(|it| it.cgroup_of(&Procfs::own(), pid));
        let enclosing = std::iter::successors(cgroup, Cgroup::parent);
        let limits = enclosing.filter_map(|it| it.limits().max.map(|max| Limit::Cgroup(it, max)));
        let rooms = (limits.chain([Limit::Node])).filter_map(|it| Some((it.room()?, it)));
        let (room, limit) = rooms.min_by_key(|(room, _)| *room).unzip();
        Self {
            limit,
            trend: Cell::new(Trend([(host::uptime(), room.unwrap_or(0)); 2])),
            next_look: Cell::default(),
            patience: Cell::new(patience),
        }
    }

    /// Returns once it is safe to read, or with `None` if the reading has been given up.
    pub fn wait(&self) -> Option<()> {
        let Some(limit) = &self.limit else {
            return Some(());
        };
        while !self.has_given_up() {
            let now = host::uptime();
            if now < self.next_look.get() {
                return Some(());
            }
            let room = limit.room()?;
            self.trend.update(|trend| trend.with(now, room));
            if !self.trend.get().may_run_out(now, room) {
                self.next_look.set(now + BETWEEN_LOOKS);
                return Some(());
            }
            // It waits on a futex, which the inspector may do.
            std::thread::park_timeout(BETWEEN_LOOKS);
            let waited = host::uptime().saturating_sub(now);
            self.patience.update(|left| left.saturating_sub(waited));
        }
        None
    }

    pub fn has_given_up(&self) -> bool {
        self.limit.is_some() && self.patience.get().is_zero()
    }
}

impl Limit {
    fn room(&self) -> Option<u64> {
        match self {
            Self::Node => Some(Procfs::own().node_memory()?.available),
            Self::Cgroup(cgroup, max) => cgroup.room_below(*max),
        }
    }
}

impl Trend {
    fn with(self, now: Duration, room: u64) -> Self {
        let [_, newer] = self.0;
        if now.saturating_sub(newer.0) < HORIZON / 2 {
            return self;
        }
        Self([newer, (now, room)])
    }

    fn may_run_out(self, now: Duration, room: u64) -> bool {
        let [(then, room_then), _] = self.0;
        let span = now.saturating_sub(then).max(BETWEEN_LOOKS);
        let taken = u128::from(room_then.saturating_sub(room));
        room < LEAST_BYTES || taken * HORIZON.as_micros() > u128::from(room) * span.as_micros()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When each look that holds the reading back comes, for these MiB of room 10 ms apart.
    fn held_back(rooms: impl IntoIterator<Item = u64>) -> Vec<u32> {
        let mut trend = None;
        let looks = (0..).zip(rooms).filter(|&(look, room)| {
            let (now, room) = (Duration::from_millis(10) * look, room * MIB);
            let trend = trend.get_or_insert(Trend([(now, room); 2]));
            *trend = trend.with(now, room);
            trend.may_run_out(now, room)
        });
        looks.map(|(look, _)| look * 10).collect()
    }

    #[test]
    fn a_reading_waits_only_while_the_room_is_about_to_be_gone() {
        assert_eq!(held_back([2; 30]), [0; 0]);
        assert_eq!(held_back([1; 30]).len(), 30);
        let last_tenth_of_a_second: Vec<_> = (21..=30).map(|look| look * 10).collect();
        assert_eq!(held_back((0..=30).rev()), last_tenth_of_a_second);
        let burst = held_back([90, 60, 30].into_iter().chain([2; 30]));
        assert_eq!(burst, [10, 20, 30, 40, 50, 60, 70, 80, 90]);
    }
}
