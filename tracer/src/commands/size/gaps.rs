//! Where and when the history lacks events. A workload that ran there may have had a kill or a peak
//! that is not on record.

use foldhash::{HashMap, HashSet};

use crate::event::{Body, Event, Lost};
use crate::fingerprint::fingerprint;

/// The nodes that a workload has run on, as a Bloom filter: it can only claim too many.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Nodes([u64; 4]);

impl Nodes {
    pub fn of(node: Option<&str>) -> Self {
        let mut nodes = Self::default();
        for bit in &fingerprint(&node).to_le_bytes()[..3] {
            nodes.0[usize::from(bit / 64)] |= 1 << (bit % 64);
        }
        nodes
    }

    pub fn add(&mut self, other: Self) {
        self.0 = std::array::from_fn(|index| self.0[index] | other.0[index]);
    }

    fn includes(self, other: Self) -> bool {
        self.0
            .iter()
            .zip(other.0)
            .all(|(own, other)| own & other == other)
    }
}

/// Times are in seconds since 1970.
#[derive(Default)]
pub struct Gaps {
    /// The latest on each node.
    latest: HashMap<Nodes, i64>,
    /// The nodes of the input that is being read, and the time of its latest event.
    of_input: (HashSet<Nodes>, i64),
}

impl Gaps {
    pub fn add(&mut self, event: &Event, node: Nodes) {
        let time = event
            .origin
            .time
            .map_or(i64::MAX, jiff::Timestamp::as_second);
        self.of_input.0.insert(node);
        self.of_input.1 = self.of_input.1.max(time);
        if let Body::Loss(loss) = &event.body
            && (loss.what.may_hide_kills() || matches!(loss.what, Lost::Warnings | Lost::Summaries))
        {
            self.note(node, time);
        }
    }

    /// An input that was damaged or could not be read may lack any event of its nodes.
    pub fn end_input(&mut self, is_whole: bool) {
        let (nodes, time) = std::mem::take(&mut self.of_input);
        if !is_whole && nodes.is_empty() {
            self.note_everywhere();
        }
        for node in nodes.into_iter().filter(|_| !is_whole) {
            self.note(node, time);
        }
    }

    pub fn note_everywhere(&mut self) {
        self.note(Nodes::default(), i64::MAX);
    }

    /// The time of the latest gap on any node.
    pub fn latest(&self) -> Option<i64> {
        self.latest.values().copied().max()
    }

    pub fn note(&mut self, node: Nodes, time: i64) {
        let latest = self.latest.entry(node).or_insert(time);
        *latest = time.max(*latest);
    }

    /// A run goes on after its latest event, so any later gap counts too.
    pub fn may_concern(&self, nodes: Nodes, first_seen: i64) -> bool {
        (self.latest.iter()).any(|(&node, &time)| first_seen <= time && nodes.includes(node))
    }
}
