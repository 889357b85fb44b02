//! What an incident asks of Ray's files. They are read on threads that may hang.

use std::collections::BTreeMap;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};
use std::{io, iter, slice, thread};

use super::known_workers::KnownWorkers;
use super::raylet::Raylet;
use super::report::Report;
use super::scan::Scan;
use crate::event::Ray;
use crate::host::{self, Procfs};
use crate::incident::{Incident, Process};
use crate::rate_limit::RateLimit;

/// How long a workload's files may delay an event.
const WAIT: Duration = Duration::from_millis(250);
const PROCESSES_READ: usize = 16;

pub struct Registry {
    procfs: Procfs,
    known: KnownWorkers,
    /// For reads that were slow, so that nobody's files can hold up the others' kills for long.
    patience: RateLimit,
}

impl Registry {
    pub fn new(procfs: Procfs) -> Self {
        Self {
            procfs,
            known: KnownWorkers::default(),
            patience: RateLimit::new(4, Duration::from_secs(2)),
        }
    }

    /// Keeps learning of workers, in the background.
    pub fn watch(&self) -> io::Result<()> {
        if !self.procfs.shows_all_processes() {
            return Ok(());
        }
        let scan = Scan::new(self.procfs.clone(), self.known.clone());
        let thread = thread::Builder::new().name("ray".into());
        thread.spawn(move || scan.run()).map(drop)
    }

    /// Starts to read the kills for memory that `raylet` has logged lately. Nothing comes if its
    /// log can't be read.
    pub fn read_reports(&self, raylet: &Process) -> Option<Receiver<Vec<Report>>> {
        self.procfs.stat_of(raylet)?;
        let (procfs, pid) = (self.procfs.clone(), raylet.facts.pid?);
        let read = move || Raylet::open(&procfs, pid)?.reports();
        Some(host::start_reader(
            raylet.share(),
            iter::once_with(read).flatten(),
        ))
    }

    /// Whether a report with this worker's pid is about an earlier one.
    pub fn contradicts(&self, worker: &Process, reported: &Ray) -> bool {
        self.known
            .worker_id(worker)
            .zip(reported.worker_id.as_ref())
            .is_some_and(|(known, reported)| known != *reported)
    }

    /// Takes in what a report says of its victim.
    pub fn note(&self, victim: &Process, reported: Ray) {
        self.known.add_ids(victim, reported);
    }

    /// Adds ids to the Ray layers that titles gave.
    pub fn add_to(&mut self, incident: &mut Incident) {
        let processes = incident.victims.iter().chain(&incident.consumers);
        let unsettled: Vec<_> = processes
            .filter(|process| process.ray().is_some_and(|ray| ray.title.is_some()))
            .take(PROCESSES_READ)
            .filter(|process| !self.known.is_settled(process))
            .cloned()
            .collect();
        if !unsettled.is_empty() && self.procfs.shows_all_processes() {
            let mut by_share = BTreeMap::<_, Vec<_>>::new();
            for worker in unsettled {
                by_share.entry(worker.share()).or_default().push(worker);
            }
            let start = |(share, workers)| {
                let (procfs, known) = (self.procfs.clone(), self.known.clone());
                host::start_reader(
                    share,
                    iter::once_with(move || learn_now(&procfs, &known, workers)),
                )
            };
            let readings: Vec<_> = by_share.into_iter().map(start).collect();
            self.wait_for(&readings);
        }
        incident
            .processes_mut()
            .for_each(|process| self.known.give_to(process));
        // Only now is it known who maps the object store.
        incident.sort_consumers();
    }

    pub fn wait_briefly<T>(&mut self, reading: &Receiver<T>) -> Option<T> {
        self.wait_for(slice::from_ref(reading)).pop()
    }

    /// What the readers give within one wait for all of them.
    fn wait_for<T>(&mut self, readings: &[Receiver<T>]) -> Vec<T> {
        if !self.patience.has_room(host::uptime()) {
            return Vec::new();
        }
        let start = Instant::now();
        let receive = |reading: &Receiver<T>| {
            reading
                .recv_timeout(WAIT.saturating_sub(start.elapsed()))
                .ok()
        };
        let outcome = readings.iter().filter_map(receive).collect();
        if start.elapsed() >= WAIT / 5 {
            self.patience.take(host::uptime());
        }
        outcome
    }
}

fn learn_now(procfs: &Procfs, known: &KnownWorkers, workers: Vec<Process>) {
    let mut by_raylet = BTreeMap::<u32, Vec<Process>>::new();
    for worker in workers {
        if let Some(pid) = worker
            .parent_pid
            .and_then(|parent| Raylet::at_or_above(procfs, parent))
        {
            by_raylet.entry(pid).or_default().push(worker);
        }
    }
    for (pid, workers) in by_raylet {
        if let Some(raylet) = Raylet::open(procfs, pid) {
            known.learn(&raylet, &workers);
        }
    }
}
