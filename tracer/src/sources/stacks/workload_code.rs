//! The code of one workload, as far as its samples have led the agent to ask about it.

use std::collections::hash_map::{Entry, HashMap};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use oomwhy_stacks_common::{Owner, Runtime, Sample};

use super::asker::{Asker, LeftOut};
use super::binary::{Binary, Location};
use super::budget::{Budget, Charge};
use super::file_questions::{FindRule, MappedFile, OpenFile};
use super::known_file::KnownFile;
use super::runtime::{ProcessPart, ReadProcess};
use super::stack::Call;
use super::unwind::{Registers, unwind};
use crate::executable::UnwindRule;
use crate::format::is_interpreter;
use crate::host;
use crate::incident::{QuotaKey, managed_runtime};
use crate::inspector::Mapping;

const MAX_HELD: usize = 64;
/// A workload that has less room than this gives up what it only keeps to save questions.
const ROOM_FOR_A_SAMPLE: usize = 16 << 10;
/// Compiled Java is in no file. So such an address has a JVM's mappings read again only this often.
const JIT_PAUSE: Duration = Duration::from_secs(1);

pub struct WorkloadCode {
    pub asker: Asker,
    budget: Budget,
    processes: HashMap<Owner, Process>,
    pub files: HashMap<FileKey, KnownFile>,
    /// How many of them have a handle.
    pub held: usize,
}

struct Process {
    read_at: Duration,
    runtime: Runtime,
    has_jit: bool,
    /// A file is opened when a stack first goes through it.
    mappings: Vec<(Mapping, Opened)>,
    _charge: Charge,
}

/// A keyed hash of a file's identity and path. Every frame of every sample looks its file up.
type FileKey = u64;

#[derive(Clone, Copy)]
enum Opened {
    NotYet,
    Unreadable,
    As(FileKey),
}

pub struct Unwound {
    /// Innermost first.
    pub calls: Vec<Call>,
    pub is_whole: bool,
    /// Every address was in a known mapping.
    pub is_mapped: bool,
}

impl WorkloadCode {
    pub fn new(share: QuotaKey, budget: Budget) -> Self {
        Self {
            asker: Asker::new(share),
            budget,
            processes: HashMap::new(),
            files: HashMap::new(),
            held: 0,
        }
    }

    /// The runtime of a process that has been read, and the time of that.
    pub fn process(&self, owner: Owner) -> Option<(Runtime, Duration)> {
        (self.processes.get(&owner)).map(|process| (process.runtime, process.read_at))
    }

    pub fn read_process(&mut self, sample: &Sample) -> Result<(), LeftOut> {
        let read_at = host::uptime();
        let question = ReadProcess {
            pid: sample.owner.pid,
            code_bytes: sample.executable.code_bytes,
        };
        let mut mappings = Vec::new();
        for (part, _) in self.asker.answers(&question, None)? {
            match part {
                ProcessPart::Mapping(mapping) => mappings.push((mapping, Opened::NotYet)),
                ProcessPart::Runtime(detected) => {
                    mappings.shrink_to_fit();
                    let paths = mappings.iter().map(|(mapping, _)| mapping.path.len());
                    let bytes =
                        size_of::<Process>() + size_of_val(&*mappings) + paths.sum::<usize>();
                    if !self.budget.has_room(bytes + ROOM_FOR_A_SAMPLE) {
                        self.forget(|_| true);
                    }
                    let process = Process {
                        _charge: self.budget.charge(bytes).ok_or_else(LeftOut::counted)?,
                        read_at,
                        runtime: detected.for_probes(),
                        has_jit: mappings
                            .iter()
                            .any(|(it, _)| managed_runtime(it.file_name()).is_some()),
                        mappings,
                    };
                    self.processes.insert(sample.owner, process);
                    break;
                }
            }
        }
        Ok(())
    }

    /// `may_hold_more` says whether the agent has a descriptor to spare.
    pub fn unwind(
        &mut self,
        owner: Owner,
        registers: &Registers,
        may_hold_more: bool,
    ) -> Result<Unwound, LeftOut> {
        if !self.budget.has_room(ROOM_FOR_A_SAMPLE) {
            self.files
                .values_mut()
                .for_each(KnownFile::forget_unused_locations);
        }
        let now = host::uptime();
        let (mut is_mapped, mut outcome, mut new) = (true, Ok(()), Vec::new());
        let unwound = unwind(registers, |address| {
            let process = self.processes.get(&owner)?;
            let index = (process.mappings.iter())
                .position(|(mapping, _)| mapping.addresses.contains(&address));
            is_mapped &= index.is_some() || process.has_jit && now < process.read_at + JIT_PAUSE;
            let located = self
                .locate(owner, index?, address, may_hold_more, now)
                .and_then(|location| {
                    location
                        .map(|location| {
                            // No frame of an interpreter's is kept, or any beyond it.
                            if is_interpreter(&location.binary.path) {
                                return Ok((UnwindRule::Outermost, location));
                            }
                            Ok((rule_of(&mut self.asker, &location, &mut new)?, location))
                        })
                        .transpose()
                });
            let (rule, location) = located.unwrap_or_else(|left_out| {
                outcome = Err(left_out);
                None
            })?;
            Some((location, rule))
        });
        name_unless_held(&mut self.asker, new);
        outcome?;
        let mut function_start = unwound.function_start;
        let native = |location| Call::Native {
            location,
            function_start: function_start.take(),
        };
        Ok(Unwound {
            calls: unwound.calls.into_iter().map(native).collect(),
            is_whole: unwound.is_whole,
            is_mapped,
        })
    }

