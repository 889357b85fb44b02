//! Finds what refers to some objects, and what refers to that, by scanning the heap for their addresses.
//!
//! An object mostly lies above the one that refers to it. So the scan goes downward, and looks for each
//! new referrer at once: one pass then climbs several levels.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::classes::{Class, Classes, Compression};
use super::collectors::Generations;
use crate::sources::contents::process::{Blocks, Walker};

const MAX_NODES: usize = 6000;
const MAX_DEPTH: u8 = 10;
/// Some referrers are garbage, as an array that a list has outgrown is. So an object keeps several.
const MAX_NEW_REFERRERS: usize = 3;
const MAX_REFERRERS: usize = 8;
const MAX_SIGHTINGS: u8 = 64;
/// A list of linked nodes is followed for only this many.
const MAX_LINKS: u8 = 3;
const PIECE_BYTES: u64 = 128 << 10;
const NEIGHBOURHOOD_BYTES: u64 = 1024;
const FILTER_BITS: u32 = 19;
/// The JDK's fields that point back or sideways, or that keep nothing alive.
const IGNORED_FIELDS: &[&str] = &[
    "after",
    "before",
    "prev",
    "parent",
    "referent",
    "discovered",
    "nextTable",
];

pub struct Node {
    address: u64,
    class: Rc<Class>,
    depth: u8,
    links: u8,
    /// An object that much of the heap refers to would otherwise take all the time.
    sightings_left: u8,
    pub referrers: Vec<Reference>,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reference {
    /// The index of the node that has the field. A static field has none.
    pub from: Option<usize>,
    /// `Session.cart` or `static Store.SESSIONS`. An array's element has none, nor has a link.
    pub field: Option<Rc<str>>,
    pub is_of_jdk: bool,
}

pub struct Referrers<'a> {
    classes: &'a Classes<'a>,
    generations: &'a Generations,
    walker: Walker,
    pub nodes: Vec<Node>,
    /// By the value that a reference to each has.
    indices: HashMap<u64, usize>,
    /// A bit for the hash of each such value.
    filter: Vec<u64>,
    buffer: Vec<u64>,
}

impl<'a> Referrers<'a> {
    pub fn new(classes: &'a Classes, generations: &'a Generations) -> Self {
        Self {
            classes,
            generations,
            walker: Walker::default(),
            nodes: Vec::new(),
            indices: HashMap::new(),
            filter: vec![0; 1 << (FILTER_BITS - 6)],
            buffer: Vec::new(),
        }
    }

    /// Returns the index of its node.
    pub fn add(&mut self, object: u64) -> Option<usize> {
        self.node_for(object, self.classes.class_of(object)?, 0, 0)
    }

    /// Whether nothing in the heap refers to it, or to the objects that have it in a
    /// field. Only a thread's stack could then keep it alive. The whole heap has been scanned for the
    /// first `scanned` nodes.
    pub fn is_loose(&self, index: usize, scanned: usize) -> bool {
        let is_unseen =
            |index: usize| index < scanned && self.nodes[index].sightings_left == MAX_SIGHTINGS;
        let is_loose = |it: &Reference| it.field.is_some() && it.from.is_some_and(is_unseen);
        let referrers = &self.nodes[index].referrers;
        is_unseen(index) || !referrers.is_empty() && referrers.iter().all(is_loose)
    }

    /// Looks beside each object. That takes little time however large the heap is.
    pub fn scan_neighbourhoods(&mut self) {
        let mut index = 0;
        while let Some(&Node { address, .. }) = self.nodes.get(index) {
            if let Some(range) = self.generations.range_of(address) {
                let start = address.saturating_sub(NEIGHBOURHOOD_BYTES).max(range.start);
                self.scan(start..(address + NEIGHBOURHOOD_BYTES).min(range.end));
            }
            index += 1;
        }
    }

    /// The heap in pieces, from the top down, without the large arrays of numbers that start a range.
    pub fn pieces(&self) -> impl Iterator<Item = Range<u64>> + Clone + use<> {
        let mut ranges = [&self.generations.old[..], &self.generations.eden].concat();
        for range in &mut ranges {
            let first = self.classes.class_of(range.start);
            if first.is_some_and(|class| class.is_array() && !class.is_array_of_references()) {
                range.start += self.classes.size_at(range.start).unwrap_or(0);
            }
        }
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.into_iter().rev().flat_map(|Range { start, end }| {
            let starts = (0..end.saturating_sub(start).div_ceil(PIECE_BYTES)).rev();
            starts.map(move |n| start + n * PIECE_BYTES..end.min(start + (n + 1) * PIECE_BYTES))
        })
    }

