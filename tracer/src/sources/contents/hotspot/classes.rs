//! The header of a Java object, and the class that it leads to.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use super::fields::{Field, FieldTables};
use super::structs::VmStructs;
use crate::sources::contents::process::{Blocks, Target};

const MAX_CLASSES: usize = 8192;
/// Where a compact header has the class, in the mark word.
const COMPACT_CLASS_SHIFT: u32 = 42;
const JDK_PACKAGES: &[&str] = &[
    "java.",
    "javax.",
    "jdk.",
    "sun.",
    "scala.collection.",
    "kotlin.collections.",
];

pub struct Class {
    pub address: u64,
    /// As in Java's source, with its package.
    pub name: Rc<str>,
    /// The size of an instance, or if negative the shape of an array.
    layout: i32,
}

impl Class {
    pub fn is_array(&self) -> bool {
        self.layout < 0
    }

    pub fn is_array_of_references(&self) -> bool {
        self.layout >> 30 == -2
    }

    /// An object of this class has the static fields of another.
    pub fn is_mirror(&self) -> bool {
        &*self.name == "java.lang.Class"
    }

    /// A collector fills gaps with these.
    pub fn is_filler(&self) -> bool {
        self.name.starts_with("jdk.internal.vm.Filler")
    }

    pub fn is_of_jdk(&self) -> bool {
        JDK_PACKAGES.iter().any(|it| self.name.starts_with(it))
    }
}

/// How a pointer is kept in fewer bits.
#[derive(Clone, Copy)]
pub struct Compression {
    pub base: u64,
    pub shift: u32,
}

#[derive(Clone, Copy)]
enum Header {
    Compact(Compression),
    Compressed(Compression),
    Wide,
}

pub struct Classes<'a> {
    pub target: &'a Target,
    header: Header,
    /// `None` if references are whole words.
    pub references: Option<Compression>,
    alignment: u64,
    offsets: KlassOffsets,
    fields: FieldTables,
    /// The class of `java.lang.Object`, once it has been seen.
    root: Cell<Option<u64>>,
    known: RefCell<HashMap<u64, Option<Rc<Class>>>>,
    known_fields: RefCell<HashMap<u64, Rc<[Field]>>>,
}

struct KlassOffsets {
    layout: u64,
    name: u64,
    root: u64,
    parent: u64,
    /// In a mirror: the class that it stands for, and its own size in words.
    mirrored: u64,
    mirror_words: u64,
}

impl<'a> Classes<'a> {
    pub fn new(target: &'a Target, structs: &VmStructs) -> Option<Self> {
        let memory = &target.memory;
        let compression = |owner: &str, name: &str| {
            let part = |part: &str| {
                let [new, middle, old] = [
                    format!("{owner}::{part}"),
                    format!("{owner}::{name}.{part}"),
                    format!("Universe::{name}.{part}"),
                ];
                structs.first(&[&new, &middle, &old])
            };
            Some(Compression {
                base: memory.size(part("_base")?)?,
                shift: memory.read(part("_shift")?).filter(|&shift| shift <= 16)?,
            })
        };
        let of_classes = compression("CompressedKlassPointers", "_narrow_klass")?;
        let is_on = |flag| structs.is_on(memory, flag);
        let in_mirror = |name| Some(memory.read::<u16>(structs.get(name)?)?.into());
        let alignment = memory.unsigned(structs.flag("ObjectAlignmentInBytes")?);
        Some(Self {
            target,
            header: match (
                is_on("UseCompactObjectHeaders"),
                is_on("UseCompressedClassPointers"),
            ) {
                (Some(true), _) => Header::Compact(of_classes),
                (_, Some(false)) => Header::Wide,
                _ => Header::Compressed(of_classes),
            },
            references: if is_on("UseCompressedOops")? {
                Some(compression("CompressedOops", "_narrow_oop")?)
            } else {
                None
            },
            alignment: alignment.filter(|it| it.is_power_of_two() && (8..=256).contains(it))?,
            offsets: KlassOffsets {
                layout: structs.get("Klass::_layout_helper")?,
                name: structs.get("Klass::_name")?,
                root: structs.get("Klass::_primary_supers[0]")?,
                parent: structs.get("Klass::_super")?,
                mirrored: in_mirror("java_lang_Class::_klass_offset")?,
                mirror_words: in_mirror("java_lang_Class::_oop_size_offset")?,
            },
            fields: FieldTables::new(structs)?,
            root: Cell::new(None),
            known: RefCell::default(),
            known_fields: RefCell::default(),
        })
    }

    pub fn class_of(&self, object: u64) -> Option<Rc<Class>> {
        let memory = &self.target.memory;
        let expanded = |narrow: u64, Compression { base, shift }| {
            (narrow != 0).then_some(base + (narrow << shift))
        };
        self.class_at(match self.header {
            Header::Compact(how) => expanded(memory.word(object)? >> COMPACT_CLASS_SHIFT, how),
            Header::Compressed(how) => expanded(memory.unsigned(object + 8)?, how),
            Header::Wide => memory.pointer(object + 8),
        }?)
    }

