//! The large blocks for which glibc's allocator makes a mapping. The kernel merges mappings that touch,
//! so their bounds come from their headers.

use std::collections::BTreeMap;
use std::ops::Range;

use super::malloc::{HEADER_BYTES, IS_MAPPED};
use crate::sources::contents::process::{RegionKind, Target};

/// What other allocators map between two such blocks is mostly a multiple of this.
const FOREIGN_STEP: u64 = 256 << 10;
/// How many headers are tried in all, on the way from the start of each range.
const MAX_STEPS: u32 = 2048;
/// Where that way does not reach, a header is looked for this many pages back.
const PAGES_SCANNED: u64 = 64;

pub struct MappedChunks<'a> {
    target: &'a Target,
    /// Each range of anonymous memory. Its start moves on as it is searched.
    unsearched: Vec<Range<u64>>,
    /// From start to end.
    found: BTreeMap<u64, u64>,
    steps_left: u32,
}

impl<'a> MappedChunks<'a> {
    pub fn new(target: &'a Target) -> Self {
        Self {
            target,
            unsearched: (target.regions).joined(&[RegionKind::Anonymous, RegionKind::Guarded]),
            found: BTreeMap::new(),
            steps_left: MAX_STEPS,
        }
    }

    pub fn block_over(&mut self, address: u64) -> Option<Range<u64>> {
        self.search_up_to(address);
        let (&start, &end) = self.found.range(..=address).next_back()?;
        (address < end).then_some(start + HEADER_BYTES..end)
    }

    fn search_up_to(&mut self, address: u64) -> Option<()> {
        let index = (self.unsearched).partition_point(|range| range.end <= address);
        let Range { mut start, end } = self.unsearched.get(index)?.clone();
        let page_bytes = self.target.memory.presence.page_bytes;
        while start <= address && self.steps_left > 0 {
            self.steps_left -= 1;
            start = self.note_chunk(start, end).unwrap_or_else(|| {
                // numpy's `madvise` ends a mapping one page after a header.
                let last_page = (self.target.regions.at(start))
                    .map_or(end, |region| region.addresses.end - page_bytes);
                (start + FOREIGN_STEP)
                    .min(last_page)
                    .max(start + page_bytes)
            });
        }
        self.unsearched[index].start = start;
        if start <= address {
            let page = address / page_bytes;
            let mut back = (page.saturating_sub(PAGES_SCANNED)..=page).rev();
            back.find_map(|page| self.note_chunk(page * page_bytes, end));
        }
        Some(())
    }

    /// Returns its end. It starts with a zero, and its size with one flag.
    fn note_chunk(&mut self, start: u64, range_end: u64) -> Option<u64> {
        let memory = &self.target.memory;
        let size = memory
            .size(start + 8)
            .filter(|size| size % 4096 == IS_MAPPED)?;
        let end = start + size - IS_MAPPED;
        (memory.word(start)? == 0 && (start + 1..=range_end).contains(&end)).then(|| {
            self.found.insert(start, end);
            end
        })
    }
}
