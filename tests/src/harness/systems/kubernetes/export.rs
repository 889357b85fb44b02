//! What leaves the cluster: metrics for a real Prometheus, and OTLP logs.

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value::{IntValue, StringValue};
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use prost::Message;
use serde_json::{Value, json};

use super::api::{self, text};
use super::chart::{self, CHART};
use super::node::{self, NODE_ADDRESS};
use super::workloads::{TENANT, container, deploy, gated_hog, open, pod};
use crate::checks::assert_json;
use crate::lab::Lab;
use crate::systems::prometheus::{self, query, wait_for_sample};

const RECEIVED: &str = "/srv/otlp/received";

pub fn prometheus_alert(lab: &mut Lab) {
    // The agent still counts the kills of an earlier run in a kept guest.
    let name = format!("first-{}", lab.number("date +%s"));
    let script = format!("exec {} take=all", gated_hog(lab, "first"));
    deploy(lab, &pod(&name, &[container("app", &script, "32Mi")]));
    let target = format!("{}:9464", text(&chart::agent(lab)["status"]["podIP"]));
    prometheus::start(lab, &format!("{CHART}/files/alerts.yaml"), &target, true);
    wait_for_sample(lab, "oomwhy_pod_watch_up{node='node1'} == 1");
    let alert = format!("ALERTS{{alertname='OOMKill',alertstate='firing',workload='{name}'}}");
    assert_eq!(query(lab, &alert), Some(json!([])));

    open(lab, "first");
    assert_json!(wait_for_sample(lab, &alert)["metric"], {
        "namespace": TENANT,
        "workload_kind": "Deployment",
        "container": "app",
        "killer": "kernel",
    });
    let kills = wait_for_sample(lab, &format!("oomwhy_kills_total{{workload='{name}'}}"));
    assert_eq!(kills["value"][1], "1");

    let dashboard = lab.sh(&format!("cat {CHART}/files/dashboard.json"));
    prometheus::assert_panels_have_samples(lab, &dashboard, ".*");
    let scrape = chart::scrape(&chart::agent(lab));
    lab.sh(&format!(
        "systemctl stop prometheus-lab; {scrape} | promtool check metrics"
    ));
}

/// A receiver that keeps each request as a line of hex. Returns its endpoint.
pub fn start_receiver(lab: &mut Lab) -> String {
    let script = format!(
        "#!/bin/sh
        [ $PATH_INFO$CONTENT_TYPE = /v1/logsapplication/x-protobuf ] || exit
        echo $(head -c $CONTENT_LENGTH | basenc --base16 -w0) >>{RECEIVED}
        printf 'Content-Type: application/x-protobuf\\r\\n\\r\\n'"
    );
    lab.write("/srv/otlp/cgi-bin/otlp", &script);
    lab.sh("chmod +x /srv/otlp/cgi-bin/otlp");
    node::start(
        lab,
        "busybox",
        &format!("httpd -f -p {NODE_ADDRESS}:4318 -h /srv/otlp"),
    );
    format!("http://{NODE_ADDRESS}:4318/cgi-bin/otlp")
}

pub fn forget_records(lab: &mut Lab) {
    lab.sh(&format!(": >{RECEIVED}"));
}

/// Waits for the event's log record, decoded with OpenTelemetry's own definitions.
pub fn record_of(lab: &mut Lab, event: &Value) -> Value {
    lab.wait_until("an OTLP record", |lab| {
        let received = lab.sh(&format!("cat {RECEIVED}"));
        let whole = received
            .split_inclusive('\n')
            .filter_map(|line| line.strip_suffix('\n'));
        whole
            .flat_map(records)
            .find(|record| record["attributes"]["log.record.uid"] == event["id"])
    })
}

fn records(hex: &str) -> Vec<Value> {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).expect("hex");
    let bytes: Vec<_> = (0..hex.len()).step_by(2).map(byte).collect();
    let request = ExportLogsServiceRequest::decode(&bytes[..]).expect("an OTLP request");
    let mut records = Vec::new();
    for logs in request.resource_logs {
        let resource = object(logs.resource.unwrap_or_default().attributes);
        for record in logs
            .scope_logs
            .into_iter()
            .flat_map(|scope| scope.log_records)
        {
            records.push(json!({
                "resource": resource,
                "event_name": record.event_name,
                "attributes": object(record.attributes),
                "body": api::parse(text(&plain(record.body))),
            }));
        }
    }
    records
}

fn object(attributes: Vec<KeyValue>) -> Value {
    attributes
        .into_iter()
        .map(|attribute| (attribute.key, plain(attribute.value)))
        .collect()
}

fn plain(value: Option<AnyValue>) -> Value {
    match value.and_then(|any| any.value) {
        Some(StringValue(text)) => text.into(),
        Some(IntValue(number)) => number.into(),
        other => panic!("{other:?} is neither text nor a number"),
    }
}
