//! The Python frames in a sample. Every byte of them is from the workload's memory.

use oomwhy_stacks_common::{MAX_LINE_TABLE_BYTES, PythonFrame, PythonText, Sample};

use crate::cpython::lines;
use crate::event::{Frame, Language};

/// Innermost first. It ends at a frame that can't be read, and says whether it got to the last.
pub fn frames(sample: &Sample, mut tail: &[u8]) -> (Vec<Frame>, bool) {
    let sent = sample.python.iter().take(sample.frame_count as usize);
    let read = sent.map_while(|frame| read(frame, sample.python_minor, &mut tail));
    let mut frames: Vec<_> = read.collect();
    let is_whole = sample.is_cut == 0 && frames.len() == sample.frame_count as usize;
    frames.retain(|frame| !frame.file.as_deref().is_some_and(is_machinery));
    (frames, is_whole)
}

/// Tracebacks leave these out too: the import system, and the shim that calls an `__init__`.
fn is_machinery(file: &str) -> bool {
    file.starts_with("<frozen importlib.") || file == "__init__"
}

fn read(frame: &PythonFrame, minor: u32, tail: &mut &[u8]) -> Option<Frame> {
    let (function, file) = (text(frame.name, tail)?, text(frame.file, tail)?);
    let table = tail.split_off(..frame.line_table_len as usize)?;
    // A table that could not be read is empty, and counts as cut.
    let is_cut = !(1..MAX_LINE_TABLE_BYTES).contains(&table.len());
    let line = lines::line(minor, table, is_cut, frame.instruction)
        .and_then(|line| u32::try_from(line + i64::from(frame.first_line)).ok());
    Some(Frame {
        function: Some(function),
        file: Some(file),
        line: line.filter(|&line| line != 0),
        language: Some(Language::Python),
        ..Frame::default()
    })
}

fn text(text: PythonText, tail: &mut &[u8]) -> Option<String> {
    let bytes = tail.split_off(..usize::from(text.len))?;
    if bytes.is_empty() || ![1, 2, 4].contains(&text.width) {
        return None;
    }
    let character = |unit: &[u8]| {
        let number = (unit.iter().rev()).fold(0, |high, &low| high << 8 | u32::from(low));
        char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    Some(bytes.chunks(text.width.into()).map(character).collect())
}
