//! Debian's Docker, Compose and Podman. Each scenario makes the change that it is advised to.

use serde_json::{Value, json};

use super::{System, service};
use crate::checks::{MIB, advice, assert_contains, assert_json};
use crate::lab::Lab;
use crate::recorder::Truth;
use crate::scenarios::scenarios;
use crate::sites::{CATALOG_PY, COPY_CATALOG, assert_catalog};

pub const SYSTEM: System = System {
    name: "containers",
    set_up,
    begin,
    scenarios: ALL,
};

scenarios! {
    docker_update: Every,
    docker_inspect: Every,
    compose_service: Every,
    podman_update: Every,
    removed_at_exit: Every,
    how_containers_end: Every,
    recreated_container: Every,
    stacks_of_a_container: Every,
}

const IMAGE: &str = "localhost/app:1";
const LIMITED: &str = "--network none --pull never --memory 32m";
/// It fits the limit that is advised.
const WORK: &str = "/hog take=40M";

fn set_up(lab: &mut Lab) {
    lab.wait_for("systemctl is-active multi-user.target");
    service::set_up(lab, "");
    lab.sh("cp -as --update=none /opt/lab/containers/usr /; cp -a /opt/lab/containers/etc /
        modprobe overlay
        systemd-run -u dockerd -p Delegate=yes dockerd --bridge=none --iptables=false --ip6tables=false
        tar -C /usr/local/bin -cf /run/image.tar hog");
    lab.wait_for(&format!("docker import /run/image.tar {IMAGE}"));
    lab.sh(&format!("podman import /run/image.tar {IMAGE}"));
}

fn begin(lab: &mut Lab) {
    lab.sh("ls /var/lib/docker/containers | xargs -r docker rm --force");
    service::run_agent(lab, "OOMWHY_WARN=none");
    lab.forget();
}

/// Runs a command that must end in a kill in the container `name`, and returns that.
fn killed(lab: &mut Lab, command: &str, runtime: &str, name: &str) -> Value {
    lab.forget();
    let outcome = lab.try_sh(command);
    assert_eq!(outcome.status, 137, "{}", outcome.stderr);
    let kill = lab.kill();
    let workload = json!({ "container": { "name": name, "runtime": runtime, "image": IMAGE } });
    assert_json!(kill, {
        "scope": { "level": "container", "limit_bytes": 32 * MIB },
        "victims": [{ "comm": "hog", "workload": workload }],
    });
    kill
}

fn update(lab: &mut Lab, engine: &str) {
    let run = format!("{engine} run --name web --init {LIMITED} {IMAGE} {WORK}");
    let kill = killed(lab, &run, engine, "web");
    let change = advice(&kill, "raise_limit");
    let command = change["command"].as_str().expect("a command");
    assert!(
        command.starts_with(&format!("{engine} update ")),
        "{command}"
    );
    lab.sh(&format!(
        "{command}; {engine} start --attach web; {engine} rm web"
    ));
    lab.prove(&kill, &Truth::Cure(change));
}

fn docker_update(lab: &mut Lab) {
    update(lab, "docker");
}

fn podman_update(lab: &mut Lab) {
    update(lab, "podman");
}

fn docker_inspect(lab: &mut Lab) {
    killed(
        lab,
        &format!("docker run --name full {LIMITED} {IMAGE} {WORK}"),
        "docker",
        "full",
    );
    lab.sh(&format!(
        "docker run --detach --name stopped {LIMITED} {IMAGE} /hog hold; docker kill stopped"
    ));
    let text = lab.sh("docker inspect full stopped | tee /run/inspected | oomwhy explain -o json");
    let named = |name| json!([{ "workload": { "container": { "name": name } } }]);
    assert_json!(json!(lab.parse_events(&text)), [
        { "type": "kill", "victims": named("full"), "scope": { "limit_bytes": 32 * MIB } },
        { "type": "signal", "victims": named("stopped"), "may_be_for_memory": true },
        null,
    ]);
}

fn compose_service(lab: &mut Lab) {
    const UP: &str = "cd /srv/shop; docker compose up --exit-code-from api";
    let write = |lab: &mut Lab, limit: &str| {
        let service =
            format!("image: {IMAGE}, command: {WORK}, network_mode: none, pull_policy: never");
        lab.write(
            "/srv/shop/compose.yaml",
            &format!("services: {{ api: {{ {service}, {limit} }} }}"),
        );
    };
    write(lab, "mem_limit: 32m");
    let kill = killed(lab, UP, "docker", "shop-api-1");
    let advice = advice(&kill, "raise_limit");
    assert_contains(
        &advice["text"].to_string(),
        "service api in /srv/shop/compose.yaml",
    );
    assert_json!(advice, { "command": null });
    write(lab, advice["fragment"].as_str().expect("a fragment"));
    lab.sh(UP);
    lab.prove(&kill, &Truth::Cure(advice));
}

fn removed_at_exit(lab: &mut Lab) {
    for engine in ["docker", "podman"] {
        let run = format!("{engine} run --rm --name brief {LIMITED} {IMAGE} {WORK}");
        let kill = killed(lab, &run, engine, "brief");
        let advice = advice(&kill, "raise_limit");
        assert_contains(&advice["text"].to_string(), "--memory=");
        assert_json!(advice, { "command": null });
    }
}

/// A runtime's own first processes exit in the container's cgroup too.
fn how_containers_end(lab: &mut Lab) {
    let mut expected = Vec::new();
    for engine in ["docker", "podman"] {
        let run = |name| format!("{engine} run {LIMITED} --name {engine}-{name}");
        lab.sh(&format!(
            "{} {IMAGE} /hog take=8M sleep=3
            {} {IMAGE} /hog take=8M sleep=3 exec /missing || :
            {} -d {IMAGE} /hog take=8M hold; sleep 3; {engine} stop -t 1 {engine}-stopped",
            run("completed"),
            run("failed"),
            run("stopped"),
        ));
        expected.extend(
            ["completed", "failed", "stopped"]
                .map(|ending| json!([format!("{engine}-{ending}"), ending])),
        );
    }
    service::stop_agent(lab);
    let stored = lab.sh(r#"grep -h '"type":"usage".*"ending"' /var/lib/oomwhy/*"#);
    let found: Vec<_> = (lab.parse_events(&stored).iter())
        .map(|usage| json!([usage["workload"]["container"]["name"], usage["ending"]]))
        .collect();
    for run in expected {
        assert!(found.contains(&run), "{run} is not in {stored}");
    }
}

/// It gets a new id and a higher limit, and the agent has been restarted meanwhile.
fn recreated_container(lab: &mut Lab) {
    let run = format!("docker run --rm --name queue {LIMITED}");
    let leak = format!("{IMAGE} /hog take=all@1M");
    killed(lab, &format!("{run} {leak}"), "docker", "queue");
    service::stop_agent(lab);
    begin(lab);
    lab.try_sh(&format!("{run} --memory 48m {leak}"));
    let kill = lab.kill();
    lab.assert_cause(&kill, "steady_growth");
    assert_json!(kill["diagnosis"]["advice"][0], { "kind": "find_leak" });
    lab.prove(&kill, &Truth::FirstAdvice("find_leak"));
}

fn stacks_of_a_container(lab: &mut Lab) {
    lab.write("/srv/catalog.py", CATALOG_PY);
    lab.sh(&format!(
        "cd $(mktemp -d); {COPY_CATALOG}; tar -c . | docker import - catalog
        docker run --rm --name pages {LIMITED} --memory 128m catalog \\
            /usr/bin/python3.13 /srv/catalog.py 0.01 || :"
    ));
    let kill = lab.kill();
    // Docker deletes its record while the stacks and the heap are read.
    assert_json!(kill["victims"][0]["workload"]["container"], { "name": "pages" });
    assert_catalog(lab, &kill);
}
