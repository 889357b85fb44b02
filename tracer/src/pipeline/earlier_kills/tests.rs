use serde_json::{Value, json};

use super::*;
use crate::event::{Body, KillerKind, Source};
use crate::incident::{CmdlinePolicy, CommandLine, Process};

fn kill_of(workload: &Value, level: &str, cgroup: &str, hour: i64, limit: u64) -> Incident {
    let mut incident = Incident::new(Kind::Kill(KillerKind::Kernel), Source::Ebpf);
    incident.origin.time = Timestamp::from_second(3600 * hour).ok();
    let scope =
        json!({ "constraint": "memcg", "level": level, "cgroup": cgroup, "limit_bytes": limit });
    incident.scope = serde_json::from_value(scope).unwrap();
    let mut victim = Process::default();
    victim.facts.workload = serde_json::from_value(workload.clone()).unwrap();
    incident.victims.push(victim);
    incident
}

fn before(memory: &KillsByWorkload, mut incident: Incident) -> Option<EarlierKills> {
    memory.add_to(&mut incident);
    incident.background.earlier_kills
}

fn kill(memory: &KillsByWorkload, cgroup: &str, hour: i64, limit: u64) -> Option<EarlierKills> {
    before(memory, kill_of(&Value::Null, "cgroup", cgroup, hour, limit))
}

fn job(id: u64, uid: u32, name: &str, script: &str, limit: u64) -> Incident {
    let workload = json!({ "slurm": { "job_id": id, "uid": uid, "job_name": name } });
    let mut incident = kill_of(&workload, "slurm_job", &format!("/job_{id}"), 1, limit);
    let line = format!("python3\0{script}\0");
    incident.victims[0].command_line = CommandLine::parse(line.as_bytes(), false);
    incident
}

#[test]
fn a_raise_is_remembered_through_a_crash_loop() {
    let memory = &KillsByWorkload::default();
    assert_eq!(kill(memory, "/a", 0, 100), None);
    assert_eq!(kill(memory, "/b", 1, 50), None);
    assert_eq!(kill(memory, "/a", 1, 100).unwrap().before_raise, None);
    for hour in 2..9 {
        let earlier = kill(memory, "/a", hour.into(), 200).unwrap();
        assert_eq!(earlier.count, hour);
        assert_eq!(earlier.since_first, Duration::from_hours(hour.into()));
        assert_eq!(earlier.before_raise.unwrap().limit_bytes, 100);
    }
    assert_eq!(kill(memory, "/a", 9, 150).unwrap().before_raise, None);
    assert_eq!(kill(memory, "/a", 1000, 300), None);
}

#[test]
fn a_job_that_is_submitted_again_is_the_same_workload() {
    let memory = &KillsByWorkload::default();
    before(memory, job(1, 1000, "wrap", "fit.py", 100));
    assert_eq!(before(memory, job(2, 1001, "wrap", "fit.py", 200)), None);
    assert_eq!(before(memory, job(3, 1000, "wrap", "plot.py", 200)), None);
    let earlier = before(memory, job(4, 1000, "wrap", "fit.py", 200)).unwrap();
    assert_eq!(earlier.before_raise.unwrap().limit_bytes, 100);
}

#[test]
fn a_container_that_is_made_again_is_the_same_workload() {
    let memory = &KillsByWorkload::default();
    let killed = |id: &str, owner: Option<u32>| {
        let workload = json!({ "container": { "id": id, "name": "db", "owner_uid": owner } });
        before(memory, kill_of(&workload, "container", id, 1, 100))
    };
    assert_eq!(killed("a", None), None);
    assert_eq!(killed("b", Some(1000)), None);
    assert_eq!(killed("c", None).unwrap().count, 1);
}

#[test]
fn kills_from_the_history_count_in_any_order() {
    let memory = &KillsByWorkload::default();
    for (minute, limit) in [(2, 200), (1, 100)] {
        let Body::Kill(stored) = job(1, 7, "fit", "fit.py", limit)
            .publish(CmdlinePolicy::Masked)
            .body
        else {
            unreachable!()
        };
        memory.recall(Timestamp::from_second(60 * minute).unwrap(), &stored);
    }
    let earlier = before(memory, job(2, 7, "fit", "fit.py", 300)).unwrap();
    assert_eq!(
        (earlier.count, earlier.since_first),
        (2, Duration::from_mins(59))
    );
    assert_eq!(earlier.before_raise.unwrap().limit_bytes, 200);
}

#[test]
fn one_tenant_pushes_out_only_its_own() {
    let memory = &KillsByWorkload::default();
    before(memory, job(0, 1000, "fit", "fit.py", 100));
    let flooding = |id| job(id, 1001, &id.to_string(), "fit.py", 100);
    for id in 1..2 * MAX_WORKLOADS as u64 {
        before(memory, flooding(id));
    }
    assert_eq!(memory.0.lock().len(), MAX_WORKLOADS);
    assert!(before(memory, job(0, 1000, "fit", "fit.py", 100)).is_some());
    assert_eq!(before(memory, flooding(1)), None);
}
