//! Where each collector has its objects.

use std::ops::Range;

use super::classes::Classes;
use super::structs::VmStructs;
use crate::sources::contents::process::{Blocks, Memory};

const MAX_REGIONS: u64 = 32_768;
/// When the old generation is this full, what is in eden has nowhere to go, and is no longer garbage.
const FULL_PERCENT: u64 = 95;

/// The parts of the heap that are in use. Each starts with an object.
#[derive(Default)]
pub struct Generations {
    /// With the survivors of young collections.
    pub old: Vec<Range<u64>>,
    pub eden: Vec<Range<u64>>,
    /// How many there had been. Each may move any object.
    pub collections: u64,
    /// The last of them is still under way.
    pub is_collecting: bool,
    /// G1 ends a region with an `int[]` where no object fits.
    pub has_plain_fillers: bool,
    /// ZGC's heap is shared memory, and its references have colours.
    pub is_z: bool,
}

struct Reader<'a> {
    memory: &'a Memory,
    structs: &'a VmStructs,
}

impl Generations {
    /// `None` for any other collector.
    pub fn read(classes: &Classes, structs: &VmStructs) -> Option<Self> {
        let memory = &classes.target.memory;
        let (reader, uses) = (Reader { memory, structs }, |flag| {
            structs.is_on(memory, flag) == Some(true)
        });
        let heap = memory.pointer(structs.get("Universe::_collectedHeap")?)?;
        let mut found = if uses("UseG1GC") {
            reader.g1(heap, classes)
        } else if uses("UseParallelGC") {
            reader.parallel()
        } else if uses("UseZGC") && structs.is_on(memory, "ZGenerational") != Some(false) {
            reader.generational_z(heap)
        } else if !uses("UseConcMarkSweepGC")
            && (uses("UseSerialGC") || structs.flag("UseZGC").is_none())
        {
            // Java 8 sets no flag when it chooses Serial by itself.
            reader.serial(heap)
        } else {
            None
        }?;
        found.collections =
            memory.unsigned(heap + structs.get("CollectedHeap::_total_collections")?)?;
        let active = [
            "CollectedHeap::_is_stw_gc_active",
            "CollectedHeap::_is_gc_active",
        ];
        found.is_collecting =
            (structs.first(&active)).is_some_and(|it| memory.byte(heap + it) != Some(0));
        if found.collections == 0 && !found.is_z {
            found.old.append(&mut found.eden);
        }
        for ranges in [&mut found.old, &mut found.eden] {
            ranges.retain(|range| !range.is_empty());
            ranges.sort_unstable_by_key(|range| range.start);
        }
        Some(found)
    }

    pub fn bytes(&self) -> u64 {
        let ranges = self.old.iter().chain(&self.eden);
        ranges.fold(0, |sum, it| sum.saturating_add(it.end - it.start))
    }

    /// The range with the object over an address.
    pub fn range_of(&self, address: u64) -> Option<&Range<u64>> {
        [&self.old, &self.eden].into_iter().find_map(|ranges| {
            let index = ranges.partition_point(|range| range.end <= address);
            ranges.get(index).filter(|range| range.contains(&address))
        })
    }
}

/// All the addresses that the heap may use.
pub fn reserved(memory: &Memory, structs: &VmStructs) -> Option<Range<u64>> {
    let heap = memory.pointer(structs.get("Universe::_collectedHeap")?)?;
    Reader { memory, structs }.mem_region(heap + structs.get("CollectedHeap::_reserved")?)
}

