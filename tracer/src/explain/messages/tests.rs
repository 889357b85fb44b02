use super::*;
use crate::words::GIB;

fn read(text: &str) -> Vec<Event> {
    let mut messages = Messages::default();
    text.lines().for_each(|line| messages.push(line));
    messages.interrupt();
    let events: Vec<_> = messages.events().collect();
    assert!(events.is_empty() || Messages::ANCHORS.iter().any(|it| text.contains(it)));
    events
}

fn kill(text: &str) -> Kill {
    match read(text).as_slice() {
        [
            Event {
                body: Body::Kill(kill),
                ..
            },
        ] => (**kill).clone(),
        other => panic!("not one kill: {other:?}"),
    }
}

fn warning(text: &str) -> Warning {
    match read(text).as_slice() {
        [
            Event {
                body: Body::Warning(warning),
                ..
            },
        ] => (**warning).clone(),
        other => panic!("not one warning: {other:?}"),
    }
}

fn workload(kill: &Kill) -> Workload {
    kill.victims[0].workload.clone().unwrap()
}

#[test]
fn slurm_names_the_step_in_every_release() {
    for (message, step) in [
        (
            "oom_kill event in StepId=42.0. Some of the step tasks have been OOM Killed.",
            "0",
        ),
        (
            "oom-kill event(s) in StepId=42.batch cgroup. Some of your processes may",
            "batch",
        ),
        ("oom-kill event(s) in step 42.4294967294 cgroup.", "batch"),
    ] {
        let kill = kill(&format!("slurmstepd-n1: error: Detected 1 {message}"));
        let job = workload(&kill).slurm.unwrap();
        assert_eq!((job.job_id, job.step.as_deref()), (Some(42), Some(step)));
        assert_eq!(kill.killer.kind, KillerKind::Kernel);
    }
}

#[test]
fn slurms_own_kill_is_one_event_in_two_lines() {
    let kill = kill(
        "slurmstepd: error: StepId=7.1 exceeded memory limit (3000 > 2000), being killed\n\
         slurmstepd: error: Exceeded job memory limit",
    );
    assert_eq!(kill.killer.kind, KillerKind::Slurm);
    assert!(
        kill.situation
            .diagnosis
            .unwrap()
            .summary
            .contains("150% of its memory limit")
    );
}

#[test]
fn touching_the_limit_is_not_a_kill() {
    let found = warning("slurmstepd: error: Exceeded step memory limit at some point.");
    assert!(
        found
            .situation
            .diagnosis
            .unwrap()
            .summary
            .contains("proves no kill")
    );
    warning("slurmstepd: error: Exceeded job memory limit at some point.");
}

#[test]
fn rays_error_names_the_task() {
    let kill = kill(
        "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.\n\
         Task was killed due to the node running low on memory.\n\
         Memory on the node (IP: 192.0.2.1, ID: ab) where the task (task ID: cd, name=load, pid=31, \
         memory used=2.00GB) was running was 15.50GB / 16.00GB (0.96875), which exceeds",
    );
    assert_eq!(workload(&kill).ray.unwrap().task.as_deref(), Some("load"));
    assert_eq!(
        (kill.victims[0].ns_pid, kill.victims[0].rss_bytes),
        (Some(31), Some(2 * GIB))
    );
    assert_eq!(kill.situation.scope.limit_bytes, Some(16 * GIB));
}

#[test]
fn rays_newer_error_names_the_actor_further_down() {
    let kill = kill(
        "OutOfMemoryError: 1 worker(s) were killed due to the node running low on memory. Memory \
         on the node (IP: 192.0.2.1, ID: ab) was 1.00GB used / 2.00GB limit (0.5)\n\
         Object store memory usage: 0\n\
         Selected to kill: (Actor(66): job ID=01, task name=c-7:Consumer.__init__, required \
         resources={}, pid=43, actual memory used=0.71GB, worker ID=5c)",
    );
    assert_eq!(
        workload(&kill).ray.unwrap().actor_class.as_deref(),
        Some("Consumer")
    );
    assert_eq!(kill.situation.scope.usage_bytes, Some(GIB));
}

#[test]
fn rays_older_error_is_not_a_kill() {
    let found = warning(
        "ray.memory_monitor.RayOutOfMemoryError: More than 95% of the memory on node n1 is used \
         (7.75 / 8.0 GB). The top 10 memory consumers are:",
    );
    assert_eq!(found.situation.scope.limit_bytes, Some(8 * GIB));
}

#[test]
fn a_full_gpu_is_not_a_kill() {
    let found = warning("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB.");
    assert_eq!(found.kind, WarningKind::GpuMemory);
    assert!(
        found
            .situation
            .diagnosis
            .unwrap()
            .summary
            .contains("20 MiB. This is no OOM kill")
    );
}

#[test]
fn other_errors_are_left_alone() {
    assert_eq!(
        read("java.lang.OutOfMemoryError: Java heap space\nDetected 4 CPUs"),
        []
    );
}
