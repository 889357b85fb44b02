//! The heap of Node's V8, from Node 18 on: its objects by constructor, and the Buffers outside it.
//!
//! A free part of a page still has the headers of the objects that died there, so scanning back from an
//! address would count the dead. Some pages are walked whole, and stand for the rest.

mod constants;
mod limit;
mod maps;
mod objects;
mod pages;

use std::collections::{BTreeMap, HashSet};

use self::constants::Constants;
pub use self::limit::node_heap;
use self::maps::{Map, Maps};
use self::pages::{Age, Page};
use super::heap::Heap;
use super::native::MALLOC;
use super::process::{Space, Target, all_or_some};
use super::tally::{CENSUS, Sample, Tally};
use crate::event::{HeapRuntime, Item, ItemKind};
use crate::format::whole;

const PAGES_WALKED: u64 = 112;
const MAX_BUFFERS: usize = 200_000;

pub struct V8<'a> {
    target: &'a Target,
    maps: Maps<'a>,
    pages: Vec<Page>,
}

impl<'a> V8<'a> {
    pub fn find(target: &'a Target) -> Option<Self> {
        let library = target.library(&["libnode.so", "node"])?;
        let constants = Constants::read(&target.memory, &library.symbols(&["v8dbg_"]))?;
        Some(Self {
            target,
            maps: Maps::new(&target.memory, constants),
            pages: Some(pages::all(target)).filter(|pages| !pages.is_empty())?,
        })
    }

    fn count_small_objects(&self, pages: &[&Page], bytes: u64, tally: &mut Tally) {
        let (mut by_name, mut walked) = (BTreeMap::<_, (u64, u64)>::new(), 0);
        let chosen = all_or_some(pages.len() as u64, PAGES_WALKED);
        for page in chosen.filter_map(|index| pages.get(usize::try_from(index).ok()?)) {
            let mut by_map = BTreeMap::<_, (&Map, u64, u64)>::new();
            let objects: Vec<_> = objects::of(&self.maps, page).collect();
            for object in &objects {
                let sum = by_map
                    .entry(object.map.address)
                    .or_insert((&object.map, 0, 0));
                (sum.1, sum.2) = (sum.1 + object.bytes, sum.2 + 1);
            }
            for (map, bytes, count) in by_map.into_values() {
                let sum = by_name
                    .entry((map.kind.clone(), map.name.clone()))
                    .or_default();
                *sum = (sum.0 + bytes, sum.1 + count);
                walked += bytes;
            }
        }
        let scaled = |number: u64| whole(number as f64 * bytes as f64 / walked as f64);
        for ((kind, name), (bytes, count)) in by_name {
            tally.add(Item {
                count: Some(scaled(count)).filter(|_| kind == ItemKind::Type),
                ..Item::new(kind, name.as_deref(), scaled(bytes))
            });
        }
    }

    fn large_object_over(&self, address: u64) -> Option<Sample> {
        let index = (self.pages).partition_point(|page| page.addresses.end <= address);
        let page = self.pages.get(index)?;
        let map = self.maps.of(page.objects.start)?;
        Some(Sample {
            kind: map.kind.clone(),
            name: map.name.clone(),
            bytes: Some(page.objects.end - page.objects.start),
        })
    }

    /// What the `ArrayBuffer`s have in RAM, and how many they are. A few can have most of it, so every
    /// page is walked.
    fn buffers(&self) -> (u64, u64) {
        let (memory, constants) = (&self.target.memory, &self.maps.constants);
        let pages = self
            .pages
            .iter()
            .filter(|it| it.age != Age::Evacuated && !it.is_large());
        let all = pages.flat_map(|page| objects::of(&self.maps, page));
        let (mut seen, mut bytes) = (HashSet::new(), 0u64);
        for buffer in all
            .filter(|it| it.map.instance_type == constants.array_buffer)
            .take(MAX_BUFFERS)
        {
            if let Some(data) = memory.pointer(buffer.address + constants.buffer_data)
                && let Some(len) = memory.size(buffer.address + constants.buffer_len)
                && seen.insert(data)
            {
                bytes = bytes.saturating_add(memory.resident_part(data, len));
            }
        }
        (bytes, seen.len() as u64)
    }
}

impl Heap for V8<'_> {
    fn runtime(&self) -> HeapRuntime {
        HeapRuntime::Node
    }

    fn used_bytes(&self) -> Option<u64> {
        Some(limit::largest_heap(&self.pages)?.1)
    }

    fn count(&mut self, rest: &mut Space, tally: &mut Tally) {
        let (old, young): (Vec<_>, Vec<_>) = self.pages.iter().partition(|it| it.age == Age::Old);
        let (large, small): (Vec<_>, Vec<_>) = old.into_iter().partition(|page| page.is_large());
        let [of_young, of_large, of_small] = [&young, &large, &small].map(|pages| {
            rest.take(&Space::of(
                pages.iter().map(|it| it.addresses.clone()).collect(),
            ))
        });
        tally.add(Item::new(ItemKind::Young, None, of_young.bytes()));
        self.count_small_objects(&small, of_small.bytes(), tally);
        let (samples, weight) = of_large.sample(&self.target.memory, CENSUS, |address| {
            self.large_object_over(address).unwrap_or(Sample::UNNAMED)
        });
        tally.add_samples(samples, weight);
    }

    fn look_closer(&mut self, tally: &mut Tally) {
        let notable = self.target.anon_bytes / 10;
        if (tally.first_of(&ItemKind::Blocks, Some(MALLOC))).is_some_and(|it| it.bytes >= notable) {
            let (bytes, count) = self.buffers();
            let buffers = Item {
                count: Some(count),
                ..Item::new(ItemKind::Buffers, Some("Buffers"), bytes)
            };
            tally.rename_part(&ItemKind::Blocks, Some(MALLOC), buffers);
        }
    }
}
