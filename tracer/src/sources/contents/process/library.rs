//! An executable or a library as one process has it loaded.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::executable::ElfFile;
use crate::inspector::{Mapping, open_handle};

/// Where each is in the process, by its name.
pub type Symbols = BTreeMap<String, Range<u64>>;

pub struct Library {
    pub file: ElfFile,
    pub mapping: Mapping,
    /// What was added to the linker's addresses.
    pub bias: u64,
}

impl Library {
    pub fn open(pid: u32, code: &Mapping) -> Option<Self> {
        let file = ElfFile::new(open_handle(&code.find(pid)?)?)?;
        let len = code.addresses.end - code.addresses.start;
        let linked = file.linked_address(code.offset..code.offset.checked_add(len)?)?;
        Some(Self {
            bias: code.addresses.start.wrapping_sub(linked),
            mapping: code.clone(),
            file,
        })
    }

    /// Those whose names start with one of these.
    pub fn symbols(&self, prefixes: &[&str]) -> Symbols {
        let all = self.file.symbols_starting_with(prefixes).into_iter();
        all.filter_map(|(name, linked)| Some((name, self.loaded(linked)?)))
            .collect()
    }

    fn loaded(&self, linked: Range<u64>) -> Option<Range<u64>> {
        let loaded = linked.start.wrapping_add(self.bias)..linked.end.wrapping_add(self.bias);
        (loaded.start <= loaded.end && loaded.end < super::memory::MAX_ADDRESS).then_some(loaded)
    }
}
