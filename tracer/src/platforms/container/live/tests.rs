//! What the guest with real engines does not have: rootless ones, moved folders, and hostile files.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::names::ContainerNames;
use crate::event::{self, Advice, Constraint, KillerKind, Source};
use crate::format::MIB;
use crate::incident::{Incident, Kind};
use crate::platforms::{Platforms, Tracker};

const ID: &str = "9f2c41d07be35a68c1e4f0a2b7d9386e5c0a1f4b8d2e7c3960a5b1d4e8f7c203";
const DOCKER: &str = "/system.slice/docker";

struct Machine {
    root: TempDir,
    /// The uid of the user at /home/me.
    user: u32,
}

impl Machine {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let own = root.path().metadata().unwrap().uid();
        let machine = Self {
            root,
            user: if own == 0 { 1000 } else { own },
        };
        machine.write(
            "etc/passwd",
            &format!("me:x:{0}:{0}::/home/me:/bin/sh", machine.user),
        );
        machine
    }

    fn write(&self, path: &str, text: &impl ToString) {
        let file = self.root.path().join(path);
        fs::create_dir_all(file.with_file_name("")).unwrap();
        fs::write(&file, text.to_string()).unwrap();
        if path.starts_with("home/") {
            chown(file, Some(self.user), None).unwrap();
        }
    }

    fn docker(&self, data_root: &str, name: &str, labels: &Value, host: &Value) {
        let folder = format!("{data_root}/containers/{ID}");
        let config = json!({ "Name": name, "Config": { "Image": "web:3", "Labels": labels } });
        self.write(&format!("{folder}/config.v2.json"), &config);
        self.write(&format!("{folder}/hostconfig.json"), host);
    }

    fn below_user(&self, runtime: &str) -> String {
        format!(
            "/user.slice/user-{0}.slice/user@{0}.service/user.slice/{runtime}",
            self.user
        )
    }

    fn names(&self) -> ContainerNames {
        ContainerNames::new(self.root.path().into(), Duration::from_mins(1))
    }

    /// The victim's container's name, and the first advice.
    fn kill(&self, prefix: &str) -> (Option<String>, Advice) {
        let mut kill = kill_at_64_mib(prefix);
        self.names().add_to(&mut kill);
        Platforms::default().diagnose(&mut kill);
        (
            container_name(&kill),
            kill.diagnosis.unwrap().advice.remove(0),
        )
    }
}

fn kill_at_64_mib(prefix: &str) -> Incident {
    let mut kill = Incident::new(Kind::Kill(KillerKind::Kernel), Source::Ebpf);
    kill.scope.constraint = Some(Constraint::Memcg);
    kill.scope.cgroup = Some(format!("{prefix}-{ID}.scope"));
    (kill.scope.limit_bytes, kill.scope.swap_limit_bytes) = (Some(64 * MIB), Some(0));
    let victim = event::Process {
        cgroup: kill.scope.cgroup.clone(),
        ..event::Process::default()
    };
    kill.victims.push(victim.into());
    Platforms::default().attribute(&mut kill);
    kill
}

fn container_name(kill: &Incident) -> Option<String> {
    let workload = kill.victims[0].facts.workload.clone().unwrap();
    workload.container.unwrap().name
}

#[test]
fn a_container_that_is_removed_while_its_heap_is_read_keeps_its_name() {
    let machine = Machine::new();
    machine.docker("var/lib/docker", "/web", &json!({}), &json!({}));
    let (mut names, mut kill) = (machine.names(), kill_at_64_mib(DOCKER));
    names.read_ahead(&kill);
    fs::remove_dir_all(machine.root.path().join("var")).unwrap();
    names.add_to(&mut kill);
    assert_eq!(container_name(&kill).as_deref(), Some("web"));
}

#[test]
fn an_overdue_event_that_got_no_record_does_not_cost_the_next_one_its_name() {
    let machine = Machine::new();
    let (mut names, mut overdue) = (machine.names(), kill_at_64_mib(DOCKER));
    overdue.due = Some(Duration::ZERO);
    names.add_to(&mut overdue);
    assert_eq!(container_name(&overdue), None);
    machine.docker("var/lib/docker", "/web", &json!({}), &json!({}));
    let mut next = kill_at_64_mib(DOCKER);
    names.add_to(&mut next);
    assert_eq!(container_name(&next).as_deref(), Some("web"));
}

#[test]
fn an_update_keeps_the_swap_that_a_container_had() {
    let machine = Machine::new();
    machine.write(
        "etc/docker/daemon.json",
        &json!({ "data-root": "/srv/docker" }),
    );
    for (host, swap) in [
        (
            json!({ "Memory": 64 * MIB, "MemorySwap": 128 * MIB }),
            Some("160m"),
        ),
        (
            json!({ "Memory": 64 * MIB, "MemorySwap": 64 * MIB }),
            Some("96m"),
        ),
        (json!({ "Memory": 64 * MIB, "MemorySwap": -1 }), Some("-1")),
        (json!({ "Memory": 64 * MIB, "AutoRemove": true }), None),
    ] {
        machine.docker("srv/docker", "/web", &Value::Null, &host);
        let expected =
            swap.map(|swap| format!("docker update --memory=96m --memory-swap={swap} web"));
        assert_eq!(machine.kill(DOCKER).1.command, expected);
    }
}

