//! How full one heap is, where that is heading, and whether it has run out. Pure: all times are uptimes.

use std::time::Duration;

use super::questions::HeapGauge;
use crate::event::{HeapUse, Point};
use crate::format::{MIB, whole};
use crate::incident::{HeapFailure, LastWords, Process};
use crate::sources::contents::hotspot::{JvmCounts, JvmLevel};
use crate::watcher::{Series, Trend};

/// A heap that ends at this level has ended of its limit. V8 gives up from 80% on.
const FULL_PERCENT: u64 = 80;
/// V8 also gives up when its young generation, which can be this large, would not fit into the old.
const NODE_YOUNG_BYTES: u64 = 64 * MIB;
const FULL_METASPACE_PERCENT: u64 = 95;
/// An error that comes later than this after the last resort is about something else, such as threads.
const ERROR_FOLLOWS_WITHIN: Duration = Duration::from_secs(5);
/// Node's lowest size in each stretch of this length counts, so that a burst of garbage is no growth.
const TROUGH_WINDOW: Duration = Duration::from_secs(4);
const ABORTS: [i32; 2] = [libc::SIGABRT, libc::SIGTRAP];
/// Of an uncaught exception, and of `-XX:+ExitOnOutOfMemoryError`.
const JVM_EXIT_CODES: [i32; 2] = [1, 3];

pub struct HeapLevel {
    pub gauge: HeapGauge,
    pub used: u64,
    pub peak: u64,
    all: Series,
    /// What collections have left. A healthy heap fills with garbage again and again, so only this tells
    /// where it is heading.
    floors: Series,
    floor: Option<(Duration, u64)>,
    /// The lowest level since the old generation was last collected.
    lowest: Option<(Duration, u64)>,
    /// `None` for a JVM that has run unwatched, until it is read. Its earlier errors are no news.
    last: Option<JvmLevel>,
    last_resort_at: Option<Duration>,
    /// For Node: when the present stretch began, and its lowest level.
    trough: Option<(Duration, (Duration, u64))>,
    /// For Node: when its pages were last read, and how much memory it had beside them.
    beside_heap: Option<(Duration, u64)>,
}

impl HeapLevel {
    pub fn new(gauge: HeapGauge, is_new: bool) -> Self {
        Self {
            gauge,
            used: 0,
            peak: 0,
            all: Series::default(),
            floors: Series::default(),
            floor: None,
            lowest: None,
            last: is_new.then(JvmLevel::default),
            last_resort_at: None,
            trough: None,
            beside_heap: None,
        }
    }

    pub fn usage(&self) -> HeapUse {
        HeapUse {
            runtime: self.gauge.runtime(),
            limit_bytes: self.gauge.limit_bytes(),
            used_bytes: self.used,
        }
    }

    pub fn timeline(&self, end: Duration) -> Vec<Point> {
        self.all.points(end).collect()
    }

    pub fn percent(&self, bytes: u64) -> u64 {
        bytes / (self.gauge.limit_bytes() / 100).max(1)
    }

    fn add(&mut self, at: Duration, used: u64) {
        let used = used.min(self.gauge.limit_bytes());
        (self.used, self.peak) = (used, self.peak.max(used));
        self.all.push(at, used, used);
    }

    fn add_floor(&mut self, (at, bytes): (Duration, u64)) {
        self.floor = Some((at, bytes));
        self.floors.push(at, bytes, bytes);
    }

    pub fn add_jvm(&mut self, at: Duration, level: JvmLevel) -> Option<HeapFailure> {
        let before = self.last.replace(level).unwrap_or(level);
        let failure = self.failure(at, before.counts, level.counts);
        // The error's handler may have dropped what filled the heap.
        self.add(at, level.used_bytes.max(failure.map_or(0, |_| self.used)));
        if level.cycles > before.cycles {
            self.lowest
                .replace((at, self.used))
                .inspect(|&it| self.add_floor(it));
        } else if let Some(lowest) = self.lowest.as_mut().filter(|it| self.used < it.1) {
            *lowest = (at, self.used);
        }
        failure
    }

