//! An executable or a library as the agent knows it, and the addresses in it that stacks go through.
//!
//! Names are often wanted after a process has died, when there is no path to its files any more. So
//! the agent may hold an `O_PATH` handle on a file, which it lends to the inspector with each question.
//! Such a handle opens nothing, and closing it never waits for a file server. The inspector can't do
//! the holding: one that is stuck on one workload's mount would keep every other's busy, even after
//! SIGKILL.

use std::hash::{Hash, Hasher};
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};

use super::budget::{Budget, Charge};
use super::file_questions::{LookUpNames, MappedFile, Named};
use crate::event::{Frame, Lost};
use crate::executable::{Headers, UnwindRule, bare_frame};
use crate::format::frame_text;
use crate::incident::QuotaKey;
use crate::inspector::{self, Pending};

/// What the allocator and the tables add to a binary or a location, about.
const OVERHEAD_BYTES: usize = 64;
/// Of one question about names.
pub const MAX_ADDRESSES: usize = 1024;

/// Each belongs to one workload, since another's name for the same file is not to be shown.
pub struct Binary {
    pub share: QuotaKey,
    /// As its process sees it.
    pub path: String,
    pub headers: Headers,
    access: Mutex<Access>,
    budget: Budget,
    _charge: Charge,
}

/// How the inspector gets at a file.
#[derive(Clone)]
pub struct Access {
    /// By the process that was last seen to map it.
    pub file: MappedFile,
    pub handle: Option<Arc<OwnedFd>>,
}

pub struct Location {
    pub binary: Arc<Binary>,
    pub address: u64,
    pub rule: OnceLock<UnwindRule>,
    names: Mutex<Option<(Named, Charge)>>,
    _charge: Charge,
}

impl Binary {
    /// `None` if the workload has no room for it.
    pub fn new(
        share: QuotaKey,
        file: MappedFile,
        headers: Headers,
        budget: &Budget,
    ) -> Option<Self> {
        let path = file.mapping.path.clone();
        let bytes = OVERHEAD_BYTES + size_of::<Self>() + 3 * path.len() + headers.heap_bytes();
        Some(Self {
            _charge: budget.charge(bytes)?,
            share,
            path,
            headers,
            access: Mutex::new(Access { file, handle: None }),
            budget: budget.clone(),
        })
    }

    pub fn access(&self) -> MutexGuard<'_, Access> {
        self.access.lock()
    }

    /// Asks for the names of some of its locations, which get them however late they come.
    pub fn look_up_names(
        &self,
        access: Access,
        mut locations: Vec<Arc<Location>>,
        with_lines: bool,
    ) -> Pending {
        locations.truncate(MAX_ADDRESSES);
        let question = LookUpNames {
            file: access.file,
            addresses: locations.iter().map(|location| location.address).collect(),
            with_lines,
        };
        locations.sort_unstable_by_key(|location| location.address);
        inspector::ask_with_handle(self.share, &question, access.handle, move |named, _| {
            if let Ok(index) =
                locations.binary_search_by_key(&named.address, |location| location.address)
            {
                locations[index].keep(named);
            }
        })
    }
}

impl Location {
    /// `None` if the workload has no room for it.
    pub fn new(binary: Arc<Binary>, address: u64) -> Option<Self> {
        Some(Self {
            _charge: binary.budget.charge(OVERHEAD_BYTES + size_of::<Self>())?,
            binary,
            address,
            rule: OnceLock::new(),
            names: Mutex::default(),
        })
    }

    fn keep(&self, named: Named) {
        let mut kept = self.names.lock();
        // A lookup that ran out of time may have found less than an earlier one.
        if named.frames.is_empty() || kept.is_some() && !named.is_final {
            return;
        }
        match self
            .binary
            .budget
            .charge(frame_text::heap_bytes(&named.frames))
        {
            Some(charge) => *kept = Some((named, charge)),
            None => inspector::count_lost(Lost::Stacks, 1),
        }
    }

    pub fn has_names(&self) -> bool {
        self.names.lock().is_some()
    }

    pub fn has_final_names(&self) -> bool {
        self.names
            .lock()
            .as_ref()
            .is_some_and(|(named, _)| named.is_final)
    }

    /// Innermost first. Without names, it is one frame with the file and the address.
    pub fn frames(&self) -> Vec<Frame> {
        match &*self.names.lock() {
            Some((named, _)) => named.frames.clone(),
            None => vec![bare_frame(
                &self.binary.path,
                self.binary.headers.build_id.clone(),
                self.address,
            )],
        }
    }
}

/// A workload has each location once, so two are equal only if they are the same.
impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Location {}

impl Hash for Location {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        std::ptr::hash(self, hasher);
    }
}
