//! Counts repeats by workload, and keeps the latest event of the most recent ones.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::subject;
use super::tally::{Rank, Tally};
use crate::event::{Body, Event, Process, Situation};

/// Past this many workloads, the half that has been quiet longest is forgotten.
const MAX_TALLIES: usize = 20_000;
const MAX_PROCESSES: usize = 64;

#[derive(Debug)]
pub struct Groups {
    limit: usize,
    each: bool,
    total: u64,
    /// A table has several times as many places as entries, so each place is only a pointer.
    tallies: HashMap<u64, Box<Tally>>,
    latest: BTreeMap<Rank, (u64, Event)>,
    /// The tallies share these names.
    nodes: HashSet<Arc<str>>,
    has_forgotten: bool,
}

#[derive(Debug)]
pub struct Group {
    pub latest: Event,
    pub tally: Tally,
    /// A sentence, if its kills began with a new image.
    pub new_image: Option<String>,
}

impl Groups {
    pub fn new(limit: usize, each: bool) -> Self {
        Self {
            limit,
            each,
            total: 0,
            tallies: HashMap::new(),
            latest: BTreeMap::new(),
            nodes: HashSet::new(),
            has_forgotten: false,
        }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn tallies(&self) -> impl Iterator<Item = &Tally> {
        self.tallies.values().map(Box::as_ref)
    }

    pub fn add(&mut self, mut event: Event) {
        let count = event.body.situation().map_or(1, Situation::occurrences);
        self.total = self.total.saturating_add(count);
        let key = if self.each {
            self.total
        } else {
            subject::key(&event)
        };
        let rank = (event.origin.time, self.total);
        if self.tallies.len() == MAX_TALLIES {
            self.forget_half();
        }
        let node = event.origin.node.as_deref().map(|name| self.node(name));
        let may_be_short = self.has_forgotten && !self.each;
        let tally = self.tallies.entry(key);
        let tally = tally.or_insert_with(|| Tally::new(&event, rank, may_be_short).into());
        if let Some(earlier) = tally.add(&event, rank, node) {
            let earlier = self.latest.remove(&earlier);
            // The latest one that has its details says more.
            if let Some((_, whole)) =
                earlier.filter(|(_, earlier)| lacks_details(&event) && !lacks_details(earlier))
            {
                event = whole;
            }
            abridge(&mut event);
            self.latest.insert(rank, (key, event));
            if self.latest.len() > self.limit {
                self.latest.pop_first();
            }
        }
    }

    fn node(&mut self, name: &str) -> Arc<str> {
        self.nodes.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::from(name);
            self.nodes.insert(Arc::clone(&name));
            name
        })
    }

    fn forget_half(&mut self) {
        let mut ranks: Vec<_> = self.tallies.values().map(|tally| tally.last).collect();
        let median = *ranks.select_nth_unstable(MAX_TALLIES / 2).1;
        self.tallies.retain(|_, tally| tally.last >= median);
        self.nodes.retain(|name| Arc::strong_count(name) > 1);
        self.has_forgotten = true;
    }

    /// Takes these workloads out of the answer, and out of its total.
    pub fn remove(&mut self, is_unwanted: impl Fn(&Tally) -> bool) {
        for (_, tally) in self.tallies.extract_if(|_, tally| is_unwanted(tally)) {
            self.total = self.total.saturating_sub(tally.count);
        }
    }

    /// The latest last.
    pub fn finish(mut self) -> Vec<Group> {
        let groups = self.latest.into_values().filter_map(|(key, latest)| {
            Some(Group {
                latest,
                tally: *self.tallies.remove(&key)?,
                new_image: None,
            })
        });
        groups.collect()
    }
}

impl Group {
    /// What goes with its latest event.
    pub fn repeats(&self, zone: &TimeZone) -> Option<String> {
        match (self.tally.in_words(&self.latest, zone), &self.new_image) {
            (Some(repeats), Some(image)) => {
                Some(format!("{}. {image}", repeats.trim_end_matches('.')))
            }
            (repeats, image) => repeats.or(image.clone()),
        }
    }
}

fn lacks_details(event: &Event) -> bool {
    (event.body.situation()).is_some_and(|situation| situation.abridged == Some(true))
}

/// Drops what is never shown, so that an odd event can't hold on to much memory.
pub fn abridge(event: &mut Event) {
    let cut = |processes: &mut Vec<Process>| {
        let extra = processes.len().saturating_sub(MAX_PROCESSES);
        processes.truncate(MAX_PROCESSES);
        processes.shrink_to_fit();
        extra as u64
    };
    let (extra, omitted) = match &mut event.body {
        Body::Kill(kill) => {
            cut(&mut kill.situation.top_consumers);
            (cut(&mut kill.victims), &mut kill.victims_omitted)
        }
        Body::Signal(signal) => (cut(&mut signal.victims), &mut signal.victims_omitted),
        Body::Warning(warning) => {
            cut(&mut warning.situation.top_consumers);
            return;
        }
        _ => return,
    };
    if extra > 0 {
        *omitted = Some(omitted.unwrap_or(0).saturating_add(extra));
    }
}