    fn failure(&mut self, at: Duration, before: JvmCounts, now: JvmCounts) -> Option<HeapFailure> {
        let HeapGauge::Jvm(gauge) = &self.gauge else {
            return None;
        };
        if now.last_resorts > before.last_resorts || !gauge.counts_collections() {
            self.last_resort_at = Some(at);
        }
        self.last_resort_at
            .filter(|&time| now.errors > before.errors && at <= time + ERROR_FOLLOWS_WITHIN)?;
        // Older JVMs count the first errors of their metaspace as the heap's.
        let limit = gauge.metaspace_limit_bytes;
        let is_metaspace = now.metaspace_errors > before.metaspace_errors
            || self.last?.metaspace_bytes >= limit / 100 * FULL_METASPACE_PERCENT
                && self.percent(self.used) < FULL_PERCENT;
        Some(if is_metaspace {
            HeapFailure::Metaspace(limit)
        } else {
            HeapFailure::Thrown
        })
    }

    /// Takes a reading of Node's pages, and returns whether it is new.
    pub fn add_pages(&mut self, at: Duration, used: u64, anon_bytes: u64) -> bool {
        let is_new = self.beside_heap.is_none_or(|(known, _)| known < at);
        if is_new {
            self.beside_heap = Some((at, anon_bytes.saturating_sub(used)));
            self.add(at, used);
        }
        is_new
    }

    /// The most that Node's heap can be by now.
    fn at_most(&self, anon_bytes: u64) -> u64 {
        anon_bytes.saturating_sub(self.beside_heap.map_or(0, |(_, bytes)| bytes))
    }

    /// Readings are too rare to catch Node's heap just after a collection. V8 then gives pages back, so
    /// the size of the process shows each trough.
    pub fn add_size(&mut self, at: Duration, anon_bytes: u64) -> u64 {
        let used = self.at_most(anon_bytes);
        let size = (at, used.min(self.gauge.limit_bytes()));
        let (since, lowest) = self.trough.get_or_insert((at, size));
        if size.1 <= lowest.1 {
            *lowest = size;
        }
        if at >= *since + TROUGH_WINDOW {
            self.trough.take().inspect(|&(_, it)| self.add_floor(it));
        }
        used
    }

    /// `process` is as it was last seen.
    pub fn end(&mut self, words: &LastWords, process: &Process) -> Option<HeapFailure> {
        let (signal, code) = (words.status & 0x7f, words.status >> 8 & 0xff);
        let limit = self.gauge.limit_bytes();
        let full = limit / 100 * FULL_PERCENT;
        let (has_failed, used) = match (&self.gauge, words.counters) {
            (HeapGauge::Jvm(gauge), Some(counters)) if gauge.counts_errors() => {
                return self.failure(words.at, self.last?.counts, counters.into());
            }
            (HeapGauge::Jvm(_), _) => {
                let has_tried = self.last_resort_at? + ERROR_FOLLOWS_WITHIN >= words.at;
                (
                    has_tried && JVM_EXIT_CODES.contains(&code) && self.used >= full,
                    self.used,
                )
            }
            (HeapGauge::Node { .. }, _) => {
                // A shell passes a signal on as an exit code. The first process of a container can't
                // abort, and faults instead.
                let has_aborted = ABORTS.iter().any(|&it| it == signal || it + 128 == code)
                    || signal == libc::SIGSEGV && process.facts.ns_pid == Some(1);
                let used = self.used.max(self.at_most(process.heap_bytes()));
                let least = limit
                    .saturating_sub(NODE_YOUNG_BYTES)
                    .clamp(limit / 2, full.max(limit / 2));
                (has_aborted && used >= least, used)
            }
        };
        has_failed.then(|| {
            self.add(words.at, used);
            HeapFailure::EndedFull
        })
    }

