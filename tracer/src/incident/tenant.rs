//! What one tenant may know of an incident. Each function here lists what to keep, so a new field
//! is private until it is added.

use super::{Incident, Process};
use crate::event::{self, Allocations, Level, Memory, SharedMemory, Site};

/// The name of the one consumer that stands for all other tenants' processes.
const ANOTHER_WORKLOAD: &str = "another workload";

impl Incident {
    /// The incident with only the processes that are the tenant's own. The memory of the others
    /// stays, as one nameless consumer. It has no diagnosis, which could name them: diagnose it again.
    pub fn as_seen_by(&self, is_own: impl Fn(&Process) -> bool) -> Self {
        let own = |processes: &[Process]| -> Vec<_> {
            processes
                .iter()
                .filter(|process| is_own(process))
                .cloned()
                .collect()
        };
        let victims = own(&self.victims);
        let has_only_own_victims = victims.len() == self.victims.len();
        let others: Vec<_> = self
            .consumers
            .iter()
            .filter(|process| !is_own(process))
            .collect();
        let is_shared = !others.is_empty()
            || matches!(
                self.scope.level,
                None | Some(Level::Node | Level::AllPods | Level::Numa)
            );
        let owner = victims.first().and_then(|victim| victim.facts.uid);
        let is_own_pid = |pid: Option<u32>| {
            pid.is_some()
                && self
                    .processes()
                    .any(|process| process.facts.pid == pid && is_own(process))
        };
        let mut seen = Self {
            origin: self.origin.clone(),
            is_recovered: self.is_recovered,
            uptime: self.uptime,
            scope: self.scope.clone(),
            cgroup_id: self.cgroup_id,
            workload: self.workload.clone(),
            pod: self.pod.clone(),
            container: self.container.clone(),
            job: self.job.clone(),
            job_limits: self.job_limits,
            victims,
            victims_omitted: if has_only_own_victims {
                self.victims_omitted
            } else {
                0
            },
            trigger: self.trigger.clone().filter(&is_own),
            sender: match &self.sender {
                Some(sender) if !is_own(sender) => outside_sender(sender, owner),
                own => own.clone(),
            },
            threshold_bytes: self.threshold_bytes,
            consumers: own(&self.consumers),
            process_anon_bytes: self.process_anon_bytes,
            memory: self.memory.as_ref().map(|memory| split(memory, is_shared)),
            node: self.node.clone(),
            timeline: self.timeline.clone(),
            background: self.background.clone(),
            refusal: self.refusal.clone(),
            own_limit: (self.own_limit.clone()).filter(|own| is_own_pid(Some(own.pid))),
            allocations: self
                .allocations
                .as_ref()
                .and_then(|all| own_allocations(all, is_own_pid)),
            contents: (self.contents.clone()).filter(|contents| is_own_pid(contents.pid)),
            ..Self::new(self.kind.clone(), self.source.clone())
        };
        if !others.is_empty() {
            seen.consumers.push(as_one(&others));
            seen.sort_consumers();
        }
        seen
    }
}

/// The scheduler, the runtime or the tenant's own login may be named, but no more than that.
fn outside_sender(sender: &Process, owner: Option<u32>) -> Option<Process> {
    let facts = &sender.facts;
    // In a container, a uid says nothing of whose a process is.
    let is_contained = (facts.workload.as_ref())
        .is_some_and(|workload| workload.kubernetes.is_some() || workload.container.is_some());
    if is_contained || ![Some(0), owner].contains(&facts.uid) {
        return None;
    }
    let facts = event::Process {
        pid: facts.pid,
        tid: facts.tid,
        ns_pid: facts.ns_pid,
        comm: facts.comm.clone(),
        uid: facts.uid,
        cgroup: facts.cgroup.clone(),
        cgroup_truncated: facts.cgroup_truncated,
        anon_rss_bytes: facts.anon_rss_bytes,
        file_rss_bytes: facts.file_rss_bytes,
        shmem_rss_bytes: facts.shmem_rss_bytes,
        swap_bytes: facts.swap_bytes,
        oom_score_adj: facts.oom_score_adj,
        age_ms: facts.age_ms,
        workload: facts.workload.clone(),
        ..event::Process::default()
    };
    Some(facts.into())
}

