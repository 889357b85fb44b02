//! Which images each workload has run, to tell when kills began with a new one.

use std::collections::HashMap;
use std::time::Duration;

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

/// For each workload by its name, its newest images and when each was first seen, oldest first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Images(HashMap<String, Vec<(Timestamp, String)>>);

impl Images {
    pub fn add(&mut self, event: &Event) -> Option<()> {
        let (workload, running_ms) = match &event.body {
            Body::Usage(usage) => (&usage.workload, usage.period_ms.or(usage.observed_ms)),
            Body::Kill(kill) => (&kill.victims.first()?.workload, None),
            _ => return None,
        };
        let (name, image) = name_and_image(workload.as_ref()?)?;
        let running = Duration::from_millis(running_ms.unwrap_or(0));
        self.note(name, event.origin.time?.checked_sub(running).ok()?, image);
        Some(())
    }

    pub fn merge(&mut self, other: Self) {
        for (name, images) in other.0 {
            for (seen, image) in images {
                self.note(name.clone(), seen, &image);
            }
        }
    }

    fn note(&mut self, name: String, seen: Timestamp, image: &str) {
        let has_room = self.0.len() < MAX_WORKLOADS || self.0.contains_key(&name);
        if !has_room || name.len().max(image.len()) > MAX_NAME {
            return;
        }
        let images = self.0.entry(name).or_default();
        match images.iter_mut().find(|(_, known)| known == image) {
            Some((first, _)) if *first <= seen => return,
            Some((first, _)) => *first = seen,
            None => images.push((seen, image.into())),
        }
        images.sort();
        images.drain(..images.len().saturating_sub(MAX_IMAGES));
    }

    /// A sentence, if the workload's image first ran after `since`, and soon before `first_kill`.
    pub fn change(
        &self,
        workload: &Workload,
        since: Option<Timestamp>,
        first_kill: Timestamp,
    ) -> Option<String> {
        let (name, image) = name_and_image(workload)?;
        let mut pairs = self.0.get(&name)?.array_windows();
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

fn name_and_image(workload: &Workload) -> Option<(String, &str)> {
    let image = workload.container.as_ref()?.image.as_deref()?;
    Some((recurring_name(workload)?, image))
}
