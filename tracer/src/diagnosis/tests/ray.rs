use super::*;
use crate::event::{Cause, Memory};
use crate::incident::RayNode;

const JOB: &str = "/system.slice/slurmstepd.scope/job_7";

fn worker(mebibytes: u64, title: &str) -> Process {
    let node = RayNode {
        cpus: Some(8),
        memory_bytes: Some(6 * GIB),
        object_store_bytes: Some(2 * GIB),
        id: None,
    };
    let mut worker = process(mebibytes, &format!("ray::{title}"));
    worker.ray_node = Some(node.into());
    worker.facts.shmem_rss_bytes = Some(200 * MIB);
    worker
}

#[test]
fn annotations_admit_only_as_many_as_fit() {
    let mut incident = kill(vec![worker(200, "Reader.read"); 4]);
    incident.memory = Some(Memory {
        shmem_bytes: Some(200 * MIB),
        ..Memory::default()
    });
    let found = diagnosed(incident);
    assert_eq!(found.cause, Cause::TooManyWorkers);
    found.assert_says(
        "fewer_workers",
        "at most 3 of them at a time: declare memory=2048*2**20 or num_cpus=3",
    );
    found.assert_says(
        "ray_consumers",
        "Reader 800 MiB in 4; the object store and other shared memory 200 MiB, counted once",
    );
}

#[test]
fn a_monitors_victim_need_not_be_the_cause() {
    let mut incident = kill(vec![worker(50, "Small.run"), worker(850, "Large.run")]);
    (incident.kind, incident.threshold_bytes) = (Kind::Kill(KillerKind::Ray), Some(GIB / 100 * 95));
    let found = diagnosed(incident);
    assert!(
        found
            .summary
            .contains("passed Ray's threshold, 95% of its 1.0 GiB limit"),
        "{}",
        found.summary
    );
    found.assert_says("bystander", "was not the cause: Large");
    found.assert_says("ray_annotations", "enforce nothing");
    assert_eq!(found.on("ray_autoscaler"), "");
}

#[test]
fn under_slurm_ray_must_be_told_its_size() {
    let mut incident = kill_in(JOB, vec![worker(900, "Large.run")]);
    diagnosed(incident.clone()).assert_says("ray_under_slurm", "counts on 8.0 GiB");
    incident.scope.limit_bytes = Some(8 * GIB);
    assert_eq!(diagnosed(incident).on("ray_under_slurm"), "");
}

#[test]
fn rays_own_processes_take_others_along() {
    let of = |name| diagnosed(kill(vec![process(900, name)]));
    of("gcs_server").assert_says("ray_component", "the whole Ray cluster");
    of("ray::IDLE").assert_says("ray_component", "no task fails");
}
