use jiff::SignedDuration;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::groups::Group;
use super::*;
use crate::format::MIB;

const HOUR: i64 = 60;

fn at(minute: i64) -> Timestamp {
    "2026-03-14T00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(minute)
}

fn event(minute: i64, kind: &str, mut fields: Value) -> Event {
    let id = crate::event::derive_id(&(minute, kind, &fields));
    let common = json!({
        "schema": 1, "id": id, "time": at(minute), "node": "n1", "boot_id": "b", "source": "ebpf",
        "type": kind,
    });
    for (key, value) in common.as_object().unwrap() {
        fields
            .as_object_mut()
            .unwrap()
            .entry(key)
            .or_insert(value.clone());
    }
    serde_json::from_value(fields).unwrap()
}

fn kill(minute: i64, workload: &Value) -> Event {
    let fields = json!({
        "killer": { "kind": "kernel" },
        "victims": [{ "pid": minute, "uid": 1000, "comm": "app", "workload": workload }],
        "scope": { "limit_bytes": 320 * MIB },
        "diagnosis": { "cause": "spike", "summary": "" },
    });
    event(minute, "kill", fields)
}

fn pod(name: &str) -> Value {
    json!({ "kubernetes": { "pod_uid": "u-1", "namespace": "ml", "pod": name } })
}

fn start(minute: i64) -> Event {
    event(
        minute,
        "start",
        json!({ "version": "0", "kernel": "6", "step": "fentry" }),
    )
}

fn stop(minute: i64) -> Event {
    event(minute, "stop", json!({ "kills": 0 }))
}

fn heartbeat(minute: i64, since: i64) -> Event {
    event(
        minute,
        "heartbeat",
        json!({ "watched_ms": (minute - since) * 60_000 }),
    )
}

fn ask(filter: Filter, inputs: &[&[Event]], is_live: bool, now: i64) -> Answer {
    let mut query = Query::new(filter, 3, false);
    for (index, input) in inputs.iter().enumerate() {
        for event in *input {
            if query.admits(event) {
                query.keep(event.clone());
            }
        }
        let live_at = (is_live && index + 1 == inputs.len()).then(|| at(now));
        query.selection.end_input(None, live_at);
    }
    query.answer(at(now), true)
}

fn between(since: i64, until: i64) -> Filter {
    Filter {
        since: Some(at(since)),
        until: Some(at(until)),
        ..Filter::default()
    }
}

fn repeats(group: &Group) -> Option<String> {
    group.repeats(&TimeZone::UTC)
}

fn said(answer: &Answer) -> String {
    let lines = [vec![answer.headline()], answer.coverage(&TimeZone::UTC)];
    lines
        .concat()
        .join("\n")
        .replace("2026-03-", "")
        .replace(":00 UTC", "")
}

#[test]
fn repeats_are_grouped_once_in_any_order() {
    let kills = [2, 0, 4, 1, 3].map(|day| kill(day * 24 * HOUR, &pod("web")));
    let answer = ask(
        Filter::default(),
        &[&kills, &[kill(5, &pod("db"))], &kills],
        false,
        0,
    );
    assert_eq!(answer.headline(), "6 kills.");
    let repeats: Vec<_> = answer.groups.iter().map(repeats).collect();
    assert_eq!(
        repeats,
        [None, Some("5 kills in 4 days, all at 320 MiB".into())]
    );
    assert_eq!(answer.groups[1].latest, kills[2]);
}

#[test]
fn a_group_that_comes_back_into_view_keeps_its_count() {
    let kills: Vec<_> = (0..)
        .zip("abcda".chars())
        .map(|(at, name)| kill(at, &pod(&name.to_string())))
        .collect();
    let answer = ask(Filter::default(), &[&kills], false, 0);
    assert_eq!(
        answer
            .groups
            .iter()
            .map(|group| group.tally.count)
            .collect::<Vec<_>>(),
        [1, 1, 2]
    );
    assert!(answer.headline().starts_with("5 kills, with 1 not shown"));
}

