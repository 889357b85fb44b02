use proptest::prelude::*;
use serde_json::{Value, json};

use super::Platforms;
use super::place::Place;
use crate::event::{Level, Source, Workload};
use crate::incident::{CommandLine, Incident, Kind, Process};

const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const NODE_ID: &str = "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210";
const UID: &str = "5d1e0c52-8f3a-4b7e-9c01-2a6b4d8e7f90";

fn parse(template: &str) -> Place {
    let path = template
        .replace("U_ID", &UID.replace('-', "_"))
        .replace("UID", UID)
        .replace("NODE_ID", NODE_ID)
        .replace("ID", ID);
    Platforms::default().place(&path)
}

#[track_caller]
fn check(template: &str, level: &str, workload: &Value) {
    let place = parse(template);
    assert_eq!(&json!(place.workload), workload, "{template}");
    assert_eq!(
        place.level.unwrap_or(Level::Cgroup).as_str(),
        level,
        "{template}"
    );
}

fn workload_of(process: Process) -> Option<Workload> {
    let mut incident = Incident::new(Kind::NearLimit, Source::Sampler);
    incident.consumers.push(process);
    Platforms::default().attribute(&mut incident);
    incident.consumers.remove(0).facts.workload
}

fn pod(qos: &str) -> Value {
    json!({ "pod_uid": UID, "qos_class": qos })
}

#[test]
fn containers_in_pods() {
    let burstable = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_ID.slice";
    for (path, qos, runtime) in [
        ("/kubepods/podUID/ID", "Guaranteed", None),
        ("/kubepods/burstable/podUID/ID", "Burstable", None),
        (
            "/kubepods/besteffort/podUID/crio-ID",
            "BestEffort",
            Some("cri-o"),
        ),
        (
            "/kubepods.slice/kubepods-podU_ID.slice/docker-ID.scope",
            "Guaranteed",
            Some("docker"),
        ),
        (
            &format!("{burstable}/cri-containerd-ID.scope"),
            "Burstable",
            Some("containerd"),
        ),
        (
            &format!("{burstable}/crio-ID.scope/container"),
            "Burstable",
            Some("cri-o"),
        ),
        (
            "/system.slice/containerd.service/kubepods-besteffort-podU_ID.slice:cri-containerd:ID",
            "BestEffort",
            Some("containerd"),
        ),
        (
            "/system.slice/docker-NODE_ID.scope/kubelet.slice/kubelet-kubepods.slice/\
             kubelet-kubepods-burstable.slice/kubelet-kubepods-burstable-podU_ID.slice/\
             cri-containerd-ID.scope",
            "Burstable",
            Some("containerd"),
        ),
        (
            "/docker/NODE_ID/kubepods/burstable/podUID/ID",
            "Burstable",
            None,
        ),
        (
            "/kubepods/pod00-11/NODE_ID/kubelet/kubepods/podUID/ID",
            "Guaranteed",
            None,
        ),
    ] {
        let container = match runtime {
            Some(runtime) => json!({ "id": ID, "runtime": runtime }),
            None => json!({ "id": ID }),
        };
        check(
            path,
            "container",
            &json!({ "kubernetes": pod(qos), "container": container }),
        );
    }
}

#[test]
fn pods_and_what_is_above_them() {
    let guaranteed = json!({ "kubernetes": pod("Guaranteed") });
    check("/kubepods/podUID", "pod", &guaranteed);
    check("/docker/NODE_ID/kubepods/podUID", "pod", &guaranteed);
    check("/kubepods.slice/kubepods-podU_ID.slice", "pod", &guaranteed);
    check(
        "/kubepods.slice/kubepods-podU_ID.slice/crio-conmon-ID.scope",
        "cgroup",
        &guaranteed,
    );
    for path in [
        "/kubepods",
        "/kubepods/burstable",
        "/kubepods.slice",
        "/kubepods.slice/kubepods-besteffort.slice",
        "/kubelet.slice/kubelet-kubepods.slice",
    ] {
        check(path, "all_pods", &json!({}));
    }
}

#[test]
fn a_static_pod_has_a_hash_for_a_uid() {
    let place = parse("/kubepods/burstable/pod0123456789abcdef0123456789abcdef/ID");
    assert_eq!(place.workload.kubernetes.unwrap().pod_uid, ID[..32]);
}

#[test]
fn containers_without_pods() {
    for (path, runtime) in [
        ("/docker/ID", "docker"),
        ("/system.slice/docker-ID.scope", "docker"),
        ("/machine.slice/libpod-ID.scope/container", "podman"),
        ("/libpod_parent/libpod-ID", "podman"),
        (
            "/user.slice/user-7.slice/user@7.service/user.slice/libpod-ID.scope",
            "podman",
        ),
    ] {
        check(
            path,
            "container",
            &json!({ "container": { "id": ID, "runtime": runtime } }),
        );
    }
    assert_eq!(
        parse("/machine.slice/libpod-conmon-ID.scope")
            .workload
            .container,
        None
    );
    assert_eq!(parse("/docker/ID/system.slice/app.service").level, None);
}

