//! The kernel's own report of a kill has the split of the memory. It also has exact sizes, where
//! the probes' lack what each CPU has yet to add: with 128 CPUs, up to 128 MiB.
//!
//! Under PREEMPT_RT a task can be preempted inside a probe, and the kernel then skips that probe for
//! every other task on that CPU. So there the report also supplies victims that the probes missed.

use std::collections::{BTreeSet, VecDeque};

use crate::event::Process;
use crate::host;
use crate::incident::Incident;
use crate::sources::kernel_log::Follower;

/// The kernel prints 10 full reports in 5 s, so this many cover any backlog of minutes.
const MAX_REPORTS: usize = 256;
/// Of all the waiting reports together, which comes to about 3 MiB.
const MAX_VICTIMS: usize = 4096;

pub struct KernelReports {
    log: Follower,
    may_skip_probes: bool,
    /// Those whose kills have not come from the probes yet, with only what `add_to` needs.
    waiting: VecDeque<Report>,
}

struct Report {
    kill: Incident,
    /// From its table of tasks.
    sizes: Vec<Sizes>,
}

/// One task's resident memory, in bytes.
struct Sizes {
    tid: u32,
    anon: u64,
    file: u64,
    shmem: u64,
    swap: u64,
}

impl Sizes {
    /// `None` on a kernel whose table does not split them.
    fn of(row: &Process) -> Option<Self> {
        Some(Self {
            tid: row.tid?,
            anon: row.anon_rss_bytes?,
            file: row.file_rss_bytes?,
            shmem: row.shmem_rss_bytes?,
            swap: row.swap_bytes?,
        })
    }
}

impl KernelReports {
    pub fn from_now() -> Option<Self> {
        let log = Follower::from_now().inspect_err(|error| {
            log::debug!("the kernel's log can't be read, so splits come from samples: {error}");
        });
        Some(Self {
            log: log.ok()?,
            may_skip_probes: host::is_realtime(),
            waiting: VecDeque::new(),
        })
    }

    pub fn add_to(&mut self, kill: &mut Incident) {
        let Some(Report {
            kill: mut report,
            sizes,
        }) = self.take_report_of(kill)
        else {
            return;
        };
        add_missed_victims(kill, &mut report);
        correct_sizes(kill, &sizes);
        (kill.memory, kill.node) = (report.memory, report.node);
        kill.scope.usage_bytes = kill.scope.usage_bytes.or(report.scope.usage_bytes);
        // The rest of a group is logged while it is already dying, and so shrinking.
        if let (Some(live), Some(logged)) = (kill.victims.first_mut(), report.victims.first()) {
            let (live, logged) = (&mut live.facts, &logged.facts);
            live.anon_rss_bytes = logged.anon_rss_bytes.or(live.anon_rss_bytes);
            live.file_rss_bytes = logged.file_rss_bytes.or(live.file_rss_bytes);
            live.shmem_rss_bytes = logged.shmem_rss_bytes.or(live.shmem_rss_bytes);
        }
    }

    /// The chosen victim is always kept, since a report is found by it.
    fn room_for_victims(&self) -> usize {
        if !self.may_skip_probes {
            return 1;
        }
        let held = self.waiting.iter().map(|report| report.kill.victims.len());
        MAX_VICTIMS.saturating_sub(held.sum()).max(1)
    }

    fn take_report_of(&mut self, kill: &Incident) -> Option<Report> {
        for mut report in self.log.reports() {
            report.victims.truncate(self.room_for_victims());
            report.victims.shrink_to_fit();
            let rows = std::mem::take(&mut report.consumers);
            let sizes = rows
                .iter()
                .filter_map(|row| Sizes::of(&row.facts))
                .collect();
            self.waiting.push_back(Report {
                kill: report,
                sizes,
            });
        }
        let position = self
            .waiting
            .iter()
            .position(|report| chosen(&report.kill) == chosen(kill));
        let report = position.and_then(|index| self.waiting.drain(..=index).next_back());
        while self.waiting.len() > MAX_REPORTS {
            // Most are bare kill lines, which add the least.
            let bare = self
                .waiting
                .iter()
                .rposition(|report| report.kill.memory.is_none());
            self.waiting.remove(bare.unwrap_or(0));
        }
        self.waiting.shrink_to(MAX_REPORTS);
        report
    }
}

fn add_missed_victims(kill: &mut Incident, report: &mut Incident) {
    // Those that found no room are counted already.
    if kill.victims_omitted > 0 || report.victims.len() < 2 {
        return;
    }
    let seen: BTreeSet<_> = kill.victims.iter().map(|victim| victim.facts.tid).collect();
    let rest_of_group = report.victims.drain(1..);
    (kill.victims).extend(rest_of_group.filter(|victim| !seen.contains(&victim.facts.tid)));
}

fn correct_sizes(kill: &mut Incident, table: &[Sizes]) {
    let heaps = |kill: &Incident| -> u64 {
        let consumers = kill.consumers.iter();
        consumers
            .filter_map(|process| process.facts.anon_rss_bytes)
            .sum()
    };
    let before = heaps(kill);
    for process in kill.processes_mut() {
        let facts = &mut process.facts;
        if let Some(sizes) = table.iter().find(|sizes| Some(sizes.tid) == facts.tid) {
            facts.anon_rss_bytes = Some(sizes.anon);
            facts.file_rss_bytes = Some(sizes.file);
            facts.shmem_rss_bytes = Some(sizes.shmem);
            facts.swap_bytes = Some(sizes.swap).filter(|&bytes| bytes > 0);
        }
    }
    // The table's own total would count a shared memory once for each process that has it.
    let after = heaps(kill);
    kill.process_anon_bytes =
        (kill.process_anon_bytes).map(|total| total.saturating_sub(before).saturating_add(after));
    kill.sort_consumers();
}

fn chosen(kill: &Incident) -> Option<(Option<u32>, Option<&str>)> {
    let victim = &kill.victims.first()?.facts;
    Some((victim.tid, victim.comm.as_deref()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{KillerKind, Source};
    use crate::incident::Kind;

    fn kill_of(tids: &[u32], source: Source) -> Incident {
        let victim = |&tid| Process {
            tid: Some(tid),
            ..Process::default()
        };
        Incident {
            victims: tids.iter().map(victim).map(Into::into).collect(),
            ..Incident::new(Kind::Kill(KillerKind::Kernel), source)
        }
    }

    #[test]
    fn a_victim_that_only_the_log_names_is_added_once() {
        for (omitted, expected) in [(0, &[7, 9, 8][..]), (1, &[7, 9])] {
            let mut kill = kill_of(&[7, 9], Source::Ebpf);
            kill.victims_omitted = omitted;
            add_missed_victims(&mut kill, &mut kill_of(&[7, 8, 9], Source::KernelLog));
            let tids = kill.victims.iter().filter_map(|victim| victim.facts.tid);
            assert_eq!(tids.collect::<Vec<_>>(), expected);
        }
    }
}
