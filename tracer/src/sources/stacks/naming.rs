//! Gives native calls their names, within a deadline. Only the stacks of an incident ever get them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::native::{self, Binary, Names};
use super::stack::{Call, Stack};
use crate::event::Frame;
use crate::host;
use crate::incident::Share;

/// How long an event may wait for a workload's files.
const WAIT: Duration = Duration::from_secs(1);
/// Of all files together. The largest stacks come first.
const MAX_ADDRESSES: usize = 1024;

type Files = Vec<(Arc<Binary>, BTreeSet<u64>)>;

pub struct Naming(HashMap<Arc<Binary>, Names>);

impl Naming {
    /// Each stack comes with its cgroup, whose files then hold up no other's.
    pub fn look_up<'a>(stacks: impl Iterator<Item = (u64, &'a Stack)>) -> Self {
        #[expect(clippy::mutable_key_type, reason = "a binary is hashed by its address")]
        let mut wanted = HashMap::<_, (u64, BTreeSet<u64>)>::new();
        let mut count = 0;
        for (cgroup_id, stack) in stacks {
            for call in &stack.calls {
                if let Call::Native {
                    binary, address, ..
                } = &**call
                    && count < MAX_ADDRESSES
                {
                    let entry = wanted.entry(binary.clone());
                    let (_, addresses) = entry.or_insert((cgroup_id, BTreeSet::new()));
                    count += usize::from(addresses.insert(*address));
                }
            }
        }
        let mut by_cgroup = HashMap::<_, Files>::new();
        for (binary, (cgroup_id, addresses)) in wanted {
            (by_cgroup.entry(cgroup_id).or_default()).push((binary, addresses));
        }
        let works = (by_cgroup.into_iter()).map(|(id, files)| (Share::of(&id), names_in(files)));
        Self(host::gather_each_within(WAIT, works).into_iter().collect())
    }

    /// Innermost first.
    pub fn frames(&self, stack: &Stack) -> Vec<Frame> {
        let frames = |call: &Arc<Call>| match &**call {
            Call::Python(frame) => vec![frame.clone()],
            Call::Native {
                binary,
                address,
                function_start,
            } => {
                let named = (self.0.get(binary)).and_then(|names| names.get(address).cloned());
                let mut frames = named.unwrap_or_else(|| vec![binary.bare_frame(*address)]);
                for offset in frames.iter_mut().filter_map(|frame| frame.offset.as_mut()) {
                    *offset = function_start.unwrap_or(*offset);
                }
                frames
            }
        };
        stack.calls.iter().flat_map(frames).collect()
    }
}

/// Every file's functions come before any file's lines, which then replace them.
fn names_in(files: Files) -> impl Iterator<Item = (Arc<Binary>, Names)> {
    let passes = [(files.clone(), false), (files, true)];
    passes.into_iter().flat_map(|(files, with_lines)| {
        files.into_iter().filter_map(move |(binary, addresses)| {
            let names = native::look_up(&binary, &addresses, with_lines)?;
            Some((binary, names))
        })
    })
}
