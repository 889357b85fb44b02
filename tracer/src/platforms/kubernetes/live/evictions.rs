//! The kubelet's evictions for memory. Its signals come from the runtime, just as a deletion's do,
//! so only a pod's status tells of one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::store::Store;
use crate::event::{self, Body, Constraint, Container, KillerKind, Kubernetes, Source, Workload};
use crate::incident::{Incident, Kind, Pod, PodContainer, Process};
use crate::input::Input;
use crate::{history, host};

/// How far back an agent that starts looks for evictions that no agent has reported.
const CATCH_UP: Duration = Duration::from_hours(1);
const OWNERS_WAIT: Duration = Duration::from_secs(10);
const OWNERS_POLL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Evictions {
    post: Arc<dyn Fn(Incident) + Send + Sync>,
    history: Option<PathBuf>,
    started: Timestamp,
}

impl Evictions {
    pub fn new(history: Option<PathBuf>, post: Arc<dyn Fn(Incident) + Send + Sync>) -> Self {
        Self {
            post,
            history,
            started: Timestamp::now(),
        }
    }

    /// For a pod that was seen to become evicted.
    pub fn report(&self, store: &Store, uid: String) {
        let (post, store) = (self.post.clone(), store.clone());
        tokio::spawn(async move {
            let owners_read = async {
                while store.get(&uid).is_some_and(|(_, is_settled)| !is_settled) {
                    tokio::time::sleep(OWNERS_POLL).await;
                }
            };
            let _ = tokio::time::timeout(OWNERS_WAIT, owners_read).await;
            if let Some((pod, _)) = store.get(&uid) {
                post(incident(&Arc::new(pod)));
            }
        });
    }

    /// For the pods that were evicted already at the first look. An earlier agent may have
    /// reported those from before this one's start, and only the history can say that it has not.
    pub async fn catch_up(self, store: Store, uids: Vec<String>) {
        let oldest = self.started - CATCH_UP.min(host::uptime());
        let mut doubtful = Vec::new();
        for uid in uids {
            match store.get(&uid).and_then(|(pod, _)| pod.eviction?.time) {
                Some(time) if time >= self.started => self.report(&store, uid),
                Some(time) if time >= oldest => doubtful.push(uid),
                _ => {}
            }
        }
        let Some(folder) = self.history.clone().filter(|_| !doubtful.is_empty()) else {
            return;
        };
        let read = tokio::task::spawn_blocking(move || recorded(&folder, oldest));
        if let Ok(Some(recorded)) = read.await {
            for uid in doubtful.into_iter().filter(|uid| !recorded.contains(uid)) {
                self.report(&store, uid);
            }
        }
    }
}

/// The uids of the evicted pods in the files written to `since`. `None` if one can't be read.
fn recorded(folder: &Path, since: Timestamp) -> Option<HashSet<String>> {
    let (mut uids, mut is_whole) = (HashSet::new(), true);
    for path in history::find_files(folder, &mut |_, _| is_whole = false) {
        if path.metadata().ok()?.modified().ok()? < since.into() {
            continue;
        }
        let note = |event: &event::Event, _: &str| {
            if let Body::Kill(kill) = &event.body
                && kill.killer.kind == KillerKind::Kubelet
            {
                let pods = kill
                    .victims
                    .iter()
                    .filter_map(|victim| victim.workload.as_ref()?.kubernetes.as_ref());
                uids.extend(pods.map(|pod| pod.pod_uid.clone()));
            }
            Ok(())
        };
        history::read_events(Input::open(&path).ok()?, note).ok()?;
    }
    is_whole.then_some(uids)
}

/// Its victims are containers: their processes were gone before the status changed.
fn incident(pod: &Arc<Pod>) -> Incident {
    let eviction = pod.eviction.clone().unwrap_or_default();
    let blamed = || (eviction.over_request.iter()).filter_map(|(name, _)| pod.container(name));
    let others = (pod.containers.iter()).filter(|container| {
        !container.is_init && container.run.is_some() && blamed().all(|other| other != *container)
    });
    let mut victims: Vec<_> = (blamed().chain(others))
        .map(|container| victim(pod, Some(container)))
        .collect();
    if victims.is_empty() {
        victims.push(victim(pod, None));
    }
    let ago =
        (eviction.time).and_then(|time| Timestamp::now().duration_since(time).try_into().ok());
    let mut incident = Incident::new(Kind::Kill(KillerKind::Kubelet), Source::Kubernetes);
    incident.uptime = Some(host::uptime().saturating_sub(ago.unwrap_or_default()));
    incident.scope.constraint = Some(Constraint::Global);
    incident.victims = victims;
    incident
}

fn victim(pod: &Arc<Pod>, container: Option<&PodContainer>) -> Process {
    let workload = Workload {
        kubernetes: Some(Kubernetes {
            pod_uid: pod.uid.clone(),
            container: container.map(|container| container.name.clone()),
            qos_class: pod.qos_class.clone(),
            ..Kubernetes::default()
        }),
        container: (container.and_then(|container| container.run.as_ref())).map(|(id, _)| {
            Container {
                id: id.clone(),
                ..Container::default()
            }
        }),
        ..Workload::default()
    };
    let mut victim = Process::default();
    (victim.facts.workload, victim.pod) = (Some(workload), Some(pod.clone()));
    victim
}
