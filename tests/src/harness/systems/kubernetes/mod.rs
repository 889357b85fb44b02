//! Kubernetes: one node with a real control plane, kubelet and containerd, and the chart installed
//! by helm. The agent is the chart's pod, and its log is the scenarios' stream of events.

mod advice;
mod api;
mod bench;
mod chart;
mod cluster;
mod evictions;
mod explain;
mod export;
mod kills;
mod node;
mod questions;
mod sizes;
mod stacks;
mod workloads;

use self::advice::lasting_advice;
use self::bench::bench_250_pods;
use self::cluster::{api_server_away, doctor, other_profiles};
use self::evictions::eviction;
use self::explain::explain_reads_kubectl;
use self::export::prometheus_alert;
use self::kills::{
    child_kill, crash_loop, deleted_pod_and_otlp, full_empty_dir, node_wide_oom,
    ray_pod_near_its_limit,
};
use self::questions::{
    cluster_answers_as_the_history, cluster_needs_its_rights, cluster_question_in_a_storm,
    from_an_alert_to_the_fix,
};
use self::sizes::pods_fit_their_sizes;
use self::stacks::{full_heap_of_a_pod, stacks_beside_a_stalled_mount, stacks_of_a_pod};
use super::System;
use crate::lab::Lab;
use crate::scenarios::scenarios;

pub const SYSTEM: System = System {
    name: "kubernetes",
    set_up: node::set_up,
    begin,
    scenarios: ALL,
};

// Those that need the kubelet's other settings are together, so that it restarts once.
scenarios! {
    crash_loop: Every,
    stacks_of_a_pod: Every,
    full_heap_of_a_pod: Every,
    stacks_beside_a_stalled_mount: Every,
    full_empty_dir: Every,
    deleted_pod_and_otlp: Every,
    ray_pod_near_its_limit: Every,
    lasting_advice: Every,
    explain_reads_kubectl: Every,
    pods_fit_their_sizes: Every,
    prometheus_alert: Every,
    cluster_answers_as_the_history: Every,
    cluster_needs_its_rights: Every,
    cluster_question_in_a_storm: Every,
    from_an_alert_to_the_fix: Every,
    node_wide_oom: Every,
    child_kill: Every,
    eviction: Every,
    doctor: Every,
    other_profiles: Every,
    api_server_away: Every,
    bench_250_pods: Every,
}

fn begin(lab: &mut Lab) {
    node::start_api_server(lab);
    workloads::remove_all(lab);
    chart::install(lab);
    lab.forget();
}
