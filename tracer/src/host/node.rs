//! What the node's memory holds besides processes, from /proc.

use super::kernel_file::KeyValues;
use super::page_bytes;
use super::procfs::Procfs;
use crate::incident::NodeState;

impl Procfs {
    /// Adds what the kernel's report lacks, or all of it where there was no report to read. None of
    /// these figures changes much with a kill.
    pub fn complete_node_state(&self, node: &mut NodeState) {
        let release = || Some(self.read("sys/kernel/osrelease")?.trim().to_owned());
        node.kernel_release = node.kernel_release.take().or_else(release);
        if let Some(text) = self.read("spl/kstat/zfs/arcstats") {
            node.has_zfs = true;
            node.arc_bytes = arc_bytes(&text);
        }
        let text = self.read("meminfo").unwrap_or_default();
        let meminfo = KeyValues(&text);
        let unused = || {
            meminfo
                .number("HugePages_Free")?
                .checked_mul(meminfo.kib("Hugepagesize")?)
        };
        node.unused_huge_page_bytes = node.unused_huge_page_bytes.or_else(unused);
        // Reading the list of caches takes a lock of the allocator's, so it must be worth it.
        let is_slab_large =
            meminfo.kib("SUnreclaim") > meminfo.kib("MemTotal").map(|total| total / 10);
        if is_slab_large && node.largest_slab.is_none() {
            node.largest_slab = self.read("slabinfo").as_deref().and_then(largest_slab);
        }
    }
}

/// `size 4 17179869184`, in which 4 is the type of the figure.
fn arc_bytes(arcstats: &str) -> Option<u64> {
    let row = arcstats
        .lines()
        .find_map(|line| line.strip_prefix("size "))?;
    row.split_whitespace().next_back()?.parse().ok()
}

/// Each row has a name, four figures, the pages of a slab, and last but one the number of slabs.
fn largest_slab(slabinfo: &str) -> Option<(String, u64)> {
    let caches = slabinfo.lines().filter_map(|line| {
        let words: Vec<_> = line.split_whitespace().collect();
        let [name, _, _, _, _, pages, .., slabs, _] = words[..] else {
            return None;
        };
        let pages = pages
            .parse::<u64>()
            .ok()?
            .checked_mul(slabs.parse().ok()?)?;
        Some((name, pages.checked_mul(page_bytes())?))
    });
    let (name, bytes) = caches.max_by_key(|&(_, bytes)| bytes)?;
    Some((name.into(), bytes))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn proc_names_what_fills_a_node() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("spl/kstat/zfs")).unwrap();
        for (name, text) in [
            (
                "spl/kstat/zfs/arcstats",
                "name type data\nc_max 4 9000\nsize   4    8000\nhdr_size 4 1\n",
            ),
            (
                "meminfo",
                "MemTotal: 1000 kB\nSUnreclaim: 600 kB\nHugePages_Free: 3\nHugepagesize: 2048 kB\n",
            ),
            (
                "slabinfo",
                "slabinfo - version: 2.1\n\
                 dentry 90 90 192 21 1 : tunables 0 0 0 : slabdata 50 50 0\n\
                 kmalloc-2k 16 16 2048 16 8 : tunables 0 0 0 : slabdata 10 10 0\n",
            ),
        ] {
            fs::write(root.path().join(name), text).unwrap();
        }
        let mut node = NodeState::default();
        Procfs::at(root.path()).complete_node_state(&mut node);
        assert_eq!(
            (node.arc_bytes, node.unused_huge_page_bytes),
            (Some(8000), Some(6 << 20))
        );
        assert_eq!(
            node.largest_slab,
            Some(("kmalloc-2k".into(), 80 * page_bytes()))
        );
    }
}
