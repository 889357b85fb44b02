//! What someone on call hears from the service: Slack's format through a real proxy, alerts, and `doctor`.

use serde_json::Value;

use super::prometheus::{self, wait_for_sample};
use super::service;
use crate::checks::{assert_contains, assert_json};
use crate::lab::Lab;

const RECEIVER: &str = "
import http.server, ssl
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        with open('received', 'ab') as file:
            file.write(self.rfile.read(int(self.headers['content-length'])))
        self.send_response(200)
        self.end_headers()
server = http.server.HTTPServer(('127.0.0.1', 8443), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain('server.crt', 'server.key')
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()";

pub fn crash_loop_reaches_slack_through_a_proxy(lab: &mut Lab) {
    lab.write("/run/chat/receiver.py", RECEIVER);
    lab.write(
        "/run/chat/proxy.conf",
        "Port 3128\nListen 127.0.0.1\nBasicAuth ada s3cret\nLogFile \"/run/chat/proxy.log\"",
    );
    lab.sh("cd /run/chat; : >received; echo 127.0.0.1 chat.example >>/etc/hosts
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=chat \
            -addext subjectAltName=DNS:chat.example -addext basicConstraints=CA:FALSE -keyout server.key -out server.crt
        systemd-run -q --collect -u chat --same-dir python3 receiver.py
        systemd-run -q --collect -u proxy tinyproxy -d -c /run/chat/proxy.conf");
    service::run_agent(
        lab,
        "OOMWHY_WEBHOOK=https://chat.example:8443/hook\nOOMWHY_WEBHOOK_FORMAT=slack\n\
         HTTPS_PROXY=http://ada:s3cret@127.0.0.1:3128\nNO_PROXY=other.example,\nSSL_CERT_FILE=/run/chat/server.crt\n\
         OOMWHY_NOTIFY=stop\nOOMWHY_WEBHOOK_NOTIFY=kill,warning",
    );
    lab.wait_for("oomwhy doctor --test-notice");
    lab.sh(
        "grep 'A test of oomwhy' /run/chat/received; : >/run/chat/received
        grep 'CONNECT chat.example:8443' /run/chat/proxy.log",
    );

    // The first round lingers near the limit, so that it is foreseen.
    lab.sh("systemd-run -q -u loop -p MemoryMax=32M -p Restart=always -p RestartSec=0 -p StartLimitIntervalSec=0 \
        sh -c '[ -e /run/chat/again ] && exec hog take=all; : >/run/chat/again; exec hog take=30M sleep=10 take=all'");
    lab.wait_until("100 kills", |lab| {
        (lab.of_type("kill").len() >= 100).then_some(())
    });
    lab.sh("systemctl stop loop; systemctl reset-failed");
    let kills = lab.kills().len();
    assert_json!(doctor(lab), [{ "status": "ok" }, { "status": "ok" }, { "check": "losses" }]);
    let notice = lab.sh("grep 'OOM kill' /run/chat/received | jq -r '.blocks[-1].text.text'");
    let (_, command) = notice.split_once("sudo ").expect("a command");
    assert_contains(
        &lab.sh(&format!("{} </dev/null", command.trim())),
        &format!("{kills} kills"),
    );

    service::stop_agent(lab);
    assert_contains(
        &doctor(lab)[0]["detail"].to_string(),
        "oomwhy.service is inactive",
    );
    let notices = lab.sh("systemctl stop chat proxy; jq -r .text /run/chat/received");
    println!("{kills} kills gave:\n{notices}");
    assert!(notices.lines().count() <= 3, "{notices}");
    assert_contains(&notices, &format!("{} more OOM kills", kills - 1));
    assert!(!lab.sh("cat /run/agent.log").contains("s3cret"));
}

/// The checks of the agent, its history and its losses.
fn doctor(lab: &mut Lab) -> Value {
    let checks = lab.sh("oomwhy doctor -o json | tail -3 | jq -s .");
    serde_json::from_str(&checks).expect("JSON")
}

pub fn stall_alert_names_its_workload(lab: &mut Lab) {
    service::run_agent(lab, "OOMWHY_LISTEN=127.0.0.1:9464\nOOMWHY_STALLED_AFTER=5s");
    let rules = "/usr/local/share/deploy/helm/oomwhy/files/alerts.yaml";
    prometheus::start(lab, rules, "127.0.0.1:9464", true);
    lab.sh("systemd-run -q --collect -u slow -p MemoryHigh=32M -p MemorySwapMax=0 hog take=all");
    let alert = wait_for_sample(lab, "ALERTS{alertname='MemoryStall',alertstate='firing'}");
    assert_json!(alert["metric"], { "workload": "slow.service", "kind": "stalled" });

    // Another unit's kill does not hide it.
    lab.sh("systemd-run -q --wait --collect -u quick -p MemoryMax=32M hog take=all || :");
    lab.kill();
    let list = lab.sh("oomwhy report -o list /var/lib/oomwhy; systemctl kill -s KILL slow; systemctl stop prometheus-lab");
    assert_contains(&list, "unit slow.service");
    assert_contains(&list, "unit quick.service");
    assert!(
        !lab.sh("oomwhy report --unit slow /var/lib/oomwhy")
            .contains("quick")
    );
}

pub fn top_keeps_what_has_just_died(lab: &mut Lab) {
    service::run_agent(lab, "OOMWHY_NODE_NAME=not-the-host");
    // It dies from a low level, so only the history tells of its kill.
    let table = lab.wait_for(
        "systemd-run -q --collect -u doomed -p MemoryMax=32M hog sleep=2 take=all
        oomwhy top >/run/top; grep -q 'ended.* doomed.service' /run/top; cat /run/top",
    );
    assert!(!table.contains(".mount"), "{table}");
}
