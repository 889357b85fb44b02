//! Which names may be shown. A program can make a global or an attribute from its data, as with
//! `setattr`, and such a name is as secret as a dict's key. So a name is shown only if code has it.

use std::collections::HashSet;

use super::namespaces;
use super::objects::Objects;
use super::types::{self, Shape};
use crate::format::is_own_python_file;

const MAX_CODE_OBJECTS: usize = 20_000;
const MAX_NAMES: usize = 50_000;
const MAX_CLOSURE_CELLS: usize = 8;
const MAX_NESTING: u32 = 4;
/// Of a notebook, so many of the latest cells are searched, and this much of each.
const MAX_CELLS: u64 = 256;
const MAX_CELL_BYTES: u64 = 8192;

/// The names in the code that has been added. Python interns them, so their addresses tell them apart.
pub struct CodeNames<'a> {
    objects: &'a Objects<'a>,
    names: HashSet<u64>,
    added: HashSet<u64>,
}

impl<'a> CodeNames<'a> {
    pub fn new(objects: &'a Objects) -> Self {
        Self {
            objects,
            names: HashSet::new(),
            added: HashSet::new(),
        }
    }

    pub fn text_if_named(&self, name: u64) -> Option<String> {
        self.objects.text(*self.names.get(&name)?)
    }

    /// The functions of a module, and the methods of its classes.
    pub fn add_namespace(&mut self, dict: u64) {
        if self.is_new(dict) {
            for (_, value) in self.objects.pairs(dict) {
                match self.objects.with_shape(value, Shape::Class) {
                    Some(class) => self.add_class(class),
                    None => self.add_functions(self.functions_in(value)),
                }
            }
        }
    }

    pub fn add_class(&mut self, class: u64) {
        for ancestor in self.objects.types.lineage(class) {
            if self.is_new(ancestor) {
                self.add_functions(self.methods(ancestor));
            }
        }
    }

    pub fn add_code(&mut self, code: u64) {
        self.add_nested(code, MAX_NESTING);
    }

    fn add_nested(&mut self, code: u64, depth: u32) -> Option<()> {
        let (objects, layout) = (self.objects, &self.objects.layout);
        (self.is_new(code) && self.names.len() < MAX_NAMES).then_some(())?;
        (self.names).extend(
            objects
                .items(objects.memory.pointer(code + layout.code_names)?)
                .flatten(),
        );
        for constant in objects
            .items(objects.memory.pointer(code + layout.code_constants)?)
            .flatten()
        {
            if objects
                .types
                .of(constant)
                .is_some_and(|it| &*it.name == "code")
            {
                self.add_nested(constant, depth.checked_sub(1)?);
            }
        }
        Some(())
    }

    fn is_new(&mut self, object: u64) -> bool {
        self.added.len() < MAX_CODE_OBJECTS && self.added.insert(object)
    }

    /// The file of the first of its methods that the program's own code has. A class that Ray or Dask
    /// has sent to a worker belongs to no module there, and only its methods' globals name their file.
    pub fn own_file_of(&self, class: u64) -> Option<String> {
        let objects = self.objects;
        let methods = (objects.types.lineage(class)).flat_map(|it| self.methods(it));
        let globals = |it| objects.memory.pointer(it + objects.layout.function_globals);
        (methods.filter_map(|it| namespaces::file_of(objects, globals(it)?)))
            .find(|file| is_own_python_file(file))
    }

    fn methods(&self, class: u64) -> Vec<u64> {
        let dict = self.objects.memory.pointer(class + types::DICT).into_iter();
        let values = dict.flat_map(|dict| self.objects.pairs(dict));
        values
            .flat_map(|(_, value)| self.functions_in(value))
            .collect()
    }

    /// Also the function that a decorator's wrapper has in its closure.
    fn functions_in(&self, value: u64) -> Vec<u64> {
        let (objects, memory, layout) = (self.objects, self.objects.memory, &self.objects.layout);
        // A `staticmethod`, a `classmethod` and a closure's cell have their function first.
        let inside = |holder| objects.with_shape(memory.pointer(holder + 16)?, Shape::Function);
        let outer = (objects.with_shape(value, Shape::Function)).or_else(|| inside(value));
        let closure = outer.and_then(|it| memory.pointer(it + layout.function_data[1]));
        let cells = closure
            .into_iter()
            .flat_map(|it| objects.items(it).take(MAX_CLOSURE_CELLS));
        (outer.into_iter().chain(cells.flatten().filter_map(inside))).collect()
    }

    fn add_functions(&mut self, functions: Vec<u64>) {
        let (memory, offset) = (self.objects.memory, self.objects.layout.function_code);
        for code in functions
            .into_iter()
            .filter_map(|it| memory.pointer(it + offset))
        {
            self.add_code(code);
        }
    }

    /// The name of the one of a class's `__slots__` that is at an offset of its instances.
    pub fn slot(&self, class: u64, offset: u64) -> Option<u64> {
        let (objects, memory) = (self.objects, self.objects.memory);
        let is_there = |member| {
            let is_slot = &*objects.types.of(member)?.name == "member_descriptor";
            Some(is_slot && memory.word(memory.pointer(member + 40)? + 16)? == offset)
        };
        let dicts = objects
            .types
            .lineage(class)
            .filter_map(|it| memory.pointer(it + types::DICT));
        let mut members = dicts.flat_map(|dict| objects.pairs(dict));
        Some(
            members
                .find(|&(_, member)| is_there(member) == Some(true))?
                .0,
        )
    }

    /// The code of a notebook's earlier cells is gone, but IPython keeps their text in `_ih`.
    pub fn text_if_in_cells(&self, globals: u64, name: u64) -> Option<String> {
        let (objects, text) = (self.objects, self.objects.text(name)?);
        let cells =
            objects.list(objects.with_shape(objects.look_up(globals, "_ih", 64)?, Shape::List)?)?;
        let assigns = |index| {
            let cell = objects.with_shape(objects.get(cells, index)?, Shape::Str)?;
            let (start, width) = objects.characters(cell)?;
            let units = (0..objects.len(cell)?.min(MAX_CELL_BYTES))
                .map_while(|n| objects.memory.byte(start + n * width));
            let source: String = units.map(char::from).collect();
            let targets = source
                .lines()
                .filter_map(|line| Some(line.split_once('=')?.0));
            targets
                .flat_map(|it| it.split(','))
                .any(|it| it.trim() == text)
                .then_some(())
        };
        (cells.len.saturating_sub(MAX_CELLS)..cells.len).find_map(assigns)?;
        Some(text)
    }
}
