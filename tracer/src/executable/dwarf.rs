//! Source lines and inlined calls from a file's own DWARF. Nothing is indexed: only the units that
//! have the addresses are read, once each.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::rc::Rc;

use gimli::{AttributeValue, DebuggingInformationEntry, Dwarf, Reader, UnitHeader, UnitRef};

use super::demangle::demangle;
use super::elf::Elf;
use super::reader::{Source, Span};
use crate::format::frame_text::fitted;

/// gimli allocates as it reads a unit's header, an entry, or a row of the line table.
const MAX_UNIT_READS: u32 = 60_000;
const MAX_ITEM_READS: u32 = 8000;
const MAX_FILES: usize = 8000;
const MAX_INLINED: usize = 16;
/// An inlined call refers to its function's definition, and that to its declaration.
const MAX_REFERENCES: usize = 3;

type Unit<'a> = UnitRef<'a, Span<'a>>;
type Entry<'a> = DebuggingInformationEntry<Span<'a>>;
/// A unit's source files by their index. Thousands of lines can be in one with a long path.
type Paths = BTreeMap<u64, Option<Rc<str>>>;

#[derive(Debug, Clone, PartialEq)]
pub struct Line {
    pub file: Rc<str>,
    pub number: u32,
}

#[derive(Debug, Default)]
pub struct Place {
    /// The line that the instruction is from, which is in the last of `inlined` if there are any.
    pub line: Option<Line>,
    /// Outermost first: each function that was inlined, and the line that calls it.
    pub inlined: Vec<(Option<String>, Option<Line>)>,
}

pub fn find(elf: &Elf, source: &Source, addresses: &BTreeSet<u64>) -> BTreeMap<u64, Place> {
    let Ok(dwarf) = Dwarf::load(|id| {
        let section = elf.section(source, id.name());
        Ok::<_, Infallible>(section.unwrap_or(source.span(0..0)))
    });
    let indexed = indexed_units(&dwarf, addresses).filter(|headers| !headers.is_empty());
    let mut all = dwarf.units();
    let headers: &mut dyn Iterator<Item = _> = match indexed {
        Some(headers) => &mut headers.into_iter(),
        None => &mut std::iter::from_fn(|| all.next().ok()?),
    };
    let mut places = BTreeMap::new();
    for header in headers {
        if let Ok(unit) = source.within(MAX_UNIT_READS, || dwarf.unit(header)) {
            let found = places_in(unit.unit_ref(&dwarf), source, addresses);
            places.extend(found.into_iter().flatten());
        }
        if places.len() == addresses.len() {
            break;
        }
    }
    places
}

/// The units that `.debug_aranges` names for the addresses. Clang leaves that section out.
fn indexed_units<'a>(
    dwarf: &Dwarf<Span<'a>>,
    addresses: &BTreeSet<u64>,
) -> Option<Vec<UnitHeader<Span<'a>>>> {
    let (mut sets, mut headers) = (dwarf.debug_aranges.headers(), Vec::new());
    while headers.len() < addresses.len()
        && let Some(set) = sets.next().ok()?
    {
        let mut entries = set.entries();
        while let Some(entry) = entries.next().ok()? {
            if inside(addresses, entry.range()).next().is_some() {
                headers.push(dwarf.unit_header(set.debug_info_offset()).ok()?);
                break;
            }
        }
    }
    Some(headers)
}

/// The linker moves the ranges of code that it dropped to address 0.
fn inside(addresses: &BTreeSet<u64>, range: gimli::Range) -> impl Iterator<Item = u64> {
    let end = if range.begin == 0 { 0 } else { range.end };
    addresses.range(range.begin..end.max(range.begin)).copied()
}

fn covered(mut ranges: gimli::RangeIter<Span>, addresses: &BTreeSet<u64>) -> Option<BTreeSet<u64>> {
    let mut covered = BTreeSet::new();
    while let Some(range) = ranges.next().ok()? {
        covered.extend(inside(addresses, range));
    }
    Some(covered)
}