#[test]
fn each_filter_picks_its_own() {
    #[derive(clap::Parser)]
    struct Arguments {
        #[command(flatten)]
        filters: crate::cli::Filters,
    }
    let job = json!({ "job_id": 42, "step": "0", "user": "ada" });
    let actor = json!({ "ray": { "actor_class": "Consumer" } });
    let mut web = pod("web-1");
    web["kubernetes"]["container"] = json!("app");
    web["container"] = json!({ "id": "0123456789abcdef" });
    let job = json!({ "slurm": job, "systemd": { "unit": "slurmd.service" } });
    let kills = [kill(0, &web), kill(10, &job), kill(20, &actor)];
    for (arguments, expected) in [
        ("--pod web-1", &[0][..]),
        ("--pod ml/web-*", &[0]),
        ("--pod u-1", &[0]),
        ("--pod web", &[]),
        ("--namespace ml", &[0]),
        ("--container app", &[0]),
        ("--container 0123456789ab", &[0]),
        ("--container 0123", &[]),
        ("--unit slurmd", &[10]),
        ("--unit slurmd.service", &[10]),
        ("--unit slurm", &[]),
        ("--job 42", &[10]),
        ("--job 42.1", &[]),
        ("--job 4", &[]),
        ("--user ada", &[10]),
        ("--actor Consumer", &[20]),
        ("--actor Consumer --job 42", &[]),
        ("--node n1 --cause spike", &[0, 10, 20]),
        ("--node n1.example.com", &[0, 10, 20]),
        ("--node n2", &[]),
        ("--cause startup", &[]),
        ("--since 2026-03-14T00:10Z --until 2026-03-14T00:19Z", &[10]),
    ] {
        let words = ["report"].into_iter().chain(arguments.split(' '));
        let filter = <Arguments as clap::Parser>::parse_from(words)
            .filters
            .into();
        let groups = ask(filter, &[&kills], false, 0).groups;
        let times: Vec<_> = groups
            .iter()
            .map(|group| group.latest.origin.time.unwrap())
            .collect();
        assert_eq!(
            times,
            expected.iter().copied().map(at).collect::<Vec<_>>(),
            "{arguments}"
        );
    }
}

#[test]
fn a_kill_hides_only_the_warnings_that_it_made_true() {
    let warning = |minute, kind: &str, name| {
        let scope = json!({ "cgroup": name });
        let fields = json!({ "kind": kind, "workload": pod(name), "scope": scope });
        event(minute, "warning", fields)
    };
    for (warning, headline) in [
        (warning(5, "near_limit", "db"), "1 kill."),
        (warning(8, "forecast", "db"), "1 kill."),
        (warning(HOUR, "near_limit", "db"), "1 kill. 1 warning."),
        (warning(5, "stalled", "db"), "1 kill. 1 warning."),
        (warning(5, "near_limit", "web"), "1 kill. 1 warning."),
    ] {
        let events = [kill(6, &pod("db")), warning];
        let answer = ask(Filter::default(), &[&events], false, 99);
        assert_eq!(answer.headline(), headline);
        assert_eq!(answer.groups.len(), headline.matches('.').count());
    }
}

fn of_api(image: &str) -> Value {
    let mut workload = pod("api-x");
    workload["kubernetes"]["owner"] = json!({ "kind": "Deployment", "name": "api" });
    workload["container"] = json!({ "id": "c", "image": image });
    workload
}

