//! The variable that holds, and the line of code that took, a pod's memory, with only the capabilities that the chart gives.

use serde_json::json;

use super::api::{self, text};
use super::chart;
use super::kills::KILLED;
use super::node::import_image;
use super::workloads::{TENANT, container, kill_in, pod, run_once};
use crate::checks::{assert_contains, assert_json};
use crate::lab::Lab;
use crate::scenarios::inspector::stall_an_inspector;
use crate::sites::{
    CATALOG_PY, COPY_CATALOG, FULL_NODE, HEAPS_JS, assert_catalog, assert_variable,
};

pub fn stacks_of_a_pod(lab: &mut Lab) {
    const IMAGE: &str = "localhost/catalog:1";
    lab.write("/srv/catalog.py", CATALOG_PY);
    import_image(lab, IMAGE, COPY_CATALOG);

    let mut app = container("app", "", "128Mi");
    app["image"] = json!(IMAGE);
    app["command"] = json!(["/usr/bin/python3.13", "/srv/catalog.py", "0.2"]);
    app["securityContext"] = json!({ "runAsUser": 1000 });
    let mut private = pod("private", &[app.clone()]);
    private["metadata"]["annotations"] = json!({ "oomwhy/contents": "off" });
    let private = run_once(lab, TENANT, private);
    assert_json!(kill_in(lab, &private, 0), { "contents": null });

    let catalog = run_once(lab, TENANT, pod("catalog", &[app]));
    let kill = kill_in(lab, &catalog, 0);
    assert_catalog(lab, &kill);
    assert_variable(&kill, "cache");
    let event = api::wait_for_event(lab, &catalog, KILLED);
    assert_contains(text(&event["message"]), "cache, a dict of");
}

pub fn full_heap_of_a_pod(lab: &mut Lab) {
    const IMAGE: &str = "localhost/club:1";
    lab.write("/srv/heaps.js", HEAPS_JS);
    import_image(
        lab,
        IMAGE,
        r"cp -rL --parents /srv/heaps.js /usr/bin/node /usr/share/nodejs $(ldd /usr/bin/node | grep -o '/[^ ]*') .",
    );
    let mut app = container("app", "", "256Mi");
    app["image"] = json!(IMAGE);
    app["command"] = format!("/usr/bin/{FULL_NODE}").split(' ').collect();
    let club = run_once(lab, TENANT, pod("club", &[app]));
    let event = api::wait_for_event(lab, &club, "HeapLimitReached");
    for words in ["its own heap limit of 48 MiB", "% was string"] {
        assert_contains(text(&event["message"]), words);
    }
}

/// An inspector that is left behind counts against the pod's 64Mi, beside the two that go on.
pub fn stacks_beside_a_stalled_mount(lab: &mut Lab) {
    let server = stall_an_inspector(lab);
    let app = container("app", "exec hog take=2M sleep=5 take=all@8M", "48Mi");
    let neighbour = run_once(lab, TENANT, pod("neighbour", &[app]));
    let kill = kill_in(lab, &neighbour, 0);
    assert!(
        kill["allocations"]["sites"][0]
            .to_string()
            .contains("/bin/hog"),
        "{kill}"
    );
    // Linux keeps a cgroup's peak from 5.19 on.
    let peak = lab.try_sh("cat $CG/$(cut -d: -f3- /proc/$(pgrep -x oomwhy)/cgroup)/memory.peak");
    if let Ok(bytes) = peak.stdout.trim().parse::<u64>() {
        println!(
            "        the agent's container peaked at {} MiB",
            bytes >> 20
        );
    }
    server.end(lab);
    assert_json!(chart::agent(lab)["status"]["containerStatuses"][0], { "restartCount": 0 });
    // Its own SIGKILL to an inspector is no event.
    assert!(
        !lab.events
            .iter()
            .any(|event| event["victims"][0]["comm"] == "oomwhy-inspect")
    );
}
