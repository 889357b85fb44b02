use std::sync::mpsc;
use std::time::Duration;

use jiff::Timestamp;

use super::*;
use crate::delivery::network;
use crate::delivery::network::tests::{PATIENCE, serve};
use crate::incident::Eviction;
use crate::platforms::kubernetes::api::Api;
use crate::platforms::kubernetes::live::evictions::Evictions;
use crate::platforms::kubernetes::live::{eviction_message, owners, watch};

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
    assert_eq!(eviction_message::parse(LOW, None), Some(expected));
    for other in [
        "The node was low on resource: ephemeral-storage. ",
        "Pod was rejected: The node had condition: [MemoryPressure]. ",
    ] {
        assert_eq!(eviction_message::parse(other, None), None);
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
    let (address, requests) = serve(answers.map(|answer| ("200 OK", format!("{answer}\n").into())));

    let runtime = network::runtime().unwrap();
    let config = kube::Config::new(format!("http://{address}").parse().unwrap());
    let api = runtime.block_on(async { Api(config.try_into().unwrap()) });
    let (sender, kills) = mpsc::channel();
    let (store, evictions) = (
        Store::default(),
        Evictions::new(
            None,
            std::sync::Arc::new(move |kill| drop(sender.send(kill))),
        ),
    );
    runtime.spawn(watch::follow(api, store.clone(), "node1".into(), evictions));

    let names = without_files(store);
    for uid in ["b", "c"] {
        let kill = explained(kills.recv_timeout(PATIENCE).unwrap(), &names);
        assert_eq!(kill.victims[0].pod.as_ref().unwrap().uid, uid);
        let diagnosis = kill.diagnosis.unwrap();
        assert!(
            diagnosis
                .summary
                .ends_with("container app used 200 MiB and requested 128 MiB.")
        );
        assert_eq!(diagnosis.advice[0].suggested_bytes, Some(256 * MIB));
    }
    let heads: Vec<_> = requests.iter().map(|(head, _)| head).collect();
    let versions = heads
        .iter()
        .map(|head| head.split_once("resourceVersion=")?.1.chars().next());
    // Neither list goes to etcd, nor does the read of the node that follows it.
    assert!(versions.eq("007800".chars().map(Some)), "{heads:#?}");
    assert!(kills.try_recv().is_err());
}

#[test]
fn a_list_goes_on_over_pages_and_fails_if_it_is_cut_short() {
    let (address, requests) = serve(
        [
            r#"{"items":[{"n":1},{"n":2}],"metadata":{"continue":"next"}}"#,
            r#"{"metadata":{"resourceVersion":"9"},"items":[{"n":3}]}"#,
            r#"{"metadata":{"resourceVersion":"9"},"items":[{"n":4},{"n""#,
        ]
        .map(|answer| ("200 OK", answer.into())),
    );
    let config = kube::Config::new(format!("http://{address}").parse().unwrap());
    network::runtime().unwrap().block_on(async {
        let (api, mut items) = (Api(config.try_into().unwrap()), Vec::new());
        let version = api
            .list("/pods", "", |item: Value| items.push(item["n"].clone()))
            .await;
        assert_eq!(
            (version.unwrap().as_str(), json!(items)),
            ("9", json!([1, 2, 3]))
        );
        assert!(api.list("/pods", "", |_: Value| {}).await.is_err());
    });
    assert!(requests.iter().nth(1).unwrap().0.contains("continue=next"));
}

#[test]
fn an_owner_that_always_fails_lets_the_others_be_read() {
    let store = Store::default();
    // The pod that changed last is read first.
    for name in ["healthy", "failing"] {
        let mut pod = pod();
        pod["metadata"]["uid"] = json!(name);
        pod["metadata"]["ownerReferences"] = owned_by("apps/v1", "StatefulSet", name);
        store.put(serde_json::from_value(pod).unwrap(), false);
    }
    let (address, requests) = serve([
        ("500 Broken", Vec::new()),
        (
            "200 OK",
            json!({ "metadata": {}, "spec": {} }).to_string().into(),
        ),
        ("500 Broken", Vec::new()),
    ]);
    let runtime = network::runtime().unwrap();
    let config = kube::Config::new(format!("http://{address}").parse().unwrap());
    let api = runtime.block_on(async { Api(config.try_into().unwrap()) });
    let reader = runtime.spawn(owners::follow(api, store.clone()));
    for name in ["failing", "healthy", "failing"] {
        let (head, _) = requests.recv_timeout(PATIENCE).unwrap();
        assert!(head.contains(&format!("/statefulsets/{name} ")), "{head}");
    }
    reader.abort();
    assert!(store.get("healthy").unwrap().0.owners.is_whole);
    let (failing, is_settled) = store.get("failing").unwrap();
    assert!(is_settled && !failing.owners.is_whole);
}
