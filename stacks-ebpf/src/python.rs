//! Walks CPython's frames while the thread is stopped in its page fault. By the time that the agent
//! could read them, another function is often on top, or the process is dead.

use oomwhy_stacks_common::{
    ABSENT, MAX_NAME_BYTES, MAX_PYTHON_FRAMES, PythonFrame, PythonLayout, PythonText,
};

use crate::buffers;
use crate::memory::User;
use crate::record::Record;
use crate::task::Task;

const WORDS_SEARCHED: usize = 64;
/// A frame with this owner or a higher one is the interpreter's own.
const OWNED_BY_INTERPRETER: u8 = 3;
/// From 3.14, the lowest bits of a frame's pointer to its code are flags.
const POINTER_FLAGS: u64 = 3;

/// Says whether the task is running Python code. `number` is the record's.
pub fn walk(record: &mut Record, number: u32, layout: &PythonLayout, task: Task) -> bool {
    record.python = *layout;
    let thread = task.thread_pointer();
    let mut first = thread.plus(layout.search_start);
    if layout.is_search_indirect != 0 {
        first = first.follow(0);
    }
    let state = thread_state(
        thread.0,
        first.0,
        layout.search_stride,
        layout.state_thread_id,
        layout.max_thread_distance.cast_unsigned(),
    );
    let mut frame = User(state).follow(layout.state_frame);
    if layout.cframe_frame != ABSENT {
        frame = frame.follow(layout.cframe_frame);
    }
    if frame == User::NULL {
        return false;
    }
    record.sample.python_minor = layout.minor.cast_unsigned();
    let mut frame = frame.0;
    for _ in 0..MAX_PYTHON_FRAMES {
        frame = python_frame(number, frame);
    }
    record.sample.is_cut = (frame != 0).into();
    true
}

/// CPython keeps it in thread-local storage. It is the pointer there whose `thread_id` is this
/// thread's, so no symbol is needed.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn thread_state(
    thread: u64,
    first: u64,
    stride: i32,
    thread_id: i32,
    max_distance: u32,
) -> u64 {
    let mut word = User(first);
    for _ in 0..WORDS_SEARCHED {
        let state = word.follow(0);
        if state != User::NULL && thread.wrapping_sub(state.read(thread_id)) <= max_distance.into()
        {
            return state.0;
        }
        word = word.plus(stride);
    }
    0
}

/// Adds a frame to a record, and returns its caller. With a full record it stays where it is.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn python_frame(record: u32, frame: u64) -> u64 {
    let Some(record) = buffers::record(record).filter(|record| frame != 0 && !record.is_full())
    else {
        return frame;
    };
    let layout = record.python;
    add_frame(record, &layout, User(frame));
    User(frame).read(layout.frame_previous)
}

fn add_frame(record: &mut Record, layout: &PythonLayout, frame: User) {
    if layout.frame_owner != ABSENT && frame.read::<u8>(layout.frame_owner) >= OWNED_BY_INTERPRETER
    {
        return;
    }
    let code = User(frame.read::<u64>(layout.frame_code) & !POINTER_FLAGS);
    let index = record.sample.frame_count as usize;
    if index >= MAX_PYTHON_FRAMES {
        return;
    }
    record.sample.frame_count += 1;
    record.sample.python[index] = PythonFrame {
        instruction: instruction(layout, frame, code),
        first_line: code.read(layout.code_first_line),
        name: add_text(record, layout, code.follow(layout.code_name)),
        file: add_text(record, layout, code.follow(layout.code_file)),
        line_table_len: add_line_table(record, layout, code.follow(layout.code_line_table)),
    };
}

fn instruction(layout: &PythonLayout, frame: User, code: User) -> i32 {
    // The low half of a pointer is enough for a difference.
    let instruction: i32 = frame.read(layout.frame_instruction);
    if layout.code_bytecode == ABSENT {
        return instruction;
    }
    let bytecode = if layout.frame_copy_index == ABSENT {
        code.plus(layout.code_bytecode)
    } else {
        // The array starts with its size. Its first entry is the code object's own bytecode.
        let copy: i32 = frame.read(layout.frame_copy_index);
        let copies = code.follow(layout.code_copies);
        copies.follow(copy.wrapping_add(1).wrapping_mul(8))
    };
    instruction.wrapping_sub(bytecode.0 as i32)
}

/// A `str` has its length, its hash and its state, and the state has `kind`, `compact` and `ascii`.
fn add_text(record: &mut Record, layout: &PythonLayout, text: User) -> PythonText {
    let [characters, _hash, state] = text.read::<[u64; 3]>(layout.object_header);
    let state = state >> (layout.str_kind_bit & 31);
    let (width, is_compact, is_ascii) = (state & 7, state & 8 != 0, state & 16 != 0);
    let bytes = if is_compact {
        characters.wrapping_mul(width) as usize
    } else {
        0
    };
    let len = bytes.min(MAX_NAME_BYTES);
    let start = if is_ascii {
        layout.str_ascii_text
    } else {
        layout.str_wide_text
    };
    let start = User(text.plus(start).0.wrapping_add((bytes - len) as u64));
    PythonText {
        len: record.append(start, len) as u16,
        width: width as u16,
    }
}

/// A `bytes` has its length and its hash before its data.
fn add_line_table(record: &mut Record, layout: &PythonLayout, table: User) -> u32 {
    let len = table.read::<usize>(layout.object_header);
    let data = table.plus(layout.object_header + 16);
    record.append(data, len) as u32
}