#[test]
fn slurm_jobs() {
    let v2 = "/system.slice/node1_slurmstepd.scope";
    for (path, level, slurm) in [
        (
            "/slurm/uid_7/job_42",
            "slurm_job",
            json!({ "job_id": 42, "uid": 7 }),
        ),
        (
            "/slurm_node1/uid_7/job_42/step_0/task_3",
            "slurm_step",
            json!({ "job_id": 42, "uid": 7, "step": "0", "task": 3 }),
        ),
        (
            "/system.slice/slurmstepd.scope/job_42",
            "slurm_job",
            json!({ "job_id": 42 }),
        ),
        (
            &format!("{v2}/job_42/step_batch/user"),
            "slurm_step",
            json!({ "job_id": 42, "step": "batch" }),
        ),
        (
            &format!("{v2}/job_42/step_0+1/slurm"),
            "cgroup",
            json!({ "job_id": 42, "step": "0+1" }),
        ),
        (
            &format!("{v2}/job_42/step_extern/user/task_special"),
            "slurm_step",
            json!({ "job_id": 42, "step": "extern" }),
        ),
        (
            "/hpc.slice/slurmstepd.scope/sEKNKTV3WPV500/step_1/user/task_0",
            "slurm_step",
            json!({ "sluid": "sEKNKTV3WPV500", "step": "1", "task": 0 }),
        ),
    ] {
        check(path, level, &json!({ "slurm": slurm }));
    }
}

#[test]
fn a_job_cannot_pose_as_another() {
    let inner = "/slurm/uid_7/job_42/step_0/task_0/slurm/uid_8/job_43";
    assert_eq!(parse(inner).workload.slurm.unwrap().job_id, Some(42));
    assert_eq!(parse(inner).level, None);
    let own = "/user.slice/user-7.slice/user@7.service/slurmstepd.scope/job_43";
    assert_eq!(parse(own).workload.slurm, None);
}

#[test]
fn units() {
    let unit = |name: &str| json!({ "systemd": { "unit": name } });
    check(
        "/system.slice/nginx.service",
        "unit",
        &unit("nginx.service"),
    );
    check(
        "/system.slice/a.service/b.service",
        "cgroup",
        &unit("a.service"),
    );
    check(
        "/system.slice/slurmstepd.scope/system",
        "cgroup",
        &unit("slurmstepd.scope"),
    );
    check("/user.slice/user-7.slice", "unit", &unit("user-7.slice"));
    check(
        "/user.slice/user-7.slice/session-2.scope",
        "unit",
        &unit("session-2.scope"),
    );
    check(
        "/user.slice/user-7.slice/user@7.service",
        "unit",
        &unit("user@7.service"),
    );
    check(
        "/user.slice/user-7.slice/user@7.service/app.slice/build.scope",
        "unit",
        &json!({ "systemd": { "unit": "build.scope", "manager_uid": 7 } }),
    );
    for path in ["/", "", "/app", "/app/x.service", "/podcast"] {
        check(path, "cgroup", &json!({}));
    }
}

#[test]
fn ray_titles() {
    let titled = |title: &str| Process {
        command_line: CommandLine::parse(format!("{title}\0\0\0\0").as_bytes(), false),
        ..Process::default()
    };
    let named = |comm: &str| {
        Process::from(crate::event::Process {
            comm: Some(comm.into()),
            ..Default::default()
        })
    };
    for (process, ray) in [
        (
            titled("ray::A.run"),
            json!({ "title": "A.run", "actor_class": "A", "task": "A.run" }),
        ),
        (titled("ray::A"), json!({ "title": "A" })),
        (titled("ray::load-v1.2"), json!({ "title": "load-v1.2" })),
        (
            titled("ray::IDLE"),
            json!({ "title": "IDLE", "component": "IDLE" }),
        ),
        (
            titled("ray::SPILL_SpillWorker"),
            json!({ "title": "SPILL_SpillWorker", "component": "SPILL_SpillWorker" }),
        ),
        (named("ray::ConsumerAc"), json!({ "title": "ConsumerAc" })),
        (
            named("ray::Trainer.fi"),
            json!({ "title": "Trainer.fi", "actor_class": "Trainer" }),
        ),
        (titled("python"), Value::Null),
    ] {
        assert_eq!(
            json!(workload_of(process).and_then(|workload| workload.ray)),
            ray
        );
    }
}

#[test]
fn layers_stack() {
    let mut process = Process {
        command_line: CommandLine::parse(b"ray::A.run\0", false),
        ..Process::default()
    };
    process.facts.cgroup = Some(format!("/slurm/uid_7/job_42/step_0/libpod-{ID}"));
    let workload = workload_of(process).unwrap();
    assert!(workload.ray.is_some() && workload.container.is_some() && workload.slurm.is_some());
}

const FRAGMENTS: &str = "(/|kubepods|-pod|pod|-burstable|\\.slice|\\.scope|\\.service|:|-|_|docker|crio\
    |slurm|slurmstepd|job_|step_|task_|uid_|user|@|[0-9a-f]{1,9}|é|\\PC){0,24}";

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn every_id_comes_from_the_path(path in FRAGMENTS) {
        crate::fuzz::cgroup_path(path.as_bytes());
    }

    #[test]
    fn nothing_below_a_task_changes_its_job(below in FRAGMENTS) {
        let task = "/system.slice/slurmstepd.scope/job_42/step_0/user/task_1";
        let job = Platforms::default().place(&format!("{task}/{below}")).workload.slurm;
        prop_assert_eq!(job, Platforms::default().place(task).workload.slurm);
    }
}
