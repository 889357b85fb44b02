//! Whose it was. The unit tests have every shape of path; these show one of each on a real kernel.

use super::paths::{CONTAINER, CONTAINER_ID, JOB, POD, POD_UID};
use super::scenarios;
use crate::checks::assert_json;
use crate::lab::Lab;

scenarios! {
    ray_actor_in_a_pod: Every,
    limit_of_all_pods: OneOfEach,
    slurm_step: OneOfEach,
    unit_without_its_own_memcg: V2,
    cgroup_too_deep_to_name: Every,
    agent_in_its_own_cgroup_namespace: Every + OwnAgent,
}

fn ray_actor_in_a_pod(lab: &mut Lab) {
    lab.cgroup(POD, "32M");
    lab.cgroup(&format!("{POD}/{CONTAINER}"), "max");
    lab.hog(&format!(
        "in={POD}/{CONTAINER} title=ray::ConsumerActor.run_behaviour take=all"
    ));
    assert_json!(lab.kill(), {
        "scope": { "level": "pod" },
        "victims": [{
            "comm": "ray::ConsumerAc",
            "cmdline": ["ray::ConsumerActor.run_behaviour", null],
            "workload": {
                "kubernetes": { "pod_uid": POD_UID, "qos_class": "Burstable" },
                "container": { "id": CONTAINER_ID, "runtime": "containerd" },
                "ray": { "actor_class": "ConsumerActor", "task": "ConsumerActor.run_behaviour" },
            },
        }],
    });
}

fn limit_of_all_pods(lab: &mut Lab) {
    let container = format!("kubepods/besteffort/pod{POD_UID}/{CONTAINER_ID}");
    lab.cgroup("kubepods", "32M");
    lab.cgroup(&container, "max");
    lab.hog(&format!("in={container} take=all"));
    assert_json!(lab.kill(), {
        "scope": { "level": "all_pods", "cgroup": "/kubepods" },
        "victims": [{ "workload": { "kubernetes": { "qos_class": "BestEffort" }, "container": { "id": CONTAINER_ID } } }],
    });
}

fn slurm_step(lab: &mut Lab) {
    let step = if lab.guest.is_v1() {
        "slurm/uid_1000/job_4217/step_0".into()
    } else {
        format!("{JOB}/step_0/user")
    };
    lab.cgroup(&step, "32M");
    lab.cgroup(&format!("{step}/task_1"), "max");
    lab.hog(&format!("in={step}/task_1 take=all"));
    assert_json!(lab.kill(), {
        "scope": { "level": "slurm_step" },
        "victims": [{ "workload": { "slurm": { "job_id": 4217, "step": "0", "task": 1 }, "systemd": null } }],
    });
}

/// The kernel's log names the slice, since memory accounting is off below it.
fn unit_without_its_own_memcg(lab: &mut Lab) {
    lab.cgroup("batch.slice", "32M");
    lab.sh("mkdir $CG/batch.slice/report.service");
    lab.hog("in=batch.slice/report.service take=all");
    assert_json!(lab.kill(), {
        "scope": { "level": "unit", "cgroup": "/batch.slice" },
        "victims": [{ "workload": { "systemd": { "unit": "report.service" } } }],
    });
}

fn cgroup_too_deep_to_name(lab: &mut Lab) {
    let deep = format!("{JOB}{}", "/d".repeat(30));
    lab.cgroup(JOB, "32M");
    lab.cgroup(&deep, "max");
    lab.hog(&format!("in={deep} take=all"));
    assert_json!(lab.kill()["victims"][0], {
        "cgroup": format!("/{JOB}{}", "/d".repeat(13)),
        "cgroup_truncated": true,
        "workload": { "slurm": { "job_id": 4217 } },
    });
}

fn agent_in_its_own_cgroup_namespace(lab: &mut Lab) {
    lab.cgroup("agent", "max");
    lab.cgroup("team/app", "32M");
    lab.start_agent(&format!("hog in=agent unshare=cgroup exec {}", Lab::TRACE));
    lab.hog("in=team/app take=all");
    assert_json!(lab.kill(), { "scope": { "cgroup": "/team/app" }, "victims": [{ "cgroup": "/team/app" }] });
    lab.stop_agent();
}