impl Reader<'_> {
    fn follow(&self, base: u64, names: &[&str]) -> Option<u64> {
        self.memory.pointer(base + self.structs.first(names)?)
    }

    fn mem_region(&self, region: u64) -> Option<Range<u64>> {
        let start = self.memory.pointer(region)?;
        Some(start..start + 8 * self.memory.size(region + 8)?)
    }

    fn serial(&self, heap: u64) -> Option<Generations> {
        let generation = |name: &str, index: u64| {
            let own = [
                &*format!("SerialHeap::{name}"),
                &format!("GenCollectedHeap::{name}"),
            ]
            .map(|it| self.structs.get(it));
            let listed = || Some(self.structs.get("GenCollectedHeap::_gens")? + 8 * index);
            self.memory
                .pointer(heap + own[0].or(own[1]).or_else(listed)?)
        };
        let used = |owner, names: &[&str]| {
            let space = self.follow(owner, names)?;
            let bottom = self.follow(space, &["ContiguousSpace::_bottom", "Space::_bottom"])?;
            Some(bottom..self.follow(space, &["ContiguousSpace::_top"])?)
        };
        let (young, old) = (generation("_young_gen", 0)?, generation("_old_gen", 1)?);
        let tenured = [
            "TenuredGeneration::_the_space",
            "OneContigSpaceCardGeneration::_the_space",
        ];
        let most = self.mem_region(old + self.structs.get("Generation::_reserved")?)?;
        Some(contiguous(
            (used(old, &tenured)?, most.end - most.start),
            used(young, &["DefNewGeneration::_from_space"])?,
            used(young, &["DefNewGeneration::_eden_space"])?,
        ))
    }

    fn parallel(&self) -> Option<Generations> {
        let used = |owner, name| {
            let space = self.follow(owner, &[name])?;
            let bottom =
                self.follow(space, &["MutableSpace::_bottom", "ImmutableSpace::_bottom"])?;
            Some(bottom..self.follow(space, &["MutableSpace::_top"])?)
        };
        let young = self.follow(0, &["ParallelScavengeHeap::_young_gen"])?;
        let old = self.follow(0, &["ParallelScavengeHeap::_old_gen"])?;
        let most = self
            .memory
            .size(old + self.structs.get("PSOldGen::_max_gen_size")?)?;
        Some(contiguous(
            (used(old, "PSOldGen::_object_space")?, most),
            used(young, "PSYoungGen::_from_space")?,
            used(young, "PSYoungGen::_eden_space")?,
        ))
    }

    fn g1(&self, heap: u64, classes: &Classes) -> Option<Generations> {
        const FREE: u64 = 0;
        const EDEN: u64 = 2;
        const HUMONGOUS: u64 = 4;
        let (memory, structs) = (self.memory, self.structs);
        let table = structs.get("G1CollectedHeap::_hrm")?
            + structs.first(&[
                "G1HeapRegionManager::_regions",
                "HeapRegionManager::_regions",
            ])?;
        let start = self.follow(heap + table, &["G1HeapRegionTable::_base"])?;
        let count = memory.size(heap + table + structs.get("G1HeapRegionTable::_length")?)?;
        let regions: Vec<_> = (0..count.min(MAX_REGIONS))
            .filter_map(|index| Some((index, memory.pointer(start + 8 * index)?)))
            .collect();
        let tag = (structs.first(&["G1HeapRegion::_type", "HeapRegion::_type"]))
            .or_else(|| self.tag_in_java_8(&regions))?;
        let bottom = structs.first(&[
            "G1HeapRegion::_bottom",
            "HeapRegion::_bottom",
            "Space::_bottom",
        ])?;
        let top = structs.first(&[
            "G1HeapRegion::_top",
            "HeapRegion::_top",
            "G1ContiguousSpace::_top",
            "G1OffsetTableContigSpace::_top",
        ])?;

        let mut found = Generations {
            has_plain_fillers: structs.get("InstanceKlass::_fields").is_some(),
            ..Generations::default()
        };
        for (_, region) in regions {
            let used = memory.pointer(region + bottom)?..memory.pointer(region + top)?;
            match memory.unsigned(region + tag)? {
                FREE => {}
                EDEN => found.eden.push(used),
                // One object fills this region and the next few, whose tags are odd.
                tag if tag & HUMONGOUS != 0 => found.old.extend(
                    (classes.size_at(used.start).filter(|_| tag % 2 == 0))
                        .map(|bytes| used.start..used.start + bytes),
                ),
                _ => found.old.push(used),
            }
        }
        Some(found)
    }

    /// Java 8 does not export a region's tag. It comes two fields after the region's own number.
    fn tag_in_java_8(&self, regions: &[(u64, u64)]) -> Option<u64> {
        let all_have = |offset, is_right: &dyn Fn(u64, u64) -> bool| {
            regions.iter().take(64).all(|&(index, region)| {
                (self.memory.unsigned(region + offset)).is_some_and(|value| is_right(index, value))
            })
        };
        let number = (0..512)
            .step_by(4)
            .find(|&offset| all_have(offset, &|index, it| index == it))?;
        Some(number + 8).filter(|&tag| all_have(tag, &|_, tag| matches!(tag, 0 | 2..=5 | 8)))
    }

    /// Without generations, garbage is most of what the pages hold.
    fn generational_z(&self, heap: u64) -> Option<Generations> {
        /// A page's age follows its type and its generation, and is not exported. Eden's is 0.
        const AGE: u64 = 2;
        let (memory, structs) = (self.memory, self.structs);
        structs.get("ZGlobalsForVMStructs::_ZPointerLoadShift")?;
        let globals = self.follow(0, &["ZGlobalsForVMStructs::_instance_p"])?;
        let base =
            memory.size(self.follow(globals, &["ZGlobalsForVMStructs::_ZAddressOffsetMask"])?)? + 1;
        let map =
            heap + structs.get("ZCollectedHeap::_heap")? + structs.get("ZHeap::_page_table")?;
        let (table, len) = (
            self.follow(map, &["ZGranuleMapForPageTable::_map"])?,
            memory.size(map)?,
        );
        let (start, top) = (structs.get("ZPage::_virtual")?, structs.get("ZPage::_top")?);

        // The table has an entry for each 2 MiB of addresses, and is in RAM only where it has had pages.
        let lines = (table..table + 8 * len.min(1 << 24)).step_by(4096);
        let entries = lines.filter(|&line| memory.word(line).is_some());
        let entries = entries.flat_map(|line| (line..line + 4096).step_by(8));
        let (mut found, mut last) = (Generations::default(), 0);
        for (page, _) in entries
            .filter_map(|entry| memory.pointer(entry))
            .zip(0..MAX_REGIONS)
        {
            if std::mem::replace(&mut last, page) != page {
                let used = base + memory.size(page + start)?..base + memory.size(page + top)?;
                match memory.byte(page + AGE)? {
                    0 => found.eden.push(used),
                    _ => found.old.push(used),
                }
            }
        }
        Some(Generations {
            is_z: true,
            ..found
        })
    }
}

