//! The cluster's own programs, each a unit of the guest's systemd.

use serde_json::{Value, json};

use super::api::{self, ADDRESS, TOKEN};
use super::workloads::{IMAGE, NEIGHBOUR, TENANT};
use crate::lab::Lab;

pub const NODE_ADDRESS: &str = "10.99.0.1";
pub const STATIC_PODS: &str = "/etc/kubernetes/manifests";
pub const KUBECONFIG: &str = "/root/.kube/config";
const CERTIFICATE: &str = "/etc/kubernetes/tls.crt";
const KEY: &str = "/etc/kubernetes/tls.key";

pub fn set_up(lab: &mut Lab) {
    lab.wait_for("systemctl is-active multi-user.target");
    lab.sh(&format!(
        "ln -sf /opt/lab/kubernetes/bin/* /usr/local/bin
        ip address add {ADDRESS}/32 dev d0
        mkdir -p {STATIC_PODS}
        echo {TOKEN},admin,1,system:masters >/etc/kubernetes/tokens
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=node1 \
            -addext subjectAltName=IP:{ADDRESS} -addext basicConstraints=CA:FALSE \
            -keyout {KEY} -out {CERTIFICATE}
        openssl pkey -in {KEY} -pubout -out {KEY}.pub"
    ));
    start(
        lab,
        "etcd",
        "--data-dir=/run/etcd --heartbeat-interval=500 --election-timeout=2500 \
        --backend-batch-interval=1s --listen-client-urls=http://127.0.0.1:2379 \
        --advertise-client-urls=http://127.0.0.1:2379 --listen-peer-urls=http://127.0.0.1:2380",
    );
    launch_api_server(lab);
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "contexts": [{ "name": "lab", "context": { "cluster": "lab", "user": "admin" } }],
        "users": [{ "name": "admin", "user": { "token": TOKEN } }],
        "clusters": [{
            "name": "lab",
            "cluster": { "server": format!("https://{ADDRESS}"), "certificate-authority": CERTIFICATE },
        }],
    });
    lab.write(KUBECONFIG, &kubeconfig.to_string());
    start_containerd(lab);
    import_workload_image(lab);
    start_api_server(lab);

    let common = format!("--kubeconfig={KUBECONFIG} --leader-elect=false --secure-port=0");
    let controllers = format!(
        "{common} --root-ca-file={CERTIFICATE} \
        --controllers=deployment,replicaset,daemonset,statefulset,job,serviceaccount,root-ca-cert-publisher"
    );
    start(lab, "kube-controller-manager", &controllers);
    start(lab, "kube-scheduler", &common);
    configure_kubelet(lab, &json!({}));
    for name in [TENANT, NEIGHBOUR] {
        let namespace = json!({ "metadata": { "name": name } });
        api::create(lab, "/api/v1/namespaces", &namespace);
    }
}

/// Go's collector and its idle threads cost much under emulation. On a busy host the API server
/// can miss a deadline of its own while it starts, and exit.
pub fn start(lab: &mut Lab, program: &str, arguments: &str) {
    lab.wait_for(&format!(
        "systemctl -q is-active {program} || systemd-run -q --collect --unit={program} -E GOGC=200 -E GOMAXPROCS=1 \
            -p Restart=always -p OOMScoreAdjust=-999 -p KillSignal=SIGKILL {program} {arguments}"
    ));
}

fn launch_api_server(lab: &mut Lab) {
    let arguments = format!(
        "--etcd-servers=http://127.0.0.1:2379 --secure-port=443 --advertise-address={NODE_ADDRESS} \
        --service-cluster-ip-range={ADDRESS}/24 --tls-cert-file={CERTIFICATE} --tls-private-key-file={KEY} \
        --token-auth-file=/etc/kubernetes/tokens --authorization-mode=RBAC \
        --service-account-issuer=https://{ADDRESS} --service-account-key-file={KEY}.pub \
        --service-account-signing-key-file={KEY} --enable-priority-and-fairness=false \
        --disable-admission-plugins=TaintNodesByCondition"
    );
    start(lab, "kube-apiserver", &arguments);
}

/// Unless it runs already. Waits until it is ready.
pub fn start_api_server(lab: &mut Lab) {
    launch_api_server(lab);
    lab.wait_for(&api::curl("GET", "/readyz"));
}

fn start_containerd(lab: &mut Lab) {
    let settings = format!(
        "version = 2
        [plugins.'io.containerd.grpc.v1.cri']
        sandbox_image = '{IMAGE}'
        cni.bin_dir = '/usr/lib/cni'
        containerd.runtimes.runc.runtime_type = 'io.containerd.runc.v2'
        containerd.runtimes.runc.options.SystemdCgroup = true"
    );
    lab.write("/etc/containerd/config.toml", &settings);
    let addresses = json!({ "type": "host-local", "subnet": "10.98.0.0/24", "routes": [{ "dst": "10.96.0.0/14" }] });
    let network = json!({
        "cniVersion": "1.0.0",
        "name": "pods",
        "plugins": [{ "type": "ptp", "ipam": addresses }],
    });
    lab.write("/etc/cni/net.d/pods.conflist", &network.to_string());
    lab.sh("systemctl start containerd");
}

/// busybox and `hog`. Left to itself it sleeps, so it also serves as the pods' sandbox.
fn import_workload_image(lab: &mut Lab) {
    let fill = "mkdir bin; cp /usr/bin/busybox /usr/local/bin/hog bin
        for name in sh sleep dd; do ln -s busybox bin/$name; done";
    import_image(lab, IMAGE, fill);
}

/// `fill` is a script that puts the image's files in its working directory.
pub fn import_image(lab: &mut Lab, name: &str, fill: &str) {
    let config = json!({
        "architecture": "amd64",
        "os": "linux",
        "config": { "Cmd": ["/bin/sleep", "inf"], "Env": ["PATH=/bin"] },
        "rootfs": { "type": "layers", "diff_ids": ["sha256:HASH"] },
    });
    let manifest =
        json!([{ "Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"] }]);
    lab.sh(&format!(
        "cd $(mktemp -d); {fill}
        tar -cf layer.tar *
        echo '{config}' | sed s/HASH/$(sha256sum layer.tar | head -c 64)/ >config.json
        echo '{manifest}' >manifest.json
        tar -c *.json layer.tar | ctr -n k8s.io images import -"
    ));
}

/// Restarts the kubelet, unless these are its changes already. Without any, it evicts nothing.
pub fn configure_kubelet(lab: &mut Lab, changes: &Value) {
    let mut settings = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupDriver": "systemd",
        "authentication": { "anonymous": { "enabled": true }, "webhook": { "enabled": false } },
        "authorization": { "mode": "AlwaysAllow" },
        "tlsCertFile": CERTIFICATE,
        "tlsPrivateKeyFile": KEY,
        "staticPodPath": STATIC_PODS,
        "makeIPTablesUtilChains": false,
        "evictionHard": { "memory.available": "0%" },
    });
    for (name, value) in changes.as_object().into_iter().flatten() {
        settings[name] = value.clone();
    }
    let (path, settings) = ("/etc/kubernetes/kubelet.json", settings.to_string());
    if lab.try_sh(&format!("cat {path}")).stdout.trim() != settings {
        lab.write(path, &settings);
        lab.try_sh("systemctl stop kubelet");
    }
    let arguments = format!("--config={path} --kubeconfig={KUBECONFIG} --node-ip={NODE_ADDRESS}");
    start(lab, "kubelet", &arguments);
}
