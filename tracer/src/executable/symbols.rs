//! The functions that some addresses are in, and the addresses of some names. Each takes one pass over
//! a symbol table, since an index of a large library would take more memory than the agent has.

use std::collections::{BTreeMap, BTreeSet};

use std::ops::Range;

use gimli::Reader;
use memchr::memmem::Finder;
use object::LittleEndian as LE;
use object::elf::{STT_FUNC, Sym64};

use super::elf::Elf;
use super::reader::{Source, Span};

/// Two million symbols.
pub const MAX_SYMBOL_READS: u32 = 5_000_000;
const MAX_MATCHES: usize = 2048;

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

/// The full table is far larger than that of the exports, so it is searched only for what that lacks.
pub fn starting_with(
    elf: &Elf,
    source: &Source,
    prefixes: &[&str],
) -> BTreeMap<String, Range<u64>> {
    let mut found = BTreeMap::<String, _>::new();
    for (symbols, names) in [(".dynsym", ".dynstr"), (".symtab", ".strtab")] {
        let is_missing = |prefix: &&&str| !found.keys().any(|name| name.starts_with(**prefix));
        let missing: Vec<_> = prefixes
            .iter()
            .filter(is_missing)
            .map(Finder::new)
            .collect();
        let table = elf.section(source, symbols).zip(elf.section(source, names));
        let Some((mut symbols, names)) = table.filter(|_| !missing.is_empty()) else {
            continue;
        };
        let offsets = offsets_of(&missing, names);
        while !offsets.is_empty()
            && found.len() < MAX_MATCHES
            && let Some(symbol) = symbols.read_struct::<Sym64<LE>>()
        {
            let (start, name) = (symbol.st_value.get(LE), symbol.st_name.get(LE) as usize);
            if start != 0 && offsets.contains(&name) {
                let end = start.saturating_add(symbol.st_size.get(LE));
                found.extend(
                    names
                        .at(name)
                        .and_then(Span::string)
                        .map(|name| (name, start..end)),
                );
            }
        }
    }
    found
}

/// Where these texts are in a table of names.
fn offsets_of(texts: &[Finder], names: Span) -> BTreeSet<usize> {
    const OVERLAP: usize = 256;
    let (mut offsets, mut buffer) = (BTreeSet::new(), vec![0; 64 << 10]);
    for start in (0..names.len()).step_by(buffer.len() - OVERLAP) {
        let len = buffer.len().min(names.len() - start);
        let piece = &mut buffer[..len];
        if names
            .at(start)
            .is_none_or(|mut rest| rest.read_slice(piece).is_err())
        {
            break;
        }
        let found = texts.iter().flat_map(|text| text.find_iter(piece));
        offsets.extend(
            found
                .map(|offset| start + offset)
                .take(MAX_MATCHES - offsets.len()),
        );
    }
    offsets
}
