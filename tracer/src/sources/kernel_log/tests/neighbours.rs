//! No kill gets another's details.

use proptest::prelude::*;

use super::*;

/// A whole report, in which every figure is the victim's pid.
fn report(pid: u32, second: u32) -> Vec<String> {
    let lines = [
        format!("p{pid} invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0"),
        format!("CPU: 0 PID: {pid} Comm: p{pid} Not tainted 6.1.0-amd64 #1"),
        format!("memory: usage {pid}kB, limit {pid}kB, failcnt 1"),
        format!("Memory cgroup stats for /c{pid}:"),
        format!("anon {pid}"),
        "[  pid  ]   uid  tgid total_vm      rss pgtables_bytes swapents oom_score_adj name".into(),
        format!("[  {pid}]  {pid}  {pid}  {pid}  {pid}  4096  0  0 p{pid}"),
        format!(
            "oom-kill:constraint=CONSTRAINT_MEMCG,oom_memcg=/c{pid},task_memcg=/c{pid},task=p{pid},pid={pid},uid={pid}"
        ),
        killed(pid),
    ];
    lines
        .map(|line| format!("[{second:5}.000000] {line}"))
        .into()
}

fn killed(pid: u32) -> String {
    format!(
        "Memory cgroup out of memory: Killed process {pid} (p{pid}) total-vm:{}kB, anon-rss:{pid}kB",
        4 * pid
    )
}

fn has_only_its_own(kill: &Incident) -> bool {
    let victim = &kill.victims[0].facts;
    let pid = victim.pid.unwrap();
    let cgroup = format!("/c{pid}");
    let processes = kill
        .victims
        .iter()
        .chain(&kill.trigger)
        .chain(&kill.consumers);
    processes.into_iter().all(|process| {
        process
            .facts
            .comm
            .as_ref()
            .is_none_or(|name| *name == format!("p{pid}"))
    }) && [&victim.cgroup, &kill.scope.cgroup]
        .into_iter()
        .flatten()
        .all(|path| *path == cgroup)
        && [victim.anon_rss_bytes, kill.scope.limit_bytes]
            .into_iter()
            .flatten()
            .all(|bytes| bytes == u64::from(pid) * 1024)
        && kill
            .memory
            .as_ref()
            .and_then(|memory| memory.anon_bytes)
            .is_none_or(|bytes| bytes == u64::from(pid))
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn whichever_lines_are_missing(kept in prop::collection::vec(any::<bool>(), 45)) {
        let lines = (1..=5).flat_map(|number| report(100 * number, 60 * number));
        let lines: Vec<_> = lines.zip(&kept).filter(|line| *line.1).map(|line| line.0).collect();
        let kills = kills(&lines.join("\n"));
        let named = kept.chunks(9).filter(|kept| kept[7] || kept[8]).count();
        prop_assert_eq!(kills.len(), named);
        prop_assert!(kills.iter().all(has_only_its_own));
    }

    #[test]
    fn whatever_grep_keeps_of_kills_in_one_instant(kept in any::<[bool; 8]>(), is_limited in any::<[bool; 5]>()) {
        let lines = (1..=5).zip(is_limited).flat_map(|(number, is_limited)| {
            let lines = report(100 * number, 1).into_iter().enumerate();
            lines.filter(move |(index, _)| *index == 8 || kept[*index] && !is_limited).map(|line| line.1)
        });
        let kills = kills(&lines.collect::<Vec<_>>().join("\n"));
        prop_assert_eq!(pids(&kills), [[100], [200], [300], [400], [500]]);
        prop_assert!(kills.iter().all(has_only_its_own));
    }

    #[test]
    fn however_two_machines_interleave(turns in prop::collection::vec(any::<bool>(), 18)) {
        let mut reports = [report(100, 1).into_iter(), report(200, 1).into_iter()];
        let turns = turns.into_iter().map(usize::from).chain([0; 9]).chain([1; 9]);
        let lines = turns.filter_map(|turn| Some(format!("Mar 14 09:30:00 n{turn} kernel: {}", reports[turn].next()?)));
        let kills = kills(&lines.collect::<Vec<_>>().join("\n"));
        prop_assert_eq!(kills.len(), 2);
        prop_assert!(kills.iter().all(|kill| has_only_its_own(kill) && kill.memory.is_some()));
    }

    #[test]
    fn wherever_a_pager_cuts_the_lines(width in 15usize..130) {
        let lines = (1..=2).flat_map(|number| report(1000 * number, number));
        let lines: Vec<_> = lines.map(|line| format!("{line:.width$}{}", if line.len() > width { ">" } else { "" })).collect();
        let kills = kills(&lines.join("\n"));
        prop_assert!(kills.len() <= 2 && kills.iter().all(has_only_its_own), "{kills:?}");
    }

    #[test]
    fn no_damage_makes_it_panic(
        choice in any::<prop::sample::Index>(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0usize..40, "[\\[\\]():,=é 0-9\n-]{0,20}"), 1..12),
    ) {
        let mut log = choice.get(&fixtures()).1.clone().into_bytes();
        for (at, length, text) in edits {
            let at = at.index(log.len());
            log.splice(at..(at + length).min(log.len()), text.bytes());
        }
        crate::fuzz::log(&log);
    }
}

