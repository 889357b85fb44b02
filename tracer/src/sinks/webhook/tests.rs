use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use serde_json::Value;

use super::*;
use crate::delivery::network::tests::{PATIENCE, serve, serve_with};
use crate::delivery::topics::tests::{kill_in, warning_in};
use crate::render::json_line;

fn webhook(address: SocketAddr, format: Format) -> Webhook {
    Webhook::start(Options {
        url: parse_webhook_url(&format!("http://{address}/hooks/T0?token=s")).unwrap(),
        format,
        topics: Topics::of("kill,warning"),
        asking: None,
    })
    .unwrap()
}

#[test]
fn a_busy_receiver_is_waited_for_and_a_refusal_is_a_loss() {
    let answers = ["429 Busy\r\nretry-after: 2", "200 OK", "403 No"];
    let (address, requests) = serve(answers.map(|answer| (answer, Vec::new())));
    let (mut webhook, start) = (webhook(address, Format::Json), Instant::now());
    for unit in ["a", "b"] {
        webhook.send(&Outgoing::new(kill_in(unit)));
    }
    webhook.flush(start + PATIENCE);
    assert!(start.elapsed() >= Duration::from_secs(2));
    assert_eq!(webhook.take_loss(), Loss::of(Lost::Webhook, 1));
    for unit in ["a", "a", "b"] {
        let (head, body) = requests.recv().unwrap();
        assert!(head.starts_with("POST /hooks/T0?token=s "), "{head}");
        assert_eq!(body, json_line(&kill_in(unit)).as_bytes());
    }
}

#[test]
fn what_a_silent_receiver_misses_is_counted_exactly() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut webhook = webhook(listener.local_addr().unwrap(), Format::Json);
    let kill = Outgoing::new(kill_in(&"a".repeat(10_000)));
    (0..1000).for_each(|_| webhook.send(&kill));
    assert!(webhook.bodies.bytes() <= QUEUE_BYTES);
    webhook.flush(Instant::now());
    assert_eq!(webhook.take_loss(), Loss::of(Lost::Webhook, 1000));
}

#[test]
fn a_crash_loop_is_one_notice_and_a_count() {
    let (address, requests) = serve([(); 3].map(|()| ("200 OK", Vec::new())));
    let mut webhook = webhook(address, Format::Slack);
    for _ in 0..5 {
        webhook.send(&Outgoing::new(kill_in("a.service")));
        webhook.send(&Outgoing::new(warning_in("a.service", "near_limit")));
    }
    webhook.send(&Outgoing::new(kill_in("b.service")));
    assert!(webhook.bodies.wait_until_empty(PATIENCE));
    webhook.flush(Instant::now() + PATIENCE);
    assert_eq!(webhook.take_loss(), None);
    for part in [
        "in unit a.service",
        "in unit b.service",
        "4 more OOM kills and 5 warnings in unit a.service on n1",
    ] {
        let message: Value = serde_json::from_slice(&requests.recv().unwrap().1).unwrap();
        assert!(message["text"].to_string().contains(part), "{message}");
    }
}

#[test]
fn a_lost_notice_leaves_no_count_of_more_kills_as_the_first_message() {
    let (mut repeats, now) = (Repeats::default(), Instant::now());
    let first = repeats.announce(&kill_in("a.service"), Bytes::new, now);
    assert!(
        [(); 2]
            .map(|()| repeats.announce(&kill_in("a.service"), Bytes::new, now))
            .iter()
            .all(Option::is_none)
    );
    drop(first);
    let counts = repeats.take_all(now);
    assert!(preview(&counts[0].0).starts_with("3 OOM kills in unit a"));
    assert!(
        repeats
            .announce(&kill_in("a.service"), Bytes::new, now)
            .is_some()
    );
}

#[test]
fn an_error_of_the_receivers_own_is_retried() {
    let (address, requests) = serve(["500 Oops", "200 OK"].map(|answer| (answer, Vec::new())));
    let mut webhook = webhook(address, Format::Json);
    webhook.send(&Outgoing::new(kill_in("a")));
    webhook.flush(Instant::now() + PATIENCE);
    assert_eq!((webhook.take_loss(), requests.iter().count()), (None, 2));
}

#[test]
fn an_event_that_the_receiver_hangs_up_on_is_passed_and_given_up() {
    let (address, taken) = serve_with(100, |body| {
        (!body.contains("poison")).then(|| ("200 OK", Vec::new()))
    });
    let mut webhook = webhook(address, Format::Json);
    webhook.send(&Outgoing::new(kill_in("poison")));
    for number in 0..6 {
        let event = kill_in(&format!("healthy{number}"));
        webhook.send(&Outgoing::new(event.clone()));
        assert_eq!(
            taken.recv_timeout(PATIENCE).unwrap().1,
            json_line(&event).as_bytes()
        );
    }
    assert!(webhook.bodies.wait_until_empty(PATIENCE));
    assert_eq!(webhook.take_loss(), Loss::of(Lost::Webhook, 1));
}

#[test]
fn a_receiver_that_hangs_up_on_everything_for_a_while_loses_none() {
    let mut requests = 0;
    let (address, taken) = serve_with(20, move |_| {
        requests += 1;
        (requests > 10).then(|| ("200 OK", Vec::new()))
    });
    let mut webhook = webhook(address, Format::Json);
    (0..10).for_each(|number| webhook.send(&Outgoing::new(kill_in(&number.to_string()))));
    webhook.flush(Instant::now() + PATIENCE);
    assert_eq!((webhook.take_loss(), taken.iter().count()), (None, 10));
}