    pub fn class_at(&self, address: u64) -> Option<Rc<Class>> {
        // Most of what a scan tries ends here, without a read.
        self.target
            .regions
            .at(address)
            .filter(|_| address.is_multiple_of(8))?;
        if let Some(known) = self.known.borrow().get(&address) {
            return known.clone();
        }
        let class = self.read_class(address).map(Rc::new);
        let mut known = self.known.borrow_mut();
        if known.len() >= MAX_CLASSES {
            known.clear();
        }
        known.entry(address).or_insert(class).clone()
    }

    /// Every class lists `Object` as the first of its ancestors.
    fn read_class(&self, address: u64) -> Option<Class> {
        let (memory, offsets) = (&self.target.memory, &self.offsets);
        let root = memory.pointer(address + offsets.root)?;
        if self.root.get().is_none() && self.raw_name(root)? == "java/lang/Object" {
            self.root.set(Some(root));
        }
        self.root.get().filter(|&known| known == root)?;
        Some(Class {
            address,
            name: source_name(&self.raw_name(address)?).into(),
            layout: memory.read(address + offsets.layout)?,
        })
    }

    /// `java/lang/String`
    pub fn raw_name(&self, class: u64) -> Option<String> {
        let memory = &self.target.memory;
        (self.fields).symbol(memory, memory.pointer(class + self.offsets.name)?)
    }

    pub fn root(&self) -> Option<u64> {
        self.root.get()
    }

    /// The class whose static fields a mirror has.
    pub fn mirrored_by(&self, mirror: u64) -> Option<Rc<Class>> {
        self.class_at(self.target.memory.pointer(mirror + self.offsets.mirrored)?)
    }

    /// The first field of a class or its ancestors that `is_wanted`, and the class that declares it.
    pub fn find_field(
        &self,
        class: &Rc<Class>,
        is_wanted: impl Fn(&Field) -> bool,
    ) -> Option<(Rc<Class>, Field)> {
        let memory = &self.target.memory;
        let parent =
            |it: &Rc<Class>| self.class_at(memory.pointer(it.address + self.offsets.parent)?);
        let lineage =
            std::iter::successors(Some(class.clone()).filter(|it| !it.is_array()), parent);
        lineage.take(32).find_map(|class| {
            let mut known = self.known_fields.borrow_mut();
            if known.len() >= MAX_CLASSES / 16 {
                known.clear();
            }
            let read = || {
                self.fields
                    .read(memory, class.address)
                    .unwrap_or_default()
                    .into()
            };
            let fields = known.entry(class.address).or_insert_with(read);
            Some((class, fields.iter().find(|field| is_wanted(field))?.clone()))
        })
    }

    /// Where the field of this name is, in an object or for a static one in its class's mirror.
    pub fn offset_of(&self, class: &Rc<Class>, name: &str) -> Option<u64> {
        let is_named = |field: &Field| self.field_name(field).is_some_and(|it| it == name);
        Some(self.find_field(class, is_named)?.1.offset)
    }

    pub fn field_name(&self, field: &Field) -> Option<String> {
        self.fields.symbol(&self.target.memory, field.name)
    }

    /// The object that a field refers to.
    pub fn follow(&self, field: u64) -> Option<u64> {
        let memory = &self.target.memory;
        match self.references {
            Some(Compression { base, shift }) => Some(base + (memory.unsigned(field)? << shift)),
            None => memory.pointer(field),
        }
    }
}

impl Blocks for Classes<'_> {
    const ALIGNMENT: u64 = 8;
    const LONGEST_SCAN: u64 = 1 << 20;

    fn size_at(&self, object: u64) -> Option<u64> {
        let (memory, class) = (&self.target.memory, self.class_of(object)?);
        let [element_shift, _, header_bytes, _] = class.layout.to_le_bytes();
        let plain = u64::from(class.layout.cast_unsigned() & !7);
        let bytes = if class.is_array() {
            let length = memory.unsigned(match self.header {
                Header::Compact(_) => object + 8,
                Header::Compressed(_) => object + 12,
                Header::Wide => object + 16,
            })?;
            u64::from(header_bytes) + (length << (element_shift % 4))
        } else if class.is_mirror() {
            8 * memory.unsigned(object + self.offsets.mirror_words)?
        } else if &*class.name == "jdk.internal.vm.StackChunk" {
            // The stack of a virtual thread follows, and then a bit for each reference that could be in it.
            let words = memory.unsigned(object + self.offset_of(&class, "size")?)?;
            let bits = if self.references.is_some() {
                2 * words
            } else {
                words
            };
            plain + 8 * (words + bits.div_ceil(64))
        } else {
            plain
        };
        Some(bytes.next_multiple_of(self.alignment))
    }

    /// Nearly all objects are unlocked. The other bits of the mark word differ between versions.
    fn is_credible(&self, object: u64, _: u64) -> bool {
        (self.target.memory.word(object)).is_some_and(|mark| mark & 3 == 1)
    }
}

/// `[[B` is `byte[][]`, and `[Ljava/lang/String;` is `java.lang.String[]`.
fn source_name(raw: &str) -> String {
    let element = raw.trim_start_matches('[');
    let name = match element {
        _ if element == raw => raw,
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        _ => (element.strip_prefix('L').unwrap_or(element)).trim_end_matches(';'),
    };
    name.replace('/', ".") + &"[]".repeat(raw.len() - element.len())
}