fn group(lines: &[(u32, &str)]) -> Vec<Incident> {
    let mut log = report(100, 1);
    log.extend(lines.iter().map(|(ms, what)| match what.parse() {
        Ok(pid) => format!("[    1.{ms:03}000] {}", killed(pid)),
        Err(_) => format!(
            "[    1.{ms:03}000] Tasks in {what} are going to be killed due to memory.oom.group set"
        ),
    }));
    kills(&log.join("\n"))
}

#[test]
fn a_group_ends_where_the_next_kill_begins() {
    let kills = group(&[
        (1, "/c100"),
        (2, "101"),
        (3, "100"),
        (4, "200"),
        (5, "/c200"),
        (6, "200"),
        (7, "201"),
        (900, "300"),
    ]);
    assert_eq!(pids(&kills), [vec![100, 101], vec![200, 201], vec![300]]);
    assert_eq!(kills[1].victims[1].facts.cgroup.as_deref(), Some("/c200"));
    assert_eq!(
        (
            kills[1].scope.limit_bytes,
            &kills[2].victims[0].facts.cgroup
        ),
        (None, &None)
    );
}

#[test]
fn a_repeated_victim_shows_a_group_whose_line_was_cut() {
    let kills = group(&[(2, "101"), (3, "102"), (4, "100")]);
    assert_eq!(pids(&kills), [[100, 101, 102]]);
    assert_eq!(kills[0].victims[1].facts.cgroup, None);
}

#[test]
fn the_reaper_adds_no_kill() {
    let mut log = [report(100, 1), report(200, 2)].concat();
    log.extend([100, 999].map(|pid| {
        format!("[    3.000000] oom_reaper: reaped process {pid} (p), now anon-rss:0kB")
    }));
    assert_eq!(pids(&kills(&log.join("\n"))), [[100], [200]]);
}

#[test]
fn an_excerpt_may_have_its_limit_last() {
    let mut kill = kill(
        "oom-kill:constraint=CONSTRAINT_MEMCG, oom_memcg=/slurm/uid_5/job_42,\n    task=a, pid=7\nmemory: usage 4kB, limit 4kB",
    );
    assert_eq!(
        (kill.scope.limit_bytes, kill.victims[0].facts.pid),
        (Some(4096), Some(7))
    );
    crate::platforms::Platforms::default().attribute(&mut kill);
    let workload = kill.victims.remove(0).facts.workload.unwrap();
    assert_eq!(workload.slurm.unwrap().job_id, Some(42));
}

#[test]
fn a_follower_waits_for_a_groups_next_victim_as_long_as_explain_does() {
    let mut parser = Parser::live();
    for line in report(100, 1) {
        parser.push(&line);
    }
    assert!(parser.settling_time() < report::GROUP_PAUSE);
    parser.push("[    1.000000] Tasks in /c100 are going to be killed due to memory.oom.group set");
    parser.push(&format!("[    1.000000] {}", killed(100)));
    assert_eq!(parser.settling_time(), report::GROUP_PAUSE);
}

#[test]
fn a_follower_may_ask_in_the_middle_of_a_report() {
    let lines = [report(100, 1), report(200, 1)].concat();
    for middle in 9..18 {
        let mut parser = Parser::live();
        let found = [&lines[..middle], &lines[middle..]].map(|part| {
            for (_, message) in part.iter().filter_map(|line| line.split_once("] ")) {
                parser.push_record(
                    record::Record::from_kmsg(&format!("4,1,1000000,-;{message}")).unwrap(),
                );
            }
            parser.release_kills();
            kills_among(parser.findings())
        });
        assert_eq!(
            found.each_ref().map(|kills| pids(kills)),
            [[[100]], [[200]]]
        );
        assert!(
            found
                .iter()
                .all(|kills| has_only_its_own(&kills[0]) && kills[0].memory.is_some())
        );
    }
}

#[test]
fn a_slow_group_has_its_chosen_victim_once() {
    let killed = |second, pid| {
        format!(
            "[{second}.000000] Memory cgroup out of memory: Killed process {pid} (a) total-vm:4kB\n"
        )
    };
    let mut log = killed(1, 1)
        + "[1.000000] Tasks in /a are going to be killed due to memory.oom.group set\n";
    log.extend((2..=1000).chain([1]).map(|pid| killed(3, pid)));
    assert_eq!(pids(&kills(&log)).concat(), (1..=1000).collect::<Vec<_>>());
}
