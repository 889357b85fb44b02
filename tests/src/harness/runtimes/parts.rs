//! Growth in something other than a heap, and kills that come late. These take minutes on the
//! guest's clock, which is why they are here though their programs are simple.

use serde_json::Value;

use crate::checks::{MIB, assert_contains, assert_json, number};
use crate::lab::Lab;
use crate::scenarios::scenarios;

scenarios! {
    files_in_tmpfs: One,
    kernel_memory_beside_a_flat_heap: One,
    leak_into_swap: One,
    huge_pages: One,
    plateau_keeps_the_cause: One,
    throttled_far_below_its_limit: One,

}

/// Asserts the cause of the first kill, and gives all of its diagnosis as text.
#[track_caller]
fn diagnosed(lab: &mut Lab, cause: &str) -> (Value, String) {
    let kill = lab.kill();
    lab.assert_cause(&kill, cause);
    let text = kill["diagnosis"].to_string();
    (kill, text)
}

fn files_in_tmpfs(lab: &mut Lab) {
    lab.cgroup("spool", "64M");
    lab.spawn("in=spool take=36M ready hold");
    lab.sh(
        "mkdir /dev/shm/spool; sleep 40; hog in=spool exec sh -c 'for _ in $(seq 64); do
        dd if=/dev/zero bs=512k count=1 >>/dev/shm/spool/log 2>/dev/null; sleep 2; done'",
    );
    let (kill, text) = diagnosed(lab, "shared_memory");
    assert_json!(kill, { "memory": { "files": [{ "path": "/dev/shm/spool/log" }] } });
    assert_contains(&text, "Shared memory grew by");
    assert_contains(&text, "/dev/shm/spool/log");
}

fn kernel_memory_beside_a_flat_heap(lab: &mut Lab) {
    lab.cgroup("pipes", "64M");
    lab.hog("in=pipes take=40M sleep=40 pipes=all@256K");
    assert_contains(&diagnosed(lab, "kernel_memory").1, "Kernel memory grew by");
}

fn leak_into_swap(lab: &mut Lab) {
    lab.cgroup("swapping", "32M");
    lab.sh("echo 48M >$CG/swapping/memory.swap.max
        dd if=/dev/zero of=/disk/swap bs=1M count=64; mkswap /disk/swap; swapon /disk/swap
        hog in=swapping take=all@128K || :; swapoff /disk/swap");
    assert_contains(&diagnosed(lab, "steady_growth").1, "had gone to swap");
}

fn huge_pages(lab: &mut Lab) {
    lab.cgroup("huge", "64M");
    lab.sh(
        r#"mount -o remount,memory_hugetlb_accounting $CG; echo 24 >/proc/sys/vm/nr_hugepages
        python3 -c 'import mmap, time'
        hog in=huge exec python3 -c 'import mmap, time
MAP_HUGETLB = 0x40000
pool = mmap.mmap(-1, 44 << 20, flags=mmap.MAP_PRIVATE | MAP_HUGETLB)
pool[::1 << 20] = bytes(44)
time.sleep(10)
heap = b"x" * (40 << 20)' || :
        echo 0 >/proc/sys/vm/nr_hugepages"#,
    );
    let (kill, _) = diagnosed(lab, "huge_pages");
    assert!(number(&kill["memory"]["huge_page_bytes"]).abs_diff(44 * MIB) < 2 * MIB);
}

/// It leaks up to its limit, and holds out there for a minute before one more page ends it.
fn plateau_keeps_the_cause(lab: &mut Lab) {
    lab.cgroup("late", "64M");
    lab.hog("in=late take=61M@1M sleep=60 take=all");
    assert_contains(
        &diagnosed(lab, "steady_growth").1,
        "then stayed at about that size",
    );
}

fn throttled_far_below_its_limit(lab: &mut Lab) {
    lab.cgroup("high", "400M");
    lab.sh("echo 60M >$CG/high/memory.high");
    lab.spawn("in=high ready take=100M create=/tmp/done");
    let stall = lab.first_in("warning", "high");
    let advice = &stall["diagnosis"]["advice"];
    assert_json!(advice[0], { "settings": [{ "name": "memory.high", "value": "max" }] });
    assert!(!advice.to_string().contains("suggested_bytes"), "{advice}");
    lab.sh("echo max >$CG/high/memory.high");
    lab.wait_for("test -e /tmp/done");
}