    /// How full it is sure to be, in percent, and how long it has left if it grows steadily.
    pub fn outlook(&self, now: Duration) -> Option<(u64, Duration)> {
        let (at, floor) = self.floor?;
        let rate = Trend::new(&self.floors, at).lasting_rate()?;
        let risen = whole(rate * now.saturating_sub(at).as_secs_f64());
        let (level, limit) = (
            self.used.max(floor).min(floor.saturating_add(risen)),
            self.gauge.limit_bytes(),
        );
        // A rise that would have filled it twice over by now has ended.
        (risen / 2 <= limit - floor).then_some(())?;
        let percent = match self.gauge {
            HeapGauge::Jvm(_) => self.percent(floor),
            // V8 lets garbage take half of the room that is left.
            HeapGauge::Node { .. } => (2 * self.percent(floor)).saturating_sub(100),
        };
        Some((percent, Trend::time_left(limit - level, rate)?))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn jvm() -> HeapLevel {
        let gauge = json!({ "Jvm": {
            "limit_bytes": 100 * MIB, "metaspace_limit_bytes": 50 * MIB, "counts": [1, 1, 1, 1], "flag": 1,
            "spaces": [1, 1, 1, 1], "old_limit_bytes": 100 * MIB, "metaspace": 1,
            "full_collections": 1, "concurrent_pauses": 1,
        }});
        HeapLevel::new(serde_json::from_value(gauge).unwrap(), true)
    }

    fn level(mebibytes: u64, cycles: u32, errors: u32) -> JvmLevel {
        JvmLevel {
            counts: [errors, 0, 0, cycles].into(),
            used_bytes: mebibytes * MIB,
            metaspace_bytes: MIB,
            cycles: cycles.into(),
        }
    }

    /// Garbage fills it to 95 MiB every ten seconds, from what `live` says by then.
    fn sawtooth(live: impl Fn(u64) -> u64) -> Option<(u64, Duration)> {
        let mut heap = jvm();
        for second in 0..=300 {
            let used = live(second) + (95 - live(second)) * (second % 10) / 9;
            let cycles = (second / 10).try_into().unwrap();
            heap.add_jvm(Duration::from_secs(second), level(used, cycles, 0));
        }
        heap.outlook(Duration::from_mins(5))
    }

    #[test]
    fn only_what_collections_leave_is_growth() {
        assert_eq!(sawtooth(|_| 80), None);
        let (percent, left) = sawtooth(|second| 20 + second / 5).unwrap();
        assert!((76..=80).contains(&percent), "{percent}");
        assert!((90..=115).contains(&left.as_secs()), "{left:?}");
    }

    #[test]
    fn an_error_without_a_collection_is_not_the_heaps() {
        let (mut heap, at) = (jvm(), Duration::from_secs);
        assert_eq!(heap.add_jvm(at(1), level(10, 1, 0)), None);
        assert_eq!(heap.add_jvm(at(60), level(10, 1, 1)), None);
        assert_eq!(
            heap.add_jvm(at(61), level(10, 2, 2)),
            Some(HeapFailure::Thrown)
        );
    }

    #[test]
    fn a_burst_of_garbage_in_node_is_no_growth() {
        let outlook = |mebibytes: fn(u64) -> u64| {
            let (limit_bytes, used_bytes) = (80 * MIB, 0);
            let mut heap = HeapLevel::new(
                HeapGauge::Node {
                    limit_bytes,
                    used_bytes,
                },
                true,
            );
            for second in 0..=120 {
                heap.add_size(Duration::from_secs(second), mebibytes(second) * MIB);
            }
            heap.outlook(Duration::from_mins(2))
        };
        assert_eq!(
            outlook(|it| if it < 120 { 60 + it % 3 * 4 } else { 80 }),
            None
        );
        assert!(outlook(|second| 15 + second / 2).is_some_and(|(percent, _)| percent >= 75));
    }

    #[test]
    fn node_that_aborts_beside_its_buffers_was_not_full() {
        let end = |heap_bytes, status| {
            let mut heap = HeapLevel::new(
                HeapGauge::Node {
                    limit_bytes: 100 * MIB,
                    used_bytes: 0,
                },
                true,
            );
            heap.add_pages(Duration::from_secs(1), heap_bytes, 120 * MIB);
            let at = Duration::from_secs(2);
            let words = LastWords {
                pid: 1,
                at,
                status,
                anon_bytes: None,
                counters: None,
            };
            let mut process = Process::default();
            process.facts.anon_rss_bytes = Some(140 * MIB);
            heap.end(&words, &process)
        };
        assert_eq!(end(70 * MIB, libc::SIGABRT), Some(HeapFailure::EndedFull));
        assert_eq!(end(70 * MIB, libc::SIGKILL), None);
        assert_eq!(end(10 * MIB, libc::SIGABRT), None);
    }
}
