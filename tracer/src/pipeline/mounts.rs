//! What only the table of mounts can add to an incident.

use std::time::Duration;

use crate::event::Constraint;
use crate::host::{self, Procfs};
use crate::incident::{Incident, Refused};
use crate::inspector::{self, tmpfs::ListMounts};

const WAIT: Duration = Duration::from_millis(100);

pub fn add_to(incident: &mut Incident, procfs: &Procfs) {
    name_full_tmpfs(incident, procfs);
    count_huge_pages(incident, procfs);
}

/// The probes know a tmpfs only by its size. The process is gone, but its parent may have the
/// same mounts.
fn name_full_tmpfs(incident: &mut Incident, procfs: &Procfs) -> Option<()> {
    let wait = incident.time_left(host::uptime()).min(WAIT);
    let Refused::FullTmpfs { size_bytes, path } = &mut incident.refusal.as_mut()?.reason else {
        return None;
    };
    let process = incident.victims.first()?;
    let parent = process.parent_pid?;
    let workload = process.facts.workload.as_ref();
    let is_contained = workload.is_some_and(|workload| workload.container.is_some());
    if is_contained && procfs.share_of(parent) != process.share() {
        return None;
    }
    let mut mounts = inspector::gather(wait, [(process.share(), ListMounts(parent))]).pop()?;
    // Docker gives /dev the size of /dev/shm, and nothing fills /dev.
    mounts.retain(|mount| mount.size_bytes == Some(*size_bytes) && mount.path != "/dev");
    if let [only] = &mounts[..] {
        path.get_or_insert_with(|| only.path.clone());
    }
    Some(())
}

/// Linux 6.12 can charge huge pages to a cgroup, and has no counter that shows them.
fn count_huge_pages(incident: &mut Incident, procfs: &Procfs) -> Option<()> {
    let memory = incident.memory.as_mut()?;
    let is_fresh = memory.age_ms.is_none() && incident.scope.constraint == Some(Constraint::Memcg);
    if !is_fresh || memory.huge_page_bytes.is_some() {
        return None;
    }
    let itemised = [
        memory.anon_bytes?,
        memory.file_bytes?,
        memory.shmem_bytes?,
        memory.kernel_bytes?,
        memory.socket_bytes.unwrap_or(0),
    ];
    let usage = incident.scope.usage_bytes?;
    let rest = itemised.into_iter().fold(usage, u64::saturating_sub);
    if rest > usage / 4 && procfs.charges_huge_pages() {
        memory.huge_page_bytes = Some(rest);
    }
    Some(())
}
