//! The globals of each module, and of code that runs without one.

use std::collections::HashSet;

use super::frames::RunningCode;
use super::objects::Objects;
use super::types::{self, Shape};
use crate::format::is_own_python_file;

/// `__name__`, `__file__` and `__module__` are among the first names of their dicts.
const FIRST_NAMES: usize = 16;

pub struct Namespace {
    pub dict: u64,
    pub file: Option<String>,
    /// It is neither a package's nor the standard library's.
    pub is_own: bool,
}

/// A module moves to the end of `sys.modules` when its import ends, so the outermost comes first here.
pub fn read(
    objects: &Objects,
    interpreter: u64,
    running: &[RunningCode],
) -> Option<Vec<Namespace>> {
    let memory = objects.memory;
    let modules = objects.pairs(memory.pointer(interpreter + objects.layout.interpreter_modules)?);
    let of_modules = modules
        .rev()
        .filter_map(|(_, module)| memory.pointer(module + 16));
    let dicts = of_modules.chain(running.iter().filter_map(|it| it.globals(objects)));
    let mut seen = HashSet::new();
    let dicts =
        dicts.filter(|&dict| objects.with_shape(dict, Shape::Dict).is_some() && seen.insert(dict));
    let namespaces = dicts.map(|dict| {
        let file = file_of(objects, dict);
        let is_main = || text_of(objects, dict, "__name__").is_some_and(|name| name == "__main__");
        let is_own = file.as_deref().map_or_else(is_main, is_own_python_file);
        Namespace { dict, file, is_own }
    });
    Some(namespaces.collect())
}

/// The one in which a class was written.
pub fn of_class<'a>(objects: &Objects, all: &'a [Namespace], class: u64) -> Option<&'a Namespace> {
    let module = text_of(
        objects,
        objects.memory.pointer(class + types::DICT)?,
        "__module__",
    )?;
    (all.iter()).find(|it| text_of(objects, it.dict, "__name__").as_ref() == Some(&module))
}

pub fn file_of(objects: &Objects, globals: u64) -> Option<String> {
    text_of(objects, globals, "__file__")
}

fn text_of(objects: &Objects, dict: u64, key: &str) -> Option<String> {
    objects.text(objects.look_up(dict, key, FIRST_NAMES)?)
}
