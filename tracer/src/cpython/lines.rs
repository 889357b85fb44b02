//! CPython's three formats for the table from bytecode to source lines. They are described in its
//! `Objects/lnotab_notes.txt` and `InternalDocs/code_objects.md`.

/// The line of an instruction, counted from the first line of its code object. `None` if the table
/// ends before it, or gives it no line.
pub fn line(minor: u32, table: &[u8], is_cut: bool, instruction: i32) -> Option<i64> {
    // A frame that has not started is before its first instruction.
    let instruction = usize::try_from(instruction).unwrap_or(0);
    match minor {
        ..=9 => by_starts(table, is_cut, instruction),
        10 => by_ranges(table, 2 * instruction),
        _ => by_locations(table, instruction),
    }
}

/// Pairs of the distance to where the next line starts, and the change of line.
fn by_starts(table: &[u8], is_cut: bool, offset: usize) -> Option<i64> {
    let (mut start, mut line) = (0, 0);
    for &[distance, change] in table.as_chunks().0 {
        start += usize::from(distance);
        if start > offset {
            return Some(line);
        }
        line += i64::from(change.cast_signed());
    }
    // The last line has no end in the table.
    if is_cut { None } else { Some(line) }
}

/// Pairs of the length of a range, and the change of line.
fn by_ranges(table: &[u8], offset: usize) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    for &[len, change] in table.as_chunks().0 {
        let change = Some(change.cast_signed()).filter(|&change| change != i8::MIN);
        line += i64::from(change.unwrap_or(0));
        end += usize::from(len);
        if end > offset {
            return change.map(|_| line);
        }
    }
    None
}

/// Entries of varying length. Only an entry's first byte has its high bit set.
fn by_locations(table: &[u8], offset: usize) -> Option<i64> {
    const NO_LOCATION: u8 = 15;
    let (mut end, mut line) = (0, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let (first, rest) = entry.split_first()?;
        let kind = first >> 3 & 15;
        line += match kind {
            10..=12 => i64::from(kind - 10),
            13 | 14 => signed_number(rest)?,
            _ => 0,
        };
        end += 2 * (usize::from(first & 7) + 1);
        if end > offset {
            return Some(line).filter(|_| kind != NO_LOCATION);
        }
    }
    None
}

/// Six bits in each byte, the lowest first. The lowest bit of all is the sign.
fn signed_number(bytes: &[u8]) -> Option<i64> {
    let mut value = 0;
    for (byte, shift) in bytes.iter().zip((0..32).step_by(6)) {
        value |= i64::from(byte & 63) << shift;
        if byte & 64 == 0 {
            return Some((value >> 1) * (1 - 2 * (value & 1)));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    /// What each version of CPython itself says of a function with loops, handlers and long gaps.
    #[derive(Deserialize)]
    struct Recorded {
        minor: u32,
        table: Vec<u8>,
        /// For each instruction, its line from the function's first.
        lines: Vec<Option<i64>>,
    }

    fn recorded() -> impl Iterator<Item = Recorded> {
        let lines = include_str!("line_tables.jsonl").lines();
        lines.map(|line| serde_json::from_str(line).unwrap())
    }

    fn instruction(code: &Recorded, index: usize) -> i32 {
        i32::try_from(if code.minor == 10 { index } else { 2 * index }).unwrap()
    }

    #[test]
    fn lines_are_those_that_cpython_gives() {
        let mut versions = Vec::new();
        for code in recorded() {
            for (index, &expected) in code.lines.iter().enumerate() {
                let found = line(code.minor, &code.table, false, instruction(&code, index));
                assert_eq!(found, expected, "3.{} at {index}", code.minor);
            }
            versions.push(code.minor);
        }
        assert_eq!(versions, [8, 9, 10, 11, 12, 13, 14, 15]);
    }

    #[test]
    fn a_table_that_is_cut_gives_the_right_line_or_none() {
        for code in recorded() {
            for len in (0..code.table.len()).step_by(code.table.len() / 8) {
                for (index, &expected) in code.lines.iter().enumerate().step_by(7) {
                    let table = &code.table[..len];
                    let found = line(code.minor, table, true, instruction(&code, index));
                    assert!(found.is_none() || found == expected, "3.{}", code.minor);
                }
            }
        }
    }
}
