//! A cgroup's working set, from two files that the kernel does not keep in step.
//!
//! The usage is exact. `memory.stat` is brought up to date lazily, and a read that races with a
//! charge can leave a parent's as it was until the kernel's next round. Taken at its word, it would
//! make all page cache since then pass for working set. The leaves below it are then usually right.

use std::time::Duration;

use super::cgroupfs::{Cgroup, CgroupStat};
use super::kernel_file::sum_known;
use super::{page_bytes, uptime};

/// Two of the kernel's rounds, and a margin. What is missing for longer has no row in the file.
const LONGEST_LAG: Duration = Duration::from_secs(5);
/// The CPUs charge and count in batches, so the two differ by these pages and this share.
const SLACK_PAGES: u64 = 512;
const SLACK_SHARE: u64 = 16;

pub struct Measurement {
    pub usage: u64,
    pub working_set: u64,
    pub stat: CgroupStat,
}

/// Measures one cgroup, time after time.
#[derive(Debug, Clone, Default)]
pub struct Meter {
    at_odds_since: Option<Duration>,
}

impl Meter {
    /// `None` if the cgroup is gone, or while `is_waiting`.
    pub fn measure(&mut self, cgroup: &Cgroup) -> Option<Measurement> {
        let (usage, stat) = between_usages(cgroup, Cgroup::stat)?;
        // The leaves lack the faults of those that have been removed.
        let major_faults = stat.major_faults;
        self.reconcile(uptime(), usage, stat).or_else(|| {
            let (usage, stat) = between_usages(cgroup, Cgroup::stat_of_leaves)?;
            let stat = CgroupStat {
                major_faults,
                ..stat
            };
            Self::default().reconcile(uptime(), usage, stat)
        })
    }

    /// Whether `memory.stat` is behind, and worth another look soon.
    fn is_waiting(&self, now: Duration) -> bool {
        self.at_odds_since
            .is_some_and(|since| now < since + LONGEST_LAG)
    }

    fn reconcile(
        &mut self,
        now: Duration,
        [before, after]: [u64; 2],
        stat: CgroupStat,
    ) -> Option<Measurement> {
        let (least, most) = (before.min(after), before.max(after));
        let split = &stat.split;
        let itemised = sum_known([
            split.anon_bytes,
            split.file_bytes,
            split.shmem_bytes,
            split.kernel_bytes,
            split.socket_bytes,
            split.huge_page_bytes,
        ])?;
        let is_at_odds = itemised.abs_diff(itemised.clamp(least, most))
            > most / SLACK_SHARE + SLACK_PAGES * page_bytes();
        self.at_odds_since = is_at_odds.then(|| self.at_odds_since.unwrap_or(now));
        // Nor may cache that came or went between the reads pass for working set.
        (!self.is_waiting(now)).then(|| Measurement {
            usage: least,
            working_set: least.saturating_sub(stat.reclaimable),
            stat,
        })
    }
}

fn between_usages(
    cgroup: &Cgroup,
    read: fn(&Cgroup) -> Option<CgroupStat>,
) -> Option<([u64; 2], CgroupStat)> {
    let (before, stat, after) = (cgroup.usage()?, read(cgroup)?, cgroup.usage()?);
    Some(([before, after], stat))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::event::Memory;
    use crate::format::GIB;

    /// All in GiB, at a time in seconds.
    fn working_set(
        meter: &mut Meter,
        at: u64,
        usage: [u64; 2],
        [anon, file]: [u64; 2],
    ) -> Option<u64> {
        let stat = CgroupStat {
            split: Memory {
                anon_bytes: Some(anon * GIB),
                file_bytes: Some(file * GIB),
                ..Memory::default()
            },
            reclaimable: file * GIB,
            ..CgroupStat::default()
        };
        let measured = meter.reconcile(
            Duration::from_secs(at),
            usage.map(|gibibytes| gibibytes * GIB),
            stat,
        );
        measured.map(|measured| measured.working_set / GIB)
    }

    #[test]
    fn figures_that_lag_either_way_are_left_out() {
        let meter = &mut Meter::default();
        assert_eq!(working_set(meter, 0, [8, 8], [2, 0]), None);
        assert_eq!(working_set(meter, 2, [8, 8], [2, 6]), Some(2));
        assert_eq!(working_set(meter, 60, [2, 2], [2, 6]), None);
        assert_eq!(working_set(meter, 62, [2, 2], [2, 0]), Some(2));
    }

    #[test]
    fn a_parent_that_lags_is_measured_by_its_leaves() {
        let top = tempfile::tempdir().unwrap();
        let write = |path: &str, descendants: u64, anon: u64, file: u64| {
            let (folder, anon, file) = (top.path().join(path), anon * GIB, file * GIB);
            let stat = format!("anon {anon}\nfile {file}\nactive_file 0\ninactive_file {file}\n");
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("memory.stat"), stat).unwrap();
            let descendants = format!("nr_descendants {descendants}\n");
            fs::write(folder.join("cgroup.stat"), descendants).unwrap();
        };
        write("", 3, 1, 0);
        write("step", 1, 1, 0);
        write("step/task", 0, 1, 6);
        write("extern", 0, 1, 0);
        fs::write(top.path().join("memory.current"), (8 * GIB).to_string()).unwrap();
        let job = Cgroup::open(top.path().into(), false).unwrap();
        let measure = || Meter::default().measure(&job).map(|it| it.working_set);
        assert_eq!(measure(), Some(2 * GIB));
        write("step/task", 0, 1, 0);
        assert_eq!(measure(), None);
    }

    #[test]
    fn growth_between_the_reads_is_no_lag() {
        assert_eq!(
            working_set(&mut Meter::default(), 0, [2, 8], [5, 0]),
            Some(2)
        );
    }

    #[test]
    fn memory_that_is_never_itemised_counts_after_one_wait() {
        let meter = &mut Meter::default();
        let seen = [0, 4, 5, 6, 60].map(|at| working_set(meter, at, [8, 8], [2, 1]));
        assert_eq!(seen, [None, None, Some(7), Some(7), Some(7)]);
    }
}
