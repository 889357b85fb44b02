//! Finds the held files that no process maps any more.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::file_questions::{FindStillMapped, MappedFile};
use super::known_file::KnownFile;
use crate::{host, inspector};

/// The samples in the ring wait meanwhile.
const WAIT: Duration = Duration::from_millis(250);

/// Leaves each file with a first mapper that still maps it, or with none. Returns the pids that it
/// has dropped.
///
/// A process that can't be asked about counts as gone, since letting a file go early costs no names.
pub fn drop_former_mappers(mut files: Vec<&mut KnownFile>) -> HashSet<u32> {
    let (mut dropped, deadline) = (HashSet::new(), host::uptime() + WAIT);
    while !files.is_empty() {
        let mut by_share = HashMap::<_, Vec<_>>::new();
        for file in &files {
            by_share
                .entry(file.binary.share)
                .or_default()
                .extend(file.mappers.front().cloned());
        }
        let questions =
            (by_share.into_iter()).map(|(share, mappers)| (share, FindStillMapped(mappers)));
        let mapped = inspector::gather(deadline.saturating_sub(host::uptime()), questions);
        files.retain_mut(|file| {
            let is_gone = |first: &mut MappedFile| {
                !mapped.contains(&(first.pid, first.mapping.addresses.start))
            };
            let gone = file.mappers.pop_front_if(is_gone);
            dropped.extend(gone.as_ref().map(|mapper| mapper.pid));
            gone.is_some() && !file.mappers.is_empty()
        });
    }
    dropped
}
