//! The nodes that gave no answer.

use std::collections::BTreeMap;

use crate::format::{Harmless, count};

const MAX_NAMED: usize = 100;
const MAX_REASONS: usize = 20;

#[derive(Debug, Default)]
pub struct Silence {
    pub asked: usize,
    /// Their names, by the reason.
    nodes: BTreeMap<String, Vec<String>>,
}

impl Silence {
    pub fn add(&mut self, node: &str, reason: &str) {
        let reason = format!("{:.300}", reason.trim_end_matches('.'));
        // A reason may quote a node's own address.
        let has_room = self.nodes.len() < MAX_REASONS || self.nodes.contains_key(&reason);
        let reason = if has_room {
            reason
        } else {
            "other errors".into()
        };
        self.nodes.entry(reason).or_default().push(node.into());
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// None if every node answered.
    pub fn lines(&self) -> Vec<String> {
        let silent: usize = self.nodes.values().map(Vec::len).sum();
        let opening = (silent > 0).then(|| {
            let asked = count(self.asked, "node");
            format!("This is incomplete: {silent} of {asked} did not answer.")
        });
        let reasons = self.nodes.iter().map(|(reason, nodes)| {
            let mut nodes = nodes.clone();
            nodes.sort_unstable();
            if let Some(more @ 1..) = nodes.len().checked_sub(MAX_NAMED) {
                nodes.truncate(MAX_NAMED);
                nodes.push(format!("and {more} more"));
            }
            Harmless(&format!("{}: {reason}.", nodes.join(", "))).to_string()
        });
        opening.into_iter().chain(reasons).collect()
    }
}
