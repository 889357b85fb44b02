//! What a process has mapped. It is read from `maps`, since `smaps` walks every page table with the
//! process's lock on its mappings held.

use std::ops::Range;
use std::rc::Rc;

use crate::inspector::{Mapping, MapsLine, read_maps};

const MAX_REGIONS: usize = 32_768;
const MAX_FILE_MAPPINGS: usize = 4096;
/// An inaccessible mapping that is larger is a reservation, and no stack's guard.
const MAX_GUARD_BYTES: u64 = 1 << 20;

/// A mapping that can have anonymous memory.
#[derive(Debug, Clone)]
pub struct Region {
    pub addresses: Range<u64>,
    pub kind: RegionKind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RegionKind {
    Anonymous,
    /// An anonymous one that lies just above a small inaccessible one, as a thread's stack does.
    Guarded,
    /// The heap that `brk` grows.
    Break,
    MainStack,
    /// Anonymous and executable.
    Code,
    /// A file's variables.
    FileData,
}

#[derive(Default)]
pub struct Regions {
    /// In the order of their addresses, as are the other lists.
    pub writable: Vec<Region>,
    /// The private mappings of files.
    pub files: Rc<[Mapping]>,
    /// Those of `files` that are code.
    pub code: Vec<Mapping>,
}

impl Regions {
    pub fn read(pid: u32) -> Option<Self> {
        let (mut regions, mut files, mut guard_end) = (Self::default(), Vec::new(), 0);
        for line in read_maps(pid)?.filter(|line| line.permissions[3] == b'p') {
            let addresses = line.mapping.addresses.clone();
            if line.permissions[1] == b'w' && regions.writable.len() < MAX_REGIONS {
                let kind = kind_of(&line, addresses.start == guard_end);
                regions.writable.push(Region { addresses, kind });
            } else if line.permissions[0] == b'-'
                && addresses.end - addresses.start <= MAX_GUARD_BYTES
            {
                guard_end = addresses.end;
            }
            if line.is_file() && files.len() < MAX_FILE_MAPPINGS {
                if line.is_code_in_file() {
                    regions.code.push(line.mapping.clone());
                }
                files.push(line.mapping);
            }
        }
        regions.files = files.into();
        Some(regions)
    }

    pub fn at(&self, address: u64) -> Option<&Region> {
        let index = (self.writable).partition_point(|region| region.addresses.end <= address);
        (self.writable.get(index)).filter(|region| region.addresses.contains(&address))
    }

    /// The regions of these kinds, with neighbours joined. `madvise` splits one block into several.
    pub fn joined(&self, kinds: &[RegionKind]) -> Vec<Range<u64>> {
        let mut ranges = Vec::<Range<u64>>::new();
        for region in self.writable.iter().filter(|it| kinds.contains(&it.kind)) {
            match ranges.last_mut() {
                Some(last) if last.end == region.addresses.start => last.end = region.addresses.end,
                _ => ranges.push(region.addresses.clone()),
            }
        }
        ranges
    }

    /// Where the file of this code has its variables.
    pub fn data_of(&self, code: &Mapping) -> impl Iterator<Item = Range<u64>> {
        let own = self.files.iter().filter(|file| file.is_of_same_file(code));
        own.filter_map(|file| Some(self.at(file.addresses.start)?.addresses.clone()))
    }
}

fn kind_of(line: &MapsLine, is_above_guard: bool) -> RegionKind {
    match &*line.mapping.path {
        "[heap]" => RegionKind::Break,
        "[stack]" => RegionKind::MainStack,
        _ if line.is_file() => RegionKind::FileData,
        _ if is_above_guard && line.permissions[2] != b'x' => RegionKind::Guarded,
        _ if line.permissions[2] == b'x' => RegionKind::Code,
        _ => RegionKind::Anonymous,
    }
}
