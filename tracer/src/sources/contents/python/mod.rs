//! The heap of CPython, from 3.8 on: the types of its objects, and the variables that hold them.

mod blocks;
mod buffers;
mod frames;
mod layout;
mod namer;
mod names;
mod namespaces;
mod objects;
mod sizes;
mod types;
mod variables;

use std::ops::Range;

use self::layout::Layout;
use self::objects::Objects;
use self::types::Types;
use super::heap::Heap;
use super::process::{Library, Target};
use super::tally::{Sample, Tally};
use crate::cpython::{interpreter_among, version_of};
use crate::event::HeapRuntime;

pub struct Python<'a> {
    objects: Objects<'a>,
    /// The address of `_PyRuntime`.
    runtime: u64,
    anon_bytes: u64,
}

impl<'a> Python<'a> {
    pub fn find(target: &'a Target) -> Option<Self> {
        let (memory, code) = (&target.memory, &target.regions.code);
        let library = Library::open(target.pid, interpreter_among(code)?)?;
        let symbols = library.symbols(&["_PyRuntime", "PyType_Type"]);
        let runtime = symbols.get("_PyRuntime")?.start;
        let version = version_of(&library.file, &library.mapping, code)?;
        Some(Self {
            objects: Objects {
                memory,
                layout: Layout::of(version, memory, runtime)?,
                types: Types::new(memory, symbols.get("PyType_Type")?.start),
            },
            runtime,
            anon_bytes: target.anon_bytes,
        })
    }
}

impl Heap for Python<'_> {
    fn runtime(&self) -> HeapRuntime {
        HeapRuntime::Python
    }

    fn name_address(&self, address: u64) -> Option<Sample> {
        blocks::in_pool(&self.objects, address)
    }

    fn name_block(&self, block: &Range<u64>) -> Option<Sample> {
        blocks::in_block(&self.objects, block)
    }

    fn look_closer(&mut self, tally: &mut Tally) {
        let found = variables::largest(&self.objects, self.runtime, self.anon_bytes);
        found
            .into_iter()
            .flatten()
            .for_each(|variable| tally.add(variable));
    }
}