fn contiguous(
    (old, most): (Range<u64>, u64),
    survivors: Range<u64>,
    eden: Range<u64>,
) -> Generations {
    let is_full = old.end.saturating_sub(old.start) >= most / 100 * FULL_PERCENT;
    let mut found = Generations {
        old: vec![old, survivors],
        ..Generations::default()
    };
    if is_full {
        found.old.push(eden);
    } else {
        found.eden.push(eden);
    }
    found
}

/// The objects in ZGC's pages. It aligns a large one to a size that depends on the heap's.
pub struct Padded<'a>(pub &'a Classes<'a>);

impl Blocks for Padded<'_> {
    const ALIGNMENT: u64 = Classes::ALIGNMENT;
    const LONGEST_SCAN: u64 = Classes::LONGEST_SCAN;

    fn size_at(&self, start: u64) -> Option<u64> {
        const MAX_UNPADDED_BYTES: u64 = 256 << 10;
        let bytes = self.0.size_at(start)?;
        let padded = [4096, 2048, 1024, 512].map(|alignment| bytes.next_multiple_of(alignment));
        let ends_at_next =
            |&padded: &u64| bytes > MAX_UNPADDED_BYTES && self.0.size_at(start + padded).is_some();
        Some(padded.into_iter().find(ends_at_next).unwrap_or(bytes))
    }
}
