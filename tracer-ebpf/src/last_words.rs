//! The end of a JVM or a Node. One that dies at its own heap limit is gone within milliseconds, so the
//! agent could not read in time what it had counted.

use aya_ebpf::helpers::bpf_probe_read_user;
use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use oomwhy_common::{CounterAddresses, Field, LastWords, Tag};

use crate::kernel::boot_ns;
use crate::ring::Room;
use crate::task::Task;

/// By pid. The agent adds the processes.
#[map]
static HEAPS: HashMap<u32, CounterAddresses> = HashMap::with_max_entries(512, 0);

/// However a process ends, each of its other threads takes a SIGKILL, and comes here. The first one sends.
pub fn taking_sigkill() {
    let task = Task::current();
    let pid = task.0.read(Field::TaskTgid);
    let Some(addresses) = HEAPS.get_ptr(pid) else {
        return;
    };
    // SAFETY: the kernel frees no map entry while a program may be reading it.
    let addresses = unsafe { *addresses };
    if HEAPS.remove(pid).is_err() {
        return;
    }
    // SAFETY: the helper survives any address, and brings in no page.
    let counter = |address| unsafe { bpf_probe_read_user(address as *const u32) }.unwrap_or(0);
    let record = LastWords {
        tag: Tag::LAST_WORDS,
        pid,
        boot_ns: boot_ns(),
        anon_pages: task.rss().anon,
        status: (task.0.follow(Field::TaskSignal)).read(Field::SignalExitCode),
        padding: 0,
        counters: addresses.map(counter),
    };
    Room::DETAILS.send_detail(bytemuck::bytes_of(&record));
}