#[test]
fn events_that_keep_failing_stay_within_the_queue_and_give_way() {
    let (address, taken) = serve_with(100, |body| {
        (!body.contains("poison")).then(|| ("200 OK", Vec::new()))
    });
    let mut webhook = webhook(address, Format::Json);
    let poison = Outgoing::new(kill_in(&"poison".repeat(QUEUE_BYTES / 30)));
    for _ in 0..20 {
        webhook.send(&poison);
        std::thread::sleep(Duration::from_millis(20));
        assert!(webhook.bodies.bytes() <= QUEUE_BYTES + poison.whole.json().len() + 1024);
    }
    let deadline = Instant::now() + PATIENCE;
    while taken.recv_timeout(Duration::from_millis(100)).is_err() {
        assert!(Instant::now() < deadline, "the queue stays blocked");
        webhook.send(&Outgoing::new(kill_in("healthy")));
    }
}

#[test]
fn a_loop_is_counted_hourly_and_forgotten_when_it_ends() {
    let (mut repeats, start) = (Repeats::default(), Instant::now());
    let mut posts = Vec::new();
    for minute in 0..=200 {
        let now = start + Duration::from_mins(minute);
        posts.extend(repeats.take_due(now).into_iter().map(|_| minute));
        if (minute < 100 && minute % 5 == 0 || minute == 200)
            && let Some((_, notice)) = repeats.announce(&kill_in("a.service"), Bytes::new, now)
        {
            notice.note_delivered();
            posts.push(minute);
        }
    }
    assert_eq!(posts, [0, 10, 70, 130, 200]);
}

#[test]
fn a_name_stays_text() {
    let name = format!("<!channel> @here *a* <http://x|y> {}", "&".repeat(5000));
    let body = slack::notice(&kill_in(&name), Some(&Asking::Cluster));
    assert!(!body.contains(&b'<') && !body.contains(&b'>'));
    let message: Value = serde_json::from_slice(&body).unwrap();
    let preview = message["text"].as_str().unwrap();
    assert!(!preview.contains("@here") && !preview.contains("http://"));
    assert_eq!(message["mrkdwn"], false);
    let blocks = message["blocks"].as_array().unwrap();
    assert!(message["blocks"].to_string().contains("&lt;!channel&gt;"));
    for block in blocks {
        assert_eq!(block["text"]["type"], "plain_text");
        assert!(block["text"]["text"].as_str().unwrap().len() < 3000);
    }
}

#[test]
fn a_bad_url_is_not_quoted() {
    for text in ["ftp://a/secret", "secret", "https://user:secret@a/"] {
        let error = parse_webhook_url(text).unwrap_err();
        assert!(!format!("{error:#}").contains("secret"));
    }
}

fn preview(body: &[u8]) -> String {
    let message: Value = serde_json::from_slice(body).unwrap();
    message["text"].as_str().unwrap().into()
}

/// How many messages the events make in half an hour. Each has its second and its kind.
fn messages(events: &[(u64, &str)]) -> usize {
    let (mut repeats, start, mut messages) = (Repeats::default(), Instant::now(), 0);
    for second in 0..1800 {
        let now = start + Duration::from_secs(second);
        let mut notices = repeats.take_due(now);
        for (_, kind) in events.iter().filter(|(at, _)| *at == second) {
            let event = match *kind {
                "kill" => kill_in("a.service"),
                kind => warning_in("a.service", kind),
            };
            let notice = repeats.announce(&event, Bytes::new, now);
            notices.extend(notice.map(|(text, notice)| (text, Some(notice))));
        }
        messages += notices.len();
        (notices.into_iter().filter_map(|it| it.1)).for_each(Notice::note_delivered);
    }
    messages
}

#[test]
fn one_death_is_one_notice_or_two_if_it_was_foreseen() {
    assert_eq!(messages(&[(0, "kill")]), 1);
    let foreseen = [
        (0, "forecast"),
        (9, "near_limit"),
        (20, "stalled"),
        (40, "kill"),
    ];
    assert_eq!(messages(&foreseen), 2);
    let rounds = (0..100).flat_map(|round| foreseen.map(|(at, kind)| (round * 5 + at / 10, kind)));
    assert_eq!(messages(&rounds.collect::<Vec<_>>()), 3);
}

#[test]
fn a_hang_that_no_kill_ends_gets_a_notice_of_its_own() {
    assert_eq!(messages(&[(0, "near_limit"), (20, "stalled")]), 2);
    assert_eq!(messages(&[(0, "kill"), (20, "stuck_victim")]), 2);
}

#[test]
fn a_command_that_is_run_again_is_one_loop() {
    let (mut repeats, now) = (Repeats::default(), Instant::now());
    let mut announce = |unit| repeats.announce(&kill_in(unit), Bytes::new, now);
    let first = announce("run-1.scope");
    assert!(first.is_some() && announce("run-2.scope").is_none());
}

#[test]
fn a_notice_ends_with_the_command_for_the_whole_answer() {
    let asking = Asking::Folder("/my history".into());
    let body = slack::notice(&kill_in("a;b.service"), Some(&asking));
    let message: Value = serde_json::from_slice(&body).unwrap();
    assert_eq!(
        message["blocks"].as_array().unwrap().last().unwrap()["text"]["text"],
        "The whole answer, on n1: sudo oomwhy report --unit='a;b.service' '/my history'"
    );
}