/// `None` unless the unit was read whole: a line without its inlined calls would name the wrong
/// function.
fn places_in(unit: Unit, source: &Source, all: &BTreeSet<u64>) -> Option<BTreeMap<u64, Place>> {
    let addresses = covered(unit.unit_ranges().ok()?, all).filter(|found| !found.is_empty())?;
    let (mut places, mut paths) = (BTreeMap::<_, Place>::new(), Paths::new());
    for (address, (file, number)) in rows(unit, source, &addresses)? {
        places.entry(address).or_default().line = line(unit, &mut paths, file, number);
    }
    let mut entries = unit.entries();
    while source
        .within(MAX_ITEM_READS, || entries.next_entry())
        .ok()?
    {
        let is_inlined = |entry: &&Entry| entry.tag() == gimli::DW_TAG_inlined_subroutine;
        let Some(entry) = entries.current().filter(is_inlined) else {
            continue;
        };
        for address in covered(unit.die_ranges(entry).ok()?, &addresses)? {
            let inlined = &mut places.entry(address).or_default().inlined;
            if inlined.len() == MAX_INLINED {
                // The innermost calls are left out, and the line is one of theirs.
                places.entry(address).or_default().line = None;
                continue;
            }
            inlined.push((
                function_name(unit, source, entry),
                call_line(unit, &mut paths, entry),
            ));
        }
    }
    Some(places)
}

/// The file's index and the line for each address.
fn rows(
    unit: Unit,
    source: &Source,
    addresses: &BTreeSet<u64>,
) -> Option<BTreeMap<u64, (u64, u64)>> {
    let (mut rows, mut found) = (unit.line_program.clone()?.rows(), BTreeMap::new());
    let (mut previous, mut is_dropped) = (None::<gimli::LineRow>, false);
    while let Some((header, &row)) = source.within(MAX_ITEM_READS, || rows.next_row()).ok()? {
        if header.file_names().len() > MAX_FILES {
            return None;
        }
        match previous {
            None => is_dropped = row.address() == 0,
            Some(previous) if !is_dropped => {
                let (begin, end) = (previous.address(), row.address());
                let place = (previous.file_index(), previous.line().map_or(0, Into::into));
                let addresses = inside(addresses, gimli::Range { begin, end });
                found.extend(addresses.map(|address| (address, place)));
            }
            Some(_) => {}
        }
        previous = Some(row).filter(|row| !row.end_sequence());
    }
    Some(found)
}

fn call_line(unit: Unit, paths: &mut Paths, entry: &Entry) -> Option<Line> {
    let AttributeValue::FileIndex(file) = entry.attr_value(gimli::DW_AT_call_file)? else {
        return None;
    };
    line(
        unit,
        paths,
        file,
        entry.attr(gimli::DW_AT_call_line)?.udata_value()?,
    )
}

fn line(unit: Unit, paths: &mut Paths, file_index: u64, number: u64) -> Option<Line> {
    let file = paths
        .entry(file_index)
        .or_insert_with(|| path(unit, file_index));
    Some(Line {
        file: file.clone()?,
        number: number.try_into().ok().filter(|&number| number != 0)?,
    })
}

fn path(unit: Unit, file_index: u64) -> Option<Rc<str>> {
    let header = unit.line_program.as_ref()?.header();
    let entry = header.file(file_index)?;
    let text = |value| unit.attr_string(value).ok()?.text();
    let name = text(entry.path_name())?;
    let file = match entry.directory(header).and_then(text) {
        Some(folder) if !name.starts_with('/') => format!("{folder}/{name}"),
        _ => name,
    };
    Some(fitted(&file).into())
}

fn function_name<'a>(unit: Unit<'a>, source: &Source, call: &Entry<'a>) -> Option<String> {
    let mut entry = call.clone();
    for _ in 0..MAX_REFERENCES {
        let reference = (entry.attr_value(gimli::DW_AT_abstract_origin))
            .or_else(|| entry.attr_value(gimli::DW_AT_specification));
        let AttributeValue::UnitRef(offset) = reference? else {
            return None;
        };
        entry = (source.within(MAX_ITEM_READS, || unit.unit.entry(offset))).ok()?;
        let name = (entry.attr_value(gimli::DW_AT_linkage_name))
            .or_else(|| entry.attr_value(gimli::DW_AT_name));
        if let Some(name) = name {
            let name = unit.attr_string(name).ok()?;
            return Some(demangle(&name.to_string_lossy().ok()?));
        }
    }
    None
}
