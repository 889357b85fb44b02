//! Measures the globals of each module and the locals of each frame, and names the largest.

use super::frames::{self, file_of};
use super::namer::{Namer, Place, Variable};
use super::namespaces;
use super::objects::Objects;
use super::sizes::Sizes;
use super::types::Shape;
use crate::event::Item;
use crate::format::{is_own_python_file, whole};

/// In units of `Memory::work`: for all variables, and for one.
const MAX_WORK: (u64, u64) = (130_000_000, 40_000_000);
const VARIABLES_NAMED: usize = 10;

/// `anon_bytes` is the size of the process.
pub fn largest(objects: &Objects, runtime: u64, anon_bytes: u64) -> Option<Vec<Item>> {
    let memory = objects.memory;
    let interpreter = memory.pointer(runtime + objects.layout.runtime_interpreter)?;
    let running = frames::of_threads(objects, interpreter);
    let namespaces = namespaces::read(objects, interpreter, &running)?;
    let (own_frames, other_frames): (Vec<_>, Vec<_>) = (running.iter().copied())
        .partition(|it| file_of(objects, it.code).is_some_and(|file| is_own_python_file(&file)));

    // An object counts for the first variable that reaches it, so the program's own come first.
    let globals = |is_own| {
        (namespaces.iter().filter(move |it| it.is_own == is_own)).flat_map(|namespace| {
            objects
                .pairs(namespace.dict)
                .map(move |(name, value)| Variable {
                    place: Place::Global(namespace),
                    name: Some(name),
                    value,
                })
        })
    };
    let locals = own_frames.iter().chain(&other_frames).flat_map(|&running| {
        let place = Place::Local(running);
        (running.locals(objects).into_iter()).map(move |(name, value)| Variable {
            place,
            name,
            value,
        })
    });
    let is_code = |it: &Variable| {
        (objects.types.of(it.value))
            .is_none_or(|class| matches!(class.shape, Shape::Function | Shape::Class))
    };
    let of_libraries = globals(false)
        .filter(|it| !is_code(it))
        .chain(globals(false).filter(is_code));
    let all = (globals(true).chain(locals).map(|it| (it, true)))
        .chain(of_libraries.map(|it| (it, false)));

    let notable = anon_bytes / 100;
    let mut sizes = Sizes::new(
        objects,
        notable,
        namespaces.iter().map(|it| it.dict).collect(),
    );
    let (mut found, mut explained, work_end) = (Vec::new(), 0, memory.work() + MAX_WORK.0);
    for (variable, is_needed) in all {
        if memory.work() > work_end || memory.is_late() || !is_needed && explained > anon_bytes / 2
        {
            break;
        }
        let held = sizes.of_variable(variable.value, MAX_WORK.1);
        if whole(held.bytes) > notable && found.len() < 100 {
            explained = whole(held.bytes).saturating_add(explained);
            found.push((variable, held));
        }
    }
    drop(sizes);
    found.sort_by(|a, b| b.1.bytes.total_cmp(&a.1.bytes));
    found.truncate(VARIABLES_NAMED);

    let mut namer = Namer::new(objects, &namespaces, &own_frames);
    Some(
        found
            .into_iter()
            .map(|(it, held)| namer.describe(it, held))
            .collect(),
    )
}
