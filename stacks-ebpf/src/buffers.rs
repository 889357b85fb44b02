//! Room to put records together in. CPUs share it, since buffers for each would take megabytes on
//! a large machine.

use aya_ebpf::bindings::BPF_NOEXIST;
use aya_ebpf::helpers::generated::bpf_get_smp_processor_id;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap};
use oomwhy_stacks_common::Census;

use crate::record::Record;

const COUNT: u32 = 16;
const TRIES: u32 = 3;

#[map]
static RECORDS: Array<Record> = Array::with_max_entries(COUNT, 0);

#[map]
static CENSUSES: Array<Census> = Array::with_max_entries(COUNT, 0);

/// Has a key for each number that is in use. Older kernels have no other lock that a probe can take.
#[map]
static LEASED: HashMap<u32, u8> = HashMap::with_max_entries(COUNT, 0);

/// The right to use the buffers that have this number. If none was free, no buffer has it.
pub struct Lease {
    pub number: u32,
}

impl Lease {
    pub fn take() -> Self {
        Self {
            number: lease_buffers(),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // It fails only if no buffer was free.
        let _ = LEASED.remove(self.number);
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn lease_buffers() -> u32 {
    // SAFETY: the helper takes nothing.
    let cpu = unsafe { bpf_get_smp_processor_id() };
    let mut numbers = (0..TRIES).map(|step| cpu.wrapping_add(5 * step) % COUNT);
    let take = |&number: &u32| LEASED.insert(number, 0, BPF_NOEXIST.into()).is_ok();
    numbers.find(take).unwrap_or(COUNT)
}

/// `number` is that of a `Lease` which the current thread holds.
pub fn record(number: u32) -> Option<&'static mut Record> {
    // SAFETY: the lease keeps other threads out, and any bytes are a valid `Record`.
    Some(unsafe { &mut *RECORDS.get_ptr_mut(number)? })
}

/// As `record`.
pub fn census(number: u32) -> Option<&'static mut Census> {
    // SAFETY: the lease keeps other threads out, and any bytes are a valid `Census`.
    Some(unsafe { &mut *CENSUSES.get_ptr_mut(number)? })
}
