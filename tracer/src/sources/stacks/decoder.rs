//! Turns a sample into calls. For native code that takes answers from the inspector, which are kept
//! for each workload.

use std::collections::{HashMap, HashSet};
use std::num::NonZero;
use std::time::Duration;

use lru::LruCache;
use oomwhy_stacks_common::{Runtime, RuntimeKind, Sample};

use super::asker::LeftOut;
use super::budget::Budget;
use super::known_file::KnownFile;
use super::stack::Call;
use super::unwind::Registers;
use super::workload_code::WorkloadCode;
use super::{holds, hosted, python};
use crate::host::IS_ARM64;
use crate::host::{self, Procfs};
use crate::incident::QuotaKey;

/// The agent may have only 1,024 descriptors, and needs some of them to report a kill.
const MAX_HELD: usize = 384;
const MAX_SHARES_KEPT: NonZero<usize> = NonZero::new(2048).unwrap();

#[derive(Default)]
pub struct Decoded {
    /// Innermost first. A sample without any is dropped.
    pub calls: Vec<Call>,
    pub is_whole: bool,
    /// What the probes should know of the sample's executable.
    pub runtime: Option<Runtime>,
}

pub struct Decoder {
    procfs: Procfs,
    /// By pid and the id of a cgroup. A sample counts for the workload that its process is in by now,
    /// since it is that workload's files that will be read.
    shares: LruCache<(u32, u64), QuotaKey>,
    workloads: HashMap<QuotaKey, WorkloadCode>,
    /// The budgets of the workloads are its siblings.
    budget: Budget,
    /// As last counted, and those that have been taken since.
    held: usize,
}

impl Decoder {
    pub fn new(procfs: Procfs) -> Self {
        Self {
            procfs,
            shares: LruCache::new(MAX_SHARES_KEPT),
            workloads: HashMap::new(),
            budget: Budget::default(),
            held: 0,
        }
    }

    pub fn share_of(&mut self, sample: &Sample) -> QuotaKey {
        let key @ (pid, cgroup_id) = (sample.owner.pid, sample.executable.cgroup_id);
        *self
            .shares
            .get_or_insert(key, || match self.procfs.cgroup_of(pid) {
                Some(path) => QuotaKey::of_cgroup(&path),
                // Without its process there is nothing to ask the inspector either.
                None => QuotaKey::of(&cgroup_id),
            })
    }

    pub fn decode(
        &mut self,
        share: QuotaKey,
        sample: &Sample,
        tail: &[u8],
    ) -> Result<Decoded, LeftOut> {
        if sample.python_minor != 0 && sample.main_thread_bytes == 0 {
            let (frames, is_whole) = python::frames(sample, tail);
            return Ok(Decoded {
                calls: frames.into_iter().map(Call::Named).collect(),
                is_whole,
                runtime: None,
            });
        }
        if sample.runtime == RuntimeKind::OPAQUE {
            return Ok(Decoded::default());
        }
        let code = (self.workloads.entry(share))
            .or_insert_with(|| WorkloadCode::new(share, self.budget.sibling()));
        let held_before = code.held;
        let python_bytes = usize::try_from(sample.main_thread_bytes).unwrap_or(usize::MAX);
        let (of_python, stack) = tail.split_at(python_bytes.min(tail.len()));
        let decoded = decode_native(code, sample, stack, self.held < MAX_HELD);
        self.held += code.held - held_before;
        let mut decoded = decoded?;
        let main_thread =
            (sample.runtime == RuntimeKind::PYTHON).then(|| python::frames(sample, of_python).0);
        hosted::simplify(&mut decoded.calls, main_thread);
        Ok(decoded)
    }

    pub fn holds_files(&self) -> bool {
        self.held > 0
    }

    /// Finds the held files that can be let go. Returns the pids that no longer map them.
    pub fn check_held_files(&mut self) -> HashSet<u32> {
        let files = self
            .workloads
            .values_mut()
            .flat_map(|code| code.files.values_mut());
        let mut held: Vec<_> = files.filter(|file| !file.mappers.is_empty()).collect();
        let now = host::uptime();
        for idle in held.extract_if(.., |file| file.is_idle(now)) {
            idle.mappers.clear();
        }
        holds::drop_former_mappers(held)
    }

    pub fn release_unmapped_files(&mut self) {
        for code in self.workloads.values_mut() {
            let is_unmapped = |file: &&mut KnownFile| file.mappers.is_empty() && file.is_held();
            let released = code
                .files
                .values_mut()
                .filter(is_unmapped)
                .map(KnownFile::release)
                .count();
            code.held -= released;
            self.held -= released;
        }
    }

    pub fn forget_old(&mut self, now: Duration) {
        self.shares.clear();
        self.workloads.retain(|_, code| {
            code.forget(|file| file.is_idle(now));
            !code.files.is_empty() || code.asker.is_in_debt(now)
        });
    }
}

fn decode_native(
    code: &mut WorkloadCode,
    sample: &Sample,
    tail: &[u8],
    may_hold_more: bool,
) -> Result<Decoded, LeftOut> {
    let (decoded, is_mapped) = unwind(code, sample, tail, may_hold_more)?;
    // An address that is in no file may be in one that was mapped after the list was read.
    let read_at = code.process(sample.owner).map(|(_, read_at)| read_at);
    if is_mapped || read_at >= Some(Duration::from_nanos(sample.boot_ns)) {
        return Ok(decoded);
    }
    code.read_process(sample)?;
    Ok(unwind(code, sample, tail, may_hold_more)?.0)
}

/// Also says whether every address was in a known mapping.
fn unwind(
    code: &mut WorkloadCode,
    sample: &Sample,
    tail: &[u8],
    may_hold_more: bool,
) -> Result<(Decoded, bool), LeftOut> {
    let Some((runtime, _)) = code.process(sample.owner) else {
        return Ok((Decoded::default(), false));
    };
    // A process that has not loaded its runtime yet does not speak for those that have.
    let is_news = runtime.kind != sample.runtime && sample.runtime != RuntimeKind::PYTHON;
    let mut decoded = Decoded {
        runtime: is_news.then_some(runtime),
        ..Decoded::default()
    };
    // These would be the frames of an interpreter that the probes did not know yet.
    if is_news && runtime.kind != RuntimeKind::NATIVE {
        return Ok((decoded, true));
    }
    let known = sample.addresses.iter().take_while(|&&address| address != 0);
    let registers = Registers {
        addresses: &sample.addresses[..known.count()],
        stack_pointer: sample.stack_pointer,
        frame_pointer: sample.frame_pointer,
        link_register: Some(sample.link_register).filter(|_| IS_ARM64),
        stack: tail,
    };
    let unwound = code.unwind(sample.owner, &registers, may_hold_more)?;
    (decoded.calls, decoded.is_whole) = (unwound.calls, unwound.is_whole);
    Ok((decoded, unwound.is_mapped))
}