#[test]
fn a_snaps_or_a_remapped_engines_container_is_named() {
    for root in [
        "var/snap/docker/common/var-lib-docker",
        "var/lib/docker/165536.231072",
    ] {
        let machine = Machine::new();
        machine.write(
            "etc/docker/daemon.json",
            &json!({ "userns-remap": "default" }),
        );
        machine.write("etc/subuid", &"me:100000:65536\ndockremap:165536:65536");
        machine.write("etc/subgid", &"dockremap:231072:65536");
        machine.docker(root, "/web", &json!({}), &json!({}));
        assert_eq!(machine.kill(DOCKER).0.as_deref(), Some("web"), "{root}");
    }
}

#[test]
fn a_container_that_is_made_anew_gets_no_update() {
    let machine = Machine::new();
    let labels = json!({ "com.amazonaws.ecs.task-definition-family": "shop" });
    machine.docker("var/lib/docker", "/ecs-shop", &labels, &json!({}));
    for (prefix, place) in [
        (
            DOCKER,
            "96 for this container in ECS's task definition shop",
        ),
        (
            "/system.slice/web.service/libpod-payload",
            "Memory=96m in its .container file",
        ),
    ] {
        let advice = machine.kill(prefix).1;
        assert!(
            advice.text.contains(place) && advice.command.is_none(),
            "{advice:?}"
        );
    }
}

#[test]
fn composes_limit_on_swap_moves_with_its_limit() {
    let labels =
        json!({ "com.docker.compose.service": "web", "com.docker.compose.config-hash": "1" });
    for (both, fragment) in [
        (64, "mem_limit: 96m\nmemswap_limit: 96m"),
        (128, "mem_limit: 96m"),
    ] {
        let (machine, host) = (
            Machine::new(),
            json!({ "Memory": 64 * MIB, "MemorySwap": both * MIB }),
        );
        machine.docker("var/lib/docker", "/web", &labels, &host);
        assert_eq!(machine.kill(DOCKER).1.fragment.as_deref(), Some(fragment));
    }
}

#[test]
fn only_what_made_the_container_is_named() {
    let machine = Machine::new();
    for (labels, words) in [
        (
            json!({ "com.docker.swarm.service.name": "shop_api" }),
            "Swarm service shop_api",
        ),
        (
            json!({ "com.docker.compose.service": "api", "com.docker.compose.config-hash": "1" }),
            "service api in its Compose file",
        ),
        (
            json!({ "com.docker.compose.service": "from-the-image" }),
            "--memory=96m",
        ),
    ] {
        machine.docker("var/lib/docker", "/web", &labels, &json!({}));
        let text = machine.kill(DOCKER).1.text;
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn a_rootless_container_is_named_from_its_users_files_alone() {
    let machine = Machine::new();
    machine.docker("var/lib/docker", "/roots", &Value::Null, &json!({}));
    assert_eq!(machine.kill(&machine.below_user("docker")).0, None);
    machine.docker(
        "home/me/.local/share/docker",
        "/mine",
        &Value::Null,
        &json!({}),
    );
    assert_eq!(
        machine.kill(&machine.below_user("docker")).0.unwrap(),
        "mine"
    );

    machine.write(
        "home/me/.config/containers/storage.conf",
        &"[storage]\ngraphroot = \"/home/me/big\"",
    );
    machine.write(
        "home/me/big/vfs-containers/containers.json",
        &json!([{ "id": ID, "names": ["db"] }]),
    );
    let (_, advice) = machine.kill(&machine.below_user("libpod"));
    assert!(
        advice.text.contains(&format!("uid {}", machine.user)),
        "{}",
        advice.text
    );
    assert_eq!(
        advice.command.unwrap(),
        "podman update --memory=96m --memory-swap=96m db"
    );
}

#[test]
fn hostile_files_give_no_name() {
    let machine = Machine::new();
    let folder = "home/me/.local/share/containers/storage/overlay-containers";
    let list = format!("{folder}/containers.json");
    let named = |name: &str| json!([{ "id": ID, "names": [name] }]).to_string();
    let name_with = |text: &str| {
        machine.write(&list, &text);
        machine.kill(&machine.below_user("libpod")).0
    };
    assert_eq!(name_with(&named("db")).unwrap(), "db");
    for text in [
        named("--all"),
        named("a; reboot"),
        named(&"a".repeat(999)),
        " ".repeat(2 << 20) + &named("db"),
        "[{".into(),
    ] {
        assert_eq!(name_with(&text), None);
    }
    let fifo = machine
        .root
        .path()
        .join(folder)
        .join("volatile-containers.json");
    rustix::fs::mkfifoat(rustix::fs::CWD, fifo, rustix::fs::Mode::RWXU).unwrap();
    assert_eq!(name_with(&named("db")).unwrap(), "db");
}
