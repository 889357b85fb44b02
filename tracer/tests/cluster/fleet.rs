//! Made-up histories of a Kubernetes cluster, from the first of March 2026.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde_json::{Value, json};

const LIMIT: u64 = 1 << 30;

pub struct Fleet {
    pub days: u64,
    pub pods_per_node: u64,
    pub deployments: u64,
}

impl Fleet {
    /// Each day has heartbeats, one kill with its warning, and a `usage` event for each pod.
    pub fn write_node(&self, folder: &Path, node: u64) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for day in 1..=self.days {
            let name = format!("2026-03-{day:02}.node-{node}.jsonl");
            let mut file = BufWriter::new(File::create(folder.join(name))?);
            let mut number = (node * 100 + day) << 32;
            let mut put = |minute: u64, kind: &str, fields: &Value| {
                let (fields, hour, minute) = (fields.to_string(), minute / 60, minute % 60);
                number += 1;
                writeln!(
                    file,
                    r#"{{"schema":1,"id":"{number:032x}","time":"2026-03-{day:02}T{hour:02}:{minute:02}:{:02}.{node:06}Z","node":"node-{node}","boot_id":"{node:036}","source":"sampler","type":"{kind}",{}"#,
                    node % 60,
                    &fields[1..]
                )
            };
            for minute in (0..24 * 60).step_by(10) {
                put(minute, "heartbeat", &json!({ "watched_ms": 600_000 }))?;
                if minute == 600 {
                    let (warning, kill) = self.death(node * self.pods_per_node + day % 2, day);
                    put(minute, "warning", &warning)?;
                    put(minute + 1, "kill", &kill)?;
                }
            }
            for pod in node * self.pods_per_node..(node + 1) * self.pods_per_node {
                let used = (100 + pod % self.deployments % 700) << 20;
                let usage = json!({
                    "scope": scope(pod), "workload": self.workload(pod), "working_set_bytes": used,
                    "peak_working_set_bytes": used, "peak_bytes": used, "peak_cache_in_use_bytes": 0,
                    "runtimes": [], "observed_ms": 86_400_000,
                    "manifest": { "owner_api_version": "apps/v1", "requests": { "cpu": "100m" } },
                });
                put(24 * 60 - 1, "usage", &usage)?;
            }
            file.flush()?;
        }
        Ok(())
    }

    fn death(&self, pod: u64, pid: u64) -> (Value, Value) {
        let workload = self.workload(pod);
        let process =
            json!({ "pid": pid, "comm": "java", "anon_rss_bytes": LIMIT, "workload": workload });
        let point = |index: u64| json!({ "offset_ms": 1000 * (index.cast_signed() - 127), "usage_bytes": LIMIT / 127 * index });
        let advice = json!([{ "kind": "raise_limit", "text": "Raise the limit to 1.5 GiB.", "suggested_bytes": LIMIT / 2 * 3 }]);
        let mut warning = json!({
            "scope": scope(pod), "top_consumers": [process], "timeline": (0..128).map(point).collect::<Vec<_>>(),
            "diagnosis": { "cause": "steady_growth", "summary": "It grew.", "advice": advice },
        });
        let mut kill = warning.clone();
        (warning["kind"], warning["workload"]) = (json!("near_limit"), workload);
        (kill["killer"], kill["victims"]) = (json!({ "kind": "kernel" }), json!([process]));
        (warning, kill)
    }

    fn workload(&self, pod: u64) -> Value {
        let deployment = pod % self.deployments;
        let name = format!("service-{deployment}");
        json!({
            "kubernetes": {
                "pod_uid": format!("{pod:036}"), "qos_class": "Burstable", "container": "app",
                "namespace": format!("team-{}", deployment % 3), "pod": format!("{name}-7d9f8b6c5-{pod:05x}"),
                "owner": { "kind": "Deployment", "name": name }, "restart_count": 0,
                "memory_request_bytes": LIMIT, "memory_limit_bytes": LIMIT,
            },
            "container": { "id": format!("{pod:064x}"), "runtime": "containerd", "image": format!("{name}:1.4") },
        })
    }
}

fn scope(pod: u64) -> Value {
    let cgroup = format!("/kubepods/burstable/pod{pod:036}/{pod:064x}");
    json!({ "level": "container", "cgroup": cgroup, "limit_bytes": LIMIT })
}
