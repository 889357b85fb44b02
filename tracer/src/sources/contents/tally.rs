//! Adds up samples into the items of an event.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use crate::event::{Item, ItemKind};
use crate::format::whole;

/// How many addresses a census looks at, and the `Memory::work` after which fewer will do.
pub const CENSUS: (usize, u64) = (1000, 8_000_000);
/// A count from fewer samples can be off by half.
const SAMPLES_FOR_A_COUNT: usize = 30;

/// What lies over one address.
#[derive(Clone)]
pub struct Sample {
    pub kind: ItemKind,
    pub name: Option<Rc<str>>,
    /// Of the whole object or block.
    pub bytes: Option<u64>,
}

impl Sample {
    pub const UNNAMED: Self = Self::of_kind(ItemKind::Unnamed);

    pub const fn of_kind(kind: ItemKind) -> Self {
        Self {
            kind,
            name: None,
            bytes: None,
        }
    }

    pub fn named(kind: ItemKind, name: impl Into<Rc<str>>, bytes: Option<u64>) -> Self {
        Self {
            kind,
            name: Some(name.into()),
            bytes,
        }
    }
}

#[derive(Default)]
pub struct Tally(pub Vec<Item>);

impl Tally {
    /// Each sample stands for `weight` bytes.
    pub fn add_samples(&mut self, samples: impl IntoIterator<Item = Sample>, weight: f64) {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for Sample { kind, name, bytes } in samples {
            groups.entry((kind, name)).or_default().push(bytes);
        }
        for ((kind, name), mut sizes) in groups {
            sizes.sort_unstable();
            let bytes = whole(weight * sizes.len() as f64);
            let count = match kind {
                _ if sizes.len() < SAMPLES_FOR_A_COUNT => None,
                ItemKind::Blocks | ItemKind::Buffers => {
                    usual_size(&sizes).map(|size| (bytes / size).max(1))
                }
                _ => (sizes.iter().map(|&size| Some(weight / size? as f64)))
                    .sum::<Option<f64>>()
                    .map(|count| whole(count).max(1)),
            };
            self.add(Item {
                count,
                ..Item::new(kind, name.as_deref(), bytes)
            });
        }
    }

    pub fn add(&mut self, item: Item) {
        let is_same = |known: &&mut Item| {
            (&known.kind, &known.name, &known.frames) == (&item.kind, &item.name, &item.frames)
        };
        match self.0.iter_mut().find(is_same) {
            Some(known) => {
                known.bytes = known.bytes.saturating_add(item.bytes);
                known.count = (known.count.zip(item.count)).map(|(a, b)| a.saturating_add(b));
            }
            None => self.0.push(item),
        }
    }

    pub fn first_of(&mut self, kind: &ItemKind, name: Option<&str>) -> Option<&mut Item> {
        (self.0.iter_mut()).find(|item| item.kind == *kind && item.name.as_deref() == name)
    }

    /// Part of an item has turned out to be `part`, which is cut to fit.
    pub fn rename_part(&mut self, kind: &ItemKind, name: Option<&str>, mut part: Item) {
        if let Some(item) = self.first_of(kind, name) {
            part.bytes = part.bytes.min(item.bytes);
            item.count.take_if(|_| part.bytes > item.bytes / 10);
            item.bytes -= part.bytes;
            self.add(part);
        }
    }

    /// Largest first.
    pub fn items(&self) -> Vec<Item> {
        let mut items = self.0.clone();
        items.sort_by_key(|item| Reverse(item.bytes));
        items
    }
}

/// The middle of these sorted sizes, if most of them are near it.
fn usual_size(sizes: &[Option<u64>]) -> Option<u64> {
    let middle = sizes[sizes.len() / 2].filter(|&size| size > 0)?;
    let near = middle / 2..=middle.saturating_mul(2);
    let usual = sizes.iter().flatten().filter(|size| near.contains(size));
    (3 * usual.count() >= 2 * sizes.len()).then_some(middle)
}
