//! The machine's pages and NUMA nodes, and the agent's own heap.

use super::kernel_file::{KeyValues, read};

/// The RAM of some NUMA nodes together.
pub fn numa_bytes(nodes: &[u32]) -> Option<u64> {
    let total = |node: &u32| {
        let text = read(format!("/sys/devices/system/node/node{node}/meminfo").as_ref())?;
        KeyValues(text.split_once("MemTotal:")?.1).first_kib()
    };
    nodes.iter().map(total).sum()
}

pub fn page_bytes() -> u64 {
    rustix::param::page_size() as u64
}

/// glibc keeps what was freed unless it is told: after reading BTF, some 50 MB.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks the allocator itself.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// A huge page would make a small heap or stack take 2 MiB, or more. Child processes inherit this.
pub fn refuse_huge_pages() {
    if let Err(error) = rustix::thread::disable_transparent_huge_pages(true) {
        log::debug!("can't turn off transparent huge pages: {error}");
    }
}
