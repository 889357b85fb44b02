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
use crate::checks::{assert_json, list};
use crate::lab::Lab;

const PROMETHEUS: &str = "127.0.0.1:9090";
const RECEIVED: &str = "/srv/otlp/received";

pub fn prometheus_alert(lab: &mut Lab) {
    // The agent still counts the kills of an earlier run in a kept guest.
    let name = format!("first-{}", lab.number("date +%s"));
    let script = format!("exec {} take=all", gated_hog(lab, "first"));
    deploy(lab, &pod(&name, &[container("app", &script, "32Mi")]));
    start_prometheus(lab);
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

    let dashboard = api::parse(&lab.sh(&format!("cat {CHART}/files/dashboard.json")));
    for panel in list(&dashboard["panels"]) {
        let variables = [
            ("$namespace", ".*"),
            ("$__range_s", "60"),
            ("$__range", "1m"),
            ("$__interval", "1m"),
        ];
        let expression = text(&panel["targets"][0]["expr"]).to_owned();
        let expression =
            (variables.iter()).fold(expression, |it, (name, value)| it.replace(name, value));
        let samples = query(lab, &expression).unwrap_or_else(|| panic!("{expression} is refused"));
        assert!(
            samples[0].is_object() || panel["title"] == "Warnings",
            "nothing for {expression}"
        );
    }
    let scrape = chart::scrape(&chart::agent(lab));
    lab.sh(&format!(
        "systemctl stop prometheus-lab; {scrape} | promtool check metrics"
    ));
}

/// With the shipped rules, and with what the Prometheus operator makes of the PodMonitor.
fn start_prometheus(lab: &mut Lab) {
    let settings = json!({
        "global": { "scrape_interval": "3s", "evaluation_interval": "3s" },
        "rule_files": [format!("{CHART}/files/alerts.yaml")],
        "scrape_configs": [{
            "job_name": "oomwhy",
            "honor_labels": true,
            "static_configs": [{
                "targets": [format!("{}:9464", text(&chart::agent(lab)["status"]["podIP"]))],
                "labels": { "node": "node1", "namespace": "oomwhy", "container": "oomwhy" },
            }],
        }],
    });
    lab.write("/run/prometheus.json", &settings.to_string());
    lab.sh(&format!(
        "systemctl stop prometheus-lab || :
        systemd-run -q --collect --unit=prometheus-lab prometheus --config.file=/run/prometheus.json \
            --storage.tsdb.path=$(mktemp -d) --web.listen-address={PROMETHEUS}"
    ));
}

/// The samples, if Prometheus is up and takes the expression.
fn query(lab: &mut Lab, expression: &str) -> Option<Value> {
    let answer = lab.try_sh(&format!(
        "curl -sSf http://{PROMETHEUS}/api/v1/query --data-urlencode query@- <<'END'\n{expression}\nEND"
    ));
    (answer.status == 0).then(|| api::parse(&answer.stdout)["data"]["result"].take())
}

fn wait_for_sample(lab: &mut Lab, expression: &str) -> Value {
    lab.wait_until(expression, |lab| query(lab, expression)?.get(0).cloned())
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
            .filter_map(|it| it.strip_suffix('\n'));
        whole
            .flat_map(records)
            .find(|it| it["attributes"]["log.record.uid"] == event["id"])
    })
}

fn records(hex: &str) -> Vec<Value> {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).expect("hex");
    let bytes: Vec<_> = (0..hex.len()).step_by(2).map(byte).collect();
    let request = ExportLogsServiceRequest::decode(&bytes[..]).expect("an OTLP request");
    let mut records = Vec::new();
    for logs in request.resource_logs {
        let resource = object(logs.resource.unwrap_or_default().attributes);
        for record in logs.scope_logs.into_iter().flat_map(|it| it.log_records) {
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
        .map(|it| (it.key, plain(it.value)))
        .collect()
}

fn plain(value: Option<AnyValue>) -> Value {
    match value.and_then(|it| it.value) {
        Some(StringValue(text)) => text.into(),
        Some(IntValue(number)) => number.into(),
        other => panic!("{other:?} is neither text nor a number"),
    }
}
