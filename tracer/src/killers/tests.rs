use super::*;
use crate::event::{self, Source};
use crate::host::Procfs;
use crate::incident::Signalled;

fn signal(victims: &[(u32, u32, bool)]) -> Incident {
    let kind = Kind::Signal {
        may_be_for_memory: false,
    };
    let victim = |&(pid, parent, by_ancestor): &(u32, u32, bool)| Process {
        started: Some(Duration::ZERO),
        parent_pid: Some(parent),
        signalled: Some(Signalled {
            with_sigkill: true,
            by_ancestor,
        }),
        ..event::Process {
            pid: Some(pid + 1000),
            ns_pid: Some(pid),
            ..event::Process::default()
        }
        .into()
    };
    Incident {
        victims: victims.iter().map(victim).collect(),
        ..Incident::new(kind, Source::Ebpf)
    }
}

fn taken(signal: &mut Incident, ray: &Registry) -> Vec<u32> {
    let log = "1 worker(s), kill details:\nSelected to kill: (Task: pid=7, worker ID=aa)";
    let kill = take_named(signal, &Report::all_in(log)[0], ray);
    let victims = kill.into_iter().flat_map(|it| it.victims);
    victims.map(|it| it.facts.ns_pid.unwrap()).collect()
}

#[test]
fn a_report_takes_its_victim_and_that_ones_children() {
    let ray = Registry::new(Procfs::at("/nowhere"));
    let mut signal = signal(&[(6, 1, true), (8, 1007, true), (7, 1, true)]);
    assert_eq!(taken(&mut signal, &ray), [7, 8]);
    assert_eq!(signal.victims.len(), 1);
}

#[test]
fn a_report_cannot_take_a_stranger_or_a_later_owner_of_its_pid() {
    let ray = Registry::new(Procfs::at("/nowhere"));
    assert_eq!(taken(&mut signal(&[(7, 1, false)]), &ray), [0; 0]);

    let mut later = signal(&[(7, 1, true)]);
    let ids = event::Ray {
        worker_id: Some("bb".into()),
        ..event::Ray::default()
    };
    ray.note(&later.victims[0], ids);
    assert_eq!(taken(&mut later, &ray), [0; 0]);
}