#[test]
fn the_list_has_one_line_for_each_workload_and_the_worst_first() {
    let mut events: Vec<_> = (1..=5).map(|at| kill(at, &of_api("a"))).collect();
    for (kill, node) in events.iter_mut().zip(["n4", "n3", "n2", "n1", "n1"]) {
        kill.origin.node = Some(node.into());
    }
    let advice = json!([{ "kind": "x", "text": "Raise it to 1.5 GiB. It may do." }]);
    let diagnosis = json!({ "cause": "unknown", "summary": "", "advice": advice });
    for name in ["db", "w\neb"] {
        let mut fields =
            json!({ "kind": "stalled", "workload": pod(name), "diagnosis": diagnosis });
        fields["scope"] = json!({ "cgroup": name });
        events.push(event(7, "warning", fields));
    }
    events.push(kill(9, &pod("db")));
    let answer = ask(Filter::default(), &[&events], false, 99);
    assert_eq!(
        answer.overview.as_lines(&TimeZone::UTC),
        "KILLS  WORKLOAD           NODES    FIRST        LAST         CAUSE    DO
    5  Deployment ml/api  4 nodes  03-14 00:01  03-14 00:05  spike    -
    1  Pod ml/db          n1       03-14 00:09  03-14 00:09  spike    -
    0  Pod ml/w\\neb       n1       03-14 00:07  03-14 00:07  stalled  Raise it to 1.5 GiB. It may do.
"
    );
    assert_eq!(
        repeats(&answer.groups[0]).unwrap(),
        "5 kills in 4 min on 4 nodes (n1, n2, n3 and 1 more), since 2026-03-14 00:01 UTC, all at 320 MiB"
    );
}

#[test]
fn a_new_image_is_named_only_if_the_kills_began_with_it() {
    let ran = |image, from: i64, to: i64| {
        let fields = json!({ "workload": of_api(image), "observed_ms": (to - from) * 60_000 });
        event(to, "usage", fields)
    };
    let said = |since: Option<i64>, events: &[Event]| {
        let filter = Filter {
            since: since.map(at),
            ..Filter::default()
        };
        ask(filter, &[events], false, 99 * HOUR).groups[0]
            .new_image
            .clone()
    };
    let [old, new] = [ran("v1", 0, 100), ran("v2", 90, 102)];
    let kill_of = |minute, image| kill(minute, &of_api(image));
    let events = [kill_of(102, "v2"), new.clone(), old.clone()];
    assert_eq!(
        said(None, &events).unwrap(),
        "The image changed from v1 to v2, 12 min before the first kill."
    );
    assert_eq!(said(Some(95), &events), None);
    assert_eq!(
        said(None, &[&events[..], &[kill_of(50, "v1")]].concat()),
        None
    );
    assert_eq!(said(None, &[old, new, kill_of(48 * HOUR, "v2")]), None);
}

#[test]
fn no_kill_and_not_watching_are_different_answers() {
    let run = [start(0), stop(HOUR)];
    assert_eq!(
        said(&ask(between(10, 20), &[&run], false, 9 * HOUR)),
        "No kill, and oomwhy was watching.\nn1: watched from 14 00:10 to 14 00:20"
    );
    assert!(said(&ask(between(70, 80), &[&run], false, 9 * HOUR)).starts_with("Unknown"));
    assert!(said(&ask(Filter::default(), &[], false, 0)).starts_with("Unknown"));
}

#[test]
fn an_agent_that_died_vouches_up_to_its_last_heartbeat() {
    let file = [start(0), heartbeat(10, 0), start(HOUR), heartbeat(70, HOUR)];
    assert_eq!(
        said(&ask(Filter::default(), &[&file], false, 75)),
        "No kill is on record, but oomwhy was not watching all of the time.\n\
         n1: watched from 14 00:00 to 14 01:10, except from 14 00:10 to 14 01:00; no sign of the \
         agent after that"
    );
}

#[test]
fn a_run_of_days_is_vouched_for_by_the_files_that_are_left() {
    let day = |n: i64| {
        [
            heartbeat(n * 1440, n * 1440),
            heartbeat((n + 1) * 1440, n * 1440),
        ]
    };
    let now = 4 * 1440 + 5;
    let whole = ask(Filter::default(), &[&day(1), &day(2), &day(3)], true, now);
    assert!(said(&whole).starts_with("No kill, and oomwhy was watching."));
    let holed = ask(Filter::default(), &[&[day(1), day(3)].concat()], true, now);
    assert!(said(&holed).ends_with("except from 16 00:00 to 17 00:00"));
}

#[test]
fn a_locked_file_that_has_gone_silent_proves_nothing() {
    let answer = ask(
        Filter::default(),
        &[&[start(0), heartbeat(10, 0)]],
        true,
        HOUR,
    );
    assert!(said(&answer).ends_with("no sign of the agent after that"));
}