fn as_one(others: &[&Process]) -> Process {
    let sum = |part: fn(&event::Process) -> Option<u64>| {
        let sizes = others.iter().filter_map(|process| part(&process.facts));
        sizes.reduce(u64::saturating_add)
    };
    let facts = event::Process {
        comm: Some(ANOTHER_WORKLOAD.into()),
        anon_rss_bytes: sum(|facts| facts.anon_rss_bytes),
        rss_bytes: sum(|facts| facts.rss_bytes),
        ..event::Process::default()
    };
    facts.into()
}

/// Under a limit that tenants share, a file may be anyone's.
fn split(memory: &Memory, is_shared: bool) -> Memory {
    Memory {
        anon_bytes: memory.anon_bytes,
        file_bytes: memory.file_bytes,
        shmem_bytes: memory.shmem_bytes,
        kernel_bytes: memory.kernel_bytes,
        socket_bytes: memory.socket_bytes,
        slab_bytes: memory.slab_bytes,
        page_tables_bytes: memory.page_tables_bytes,
        kernel_stack_bytes: memory.kernel_stack_bytes,
        dirty_bytes: memory.dirty_bytes,
        huge_page_bytes: memory.huge_page_bytes,
        swap_bytes: memory.swap_bytes,
        files: if is_shared {
            Vec::new()
        } else {
            memory.files.clone()
        },
        age_ms: memory.age_ms,
    }
}

fn own_allocations(all: &Allocations, is_own: impl Fn(Option<u32>) -> bool) -> Option<Allocations> {
    let own_sites = |sites: &[Site]| -> Vec<Site> {
        let own = sites.iter().filter(|site| is_own(site.pid));
        own.cloned().collect()
    };
    let shared = all.shared_memory.as_ref().map(|shared| SharedMemory {
        sampled_bytes: shared.sampled_bytes,
        sites: own_sites(&shared.sites),
    });
    let own = Allocations {
        sampled_bytes: all.sampled_bytes,
        sites: own_sites(&all.sites),
        last: all.last.clone().filter(|last| is_own(last.pid)),
        shared_memory: shared.filter(|shared| !shared.sites.is_empty()),
    };
    (!own.sites.is_empty() || own.last.is_some() || own.shared_memory.is_some()).then_some(own)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::event::{KillerKind, Source};
    use crate::incident::Kind;

    #[test]
    fn no_tenant_sees_the_frames_of_another() {
        let site =
            |pid: u32, name| json!({ "bytes": 1, "pid": pid, "frames": [{ "function": name }] });
        let all = json!({
            "sampled_bytes": 3,
            "sites": [site(1, "own_heap"), site(2, "their_heap"), { "bytes": 1, "frames": [{ "function": "their_unknown" }] }],
            "last": site(2, "their_last"),
            "shared_memory": { "sampled_bytes": 2, "sites": [site(2, "their_file"), site(1, "own_file")] },
        });
        let process = |pid| {
            event::Process {
                pid: Some(pid),
                ..event::Process::default()
            }
            .into()
        };
        let mut incident = Incident::new(Kind::Kill(KillerKind::Kernel), Source::Ebpf);
        incident.consumers = vec![process(1), process(2), process(3)];
        incident.allocations = serde_json::from_value(all).unwrap();
        let seen_by = |pid| {
            incident
                .as_seen_by(|process| process.facts.pid == Some(pid))
                .allocations
        };

        let seen = json!(seen_by(1)).to_string();
        assert!(
            seen.contains("own_heap") && seen.contains("own_file"),
            "{seen}"
        );
        assert!(!seen.contains("their"), "{seen}");
        assert_eq!(seen_by(3), None);
    }
}
