//! The chart, as helm installs it with the built image.

use serde_json::Value;

use super::api::{self, text};
use super::export;
use crate::checks::list;
use crate::lab::Lab;
use crate::recorder;

pub const CHART: &str = "/usr/local/share/deploy/helm/oomwhy";
const AGENTS: &str = "/api/v1/namespaces/oomwhy/pods";
const ARCHIVE: &str = "/usr/local/share/image.tar";

/// Once a boot, and again in a kept guest when the image or the chart has changed.
pub fn install(lab: &mut Lab) {
    let build = lab.sh(&format!(
        "(tar -xOf {ARCHIVE} index.json; find {CHART} -type f -exec cat {{}} +) | md5sum | head -c 32"
    ));
    if lab.try_sh("cat /run/installed").stdout == build {
        return;
    }
    let endpoint = export::start_receiver(lab);
    lab.sh(&format!("ctr -n k8s.io images import {ARCHIVE}"));
    let values = format!(
        "podAnnotations.build={build},clusterName=lab,otlp.endpoint={endpoint},\
         'extraEnv[0].name={},extraEnv[0].value={}'",
        recorder::VARIABLE,
        lab.recorder.is_on
    );
    let agent = helm(lab, "oomwhy", &format!("--set-string {values}"), |pod| {
        pod["metadata"]["annotations"]["build"] == build
    });
    follow(lab, &agent);
    lab.sh(&format!("printf {build} >/run/installed"));
}

/// Installs a release in the namespace of its name, and returns its pod once that is Ready.
pub fn helm(lab: &mut Lab, release: &str, flags: &str, is_new: impl Fn(&Value) -> bool) -> Value {
    // The server checks the objects anyway, and helm's own check takes a minute here.
    lab.sh(&format!(
        "helm upgrade --install {release} {CHART} -n {release} --create-namespace --disable-openapi-validation {flags}"
    ));
    api::wait_for_item(lab, &format!("/api/v1/namespaces/{release}/pods"), |pod| {
        is_new(pod) && is_ready(pod)
    })
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = list(&pod["status"]["conditions"]).iter();
    conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// An agent reports kills some seconds before the kubelet has found it ready.
pub fn wait_until_ready(lab: &mut Lab) {
    api::wait_for_item(lab, AGENTS, is_ready);
}

/// The runtime's logs of the agent's container: one for each run.
pub fn log_folder(agent: &Value) -> String {
    let [namespace, name, uid] =
        ["namespace", "name", "uid"].map(|field| text(&agent["metadata"][field]));
    format!("/var/log/pods/{namespace}_{name}_{uid}/oomwhy")
}

/// Copies the agent's output to where the lab reads it. The runtime cuts long lines into parts.
fn follow(lab: &mut Lab, agent: &Value) {
    let script = format!(
        r#"tail -qF -n +1 $(seq -f {}/%g.log 0 9) | while read -r _ stream part text; do
            case $stream$part in
                stdoutP) printf %s "$text" ;;
                stdoutF) printf '%s\n' "$text" ;;
                stderrP) printf %s "$text" >>/run/agent.log ;;
                *) printf '%s\n' "$text" >>/run/agent.log ;;
            esac
        done >>/run/events"#,
        log_folder(agent)
    );
    lab.write("/run/follow", &script);
    lab.sh("systemctl stop follow || :; systemd-run -q --collect --unit=follow sh /run/follow");
}

/// The pod.
pub fn agent(lab: &mut Lab) -> Value {
    api::wait_for_item(lab, AGENTS, |pod| pod["spec"]["nodeName"] == "node1")
}

/// A command that prints the agent's metrics.
pub fn scrape(agent: &Value) -> String {
    let address = text(&agent["status"]["podIP"]);
    format!("curl -sSf http://{address}:9464/metrics")
}

pub fn signal(lab: &mut Lab, name: &str) {
    lab.sh(&format!("kill -{name} $(pgrep -x oomwhy)"));
}