fn about_job(id: &str) -> Filter {
    Filter {
        job: Some(id.into()),
        ..Filter::default()
    }
}

fn summary(node: &str, step: Option<&str>, peak_mib: u64, kills: Option<u64>) -> Event {
    let job = json!({
        "job_id": 9, "array_job_id": 7, "array_task_id": 2, "step": step, "memory_request_bytes": 1024 * MIB,
    });
    let fields = json!({
        "node": node, "workload": { "slurm": job }, "peak_bytes": peak_mib * MIB, "kills": kills,
        "advice": [{ "kind": "lower_limit", "text": format!("Advice of {node}.") }],
    });
    event(5, "summary", fields)
}

#[test]
fn a_job_on_many_nodes_has_one_answer() {
    let first = [
        summary("n1", Some("0"), 90, Some(0)),
        summary("n1", None, 100, Some(0)),
    ];
    let second = [
        summary("n2", Some("0"), 290, Some(0)),
        summary("n2", None, 300, Some(0)),
    ];
    for id in ["9", "7", "7_2"] {
        assert_eq!(
            said(&ask(about_job(id), &[&first, &second], false, 9)),
            "No kill: oomwhy watched it from start to end, on 2 nodes.\n\
             Slurm job 7_2 (id 9) peaked at 300 MiB on n2 (the highest of 2 nodes), of the 1.0 GiB that it asked for.\n\
             Peaks: 290 MiB in step 0.\n\
             Advice of n2."
        );
    }
    assert!(
        said(&ask(about_job("7_2.0"), &[&second], false, 9)).contains("step 0 peaked at 290 MiB")
    );
    assert!(said(&ask(about_job("7_3"), &[&first], false, 9)).starts_with("Unknown"));
}

#[test]
fn a_job_is_not_called_clean_on_part_of_its_record() {
    let whole = [summary("n1", None, 100, Some(0))];
    for part in [
        summary("n2", Some("0"), 90, Some(0)),
        summary("n2", None, 90, None),
    ] {
        let answer = said(&ask(about_job("9"), &[&whole, &[part]], false, 9));
        assert!(
            answer.starts_with("No kill is on record so far.") && !answer.contains("Advice"),
            "{answer}"
        );
    }
}

#[test]
fn kills_that_only_a_summary_knows_of_are_told() {
    let answer = said(&ask(
        about_job("9"),
        &[&[summary("n1", None, 100, Some(2))]],
        false,
        9,
    ));
    assert!(answer.starts_with("oomwhy counted 2 kills"), "{answer}");
}

/// The same event as a second agent would write it, some time later.
fn copy(event: &Event, later: SignedDuration) -> Event {
    let mut copy = event.clone();
    copy.id.push('2');
    copy.origin.time = event.origin.time.map(|time| time + later);
    copy
}

#[test]
fn two_agents_copies_are_one_kill_and_a_reused_pid_is_another() {
    let first = kill(7, &pod("web"));
    let headline = |one: &Event, other: &Event| {
        let inputs = [std::slice::from_ref(one), std::slice::from_ref(other)];
        ask(Filter::default(), &inputs, false, 99).headline()
    };
    for (milliseconds, expected) in [(1, "1 kill."), (-3000, "1 kill."), (20_000, "2 kills.")] {
        let second = copy(&first, SignedDuration::from_millis(milliseconds));
        assert_eq!(headline(&first, &second), expected);
    }
    let mut of_another_boot = copy(&first, SignedDuration::ZERO);
    of_another_boot.origin.boot_id = Some("c".into());
    assert_eq!(headline(&first, &of_another_boot), "2 kills.");

    let mut recovered = copy(&first, SignedDuration::from_mins(-4));
    if let Body::Kill(kill) = &mut recovered.body {
        kill.recovered = Some(true);
    }
    assert_eq!(headline(&first, &recovered), "1 kill.");
    assert_eq!(headline(&recovered, &first), "1 kill.");
}

fn pod_of(deployment: &str, name: &str) -> Value {
    let owner = json!({ "kind": "Deployment", "name": deployment });
    json!({ "kubernetes": { "pod_uid": name, "namespace": "ml", "pod": name, "owner": owner } })
}

