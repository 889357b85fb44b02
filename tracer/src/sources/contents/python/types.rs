//! The type of a Python object, and which way of holding other objects that stands for.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::sources::contents::process::Memory;

const MAX_TYPES: usize = 8192;
const MAX_ANCESTORS: usize = 24;

// Offsets in a type, which are the same in every version.
const NAME: u64 = 24;
const BASIC_SIZE: u64 = 32;
const FLAGS: u64 = 168;
const BASE: u64 = 256;
pub const DICT: u64 = 264;
const DICT_OFFSET: u64 = 288;

pub const INLINE_VALUES: u64 = 1 << 2;
const MANAGED_WEAKREF: u64 = 1 << 3;
pub const MANAGED_DICT: u64 = 1 << 4;
const HEAP_TYPE: u64 = 1 << 9;
const HAVE_GC: u64 = 1 << 14;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Str,
    List,
    Tuple,
    Dict,
    Set,
    Deque,
    ByteArray,
    Array,
    Class,
    Function,
    Generator,
    NumpyArray,
    Tensor,
    ArrowArray,
    ArrowChunks,
    ArrowTable,
    /// It is not looked into: it holds nothing, or nothing that is its own.
    Opaque,
    /// Any of its words may point to an object.
    Other,
}

/// By the name of the type, or of an ancestor.
const SHAPES: &[(&str, Shape)] = &[
    ("str", Shape::Str),
    ("list", Shape::List),
    ("tuple", Shape::Tuple),
    ("dict", Shape::Dict),
    ("set", Shape::Set),
    ("frozenset", Shape::Set),
    ("collections.deque", Shape::Deque),
    ("bytearray", Shape::ByteArray),
    ("array.array", Shape::Array),
    ("type", Shape::Class),
    ("function", Shape::Function),
    ("generator", Shape::Generator),
    ("coroutine", Shape::Generator),
    ("async_generator", Shape::Generator),
    ("numpy.ndarray", Shape::NumpyArray),
    ("torch._C.TensorBase", Shape::Tensor),
    ("torch._C._TensorBase", Shape::Tensor),
    ("pyarrow.lib.Array", Shape::ArrowArray),
    ("pyarrow.lib.ChunkedArray", Shape::ArrowChunks),
    ("pyarrow.lib.Table", Shape::ArrowTable),
    ("bytes", Shape::Opaque),
    ("int", Shape::Opaque),
    ("float", Shape::Opaque),
    ("module", Shape::Opaque),
    ("code", Shape::Opaque),
    ("frame", Shape::Opaque),
    ("builtin_function_or_method", Shape::Opaque),
    ("weakref", Shape::Opaque),
    ("weakref.ReferenceType", Shape::Opaque),
    ("weakproxy", Shape::Opaque),
    ("weakref.ProxyType", Shape::Opaque),
];

pub struct Type {
    pub address: u64,
    pub name: Rc<str>,
    pub shape: Shape,
    pub flags: u64,
    pub basic_size: u64,
    /// Where an instance points to its dict, unless that is managed.
    pub dict_offset: Option<u64>,
}

impl Type {
    /// The collector's two words, and two more for a managed dict, come before the object.
    pub fn bytes_before(&self) -> u64 {
        let has = |flags| u64::from(self.flags & flags != 0);
        16 * (has(HAVE_GC) + has(MANAGED_DICT | MANAGED_WEAKREF))
    }
}

pub struct Types<'a> {
    memory: &'a Memory,
    /// The address of `type` itself.
    root: u64,
    known: RefCell<HashMap<u64, Option<Rc<Type>>>>,
}

impl<'a> Types<'a> {
    pub fn new(memory: &'a Memory, root: u64) -> Self {
        Self {
            memory,
            root,
            known: RefCell::default(),
        }
    }

    /// `None` if no object is there.
    pub fn of(&self, object: u64) -> Option<Rc<Type>> {
        let address = self.memory.pointer(object + 8).filter(|it| it % 8 == 0)?;
        if let Some(known) = self.known.borrow().get(&address) {
            return known.clone();
        }
        let read = self.read(address).map(Rc::new);
        let mut known = self.known.borrow_mut();
        if known.len() >= MAX_TYPES {
            known.clear();
        }
        known.entry(address).or_insert(read).clone()
    }

    /// The type itself comes first.
    pub fn lineage(&self, class: u64) -> impl Iterator<Item = u64> {
        std::iter::successors(Some(class), |class| self.memory.pointer(class + BASE))
            .take(MAX_ANCESTORS)
    }

    pub fn name_of(&self, class: u64) -> Option<String> {
        self.memory.c_name(self.memory.pointer(class + NAME)?)
    }

    fn read(&self, address: u64) -> Option<Type> {
        let memory = self.memory;
        // Its own type is `type`, or a metaclass whose type is.
        let mut above = std::iter::successors(Some(address), |it| memory.pointer(it + 8)).take(4);
        above.find(|&it| it == self.root)?;
        let shape_of = |class| {
            let name = self.name_of(class)?;
            // A class statement makes a name without a dot, and can make any.
            let is_built_in = name.contains('.') || memory.word(class + FLAGS)? & HEAP_TYPE == 0;
            Some(
                SHAPES
                    .iter()
                    .find(|(known, _)| is_built_in && *known == name)?
                    .1,
            )
        };
        let small = |offset| memory.word(address + offset).filter(|&it| it < 1 << 20);
        Some(Type {
            address,
            basic_size: small(BASIC_SIZE).filter(|&bytes| bytes >= 16)?,
            name: self.name_of(address)?.into(),
            shape: self
                .lineage(address)
                .find_map(shape_of)
                .unwrap_or(Shape::Other),
            flags: memory.word(address + FLAGS)?,
            dict_offset: small(DICT_OFFSET).filter(|&offset| offset > 0),
        })
    }
}
