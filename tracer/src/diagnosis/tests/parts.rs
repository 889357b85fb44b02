//! Memory that is no process's heap, and failures without a kill.

use super::*;
use crate::event::{Cause, Memory, WarningKind};
use crate::incident::{Refusal, Refused};

fn made_of(change: impl FnOnce(&mut Memory)) -> Incident {
    let mut memory = Memory {
        anon_bytes: Some(100 * MIB),
        file_bytes: Some(0),
        shmem_bytes: Some(0),
        kernel_bytes: Some(MIB),
        slab_bytes: Some(MIB),
        ..Memory::default()
    };
    change(&mut memory);
    let mut incident = kill(vec![process(100, "app")]);
    (incident.memory, incident.process_anon_bytes) = (Some(memory), Some(100 * MIB));
    incident
}

#[test]
fn unwritten_cache_is_a_cause_only_of_a_kill() {
    let mut incident = made_of(|memory| {
        (memory.file_bytes, memory.dirty_bytes) = (Some(923 * MIB), Some(900 * MIB));
    });
    let found = diagnosed(incident.clone());
    assert_eq!(found.cause, Cause::DirtyCache);
    assert_eq!(
        found.advice[1].command.as_deref(),
        Some("sysctl vm.dirty_bytes=268435456")
    );
    incident.kind = Kind::NearLimit;
    assert_eq!(diagnosed(incident).cause, Cause::Unknown);
}

#[test]
fn huge_pages_and_zswap_are_not_called_pipes() {
    let huge = diagnosed(made_of(|memory| memory.huge_page_bytes = Some(920 * MIB)));
    assert_eq!(
        (&huge.cause, huge.on("unaccounted")),
        (&Cause::HugePages, String::new())
    );

    let mut compressed = made_of(|memory| memory.kernel_bytes = Some(924 * MIB));
    compressed.scope.swap_usage_bytes = Some(3 * GIB);
    diagnosed(compressed.clone()).assert_says("kernel_memory", "compressed swap if zswap is on");
    compressed.background.uses_zswap = true;
    let found = diagnosed(compressed);
    found.assert_says("grew", "3.0 GiB had gone to zswap");
    assert!(!format!("{found:?}").contains("pipe"));
}

#[test]
fn a_full_dev_shm_is_enlarged_in_its_owners_words() {
    let id = "a".repeat(64);
    for (cgroup, name, value) in [
        (format!("/docker/{id}"), "--shm-size=", "256m"),
        (
            format!("/kubepods/pod0e6b0a51-5d1c-4a9b-8e55-0c1d2e3f4a5b/{id}"),
            "sizeLimit",
            "256Mi",
        ),
        ("/app".into(), "size", "256M"),
    ] {
        let mut incident = kill_in(&cgroup, vec![process(100, "python")]);
        incident.kind = Kind::Failure(WarningKind::ShmFull);
        incident.refusal = Some(Refusal {
            reason: Refused::FullTmpfs {
                size_bytes: 64 * MIB,
                path: Some("/dev/shm".into()),
            },
            status: libc::SIGBUS,
        });
        let found = diagnosed(incident);
        assert_eq!(
            found.summary,
            "python (pid 100) died of SIGBUS after /dev/shm filled up at 64 MiB."
        );
        let setting = &found.advice[0].settings[0];
        assert_eq!((&*setting.name, &*setting.value), (name, value));
    }
}
