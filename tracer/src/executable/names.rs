//! Turns addresses in a file into frames, with as much as the file says of them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::demangle::demangle;
use super::dwarf::{self, Place};
use super::file::ElfFile;
use super::go;
use super::symbols::{self, MAX_SYMBOL_READS};
use crate::event::{Frame, Language};

const MAX_DWARF_READS: u32 = 20_000_000;

/// Each address with its frames, innermost first. `path` is the file's, and `deadline` an uptime.
pub fn look_up(
    file: &ElfFile,
    path: &str,
    addresses: &[u64],
    with_lines: bool,
    deadline: Duration,
) -> impl Iterator<Item = (u64, Vec<Frame>)> {
    let source = file.source(MAX_SYMBOL_READS).until(deadline);
    let table = go::PcLineTable::read(&file.elf, &source);
    let in_go = |&address| Some((address, go_frame(&table?.function(address)?)?));
    let mut of_go: BTreeMap<_, _> = addresses.iter().filter_map(in_go).collect();

    let rest: BTreeSet<_> = addresses
        .iter()
        .copied()
        .filter(|known| !of_go.contains_key(known))
        .collect();
    let symbols = symbols::find(&file.elf, &source, &rest);
    let mut places = BTreeMap::new();
    if with_lines && file.has_lines() && !rest.is_empty() {
        places = dwarf::find(
            &file.elf,
            &file.source(MAX_DWARF_READS).until(deadline),
            &rest,
        );
    }
    let build_id = file.build_id();
    addresses.iter().map(move |&address| {
        if let Some(frame) = of_go.remove(&address) {
            return (address, vec![frame]);
        }
        let function = symbols.get(&address).map(|symbol| demangle(symbol));
        let place = places.remove(&address).unwrap_or_default();
        (
            address,
            frames(
                &bare_frame(path, build_id.clone(), address),
                function,
                place,
            ),
        )
    })
}

/// For a running Go program, whose memory also says what was inlined: see `inlined_name`.
pub fn go_frames(
    file: &ElfFile,
    addresses: BTreeSet<u64>,
    read: impl Fn(u64) -> Option<u32>,
) -> BTreeMap<u64, Frame> {
    let source = file.source(MAX_SYMBOL_READS);
    let table = go::PcLineTable::read(&file.elf, &source);
    let frame = |address| {
        let function = table?.function(address)?;
        let mut frame = go_frame(&function)?;
        frame.function = function.inlined_name(&read).or(frame.function);
        Some((address, frame))
    };
    addresses.into_iter().filter_map(frame).collect()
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

fn frames(bare: &Frame, function: Option<String>, place: Place) -> Vec<Frame> {
    let (inlined, calls): (Vec<_>, Vec<_>) = place.inlined.into_iter().unzip();
    let functions = std::iter::once(function).chain(inlined);
    let lines = calls.into_iter().chain([place.line]);
    let mut frames: Vec<_> = (functions.zip(lines))
        .map(|(function, line)| match line {
            Some(line) => Frame {
                function,
                file: Some(line.file.to_string()),
                line: Some(line.number),
                language: Some(Language::Native),
                ..Frame::default()
            },
            None => Frame {
                function,
                ..bare.clone()
            },
        })
        .collect();
    frames.reverse();
    frames
}

/// What is known of an address without reading its file.
pub fn bare_frame(path: &str, build_id: Option<String>, address: u64) -> Frame {
    Frame {
        file: Some(path.into()),
        language: Some(Language::Native),
        offset: Some(address),
        build_id,
        ..Frame::default()
    }
}
