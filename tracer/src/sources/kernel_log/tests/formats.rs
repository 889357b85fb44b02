//! What each kernel's report says.

use super::*;
use crate::event::{Constraint, Memory};
use crate::format::{GIB, MIB};
use crate::incident::Kind;

const KIB: u64 = 1 << 10;

#[test]
fn a_global_kill_on_2_6_32() {
    let kill = kill(&fixture("written-2.6.32-global"));
    let victim = &kill.victims[0].facts;
    assert_eq!((victim.tid, victim.uid), (Some(520), Some(26)));
    assert_eq!(victim.anon_rss_bytes, Some(955_000 * KIB));
    assert_eq!(kill.trigger.unwrap().facts.pid, Some(410));
    assert_eq!(kill.scope.constraint, Some(Constraint::Global));
    assert_eq!(kill.scope.limit_bytes, Some(1000 * MIB));
    assert_eq!(kill.scope.swap_usage_bytes, Some(100 * MIB));
    assert_eq!(kill.memory.unwrap().anon_bytes, Some(240_000 * 4 * KIB));
    assert_eq!(kill.consumers[0].facts.rss_bytes, Some(239_000 * 4 * KIB));
    assert_eq!(kill.process_anon_bytes, None);
}

#[test]
fn a_child_dies_for_its_parent_on_3_10_with_64_kib_pages() {
    let kill = kill(&fixture("written-3.10-child"));
    assert_eq!(pids(std::slice::from_ref(&kill)), [[7002]]);
    assert_eq!(kill.victims[0].facts.comm.as_deref(), Some("run:[1:(a)]"));
    assert_eq!(kill.scope.cgroup.as_deref(), Some("/slurm/uid_1000/job_77"));
    assert_eq!(
        (kill.scope.limit_bytes, kill.scope.swap_limit_bytes),
        (Some(GIB), Some(GIB))
    );
    assert_eq!(kill.consumers[0].facts.rss_bytes, Some(15_000 * 64 * KIB));
    let split = Memory {
        anon_bytes: Some(1011 * MIB),
        file_bytes: Some(MIB),
        shmem_bytes: Some(8 * MIB),
        kernel_bytes: Some(4 * MIB),
        ..Memory::default()
    };
    assert_eq!(kill.memory, Some(split));
}

#[test]
fn a_policy_kill_has_its_nodes_and_not_the_machines_split() {
    let kill = kill(&fixture("written-4.18-mempolicy"));
    assert_eq!(kill.scope.constraint, Some(Constraint::Mempolicy));
    assert_eq!(kill.scope.numa_nodes, Some(vec![1, 2]));
    assert_eq!(kill.scope.limit_bytes, Some(4_048_000 * KIB));
    assert_eq!(kill.scope.node_total_bytes, Some(130_000 * 64 * KIB));
    assert_eq!(
        (kill.memory, kill.victims[0].facts.uid),
        (None, Some(1_001_240_000))
    );
}

#[test]
fn one_line_is_enough() {
    for (line, constraint) in [
        (
            "Out of memory: Killed process 7 (a) b) total-vm:8kB, anon-rss:4kB",
            None,
        ),
        (
            "Out of memory (oom_kill_allocating_task): Killed process 7 (a) b)",
            None,
        ),
        (
            "Out of memory: kill process 7 (a) b) score 12 or a child",
            None,
        ),
        (
            "Killed process 7 (a) b) vsz:8kB, anon-rss:4kB, file-rss:0kB",
            None,
        ),
        (
            "oom_reaper: reaped process 7 (a) b), now anon-rss:0kB",
            None,
        ),
        (
            "3m  Warning  OOMKilling  node/n1  Memory cgroup out of memory: Killed process 7 (a) b)",
            Some(Constraint::Memcg),
        ),
        (
            "oom-kill:,cpuset=x,oom_memcg=/x,task_memcg=/x,task=a) b,pid=7,uid=0",
            Some(Constraint::Memcg),
        ),
    ] {
        let kill = kill(line);
        let victim = &kill.victims[0].facts;
        assert_eq!(
            (victim.tid, victim.comm.as_deref()),
            (Some(7), Some("a) b")),
            "{line}"
        );
        assert_eq!(kill.scope.constraint, constraint, "{line}");
        assert_ne!(victim.anon_rss_bytes, Some(0), "{line}");
    }
}

#[test]
fn pages_are_left_out_unless_their_size_is_proved() {
    let log = fixture("written-3.10-child").replace("total-vm:128000kB", "");
    assert_eq!(kill(&log).consumers, []);
}

#[test]
fn sysrq_is_a_forced_kill() {
    let log = fixture("written-2.6.32-global").replace("order=0", "order=-1");
    assert_eq!(kill(&log).kind, Kind::ForcedKill);
}

#[test]
fn a_report_without_a_victim_says_how_it_ended() {
    let log = fixture("written-2.6.32-global");
    let head = &log[..log.find("[  900.100160]").unwrap()];
    for (tail, is_nobody_killable) in [
        ("", false),
        ("Out of memory and no killable processes...", true),
    ] {
        let [LogFinding::NoKill(report)] = &findings(&format!("{head}{tail}"))[..] else {
            panic!("{tail}");
        };
        assert_eq!(
            (report.trigger.as_deref(), report.is_nobody_killable),
            (Some("backup"), is_nobody_killable)
        );
    }
}

