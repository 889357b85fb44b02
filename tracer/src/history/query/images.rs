//! Which images each workload has run, to tell when kills began with a new one.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::event::{Body, Event, Workload};
use crate::format::{recurring_name, span};

const MAX_WORKLOADS: usize = 20_000;
const MAX_IMAGES: usize = 4;
const MAX_NAME: usize = 300;
/// A leak takes hours to reach a limit.
const SOON: Duration = Duration::from_hours(6);
/// Images that appear closer together than this were both running when the agent started.
const APART: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Images {
    /// For each workload by its name, its newest images and when each was first seen, oldest first.
    by_name: HashMap<String, Vec<(Timestamp, String)>>,
    /// The same times by a hash of the workload and the image. Nearly every event tells nothing new,
    /// and this shows that without its name being put together.
    #[serde(skip)]
    known: HashMap<u64, Timestamp>,
}

impl Images {
    pub fn add(&mut self, event: &Event) -> Option<()> {
        let (workload, running_ms) = match &event.body {
            Body::Usage(usage) => (&usage.workload, usage.period_ms.or(usage.observed_ms)),
            Body::Kill(kill) => (&kill.victims.first()?.workload, None),
            _ => return None,
        };
        let (workload, running) = (workload.as_ref()?, running_ms.unwrap_or(0));
        let image = image_of(workload)?;
        let seen = (event
            .origin
            .time?
            .checked_sub(Duration::from_millis(running)))
        .ok()?;
        let hash = (self.known.hasher()).hash_one((workload.recurring_key_as::<&str>(), image));
        if self.known.get(&hash).is_none_or(|first| seen < *first) {
            if self.known.len() < MAX_WORKLOADS * MAX_IMAGES {
                self.known.insert(hash, seen);
            }
            self.note(recurring_name(workload)?, seen, image);
        }
        Some(())
    }

    pub fn merge(&mut self, other: Self) {
        for (name, images) in other.by_name {
            for (seen, image) in images {
                self.note(name.clone(), seen, &image);
            }
        }
    }

    fn note(&mut self, name: String, seen: Timestamp, image: &str) {
        let has_room = self.by_name.len() < MAX_WORKLOADS || self.by_name.contains_key(&name);
        if !has_room || name.len().max(image.len()) > MAX_NAME {
            return;
        }
        let images = self.by_name.entry(name).or_default();
        match images.iter_mut().find(|(_, known)| known == image) {
            Some((first, _)) if *first <= seen => return,
            Some((first, _)) => *first = seen,
            None => images.push((seen, image.into())),
        }
        images.sort();
        if images.len() > MAX_IMAGES {
            images.remove(0);
            self.known.clear();
        }
    }

    /// A sentence, if the workload's image first ran after `since`, and soon before `first_kill`.
    pub fn change(
        &self,
        workload: &Workload,
        since: Option<Timestamp>,
        first_kill: Timestamp,
    ) -> Option<String> {
        let (name, image) = (recurring_name(workload)?, image_of(workload)?);
        let mut pairs = self.by_name.get(&name)?.array_windows();
        let [(before, old), (changed, new)] = pairs.find(|[_, (_, new)]| new == image)?;
        let delay = Duration::try_from(first_kill.duration_since(*changed)).ok()?;
        let is_new = Some(*changed) > since && changed.duration_since(*before) > APART;
        (is_new && delay <= SOON).then(|| {
            let when = match delay.as_secs() {
                0..60 => "just".into(),
                _ => span(delay),
            };
            format!("The image changed from {old} to {new}, {when} before the first kill.")
        })
    }
}

fn image_of(workload: &Workload) -> Option<&str> {
    workload.container.as_ref()?.image.as_deref()
}
