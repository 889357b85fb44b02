use super::*;

fn kills(log: &str) -> Vec<Incident> {
    let mut parser = Parser::default();
    log.lines().for_each(|line| parser.push(line));
    parser.interrupt();
    let kills = parser.findings().filter_map(|it| match it {
        Finding::Kill(incident) => Some(*incident),
        Finding::NoKill(_) => None,
    });
    kills.collect()
}

#[test]
fn one_line_is_a_kill() {
    let found = kills("Out of memory: Killed process 7 (a) b) total-vm:8kB, anon-rss:4kB");
    let victim = &found[0].victims[0].facts;
    assert_eq!(victim.comm.as_deref(), Some("a) b"));
    assert_eq!((victim.tid, victim.anon_rss_bytes), (Some(7), Some(4096)));
}