#[test]
fn the_pods_of_one_owner_are_one_group() {
    let kills = [
        kill(0, &pod_of("web", "web-a")),
        kill(1, &pod_of("db", "db-a")),
        kill(2, &pod_of("web", "web-b")),
    ];
    let groups = ask(Filter::default(), &[&kills], false, 9).groups;
    assert_eq!(
        groups
            .iter()
            .map(|group| group.tally.count)
            .collect::<Vec<_>>(),
        [1, 2]
    );
}

fn signal(minute: i64, workload: &Value, may_be_for_memory: Option<bool>) -> Event {
    let fields = json!({
        "sender": { "comm": "runc" }, "victims": [{ "pid": minute, "workload": workload }],
        "may_be_for_memory": may_be_for_memory,
    });
    event(minute, "signal", fields)
}

#[test]
fn an_eviction_is_one_entry() {
    let (evicted, other) = (pod_of("web", "web-a"), pod_of("web", "web-b"));
    let eviction = json!({ "killer": { "kind": "kubelet" }, "victims": [{ "workload": evicted }] });
    let events = [
        signal(1, &evicted, None),
        signal(30, &evicted, None),
        signal(31, &other, None),
        event(30, "kill", eviction),
    ];
    let filter = Filter {
        pod: Some("web-*".into()),
        ..Filter::default()
    };
    let answer = ask(filter, &[&events], false, 99);
    assert_eq!(answer.headline(), "1 kill.");
    // The same pod's signal of long before, and the other pod's, are no part of it.
    assert_eq!(
        answer.signals[0].repeats(&TimeZone::UTC).unwrap(),
        "2 signals in 30 min"
    );
}

fn loss(minute: i64, what: &str) -> Event {
    event(minute, "loss", json!({ "what": what, "count": 1 }))
}

#[test]
fn a_loss_that_could_hide_a_kill_leaves_it_unsure() {
    let hiding = [
        "kills",
        "victims",
        "signals",
        "stdout",
        "history",
        "kernel_log",
        "later",
    ];
    for what in crate::event::Lost::KNOWN.iter().chain(&["later"]) {
        let quiet = [start(0), loss(5, what), stop(9)];
        let with_kill = [kill(1, &pod("web")), loss(5, what)];
        for events in [&quiet[..], &with_kill] {
            let answer = said(&ask(Filter::default(), &[events], false, 9));
            assert_eq!(
                answer.contains("can't be sure"),
                hiding.contains(what),
                "{what}: {answer}"
            );
        }
    }
}

#[test]
fn a_loss_is_about_the_time_since_the_agent_last_ran() {
    // It was stopped from minute 25 to minute 90.
    let file = [
        start(0),
        heartbeat(10, 0),
        heartbeat(20, 0),
        heartbeat(90, 0),
        loss(90, "signals"),
        heartbeat(100, 0),
    ];
    for (since, until, is_sure) in [(0, 15, true), (30, 40, false), (91, 99, true)] {
        let answer = said(&ask(between(since, until), &[&file], false, 100));
        assert_eq!(answer.starts_with("No kill, and"), is_sure, "{answer}");
    }
}

#[test]
fn a_job_is_not_called_clean_if_its_node_lost_events_meanwhile() {
    let ended = summary("n1", None, 100, Some(0));
    let during = [start(0), loss(4, "signals"), ended.clone()];
    let answer = said(&ask(about_job("9"), &[&during], false, 9));
    assert!(
        answer.contains("can't be sure") && !answer.contains("Advice"),
        "{answer}"
    );
    let after = [start(0), ended, heartbeat(10, 0), loss(15, "signals")];
    assert!(said(&ask(about_job("9"), &[&after], false, 19)).starts_with("No kill: "));
}

#[test]
fn a_signal_that_may_be_for_memory_is_shown_and_leaves_it_unsure() {
    let events = [start(0), signal(5, &pod("web"), Some(true)), stop(9)];
    let answer = ask(between(0, 9), &[&events], false, 9);
    assert_eq!(answer.signals.len(), 1);
    assert!(answer.headline().contains("can't be sure"));
}
