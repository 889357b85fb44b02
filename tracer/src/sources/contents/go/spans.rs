//! Go's map from an address to its span: a run of pages whose objects all have one size.

use std::ops::Range;

use super::module::Module;
use crate::event::ItemKind;
use crate::sources::contents::process::Memory;
use crate::sources::contents::tally::Sample;

/// The name of the blocks that have no type.
const GO: &str = "Go";
const ARENA_BYTES: u64 = 64 << 20;
const PAGE_BYTES: u64 = 8192;
const MAX_ARENAS: usize = 16_384;
/// Go adds this to an address before it looks up its arena.
const ARENA_BIAS: u64 = if cfg!(target_arch = "x86_64") {
    1 << 47
} else {
    0
};
/// The size of the runtime's record of a goroutine is in this range.
const GOROUTINE_BYTES: Range<u64> = 256..1024;
/// A larger object with pointers starts with its type.
const MAX_BYTES_WITHOUT_TYPE: u64 = 512;

// In a span.
const START: u64 = 24;
const PAGES: u64 = 32;
const NEXT_FREE: u64 = 48;
const USED_BITS: u64 = 64;
const CLASS: u64 = 98;
const STATE: u64 = 99;
const OBJECT_BYTES: u64 = 104;
const LARGE_TYPE: u64 = 152;
// Its states.
const HAS_OBJECTS: u8 = 1;
const HAS_STACKS: u8 = 2;

#[derive(Clone, Copy)]
struct Layout {
    /// Where an arena's record has the span of each page.
    pages: u64,
    /// How much later a span has its fields from `USED_BITS` on.
    shift: u64,
    has_types: bool,
}

const SINCE_1_22: Layout = Layout {
    pages: 0,
    shift: 0,
    has_types: true,
};
const IN_1_21: Layout = Layout {
    pages: 0x10_4000,
    shift: 8,
    has_types: false,
};

pub struct Spans {
    /// The address of the table of arenas.
    table: u64,
    layout: Layout,
}

struct Span {
    address: u64,
    start: u64,
    state: u8,
    object_bytes: u64,
}

impl Spans {
    /// The right table and layout are those that lead from a goroutine's record to a span of such.
    pub fn find(module: &Module, goroutine: u64) -> Option<Self> {
        let tables = module.pointers().filter(|(_, value)| value % 4096 == 0);
        let mut all = tables
            .flat_map(|(_, table)| [SINCE_1_22, IN_1_21].map(|layout| Self { table, layout }));
        all.find(|spans| {
            (spans.span_over(&module.target.memory, goroutine)).is_some_and(|span| {
                span.state == HAS_OBJECTS
                    && GOROUTINE_BYTES.contains(&span.object_bytes)
                    && (goroutine - span.start) % span.object_bytes <= 8
            })
        })
    }

    /// The addresses that are Go's to hand out.
    pub fn arenas(&self, module: &Module) -> Vec<Range<u64>> {
        let regions = module
            .target
            .regions
            .writable
            .iter()
            .map(|it| &it.addresses);
        let numbers = regions.flat_map(|it| it.start / ARENA_BYTES..it.end.div_ceil(ARENA_BYTES));
        (numbers.take(MAX_ARENAS).map(|number| number * ARENA_BYTES))
            .filter(|&start| self.arena_over(&module.target.memory, start).is_some())
            .map(|start| start..start + ARENA_BYTES)
            .collect()
    }

    pub fn sample(&self, module: &Module, address: u64) -> Option<Sample> {
        let memory = &module.target.memory;
        let span = match self.span_over(memory, address) {
            Some(span) if span.state == HAS_OBJECTS => span,
            Some(span) if span.state == HAS_STACKS => {
                return Some(Sample::of_kind(ItemKind::Goroutines));
            }
            _ => return Some(Sample::of_kind(ItemKind::Free)),
        };
        let (index, late_fields) = (
            (address - span.start).checked_div(span.object_bytes)?,
            span.address + self.layout.shift,
        );
        // These bits are from the last collection. What was handed out since is below the next free place.
        let bits = memory.byte(memory.pointer(late_fields + USED_BITS)? + index / 8)?;
        if bits >> (index % 8) & 1 == 0 {
            let is_new = index < memory.read::<u16>(span.address + NEXT_FREE)?.into();
            return Some(Sample::of_kind(if is_new {
                ItemKind::Young
            } else {
                ItemKind::Free
            }));
        }
        // The low bit of a class means no pointers, and the rest is zero for one large object.
        let type_at = match memory.byte(late_fields + CLASS)? {
            class if class & 1 == 1 || !self.layout.has_types => None,
            0 => Some(late_fields + LARGE_TYPE),
            _ => (span.object_bytes > MAX_BYTES_WITHOUT_TYPE)
                .then_some(span.start + index * span.object_bytes),
        };
        Some(
            match type_at.and_then(|at| module.type_name(memory.pointer(at)?)) {
                Some(name) => Sample::named(ItemKind::Type, name, Some(span.object_bytes)),
                None => Sample::named(ItemKind::Blocks, GO, Some(span.object_bytes)),
            },
        )
    }

    fn arena_over(&self, memory: &Memory, address: u64) -> Option<u64> {
        memory.pointer(self.table + (address + ARENA_BIAS) / ARENA_BYTES * 8)
    }

    /// A free page can still name the span that it was last in.
    fn span_over(&self, memory: &Memory, address: u64) -> Option<Span> {
        let pages = self.arena_over(memory, address)? + self.layout.pages;
        let span = memory.pointer(pages + address % ARENA_BYTES / PAGE_BYTES * 8)?;
        let start = memory.pointer(span + START)?;
        let page = address.checked_sub(start)? / PAGE_BYTES;
        (page < memory.size(span + PAGES)?).then_some(Span {
            address: span,
            start,
            state: memory.byte(span + self.layout.shift + STATE)?,
            object_bytes: memory.size(span + self.layout.shift + OBJECT_BYTES)?,
        })
    }
}
