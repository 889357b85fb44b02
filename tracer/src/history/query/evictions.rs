//! The kubelet evicts a pod by having the runtime signal it. The agent records those signals before
//! the pod's status tells of the eviction, so a report holds signals back until it knows.

use std::collections::{HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};

use super::groups::abridge;
use crate::event::{Body, Event, KillerKind, Process};
use crate::fingerprint::fingerprint;

const MAX_HELD: usize = 256;
/// An eviction has the time of the pod's condition, which the kubelet may set after its signals.
const SIGNALS_BEFORE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, Default)]
pub struct Evictions {
    /// When each pod was evicted.
    times: HashMap<u64, Timestamp>,
    held: VecDeque<Event>,
}

impl Evictions {
    pub fn note_kill(&mut self, event: &Event) {
        if let Body::Kill(kill) = &event.body
            && kill.killer.kind == KillerKind::Kubelet
        {
            self.times
                .extend(pod_of(kill.victims.first()).zip(event.origin.time));
        }
    }

    /// Holds a signal. May give back an earlier one, which no eviction has claimed.
    pub fn hold(&mut self, mut signal: Event) -> Option<Event> {
        abridge(&mut signal);
        self.held.push_back(signal);
        if self.held.len() <= MAX_HELD {
            return None;
        }
        let oldest = self.held.pop_front();
        oldest.filter(|signal| !self.claims(signal))
    }

    /// The signals that are left, less those of evictions.
    pub fn finish(mut self) -> impl Iterator<Item = Event> {
        let held = std::mem::take(&mut self.held);
        held.into_iter().filter(move |signal| !self.claims(signal))
    }

    fn claims(&self, event: &Event) -> bool {
        let Body::Signal(signal) = &event.body else {
            return false;
        };
        let pod = pod_of(signal.victims.first());
        let evicted = pod.and_then(|pod| self.times.get(&pod));
        let is_during = (evicted.zip(event.origin.time))
            .is_some_and(|(evicted, sent)| evicted.duration_since(sent) <= SIGNALS_BEFORE);
        is_during && pod_of(signal.sender.as_ref()) != pod
    }
}

fn pod_of(process: Option<&Process>) -> Option<u64> {
    let pod = process?.workload.as_ref()?.kubernetes.as_ref()?;
    Some(fingerprint(&pod.pod_uid))
}
