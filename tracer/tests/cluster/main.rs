//! `--cluster`, with the real program on both sides of a stand-in API server.

#![cfg(feature = "kubernetes")]
#![expect(clippy::unwrap_used, reason = "its helpers are part of the tests")]

mod fleet;
mod stand_in;

use std::fs;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Output};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tempfile::TempDir;

use self::fleet::Fleet;
use self::stand_in::Exec;

const OOMWHY: &str = env!("CARGO_BIN_EXE_oomwhy");
const UNTIL: &str = "--until=2026-03-03T23:59:59Z";
const FLEET: Fleet = Fleet {
    days: 3,
    pods_per_node: 5,
    deployments: 20,
};

/// It has five nodes' files, each node's in a folder of its own unless `is_shared`.
struct Cluster(TempDir);

impl Cluster {
    /// The first `agents` nodes have one. `fault` may answer in an agent's place.
    fn new(
        agents: u64,
        is_shared: bool,
        fault: impl Fn(&str) -> Option<Exec> + Send + Sync + 'static,
    ) -> Self {
        let folder = TempDir::new().unwrap();
        let all = folder.path().join("all");
        let history = move |node: &str| all.join(if is_shared { "" } else { node });
        let nodes: Vec<_> = (0..5).map(|number| format!("node-{number}")).collect();
        for (number, node) in (0..).zip(&nodes) {
            FLEET.write_node(&history(node), number).unwrap();
        }
        let exec = move |node: &str, arguments: &[String]| {
            let run = || Exec::Ran(stand_in::run(OOMWHY.as_ref(), &history(node), arguments));
            fault(node).unwrap_or_else(run)
        };
        let agents = &nodes[..agents.try_into().unwrap()];
        stand_in::start(&folder.path().join("config"), agents, exec).unwrap();
        Self(folder)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(OOMWHY);
        command.args(arguments.split(' ')).current_dir(&self.0);
        command
            .env_clear()
            .envs([("KUBECONFIG", "config"), ("TZ", "UTC")]);
        command
    }

    /// The exit code, the output and the log.
    fn run(&self, arguments: &str) -> (i32, String, String) {
        let output = self.command(arguments).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code().unwrap();
        (code, text(output.stdout), text(output.stderr))
    }

    fn assert_same_as_the_files(&self) {
        for question in [
            "report",
            "report -o list",
            "report -o html -n team-1",
            "report --since 2026-03-02 --container app --node node-4",
            "report --pod none",
            "size",
            "size -o json -n team-2",
        ] {
            let (code, asked, log) = self.run(&format!("{question} {UNTIL} --cluster"));
            let (_, read, _) = self.run(&format!("{question} {UNTIL} all"));
            assert_eq!((code, &asked), (0, &read), "{question}: {log}");
            assert!(asked.len() > 100, "{question}: {asked}");
        }
    }

    fn append(&self, path: &str, text: &str) {
        let path = self.0.path().join("all").join(Path::new(path));
        let mut file = fs::File::options().append(true).open(path).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }
}

fn exit(code: i32) -> Exec {
    Exec::Ran(Output {
        status: ExitStatus::from_raw(code << 8),
        stdout: Vec::new(),
        stderr: Vec::new(),
    })
}

#[test]
fn the_answer_is_that_of_the_gathered_files() {
    let cluster = Cluster::new(5, false, |_| None);
    assert!(cluster.run("size --cluster").1.contains("lower  "));
    let head = |type_: &str| {
        format!(
            r#"{{"schema":1,"id":"{type_}","time":"2026-03-02T23:59:59Z","node":"node-1","source":"ebpf","type":"{type_}","#
        )
    };
    // Parsed, these victims would take more memory than a node's side has.
    let victims = vec![format!(r#"{{"comm":"a","cmdline":["{}"]}}"#, "a".repeat(2500)); 4000];
    let kill = head("kill") + r#""killer":{"kind":"kernel"},"victims":["# + &victims.join(",");
    let loss = head("loss") + r#""what":"kills","count":1}"#;
    cluster.append(
        "node-1/2026-03-02.node-1.jsonl",
        &format!("{kill}]}}\n{loss}\n"),
    );
    cluster.append("node-2/2026-03-02.node-2.jsonl", &head("kill"));
    cluster.assert_same_as_the_files();
    let (_, list, log) = cluster.run("report -o list --cluster");
    assert!(list.contains("\n16 kills.\noomwhy lost events"), "{list}");
    assert!(log.contains("node-2: skipped 1 damaged event"), "{log}");
}

#[test]
fn nodes_that_are_gone_are_read_once_from_a_shared_volume() {
    Cluster::new(2, true, |_| None).assert_same_as_the_files();
}

#[test]
fn a_node_that_does_not_answer_is_named_and_nothing_is_lowered() {
    let was_busy = AtomicBool::new(false);
    let cluster = Cluster::new(5, false, move |node| match node {
        "node-1" => (!was_busy.swap(true, Relaxed)).then(|| exit(75)),
        "node-2" => Some(Exec::Hangs),
        "node-3" => Some(exit(2)),
        "node-4" => Some(Exec::Refused(500, "no route to \x1bhost")),
        _ => None,
    });
    let (code, list, _) = cluster.run("report -o list --timeout 8s");
    let ending = "6 kills.\nThis is incomplete: 3 of 5 nodes did not answer.\n\
        node-3: its agent is of another version.\nnode-2: no answer for 8.0 s.\nnode-4: no route to \\";
    assert!(code == 1 && list.contains(ending), "{list}");
    let (code, sizes, _) = cluster.run("size --timeout 8s");
    assert!(code == 1 && sizes.contains("node-2: no answer"), "{sizes}");
    assert!(
        sizes.contains("raise  ") && !sizes.contains("lower  "),
        "{sizes}"
    );
}

#[test]
fn a_caller_without_the_rights_is_told_which() {
    let cluster = Cluster::new(5, false, |_| Some(Exec::Refused(403, "forbidden")));
    for command in ["report", "size", "top"] {
        let (code, output, log) = cluster.run(&format!("{command} --context lab"));
        assert_eq!((code, &*output), (1, ""));
        assert!(
            log.contains("get and create pods/exec, in the namespace oomwhy"),
            "{log}"
        );
    }
}

#[test]
fn a_question_of_another_version_is_refused() {
    let folder = TempDir::new().unwrap();
    for (version, filter, code) in [(1, "{}", 0), (2, "{}", 2), (1, r#"{"colour":"red"}"#, 2)] {
        let question =
            format!(r#"{{"version":{version},"command":"size","node":"n","about":{filter}}}"#);
        let output = stand_in::run(OOMWHY.as_ref(), folder.path(), &["answer".into(), question]);
        assert_eq!(output.status.code(), Some(code));
    }
}

#[test]
fn the_plugin_means_the_cluster_and_takes_the_proxy_settings_that_kubectl_does() {
    let cluster = Cluster::new(1, false, |_| None);
    let mut command = cluster.command("report -o list");
    command.envs([
        ("HTTPS_PROXY", "http://127.0.0.1:1"),
        ("NO_PROXY", "127.0.0.1,"),
    ]);
    let output = command.arg0("/usr/bin/kubectl-oomwhy").output().unwrap();
    assert!(output.stdout.ends_with(b"\n3 kills.\n"), "{output:?}");
}
