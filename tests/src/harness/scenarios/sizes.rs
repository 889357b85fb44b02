//! `size`, from what the agent has recorded of real cgroups.

use serde_json::Value;

use super::scenarios;
use crate::checks::{MIB, assert_json, number};
use crate::lab::Lab;

scenarios! {
    sizes_count_spikes_and_no_page_cache: OneOfEach + OwnAgent,
    sizes_know_how_each_run_ended: OneOfEach + OwnAgent,
    sizes_of_a_cgroup_whose_totals_lag: V1 + OwnAgent,
}

fn unit(lab: &mut Lab, name: &str, limit: &str) -> String {
    let path = format!("system.slice/{name}.service");
    lab.cgroup(&path, limit);
    path
}

fn sizes(lab: &mut Lab) -> Vec<Value> {
    let lines = lab.sh("oomwhy size -o json /disk/history");
    lab.parse_events(&lines)
}

#[track_caller]
fn size_of(lab: &mut Lab, name: &str) -> Value {
    lab.wait_until(&format!("a size for {name}"), |lab| {
        let is_wanted =
            |size: &Value| size["workload"]["systemd"]["unit"] == format!("{name}.service");
        sizes(lab).into_iter().find(is_wanted)
    })
}

fn sizes_count_spikes_and_no_page_cache(lab: &mut Lab) {
    let older = unit(lab, "older", "256M");
    lab.spawn(&format!("in={older} take=20M ready hold"));
    lab.start_agent("oomwhy trace -o json --history /disk/history");

    // It comes and goes between two samples, or nearly.
    let brief = unit(lab, "brief", "256M");
    lab.sh(&format!(
        "hog in={brief} take=40M; until rmdir $CG/{brief}; do sleep 0.1; done"
    ));
    let spiky = unit(lab, "spiky", "512M");
    lab.hog(&format!(
        "in={spiky} take=10M sleep=2 take=90M free=90M sleep=2"
    ));
    let reader = unit(lab, "reader", "256M");
    lab.hog(&format!(
        "in={reader} exec sh -c 'dd if=/dev/zero of=/disk/large bs=1M count=100 conv=fsync; hog take=4M sleep=3'"
    ));
    let killed = unit(lab, "killed", "32M");
    lab.hog(&format!("in={killed} take=all"));
    lab.kill();

    for (name, least, most) in [("brief", 40, 48), ("spiky", 100, 110), ("reader", 4, 16)] {
        let size = size_of(lab, name);
        let peak = number(&size["peak_working_set_bytes"]) / MIB;
        assert!((least..=most).contains(&peak), "{size}");
        assert_json!(size, { "whole_runs": 1, "kills": 0, "advice": [{ "kind": "too_little_data" }] });
    }
    assert!(number(&size_of(lab, "killed")["suggested_bytes"]) > 32 * MIB);

    lab.stop_agent();
    assert_json!(size_of(lab, "older"), { "suggested_bytes": null, "advice": [{ "kind": "too_little_data" }] });
    assert_eq!(lab.of_type("usage"), [] as [Value; 0]);
    let usages = lab.sh(r#"grep -h '"type":"usage"' /disk/history/*"#);
    assert_eq!(lab.parse_events(&usages).len(), 5, "{usages}");
}

fn sizes_know_how_each_run_ended(lab: &mut Lab) {
    lab.start_agent("oomwhy trace -o json --history /disk/history");
    let endings = [
        ("completed", ":", "exit 0"),
        ("failed", ":", "exit 1"),
        ("stopped", "kill $pid", "exit 0"),
    ];
    let paths = endings.map(|(name, ..)| format!("system.slice/{name}.service"));
    for round in 0..3 {
        for ((name, _, exit), path) in endings.iter().zip(&paths) {
            unit(lab, name, "512M");
            lab.sh(&format!(
                "rm -f /tmp/end; hog in={path} exec sh -c 'trap \"exit 0\" TERM; hog take=$((8 + 4 * {round}))M sleep=2
                    until [ -e /tmp/end ]; do sleep 1; done; {exit}' >/dev/null 2>&1 & echo $! >/tmp/{name}"
            ));
        }
        lab.hog("sleep=4");
        for ((name, stop, _), path) in endings.iter().zip(&paths).rev() {
            lab.sh(&format!(
                "pid=$(cat /tmp/{name}); {stop}; [ {name} = stopped ] || : >/tmp/end
                until rmdir $CG/{path}; do sleep 0.2; done"
            ));
        }
    }
    // Each round peaks higher, so it is written at once. A run that goes on has no ending yet.
    let ended = r#"grep -h '"type":"usage".*"ending"' /disk/history/*"#;
    lab.wait_for(&format!("[ $({ended} | wc -l) = 9 ]"));
    lab.stop_agent();
    let usages = lab.sh(ended);
    for usage in lab.parse_events(&usages) {
        let name = usage["ending"].as_str().unwrap_or_default();
        assert_json!(usage, { "workload": { "systemd": { "unit": format!("{name}.service") } } });
    }
    let command = "systemctl set-property -- completed.service MemoryMax=128M";
    assert_json!(size_of(lab, "completed"), { "advice": [{ "kind": "lower_limit", "command": command }] });
    assert_json!(size_of(lab, "failed"), { "failed_runs": 3, "suggested_bytes": null });
    assert_json!(size_of(lab, "stopped"), { "whole_runs": 3, "suggested_bytes": null });
}

/// Linux 5.10 adds to `total_rss` in batches from each CPU. So pages that are freed on two CPUs
/// nearly always leave it above 0 for good.
fn sizes_of_a_cgroup_whose_totals_lag(lab: &mut Lab) {
    lab.start_agent("oomwhy trace -o json --history /disk/history");
    let mut trials = 0;
    let name = lab.wait_until("an empty cgroup with a total_rss", |lab| {
        trials += 1;
        let name = format!("lagging{trials}");
        let path = unit(lab, &name, "256M");
        let steps = format!("exec taskset 1 hog in={path} take={trials}M ready hold");
        let [staying, moving] = [(); 2].map(|()| lab.spawn(&steps));
        lab.sh(&format!("taskset -p 2 {moving}; kill {staying} {moving}"));
        lab.wait_for(&format!("! grep -q . $CG/{path}/cgroup.procs"));
        let total = format!("awk '/^total_rss / {{ print $2 }}' $CG/{path}/memory.stat");
        (lab.number(&total) > 0).then_some(name)
    });
    assert_json!(size_of(lab, &name), { "whole_runs": 1 });
}
