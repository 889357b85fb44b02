//! Names a variable by the way to most of its memory, such as `store.arrays`.

use super::frames::RunningCode;
use super::names::CodeNames;
use super::namespaces::{self, Namespace};
use super::objects::Objects;
use super::sizes::{Held, Step};
use super::types::Shape;
use crate::event::{Frame, Item, ItemKind, Language};
use crate::format::{is_own_python_file, whole};

const MAX_ATTRIBUTES: usize = 3;

#[derive(Clone, Copy)]
pub enum Place<'a> {
    Global(&'a Namespace),
    Local(RunningCode),
}

#[derive(Clone, Copy)]
pub struct Variable<'a> {
    pub place: Place<'a>,
    pub name: Option<u64>,
    pub value: u64,
}

/// A name so far, and the value that it stands for.
struct Named {
    parts: Vec<String>,
    frame: Frame,
    is_own: bool,
    value: u64,
    /// The way has gone on through a step that has no name.
    is_closed: bool,
}

pub struct Namer<'a> {
    objects: &'a Objects<'a>,
    namespaces: &'a [Namespace],
    names: CodeNames<'a>,
}

impl<'a> Namer<'a> {
    pub fn new(
        objects: &'a Objects,
        namespaces: &'a [Namespace],
        own_frames: &[RunningCode],
    ) -> Self {
        let mut names = CodeNames::new(objects);
        for running in own_frames {
            names.add_code(running.code);
        }
        (namespaces.iter().filter(|it| it.is_own)).for_each(|it| names.add_namespace(it.dict));
        Self {
            objects,
            namespaces,
            names,
        }
    }

    pub fn describe(&mut self, variable: Variable, held: Held) -> Item {
        let objects = self.objects;
        let mut named = self.start_at(variable);
        for (step, part) in held.path.into_iter().rev() {
            let is_in_cell = objects
                .types
                .of(named.value)
                .is_some_and(|it| &*it.name == "cell");
            if is_in_cell && !named.is_closed {
                // A local that a closure shares is in a cell.
                named.value = part;
            } else if self.follow(&mut named, &step, part).is_none() {
                named.is_closed = true;
            }
        }
        let class = objects.types.of(named.value);
        Item {
            name: Some(named.parts.join(".")).filter(|name| !name.is_empty()),
            count: match class.as_ref().map(|it| it.shape) {
                Some(Shape::List | Shape::Tuple | Shape::Dict | Shape::Deque) => {
                    objects.len(named.value)
                }
                Some(Shape::Set) => objects.memory.size(named.value + 24),
                _ => None,
            },
            type_name: class.map(|it| match &*it.name {
                "functools._lru_cache_wrapper" => "lru_cache".into(),
                name => name.into(),
            }),
            frames: [named.frame]
                .into_iter()
                .filter(|it| it.file.is_some())
                .collect(),
            ..Item::new(ItemKind::Variable, None, whole(held.bytes))
        }
    }

    fn start_at(&mut self, Variable { place, name, value }: Variable) -> Named {
        let (text, frame, is_own) = match place {
            Place::Local(running) => {
                let frame = running.describe(self.objects);
                let is_own = frame.file.as_deref().is_some_and(is_own_python_file);
                (name.and_then(|it| self.objects.text(it)), frame, is_own)
            }
            Place::Global(Namespace { dict, file, is_own }) => {
                self.names.add_namespace(*dict);
                let in_cells = |name| self.names.text_if_in_cells(*dict, name);
                let text =
                    name.and_then(|it| self.names.text_if_named(it).or_else(|| in_cells(it)));
                (text, in_file(file.clone()), *is_own)
            }
        };
        Named {
            is_closed: text.is_none(),
            parts: text.into_iter().collect(),
            frame,
            is_own,
            value,
        }
    }

    /// `None` if the step adds nothing to the name. A framework's variable says little, so the name
    /// starts anew at the first coroutine or class of the program's own that the framework holds.
    fn follow(&mut self, named: &mut Named, step: &Step, value: u64) -> Option<()> {
        let (class, attribute) = match *step {
            Step::Attribute { class, name } => (class, name),
            Step::Word { class, offset } => (class, self.names.slot(class, offset)?),
            Step::Local(running, name) => {
                let place = Place::Local(running);
                let local = self.start_at(Variable { place, name, value });
                *named = Some(local).filter(|local| local.is_own && !named.is_own)?;
                return Some(());
            }
            Step::Entry => return None,
        };
        self.names.add_class(class);
        let text = self.names.text_if_named(attribute)?;
        let own_module =
            namespaces::of_class(self.objects, self.namespaces, class).filter(|it| it.is_own);
        let own_file = own_module
            .map(|it| it.file.clone())
            .or_else(|| self.names.own_file_of(class).map(Some));
        if let Some(file) = own_file.clone().filter(|_| !named.is_own) {
            named.parts = vec![self.objects.types.name_of(class)?];
            (named.frame, named.is_own, named.is_closed) = (in_file(file), true, false);
        }
        // What is inside a library's object is of no use to the program that has it.
        let is_useful = own_file.is_some() || !named.is_own && !text.starts_with('_');
        (is_useful && !named.is_closed && named.parts.len() <= MAX_ATTRIBUTES).then(|| {
            named.parts.push(text);
            named.value = value;
        })
    }
}

fn in_file(file: Option<String>) -> Frame {
    Frame {
        file,
        language: Some(Language::Python),
        ..Frame::default()
    }
}
