//! The workers that are known, and what an incident asks of Ray's files.

use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, iter, thread};

use super::raylet::Raylet;
use super::report::Report;
use super::scan::Scan;
use super::worker;
use crate::budget::Budget;
use crate::event::Ray;
use crate::host::{self, Procfs, Readers};
use crate::incident::{Incident, Process, RayNode};

const MAX_WORKERS: usize = 4096;
/// How long a dead worker waits for a kill that is still on its way.
const AFTERLIFE: Duration = Duration::from_mins(1);
/// How long a workload's files may delay an event.
const WAIT: Duration = Duration::from_millis(250);
const PROCESSES_READ: usize = 16;

/// A workload can make its files hang. It then ties up these threads and the scan, so that
/// Ray's kills become signals, and delays no other kill for long.
static READERS: Readers = Readers::at_most(8);

pub struct Registry {
    procfs: Procfs,
    known: Known,
    /// For reads that were slow, so that nobody's files can hold up the others' kills for long.
    patience: Budget,
}

impl Registry {
    pub fn new(procfs: Procfs) -> Self {
        Self {
            procfs,
            known: Known::default(),
            patience: Budget::new(4, Duration::from_secs(2)),
        }
    }

    /// Keeps learning of workers, on a thread that may hang and that nothing waits for.
    pub fn watch(&self) -> io::Result<()> {
        let scan = Scan::new(self.procfs.clone(), self.known.clone());
        let thread = thread::Builder::new().name("ray".into());
        thread.spawn(move || scan.run()).map(drop)
    }

    /// Starts to read the kills for memory that `raylet` has logged lately. Nothing comes if its
    /// log can't be read.
    pub fn read_reports(&self, raylet: &Process) -> Option<Receiver<Vec<Report>>> {
        self.procfs.stat_of(raylet)?;
        let (procfs, pid) = (self.procfs.clone(), raylet.facts.pid?);
        READERS.start(iter::once_with(move || Raylet::open(&procfs, pid)?.reports()).flatten())
    }

    /// Whether a report with this worker's pid is about an earlier one.
    pub fn contradicts(&self, worker: &Process, reported: &Ray) -> bool {
        let known = self
            .known
            .with(worker, |it| it.ids.worker_id.clone())
            .flatten();
        known
            .zip(reported.worker_id.as_ref())
            .is_some_and(|(known, reported)| known != *reported)
    }

    /// Takes in what a report says of its victim.
    pub fn note(&self, victim: &Process, reported: Ray) {
        self.known
            .update(victim, |it| it.ids = merged(reported, it.ids.clone()));
    }

    /// Adds ids to the Ray layers that titles gave.
    pub fn add_to(&mut self, incident: &mut Incident) {
        let processes = incident.victims.iter().chain(&incident.consumers);
        let unsettled: Vec<_> = processes
            .filter(|it| it.ray().is_some_and(|ray| ray.title.is_some()))
            .take(PROCESSES_READ)
            .filter(|it| !self.known.is_settled(it))
            .cloned()
            .collect();
        if !unsettled.is_empty() && self.procfs.shows_all_processes() {
            let (procfs, known) = (self.procfs.clone(), self.known.clone());
            let reading = READERS.start(iter::once_with(move || {
                learn_now(&procfs, &known, unsettled);
            }));
            reading.and_then(|it| self.wait_briefly(&it));
        }
        incident
            .processes_mut()
            .for_each(|it| self.known.give_to(it));
        // Only now is it known who maps the object store.
        incident.sort_consumers();
    }

    pub fn wait_briefly<T>(&mut self, reading: &Receiver<T>) -> Option<T> {
        self.patience.has_room(host::uptime()).then_some(())?;
        let start = Instant::now();
        let outcome = reading.recv_timeout(WAIT).ok();
        if start.elapsed() >= WAIT / 5 {
            self.patience.take(host::uptime());
        }
        outcome
    }
}