#[test]
fn names_and_paths_forge_nothing() {
    let path = "/a,task=x,pid=1,uid=0/Out of memory: Killed process 1 (init) total-vm:1kB";
    for name in [
        "Mem-Info:",
        "anon-rss:1kB",
        ",pid=1,uid=0",
        "[ 1.000000]",
        ") total-vm:1kB",
        "Tasks in /x",
    ] {
        let kill = kill(&format!(
            "[ 9.000000] {name} invoked oom-killer: order=0\n\
             [ 9.000001] oom-kill:constraint=CONSTRAINT_MEMCG,oom_memcg=/a,task_memcg={path},task={name},pid=7,uid=5\n\
             [ 9.000002] Memory cgroup out of memory: Killed process 7 ({name}) total-vm:8kB, anon-rss:4kB"
        ));
        let victim = &kill.victims[0].facts;
        assert_eq!(
            (victim.comm.as_deref(), victim.cgroup.as_deref()),
            (Some(name), Some(path))
        );
        assert_eq!(
            (victim.uid, victim.anon_rss_bytes),
            (Some(5), Some(4096)),
            "{name}"
        );
    }
}

#[test]
fn other_programs_are_not_the_kernel() {
    for line in [
        "Mar 14 09:30:00 n1 sshd[5]: Invalid user Killed process 1 (init) from 192.0.2.1",
        "Mar 14 09:30:00 n1 supervisor: Killed process 12 after its timeout",
        "[ 1.000000] app: page allocation failure\n[ 1.000001] Mem-Info:",
    ] {
        assert_eq!(findings(line), [], "{line}");
    }
}

#[test]
fn a_bystander_dies_on_6_1() {
    let kill = kill(&fixture("6.1-memcg"));
    assert_eq!(kill.victims[0].facts.comm.as_deref(), Some("large"));
    assert_eq!(kill.trigger.unwrap().facts.comm.as_deref(), Some("small"));
    let memory = kill.memory.unwrap();
    assert_eq!(
        (memory.anon_bytes, memory.kernel_bytes),
        (Some(66_973_696), Some(135_168))
    );
}

#[test]
fn swap_is_told_apart_from_memory_on_v1() {
    let scope = kill(&fixture("5.10-v1-swap")).scope;
    assert_eq!(
        (scope.limit_bytes, scope.swap_limit_bytes),
        (Some(32 * MIB), Some(16 * MIB))
    );
}

#[test]
fn a_thread_is_logged_for_a_leader_that_has_exited() {
    let kill = kill(&fixture("6.1-leader-exited"));
    assert_eq!(
        (kill.victims[0].facts.tid, kill.scope.limit_bytes),
        (Some(486), Some(32 * MIB))
    );
}

#[test]
fn a_group_is_one_kill_with_each_victim_once() {
    let kill = kill(&fixture("6.12-group"));
    assert_eq!(
        (kill.victims.len(), kill.scope.group_kill),
        (10, Some(true))
    );
}

#[test]
fn a_global_kill_on_6_12() {
    let kill = kill(&fixture("6.12-global"));
    assert_eq!(kill.scope.constraint, Some(Constraint::Global));
    assert_eq!(kill.scope.node_total_bytes, Some(676_319_232));
    assert_eq!(kill.memory.unwrap().shmem_bytes, Some(10_309_632));
}

#[test]
fn only_a_whole_table_is_added_up() {
    let log = fixture("7.3-two-kills");
    assert_eq!(pids(&kills(&log)), [[170], [173]]);
    assert_eq!(
        kills(&log)[0].process_anon_bytes,
        Some((12_322 + 4092) * 4 * KIB)
    );
    let abridged = log.replacen(" large\n", " large\n...\n", 1);
    assert_eq!(kills(&abridged)[0].process_anon_bytes, None);
}

#[test]
fn only_colours_are_taken_out_of_a_path() {
    let kill = kill("\x1b[1moom-kill:,task_memcg=/a\x1b[2J,task=a,pid=7,uid=0\x1b[0m");
    assert_eq!(kill.victims[0].facts.cgroup.as_deref(), Some("/a\x1b[2J"));
}

#[test]
fn kernel_memory_that_no_statistic_lists_is_the_rest_of_the_usage() {
    let kill = kill(
        "memory: usage 1024kB, limit 1024kB\nswap: usage 0kB, limit 0kB\nMemory cgroup stats for /a:\n\
         anon 1024\nfile 0\nsock 0\nslab 8\nKilled process 7 (a)",
    );
    assert_eq!(kill.memory.unwrap().kernel_bytes, Some(1023 * KIB));
}

#[test]
fn rhel_7_has_the_uid_after_the_name() {
    let kill = kill("Killed process 7 (tail), UID 26, total-vm:8kB, anon-rss:4kB, file-rss:0kB");
    assert_eq!(kill.victims[0].facts.uid, Some(26));
}
