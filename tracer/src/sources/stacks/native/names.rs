//! Turns addresses in a file into frames, with as much as the file says of them.

use std::collections::{BTreeMap, BTreeSet};

use super::binary::Binary;
use super::demangle::demangle;
use super::dwarf::{self, Line, Place};
use super::{go, symbols};
use crate::event::{Frame, Language};

/// Two million symbols.
const MAX_SYMBOL_READS: u32 = 5_000_000;
const MAX_DWARF_READS: u32 = 20_000_000;

/// For each address its frames, innermost first. There are several where calls were inlined.
pub type Names = BTreeMap<u64, Vec<Frame>>;

/// Lines take far longer than functions, so a caller with a deadline asks without them first.
pub fn look_up(binary: &Binary, addresses: &BTreeSet<u64>, with_lines: bool) -> Option<Names> {
    if with_lines && binary.elf.extent(".debug_info").is_none() {
        return None;
    }
    binary.unless_in_use(|| {
        let source = binary.source(MAX_SYMBOL_READS);
        let table = go::Table::read(&binary.elf, &source);
        let in_go = |&address| Some((address, vec![go_frame(&table?.function(address)?)?]));
        let mut names: Names = addresses.iter().filter_map(in_go).collect();

        let rest = addresses.iter().filter(|known| !names.contains_key(known));
        let rest: BTreeSet<_> = rest.copied().collect();
        let symbols = symbols::find(&binary.elf, &source, &rest);
        let mut places = BTreeMap::new();
        if with_lines && !rest.is_empty() {
            places = dwarf::find(&binary.elf, &binary.source(MAX_DWARF_READS), &rest);
        }
        for address in rest {
            let function = symbols.get(&address).map(|symbol| demangle(symbol));
            let place = places.remove(&address).unwrap_or_default();
            names.insert(address, frames(binary, address, function, place));
        }
        names
    })
}

fn go_frame(function: &go::Function) -> Option<Frame> {
    Some(Frame {
        function: Some(function.name()?),
        file: function.file(),
        line: function.line(),
        language: Some(Language::Go),
        ..Frame::default()
    })
}

fn frames(binary: &Binary, address: u64, function: Option<String>, place: Place) -> Vec<Frame> {
    let (inlined, calls): (Vec<_>, Vec<_>) = place.inlined.into_iter().unzip();
    let functions = std::iter::once(function).chain(inlined);
    let lines = calls.into_iter().chain([place.line]);
    let mut frames: Vec<_> = (functions.zip(lines))
        .map(|(function, line)| binary.frame(address, function, line))
        .collect();
    frames.reverse();
    frames
}

impl Binary {
    /// What is known of an address without reading the file.
    pub fn bare_frame(&self, address: u64) -> Frame {
        self.frame(address, None, None)
    }

    fn frame(&self, address: u64, function: Option<String>, line: Option<Line>) -> Frame {
        let mut frame = Frame {
            function,
            language: Some(Language::Native),
            ..Frame::default()
        };
        if let Some(line) = line {
            (frame.file, frame.line) = (Some(line.file), Some(line.number));
        } else {
            frame.file = Some(self.path.clone());
            frame.offset = Some(address);
            frame.build_id.clone_from(&self.build_id);
        }
        frame
    }
}
