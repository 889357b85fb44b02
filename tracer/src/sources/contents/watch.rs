//! Follows the memory under each limit, or of one command, and has it read as it rises.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::own_limits::HeapWatches;
use super::pacing::{NEAR_PERCENT, step_under};
use super::reader::ContentsReader;
use super::readings::Reading;
use crate::event::Contents;
use crate::format::MIB;
use crate::host::{self, Cgroup, Limits};
use crate::watcher::{Gauge, Pace, Subject, Subscriber, after, read_node};

/// A command is also read each time that it has grown by this part, from this size on.
const COMMAND_STEP: u64 = 5;
const COMMAND_FLOOR: u64 = 16 * MIB;
/// The sampler sets the pace for a cgroup that changes.
const LONGEST_WAIT: Duration = Duration::from_mins(1);

/// One cgroup, node or command.
#[derive(Default)]
struct ScopeWatch {
    /// Its working set when its processes were last ranked, or the lowest since.
    ranked_at: Option<u64>,
    /// The process that was read last.
    pid: Option<u32>,
}

impl ScopeWatch {
    /// `step` is `None` while it is too far from its limit to be read.
    fn observe(
        &mut self,
        reader: &ContentsReader,
        subject: &Subject,
        held: u64,
        step: Option<u64>,
    ) {
        let before = held.min(self.ranked_at.unwrap_or(0));
        self.ranked_at = Some(before);
        let Some(step) = step else { return };
        if held >= before + step / 3 {
            let read = reader.read_grown(&subject.rank(&reader.procfs), step);
            // While an earlier reading is under way, the next sample tries again.
            if read.is_none_or(|(_, has_begun)| has_begun) {
                self.ranked_at = Some(held);
            }
            self.pid = read.map(|(pid, _)| pid).or(self.pid);
        }
        self.pid.and_then(|pid| reader.refresh(pid));
    }

    fn observe_limit(&mut self, reader: &ContentsReader, subject: &Subject, held: u64, limit: u64) {
        // Starting the agent on a busy node must not have every workload read.
        if self.ranked_at.is_none() && held < limit / 100 * NEAR_PERCENT {
            self.ranked_at = Some(held);
        }
        self.observe(reader, subject, held, step_under(limit, held));
    }
}

/// For `trace`: every cgroup with a limit, and the node.
pub struct LimitWatches {
    reader: ContentsReader,
    cgroups: HashMap<u64, ScopeWatch>,
    node: ScopeWatch,
    node_due: Duration,
    sweep_due: Duration,
}

impl LimitWatches {
    pub fn new(reader: ContentsReader) -> Self {
        Self {
            reader,
            cgroups: HashMap::new(),
            node: ScopeWatch::default(),
            node_due: Duration::ZERO,
            sweep_due: Duration::ZERO,
        }
    }
}

impl Subscriber for LimitWatches {
    fn room(&self) -> usize {
        8192
    }

    fn wants(&self, _: &Cgroup, _: &str, limits: Limits) -> bool {
        limits != Limits::default()
    }

    fn takes_every_reading(&self) -> bool {
        true
    }

    fn sample(&mut self, gauge: &Gauge, _: Pace) -> Duration {
        if let Some((reading, limit)) = gauge.reading().zip(gauge.limits.lowest()) {
            let watch = self.cgroups.entry(gauge.cgroup.id).or_insert(ScopeWatch {
                ranked_at: gauge.is_new.then_some(0),
                pid: None,
            });
            let subject = Subject::Cgroup(gauge.cgroup.clone());
            watch.observe_limit(&self.reader, &subject, reading.working_set, limit);
        }
        LONGEST_WAIT
    }

    fn forget(&mut self, gauge: &Gauge) {
        self.cgroups.remove(&gauge.cgroup.id);
    }

    fn end_round(&mut self, pace: Pace) {
        let now = host::uptime();
        if now >= self.node_due
            && let Some((reading, limits)) = read_node(&self.reader.procfs)
            && let Some(limit) = limits.max
        {
            (self.node).observe_limit(&self.reader, &Subject::Node, reading.working_set, limit);
            self.node_due = after(now, pace.busy);
        }
        if now >= self.sweep_due {
            self.reader.forget_ended(now);
            self.sweep_due = now + LONGEST_WAIT;
        }
    }
}

/// For `run`: one command, which is read near each new peak, however far its limit is.
pub struct CommandWatch {
    reader: ContentsReader,
    heaps: HeapWatches,
    scope: ScopeWatch,
    peak: u64,
    /// The reading of its largest process, and the command's working set then.
    largest: Option<(Arc<Reading>, u64)>,
}

impl CommandWatch {
    pub fn new(reader: ContentsReader, heaps: HeapWatches) -> Self {
        Self {
            reader,
            heaps,
            scope: ScopeWatch::default(),
            peak: 0,
            largest: None,
        }
    }

    pub fn observe(&mut self, subject: &Subject, held: u64, limit: u64) {
        let ranked = subject.rank(&self.reader.procfs).into_iter();
        self.heaps.follow(ranked.map(|(pid, _)| pid).collect());
        self.heaps.keep_vigil();
        self.take_reading(held);
        self.peak = self.peak.max(held);
        let own_step = (held / COMMAND_STEP).max(COMMAND_FLOOR / 2);
        let is_at_peak = held >= COMMAND_FLOOR.max(self.peak / 8 * 7);
        let steps = step_under(limit, held)
            .into_iter()
            .chain(is_at_peak.then_some(own_step));
        self.scope.observe(&self.reader, subject, held, steps.min());
    }

    fn take_reading(&mut self, held: u64) {
        let Some(new) = self.scope.pid.and_then(|pid| self.reader.latest(pid)) else {
            return;
        };
        let is_better = |(known, then): &(Arc<Reading>, u64)| {
            let is_as_large = new.contents.sampled_bytes >= known.contents.sampled_bytes / 8 * 7;
            !Arc::ptr_eq(known, &new) && (is_as_large || *then < held / 2)
        };
        if self.largest.as_ref().is_none_or(is_better) {
            self.largest = Some((new, self.scope.ranked_at.unwrap_or(0).max(held)));
        }
    }

    /// `None` if the command went on to twice the size at which it was last read.
    pub fn at_peak(mut self, peak: u64, ended: Duration) -> Option<Contents> {
        self.take_reading(0);
        let (reading, held) = self.largest?;
        (held >= peak / 2).then(|| reading.as_of(ended))
    }
}
