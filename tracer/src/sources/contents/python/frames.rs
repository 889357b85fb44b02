//! The frames of Python's threads and generators, and their local variables.

use oomwhy_stacks_common::{ABSENT, MAX_LINE_TABLE_BYTES};

use super::layout::at;
use super::objects::Objects;
use super::types::Shape;
use crate::cpython::lines;
use crate::event::{Frame, Language};

const MAX_THREADS: usize = 256;
const MAX_DEPTH: usize = 128;
const MAX_STACK_SLOTS: u64 = 32;
/// From 3.14, the lowest bits of a pointer in a frame are flags. With both set it is a number.
const TAG_BITS: u64 = 3;

#[derive(Clone, Copy)]
pub struct RunningCode {
    pub frame: u64,
    pub code: u64,
}

/// The frames of each thread, outermost first.
pub fn of_threads(objects: &Objects, interpreter: u64) -> Vec<RunningCode> {
    let (memory, shared) = (objects.memory, &objects.layout.shared);
    let first = memory.pointer(interpreter + objects.layout.interpreter_threads);
    let threads = std::iter::successors(first, |thread| memory.pointer(thread + 8));
    let mut all = Vec::new();
    for thread in threads.take(MAX_THREADS) {
        let mut innermost = memory.pointer(at(thread, shared.state_frame));
        if shared.cframe_frame != ABSENT {
            innermost = innermost.and_then(|it| memory.pointer(at(it, shared.cframe_frame)));
        }
        let frames = std::iter::successors(innermost, |&it| {
            memory.pointer(at(it, shared.frame_previous))
        });
        all.extend(
            frames
                .take(MAX_DEPTH)
                .filter_map(|it| RunningCode::at(objects, it)),
        );
    }
    all.reverse();
    all
}

impl RunningCode {
    fn at(objects: &Objects, frame: u64) -> Option<Self> {
        let code = objects
            .memory
            .pointer(at(frame, objects.layout.shared.frame_code))?
            & !TAG_BITS;
        (&*objects.types.of(code)?.name == "code").then_some(Self { frame, code })
    }

    /// `None` once it has ended.
    pub fn of_generator(objects: &Objects, generator: u64) -> Option<Self> {
        const CLEARED: i8 = 4;
        let frame = generator + objects.layout.generator_frame;
        if objects.layout.minor < 11 {
            return Self::at(objects, objects.memory.pointer(frame)?);
        }
        // Its state is five bytes before the frame. Before 3.15 a state of 1 says that it has returned.
        let state = objects.memory.read::<i8>(frame - 5)?;
        let is_alive = if objects.layout.minor < 15 {
            state <= 0
        } else {
            state <= CLEARED
        };
        Self::at(objects, frame).filter(|_| is_alive)
    }

    pub fn globals(self, objects: &Objects) -> Option<u64> {
        objects
            .memory
            .pointer(self.frame + objects.layout.frame_globals)
    }

    /// The name and the value of each. A container that an expression is still building, as in a
    /// comprehension, follows them with no name.
    pub fn locals(self, objects: &Objects) -> Vec<(Option<u64>, u64)> {
        let (memory, layout) = (objects.memory, &objects.layout);
        // Up to 3.10 the names of cells and of free variables are apart.
        let lists = if layout.minor < 11 {
            &[0, 16, 8][..]
        } else {
            &[0]
        };
        let lists = lists
            .iter()
            .filter_map(|offset| memory.pointer(self.code + layout.code_local_names + offset));
        let names = lists.flat_map(|list| objects.items(list)).map(Some);
        // Up to 3.11 a comprehension has a frame of its own, and other frames have only stale slots.
        let name = || objects.text(memory.pointer(at(self.code, layout.shared.code_name))?);
        let stack_slots = memory
            .unsigned(self.code + layout.code_stack_size)
            .filter(|_| layout.minor >= 12 || name().is_some_and(|it| it.ends_with("comp>")))
            .unwrap_or(0);
        let slots = names.chain((0..stack_slots.min(MAX_STACK_SLOTS)).map(|_| None));
        let values = slots.zip(0..).filter_map(|(name, index)| {
            let tagged = memory.pointer(self.frame + layout.frame_locals + 8 * index)?;
            let value = Some(tagged & !TAG_BITS).filter(|_| tagged & TAG_BITS != TAG_BITS)?;
            // A slot of the stack can be stale. What only it refers to is no other variable's.
            let is_being_built = || {
                objects.references(value) == Some(1)
                    && (objects.types.of(value)).is_some_and(|it| {
                        matches!(it.shape, Shape::List | Shape::Dict | Shape::Set)
                    })
            };
            (name.is_some() || is_being_built()).then_some((name.flatten(), value))
        });
        values.collect()
    }

    pub fn describe(self, objects: &Objects) -> Frame {
        let name = objects
            .memory
            .pointer(at(self.code, objects.layout.shared.code_name));
        Frame {
            function: name.and_then(|name| objects.text(name)),
            file: file_of(objects, self.code),
            line: self.line(objects),
            language: Some(Language::Python),
            ..Frame::default()
        }
    }

    fn line(self, objects: &Objects) -> Option<u32> {
        let (memory, shared) = (objects.memory, &objects.layout.shared);
        let mut instruction: i32 = memory.read(at(self.frame, shared.frame_instruction))?;
        if shared.code_bytecode != ABSENT {
            let pointer = memory.pointer(at(self.frame, shared.frame_instruction))?;
            instruction = pointer
                .checked_sub(at(self.code, shared.code_bytecode))?
                .try_into()
                .ok()?;
        }
        let table = memory.pointer(at(self.code, shared.code_line_table))?;
        let bytes = (0..objects.len(table)?).take(MAX_LINE_TABLE_BYTES);
        let bytes: Vec<_> = bytes
            .map_while(|index| memory.byte(table + 32 + index))
            .collect();
        let is_cut = bytes.len() as u64 != objects.len(table)?;
        let line = lines::line(objects.layout.minor.into(), &bytes, is_cut, instruction)?;
        let first_line: i32 = memory.read(at(self.code, shared.code_first_line))?;
        (line + i64::from(first_line)).try_into().ok()
    }
}

pub fn file_of(objects: &Objects, code: u64) -> Option<String> {
    objects.text(
        objects
            .memory
            .pointer(at(code, objects.layout.shared.code_file))?,
    )
}
