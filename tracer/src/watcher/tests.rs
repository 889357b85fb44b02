//! The watcher on a tree of folders that has the files of cgroup v2.

use std::fs;
use std::path::Path;

use super::*;
use crate::host::Procfs;

/// Follows the cgroups that have a limit.
#[derive(Default)]
struct Follower {
    /// Each path, with whether its cgroup is new and how often it was sampled.
    seen: BTreeMap<String, (bool, u32)>,
    wait: Duration,
}

impl Subscriber for Follower {
    fn room(&self) -> usize {
        2 * QUOTAS_PER_ROOM
    }

    fn wants(&self, _: &Cgroup, _: &str, limits: Limits) -> bool {
        limits.max.is_some()
    }

    fn sample(&mut self, gauge: &Gauge, _: Pace) -> Duration {
        assert_eq!(gauge.reading().unwrap().working_set, 4096);
        self.seen
            .entry(gauge.path.clone())
            .or_insert((gauge.is_new, 0))
            .1 += 1;
        self.wait
    }

    fn forget(&mut self, gauge: &Gauge) {
        self.seen.remove(&gauge.path).unwrap();
    }
}

fn make(top: &Path, path: &str) {
    let stat = "anon 4096\nfile 0\nshmem 0\nactive_file 0\ninactive_file 0\n";
    fs::create_dir_all(top.join(path)).unwrap();
    for (name, text) in [("max", "1048576"), ("current", "4096"), ("stat", stat)] {
        fs::write(top.join(path).join(format!("memory.{name}")), text).unwrap();
    }
}

fn watcher_of(root: &Path) -> CgroupWatcher {
    let top = root.join("cgroup");
    fs::write(top.join("cgroup.controllers"), "memory").unwrap();
    fs::create_dir(root.join("self")).unwrap();
    let mount = format!("1 1 0:1 / {} rw - cgroup2 none rw", top.display());
    fs::write(root.join("self/mountinfo"), mount).unwrap();
    CgroupWatcher::new(Hierarchy::find(&Procfs::at(root)), Duration::ZERO)
}

#[test]
fn each_subscriber_gets_its_own_pace() {
    let root = tempfile::tempdir().unwrap();
    make(&root.path().join("cgroup"), "a.service");
    let (mut watcher, mut eager) = (watcher_of(root.path()), Follower::default());
    let mut patient = Follower {
        wait: 60 * TICK,
        ..Follower::default()
    };
    for _ in 0..3 {
        watcher.round(&mut [&mut eager, &mut patient]);
    }
    assert_eq!(
        [eager.seen["/a.service"], patient.seen["/a.service"]],
        [(false, 3), (false, 1)]
    );
}

#[test]
fn a_workload_uses_up_only_its_own_quota_and_gets_it_back() {
    let root = tempfile::tempdir().unwrap();
    let top = root.path().join("cgroup");
    for number in 0..50 {
        make(&top, &format!("greedy.service/{number}"));
    }
    make(&top, "modest.service");
    let (mut watcher, mut follower) = (watcher_of(root.path()), Follower::default());
    watcher.round(&mut [&mut follower]);
    let before: Vec<_> = follower.seen.keys().cloned().collect();
    assert_eq!((before.len(), &*before[2]), (3, "/modest.service"));

    fs::remove_dir_all(top.join(&before[0][1..])).unwrap();
    watcher.round(&mut [&mut follower]);
    assert_eq!(follower.seen.len(), 2);
    watcher.next_search = Duration::ZERO;
    watcher.round(&mut [&mut follower]);
    assert_eq!(follower.seen.len(), 3);
}
