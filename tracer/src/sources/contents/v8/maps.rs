//! V8's maps. Each object starts with a pointer to one, which gives its type, its size and its
//! constructor.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use super::constants::{
    Constants, FIRST_NON_STRING, HEADER_BYTES, MAP_TYPE, MAP_WORDS, STRING_LEN,
};
use crate::event::ItemKind;
use crate::sources::contents::process::Memory;

const MAX_KNOWN: usize = 16_384;
/// Each property that an object gets leads to another map, which points back to the one before.
const MAX_PROPERTIES: usize = 1024;
/// A function's name is among so many words after the locals of its scope.
const WORDS_AFTER_LOCALS: u64 = 4;
const MAX_LOCALS: u64 = 74;
/// The low bits of a string's type.
pub const REPRESENTATION: u16 = 7;
pub const ONE_BYTE: u16 = 8;

pub struct Map {
    pub address: u64,
    pub instance_type: u16,
    /// Zero if its objects differ in size.
    pub instance_bytes: u64,
    pub kind: ItemKind,
    pub name: Option<Rc<str>>,
}

pub struct Maps<'a> {
    pub memory: &'a Memory,
    pub constants: Constants,
    pub has_free_size_in_words: Cell<bool>,
    known: RefCell<HashMap<u64, Rc<Map>>>,
}

impl<'a> Maps<'a> {
    pub fn new(memory: &'a Memory, constants: Constants) -> Self {
        Self {
            memory,
            constants,
            has_free_size_in_words: Cell::new(false),
            known: RefCell::default(),
        }
    }

    /// `None` if no object starts there.
    pub fn of(&self, object: u64) -> Option<Rc<Map>> {
        let address = self.follow(object)?;
        if let Some(map) = self.known.borrow().get(&address) {
            return Some(map.clone());
        }
        let is_map = |object| self.type_of(object) == Some(self.constants.map);
        if !is_map(address) || !is_map(self.follow(address)?) {
            return None;
        }
        let instance_type = self.memory.read(address + MAP_TYPE)?;
        let (kind, name) = self.describe(address, instance_type);
        let map = Rc::new(Map {
            address,
            instance_type,
            instance_bytes: 8 * u64::from(self.memory.byte(address + MAP_WORDS)?),
            kind,
            name,
        });
        let mut known = self.known.borrow_mut();
        if known.len() >= MAX_KNOWN {
            known.clear();
        }
        known.insert(address, map.clone());
        Some(map)
    }

    /// A pointer to an object has its low bit set.
    fn follow(&self, field: u64) -> Option<u64> {
        Some(self.memory.pointer(field).filter(|word| word % 8 == 1)? - 1)
    }

    fn type_of(&self, object: u64) -> Option<u16> {
        self.memory.read(self.follow(object)? + MAP_TYPE)
    }

    fn describe(&self, map: u64, instance_type: u16) -> (ItemKind, Option<Rc<str>>) {
        let types = &self.constants;
        let name = match instance_type {
            ..FIRST_NON_STRING => "string",
            it if it >= types.first_object => {
                let name = self.constructor_name(map).map(Into::into);
                return (ItemKind::Type, name.or(Some("Object".into())));
            }
            it if types.free.contains(&it) => return (ItemKind::Free, None),
            it if types.contexts.contains(&it) => "closure's variables",
            it if it == types.number => "number",
            it if it == types.elements => "array's elements",
            it if it == types.numbers => "array's numbers",
            it if it == types.properties => "object's properties",
            it if (types.elements..types.bytes).contains(&it) => "Map's, Set's or object's table",
            _ => return (ItemKind::Runtime, Some("V8's own objects".into())),
        };
        (ItemKind::Type, Some(name.into()))
    }

    /// It is the name in the source. One that a program gives a function later is a property of it.
    fn constructor_name(&self, map: u64) -> Option<String> {
        let constants = &self.constants;
        let before = |map: &u64| self.follow(map + constants.map_constructor);
        let mut back = std::iter::successors(Some(map), before).take(MAX_PROPERTIES);
        let function = back.find(|&it| self.type_of(it) != Some(constants.map))?;
        // Node's own classes are made from templates, which are no objects of the program's.
        self.type_of(function)
            .filter(|&it| it >= constants.first_object)?;
        let shared = self.follow(function + constants.function_shared)?;
        let name = self.follow(shared + constants.shared_name)?;
        if self.type_of(name)? != constants.scope {
            return self.identifier(name);
        }
        // The scope has a name and a word of flags for each local.
        let locals = (self.memory.word(name + constants.scope_local_count)? >> 32).min(MAX_LOCALS);
        let after = name + constants.scope_locals + 16 * locals;
        (0..WORDS_AFTER_LOCALS).find_map(|index| self.identifier(self.follow(after + 8 * index)?))
    }

    /// Only a string that V8 has interned, as it does with the names in a source.
    fn identifier(&self, string: u64) -> Option<String> {
        self.type_of(string).filter(|&it| it == ONE_BYTE)?;
        (self.memory).name(
            string + HEADER_BYTES,
            self.memory.unsigned(string + STRING_LEN)?,
        )
    }
}