    /// `None` when time is up.
    pub fn scan(&mut self, piece: Range<u64>) -> Option<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.resize(usize::try_from((piece.end - piece.start) / 8).ok()?, 0);
        let memory = &self.classes.target.memory;
        memory.copy_in_bulk(piece.start, bytemuck::cast_slice_mut(&mut buffer))?;
        match self.classes.references {
            Some(_) => self.scan_values::<u32>(piece.start, bytemuck::cast_slice(&buffer)),
            None => self.scan_values::<u64>(piece.start, &buffer),
        }
        self.buffer = buffer;
        Some(())
    }

    fn scan_values<T: Copy + Into<u64>>(&mut self, start: u64, values: &[T]) {
        let mut rest = values;
        while let Some(index) = rest
            .iter()
            .rposition(|&value| self.may_be_wanted(value.into()))
        {
            self.note(rest[index].into(), start + (index * size_of::<T>()) as u64);
            rest = &rest[..index];
        }
    }

    #[inline]
    fn may_be_wanted(&self, value: u64) -> bool {
        let (word, bit) = place_in_filter(value);
        self.filter[word] & bit != 0
    }

    /// The word at `slot` has `value`.
    #[cold]
    fn note(&mut self, value: u64, slot: u64) -> Option<()> {
        let index = *self.indices.get(&value)?;
        self.nodes[index].sightings_left = self.nodes[index].sightings_left.checked_sub(1)?;
        let node = Some(&self.nodes[index]).filter(|node| node.referrers.len() < MAX_REFERRERS)?;
        // A collection may have moved it, and put another object in its place.
        (self.classes.class_of(node.address)).filter(|it| it.address == node.class.address)?;
        let (classes, range) = (self.classes, self.generations.range_of(slot)?);
        let object = self.walker.block_over(classes, range, slot)?.start;
        let class = classes
            .class_of(object)
            .filter(|_| object != node.address)?;
        let is_link = class.address == node.class.address && !class.is_array();
        let (depth, links) = (node.depth + 1, if is_link { node.links + 1 } else { 0 });
        let may_add = node.referrers.len() < MAX_NEW_REFERRERS && links <= MAX_LINKS;

        let mut reference = self.field_at(&class, object, slot - object)?;
        reference.field.take_if(|_| is_link);
        if !class.is_mirror() {
            let known = self.indices.get(&self.value_of(object)).copied();
            reference.from = Some(
                known.or_else(|| may_add.then(|| self.node_for(object, class, depth, links))?)?,
            );
        }
        let referrers = &mut self.nodes[index].referrers;
        if !referrers.contains(&reference) {
            referrers.push(reference);
        }
        Some(())
    }

    /// `None` if the word there is a number, or is not worth following.
    fn field_at(&self, class: &Rc<Class>, object: u64, offset: u64) -> Option<Reference> {
        if class.is_array() {
            return class.is_array_of_references().then_some(Reference {
                from: None,
                field: None,
                is_of_jdk: true,
            });
        }
        let is_static = class.is_mirror();
        let owner = if is_static {
            self.classes.mirrored_by(object)?
        } else {
            class.clone()
        };
        let (declarer, field) = self.classes.find_field(&owner, |field| {
            field.offset == offset && field.is_static == is_static && field.is_reference
        })?;
        let (name, is_of_jdk) = (self.classes.field_name(&field)?, declarer.is_of_jdk());
        if is_of_jdk && IGNORED_FIELDS.contains(&&*name)
            || is_static && declarer.address != owner.address
        {
            return None;
        }
        let prefix = if is_static { "static " } else { "" };
        Some(Reference {
            from: None,
            field: Some(format!("{prefix}{}.{name}", declarer.name).into()),
            is_of_jdk,
        })
    }

    fn node_for(&mut self, address: u64, class: Rc<Class>, depth: u8, links: u8) -> Option<usize> {
        let value = self.value_of(address);
        if let Some(&known) = self.indices.get(&value) {
            return Some(known);
        }
        if self.nodes.len() >= MAX_NODES || depth > MAX_DEPTH {
            return None;
        }
        let (word, bit) = place_in_filter(value);
        self.filter[word] |= bit;
        self.indices.insert(value, self.nodes.len());
        self.nodes.push(Node {
            address,
            class,
            depth,
            links,
            sightings_left: MAX_SIGHTINGS,
            referrers: Vec::new(),
        });
        Some(self.nodes.len() - 1)
    }

    fn value_of(&self, object: u64) -> u64 {
        match self.classes.references {
            Some(Compression { base, shift }) => object.wrapping_sub(base) >> shift,
            None => object,
        }
    }
}

#[inline]
fn place_in_filter(value: u64) -> (usize, u64) {
    let hash = value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS);
    (usize::try_from(hash >> 6).unwrap_or(0), 1 << (hash % 64))
}