fn learn_now(procfs: &Procfs, known: &Known, workers: Vec<Process>) {
    let mut by_raylet = BTreeMap::<u32, Vec<Process>>::new();
    for worker in workers {
        if let Some(pid) = worker
            .parent_pid
            .and_then(|it| Raylet::at_or_above(procfs, it))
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

/// By pid. Nobody reads a file while holding the lock.
#[derive(Clone, Default)]
pub struct Known(Arc<Mutex<HashMap<u32, Worker>>>);

#[derive(Default)]
struct Worker {
    started: Duration,
    ids: Ray,
    node: Option<Arc<RayNode>>,
    gone_since: Option<Duration>,
}

impl Worker {
    fn is(&self, process: &Process) -> bool {
        process
            .started
            .is_some_and(|it| host::is_same_start(it, self.started))
    }
}

impl Known {
    fn lock(&self) -> MutexGuard<'_, HashMap<u32, Worker>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, process: &Process, read: impl FnOnce(&Worker) -> T) -> Option<T> {
        self.lock()
            .get(&process.facts.pid?)
            .filter(|it| it.is(process))
            .map(read)
    }

    /// A worker that has become an actor stays that actor.
    pub fn is_settled(&self, process: &Process) -> bool {
        let is_whole = |it: &Worker| {
            it.node.is_some() && it.ids.actor_id.is_some() && it.ids.actor_class.is_some()
        };
        self.with(process, is_whole) == Some(true)
    }

    pub fn learn(&self, raylet: &Raylet, workers: &[Process]) {
        let pids: Vec<_> = workers.iter().filter_map(|it| it.facts.ns_pid).collect();
        let found = raylet
            .logs
            .as_ref()
            .map(|logs| worker::identify(logs, &pids));
        let mut found = found.unwrap_or_default();
        for worker in workers {
            let ids = worker.facts.ns_pid.and_then(|pid| found.remove(&pid));
            self.update(worker, |known| {
                known.ids = merged(ids.unwrap_or_default(), known.ids.clone());
                known.node = Some(Arc::clone(&raylet.node));
            });
        }
    }

    fn update(&self, process: &Process, change: impl FnOnce(&mut Worker)) {
        let Some((pid, started)) = process.id() else {
            return;
        };
        let mut workers = self.lock();
        if workers.len() < MAX_WORKERS || workers.contains_key(&pid) {
            let worker = workers.entry(pid).or_default();
            if !worker.is(process) {
                *worker = Worker {
                    started,
                    ..Worker::default()
                };
            }
            change(worker);
        }
    }

    pub fn forget_the_dead(&self, is_alive: impl Fn(u32) -> bool) {
        let now = host::uptime();
        self.lock().retain(|&pid, worker| {
            is_alive(pid) || now < *worker.gone_since.get_or_insert(now) + AFTERLIFE
        });
    }

    fn give_to(&self, process: &mut Process) {
        let Some((ids, node)) = self.with(process, |it| (it.ids.clone(), it.node.clone())) else {
            return;
        };
        let workload = process.facts.workload.get_or_insert_default();
        let titled = workload.ray.take().unwrap_or_default();
        workload.ray = Some(Ray {
            node_id: node.as_ref().and_then(|it| it.id.clone()),
            pid: process.facts.ns_pid,
            ..with_ids(titled, ids)
        });
        process.ray_node = node;
    }
}

fn merged(newer: Ray, older: Ray) -> Ray {
    Ray {
        actor_class: newer.actor_class.or(older.actor_class),
        actor_name: newer.actor_name.or(older.actor_name),
        actor_id: newer.actor_id.or(older.actor_id),
        job_id: newer.job_id.or(older.job_id),
        worker_id: newer.worker_id.or(older.worker_id),
        task: newer.task.or(older.task),
        ..Ray::default()
    }
}

/// The title says what a worker is doing now, and the logs what it is.
pub(super) fn with_ids(mut titled: Ray, mut ids: Ray) -> Ray {
    let is_actor = ids.actor_id.is_some() || ids.actor_class.is_some();
    // The last task in a log may be long over.
    ids.task = ids
        .task
        .filter(|it| !is_actor && Some(it) == titled.title.as_ref());
    if ids.task.is_some() {
        titled.actor_class = None;
    }
    let (title, component) = (titled.title.take(), titled.component.take());
    Ray {
        title,
        component: component.filter(|_| !is_actor),
        ..merged(ids, titled)
    }
}
