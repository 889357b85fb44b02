use super::*;
use crate::cluster::owners::manager;
use crate::event::Advice;
use crate::incident::Owners;

/// A pod of Deployment `web`, which has this `metadata` and asks for this container.
fn deployed(mut pod: Value, metadata: Value, container: &str) -> Store {
    pod["metadata"]["ownerReferences"] = owned_by("apps/v1", "Deployment", "web");
    let store = store_with(pod);
    let owners = Owners {
        chain: store.get(UID).unwrap().0.owners.chain,
        is_whole: true,
        manager: manager(&serde_json::from_value(metadata).unwrap()),
        template_containers: Some(vec![container.into()]),
    };
    store.set_owners("shop".into(), owners);
    store
}

fn advice(store: Store) -> Vec<Advice> {
    kill_in(store).diagnosis.unwrap().advice
}

#[test]
fn a_guaranteed_pod_stays_guaranteed() {
    let mut pod = pod();
    pod["spec"]["containers"][0]["resources"]["requests"]["memory"] = json!("320Mi");
    assert_eq!(
        advice(deployed(pod, json!({}), "app"))[0]
            .command
            .as_deref(),
        Some(
            "kubectl set resources deployment/web -n shop -c app --limits=memory=512Mi --requests=memory=512Mi"
        )
    );
}

#[test]
fn a_managed_owner_gets_a_fragment_and_no_command() {
    let helm = json!({ "meta.helm.sh/release-name": "store" });
    for (metadata, place) in [
        (json!({ "annotations": helm }), "Helm release store"),
        (
            json!({ "annotations": helm, "labels": { "helm.toolkit.fluxcd.io/name": "a" } }),
            "HelmRelease a",
        ),
        (
            json!({ "labels": { "kustomize.toolkit.fluxcd.io/name": "b" } }),
            "Kustomization b",
        ),
        (
            json!({ "annotations": { "argocd.argoproj.io/tracking-id": "c:apps/Deployment:shop/web" } }),
            "application c,",
        ),
        (
            json!({ "managedFields": [{ "manager": "argocd-controller" }] }),
            "Argo CD application,",
        ),
    ] {
        let advice = advice(deployed(pod(), metadata, "app")).remove(0);
        assert!(advice.text.contains(place), "{}", advice.text);
        assert_eq!(advice.command, None);
        assert_eq!(
            advice.fragment.as_deref(),
            Some(
                r#"resources: {limits: {cpu: "1", memory: "512Mi"}, requests: {memory: "128Mi"}}"#
            )
        );
    }
}

#[test]
fn an_injected_container_is_not_set_on_the_owner() {
    let advice = advice(deployed(pod(), json!({}), "other")).remove(0);
    assert!(
        advice.text.contains("whatever injects it"),
        "{}",
        advice.text
    );
    assert_eq!(advice.command, None);
}

#[test]
fn a_size_that_no_longer_fits_the_node_is_not_advised() {
    let store = deployed(pod(), json!({}), "app");
    store.set_node_allocatable(Some(350 * MIB));
    let kinds: Vec<_> = advice(store).into_iter().map(|it| it.kind).collect();
    assert_eq!(kinds, ["larger_node", "autoscaler"]);
}

#[test]
fn a_child_that_takes_its_container_along_names_the_setting() {
    let mut kill = raw_kill();
    (kill.scope.group_kill, kill.victims[0].facts.ns_pid) = (Some(true), Some(7));
    let advice = explained(kill, &without_files(store_with(pod())))
        .diagnosis
        .unwrap()
        .advice;
    assert!(
        advice
            .iter()
            .any(|it| it.text.contains("singleProcessOOMKill"))
    );
}

#[test]
fn a_pods_own_limit_is_changed_only_if_it_was_hit() {
    let first_of = |limit: &str, kill: Incident| {
        let mut pod = pod();
        pod["spec"]["resources"] = json!({ "limits": { "memory": limit } });
        let names = without_files(deployed(pod, json!({}), "app"));
        explained(kill, &names).diagnosis.unwrap().advice.remove(0)
    };
    let both = first_of("320Mi", raw_kill()).text;
    assert!(
        both.contains("container app, and for the pod's own"),
        "{both}"
    );

    let mut of_unnamed = raw_kill();
    let cgroup = format!("{POD_CGROUP}/crio-{}.scope", "0".repeat(64));
    of_unnamed.victims[0].facts.cgroup = Some(cgroup.clone());
    of_unnamed.scope.cgroup = Some(cgroup);
    let advice = first_of("4Gi", of_unnamed);
    assert!(!advice.text.contains("the pod's own"), "{advice:?}");
}

#[test]
fn an_init_container_with_the_pods_own_limit_is_not_the_one_to_change() {
    let mut pod = pod();
    let limited = pod["spec"]["containers"][0]["resources"].take();
    pod["spec"]["containers"][0]["resources"] = json!({});
    pod["spec"]["initContainers"] = json!([{ "name": "migrate", "resources": limited }]);
    pod["spec"]["resources"] = json!({ "limits": { "memory": "320Mi" } });
    let text = advice(deployed(pod, json!({}), "app")).remove(0).text;
    assert!(text.contains("for the pod's own spec.resources"), "{text}");
    assert!(!text.contains("migrate"), "{text}");
}

#[test]
fn a_containers_gpu_is_told_from_its_ram() {
    let mut pod = pod();
    pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = json!("1");
    assert!(
        advice(store_with(pod))
            .iter()
            .any(|it| it.kind == "host_memory")
    );
}
