mod advice;
mod harmless;
mod parts;
mod ray;
mod timelines;

use crate::event::{self, Constraint, Diagnosis, KillerKind, Point, Source};
use crate::format::{GIB, MIB};
use crate::incident::{CommandLine, Environment, Incident, Kind, Process};
use crate::platforms::Platforms;

/// A kill at a cgroup's limit of 1 GiB on a node of 16, of the first of `processes`.
fn kill_in(cgroup: &str, mut processes: Vec<Process>) -> Incident {
    let mut kill = Incident::new(Kind::Kill(KillerKind::Kernel), Source::Ebpf);
    let scope = &mut kill.scope;
    (scope.constraint, scope.cgroup) = (Some(Constraint::Memcg), Some(cgroup.into()));
    (scope.limit_bytes, scope.usage_bytes) = (Some(GIB), Some(GIB));
    scope.node_total_bytes = Some(16 * GIB);
    for (pid, process) in (100..).zip(&mut processes) {
        process.facts.pid = Some(pid);
        process.facts.cgroup.get_or_insert(cgroup.into());
    }
    kill.victims = processes[..1].to_vec();
    kill.consumers = processes;
    kill.timeline.push(Point::at_kill(GIB));
    kill
}

fn kill(processes: Vec<Process>) -> Incident {
    kill_in("/app", processes)
}

/// From a command as a shell takes it, with its variables first.
fn process(mebibytes: u64, command: &str) -> Process {
    let words: Vec<_> = command.split(' ').collect();
    let (variables, arguments) =
        words.split_at(words.iter().position(|word| !word.contains('=')).unwrap());
    let ended = |words: &[&str]| words.join("\0") + "\0";
    Process {
        command_line: CommandLine::parse(ended(arguments).as_bytes(), false),
        environment: Some(Environment::parse(ended(variables).as_bytes())),
        ..event::Process {
            comm: Some(arguments[0].into()),
            anon_rss_bytes: Some(mebibytes * MIB),
            ..event::Process::default()
        }
        .into()
    }
}

fn diagnosed(mut incident: Incident) -> Diagnosis {
    Platforms::default().attribute(&mut incident);
    incident.sort_consumers();
    Platforms::default().diagnose(&mut incident);
    incident.diagnosis.unwrap()
}

impl Diagnosis {
    /// The evidence and the advice of one kind, or nothing.
    fn on(&self, kind: &str) -> String {
        let evidence = self
            .evidence
            .iter()
            .map(|evidence| (&evidence.kind, &evidence.text));
        let all = evidence.chain(
            self.advice
                .iter()
                .map(|advice| (&advice.kind, &advice.text)),
        );
        let of_kind = all.filter(|pair| pair.0 == kind);
        of_kind.map(|pair| pair.1.as_str()).collect()
    }

    #[track_caller]
    fn assert_says(&self, kind: &str, part: &str) {
        assert!(
            self.on(kind).contains(part),
            "no {kind} has {part:?}: {self:#?}"
        );
    }
}
