//! Go's `.gopclntab`, which a stripped program keeps too. The format is that of Go 1.18 and later,
//! in Go's `src/runtime/symtab.go`.

use gimli::Reader;

use super::elf::Elf;
use super::reader::{Source, Span};

const MAGIC_NUMBERS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];
/// The linker may pad `.text` after the last function.
const MAX_PADDING: u64 = 64;
/// Where `moduledata` has the start of Go's code.
const RECORDED_START: usize = 176;

// Offsets in a function's record.
const NAME: usize = 4;
const STACK_TABLE: usize = 16;
const FILE_TABLE: usize = 20;
const LINE_TABLE: usize = 24;
const TABLE_COUNT: usize = 28;
const UNIT: usize = 32;
/// From Go 1.20. The offsets of the function's data follow these.
const MORE_TABLES: usize = 44;
const INLINED_INDEX: usize = 2;
const INLINED_CALLS: usize = 3;

#[derive(Clone, Copy)]
pub struct PcLineTable<'a> {
    function_count: u64,
    text_start: u64,
    /// The unit that lengths of code are in.
    instruction_bytes: u8,
    names: Span<'a>,
    units: Span<'a>,
    files: Span<'a>,
    values: Span<'a>,
    /// For each function, its offset in the code and that of its record. The records follow.
    functions: Span<'a>,
}

/// A function, and one instruction in it.
pub struct Function<'a> {
    table: PcLineTable<'a>,
    record: Span<'a>,
    instruction: u64,
}

fn word(span: Span, offset: impl TryInto<usize>) -> Option<u32> {
    span.at(offset)?.read_u32().ok()
}

impl<'a> PcLineTable<'a> {
    pub fn read(elf: &Elf, source: &'a Source) -> Option<Self> {
        let section = elf.section(source, ".gopclntab")?;
        if !MAGIC_NUMBERS.contains(&word(section, 0)?) {
            return None;
        }
        let header = |index: usize| section.at(8 + 8 * index)?.read_u64().ok();
        let part = |index| section.at(header(index)?);
        let mut table = Self {
            function_count: header(0)?,
            text_start: header(2)?,
            instruction_bytes: section.at(6)?.read_u8().ok()?,
            names: part(3)?,
            units: part(4)?,
            files: part(5)?,
            values: part(6)?,
            functions: part(7)?,
        };
        // The header can lack the start. From Go 1.26 the program's record of itself has a section.
        // Before that the start is that of `.text`, if Go's functions fill all of that.
        if table.text_start == 0 {
            let (text, end) = (elf.extent(".text")?, table.entry(table.function_count)?);
            let record = elf.section(source, ".go.module");
            let recorded = record.and_then(|record| record.at(RECORDED_START)?.read_u64().ok());
            let is_all_go = end.abs_diff(text.bytes.len() as u64) <= MAX_PADDING;
            table.text_start = (recorded.filter(|&start| start >= text.address))
                .or(is_all_go.then_some(text.address))?;
        }
        Some(table)
    }

    pub fn function(self, address: u64) -> Option<Function<'a>> {
        let offset = address.checked_sub(self.text_start)?;
        let (mut low, mut high) = (0, self.function_count);
        if !(self.entry(low)?..self.entry(high)?).contains(&offset) {
            return None;
        }
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.entry(middle)? <= offset {
                low = middle;
            } else {
                high = middle;
            }
        }
        Some(Function {
            table: self,
            record: self.functions.at(word(self.functions, 8 * low + 4)?)?,
            instruction: offset.checked_sub(self.entry(low)?)?,
        })
    }

    fn entry(&self, index: u64) -> Option<u64> {
        word(self.functions, index.checked_mul(8)?).map(Into::into)
    }
}

impl Function<'_> {
    pub fn name(&self) -> Option<String> {
        self.table.names.at(word(self.record, NAME)?)?.string()
    }

    pub fn file(&self) -> Option<String> {
        let index = word(self.record, UNIT)?.checked_add(self.value(FILE_TABLE)?)?;
        let offset = word(self.table.units, 4 * u64::from(index))?;
        self.table.files.at(offset)?.string()
    }

    pub fn line(&self) -> Option<u32> {
        self.value(LINE_TABLE)
    }

    /// The name of the function that was inlined at this instruction. Its record is not in this table:
    /// `read` gives the word at an offset in the program's data for functions.
    pub fn inlined_name(&self, read: impl Fn(u64) -> Option<u32>) -> Option<String> {
        let tables = usize::try_from(word(self.record, TABLE_COUNT)?).ok();
        let tables = tables.filter(|&count| count > INLINED_INDEX)?;
        let index = self.value(MORE_TABLES + 4 * INLINED_INDEX)?;
        let calls = word(self.record, MORE_TABLES + 4 * (tables + INLINED_CALLS))?;
        let name = read(u64::from(calls) + 16 * u64::from(index) + 4)?;
        self.table.names.at(name)?.string()
    }

    /// How far the stack pointer is below the return address.
    pub fn frame_bytes(&self) -> Option<u32> {
        self.value(STACK_TABLE)
    }

    /// A table is pairs of a change in the value, in zigzag, and the length of code that it holds for.
    fn value(&self, field: usize) -> Option<u32> {
        let offset = word(self.record, field).filter(|&offset| offset != 0)?;
        let mut pairs = self.table.values.at(offset)?;
        let (mut value, mut end) = (-1i64, 0u64);
        while end <= self.instruction {
            let change = pairs.read_uleb128().ok()?.cast_signed();
            if change == 0 && end > 0 {
                return None;
            }
            value = value.checked_add((change >> 1) ^ -(change & 1))?;
            let length = pairs.read_uleb128().ok()?;
            end = end.checked_add(length.checked_mul(self.table.instruction_bytes.into())?)?;
        }
        value.try_into().ok()
    }
}