    /// For an address in the process's mapping with this index.
    fn locate(
        &mut self,
        owner: Owner,
        index: usize,
        address: u64,
        may_hold_more: bool,
        now: Duration,
    ) -> Result<Option<Arc<Location>>, LeftOut> {
        let Some(mut process) = self.processes.get_mut(&owner) else {
            return Ok(None);
        };
        if let (mapping, Opened::NotYet) = &process.mappings[index] {
            let mapping = mapping.clone();
            let opened = self.open(owner.pid, &mapping, may_hold_more)?;
            let Some(again) = self.processes.get_mut(&owner) else {
                return Ok(None);
            };
            again.mappings[index].1 = opened;
            process = again;
        }
        let (mapping, Opened::As(key)) = &process.mappings[index] else {
            return Ok(None);
        };
        let Some(file) = self.files.get_mut(key) else {
            return Ok(None);
        };
        // Without a handle, only a process that lives leads to the file.
        let mut access = file.binary.access();
        if (access.file.pid, &access.file.mapping.addresses) != (owner.pid, &mapping.addresses) {
            (access.file.pid, access.file.mapping) = (owner.pid, mapping.clone());
        }
        drop(access);
        let offset = (address - mapping.addresses.start).checked_add(mapping.offset);
        let address = offset.and_then(|offset| file.binary.headers.address_of(offset));
        address
            .map(|address| file.location(address, now).ok_or_else(LeftOut::counted))
            .transpose()
    }

    fn open(
        &mut self,
        pid: u32,
        mapping: &Mapping,
        may_hold_more: bool,
    ) -> Result<Opened, LeftOut> {
        let mut held = self.files.values().filter(|file| file.is_held());
        let is_held = held.any(|file| file.binary.access().file.mapping.is_of_same_file(mapping));
        let question = OpenFile {
            pid,
            mapping: mapping.clone(),
            wants_handle: may_hold_more && !is_held && self.held < MAX_HELD,
        };
        let Some((headers, handle)) = self.asker.answers(&question, None)?.next() else {
            return Ok(Opened::Unreadable);
        };
        let identity = headers.identity;
        let mapped = MappedFile {
            pid,
            mapping: question.mapping,
            identity,
        };
        let key = self.files.hasher().hash_one((identity, &mapping.path));
        let file = match self.files.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let binary = Binary::new(self.asker.share, mapped.clone(), headers, &self.budget);
                place.insert(KnownFile::new(binary.ok_or_else(LeftOut::counted)?))
            }
        };
        self.held += usize::from(handle.is_some() && !file.is_held());
        file.add_mapper(mapped, handle, host::uptime());
        Ok(Opened::As(key))
    }

    /// Forgets what processes have mapped, since libraries come and go. Of the files that `is_stale`,
    /// it also forgets all that no stack needs.
    pub fn forget(&mut self, is_stale: impl Fn(&KnownFile) -> bool) {
        self.processes = HashMap::new();
        self.files.retain(|_, file| {
            !is_stale(file) || {
                file.forget_unused_locations();
                file.is_in_use()
            }
        });
    }
}

/// Adds the location to `new` if its rule had to be looked up.
fn rule_of(
    asker: &mut Asker,
    location: &Arc<Location>,
    new: &mut Vec<Arc<Location>>,
) -> Result<UnwindRule, LeftOut> {
    if let Some(&rule) = location.rule.get() {
        return Ok(rule);
    }
    let access = location.binary.access().clone();
    let question = FindRule {
        file: access.file,
        address: location.address,
    };
    // Without an answer the file is out of reach for now, and the next sample asks again.
    let Some((rule, _)) = asker.answers(&question, access.handle)?.next() else {
        return Ok(UnwindRule::Unknown);
    };
    new.push(location.clone());
    Ok(*location.rule.get_or_init(|| rule))
}

/// A file that is not held can only be read while its process lives, so its names are taken at once.
fn name_unless_held(asker: &mut Asker, mut new: Vec<Arc<Location>>) {
    while let Some(binary) = new.first().map(|location| location.binary.clone()) {
        let own = new
            .extract_if(.., |location| Arc::ptr_eq(&location.binary, &binary))
            .collect();
        let access = binary.access().clone();
        if access.handle.is_none() {
            binary.look_up_names(access, own, true);
            asker.note_lookup_of_names();
        }
    }
}
