//! A Go program's record of itself, `moduledata`: where its code, its variables and its types are.

use std::ops::Range;

use crate::event::Frame;
use crate::executable::go_frames;
use crate::sources::contents::process::{Library, Target};

/// It starts the table of lines, to which the record's first word points.
const TABLE_MAGIC: u32 = 0xffff_fff1;
const MAX_TABLE_HEADER_BYTES: u64 = 128;
// Each is the offset of a start, which an end follows.
const TEXT: u64 = 176;
const BSS: u64 = 224;
const BSS_WITHOUT_POINTERS: u64 = 240;
const TYPES: u64 = 296;
/// It has no end.
const FUNCTION_DATA: u64 = 320;
/// The linker puts small variables first, so the runtime's are early in each section.
const MAX_SCANNED_BYTES: u64 = 8 << 20;

// In a type.
const TYPE_FLAGS: u64 = 20;
const TYPE_NAME: u64 = 40;
/// The type shares its name with the pointer to it.
const HAS_EXTRA_STAR: u8 = 2;

pub struct Module<'a> {
    pub target: &'a Target,
    pub text: Range<u64>,
    program: Library,
    variables: [Range<u64>; 2],
    types: Range<u64>,
    function_data: u64,
}

impl<'a> Module<'a> {
    pub fn find(target: &'a Target) -> Option<Self> {
        let (memory, code) = (&target.memory, target.regions.code.first()?);
        let program = Library::open(target.pid, code).filter(|it| it.file.is_go())?;
        // After the table comes a slice of it, with the names of the functions.
        let is_record = |&address: &u64| {
            memory
                .read(address)
                .is_some_and(|[table, names, len, capacity]: [u64; 4]| {
                    (1..=MAX_TABLE_HEADER_BYTES).contains(&names.wrapping_sub(table))
                        && len == capacity
                        && memory.read(table) == Some(TABLE_MAGIC)
                })
        };
        let record = target
            .regions
            .data_of(code)
            .flat_map(words)
            .find(is_record)?;
        let range = |at| Some(memory.pointer(record + at)?..memory.pointer(record + at + 8)?);
        Some(Self {
            target,
            program,
            text: range(TEXT)?,
            variables: [range(BSS)?, range(BSS_WITHOUT_POINTERS)?],
            types: range(TYPES)?,
            function_data: memory.pointer(record + FUNCTION_DATA)?,
        })
    }

    /// The address and the value of each variable that could be a pointer.
    pub fn pointers(&self) -> impl Iterator<Item = (u64, u64)> {
        let addresses = self.variables.clone().into_iter().flat_map(words);
        let pointers = addresses.filter_map(|at| Some((at, self.target.memory.pointer(at)?)));
        pointers.filter(|&(_, value)| value % 8 == 0 && self.target.regions.at(value).is_some())
    }

    /// A type that was made at run time gets none, since its name can be made from data.
    pub fn type_name(&self, address: u64) -> Option<String> {
        let memory = &self.target.memory;
        let linked = |address| Some(address).filter(|it| self.types.contains(it));
        let name = linked(self.types.start + memory.unsigned(linked(address)? + TYPE_NAME)?)?;
        // The length has seven bits in each byte.
        let len = memory.byte(name + 1).filter(|&len| len < 0x80)?;
        let star = u64::from(memory.byte(address + TYPE_FLAGS)? & HAS_EXTRA_STAR != 0);
        memory.name(name + 2 + star, u64::from(len).checked_sub(star)?)
    }

    /// Names stacks of return addresses, and leaves out the runtime's frames and those with no name.
    pub fn frames<'s>(
        &self,
        stacks: impl Iterator<Item = &'s Vec<u64>> + Clone,
    ) -> Vec<Vec<Frame>> {
        let call_before = |address: &u64| address.wrapping_sub(self.program.bias).wrapping_sub(1);
        let calls = stacks.clone().flatten().map(call_before).collect();
        let read = |offset| self.target.memory.read(self.function_data + offset);
        let named = go_frames(&self.program.file, calls, read);
        let frames = |stack: &Vec<u64>| {
            let frames = stack.iter().filter_map(|it| named.get(&call_before(it)));
            let is_kept =
                |it: &&Frame| (it.function.as_ref()).is_some_and(|it| !it.starts_with("runtime."));
            frames.filter(is_kept).cloned().collect()
        };
        stacks.map(frames).collect()
    }
}

fn words(range: Range<u64>) -> impl Iterator<Item = u64> {
    (range.start..range.end.min(range.start + MAX_SCANNED_BYTES)).step_by(8)
}
