use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::*;
use crate::incident::QuotaKey;

const KIB: usize = 1024;

fn other(owner: u8) -> Priority {
    Priority::Other(QuotaKey::of(&owner))
}

fn drain<T>(queue: &Queue<T>) -> Vec<T> {
    std::iter::from_fn(|| Some(queue.pop(Duration::ZERO)?.0)).collect()
}

#[test]
fn kills_keep_their_order_and_go_ahead_of_the_rest() {
    let queue = Queue::new(100 * KIB);
    for (name, priority) in [
        ("warning", other(1)),
        ("first", Priority::Kill),
        ("stop", Priority::Last),
        ("second", Priority::Kill),
    ] {
        queue.push(name, KIB, priority);
    }
    assert_eq!(drain(&queue), ["first", "second", "warning", "stop"]);
}

#[test]
fn a_flood_from_one_workload_gives_way_to_another_and_to_kills() {
    let queue = Queue::new(100 * KIB);
    for _ in 0..1000 {
        queue.push("flood", KIB, other(1));
    }
    assert!(queue.bytes() <= 50 * KIB);
    assert!(
        queue
            .push("quiet", 5 * KIB, other(2))
            .iter()
            .all(|name| *name == "flood")
    );
    assert!(
        queue
            .push("kill", 80 * KIB, Priority::Kill)
            .iter()
            .all(|name| *name == "flood")
    );
    let delivered = drain(&queue);
    assert!(delivered.contains(&"quiet") && delivered[0] == "kill");
    assert_eq!(delivered.len() as u64 + queue.take_dropped(), 1002);
}

#[test]
fn one_kill_may_be_larger_than_the_queue() {
    let queue = Queue::new(KIB);
    let dropped = [1, 2].map(|kill| queue.push(kill, 9 * KIB, Priority::Kill));
    assert_eq!(dropped, [vec![], vec![2]]);
}

#[test]
fn what_is_being_delivered_keeps_its_room_and_counts_once_at_the_exit() {
    let queue = Queue::new(10 * KIB);
    queue.push("hangs", 4 * KIB, other(1));
    let (_, receipt) = queue.pop(Duration::ZERO).unwrap();
    assert_eq!(queue.push("no room", 4 * KIB, other(2)), ["no room"]);
    queue.push("loss", 0, Priority::Uncounted);
    queue.flush(Instant::now());
    receipt.fail();
    queue.flush(Instant::now() + Duration::from_hours(1));
    assert_eq!(queue.take_dropped(), 2);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn every_item_is_delivered_or_counted_within_the_bound(
        steps in prop::collection::vec((0u8..6, 0..20 * KIB), 0..80)
    ) {
        let queue = Queue::new(100 * KIB);
        let (mut pushed, mut delivered, mut returned) = (0, 0, 0);
        for (step, bytes) in steps {
            let priority = match step {
                0 => {
                    delivered += u64::from(queue.pop(Duration::ZERO).is_some());
                    continue;
                }
                1 => Priority::Kill,
                owner => other(owner),
            };
            pushed += 1;
            returned += queue.push((), bytes, priority).len() as u64;
            prop_assert!(queue.bytes() <= 100 * KIB);
        }
        delivered += drain(&queue).len() as u64;
        prop_assert_eq!((delivered + returned, queue.take_dropped()), (pushed, returned));
        prop_assert_eq!(queue.bytes(), 0);
    }
}
