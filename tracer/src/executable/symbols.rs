//! The functions that some addresses are in, from one pass over a symbol table. An index of a large
//! library would take more memory than the agent has.

use std::collections::{BTreeMap, BTreeSet};

use object::LittleEndian as LE;
use object::elf::{STT_FUNC, Sym64};

use super::elf::Elf;
use super::reader::Source;

/// Mangled names. An address that is past the end of the nearest function gets none.
pub fn find(elf: &Elf, source: &Source, addresses: &BTreeSet<u64>) -> BTreeMap<u64, String> {
    let table = |symbols, names| elf.section(source, symbols).zip(elf.section(source, names));
    let Some((mut symbols, names)) =
        table(".symtab", ".strtab").or_else(|| table(".dynsym", ".dynstr"))
    else {
        return BTreeMap::new();
    };
    let mut unnamed = addresses.clone();
    let mut offsets = BTreeMap::new();
    while !unnamed.is_empty()
        && let Some(symbol) = symbols.read_struct::<Sym64<LE>>()
    {
        let start = symbol.st_value.get(LE);
        let code = start..start.saturating_add(symbol.st_size.get(LE));
        if symbol.st_type() == STT_FUNC && start != 0 {
            let inside = unnamed.extract_if(code, |_| true);
            offsets.extend(inside.map(|address| (address, symbol.st_name.get(LE))));
        }
    }
    let name = |(address, offset)| Some((address, names.at(offset)?.string()?));
    offsets.into_iter().filter_map(name).collect()
}
