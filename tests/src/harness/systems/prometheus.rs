//! A real Prometheus, which scrapes one agent.

use serde_json::{Value, json};

use crate::checks::list;
use crate::lab::Lab;

const ADDRESS: &str = "127.0.0.1:9090";

/// With the labels that the Prometheus operator gives the PodMonitor's target.
pub fn start(lab: &mut Lab, rule_file: &str, target: &str, honours_labels: bool) {
    let settings = json!({
        "global": { "scrape_interval": "3s", "evaluation_interval": "3s" },
        "rule_files": [rule_file],
        "scrape_configs": [{
            "job_name": "oomwhy",
            "honor_labels": honours_labels,
            "static_configs": [{
                "targets": [target],
                "labels": { "node": "node1", "namespace": "oomwhy", "container": "oomwhy" },
            }],
        }],
    });
    lab.write("/run/prometheus.json", &settings.to_string());
    lab.sh(&format!(
        "systemctl stop prometheus-lab || :
        systemd-run -q --collect --unit=prometheus-lab prometheus --config.file=/run/prometheus.json \
            --storage.tsdb.path=$(mktemp -d) --web.listen-address={ADDRESS}"
    ));
}

/// The samples, if Prometheus is up and takes the expression.
pub fn query(lab: &mut Lab, expression: &str) -> Option<Value> {
    let answer = lab.try_sh(&format!(
        "curl -sSf http://{ADDRESS}/api/v1/query --data-urlencode query@- <<'END'\n{expression}\nEND"
    ));
    let mut answer: Value = serde_json::from_str(&answer.stdout).ok()?;
    Some(answer["data"]["result"].take())
}

pub fn wait_for_sample(lab: &mut Lab, expression: &str) -> Value {
    lab.wait_until(expression, |lab| query(lab, expression)?.get(0).cloned())
}

/// After a kill in a namespace that matches `namespace`.
pub fn assert_panels_have_samples(lab: &mut Lab, dashboard: &str, namespace: &str) {
    let dashboard: Value = serde_json::from_str(dashboard).expect("a dashboard");
    let variables = [
        ("$namespace", namespace),
        ("$__range_s", "60"),
        ("$__range", "1m"),
        ("$__interval", "1m"),
    ];
    assert!(!list(&dashboard["panels"]).is_empty());
    for panel in list(&dashboard["panels"]) {
        let expression = panel["targets"][0]["expr"]
            .as_str()
            .expect("a query")
            .to_owned();
        let expression =
            (variables.iter()).fold(expression, |text, (name, value)| text.replace(name, value));
        let samples = query(lab, &expression).unwrap_or_else(|| panic!("{expression} is refused"));
        assert!(
            samples[0].is_object() || panel["title"] == "Warnings",
            "nothing for {expression}"
        );
    }
}
