//! One of a workload's files: the locations in it, and for how long its handle is held.
//!
//! A handle keeps a mount busy and a deleted file on its disk. So it is held only while a process
//! maps the file and samples go through it. The names that stacks still need are looked up as it goes.

use std::collections::{HashMap, VecDeque};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use super::binary::{Access, Binary, Location};
use super::file_questions::{Close, MappedFile};
use crate::event::Lost;
use crate::incident::QuotaKey;
use crate::inspector;

/// After this long without a sample, a file is let go. An idle node then has none to check on.
const IDLE: Duration = Duration::from_secs(30);
/// If more processes map a file, it may be let go early, which costs no names.
const MAX_MAPPERS: usize = 4;

pub struct KnownFile {
    pub binary: Arc<Binary>,
    locations: HashMap<u64, Arc<Location>>,
    /// While it is held: the processes that may still map it, oldest first.
    pub mappers: VecDeque<MappedFile>,
    last_used: Duration,
}

impl KnownFile {
    pub fn new(binary: Binary) -> Self {
        Self {
            binary: Arc::new(binary),
            locations: HashMap::new(),
            mappers: VecDeque::new(),
            last_used: Duration::ZERO,
        }
    }

    pub fn is_held(&self) -> bool {
        self.binary.access().handle.is_some()
    }

    pub fn is_idle(&self, now: Duration) -> bool {
        self.last_used + IDLE <= now
    }

    /// Whether any stack or process still goes through it.
    pub fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.binary) > 1 || self.is_held()
    }

    pub fn add_mapper(&mut self, file: MappedFile, handle: Option<OwnedFd>, now: Duration) {
        self.last_used = now;
        let mut access = self.binary.access();
        access.file = file.clone();
        if let Some(earlier) = handle.and_then(|handle| access.handle.replace(Arc::new(handle))) {
            close(earlier);
        }
        if access.handle.is_some() && self.mappers.iter().all(|mapper| mapper.pid != file.pid) {
            self.mappers.truncate(MAX_MAPPERS - 1);
            self.mappers.push_back(file);
        }
    }

    /// `None` if the workload has no room for another.
    pub fn location(&mut self, address: u64, now: Duration) -> Option<Arc<Location>> {
        self.last_used = now;
        if let Some(known) = self.locations.get(&address) {
            return Some(known.clone());
        }
        let location = Arc::new(Location::new(self.binary.clone(), address)?);
        self.locations.insert(address, location.clone());
        Some(location)
    }

    pub fn forget_unused_locations(&mut self) {
        self.locations
            .retain(|_, location| Arc::strong_count(location) > 1);
        self.locations.shrink_to_fit();
    }

    /// Gives the handle to the inspector for good.
    pub fn release(&mut self) {
        self.mappers = VecDeque::new();
        let mut access = self.binary.access();
        let (file, Some(handle)) = (access.file.clone(), access.handle.take()) else {
            return;
        };
        drop(access);
        let is_wanted = |location: &&Arc<Location>| {
            Arc::strong_count(location) > 1 && !location.has_final_names()
        };
        let wanted: Vec<_> = self.locations.values().filter(is_wanted).cloned().collect();
        if wanted.is_empty() || !inspector::admits(self.binary.share) {
            inspector::count_lost(Lost::Stacks, (!wanted.is_empty()).into());
            return close(handle);
        }
        let access = Access {
            file,
            handle: Some(handle),
        };
        self.binary.look_up_names(access, wanted, true);
    }
}

/// The last close can block, as when it ends a container's filesystem, so the inspector makes it.
/// It comes out of no workload's share, since a workload that is not being read must let go too.
fn close(handle: Arc<OwnedFd>) {
    inspector::ask_with_handle(QuotaKey::of(&"handles"), &Close, Some(handle), |(), _| {});
}
