//! A stack as it is kept: names for Python, and files and addresses for native code. The bytes of
//! the workload's own stack are never kept.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use super::binary::Location;
use crate::event::Frame;

/// What the allocator and a hash set add to each value, about.
const OVERHEAD_BYTES: usize = 48;

#[derive(PartialEq, Eq, Hash)]
pub enum Call {
    /// A line of Python, or a whole library.
    Named(Frame),
    Native {
        location: Arc<Location>,
        /// For the innermost call. A loop touches memory with many instructions, and without source
        /// lines only this tells that they are one site.
        function_start: Option<u64>,
    },
}

#[derive(PartialEq, Eq, Hash)]
pub struct Stack {
    /// Innermost first.
    pub calls: Box<[Arc<Call>]>,
    /// It reaches the outermost call.
    pub is_whole: bool,
}

impl Call {
    pub fn location(&self) -> Option<&Arc<Location>> {
        match self {
            Self::Native { location, .. } => Some(location),
            Self::Named(_) => None,
        }
    }

    fn bytes(&self) -> usize {
        let text = |text: &Option<String>| text.as_ref().map_or(0, String::capacity);
        let texts = match self {
            Self::Named(frame) => text(&frame.function) + text(&frame.file),
            Self::Native { .. } => 0,
        };
        OVERHEAD_BYTES + size_of::<Self>() + texts
    }
}

impl Stack {
    fn bytes(&self) -> usize {
        OVERHEAD_BYTES + size_of::<Self>() + size_of_val(&*self.calls)
    }

    /// The memory that it would keep alive on its own.
    pub fn bytes_with_calls(&self) -> usize {
        self.bytes() + self.calls.iter().map(|call| call.bytes()).sum::<usize>()
    }
}

/// Keeps each of a cgroup's calls and stacks once.
#[derive(Default)]
pub struct Interner {
    calls: HashSet<Arc<Call>>,
    stacks: HashSet<Arc<Stack>>,
    bytes: usize,
}

impl Interner {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn intern(&mut self, calls: Vec<Call>, is_whole: bool) -> Arc<Stack> {
        let share = |call| shared(&mut self.calls, call, Call::bytes, &mut self.bytes);
        let calls = calls.into_iter().map(share).collect();
        let stack = Stack { calls, is_whole };
        shared(&mut self.stacks, stack, Stack::bytes, &mut self.bytes)
    }

    /// Drops what no sample has any more.
    pub fn collect_garbage(&mut self) {
        self.stacks.retain(|stack| Arc::strong_count(stack) > 1);
        self.calls.retain(|call| Arc::strong_count(call) > 1);
        self.stacks.shrink_to_fit();
        self.calls.shrink_to_fit();
        self.bytes = self.stacks.iter().map(|stack| stack.bytes()).sum::<usize>()
            + self.calls.iter().map(|call| call.bytes()).sum::<usize>();
    }
}

fn shared<T: Hash + Eq>(
    set: &mut HashSet<Arc<T>>,
    value: T,
    size: fn(&T) -> usize,
    total: &mut usize,
) -> Arc<T> {
    if let Some(known) = set.get(&value) {
        return known.clone();
    }
    *total += size(&value);
    let value = Arc::new(value);
    set.insert(value.clone());
    value
}
