//! The heap of Go, from 1.21 on: the lines that allocated it or else its types and sizes, and the
//! goroutines. Everything is found by its shape, so a stripped program reads like any other.

mod goroutines;
mod module;
mod profile;
mod spans;

use std::collections::BTreeMap;

use self::goroutines::Goroutines;
use self::module::Module;
use self::spans::Spans;
use super::heap::Heap;
use super::process::{Space, Target};
use super::tally::{CENSUS, Sample, Tally};
use crate::event::{HeapRuntime, Item, ItemKind};

/// Blocks of one size are an item of their own if they are this part of the samples.
const NOTABLE_PART: usize = 20;

pub struct Go<'a> {
    module: Module<'a>,
    goroutines: Goroutines,
    spans: Spans,
}

impl<'a> Go<'a> {
    pub fn find(target: &'a Target) -> Option<Self> {
        let module = Module::find(target)?;
        let goroutines = Goroutines::find(&module)?;
        Some(Self {
            spans: Spans::find(&module, goroutines.first)?,
            goroutines,
            module,
        })
    }
}

impl Heap for Go<'_> {
    fn runtime(&self) -> HeapRuntime {
        HeapRuntime::Go
    }

    fn count(&mut self, rest: &mut Space, tally: &mut Tally) {
        let heap = rest.take(&Space::of(self.spans.arenas(&self.module)));
        let (samples, weight) = heap.sample(&self.module.target.memory, CENSUS, |address| {
            (self.spans.sample(&self.module, address)).unwrap_or(Sample::UNNAMED)
        });
        let (in_use, others): (Vec<_>, _) = (samples.into_iter())
            .partition(|sample| matches!(sample.kind, ItemKind::Type | ItemKind::Blocks));
        tally.add_samples(others, weight);
        match profile::sites(&self.module, weight * in_use.len() as f64) {
            Some(sites) => sites.into_iter().for_each(|site| tally.add(site)),
            None => tally.0.extend(by_type_or_size(in_use, weight)),
        }
        for waiting in self.goroutines.by_line(&self.module) {
            tally.rename_part(&ItemKind::Goroutines, None, waiting);
        }
    }
}

/// A small object, or one without pointers, has no type. Its size is then all that tells it apart.
fn by_type_or_size(samples: Vec<Sample>, weight: f64) -> Vec<Item> {
    let notable = samples.len() / NOTABLE_PART;
    let mut by_size = BTreeMap::<_, Vec<_>>::new();
    for sample in samples {
        let size = sample.bytes.filter(|_| sample.kind == ItemKind::Blocks);
        by_size.entry(size).or_default().push(sample);
    }
    let (mut groups, rest): (Vec<_>, Vec<_>) =
        by_size.into_values().partition(|same| same.len() > notable);
    groups.push(rest.concat());
    let items = groups.into_iter().flat_map(|group| {
        let mut tally = Tally::default();
        tally.add_samples(group, weight);
        tally.0
    });
    items.collect()
}
