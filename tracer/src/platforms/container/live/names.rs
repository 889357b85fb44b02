//! Adds what Docker and Podman have on record to the containers that cgroup paths gave.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use serde::{Deserialize, Serialize};

use super::store::{Record, Store};
use super::{docker, podman};
use crate::event::Workload;
use crate::host;
use crate::incident::{Incident, Process, QuotaKey};
use crate::inspector::{self, Question, Reply};
use crate::platforms::place::number;
use crate::platforms::platform::Tracker;

pub const FILES_WAIT: Duration = Duration::from_millis(250);
/// A container can be renamed or updated, so a record is read again when it is this old.
const FRESH: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: NonZero<usize> = NonZero::new(1024).unwrap();

pub struct ContainerNames {
    root: PathBuf,
    files_wait: Duration,
    /// When each was last looked for, and the latest record. That outlasts its container.
    known: LruCache<Key, (Option<Instant>, Option<Record>)>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    /// Who runs the engine, unless root does.
    user: Option<u32>,
    is_podman: bool,
    id: String,
}

impl Key {
    fn of_limit(incident: &Incident) -> Option<Self> {
        Self::of(incident.workload.as_ref(), incident.scope.cgroup.as_deref())
    }

    fn of_process(process: &Process) -> Option<Self> {
        Self::of(
            process.facts.workload.as_ref(),
            process.facts.cgroup.as_deref(),
        )
    }

    fn of(workload: Option<&Workload>, cgroup: Option<&str>) -> Option<Self> {
        // A pod or a job has names of its own, and can make a cgroup look like any container's.
        let workload =
            workload.filter(|whose| whose.kubernetes.is_none() && whose.slurm.is_none())?;
        let container = workload.container.as_ref()?;
        let is_podman = match container.runtime.as_deref()? {
            "docker" => false,
            "podman" => true,
            _ => return None,
        };
        // So can a user, whose containers are therefore named from that user's files alone.
        let manager = cgroup?
            .split('/')
            .find_map(|name| name.strip_prefix("user@"));
        let user = manager.and_then(|name| number(name.strip_suffix(".service")?));
        Some(Self {
            user: user.filter(|&uid| uid != 0),
            is_podman,
            id: container.id.clone(),
        })
    }
}

impl Tracker for ContainerNames {
    /// The engine deletes the record of a container run with `--rm` as soon as it has exited.
    fn read_ahead(&mut self, incident: &Incident) {
        let keys = incident.processes().filter_map(Key::of_process);
        let wait = incident.time_left(host::uptime()).min(self.files_wait);
        self.read_stale(keys.chain(Key::of_limit(incident)), wait);
    }

    fn add_to(&mut self, incident: &mut Incident) {
        self.read_ahead(incident);
        self.name_all(incident.processes_mut());
        let of_limit = Key::of_limit(incident);
        let record = self.add_record(incident.workload.as_mut(), of_limit);
        incident.container = record.map(|record| Arc::new(record.setup.clone()));
    }

    fn name(&mut self, processes: &mut [Process]) {
        self.read_stale(
            processes.iter().filter_map(Key::of_process),
            self.files_wait,
        );
        self.name_all(processes.iter_mut());
    }
}

impl ContainerNames {
    /// For the machine whose files are below `root`.
    pub fn new(root: PathBuf, files_wait: Duration) -> Self {
        Self {
            root,
            files_wait,
            known: LruCache::new(MAX_REMEMBERED),
        }
    }

    fn name_all<'a>(&self, processes: impl Iterator<Item = &'a mut Process>) {
        for process in processes {
            let key = Key::of_process(process);
            self.add_record(process.facts.workload.as_mut(), key);
        }
    }

    fn add_record(&self, workload: Option<&mut Workload>, key: Option<Key>) -> Option<&Record> {
        let (container, key) = (workload?.container.as_mut()?, key?);
        container.owner_uid = key.user;
        let record = self.known.peek(&key)?.1.as_ref()?;
        container.name = Some(record.name.clone());
        container.image.clone_from(&record.image);
        Some(record)
    }

    /// Each user's files are a question of their own, since a home folder can hang.
    fn read_stale(&mut self, keys: impl Iterator<Item = Key>, wait: Duration) {
        let mut by_user = BTreeMap::<_, BTreeSet<Key>>::new();
        let now = Instant::now();
        for key in keys {
            let (looked, _) = self.known.get_or_insert_mut(key.clone(), || (None, None));
            if looked.is_none_or(|at| at.elapsed() >= FRESH) {
                // Silence in a wait that was cut short does not show that there is no record.
                *looked = (wait >= self.files_wait).then_some(now);
                by_user.entry(key.user).or_default().insert(key);
            }
        }
        let questions = by_user.into_iter().map(|(user, keys)| {
            let root = self.root.clone();
            (
                QuotaKey::of(&("containers", user)),
                ReadRecords { root, user, keys },
            )
        });
        for (key, record) in inspector::gather(wait, questions) {
            if let Some(known) = self.known.get_mut(&key) {
                *known = (Some(now), Some(record));
            }
        }
    }
}

/// What one user's engines have on record of some containers.
#[derive(Serialize, Deserialize)]
pub struct ReadRecords {
    root: PathBuf,
    user: Option<u32>,
    keys: BTreeSet<Key>,
}

impl Question for ReadRecords {
    type Answer = (Key, Record);

    fn answer(self, reply: &mut Reply<Self::Answer>) -> Option<()> {
        let store = Store::of(&self.root, self.user)?;
        let podman_keys = self.keys.iter().filter(|key| key.is_podman);
        let mut of_podman = match &podman_keys.map(|key| key.id.as_str()).collect::<Vec<_>>()[..] {
            [] => HashMap::new(),
            ids => podman::read(&store, ids),
        };
        for key in self.keys {
            let record = if key.is_podman {
                of_podman.remove(&key.id)
            } else {
                docker::read(&store, &key.id)
            };
            if let Some(record) = record {
                reply.send(&(key, record))?;
            }
        }
        Some(())
    }
}
