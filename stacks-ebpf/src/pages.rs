//! Decides whether a new page is sampled.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::bpf_get_current_pid_tgid;
use aya_ebpf::programs::FEntryContext;
use oomwhy_stacks_common::{
    BLOCK_PAGES, Field, NO_ADDRESS, NO_SLOT, PAGE_BYTES, Placement, Tag, fingerprint, page_in_file,
    rank, sampled_page,
};

use crate::memory::{Kernel, layout};
use crate::slots::Slot;
use crate::task::Task;
use crate::{stack, tables};

/// The lowest bit of `folio.mapping` marks an anonymous folio.
const ANONYMOUS: u64 = 1;

/// A folio is aligned to its size. So the number of its first page alone rules out 15 calls in 16,
/// with no read. Most of the rest are for a single page that is not the sampled one.
pub fn may_be_sampled(page: u64, context: &FEntryContext) -> bool {
    let alignment = (page | BLOCK_PAGES) & (page | BLOCK_PAGES).wrapping_neg();
    let distance = sampled_page(page / BLOCK_PAGES).wrapping_sub(page);
    distance < alignment && (distance == 0 || is_large_folio(context))
}

/// Whether the folio that is the hooked function's first argument has several pages. It loads the
/// flags directly, since a call to the helper here would show in the cost of page faults.
fn is_large_folio(context: &FEntryContext) -> bool {
    // SAFETY: the verifier knows that the argument points to a folio, whose first word is its
    // flags, and makes the load one that gives 0 on a fault.
    let flags = unsafe { context.arg::<*const u64>(0).read() };
    flags >> (layout(Field::HeadFlag) % 64) & 1 != 0
}

#[inline(never)]
pub fn sample_anonymous(address: u64, context: &FEntryContext) {
    let [folio, vma] = arguments(context).map(Kernel);
    let Some(candidate) = Candidate::new(folio, address / PAGE_BYTES, context) else {
        return;
    };
    // khugepaged maps pages for other processes.
    if vma.follow(Field::VmaMm) != Task::current().mm() {
        return;
    }
    // The folio's own fields are not set yet.
    let mapping = vma.read::<u64>(Field::VmaAnon) + ANONYMOUS;
    let start = vma.read(Field::VmaStart);
    let distance = address.wrapping_sub(start) / PAGE_BYTES;
    let index = distance.wrapping_add(vma.read(Field::VmaPageOffset));
    candidate.sample(fingerprint(mapping, index), Some(start), context);
}

pub fn sample_shared(context: &FEntryContext) {
    let [folio, mapping, index] = arguments(context);
    let page = page_in_file(mapping, index);
    if may_be_sampled(page, context)
        && let Some(candidate) = Candidate::new(Kernel(folio), page, context)
        // A kernel thread has no code to name.
        && Task::current().mm() != Kernel::NULL
    {
        candidate.sample(fingerprint(mapping, index), None, context);
    }
}

/// Copies of the hooked function's first arguments. The verifier allows no arithmetic on the originals.
fn arguments<const N: usize>(context: &FEntryContext) -> [u64; N]
where
    [u64; N]: bytemuck::Pod,
{
    Kernel(context.as_ptr() as u64).load()
}

/// A new folio that has a page which its cgroup's limit asks to be sampled.
struct Candidate {
    folio: Kernel,
    first_block: u64,
    blocks: u64,
    memcg: Kernel,
    ceiling: u64,
}

#[expect(
    clippy::inline_always,
    reason = "a call would take more of the 512 bytes of stack"
)]
impl Candidate {
    /// `page` is the number of the folio's first page.
    #[inline(always)]
    fn new(folio: Kernel, page: u64, context: &FEntryContext) -> Option<Self> {
        let (first_block, pages) = (page / BLOCK_PAGES, pages_in(folio, context));
        if sampled_page(first_block).wrapping_sub(page) >= pages {
            return None;
        }
        let pid = (bpf_get_current_pid_tgid() >> 32) as u32;
        let memcg = Task::current().memcg();
        let ceiling = tables::highest_threshold(memcg.0);
        // Most calls that come this far end here, before a table is looked for.
        if ceiling == 0 || pages <= BLOCK_PAGES && rank(first_block, pid) >= ceiling {
            return None;
        }
        Some(Self {
            folio,
            first_block,
            blocks: pages.div_ceil(BLOCK_PAGES),
            memcg,
            ceiling,
        })
    }

    /// Only an anonymous page has a `mapping_start`.
    #[inline(always)]
    fn sample(self, fingerprint: u16, mapping_start: Option<u64>, context: &FEntryContext) {
        let is_shared = mapping_start.is_none();
        let Some(table) = tables::find_or_take(self.memcg) else {
            return;
        };
        table.follow_limit(self.ceiling);
        let mut placement = Placement {
            first_block: self.first_block,
            id: table.next_id(),
            is_shared: is_shared.into(),
            slots: [NO_SLOT; _],
            // Until a chunk is found, this is only where to look.
            chunk_start: mapping_start.unwrap_or(0),
            chunk_bytes: 0,
        };
        let mut slot = Slot {
            folio: self.folio.0,
            block: self.first_block,
            owner: Task::current().owner(),
            id: placement.id | if is_shared { NO_ADDRESS } else { 0 },
            fingerprint,
            reserved: 0,
        };
        for number in &mut placement.slots {
            *number = table.insert(&slot);
            slot.block += 1;
            if slot.block >= self.first_block + self.blocks {
                break;
            }
        }
        let [low, high]: [u64; 2] = bytemuck::cast(placement.slots);
        let is_placed = low & high != u64::MAX;
        // Past the budget a page still takes its slot, or an older sample would pass for it.
        if is_placed && table.take_budget() {
            stack::send(Tag::PAGE, table, &placement, context);
        }
    }
}

fn pages_in(folio: Kernel, context: &FEntryContext) -> u64 {
    if !is_large_folio(context) {
        return 1;
    }
    1 << (folio.read::<u8>(Field::FolioOrder) % 32)
}
