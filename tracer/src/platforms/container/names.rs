//! Adds what Docker and Podman have on record to the containers that cgroup paths gave.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::store::{Record, Store};
use super::{docker, podman};
use crate::event::Workload;
use crate::host;
use crate::incident::{ContainerSetup, Incident, Share};
use crate::inspector::{self, Question, Reply};
use crate::platforms::place::number;
use crate::platforms::platform::Tracker;

pub const FILES_WAIT: Duration = Duration::from_millis(250);
/// A container can be renamed or updated, so a record is read again when it is this old.
const FRESH: Duration = Duration::from_secs(10);
const MAX_REMEMBERED: usize = 1024;

pub struct Names {
    root: PathBuf,
    files_wait: Duration,
    /// When each was last looked for, and the latest record. That outlasts its container.
    known: HashMap<Key, (Instant, Option<Record>)>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key {
    /// Who runs the engine, unless root does.
    user: Option<u32>,
    is_podman: bool,
    id: String,
}

impl Key {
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

impl Tracker for Names {
    fn add_to(&mut self, incident: &mut Incident) {
        let of_limit = Key::of(incident.workload.as_ref(), incident.scope.cgroup.as_deref());
        let of_processes: Vec<_> = (incident.processes())
            .map(|process| {
                Key::of(
                    process.facts.workload.as_ref(),
                    process.facts.cgroup.as_deref(),
                )
            })
            .collect();
        let wait = incident.time_left(host::uptime()).min(self.files_wait);
        self.read_stale(of_limit.iter().chain(of_processes.iter().flatten()), wait);

        for (process, key) in incident.processes_mut().zip(of_processes) {
            self.name(process.facts.workload.as_mut(), key.as_ref());
        }
        let record = self.name(incident.workload.as_mut(), of_limit.as_ref());
        incident.container = record.zip(of_limit).map(|(record, key)| {
            Arc::new(ContainerSetup {
                owner_uid: key.user,
                ..record.setup.clone()
            })
        });
    }
}

impl Names {
    /// For the machine whose files are below `root`.
    pub fn new(root: PathBuf, files_wait: Duration) -> Self {
        let known = HashMap::new();
        Self {
            root,
            files_wait,
            known,
        }
    }

    fn name(&self, workload: Option<&mut Workload>, key: Option<&Key>) -> Option<&Record> {
        let (container, record) = (
            workload?.container.as_mut()?,
            self.known.get(key?)?.1.as_ref()?,
        );
        container.name = Some(record.name.clone());
        container.image.clone_from(&record.image);
        Some(record)
    }

    /// Each user's files are a question of their own, since a home folder can hang.
    fn read_stale<'a>(&mut self, keys: impl Iterator<Item = &'a Key>, wait: Duration) {
        let mut by_user = BTreeMap::<_, Vec<Key>>::new();
        for key in keys {
            if self
                .known
                .get(key)
                .is_none_or(|(at, _)| at.elapsed() >= FRESH)
            {
                self.make_room();
                let now = Instant::now();
                self.known.entry(key.clone()).or_insert((now, None)).0 = now;
                by_user.entry(key.user).or_default().push(key.clone());
            }
        }
        let questions = by_user.into_iter().map(|(user, keys)| {
            let root = self.root.clone();
            (
                Share::of(&("containers", user)),
                ReadRecords { root, user, keys },
            )
        });
        for (key, record) in inspector::gather(wait, questions) {
            if let Some((_, known)) = self.known.get_mut(&key) {
                *known = Some(record);
            }
        }
    }

    fn make_room(&mut self) {
        if self.known.len() >= MAX_REMEMBERED
            && let Some((oldest, _)) = self.known.iter().min_by_key(|(_, (at, _))| *at)
        {
            self.known.remove(&oldest.clone());
        }
    }
}

/// What one user's engines have on record of some containers.
#[derive(Serialize, Deserialize)]
pub struct ReadRecords {
    root: PathBuf,
    user: Option<u32>,
    keys: Vec<Key>,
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
