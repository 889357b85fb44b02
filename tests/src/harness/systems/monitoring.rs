//! What the chart renders for other clusters than the tests', and export to a receiver with TLS.

use super::notices::{
    crash_loop_reaches_slack_through_a_proxy, stall_alert_names_its_workload,
    top_keeps_what_has_just_died,
};
use super::prometheus::{self, query, wait_for_sample};
use super::{System, service};
use crate::checks::{assert_contains, assert_json};
use crate::lab::Lab;
use crate::scenarios::paths::{CONTAINER, CONTAINER_ID, POD, POD_UID};
use crate::scenarios::scenarios;

pub const SYSTEM: System = System {
    name: "monitoring",
    set_up,
    begin: |lab| lab.forget(),
    scenarios: ALL,
};

scenarios! {
    selinux_type: Every,
    shared_volume: Every,
    labels_that_prometheus_renames: Every,
    otlp_with_certificates: Every,
    crash_loop_reaches_slack_through_a_proxy: Every,
    stall_alert_names_its_workload: Every,
    top_keeps_what_has_just_died: Every,
}

const TEMPLATE: &str =
    "/opt/lab/monitoring/bin/helm template oomwhy /usr/local/share/deploy/helm/oomwhy";

fn set_up(lab: &mut Lab) {
    lab.wait_for("systemctl is-active multi-user.target");
    service::set_up(lab, "");
}

fn selinux_type(lab: &mut Lab) {
    let mut rendered = |values| {
        let text = lab.sh(&format!("{TEMPLATE} --set {values}"));
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let alone = rendered("seLinuxType=control_t");
    assert_contains(
        &alone,
        r#"seLinuxOptions: type: "control_t" seccompProfile: type: RuntimeDefault"#,
    );
    assert!(!alone.contains("securitycontextconstraints"));
    assert_contains(
        &rendered("openshift=true"),
        r#"seLinuxOptions: type: "spc_t""#,
    );
}

fn shared_volume(lab: &mut Lab) {
    let values = "history.existingClaim=nfs,webhook.notify={kill},onEventNotify={near_limit}";
    let rendered = lab.sh(&format!(
        "{TEMPLATE} --set '{values}' | tr -d \\\" | tr -s ' \\n' ' '"
    ));
    for part in [
        "name: history persistentVolumeClaim: claimName: nfs",
        "--webhook-notify=kill - --on-event-notify=near_limit - --history-max-age-of-others=30d",
    ] {
        assert_contains(&rendered, part);
    }
}

/// OpenShift's Prometheus for user workloads does not honour a metric's own labels.
fn labels_that_prometheus_renames(lab: &mut Lab) {
    lab.sh(&format!(
        "{TEMPLATE} --show-only templates/monitoring.yaml \
            --set metrics.exportedLabels=true,metrics.prometheusRule=true,metrics.dashboard=true >/run/rendered
        sed -n '/^spec:/,/^---/ {{ /^ /p }}' /run/rendered >/run/rules.yaml
        mkdir -p /var/log/containers
        ln -sf /var/log/pods/shop_web_{POD_UID}/app/0.log /var/log/containers/web_shop_app-{CONTAINER_ID}.log"
    ));
    service::run_agent(lab, "OOMWHY_LISTEN=127.0.0.1:9464");
    prometheus::start(lab, "/run/rules.yaml", "127.0.0.1:9464", false);
    wait_for_sample(lab, "count_over_time(oomwhy_info[1m]) > 1");
    lab.cgroup(&format!("{POD}/{CONTAINER}"), "16M");
    lab.hog(&format!("in={POD}/{CONTAINER} take=all"));

    let alert = wait_for_sample(lab, "ALERTS{alertname='OOMKill',alertstate='firing'}");
    assert_json!(alert["metric"], { "exported_namespace": "shop", "exported_container": "app" });
    assert_json!(
        query(lab, "oomwhy_kills_total{namespace='shop'}").expect("an answer"),
        [null]
    );
    let dashboard = lab.sh("sed '1,/oomwhy.json: |/d; /^---/,$d' /run/rendered");
    assert_contains(
        &dashboard,
        "label_values(oomwhy_kills_total, exported_namespace)",
    );
    prometheus::assert_panels_have_samples(lab, &dashboard, "shop");
    lab.sh("systemctl stop prometheus-lab");
}

/// The receiver has a certificate that no system trusts, and takes only clients that have one too.
fn otlp_with_certificates(lab: &mut Lab) {
    lab.sh("mkdir -p /run/tls; cd /run/tls
        for name in server client; do
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name \
                -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout $name.key -out $name.crt
        done
        systemd-run -q --collect -u receiver --same-dir sh -c 'sleep inf | openssl s_server -quiet -accept 127.0.0.1:4318 \
            -cert server.crt -key server.key -CAfile client.crt -Verify 1 -verify_return_error >received'");
    let variables = [
        "ENDPOINT=https://127.0.0.1:4318",
        "HEADERS=Authorization=Bearer%20abc",
        "CERTIFICATE=/run/tls/server.crt",
        "CLIENT_CERTIFICATE=/run/tls/client.crt",
        "CLIENT_KEY=/run/tls/client.key",
        "TIMEOUT=3000",
    ]
    .map(|setting| format!("OTEL_EXPORTER_OTLP_{setting}"));
    service::run_agent(lab, &format!("OOMWHY_OTLP=1\n{}", variables.join("\n")));
    // It never answers, so the agent gives up and sends the request again.
    lab.wait_for("[ $(grep -ac 'authorization: Bearer abc' /run/tls/received) -ge 2 ]");
    lab.sh("grep -aq oomwhy.start /run/tls/received; systemctl stop receiver");
    service::stop_agent(lab);
}
