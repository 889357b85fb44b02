//! The heap of HotSpot, from Java 8 on: its classes, the fields that hold them, and what lies outside it.

mod classes;
mod collectors;
mod counters;
mod fields;
mod gauge;
mod holders;
mod referrers;
mod search;
mod structs;

use std::ops::Range;
use std::rc::Rc;

use self::classes::Classes;
use self::collectors::{Generations, Padded};
pub use self::gauge::{JvmCounts, JvmGauge, JvmLevel};
use self::structs::VmStructs;
use super::heap::Heap;
use super::native::MALLOC;
use super::process::{Space, Target, Walker};
use super::tally::{CENSUS, Sample, Tally};
use crate::event::{HeapRuntime, Item, ItemKind};
use crate::format::whole;

/// Holders are looked for only for so many of the largest classes.
const CLASSES_HELD: usize = 3;
/// More objects of one class than this, to which nothing in the heap refers, are garbage.
const MOST_HELD_BY_STACKS: u64 = 10_000;
const MAX_SIBLINGS: usize = 50_000;

pub struct Jvm<'a> {
    structs: VmStructs,
    classes: Classes<'a>,
    /// `None` if its collector's heap can't be read.
    generations: Option<Generations>,
    walker: Walker,
    /// The class and the address of each object that was sampled.
    sampled: Vec<(Rc<str>, u64)>,
}

impl<'a> Jvm<'a> {
    pub fn find(target: &'a Target) -> Option<Self> {
        let symbols = target.library(&["libjvm.so"])?.symbols(&["gHotSpotVM"]);
        let structs = VmStructs::read(&target.memory, &symbols)?;
        let classes = Classes::new(target, &structs)?;
        Some(Self {
            generations: Generations::read(&classes, &structs),
            structs,
            classes,
            walker: Walker::default(),
            sampled: Vec::new(),
        })
    }

    fn sample(&mut self, address: u64) -> Option<Sample> {
        let generations = self.generations.as_ref()?;
        let range = generations.range_of(address)?;
        let Range { start, end } = if generations.is_z {
            self.walker
                .block_over(&Padded(&self.classes), range, address)?
        } else {
            self.walker.block_over(&self.classes, range, address)?
        };
        let class = self.classes.class_of(start)?;
        let ends_region = end == range.end && start != range.start && end.is_multiple_of(1 << 20);
        if class.is_filler()
            || generations.has_plain_fillers && ends_region && &*class.name == "int[]"
        {
            return Some(Sample::of_kind(ItemKind::Free));
        }
        self.sampled.push((class.name.clone(), start));
        Some(Sample::named(
            ItemKind::Type,
            class.name.clone(),
            Some(end - start),
        ))
    }

    fn find_holders(&self, tally: &mut Tally) -> Option<()> {
        let items = tally.items();
        let notable = items.iter().map(|item| item.bytes).sum::<u64>() / 25;
        let largest = (items.iter()).filter(|it| it.kind == ItemKind::Type && it.bytes >= notable);
        let names: Vec<_> = largest
            .filter_map(|it| it.name.as_deref())
            .take(CLASSES_HELD)
            .collect();
        let found = search::holders(&self.classes, &self.structs, &names, &self.sampled);
        for (name, (holders, loose_share)) in names.into_iter().zip(found) {
            let item = tally.first_of(&ItemKind::Type, Some(name))?;
            item.held_by = holders.fields;
            let part = |of: u64| whole(of as f64 * loose_share);
            if let Some(count) = item.count.filter(|&it| part(it) > MOST_HELD_BY_STACKS) {
                let garbage = part(item.bytes);
                (item.bytes, item.count) = (item.bytes - garbage, Some(count - part(count)));
                tally.add(Item::new(ItemKind::Young, None, garbage));
            }
        }
        Some(())
    }

    /// `java.nio.Bits` counts them. It is among the classes that extend `Object` directly.
    fn direct_buffer_bytes(&self) -> Option<u64> {
        let (classes, structs, memory) =
            (&self.classes, &self.structs, &self.classes.target.memory);
        let first = memory.pointer(classes.root()? + structs.get("Klass::_subklass")?);
        let sibling = structs.get("Klass::_next_sibling")?;
        let siblings = std::iter::successors(first, |class| memory.pointer(class + sibling));
        let is_bits = |&class: &u64| {
            classes
                .raw_name(class)
                .is_some_and(|it| it == "java/nio/Bits")
        };
        let bits = classes.class_at(siblings.take(MAX_SIBLINGS).find(is_bits)?)?;

        let mut mirror = memory.pointer(bits.address + structs.get("Klass::_java_mirror")?)?;
        // After Java 8 that is a handle.
        if !classes
            .class_of(mirror)
            .is_some_and(|class| class.is_mirror())
        {
            mirror = memory.pointer(mirror)?;
        }
        let field =
            ["RESERVED_MEMORY", "reservedMemory"].map(|name| classes.offset_of(&bits, name));
        let counter = classes.follow(mirror + field[0].or(field[1])?)?;
        memory.size(counter + classes.offset_of(&classes.class_of(counter)?, "value")?)
    }
}

impl Heap for Jvm<'_> {
    fn runtime(&self) -> HeapRuntime {
        HeapRuntime::Jvm
    }

    fn used_bytes(&self) -> Option<u64> {
        let old = self.generations.as_ref()?.old.iter();
        Some(old.fold(0, |sum, it| sum.saturating_add(it.end - it.start)))
    }

    fn count(&mut self, rest: &mut Space, tally: &mut Tally) {
        let memory = &self.classes.target.memory;
        let reserved = collectors::reserved(memory, &self.structs);
        let mut heap = rest.take(&Space::of(reserved.into_iter().collect()));
        let Some(generations) = &self.generations else {
            return tally.add(Item::new(
                ItemKind::Unnamed,
                Some("the JVM's heap"),
                heap.bytes(),
            ));
        };
        let [old, eden] = [&generations.old, &generations.eden].map(|it| Space::of(it.clone()));
        let [old, eden] = if generations.is_z {
            [old, eden]
        } else {
            [heap.take(&old), heap.take(&eden)]
        };
        tally.add(Item::new(ItemKind::Young, None, eden.bytes()));
        tally.add(Item::new(ItemKind::Free, None, heap.bytes()));
        let (samples, weight) = old.sample(memory, CENSUS, |address| {
            self.sample(address).unwrap_or(Sample::UNNAMED)
        });
        tally.add_samples(samples, weight);
    }

    fn look_closer(&mut self, tally: &mut Tally) {
        let memory = &self.classes.target.memory;
        let counters = counters::read(memory, &self.structs).unwrap_or_default();
        if let Some(bytes) = counters
            .get("sun.gc.metaspace.used")
            .and_then(|&it| memory.size(it))
        {
            let metaspace = Item::new(
                ItemKind::Runtime,
                Some("metaspace, for loaded classes"),
                bytes,
            );
            tally.rename_part(&ItemKind::Unnamed, None, metaspace);
        }
        let notable = self.classes.target.anon_bytes / 10;
        if (tally.first_of(&ItemKind::Blocks, Some(MALLOC))).is_some_and(|it| it.bytes >= notable)
            && let Some(bytes) = self.direct_buffer_bytes()
        {
            let direct = Item::new(ItemKind::Buffers, Some("direct buffers"), bytes);
            tally.rename_part(&ItemKind::Blocks, Some(MALLOC), direct);
        }
        self.find_holders(tally);
    }
}
