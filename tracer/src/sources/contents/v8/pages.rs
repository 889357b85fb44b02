//! Finds the pages of V8's heaps among a process's mappings, by the shape of their headers.

use std::ops::Range;

use crate::sources::contents::process::{RegionKind, Target};

/// Every page is aligned to this, and only one for a single large object is longer.
const PAGE_BYTES: u64 = 256 << 10;
const MAX_HEADER_BYTES: u64 = 64 << 10;
const MAX_OBJECT_BYTES: u64 = 1 << 31;
const MAX_PAGES: usize = 131_072;
// A page's flags.
const EVACUATED: u64 = 1 << 3;
const YOUNG: u64 = 1 << 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Age {
    Old,
    Young,
    /// The half of the young generation whose survivors have moved out.
    Evacuated,
}

pub struct Page {
    pub addresses: Range<u64>,
    pub objects: Range<u64>,
    pub age: Age,
    /// Each worker thread has a heap of its own.
    pub heap: u64,
}

/// Offsets in a page's header, or in the record that it points to.
struct Layout {
    flags: u64,
    record: Option<u64>,
    /// The start of its objects follows.
    heap: u64,
    end: u64,
}

/// Of Node up to 20, of 22, and from 24.
const LAYOUTS: [Layout; 3] = [
    Layout {
        flags: 8,
        record: None,
        heap: 16,
        end: 32,
    },
    Layout {
        flags: 0,
        record: None,
        heap: 24,
        end: 40,
    },
    Layout {
        flags: 0,
        record: Some(8),
        heap: 64,
        end: 56,
    },
];

/// In the order of their addresses.
pub fn all(target: &Target) -> Vec<Page> {
    let mut pages = Vec::new();
    for range in target
        .regions
        .joined(&[RegionKind::Anonymous, RegionKind::Guarded])
    {
        let mut start = range.start.next_multiple_of(PAGE_BYTES);
        while start < range.end && pages.len() < MAX_PAGES && !target.memory.is_late() {
            let page = LAYOUTS
                .iter()
                .find_map(|layout| Page::at(target, start, layout));
            let end = page.as_ref().map_or(start + 1, |page| page.addresses.end);
            pages.extend(page.filter(|_| end <= range.end));
            start = end.next_multiple_of(PAGE_BYTES);
        }
    }
    pages
}

impl Page {
    fn at(target: &Target, start: u64, layout: &Layout) -> Option<Self> {
        let memory = &target.memory;
        let record = layout
            .record
            .map_or(Some(start), |at| memory.pointer(start + at))?;
        let objects =
            memory.pointer(record + layout.heap + 8)?..memory.pointer(record + layout.end)?;
        let heap = memory.pointer(record + layout.heap)?;
        let is_valid = (start + 1..start + MAX_HEADER_BYTES).contains(&objects.start)
            && (objects.start + 1..start + MAX_OBJECT_BYTES).contains(&objects.end)
            && target.regions.at(heap).is_some();
        let flags = memory.word(start + layout.flags).filter(|_| is_valid)?;
        Some(Self {
            addresses: start..objects.end.next_multiple_of(memory.presence.page_bytes),
            objects,
            heap,
            age: match flags & (EVACUATED | YOUNG) {
                0 => Age::Old,
                EVACUATED => Age::Evacuated,
                _ => Age::Young,
            },
        })
    }

    /// Such a page is as long as its one object. A page of small objects can be short too, since V8 gives
    /// back the unused end of those that it starts with, but then it ends where a page of memory does.
    pub fn is_large(&self) -> bool {
        self.objects.end > self.addresses.start + PAGE_BYTES
            || self.objects.end != self.addresses.end
    }
}
