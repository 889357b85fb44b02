//! The counters that a JVM keeps for `jstat`. They are read in its memory, and so also where it does not
//! share them in a file.

use std::collections::HashMap;

use super::structs::VmStructs;
use crate::sources::contents::process::Memory;

const MAX_COUNTERS: u64 = 2048;

/// The address of each counter's value, by its name. With `-XX:-UsePerfData` there are none.
pub fn read(memory: &Memory, structs: &VmStructs) -> Option<HashMap<String, u64>> {
    let number = |base: u64, field| memory.unsigned(base + structs.get(field)?);
    let start = memory.pointer(structs.get("PerfMemory::_start")?)?;
    let mut entry = start + number(start, "PerfDataPrologue::entry_offset")?;
    let mut counters = HashMap::new();
    for _ in 0..number(start, "PerfDataPrologue::num_entries")?.min(MAX_COUNTERS) {
        let name = memory.c_name(entry + number(entry, "PerfDataEntry::name_offset")?)?;
        counters.insert(name, entry + number(entry, "PerfDataEntry::data_offset")?);
        entry += number(entry, "PerfDataEntry::entry_length")?;
    }
    Some(counters)
}
