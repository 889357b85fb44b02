use std::sync::mpsc;
use std::time::Duration;

use jiff::Timestamp;

use super::*;
use crate::cluster::api::Api;
use crate::cluster::evictions::{self, Evictions};
use crate::cluster::watch;
use crate::incident::Eviction;
use crate::net;
use crate::net::tests::{PATIENCE, serve};

const LOW: &str = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 92Mi. \
    Container proxy was using 9Mi, request is 0, has larger consumption of memory. \
    Container app was using 204800Ki, request is 128Mi, has larger consumption of memory. ";

#[test]
fn only_an_eviction_for_memory_is_one() {
    let expected = Eviction {
        time: None,
        threshold_bytes: Some(100 * MIB),
        available_bytes: Some(92 * MIB),
        over_request: vec![("app".into(), 200 * MIB), ("proxy".into(), 9 * MIB)],
    };
    assert_eq!(evictions::parse(LOW, None), Some(expected));
    for other in [
        "The node was low on resource: ephemeral-storage. ",
        "Pod was rejected: The node had condition: [MemoryPressure]. ",
    ] {
        assert_eq!(evictions::parse(other, None), None);
    }
}

fn evicted(uid: &str, time: Timestamp) -> Value {
    let mut pod = pod();
    (pod["metadata"]["uid"], pod["metadata"]["resourceVersion"]) = (json!(uid), json!("8"));
    (pod["status"]["reason"], pod["status"]["message"]) = (json!("Evicted"), json!(LOW));
    pod["status"]["conditions"] =
        json!([{ "type": "DisruptionTarget", "lastTransitionTime": time }]);
    pod
}

#[test]
fn an_eviction_is_reported_once_across_a_resumed_watch_and_a_relist() {
    let earlier = Timestamp::now() - Duration::from_secs(2);
    let [old, watched, missed] = ["a", "b", "c"].map(|uid| evicted(uid, earlier));
    let list = |items: &[&Value]| json!({ "metadata": { "resourceVersion": "7" }, "items": items });
    let change = json!({ "type": "MODIFIED", "object": watched });
    let expired = json!({ "type": "ERROR", "object": { "status": "Failure", "code": 410 } });
    let answers = [
        list(&[&old]),
        json!({}),
        change,
        expired,
        list(&[&old, &watched, &missed]),
        json!({}),
    ];
    let (address, requests) = serve(answers.map(|it| ("200 OK", format!("{it}\n").into())));

    let runtime = net::runtime().unwrap();
    let config = kube::Config::new(format!("http://{address}").parse().unwrap());
    let api = runtime.block_on(async { Api(config.try_into().unwrap()) });
    let (sender, kills) = mpsc::channel();
    let (store, evictions) = (
        Store::default(),
        Evictions::new(None, move |it| drop(sender.send(it))),
    );
    net::spawn(
        "watch",
        runtime,
        watch::follow(api, store.clone(), "node1".into(), evictions),
    )
    .unwrap();

    let names = without_files(store);
    for uid in ["b", "c"] {
        let kill = explained(*kills.recv_timeout(PATIENCE).unwrap(), &names);
        assert_eq!(kill.victims[0].pod.as_ref().unwrap().uid, uid);
        let diagnosis = kill.diagnosis.unwrap();
        assert!(
            diagnosis
                .summary
                .ends_with("container app used 200 MiB and requested 128 MiB.")
        );
        assert_eq!(diagnosis.advice[0].suggested_bytes, Some(256 * MIB));
    }
    let (resumed, _) = requests.iter().nth(3).unwrap();
    assert!(resumed.contains("&resourceVersion=8&"), "{resumed}");
    requests.iter().for_each(drop);
    assert!(kills.try_recv().is_err());
}
